"""Reads one task's topics on a thread of its own, and delivers decoded blocks."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from kafka import KafkaConsumer, TopicPartition
from kafka import errors as kafka_errors
from structlog.typing import FilteringBoundLogger

from monitor.config.kafka import KafkaConfig
from monitor.config.task import Stream, TaskConfig
from monitor.config.values import MINUTE_MS
from monitor.core.arrival import UNKNOWN
from monitor.core.events import Delivery, InputId, Layout, Position
from monitor.decode.decoder import Decoder
from monitor.decode.payloads import Payloads
from monitor.sources.kafka.batches import BadFetchError, Fetch, new_scratch
from monitor.sources.kafka.clients import open_admin, open_consumer
from monitor.sources.kafka.fetch import RawFetcher
from monitor.sources.kafka.plan import InputError, Logs, plan_starts
from monitor.sources.kafka.problems import explain_error, is_refusal
from monitor.sources.registry.client import RegistryError
from monitor.sources.registry.transcoder import Transcoder

Send = Callable[[Sequence[Layout | Delivery]], None]
Inputs = dict[TopicPartition, list[InputId]]  # Two, where the streams share a topic.

# An outage looks like silence to a consumer, so the broker is asked for its end offsets: often
# while events wait for a partition that has been read to its end, and less so otherwise.
_BUSY_SURVEY_S, _IDLE_SURVEY_S = 0.1, 1.0
# A record reaches the broker a little after its producer has stamped it.
_PRODUCER_DELAY_MS = 200
_MAX_SURVEYS_KEPT = 64
_GLANCE_MS, _GLANCING_S = 10, 1.0  # After that long with no events, the clock is stalled.
_SMALLEST_SHARE = 4096
_RETRY_S, _LOGIN_RETRY_S = 1.0, 5.0
_STUCK_S = 30.0
_READ_HISTORY = "they are behind the task's clock; to read them, move the task's state folder away"


class Destination(Protocol):
    """A task, or in a cluster the router that stands for it. The reader's thread asks these."""

    config: TaskConfig
    is_holding: bool
    most_held: int  # Past its share of this many events that await the clock, a partition pauses.

    @property
    def clock_ms(self) -> int: ...

    def owns(self, key: InputId) -> bool: ...

    def cleared(self, key: InputId) -> int:
        """How many of an input's events do not await the clock: it has passed them, or their
        arrival cannot be told until more are read.
        """


