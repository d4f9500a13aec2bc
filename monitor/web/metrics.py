"""Turns the tasks' snapshots into Prometheus samples."""

import itertools
import math
import platform
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor import __version__
from monitor.config.task import STREAMS
from monitor.core.catalog import is_full
from monitor.core.counts import KEYS, TOTALS, group_key, split_cell, split_group
from monitor.core.events import Cause, GapCause
from monitor.core.floors import alert_id
from monitor.core.jit import Array
from monitor.core.scores import METRICS
from monitor.core.task import Snapshot
from monitor.core.view import WindowView
from monitor.watch import Status
from monitor.web.board import Board
from monitor.web.families import FAMILIES

Labels = tuple[str, ...]
Sample = tuple[str, Labels, float]  # The family's name, its label values, and the value.

EVENT_OUTCOMES = ("accepted", "duplicate", "revised", "deleted", "filtered", "invalid")
# Above this many classes, most cells are empty, and empty cells are left out.
MAX_CLASSES_WITH_ZEROS = 10


class BoardCollector(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterable[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"recallwatch_{name}", family.help, labels=family.labels
            )
            for name, family in FAMILIES.items()
        }
        for name, labels, value in self._samples():
            families[name].add_metric(labels, value)
        return [family for family in families.values() if family.samples]

    def _samples(self) -> Iterator[Sample]:
        yield "build_info", (__version__, platform.python_version()), 1
        yield "config_last_reload_successful", (), not self._board.reload_failed
        statuses = self._board.statuses()
        for task in self._board.config.tasks.keys() - statuses.keys():
            yield "stale", (task,), 1
        for task, status in statuses.items():
            parts = (_scores(status.snapshot), _accounts(status.snapshot), _health(status))
            for name, labels, value in itertools.chain(*parts):
                yield name, (task, *labels), value


def _scores(snapshot: Snapshot) -> Iterator[Sample]:
    config, segments = snapshot.config, snapshot.ledger.names.segments
    paths = {segment.slot: path for path, segment in segments.items()}
    for name, view in snapshot.windows.items():
        yield "window_coverage", (name,), view.coverage
        for path, coverage in view.segment_coverage.items():
            yield "segment_window_coverage", (name, path), coverage
        whole = {group_key(code): (*series, name) for code, series in view.series.items()}
        yield from _matrices("", view, whole, config.scored_classes)
        parts = {}
        for group in view.segment_groups.tolist():
            code, slot, value = split_group(group)
            parts[group] = (
                *view.series[code],
                name,
                paths[slot],
                segments[paths[slot]].values[value],
            )
        yield from _matrices("segment_", view, parts, config.scored_classes)
    for path, segment in segments.items():
        yield "segment_values_full", (path,), is_full(segment, config.limits)
    firing = dict(snapshot.ledger.firing)
    for rule in config.alerts:
        covered = (s for s in snapshot.windows[rule.window].series.values() if rule.covers(s.model))
        for series, class_name in itertools.product(covered, config.watched_classes(rule)):
            labels = (*series, rule.window, rule.title, rule.metric, class_name)
            yield "alert_firing", labels, alert_id(rule, series, class_name) in firing


def _matrices(
    prefix: str, view: WindowView, groups: Mapping[int, Labels], scored: tuple[str, ...]
) -> Iterator[Sample]:
    if not groups:
        return
    keys: Array = np.array(list(groups), np.int64)
    matrices = view.matrices_of(keys)
    for metric in METRICS:
        columns = {(): 0} if metric == "accuracy" else {(c,): view.column(c) for c in scored}
        for labels, ratios in zip(groups.values(), matrices.ratio(metric).tolist(), strict=True):
            for class_label, column in columns.items():
                yield prefix + metric, labels + class_label, ratios[column]
    cells: dict[tuple[int, ...], int] = {}
    if len(view.classes) <= MAX_CLASSES_WITH_ZEROS:
        codes = range(len(view.classes))
        cells = dict.fromkeys(itertools.product(groups, codes, codes), 0)
    parts = np.stack(split_cell(view.counts[KEYS]), axis=1)
    wanted = np.isin(parts[:, 0], keys)
    cells.update(
        zip(map(tuple, parts[wanted].tolist()), view.counts[TOTALS][wanted].tolist(), strict=True)
    )
    for (group, actual, predicted), count in cells.items():
        labels = (*groups[group], view.classes[actual], view.classes[predicted])
        yield prefix + "confusion", labels, count


def _accounts(snapshot: Snapshot) -> Iterator[Sample]:
    ledger = snapshot.ledger
    for stream in STREAMS:
        outcomes = ledger.outcomes[stream]
        for outcome in EVENT_OUTCOMES:
            yield "events_total", (stream, outcome), outcomes.get(outcome, 0)
        for cause in Cause.__members__:
            yield "invalid_events_total", (stream, cause), ledger.rejected[stream].get(cause, 0)
        yield "joined_total", (stream,), outcomes["joined"]
        yield "expired_total", (stream,), outcomes["expired"]
        yield "waiting", (stream,), ledger.waiting(stream)
        if stream in snapshot.config.topics:
            yield "retimed_events_total", (stream,), snapshot.retimed[stream]
            yield "missed_records_total", (stream,), sum(ledger.missed_records[stream].values())
            for cause in get_args(GapCause):
                yield "gaps_total", (stream, cause), ledger.gaps[stream].get(cause, 0)
    if snapshot.config.default_label:
        yield "default_labels_total", (), ledger.outcomes["predictions"]["defaulted"]


def _health(status: Status) -> Iterator[Sample]:
    snapshot = status.snapshot
    for stream, topic, partition, offset, end in status.partitions:
        lag = math.nan if offset is None else max(0, end - offset)
        yield "consumer_lag_records", (stream, topic, str(partition)), lag
    yield "clock_timestamp_seconds", (), snapshot.clock_ms / 1000 or math.nan
    yield "stale", (), status.is_stale
    yield "input_up", (), status.input_problem is None
    yield "storage_up", (), status.storage_problem is None
    yield "wall_clock_skew_seconds", (), round(status.skew_s, 2)
    yield "ids_held", (), snapshot.ids_held
    yield "state_memory_bytes", (), snapshot.memory_bytes
    yield "state_disk_bytes", (), status.disk_bytes
