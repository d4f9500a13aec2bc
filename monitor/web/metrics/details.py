"""Samples drawn from scores and label delays. They take some 50 times as long as the matrices'."""

import math
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from monitor.config.task import TaskConfig
from monitor.core.snapshot import Snapshot
from monitor.core.windows.counts import sum_of
from monitor.core.windows.view import WindowView
from monitor.evaluation.estimates import as_matrices
from monitor.evaluation.labelling import SIGNS, Delays
from monitor.evaluation.live import past_of
from monitor.evaluation.model import Past
from monitor.evaluation.scoring import BASIC_RATIOS, MAX_CLASSES_WITH_ZEROS, Scoring
from monitor.evaluation.thresholds import RANKING_SCORES, ranking_scores
from monitor.web.metrics.exposition import Labels, Sample
from monitor.web.metrics.scores import ratio_samples

_MOST_MODELS_AT_ONCE = 10
_OLDEST_S = 120.0
_MOST_OF_THE_TIME = 0.05


class _Worked(NamedTuple):
    config: TaskConfig
    samples: list[Sample]
    at_s: float
    cost_s: float


class Details:
    """One task's. With many models, a scrape gets what was worked out after an earlier one."""

    def __init__(self) -> None:
        self._last: _Worked | None = None
        self._timer = threading.Thread()

    def samples(self, snapshot: Snapshot) -> list[Sample]:
        last, has_many = self._last, len(snapshot.shown) > _MOST_MODELS_AT_ONCE
        age_s = time.monotonic() - last.at_s if last else math.inf
        if not (last and has_many and last.config is snapshot.config and age_s < _OLDEST_S):
            last, age_s = self._work_out(snapshot), 0
        elif last.cost_s < age_s * _MOST_OF_THE_TIME and not self._timer.is_alive():
            # After a pause, so as not to slow this very scrape.
            self._timer = threading.Timer(0.5, self._work_out, [snapshot])
            self._timer.daemon = True
            self._timer.start()
        return [*last.samples, ("estimates_age_seconds", (), round(age_s, 1))]

    def _work_out(self, snapshot: Snapshot) -> _Worked:
        at_s, cpu_s = time.monotonic(), time.thread_time()
        samples = list(detail_samples(snapshot))
        self._last = _Worked(snapshot.config, samples, at_s, time.thread_time() - cpu_s)
        return self._last


def detail_samples(snapshot: Snapshot) -> Iterator[Sample]:
    scoring = Scoring(snapshot.config, snapshot.ledger.names)
    shown = snapshot.shown
    pasts = [past_of(scoring, snapshot, code) for code in shown]
    for series, past in zip(shown.values(), pasts, strict=True):
        for name, share in zip(scoring.classes, past.coverage.shares.tolist(), strict=True):
            yield "label_coverage", (*series, name), share
        yield from (("label_warning", (*series, sign), sign in past.signs) for sign in SIGNS)
    for name, view in snapshot.windows.items():
        yield from _of_window(scoring, view, pasts, [(*series, name) for series in shown.values()])


def _of_window(
    scoring: Scoring, view: WindowView, pasts: list[Past], rows: list[Labels]
) -> Iterator[Sample]:
    size, estimated = len(scoring.classes), {}
    ranked = list(filter(scoring.config.exports, RANKING_SCORES))
    for past, labels in zip(pasts, rows, strict=True):
        counts = sum_of(view.details, past.code)
        if past.has_scores(counts):
            estimated[labels] = past.expect(counts)
        if ranked:
            scores = ranking_scores(scoring, past.ranking(counts), past.code in view.immature)
            yield from ((name, labels, scores[name]) for name in ranked)
        if size <= MAX_CLASSES_WITH_ZEROS:
            delays = Delays.of(counts, past.code)
            for percentile in (50, 90):
                columns = delays.actual, delays.predicted, delays.seconds(percentile / 100)
                for actual, predicted, seconds in zip(*(c.tolist() for c in columns), strict=True):
                    cell = view.classes[actual], view.classes[predicted], str(percentile)
                    yield "label_delay_seconds", (*labels, *cell), seconds
    matrices = as_matrices(list(estimated.values()), size)
    for metric in BASIC_RATIOS:
        yield from ratio_samples("estimated_", scoring, list(estimated), matrices, metric)