class KafkaReader:
    """The attributes without an underscore are replaced whole, so any thread may read them."""

    def __init__(
        self,
        config: KafkaConfig,
        task: Destination,
        positions: Mapping[InputId, Position],
        decoders: Mapping[Stream, Decoder],
        now_ms: Callable[[], int],
        send: Send,
        log: FilteringBoundLogger,
    ) -> None:
        self._config, self._task, self._decoders = config, task, decoders
        self._now_ms, self._send, self._log = now_ms, send, log
        self._positions = {k: p for k, p in positions.items() if k.stream in task.config.topics}
        self._transcoders = {
            stream: Transcoder(
                config.schema_registry,
                task.config.source(stream).envelope,
                decoders[stream],
                reads_tombstones=stream == "labels",
            )
            for stream in task.config.topics
        }
        self._delivered: Counter[InputId] = Counter()
        self._truncated: set[TopicPartition] = set()
        self._scratch = new_scratch()
        self._stopping = threading.Event()
        self.problem: str | None = "connecting to Kafka"
        self.ends: dict[InputId, Position] = {}
        # A daemon thread: kafka-python's calls cannot be interrupted, and must not delay an exit.
        threading.Thread(target=self._run, name="kafka-reader", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                # Clients are made anew after any error: an old one never bootstraps again.
                with open_admin(self._config) as admin:
                    logs = Logs(admin, self._task.config.topics, self._task.owns)
                    self._plan(logs)
                    with open_consumer(self._config) as consumer:
                        self._read(logs, consumer)
            except kafka_errors.LogTruncationError as error:
                self._truncated |= set(error.divergent_offsets)
                self._report(f"the broker's log was truncated: {error}")
            except (InputError, BadFetchError, RegistryError) as error:
                self._report(str(error))
            except kafka_errors.OffsetOutOfRangeError:
                self._report("an offset is no longer on the broker")
            except (kafka_errors.KafkaError, OSError) as error:
                servers = ",".join(map(str, self._config.bootstrap_servers))
                self._report(
                    f"cannot read from Kafka at {servers}: {explain_error(error, self._config)}",
                    _LOGIN_RETRY_S if is_refusal(error) else _RETRY_S,
                )
            except Exception as error:
                self._report(f"the reader failed: {type(error).__name__}", exc_info=True)

    def _report(self, problem: str, wait_s: float = _RETRY_S, exc_info: bool = False) -> None:
        if problem != self.problem and not self._stopping.is_set():
            self._log.error("input unavailable", problem=problem, exc_info=exc_info)
        self.problem = problem
        self._stopping.wait(wait_s)

    def _plan(self, logs: Logs) -> None:
        config = self._task.config
        is_first_start = self._task.clock_ms == UNKNOWN
        if is_first_start:
            needed_from_ms = self._now_ms() - config.reach_ms - config.horizon_ms
        else:  # The overlap is within the horizon, where repeats change nothing.
            needed_from_ms = self._task.clock_ms - min(MINUTE_MS, config.horizon_ms // 2)
        expected = self._config.cluster_id
        starts = plan_starts(
            logs, self._positions, self._truncated, expected, needed_from_ms, is_first_start
        )
        for start in starts:
            if start.gap and start.gap.cause:
                topic, partition = logs.partitions[start.input]
                self._log.error(
                    "records will not be read",
                    topic=topic,
                    partition=partition,
                    cause=start.gap.cause,
                    records=start.gap.records or "unknown",
                    **({"remedy": _READ_HISTORY} if start.gap.cause == "topic_added" else {}),
                    resuming_at=start.position.offset,
                )
        layouts = [Layout(s, topic.partitions, logs.origin(s)) for s, topic in logs.topics.items()]
        self._positions = {k: p for k, p in self._positions.items() if not self._task.owns(k)}
        self._truncated = set()
        self._deliver(starts, layouts)

    def _read(self, logs: Logs, consumer: KafkaConsumer) -> None:
        """Returns when stopped, when the topics have changed, or to try a new consumer."""
        inputs: Inputs = {}
        for key, partition in logs.partitions.items():
            inputs.setdefault(partition, []).append(key)
        consumer.assign(list(inputs))
        for partition, keys in inputs.items():
            consumer.seek(partition, min(self._positions[key].offset for key in keys))
        fetcher = RawFetcher(consumer)
        # For each partition, the end offsets not yet reached, and when each was the end.
        goals: dict[InputId, deque[tuple[int, int]]] = {key: deque() for key in logs.partitions}
        surveyed_at = -_IDLE_SURVEY_S
        fetched_at = working_at = time.monotonic()
        while not self._stopping.is_set():
            is_awaited = self._task.is_holding and not all(goals.values())
            interval_s = _BUSY_SURVEY_S if is_awaited else _IDLE_SURVEY_S
            if time.monotonic() - surveyed_at >= interval_s:
                if not self._survey(logs, goals):
                    return
                surveyed_at = time.monotonic()
            self._confirm(goals)
            fetcher.paused = paused = self._too_far_ahead(inputs)
            lagging = [
                k for k, ahead in goals.items() if ahead and logs.partitions[k] not in paused
            ]
            if paused and time.monotonic() - fetched_at < _GLANCING_S:
                # A broker takes one fetch at a time, and a paused partition may resume at any
                # moment: an empty fetch must not keep it waiting.
                fetches = fetcher.poll(_GLANCE_MS, _GLANCE_MS)
            else:
                fetches = fetcher.poll(round(1000 * min(interval_s, 0.5)), 500)
            if deliveries := [d for p, fetch in fetches for d in self._decode(inputs[p], fetch)]:
                self._deliver(deliveries)
                fetched_at = time.monotonic()
            if fetches or not lagging:
                working_at = time.monotonic()
                # Only a fetch shows that a topic may be read, and only its answer sets this mark.
                if self.problem and None not in map(consumer.highwater, inputs.keys() - paused):
                    self._note_working()
            elif time.monotonic() - working_at > _STUCK_S:
                # Most likely a long transaction, which is no fault: the clock shows the lag.
                self._note_working()
                return

    def _note_working(self) -> None:
        if self.problem:
            self._log.info("reading from Kafka", topics=list(self._task.config.topics.values()))
            self.problem = None

    def _survey(self, logs: Logs, goals: dict[InputId, deque[tuple[int, int]]]) -> bool:
        """Notes each partition's end as a goal. Returns False if the topics have changed."""
        asked_ms = self._now_ms() - _PRODUCER_DELAY_MS
        ends = logs.ends()
        if logs.have_changed():
            return False
        for key, end in ends.items():
            if end < self._positions[key].offset:
                return False
            if len(goals[key]) == _MAX_SURVEYS_KEPT:
                goals[key].pop()
            goals[key].append((end, asked_ms))
        self.ends = {key: Position(logs.origin(key.stream), end) for key, end in ends.items()}
        return True

    def _confirm(self, goals: dict[InputId, deque[tuple[int, int]]]) -> None:
        reached = {}
        for key, ahead in goals.items():
            position = self._positions[key]
            while ahead and ahead[0][0] <= position.offset:
                reached[key] = Delivery(key, position, caught_up_ms=ahead.popleft()[1])
        if reached:
            self._send(list(reached.values()))

    def _too_far_ahead(self, inputs: Inputs) -> set[TopicPartition]:
        share = max(_SMALLEST_SHARE, self._task.most_held // max(1, sum(map(len, inputs.values()))))
        return {
            partition
            for partition, keys in inputs.items()
            if all(self._delivered[key] - self._task.cleared(key) > share for key in keys)
        }

    def _decode(self, keys: list[InputId], fetch: Fetch) -> Iterator[Delivery]:
        for key in keys:
            if self._positions[key].offset < fetch.next_offset:
                yield from self._decode_for(key, fetch)

    def _decode_for(self, key: InputId, fetch: Fetch) -> list[Delivery]:
        start = self._positions[key]
        end = start._replace(offset=fetch.next_offset)
        deliveries = []
        for payloads in fetch.payloads(self._scratch):
            offsets = payloads.records["offset"]
            # The stream that shares this partition may be further behind.
            if (first := offsets.searchsorted(start.offset)) == len(offsets):
                continue
            payloads = self._to_json(key, payloads._replace(records=payloads.records[first:]))
            after = end._replace(offset=int(offsets[-1]) + 1)
            deliveries.append(Delivery(key, after, self._decoders[key.stream].decode(payloads)))
        last = deliveries.pop() if deliveries else Delivery(key, end)
        return [*deliveries, replace(last, position=end)]

    def _to_json(self, key: InputId, payloads: Payloads) -> Payloads:
        """Waits for the registry. Nothing is delivered meanwhile, so the task's clock stops."""
        while True:
            try:
                return self._transcoders[key.stream].to_json(payloads)
            except RegistryError as error:
                if self._stopping.is_set():
                    raise
                self._report(str(error))

    def _deliver(self, deliveries: list[Delivery], layouts: Sequence[Layout] = ()) -> None:
        for delivery in deliveries:
            self._positions[delivery.input] = delivery.position
            self._delivered[delivery.input] += len(delivery.block.events) if delivery.block else 0
        self._send([*layouts, *deliveries])
