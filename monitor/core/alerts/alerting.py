"""All of a task's alerts, from the rules to the outbox."""

from collections.abc import Callable, Iterator

from pydantic import BaseModel

from monitor.config.task import TaskConfig
from monitor.config.values import MINUTE_MS
from monitor.core.alerts.causes import likely_cause
from monitor.core.alerts.drops import Drops
from monitor.core.alerts.feeds import Feeds, FeedsState
from monitor.core.alerts.floors import Floors, FloorState
from monitor.core.alerts.lineage import Lineages
from monitor.core.alerts.notice import AlertId, Finding, Notice, rule_of
from monitor.core.alerts.outbox import Outbox, OutboxState
from monitor.core.alerts.wording import write_notice
from monitor.core.arrays import Arrays, numbered
from monitor.core.catalog import Activity, Catalog
from monitor.core.windows.view import Hindsight, WindowView

# On a backlog the counts show the past, which is no reason to page anyone.
MAX_LAG_MS = 5 * MINUTE_MS
_RETIRED_AFTER_MS = 10 * MINUTE_MS


class AlertsState(BaseModel):
    floors: list[tuple[AlertId, FloorState]] = []
    lineages: Lineages = Lineages()
    feeds: FeedsState = FeedsState()
    outbox: OutboxState = OutboxState()


class Alerting:
    def __init__(
        self,
        config: TaskConfig,
        catalog: Catalog,
        state: AlertsState,
        saved: Arrays,
        clock_ms: int,
        is_replay: bool,
    ) -> None:
        """Keeps `state` up to date."""
        self._config, self._catalog, self._state = config, catalog, state
        self._learned_ms = clock_ms
        self._floors = Floors(config, dict(state.floors))
        detectors = {
            owner: array for (kind, owner, _), array in saved.items() if kind == "detector"
        }
        self.drops = Drops(config, catalog, state.lineages, detectors, is_replay)
        self.feeds = Feeds(config, state.feeds)
        self.outbox = Outbox(state.outbox, numbered(saved, "notice", ""))
        self._orphans = [key for key in self.outbox.firing if rule_of(config, key) is None]

    def save(self) -> Arrays:
        detectors = {("detector", name, 0): array for name, array in self.drops.save().items()}
        return detectors | {("notice", "", n): array for n, array in self.outbox.encoded.items()}

    def learn(self, activity: Activity, clock_ms: int) -> None:
        quiet_ms = self.feeds.rhythm("predictions").patience_ms(_RETIRED_AFTER_MS)
        self.drops.update(activity, quiet_ms or _RETIRED_AFTER_MS, self._learned_ms, clock_ms)
        self.drops.discard_retired(self.outbox.firing)
        self._learned_ms = clock_ms

    def judge(
        self,
        windows: dict[str, WindowView],
        look_back: Callable[[int], Hindsight],
        activity: Activity,
        clock_ms: int,
        now_ms: int,
    ) -> list[Notice]:
        """Fires and resolves, and posts a notice of each."""
        notices = []
        for finding in self._findings(windows, activity, clock_ms, now_ms - clock_ms):
            key, names = finding.alert, self._catalog.names
            rule, fired = rule_of(self._config, key), self.outbox.fired(key)
            notice = write_notice(finding, rule, fired, windows, names, clock_ms)
            hindsight = look_back(clock_ms)
            cause = likely_cause(notice, self._config, names, self._state.lineages, hindsight)
            notices.append(notice.model_copy(update={"cause": cause}))
            self.outbox.post(notices[-1])
        self._state.floors = list(self._floors.firing.items())
        return notices

    def _findings(
        self, windows: dict[str, WindowView], activity: Activity, clock_ms: int, lag_ms: int
    ) -> Iterator[Finding]:
        while self._orphans:
            yield Finding(self._orphans.pop(), "removed")
        if lag_ms <= max(MAX_LAG_MS, self._config.stale_after_ms):
            yield from self._floors.findings(windows, activity, clock_ms, lag_ms)
            yield from self.drops.findings(self.outbox.firing, clock_ms)
            yield from self.feeds.findings(clock_ms)
