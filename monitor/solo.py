"""A task that one daemon does alone, with its state in a folder."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from structlog.typing import FilteringBoundLogger

from monitor.config.daemon import Config
from monitor.config.task import STREAMS, Stream
from monitor.core.alerts.alerting import Alerting
from monitor.core.events import PUSHED, Block, Delivery, InputId, Layout
from monitor.core.snapshot import Checkpoint, Snapshot
from monitor.decode.decoder import Decoder
from monitor.sources.kafka_reader import KafkaReader
from monitor.status import Status, partition_statuses
from monitor.steady_clock import SteadyClock
from monitor.store.folder import STORAGE_ERRORS, TaskFolder
from monitor.watch import BUSY_COMMIT_S, IDLE_COMMIT_S, Post, UnavailableError, Watch

# Pushed events wait here while the task's other stream lags. Past this, senders must retry.
MAX_PUSHED_BACKLOG = 1_000_000


class SoloWatch(Watch):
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
        self._unsaved: tuple[Snapshot, Checkpoint] | None = None
        self._committed_at = self.due_at = 0.0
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
            self._clock.now_ms() - snapshot.clock_ms > self.config.stale_after_ms,
            reader.problem if reader else None,
            self._storage_problem,
            partition_statuses(snapshot, reader.ends if reader else {}),
        )

    def submit(self, stream: Stream, block: Block) -> Future[None]:
        """Done once the events are on disk, or fails with UnavailableError."""
        return self._request(partial(self._take_pushed, stream, block))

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
            self.due_at = min(self.due_at, self._committed_at + BUSY_COMMIT_S)

    def _alerting(self) -> Alerting:
        return self._task.alerting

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
            self._snapshot, self._unsaved, self._storage_problem = snapshot, None, None
            self._log_notices(snapshot)
        self._answer_waiters(self._storage_problem)
        self._committed_at = time.monotonic()
        self.due_at = self._committed_at + IDLE_COMMIT_S
