"""What the daemon shows to the web thread."""

import time
from dataclasses import replace

from monitor.config.daemon import Config
from monitor.daemon.status import Status
from monitor.daemon.watch import Watch
from monitor.notify.courier import Courier

WEDGED_AFTER_S = 45.0
WEDGED = "the main loop, or a write to the disk, has hung"


class Board:
    """Each attribute is replaced whole and never changed in place, so readers need no lock."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.address = config.web.listen  # With the real port, once bound.
        self.watches: dict[str, Watch] = {}
        self.couriers: list[Courier] = []
        self.turned_at: float | None = None  # None while state is being opened.
        self.reload_failed = False

    def statuses(self) -> dict[str, Status]:
        return {name: watch.status() for name, watch in self.watches.items()}

    def mailboxes(self) -> dict[str, Watch]:
        return {name: watch for name, watch in self.watches.items() if watch.may_notify}

    @property
    def is_wedged(self) -> bool:
        turned_at = self.turned_at
        return turned_at is not None and time.monotonic() - turned_at > WEDGED_AFTER_S

    def problems(self, may_be_stale: bool = False) -> dict[str, str]:
        """Why each task that is not ready is not."""
        if self.is_wedged:
            return dict.fromkeys(self.config.tasks, WEDGED)
        statuses = self.statuses()
        if may_be_stale:
            statuses = {name: replace(status, is_stale=False) for name, status in statuses.items()}
        found = {
            name: statuses[name].problem if name in statuses else "the state is being opened"
            for name in self.config.tasks
        }
        return {name: problem for name, problem in found.items() if problem}
