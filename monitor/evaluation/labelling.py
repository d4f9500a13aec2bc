"""Whether the labels can be trusted: which predictions get one, and how late."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from monitor.config.values import format_rough_duration
from monitor.core.jit import Array
from monitor.core.join.rows import NO_CLASS
from monitor.core.scores.matrices import share, wilson_interval
from monitor.core.scores.ranking import Ranking, chance_above
from monitor.core.windows.cells import delay_ms_at
from monitor.core.windows.counts import (
    DELAY,
    KEYS,
    TOTALS,
    WHOLE,
    cell_key,
    part_of,
    split_cell,
    split_group,
)
from monitor.evaluation.scoring import Json, Scoring, plain, records

Sign = Literal["only_positives", "only_flagged", "uneven_coverage", "late_misses", "odd_scores"]
SIGNS: tuple[Sign, ...] = get_args(Sign)

_FEWEST = 30
_UNEVEN, _HARDLY_ANY, _NEARLY_ALL = 0.8, 0.1, 0.9
_LATER, _SIGNIFICANT_Z = 0.6, 3.0
_NOTICEABLE_MS = 1000
_FOLLOWS_SCORE = 0.75


class Delays(NamedTuple):
    """A histogram of the delays of one series' labels for each cell that has any."""

    actual: Array
    predicted: Array
    histograms: Array

    @classmethod
    def of(cls, counts: Array, code: int) -> "Delays":
        keys, totals = part_of(counts, code, DELAY)
        groups, actual, predicted = split_cell(keys)
        bins = split_group(groups)[2]
        _, firsts, rows = np.unique(
            cell_key(0, actual, predicted), return_index=True, return_inverse=True
        )
        histograms = np.zeros((len(firsts), bins.max(initial=0) + 1), np.int64)
        histograms[rows, bins] = totals
        return cls(actual[firsts], predicted[firsts], histograms)

    @property
    def pairs(self) -> Array:
        return np.asarray(self.histograms.sum(axis=1))

    def seconds(self, part: float) -> Array:
        """For each cell, how long `part` of its labels took. The middle of a bin stands for it."""
        bins = _quantile_bins(self.histograms, part)
        return np.asarray(delay_ms_at(bins + 0.5 * (bins > 0)).round() / 1000)

    @property
    def wait_ms(self) -> int:
        """By when nine labels in ten have come, in the slowest cell with more than a few."""
        bins = _quantile_bins(self.histograms, 0.9)
        return int(
            delay_ms_at(bins[self.pairs >= min(10, self.pairs.max(initial=0))].max(initial=0))
        )


def _quantile_bins(histograms: Array, part: float) -> Array:
    running = histograms.cumsum(axis=-1)
    return np.asarray((running < part * running[..., -1:]).sum(axis=-1))


class Coverage(NamedTuple):
    """By predicted class."""

    predictions: Array
    labelled: Array

    @classmethod
    def of(cls, counts: Array, code: int, classes: int) -> "Coverage":
        """`counts` has predictions in the WHOLE slot, and those with labels in the DELAY slot."""
        parts = (part_of(counts, code, slot) for slot in (WHOLE, DELAY))
        sums = (np.bincount(split_cell(p[KEYS])[2], p[TOTALS], classes) for p in parts)
        return cls(*(total.astype(np.int64) for total in sums))

    @property
    def shares(self) -> Array:
        return share(self.labelled, self.predictions)


def warnings(
    scoring: Scoring, coverage: Coverage, delays: Delays, pairs: Array, scores: Array, width: int
) -> dict[Sign, str]:
    """`pairs` and `scores` are one series' cells of the WHOLE and the SCORE slot."""
    found = {} if scoring.default_class is not None else _gaps(scoring, coverage, delays)
    ranking = Ranking.of(scores, width, scoring.positive)
    found |= _late_misses(scoring, delays) | _odd_scores(scoring, ranking)
    return found | _missing_scores(scoring, pairs, scores)


