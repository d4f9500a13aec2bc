"""Drop alerts: a detector for each rule, version in service, class and segment."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping

from monitor.config.alerts import DropRule
from monitor.config.task import TaskConfig
from monitor.core.alerts.detector import Detector
from monitor.core.alerts.lineage import Lineages
from monitor.core.alerts.notice import AlertId, Finding, rule_of
from monitor.core.alerts.trials import TrialSorter
from monitor.core.catalog import Activity, Catalog, Series
from monitor.core.jit import Array


class Drops:
    """The detector of a retired version stays only for as long as its alert fires."""

    def __init__(
        self,
        config: TaskConfig,
        catalog: Catalog,
        lineages: Lineages,
        saved: Mapping[str, Array],
        is_replay: bool,
    ) -> None:
        self._config, self._lineages = config, lineages
        rules = (rule for rule in config.alerts if isinstance(rule, DropRule))
        self._sorters = [TrialSorter(rule, config, catalog) for rule in rules]
        self._detectors: dict[AlertId, Detector] = {}
        self._names: dict[AlertId, str] = {}  # Under which each is saved.
        self._active: set[AlertId] = set()  # Those that may have something to say.
        self._skips_past_drops = not is_replay
        self.baselines: dict[AlertId, float] = {}
        for name, state in saved.items():
            self._open(AlertId(*json.loads(name)), state)

    def save(self) -> dict[str, Array]:
        return {self._names[key]: detector.save() for key, detector in self._detectors.items()}

    def add(self, deltas: Array) -> None:
        for sorter in self._sorters:
            sorter.add(deltas)

    def update(self, activity: Activity, quiet_ms: int, since_ms: int, clock_ms: int) -> None:
        """Takes in all that was added `since_ms`. It runs on a backlog too, to learn from it."""
        for child, parent in self._lineages.enrol(activity, since_ms):
            for key in [key for key in self._detectors if key.series == parent]:
                if (heir := key._replace(version=child.version)) not in self._detectors:
                    self._open(heir, self._detectors[key].save())
                    self._detectors[heir].mark_handover()
        for sorter in self._sorters:
            for key, trials in sorter.take():
                for version, until_ms in self._lineages.heirs(key.series):
                    part = trials if until_ms is None else trials[trials["predicted_ms"] < until_ms]
                    self._feed(key._replace(version=version), part)
        if retired := set(self._lineages.retire(activity, quiet_ms)):
            self._active |= {key for key in self._detectors if key.series in retired}
        for key in sorted(self._active, key=lambda key: not self._lineages.serves(key.series)):
            self._judge(key, activity, clock_ms)

    def findings(self, firing: Collection[AlertId], clock_ms: int) -> Iterator[Finding]:
        """Where the detectors now differ from the alerts that are `firing`."""
        for key in sorted(self._active):
            detector = self._detectors[key]
            if detector.is_firing != (key in firing) and not self._is_already_paged(key, firing):
                stretch, reason = detector.stretch, detector.ending
                counts = (0, 0) if reason == "reset" else (stretch.hits, stretch.trials)
                age_ms = clock_ms - stretch.first_predicted_ms
                yield Finding(key, reason, *counts, stretch.baseline, stretch.began_ms, age_ms)
            if detector.is_at_rest and self._lineages.serves(key.series):
                self._active.remove(key)

    def discard_retired(self, firing: Collection[AlertId]) -> None:
        is_retired = (key for key in self._active if not self._lineages.serves(key.series))
        self._discard([key for key in is_retired if key not in firing])

    def reset(self, is_chosen: Callable[[AlertId], bool]) -> int:
        """A retired version goes along with any other, as it waits for them to recover."""
        learned = [key for key, detector in self._detectors.items() if detector.is_learned]
        chosen = set(filter(is_chosen, learned))
        families = {key._replace(version="") for key in chosen}
        retired = (key for key in learned if not self._lineages.serves(key.series))
        chosen |= {key for key in retired if key._replace(version="") in families}
        for key in chosen:
            self._detectors[key].reset()
            self.baselines.pop(key, None)
        self._active |= chosen
        return len(chosen)

    def forget_series(self, gone: set[Series]) -> None:
        for series in gone:
            self._lineages.forget(series)
        self._discard([key for key in self._detectors if key.series in gone])

    def forget_segment_values(self, path: str, gone: set[str]) -> None:
        self._discard([key for key in self._detectors if key.segment == path and key.value in gone])

    def _open(self, key: AlertId, saved: Array | None = None) -> None:
        if isinstance(rule := rule_of(self._config, key), DropRule):
            # A positive is in one class, but in a segment of each field as well as in the whole.
            looks = 1 + len(self._config.segments) * rule.segments
            self._detectors[key] = Detector(None if key.segment else rule.baseline, looks, saved)
            self._names[key] = json.dumps(key)
            self._active.add(key)

    def _discard(self, keys: list[AlertId]) -> None:
        for key in keys:
            del self._detectors[key], self._names[key]
            self.baselines.pop(key, None)
            self._active.discard(key)

    def _feed(self, key: AlertId, trials: Array) -> None:
        if len(trials):
            if key not in self._detectors:
                self._open(key)
            self._detectors[key].add(trials)
            self._active.add(key)

    def _judge(self, key: AlertId, activity: Activity, clock_ms: int) -> None:
        detector = self._detectors[key]
        if self._lineages.serves(key.series):
            if detector.has_news:
                detector.judge(clock_ms, self._skips_past_drops)
                self.baselines.pop(key, None)
        elif detector.is_firing and (latest := self._lineages.latest(key.model, activity)):
            successor = self._detectors.get(key._replace(version=latest.version))
            if successor and not successor.is_firing:
                detector.look_for_recovery_in(successor, activity[key.series][1], clock_ms)
        if key not in self.baselines:
            self.baselines[key] = detector.baseline(clock_ms)

    def _is_already_paged(self, key: AlertId, firing: Collection[AlertId]) -> bool:
        """Whether this is a drop from before the version's time, with an alert of its own."""
        if key in firing or not self._detectors[key].has_inherited_drop:
            return False
        return any(other._replace(version=key.version) == key for other in firing)
