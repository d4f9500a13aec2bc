"""What other thresholds would do."""

import numpy as np

from monitor.core.jit import Array
from monitor.core.scores.codes import decode_scores, encode_scores
from monitor.core.scores.ranking import Ranking
from monitor.evaluation.scoring import BASIC_RATIOS, Json, Scoring, plain

RANKING_SCORES = ("roc_auc", "average_precision", "calibration_error")
_MOST_POINTS = 400


def ranking_scores(scoring: Scoring, ranking: Ranking, is_immature: bool) -> dict[str, float]:
    meant = ("calibration_error",) if scoring.positive is None else RANKING_SCORES
    known = {} if is_immature else {name: getattr(ranking, name) for name in meant}
    return dict.fromkeys(RANKING_SCORES, np.nan) | known


def describe_thresholds(
    scoring: Scoring, ranking: Ranking, chosen: float | None, target_recall: float | None
) -> Json | None:
    if scoring.positive is None or not (ranking.positives.any() and ranking.negatives.any()):
        return None
    matrices, yes, no = ranking.matrices, scoring.positive, 1 - scoring.positive
    cells = {"tp": (yes, yes), "fn": (yes, no), "fp": (no, yes), "tn": (no, no)}
    columns = {"threshold": decode_scores(ranking.edges)}
    columns |= {name: getattr(matrices, name)[:, 0] for name in cells}
    columns |= {metric: matrices.ratio(metric)[:, 0] for metric in (*BASIC_RATIOS, "fpr")}
    columns["cost"] = np.sum([columns[name] * scoring.costs[at] for name, at in cells.items()], 0)

    def point(index: int) -> Json:
        values = {name: plain(column[index]) for name, column in columns.items()}
        for metric in ("precision", "recall"):
            change = columns[metric][index] - ranking.as_predicted.ratio(metric).item()
            values[f"{metric}_change"] = plain(change)
        return values

    current = int(abs(columns["tp"] + columns["fp"] - ranking.flagged.sum()).argmin())
    marks = {"current": current}
    if target_recall is not None:
        marks["target_recall"] = ranking.highest_reaching(target_recall)
    if scoring.config.costs:
        marks["least_cost"] = int(columns["cost"].argmin())
    points = {name: point(index) for name, index in marks.items()}
    if chosen is not None:
        # To the nearest edge of a bin, as nothing is known of the order within one.
        code = int(encode_scores(np.array([chosen]))[0]) + ranking.width // 2
        code -= code % ranking.width
        points["chosen"] = point(int(ranking.codes.searchsorted(code)))
        points["chosen"]["threshold"] = decode_scores(np.array(code)).item()
    shown = np.union1d(_spread_out(columns), list(marks.values()))
    curve = {name: plain(column[shown]) for name, column in columns.items()}
    return {"curve": curve, "chosen": None, "target_recall": None, "least_cost": None} | points


def _spread_out(columns: dict[str, Array]) -> Array:
    """Indexes that are evenly spaced along the PR and ROC curves together."""
    size = len(columns["threshold"])
    if size <= _MOST_POINTS:
        return np.arange(size)
    steps = np.nansum(abs(np.diff([columns[metric] for metric in BASIC_RATIOS])), axis=0)
    lengths = np.append(0, steps.cumsum())
    spaced = lengths.searchsorted(np.linspace(0, lengths[-1], _MOST_POINTS))
    return np.append(spaced.clip(max=size - 1), size - 1)
