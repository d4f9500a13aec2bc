"""The daemon. One thread changes all state; the others post work to it and read snapshots."""

import contextlib
import queue
import time
from collections.abc import Callable

from structlog.typing import FilteringBoundLogger

from monitor import __version__
from monitor.cluster.replica import Replica
from monitor.config.daemon import Config
from monitor.core.catalog import reconcile_classes
from monitor.daemon.solo import SoloWatch
from monitor.daemon.watch import IDLE_COMMIT_S, Watch
from monitor.errors import UserError
from monitor.notify.courier import Courier
from monitor.notify.notifier import Notifier, status_link
from monitor.notify.receivers import receivers_of
from monitor.sources.kafka.progress import Offsets, ProgressReporter
from monitor.store.folder import lock_state
from monitor.warmup import warm_up
from monitor.web.board import Board
from monitor.web.server import serve

_NEEDS_RESTART = ("state_dir", "log", "cluster")


class Daemon:
    def __init__(self, config: Config, log: FilteringBoundLogger) -> None:
        self.board = Board(config)
        self._log = log
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._is_stopping = False
        self._to_reload: Callable[[], Config] | None = None
        self._reporter: ProgressReporter | None = None
        self._notifier: Notifier | None = None

    def run(self) -> None:
        """Blocks until `stop`. Raises UserError if it cannot start."""
        config = self.board.config
        with lock_state(config.state_dir), serve(self.board, self._log):
            self._log.info(
                "listening",
                address=f"{config.web.scheme}://{self.board.address}",
                version=__version__,
            )
            warm_up()
            self._adopt(config)
            while not self._is_stopping:
                self._turn()
                if load := self._to_reload:
                    self._to_reload = None
                    self._reload(load)
            # Not on the way out of an error, after which the state in memory may be half changed.
            self._stop_notifier()
            if self._reporter:
                self._reporter.stop()
            self._close(list(self.board.watches))
        self._log.info("stopped")

    def stop(self) -> None:
        """Safe in any thread and in a signal handler, as is `reload`."""
        self._is_stopping = True
        self._inbox.put(lambda: None)

    def reload(self, load: Callable[[], Config]) -> None:
        self._to_reload = load
        self._inbox.put(lambda: None)

    def _turn(self) -> None:
        watches = self.board.watches.values()
        # A write that hangs stops the counts as surely as a loop that does.
        self.board.turned_at = min(time.monotonic(), *(watch.writing_since for watch in watches))
        due_at = min([watch.turn() for watch in watches])
        wait_s = min(IDLE_COMMIT_S, due_at - time.monotonic())
        with contextlib.suppress(queue.Empty):
            self._inbox.get(timeout=max(0.0, wait_s))()
        self._take_work()

    def _take_work(self) -> None:
        """Only what is there already, so that a busy source cannot put off the commit."""
        with contextlib.suppress(queue.Empty):
            for _ in range(self._inbox.qsize()):
                self._inbox.get_nowait()()

    def _adopt(self, config: Config) -> None:
        """Restarts what the config changes. A task is reopened from its saved state."""
        board, running = self.board, self.board.config
        link = status_link(config, board.address)
        if (config.notify, link) != (running.notify, status_link(running, board.address)):
            self._stop_notifier()
        board.turned_at = None  # A large state may take minutes to open.
        is_same_kafka = config.kafka == running.kafka
        watches = board.watches.items()
        self._close([n for n, w in watches if not is_same_kafka or w.config != config.tasks.get(n)])
        board.config = config
        receivers = receivers_of(config.notify)
        for name in config.tasks:
            watch = board.watches.get(name) or self._open(name, config)
            watch.address_to([receiver.name for receiver in receivers])
            board.watches = board.watches | {name: watch}
        if self._notifier is None:
            board.couriers = [Courier(r, board.mailboxes, link, self._log) for r in receivers]
            self._notifier = Notifier(board.couriers, self._log)
        if self._reporter:
            self._reporter.stop()
        self._reporter = ProgressReporter(config.kafka, self._saved_offsets, self._log)

    def _open(self, name: str, config: Config) -> Watch:
        if config.cluster:
            return Replica(name, config, self._log)
        return SoloWatch(name, config, self._inbox.put, self._log)

    def _stop_notifier(self) -> None:
        if self._notifier:
            self._notifier.stop()
            self._notifier = None
            self._take_work()  # Its last acknowledgements.
            for watch in self.board.watches.values():
                watch.save()

    def _close(self, names: list[str]) -> None:
        for name in names:
            self.board.watches[name].close()
        self.board.watches = {n: w for n, w in self.board.watches.items() if n not in names}

    def _reload(self, load: Callable[[], Config]) -> None:
        running, is_half_done = self.board.config, False
        try:
            config = load()
            self._check_reloadable(config)
            is_half_done = True
            self._adopt(config)
        except (UserError, MemoryError) as error:
            if is_half_done:  # A task's state would not open. If an old one's will not, we exit.
                self._adopt(running)
            self._log.error("config not reloaded; the old one is still running", error=str(error))
            self.board.reload_failed = True
        else:
            self._log.info("config reloaded")
            self.board.reload_failed = False

    def _check_reloadable(self, config: Config) -> None:
        running = self.board.config
        fixed = [key for key in _NEEDS_RESTART if getattr(config, key) != getattr(running, key)]
        fixed += ["web.listen"] * (config.web.listen != running.web.listen)
        if any(status.storage_problem for status in self.board.statuses().values()):
            raise UserError("the state cannot be saved; mend that, then reload")
        if fixed:
            raise UserError(f"{', '.join(fixed)}: a change here needs a restart")
        for name in running.tasks.keys() & config.tasks.keys():
            try:
                reconcile_classes(list(running.tasks[name].classes), config.tasks[name])
            except UserError as error:
                raise UserError(f"tasks.{name}.classes: {error}") from None

    def _saved_offsets(self) -> dict[str, Offsets]:
        return {
            name: {
                (p.topic, p.partition): p.offset for p in status.partitions if p.offset is not None
            }
            for name, status in self.board.statuses().items()
            if status.input_problem is None
        }
