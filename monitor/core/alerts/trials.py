"""Turns the join's deltas into a drop rule's trials, sorted by what each is evidence about."""

import itertools
from collections.abc import Iterator

import numpy as np

from monitor.config.alerts import DropRule
from monitor.config.task import TaskConfig
from monitor.core.alerts.bins import TRIAL
from monitor.core.alerts.notice import AlertId, alert_id
from monitor.core.catalog import NOT_RECORDED, Catalog
from monitor.core.events import concatenate
from monitor.core.jit import Array
from monitor.core.windows.counts import CLASS_BITS, distinct, group_key, segment_value, split_group


class TrialSorter:
    def __init__(self, rule: DropRule, config: TaskConfig, catalog: Catalog) -> None:
        self.rule, self._names = rule, catalog.names
        self._classes = [catalog.class_code(name) for name in config.watched_classes(rule)]
        self._slots = [field.slot for field in catalog.names.segments.values() if rule.segments]
        self._unsorted: list[tuple[Array, Array]] = []

    def add(self, deltas: Array) -> None:
        for part, classes, is_miss in self._outcomes(deltas):
            if not len(part):
                continue
            trials = np.empty(len(part), TRIAL)
            for name in ("cohort_ms", "predicted_ms", "weight"):
                trials[name] = part[name]
            trials["delay_ms"], trials["is_miss"] = part["known_ms"] - part["predicted_ms"], is_miss
            series = part["series"].astype(np.int64)
            groups = [group_key(series, s, segment_value(part["segments"], s)) for s in self._slots]
            for group in (group_key(series), *groups):
                self._unsorted.append((group << CLASS_BITS | classes, trials))

    def take(self) -> Iterator[tuple[AlertId, Array]]:
        """All that was added, for each version, class and segment, in order of prediction."""
        if not self._unsorted:
            return
        keys, trials = (concatenate(parts) for parts in zip(*self._unsorted, strict=True))
        self._unsorted.clear()
        codes, firsts = distinct(keys)
        order = np.argsort(trials["cohort_ms"], kind="stable")
        order = order[
            np.argsort(codes[order].astype(np.min_scalar_type(len(firsts))), kind="stable")
        ]
        trials, names = trials.take(order), self._names
        edges = itertools.pairwise([0, *np.cumsum(np.bincount(codes)).tolist()])
        for key, (start, stop) in zip(keys[firsts].tolist(), edges, strict=True):
            group, class_code = divmod(key, 1 << CLASS_BITS)
            code, slot, value = split_group(group)
            if self.rule.covers(names.series[code].model) and not (slot and value == NOT_RECORDED):
                where = names.classes[class_code], *names.segment_of(slot, value)
                yield alert_id(self.rule, names.series[code], *where), trials[start:stop]

    def _outcomes(self, deltas: Array) -> Iterator[tuple[Array, Array | int, Array]]:
        """The deltas that are trials, the class of each, and whether it is a miss."""
        if self.rule.metric == "specificity":
            for code in self._classes:
                part = deltas.compress(deltas["actual"] != code)
                yield part, code, part["predicted"] == code
        else:
            side = "actual" if self.rule.metric == "recall" else "predicted"
            is_each = len(self._classes) > 1
            part = deltas if is_each else deltas.compress(deltas[side] == self._classes[0])
            yield part, part[side], part["actual"] != part["predicted"]
