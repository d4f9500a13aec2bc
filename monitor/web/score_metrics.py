"""The samples that describe models: their matrices, and all that is drawn from them."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from monitor.core.catalog import is_full
from monitor.core.counts import KEYS, TOTALS, group_key, split_cell, split_group, sum_of
from monitor.core.jit import Array
from monitor.core.scores import METRICS, Matrices, Ratio, wilson_interval
from monitor.core.task import Snapshot
from monitor.core.view import WindowView
from monitor.evaluation.estimates import as_matrices
from monitor.evaluation.labelling import SIGNS, Delays
from monitor.evaluation.live import track_of
from monitor.evaluation.model import Track
from monitor.evaluation.scoring import (
    AVERAGED_RATIOS,
    BASIC_RATIOS,
    CLASS_RATIOS,
    MAX_CLASSES_WITH_ZEROS,
    WHOLE_RATIOS,
    Scoring,
)
from monitor.evaluation.thresholds import RANKING_SCORES, ranking_scores

Labels = tuple[str, ...]
Sample = tuple[str, Labels, float]  # The family's name, its label values, and the value.


def score_samples(snapshot: Snapshot) -> Iterator[Sample]:
    config, names = snapshot.config, snapshot.ledger.names
    scoring = Scoring(config, names)
    shown = next(iter(snapshot.windows.values())).series
    tracks = [track_of(scoring, snapshot, code) for code in shown]
    for series, track in zip(shown.values(), tracks, strict=True):
        for name, share in zip(names.classes, track.coverage.shares.tolist(), strict=True):
            yield "label_coverage", (*series, name), share
        yield from (("label_warning", (*series, sign), sign in track.signs) for sign in SIGNS)
    for name, view in snapshot.windows.items():
        yield "window_coverage", (name,), view.coverage
        for path, field in names.segments.items():
            yield "segment_window_coverage", (name, path), view.segment_coverage(field.slot)
        whole = {group_key(code): (*series, name) for code, series in shown.items()}
        yield from _matrices("", scoring, view, whole)
        yield from _further_scores(scoring, view, list(whole.values()))
        yield from _details(scoring, view, tracks, list(whole.values()))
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


def _ratio(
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
        yield from _ratio(prefix, scoring, list(groups.values()), matrices, metric)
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
            yield from _ratio("", scoring, rows, matrices, metric)
    for name in filter(exports, ("mcc", "balanced_accuracy")):
        yield from _by_row(name, rows, getattr(matrices, name)())
    for average, metric in itertools.product(
        filter(exports, ("macro", "weighted")), AVERAGED_RATIOS
    ):
        yield from _by_row(
            f"{average}_{metric}", rows, matrices.average(metric, average != "macro")
        )
    if scoring.config.costs:
        series, slots, _ = split_group(split_cell(view.counts[KEYS])[0])
        places = np.searchsorted(list(view.series), series[slots == 0])
        yield from _by_row("cost", rows, scoring.cost(matrices, places, view.counts[:, slots == 0]))


def _details(
    scoring: Scoring, view: WindowView, tracks: list[Track], rows: list[Labels]
) -> Iterator[Sample]:
    size, estimated = len(scoring.classes), {}
    ranked = list(filter(scoring.config.exports, RANKING_SCORES))
    for track, labels in zip(tracks, rows, strict=True):
        counts = sum_of(view.details, track.code)
        if track.has_scores(counts):
            expected = track.expect(counts)
            estimated[labels] = np.zeros((size, size)) if expected is None else expected
        if ranked:
            scores = ranking_scores(scoring, track.ranking(counts), track.code in view.immature)
            yield from ((name, labels, scores[name]) for name in ranked)
        if size <= MAX_CLASSES_WITH_ZEROS:
            delays = Delays.of(counts, track.code)
            for percentile in (50, 90):
                columns = *delays[:2], delays.seconds(percentile / 100)
                for actual, predicted, seconds in zip(*(c.tolist() for c in columns), strict=True):
                    cell = view.classes[actual], view.classes[predicted], str(percentile)
                    yield "label_delay_seconds", (*labels, *cell), seconds
    matrices = as_matrices(np.reshape(list(estimated.values()), (-1, size, size)))
    for metric in BASIC_RATIOS:
        yield from _ratio("estimated_", scoring, list(estimated), matrices, metric)
