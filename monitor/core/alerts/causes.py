"""The likely cause of a drop, from comparing the predictions since it began with those before."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from monitor.config.alerts import Metric
from monitor.config.task import TaskConfig
from monitor.core.alerts.lineage import Lineages
from monitor.core.alerts.notice import LikelyCause, Notice, RankingChange, SegmentChange
from monitor.core.catalog import Names, SegmentField
from monitor.core.jit import Array
from monitor.core.scores.codes import decode_scores
from monitor.core.scores.matrices import Matrices, share
from monitor.core.scores.ranking import Ranking
from monitor.core.windows.counts import (
    SCORE,
    TOTALS,
    WHOLE,
    add_up,
    cell_key,
    group_key,
    part_of,
    sum_of,
)
from monitor.core.windows.view import Hindsight

_FEWEST_BEFORE, _FEWEST_AFTER = 50, 10  # Trials, and for the ranking, pairs of each class.
_PAIRS_BEFORE, _TIMES_AS_MANY = 100_000, 10  # How far back the comparison reaches.
_SIGNIFICANT_Z = 2.5
_ODDS_FOR_A_SEGMENT, _LARGEST_FALL = 3, 15  # The second is in log odds.
_WANDER = 0.25  # So many more misses than the baseline has are still normal.
_MOST = 0.5


class _Split(NamedTuple):
    """A drop, as one segment field sees it."""

    kind: str | None  # "segment" or "mix", if either stands out.
    segment: SegmentChange
    within: float
    mix: float


def likely_cause(
    notice: Notice, config: TaskConfig, names: Names, lineages: Lineages, hindsight: Hindsight
) -> LikelyCause | None:
    """None unless this is a whole model's drop that is firing, with enough pairs on both sides."""
    key = notice.alert
    if notice.reason or notice.baseline is None or notice.began_ms is None or key.segment:
        return None
    ancestors = lineages.in_service.get(key.model, {}).get(key.version, {})
    versions = {key.version: np.inf, **ancestors}
    until_ms = {
        code: versions[series.version]
        for code, series in names.series.items()
        if series.model == key.model and series.version in versions
    }
    column, metric = names.classes.index(key.class_name), cast(Metric, key.metric)

    def evidence(parts: Sequence[Array], slot: int, values: list[int]) -> Array:
        """By part, then hits or trials, then value."""
        groups = group_key(0, slot, np.array(values))
        complete = np.zeros((len(groups), len(names.classes)), bool)
        counts = [Matrices.of(part, groups, complete).evidence(metric) for part in parts]
        return np.array(counts, float)[..., column]

    def was_normal(era: Array) -> bool:
        """An earlier drop is no part of how things were before."""
        hits, trials = evidence([era], WHOLE, [0]).ravel().tolist()
        by_chance = _SIGNIFICANT_Z * math.sqrt(trials * baseline * (1 - baseline))
        return bool(baseline * trials - hits <= max(by_chance, _WANDER * (1 - baseline) * trials))

    baseline = notice.baseline
    sides = _before_and_after(hindsight, until_ms, notice.began_ms, was_normal)
    if not _is_a_drop(evidence(sides, WHOLE, [0])):
        return None
    splits = [
        _split(path, field, counts)
        for path, field in names.segments.items()
        if _is_a_drop(counts := evidence(sides, field.slot, sorted(field.values)))
    ]
    split = max(splits, key=lambda s: (bool(s.kind), s.segment.explains), default=None)
    ranking = None
    if metric == "recall" and key.class_name == config.positive_class:
        width = max(hindsight.score_bins[code] for code in until_ms)
        ranking = _ranking(*(Ranking.of(part_of(s, 0, SCORE), width, column) for s in sides))
    return _conclude(metric, split, ranking)


def _before_and_after(
    hindsight: Hindsight,
    until_ms: dict[int, float],
    began_ms: int,
    was_normal: Callable[[Array], bool],
) -> tuple[Array, Array]:
    """The cells of some series, each up to its time, pooled as series 0."""
    eras = hindsight.eras

    def cells_of(index: int) -> Array:
        return add_up(
            sum_of(eras[index].pile, code) - [[cell_key(group_key(code), 0, 0)], [0]]
            for code, end_ms in until_ms.items()
            if eras[index].start_ms < end_ms
        )

    def pairs_in(counts: Array) -> int:
        return int(part_of(counts, 0, WHOLE)[TOTALS].sum())

    starts_ms = [era.start_ms for era in eras]
    straddling = max(0, bisect.bisect_right(starts_ms, began_ms) - 1)
    ends_ms = starts_ms[straddling : straddling + 2]
    is_mostly_before = len(ends_ms) > 1 and 2 * began_ms > sum(ends_ms)
    after = add_up(map(cells_of, range(straddling + is_mostly_before, len(eras))))
    before, wanted = [], max(_PAIRS_BEFORE, _TIMES_AS_MANY * pairs_in(after))
    for cells in filter(was_normal, map(cells_of, reversed(range(straddling)))):
        before.append(cells)
        if (wanted := wanted - pairs_in(cells)) <= 0:
            break
    return add_up(before), after


def _is_a_drop(evidence: Array) -> bool:
    (hits_before, before), (hits_after, after) = evidence.sum(axis=2).tolist()
    has_enough = before >= _FEWEST_BEFORE and after >= _FEWEST_AFTER
    return bool(has_enough and hits_after / after < hits_before / before)