def _gaps(scoring: Scoring, coverage: Coverage, delays: Delays) -> dict[Sign, str]:
    positive, names, shares = scoring.positive, scoring.classes, coverage.shares
    if coverage.labelled.sum() < _FEWEST:
        return {}
    is_partial = coverage.labelled.sum() < _NEARLY_ALL * coverage.predictions.sum()
    found: dict[Sign, str] = {}
    if positive is not None and is_partial and (delays.actual == positive).all():
        found["only_positives"] = (
            f"Every label is {names[positive]}, so precision reads 1 whatever it is. "
            "If silence means the other class, set default_label."
        )
    lower, upper = wilson_interval(coverage.labelled, coverage.predictions).T
    most, least = int(np.nanargmax(lower)), int(np.nanargmin(upper))
    counts = (
        f"Labels reach {shares[most]:.1%} of the cases predicted as {names[most]}, "
        f"but {shares[least]:.1%} of those predicted as {names[least]}"
    )
    has_one_class = bool(found) and coverage.labelled[least] > 0
    if upper[least] < _UNEVEN * lower[most] and not has_one_class:
        if most == positive and shares[least] < _HARDLY_ANY * shares[most]:
            found["only_flagged"] = f"{counts}, so recall reads too high. Label a random sample."
        else:
            found["uneven_coverage"] = f"{counts}, so the ratios are biased."
    return found


def _late_misses(scoring: Scoring, delays: Delays) -> dict[Sign, str]:
    is_watched = np.isin(delays.actual, scoring.scored)
    is_hit = delays.actual == delays.predicted
    for code in np.unique(delays.actual[is_watched & is_hit & (delays.pairs >= _FEWEST)]).tolist():
        sides = ((delays.actual == code) & side for side in (is_hit, ~is_hit))
        hits, misses = both = np.array([delays.histograms[side].sum(axis=0) for side in sides])
        if not misses.any():
            continue
        by_chance = _SIGNIFICANT_Z * np.sqrt((1 / hits.sum() + 1 / misses.sum()) / 12)
        hit_ms, miss_ms = delay_ms_at(_quantile_bins(both, 0.5) + 0.5).astype(int).tolist()
        is_later = chance_above(misses, hits) > max(_LATER, 0.5 + by_chance)
        if is_later and miss_ms - hit_ms >= _NOTICEABLE_MS:
            return {
                "late_misses": f"Missed cases of {scoring.classes[code]} take about "
                f"{format_rough_duration(miss_ms)} to be labelled, and caught ones "
                f"{format_rough_duration(hit_ms)}, so recent recall reads too high. "
                "Use a window with a delay."
            }
    return {}


def _odd_scores(scoring: Scoring, ranking: Ranking) -> dict[Sign, str]:
    unflagged = ranking.positives + ranking.negatives - ranking.flagged
    if scoring.positive is None or min(ranking.flagged.sum(), unflagged.sum()) < _FEWEST:
        return {}
    if len(ranking.codes) < 2 or chance_above(ranking.flagged, unflagged) >= _FOLLOWS_SCORE:
        return {}
    return {
        "odd_scores": "The predictions do not follow the scores, so nothing is drawn from them. "
        f"A score must rise with the chance of {scoring.classes[scoring.positive]}."
    }


def _missing_scores(scoring: Scoring, *parts: Array) -> dict[Sign, str]:
    labelled = (part.compress(split_cell(part[KEYS])[1] != NO_CLASS, axis=1) for part in parts)
    size = len(scoring.classes)
    pairs, scored = (np.bincount(split_cell(keys)[2], totals, size) for keys, totals in labelled)
    lower, upper = wilson_interval(scored.clip(0, pairs), pairs).T
    if not scored.any() or not np.nanmin(upper) < _UNEVEN * np.nanmax(lower):
        return {}
    return {
        "odd_scores": f"Predictions of {scoring.classes[np.nanargmin(upper)]} have a score less "
        "often than others do, so nothing is drawn from the scores. Send one with each."
    }


def describe_labels(
    scoring: Scoring, coverage: Coverage, delays: Delays, signs: dict[Sign, str]
) -> Json:
    names = np.array(scoring.classes, object)
    shares = {
        "predictions": coverage.predictions.tolist(),
        "labelled": coverage.labelled.tolist(),
        "share": plain(coverage.shares),
    }
    cells = {
        "actual": names[delays.actual].tolist(),
        "predicted": names[delays.predicted].tolist(),
        "pairs": delays.pairs.tolist(),
        "median": delays.seconds(0.5).tolist(),
        "p90": delays.seconds(0.9).tolist(),
    }
    return {
        "coverage": dict(zip(scoring.classes, records(shares), strict=True)),
        "delays": records(cells),
        "warnings": [{"warning": sign, "summary": summary} for sign, summary in signs.items()],
    }
