"""One task at work: its sources feed its engine, and only what is on disk is ever shown."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from structlog.typing import FilteringBoundLogger

from monitor.config.daemon import Config
from monitor.config.task import STREAMS, Stream
from monitor.core.alerts.notice import AlertId, Notice
from monitor.core.events import PUSHED, Block, Delivery, InputId, Layout
from monitor.core.task import Checkpoint, Snapshot
from monitor.decode.decoder import Decoder
from monitor.rejections import RejectionLog
from monitor.sources.kafka_reader import KafkaReader
from monitor.status import PartitionStatus, Status
from monitor.steady_clock import SteadyClock
from monitor.store.folder import STORAGE_ERRORS, TaskFolder

Result = TypeVar("Result")
Post = Callable[[Callable[[], None]], None]  # Runs a function on the daemon's thread.

_BUSY_COMMIT_S, _IDLE_COMMIT_S = 0.2, 1.0
# Pushed events wait here while the task's other stream lags. Past this, senders must retry.
MAX_PUSHED_BACKLOG = 1_000_000


class UnavailableError(Exception):
    """Events cannot be taken now. Sending them again later is safe."""


class Watch:
    """`address_to`, `turn` and `close` are for the daemon's thread; the rest is for any."""

    def __init__(self, name: str, config: Config, post: Post, log: FilteringBoundLogger) -> None:
        self.config = config.tasks[name]
        self._post, self._log = post, log.bind(task=name)
        self._folder = TaskFolder(config.state_dir / name, self.config)
        self._task = task = self._folder.task
        self._clock = SteadyClock(task.clock_ms)
        classes = task.catalog.names.classes
        self.decoders = {stream: Decoder(self.config, stream, classes) for stream in STREAMS}
        self._pushed = [stream for stream in STREAMS if stream not in self.config.topics]
        for stream in self._pushed:
            task.declare(Layout(stream, frozenset([PUSHED])), self._clock.now_ms())
        self.rejections = RejectionLog(self.config.topics, self._log)
        self._waiters: list[tuple[Future[Any], Any]] = []
        self._unsaved: tuple[Snapshot, Checkpoint] | None = None
        self._storage_problem: str | None = None
        self._is_closed = False
        self._committed_at = self.due_at = 0.0
        self.snapshot = task.snapshot()
        self._log.info("state opened", folder=str(self._folder.path), ids=self.snapshot.ids_held)
        self._reader = None
        if self.config.topics:
            positions = dict(self.snapshot.ledger.positions)
            self._reader = KafkaReader(
                config.kafka,
                task,
                positions,
                self.decoders,
                self._clock.now_ms,
                self._send,
                self._log,
            )

    def status(self) -> Status:
        snapshot, reader = self.snapshot, self._reader
        saved = dict(snapshot.ledger.positions)
        partitions = []
        for key, end in (reader.ends if reader else {}).items():
            offset = saved[key].offset if key in saved and saved[key].origin == end.origin else None
            topic = self.config.topics[key.stream]
            partitions.append(PartitionStatus(key.stream, topic, key.partition, offset, end.offset))
        return Status(
            snapshot,
            self._folder.disk_bytes,
            self._clock.skew_s(),
            self._clock.now_ms() - snapshot.clock_ms > self.config.stale_after_ms,
            reader.problem if reader else None,
            self._storage_problem,
            partitions,
        )

    def submit(self, stream: Stream, block: Block) -> Future[None]:
        """Done once the events are on disk, or fails with UnavailableError."""
        return self._request(partial(self._take_pushed, stream, block))

    def reset_baselines(self, is_chosen: Callable[[AlertId], bool]) -> Future[int]:
        """Gives the number reset, once that is on disk."""
        return self._request(lambda: self._task.alerting.drops.reset(is_chosen))

    def acknowledge(self, receiver: str, number: int) -> None:
        self._request(lambda: self._task.alerting.outbox.acknowledge(receiver, number))

    def address_to(self, receivers: Sequence[str]) -> None:
        self._task.alerting.outbox.address_to(receivers)

    def turn(self) -> None:
        """Counts what the clock has passed, and commits if that is due."""
        is_due = time.monotonic() >= self.due_at
        # After a failed commit nothing moves until it succeeds; the reader soon pauses by itself.
        if self._unsaved is None and (is_due or self._task.has_news):
            now_ms = self._clock.now_ms()
            for stream in self._pushed:
                self._task.push(stream, None, now_ms)
            self._task.advance()
            if is_due:
                snapshot = self._task.snapshot(judged_at_ms=now_ms)
                self._unsaved = snapshot, self._task.checkpoint(snapshot)
        if is_due:
            self._commit()

    def close(self) -> None:
        if self._reader:
            self._reader.stop()
        self.due_at = 0.0
        self.turn()
        self._is_closed = True
        self._folder.close()

    def _send(self, messages: Sequence[Layout | Delivery]) -> None:
        self._post(partial(self._receive, messages))

    def _receive(self, messages: Sequence[Layout | Delivery]) -> None:
        if self._is_closed:
            return
        now_ms = self._clock.now_ms()
        for message in messages:
            if isinstance(message, Layout):
                self._task.declare(message, now_ms)
                continue
            self._task.deliver(message, now_ms)
            if message.block:
                self.rejections.note(message.input, message.block, now_ms)
        if self._unsaved is None:
            self.due_at = min(self.due_at, self._committed_at + _BUSY_COMMIT_S)

    def _request(self, change: Callable[[], Result]) -> Future[Result]:
        saved: Future[Result] = Future()

        def apply() -> None:
            if not saved.set_running_or_notify_cancel():
                return
            try:
                if self._is_closed or self._storage_problem:
                    raise UnavailableError(self._storage_problem or "the task is restarting")
                self._waiters.append((saved, change()))
                self.due_at = 0.0
            except UnavailableError as error:
                saved.set_exception(error)

        self._post(apply)
        return saved

    def _take_pushed(self, stream: Stream, block: Block) -> None:
        if self._task.pushed_backlog(stream) >= MAX_PUSHED_BACKLOG:
            raise UnavailableError("too many events are waiting for Kafka to catch up")
        now_ms = self._clock.now_ms()
        self._task.push(stream, block, now_ms)
        self.rejections.note(InputId(stream, PUSHED), block, now_ms)

    def _commit(self) -> None:
        assert self._unsaved is not None
        snapshot, checkpoint = self._unsaved
        try:
            self._folder.commit(checkpoint)
        except STORAGE_ERRORS as error:
            if self._storage_problem is None:
                self._log.error("cannot save the state; retrying each second", error=str(error))
            self._storage_problem = f"the state cannot be saved: {error}"
        else:
            if self._storage_problem:
                self._log.info("the state is being saved again")
            self.snapshot, self._unsaved, self._storage_problem = snapshot, None, None
            for notice in snapshot.new_notices:
                self._log_notice(notice)
        for waiter, result in self._waiters:
            if self._storage_problem:
                waiter.set_exception(UnavailableError(self._storage_problem))
            else:
                waiter.set_result(result)
        self._waiters.clear()
        self._committed_at = time.monotonic()
        self.due_at = self._committed_at + _IDLE_COMMIT_S

    def _log_notice(self, notice: Notice) -> None:
        facts = notice.model_dump(
            include={"summary", "reason", "hits", "trials"}, exclude_none=True
        )
        if notice.reason:
            self._log.info("alert resolved", **notice.alert.labels(), **facts)
        else:
            self._log.warning("alert firing", **notice.alert.labels(), **facts)
