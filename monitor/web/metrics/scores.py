"""The samples that describe models: their matrices, and the scores of those."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from monitor.core.catalog import is_full
from monitor.core.jit import Array
from monitor.core.scores.matrices import METRICS, Matrices, Ratio, wilson_interval
from monitor.core.snapshot import Snapshot
from monitor.core.windows.counts import KEYS, TOTALS, group_key, split_cell, split_group
from monitor.core.windows.view import WindowView
from monitor.evaluation.scoring import (
    AVERAGED_RATIOS,
    BASIC_RATIOS,
    CLASS_RATIOS,
    MAX_CLASSES_WITH_ZEROS,
    WHOLE_RATIOS,
    Scoring,
)
from monitor.web.metrics.exposition import Labels, Sample


def score_samples(snapshot: Snapshot) -> Iterator[Sample]:
    config, names = snapshot.config, snapshot.ledger.names
    scoring, shown = Scoring(config, names), snapshot.shown
    for name, view in snapshot.windows.items():
        yield "window_coverage", (name,), view.coverage
        for path, field in names.segments.items():
            yield "segment_window_coverage", (name, path), view.segment_coverage(field.slot)
        whole = {group_key(code): (*series, name) for code, series in shown.items()}
        yield from _matrices("", scoring, view, whole)
        yield from _further_scores(scoring, view, list(whole.values()))
        parts = {}
        for group in view.segment_groups.tolist():
            code, slot, value = split_group(group)
            parts[group] = (*shown[code], name, *names.segment_of(slot, value))
        yield from _matrices("segment_", scoring, view, parts)
    for path, field in names.segments.items():
        yield "segment_values_full", (path,), is_full(field, config.limits)


def _by_class(
    family: str, scoring: Scoring, rows: list[Labels], values: Array, *last: str
) -> Iterator[Sample]:
    for labels, row in zip(rows, values.tolist(), strict=True):
        for code in scoring.scored:
            yield family, (*labels, scoring.classes[code], *last), row[code]


def _by_row(family: str, rows: list[Labels], values: Array) -> Iterator[Sample]:
    return zip(itertools.repeat(family), rows, values.tolist())


def ratio_samples(
    prefix: str, scoring: Scoring, rows: list[Labels], matrices: Matrices, metric: Ratio
) -> Iterator[Sample]:
    if metric in WHOLE_RATIOS:
        return _by_row(prefix + metric, rows, matrices.ratio(metric)[:, 0])
    return _by_class(prefix + metric, scoring, rows, matrices.ratio(metric))


def _matrices(
    prefix: str, scoring: Scoring, view: WindowView, groups: Mapping[int, Labels]
) -> Iterator[Sample]:
    keys: Array = np.array(list(groups), np.int64)
    matrices = view.matrices_of(keys)
    for metric in METRICS:
        yield from ratio_samples(prefix, scoring, list(groups.values()), matrices, metric)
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


def _further_scores(scoring: Scoring, view: WindowView, rows: list[Labels]) -> Iterator[Sample]:
    matrices, exports = view.matrices, scoring.config.exports
    for metric in BASIC_RATIOS:
        ends = wilson_interval(*matrices.evidence(metric))
        for side, bound in enumerate(("lower", "upper")):
            yield from _by_class("interval", scoring, rows, ends[..., side], metric, bound)
    for metric in filter(exports, (*CLASS_RATIOS, *WHOLE_RATIOS)):
        if metric not in METRICS:
            yield from ratio_samples("", scoring, rows, matrices, metric)
    for name in filter(exports, ("mcc", "balanced_accuracy")):
        yield from _by_row(name, rows, getattr(matrices, name)())
    for name in filter(exports, ("macro", "weighted")):
        for metric in AVERAGED_RATIOS:
            yield from _by_row(f"{name}_{metric}", rows, matrices.average(metric, name != "macro"))
    if scoring.config.costs:
        series, slots, _ = split_group(split_cell(view.counts[KEYS])[0])
        places = np.searchsorted(list(view.series), series[slots == 0])
        yield from _by_row("cost", rows, scoring.cost(matrices, places, view.counts[:, slots == 0]))