def _split(path: str, field: SegmentField, evidence: Array) -> _Split:
    hits, trials = evidence[:, 0], evidence[:, 1]
    rates, shares = share(hits, trials), trials / trials.sum(axis=1, keepdims=True)
    usual, now = hits.sum(axis=1) / trials.sum(axis=1)
    expected = np.nan_to_num(rates[0], nan=usual)
    # These two add up to the whole drop.
    within = np.nan_to_num(shares[1] * (expected - rates[1])) / (usual - now)
    mix = (shares[1] - shares[0]) * (usual - expected) / (usual - now)
    spread = np.sqrt(shares[0] @ (usual - expected) ** 2 * (1 / trials.sum(axis=1)).sum())
    kind: str | None
    if mix.sum() > _MOST and mix.sum() * (usual - now) > _SIGNIFICANT_Z * spread:
        kind, index = "mix", int((mix * (shares[1] > shares[0])).argmax())
        explains = mix.sum()
    else:
        index = int(within.argmax())
        explains = within[index]
        kind = "segment" if explains > _MOST and _fell_alone(hits, trials, index) else None
    before, after = (None if np.isnan(rate) else rate for rate in rates[:, index].tolist())
    segment = SegmentChange(
        field=path,
        value=field.values[sorted(field.values)[index]],
        before=before,
        after=after,
        share_before=shares[0, index],
        share_after=shares[1, index],
        explains=min(1, explains),
    )
    return _Split(kind, segment, within.sum(), mix.sum())


def _fell_alone(hits: Array, trials: Array, index: int) -> bool:
    """Whether a fall in one value fits the counts better than the same fall in odds in all."""
    usual = (hits[0].sum() + 0.5) / (trials[0].sum() + 1)
    odds = (hits[0] + 2 * usual) / (trials[0] - hits[0] + 2 * (1 - usual))
    shifted = odds * np.exp(-np.linspace(0, _LARGEST_FALL, 500))[:, None]
    likelihoods = hits[1] * np.log(shifted) - trials[1] * np.log1p(shifted)
    alone = likelihoods[0].sum() - likelihoods[0, index] + likelihoods[:, index].max()
    # The worst of many values looks bad by chance. One that is new needs no such allowance.
    allowance = (
        np.log(_ODDS_FOR_A_SEGMENT * np.count_nonzero(trials[1])) if trials[0, index] else -1
    )
    return bool(alone - likelihoods.sum(axis=1).max() > allowance)


def _ranking(before: Ranking, after: Ranking) -> RankingChange | None:
    """It held if, at the false-positive rate of before, most of the lost recall comes back."""
    counts = [min(side.positives.sum(), side.negatives.sum()) for side in (before, after)]
    if counts[0] < _FEWEST_BEFORE or counts[1] < _FEWEST_AFTER:
        return None
    usual, now = (side.as_predicted.ratio("recall").item() for side in (before, after))
    if now >= usual:
        return None  # The drop is among predictions that have no score.
    fpr = before.as_predicted.ratio("fpr").item()
    allowed = fpr + np.sqrt(fpr * (1 - fpr) / after.negatives.sum())
    recalls = after.matrices.ratio("recall")
    regained = recalls[after.matrices.ratio("fpr") <= allowed].max()
    index = after.highest_reaching(usual)
    return RankingChange(
        held=bool(regained - now > _MOST * (usual - now)),
        roc_auc_before=before.roc_auc,
        roc_auc_after=after.roc_auc,
        threshold=decode_scores(after.edges[index]).item(),
        recall=recalls[index].item(),
        precision=after.matrices.ratio("precision")[index].item(),
    )


def _conclude(
    metric: Metric, split: _Split | None, ranking: RankingChange | None
) -> LikelyCause | None:
    if split is None and ranking is None:
        return None
    sentences = [_about_segments(metric, split)] if split else []
    kind = split.kind if split else None
    if ranking:
        sentences.append(_about_ranking(ranking))
        kind = kind or ("threshold" if ranking.held else "ranking")
    facts = {"segment": split.segment, "within": split.within, "mix": split.mix} if split else {}
    return LikelyCause.model_validate(
        {"kind": kind or "broad", "summary": " ".join(sentences), "ranking": ranking, **facts}
    )


def _about_segments(metric: Metric, split: _Split) -> str:
    change = split.segment
    where = f"{change.field} is {change.value}"
    part = "all" if change.explains > 0.95 else f"{change.explains:.0%}"
    if split.kind == "mix":
        return (
            f"The mix has moved toward cases where {where}, from {change.share_before:.0%} to "
            f"{change.share_after:.0%}. {metric.capitalize()} was already {change.before or 0:.2f} "
            f"there, and the new mix explains {part} of the drop."
        )
    if split.kind == "segment":
        how = "is new, at" if change.before is None else f"fell from {change.before:.2f} to"
        return f"Where {where}, {metric} {how} {change.after:.2f}, which is {part} of the drop."
    return "No one segment stands out."


def _about_ranking(ranking: RankingChange) -> str:
    auc = f"ROC AUC {ranking.roc_auc_before:.3f} before, {ranking.roc_auc_after:.3f} now"
    remedy = (
        f"a threshold of {ranking.threshold:g} would restore recall to {ranking.recall:.2f}, "
        f"at precision {ranking.precision:.2f}"
    )
    if ranking.held:
        return f"The ranking held ({auc}): {remedy}."
    return f"The ranking got worse ({auc}), so a lower threshold would only trade away precision."
