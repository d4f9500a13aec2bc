"""Drop alerts: deals the join's deltas out to a detector for each version, class and segment."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping

import numpy as np

from monitor.config.alerts import DropRule
from monitor.config.task import TaskConfig
from monitor.core.alerts.bins import TRIAL
from monitor.core.alerts.detector import Detector
from monitor.core.alerts.notice import AlertId, Finding, Reason, alert_id, rule_of
from monitor.core.catalog import Activity, Catalog
from monitor.core.counts import CLASS_BITS, distinct, group_key, segment_value, split_group
from monitor.core.events import concatenate
from monitor.core.jit import Array
from monitor.core.windows import NOT_RECORDED


class Drops:
    def __init__(self, config: TaskConfig, catalog: Catalog, saved: Mapping[str, Array]) -> None:
        self._config, self._catalog = config, catalog
        self._rules = [rule for rule in config.alerts if isinstance(rule, DropRule)]
        self._undealt: list[list[tuple[Array, Array]]] = [[] for _ in self._rules]
        self._detectors: dict[AlertId, Detector] = {}
        self._names: dict[AlertId, str] = {}  # Under which each is saved.
        self._versions: defaultdict[AlertId, dict[AlertId, Detector]] = defaultdict(dict)
        self._reasons: dict[AlertId, Reason] = {}
        self.baselines: dict[AlertId, float] = {}
        for name, state in saved.items():
            key = AlertId(*json.loads(name))
            if isinstance(rule := rule_of(config, key), DropRule):
                self._open(key, rule, state)
        self._active = set(self._detectors)  # Those that may have something to say.

    def save(self) -> dict[str, Array]:
        return {self._names[key]: detector.save() for key, detector in self._detectors.items()}

    def add(self, deltas: Array) -> None:
        slots = [field.slot for field in self._catalog.names.segments.values()]
        for rule, undealt in zip(self._rules, self._undealt, strict=True):
            for part, classes, is_miss in self._outcomes(rule, deltas):
                trials = np.empty(len(part), TRIAL)
                for name in ("cohort_ms", "predicted_ms", "weight"):
                    trials[name] = part[name]
                trials["delay_ms"], trials["is_miss"] = (
                    part["known_ms"] - part["predicted_ms"],
                    is_miss,
                )
                series = part["series"].astype(np.int64)
                groups = [group_key(series)]
                if rule.segments:
                    groups += [
                        group_key(series, s, segment_value(part["segments"], s)) for s in slots
                    ]
                undealt.extend(
                    (group << CLASS_BITS | classes, trials) for group in groups if len(part)
                )

    def update(self, activity: Activity, quiet_ms: int, clock_ms: int) -> None:
        """Runs on a backlog too, to learn from it. A version is retired after `quiet_ms`."""
        for rule, undealt in zip(self._rules, self._undealt, strict=True):
            # Oldest first, so that a new version finds its predecessor up to date.
            for key, trials in sorted(
                self._deal(rule, undealt), key=lambda d: activity[d[0].series]
            ):
                if key not in self._detectors:
                    self._start(key, rule, activity, clock_ms)
                self._detectors[key].add(trials)
                self._active.add(key)
                self._judge(key, activity, quiet_ms, clock_ms)
            undealt.clear()
        for key in self._active:
            self._judge(key, activity, quiet_ms, clock_ms)

    def findings(self, firing: Container[AlertId], clock_ms: int) -> Iterator[Finding]:
        """Where the detectors now differ from the alerts that are `firing`."""
        for key in sorted(self._active):
            detector, reason = self._detectors[key], self._reasons.pop(key, "recovered")
            if detector.is_firing != (key in firing):
                stretch = detector.stretch
                yield Finding(
                    key,
                    None if detector.is_firing else reason,
                    *((0, 0) if reason == "reset" else (stretch.hits, stretch.trials)),
                    stretch.baseline,
                    stretch.began_ms,
                    clock_ms - stretch.first_predicted_ms,
                )
            if detector.is_at_rest:
                self._active.remove(key)

    def reset(self, is_chosen: Callable[[AlertId], bool]) -> int:
        chosen = [key for key, d in self._detectors.items() if d.is_learned and is_chosen(key)]
        for key in chosen:
            self._detectors[key].reset()
            self._reasons[key] = "reset"
            self.baselines.pop(key, None)
            self._active.add(key)
        return len(chosen)

    def forget(self, is_gone: Callable[[AlertId], bool]) -> None:
        for key in [key for key in self._detectors if is_gone(key)]:
            family = key._replace(version="")
            del self._detectors[key], self._names[key], self._versions[family][key]
            self.baselines.pop(key, None)
            self._active.discard(key)
            if not self._versions[family]:
                del self._versions[family]

    def _outcomes(
        self, rule: DropRule, deltas: Array
    ) -> Iterator[tuple[Array, Array | int, Array]]:
        """The deltas that are trials for the rule, the class of each, and whether it is a miss."""
        codes = [self._catalog.class_code(name) for name in self._config.watched_classes(rule)]
        if rule.metric == "specificity":
            for code in codes:
                part = deltas.compress(deltas["actual"] != code)
                yield part, code, part["predicted"] == code
        else:
            side = "actual" if rule.metric == "recall" else "predicted"
            part = deltas if len(codes) > 1 else deltas.compress(deltas[side] == codes[0])
            yield part, part[side], part["actual"] != part["predicted"]

    def _deal(
        self, rule: DropRule, undealt: list[tuple[Array, Array]]
    ) -> Iterator[tuple[AlertId, Array]]:
        """Each detector's trials, in order of prediction."""
        if not undealt:
            return
        names = self._catalog.names
        keys, trials = (concatenate(parts) for parts in zip(*undealt, strict=True))
        codes, firsts = distinct(keys)
        order = np.argsort(trials["cohort_ms"], kind="stable")
        order = order[
            np.argsort(codes[order].astype(np.min_scalar_type(len(firsts))), kind="stable")
        ]
        trials, edges = trials.take(order), [0, *np.cumsum(np.bincount(codes)).tolist()]
        for key, (start, stop) in zip(
            keys[firsts].tolist(), itertools.pairwise(edges), strict=True
        ):
            group, class_code = divmod(key, 1 << CLASS_BITS)
            code, slot, value = split_group(group)
            if rule.covers(names.series[code].model) and not (slot and value == NOT_RECORDED):
                where = names.classes[class_code], *names.segment_of(slot, value)
                yield alert_id(rule, names.series[code], *where), trials[start:stop]

    def _open(self, key: AlertId, rule: DropRule, saved: Array | None = None) -> Detector:
        # A positive is in one class, but in a segment of each field as well as in the whole.
        looks = 1 + len(self._config.segments) * rule.segments
        detector = Detector(None if key.segment else rule.baseline, looks, saved)
        self._detectors[key] = self._versions[key._replace(version="")][key] = detector
        self._names[key] = json.dumps(key)
        return detector

    def _start(self, key: AlertId, rule: DropRule, activity: Activity, clock_ms: int) -> None:
        others = list(self._versions[key._replace(version="")])
        detector = self._open(key, rule)
        for other in sorted(others, key=lambda other: activity[other.series][::-1], reverse=True):
            is_older = activity[other.series][0] < activity[key.series][0]
            if is_older and not math.isnan(self._detectors[other].baseline(clock_ms)):
                detector.inherit(self._detectors[other], clock_ms)
                return

    def _judge(self, key: AlertId, activity: Activity, quiet_ms: int, clock_ms: int) -> None:
        detector, last_ms = self._detectors[key], activity[key.series][1]
        versions = self._versions[key._replace(version="")]
        latest = max(versions, key=lambda other: activity[other.series][1])
        is_retired = activity[latest.series][1] - last_ms > quiet_ms
        # Late labels for a version that is out of service are no reason to page.
        if detector.has_news and (detector.is_firing or not is_retired):
            detector.judge(clock_ms)
            self.baselines.pop(key, None)
        if key not in self.baselines:
            self.baselines[key] = detector.baseline(clock_ms)
        if (
            is_retired
            and detector.is_firing
            and detector.recovered_in(versions[latest], last_ms, clock_ms)
        ):
            self._reasons[key] = "replaced"
