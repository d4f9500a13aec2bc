"""A task that one daemon does alone, with its state in a folder."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from structlog.typing import FilteringBoundLogger

from monitor.config.daemon import Config
from monitor.config.task import STREAMS, Stream
from monitor.core.alerts.alerting import Alerting
from monitor.core.events import PUSHED, Block, Delivery, InputId, Layout
from monitor.core.snapshot import Snapshot
from monitor.daemon.status import Status, partition_statuses
from monitor.daemon.steady_clock import SteadyClock
from monitor.daemon.watch import (
    BUSY_COMMIT_S,
    IDLE_COMMIT_S,
    Post,
    UnavailableError,
    Waiter,
    Watch,
    answer,
    hand_over,
)
from monitor.decode.decoder import Decoder
from monitor.sources.kafka.reader import KafkaReader
from monitor.store.folder import STORAGE_ERRORS, TaskFolder

# Pushed events wait here while the task's other stream lags. Past this, senders must retry.
MAX_PUSHED_BACKLOG = 1_000_000
# Counting goes in steps. A larger one outgrows the processor's cache, and each has a fixed cost.
_EVENTS_PER_STEP, _STEP_S = 60_000, 0.015
# Between commits, changed rows go to the journal in lots of the first size. Counting waits for the
# disk at the second.
_FEW_CHANGES, _MANY_CHANGES = 50_000, 200_000


class _Write(NamedTuple):
    run: Callable[[], None]
    snapshot: Snapshot | None  # Of a commit, with the requests that wait for it.
    waiters: list[Waiter]


class SoloWatch(Watch):
    """Counting goes on while a thread of its own does one write at a time."""

    def __init__(self, name: str, config: Config, post: Post, log: FilteringBoundLogger) -> None:
        super().__init__(name, config, post, log)
        self._folder = TaskFolder(config.state_dir / name, self.config)
        self._task = task = self._folder.task
        self._clock = SteadyClock(task.clock_ms)
        classes = task.catalog.names.classes
        self.decoders = {stream: Decoder(self.config, stream, classes) for stream in STREAMS}
        self._pushed = [stream for stream in STREAMS if stream not in self.config.topics]
        for stream in self._pushed:
            task.declare(Layout(stream, frozenset([PUSHED])), self._clock.now_ms())
        self._writer = ThreadPoolExecutor(1, "writer")
        self._write: _Write | None = None  # Until it has succeeded.
        self._attempt: Future[None] | None = None
        self._committed_at = self._stepped_at = -math.inf
        self._has_heard = False  # From Kafka, since the last commit.
        self._snapshot = task.snapshot()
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

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    def status(self) -> Status:
        snapshot, reader = self._snapshot, self._reader
        return Status(
            snapshot,
            self._folder.disk_bytes,
            self._clock.skew_s(),
            self._is_stale(snapshot.clock_ms),
            reader.problem if reader else None,
            self._storage_problem,
            partition_statuses(snapshot, reader.ends if reader else {}),
        )

    def submit(self, stream: Stream, block: Block, requests: Sequence[Block]) -> Future[None]:
        """Done once the events are on disk, or fails with UnavailableError.

        `requests` are the views of the block that came in each.
        """
        return self._request(partial(self._take_pushed, stream, block, requests))

    def address_to(self, receivers: Sequence[str]) -> None:
        self._task.alerting.outbox.address_to(receivers)

    def turn(self) -> float:
        if self._attempt and self._attempt.done():
            self._finish_attempt()
        if time.monotonic() >= self._step_at():
            self._advance()
        if not self._attempt and time.monotonic() >= self._commit_at():
            self._begin(self._write or self._commit())
        elif not self._write and self._task.unsaved_changes >= _FEW_CHANGES:
            changes, clock_ms = self._task.take_changes(), self._task.clock_ms
            self._begin(_Write(partial(self._folder.write_ahead, changes, clock_ms), None, []))
        return min(self._step_at(), math.inf if self._attempt else self._commit_at())

    def save(self) -> None:
        if self._write:
            self._begin(self._write)
            self._finish_attempt()
        if not self._write:
            self._begin(self._commit())
            self._finish_attempt()

    def close(self) -> None:
        if self._reader:
            self._reader.stop()
        self.save()
        self._is_closed = True
        self._writer.shutdown()
        self._folder.close()

    def _send(self, messages: Sequence[Layout | Delivery]) -> None:
        self._post(partial(self._receive, messages))

    def _receive(self, messages: Sequence[Layout | Delivery]) -> None:
        if not self._is_closed:
            hand_over(messages, self._task, self.rejections, self._clock.now_ms())
            self._has_heard = True

    def _alerting(self) -> Alerting:
        return self._task.alerting

    def _take_pushed(self, stream: Stream, block: Block, requests: Sequence[Block]) -> None:
        if self._task.pushed_backlog(stream) >= MAX_PUSHED_BACKLOG:
            raise UnavailableError("too many events are waiting for Kafka or the disk")
        now_ms = self._clock.now_ms()
        self._task.push(stream, block, now_ms)
        for request in requests:
            self.rejections.note(InputId(stream, PUSHED), request, now_ms)

    def _is_stale(self, clock_ms: int) -> bool:
        return self._clock.now_ms() - clock_ms > self.config.stale_after_ms

    def _step_at(self) -> float:
        """While the disk is slow or full nothing moves, and the reader soon pauses by itself."""
        is_held_up = self._storage_problem or self._task.unsaved_changes >= _MANY_CHANGES
        return self._stepped_at + _STEP_S if self._task.has_news and not is_held_up else math.inf

    def _commit_at(self) -> float:
        """Stale counts are not worth the cost of showing them often."""
        if self._waiters:
            return 0.0
        is_busy = self._has_heard and not (self._write or self._is_stale(self._task.clock_ms))
        return self._committed_at + (BUSY_COMMIT_S if is_busy else IDLE_COMMIT_S)

    def _advance(self) -> None:
        for stream in self._pushed:
            self._task.push(stream, None, self._clock.now_ms())
        self._stepped_at = time.monotonic()
        self._task.advance(_EVENTS_PER_STEP)

    def _commit(self) -> _Write:
        self._advance()
        snapshot = self._task.snapshot(judged_at_ms=self._clock.now_ms())
        checkpoint = self._task.checkpoint(snapshot)
        waiters, self._waiters, self._has_heard = self._waiters, [], False
        self._committed_at = time.monotonic()
        return _Write(partial(self._folder.commit, checkpoint), snapshot, waiters)

    def _begin(self, write: _Write) -> None:
        """Does nothing if the write is under way already."""
        if not self._attempt:
            self.writing_since = time.monotonic()
            self._write, self._attempt = write, self._writer.submit(write.run)
            self._attempt.add_done_callback(lambda _: self._post(lambda: None))

    def _finish_attempt(self) -> None:
        assert self._write
        assert self._attempt
        write, attempt, self._attempt = self._write, self._attempt, None
        try:
            attempt.result()
        except STORAGE_ERRORS as error:
            if self._storage_problem is None:
                self._log.error("cannot save the state; retrying each second", error=str(error))
            self._storage_problem = f"the state cannot be saved: {error}"
            self._committed_at = time.monotonic()
            answer(self._waiters, self._storage_problem)
        else:
            if self._storage_problem:
                self._log.info("the state is being saved again")
            self._write = self._storage_problem = None
            if write.snapshot:
                self._snapshot = write.snapshot
                self._log_notices(write.snapshot)
        self.writing_since = math.inf
        answer(write.waiters, self._storage_problem)
