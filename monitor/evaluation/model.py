"""One model and version over one stretch of time: a window, or a whole file."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.config.alerts import DropRule
from monitor.core.alerts.notice import alerts_on
from monitor.core.jit import Array
from monitor.core.scores.ranking import Ranking
from monitor.core.snapshot import Snapshot
from monitor.core.windows.counts import (
    KEYS,
    NO_COUNTS,
    SCORE,
    WHOLE,
    part_of,
    split_cell,
    split_group,
)
from monitor.evaluation.comparison import describe_comparisons
from monitor.evaluation.estimates import describe_estimates, expected_matrix
from monitor.evaluation.labelling import Coverage, Delays, Sign, describe_labels, warnings
from monitor.evaluation.scoring import Json, Scoring, plain
from monitor.evaluation.thresholds import describe_thresholds, ranking_scores


class Question(NamedTuple):
    threshold: float | None = None
    target_recall: float | None = None


@dataclass(frozen=True)
class Past:
    """What a series' past says, whichever window is asked about."""

    scoring: Scoring
    code: int
    width: int  # Of its score bins.
    settled: Array  # Pairs whose like have nearly all been labelled.
    coverage: Coverage
    delays: Delays

    @cached_property
    def signs(self) -> dict[Sign, str]:
        pairs, scores = (part_of(self.settled, self.code, slot) for slot in (WHOLE, SCORE))
        return warnings(self.scoring, self.coverage, self.delays, pairs, scores, self.width)

    def has_scores(self, counts: Array) -> bool:
        return any(part_of(cells, self.code, SCORE).size for cells in (counts, self.settled))

    def ranking(self, counts: Array) -> Ranking:
        scores = NO_COUNTS if "odd_scores" in self.signs else part_of(counts, self.code, SCORE)
        ranking = Ranking.of(scores, self.width, self.scoring.positive)
        return Ranking.of(NO_COUNTS, 1, None) if ranking.is_blurred else ranking

    def expect(
        self, recent: Array, settled: Array | None = None, as_pairs: bool = False
    ) -> Array | None:
        if self.signs.keys() & {"odd_scores", "only_positives"}:
            return None
        labelled = self.settled if settled is None else settled
        return expected_matrix(self.scoring, self.code, self.width, labelled, recent, as_pairs)


def describe_model(
    past: Past, snapshot: Snapshot, counts: Array, is_immature: bool, question: Question
) -> Json:
    """The MODEL of docs/api.md, less its chunks and alerts."""
    scoring, code, ranking = past.scoring, past.code, past.ranking(counts)
    (total,) = scoring.describe([part_of(counts, code, WHOLE)], is_immature)
    total |= {k: plain(v) for k, v in ranking_scores(scoring, ranking, is_immature).items()}
    (total["estimated"],) = describe_estimates(scoring, [past.expect(counts)])
    return {
        **scoring.names.series[code]._asdict(),
        "classes": list(scoring.config.classes),
        "positive": scoring.config.positive_class,
        "total": total,
        "segments": _segments(scoring, counts, code, is_immature),
        "thresholds": None if is_immature else describe_thresholds(scoring, ranking, *question),
        "labels": describe_labels(scoring, past.coverage, Delays.of(counts, code), past.signs),
        "comparisons": describe_comparisons(scoring, counts, code, is_immature),
        "baselines": _baselines(snapshot, code),
    }


def _segments(scoring: Scoring, counts: Array, code: int, is_immature: bool) -> Json:
    segments = {}
    for path, field in scoring.names.segments.items():
        cells = part_of(counts, code, field.slot)
        codes, starts = np.unique(split_group(split_cell(cells[KEYS])[0])[2], return_index=True)
        scores = scoring.describe(np.hsplit(cells, starts)[1:], is_immature)
        values = (field.values[value] for value in codes.tolist())
        segments[path] = dict(sorted(zip(values, scores, strict=True)))
    return segments


def _baselines(snapshot: Snapshot, code: int) -> list[Json]:
    return [
        {
            "alert": rule.title,
            "metric": rule.metric,
            "class": key.class_name,
            "value": plain(snapshot.baseline(rule, key)),
        }
        for rule, key in alerts_on(snapshot.config, snapshot.ledger.names.series[code])
        if isinstance(rule, DropRule)
    ]
