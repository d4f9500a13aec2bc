"""Champion and challenger: two series on the ids that both scored, by McNemar's exact test."""

import numpy as np

from monitor.core.jit import Array
from monitor.core.scores.matrices import chance_of_at_most
from monitor.core.windows.counts import CLASS_BITS, DUEL, part_of, split_cell, split_group
from monitor.evaluation.scoring import Json, Scoring

_SIGNIFICANCE = 0.05


def describe_comparisons(
    scoring: Scoring, counts: Array, code: int, is_immature: bool
) -> list[Json]:
    keys, totals = part_of(counts, code, DUEL)
    groups, actual, predicted = split_cell(keys)
    others, other_predicted = np.divmod(split_group(groups)[2], 1 << CLASS_BITS)
    outcomes = 2 * (predicted == actual) + (other_predicted == actual)
    # What each test is of, and the actual classes that it takes in.
    every = range(len(scoring.classes))
    subjects = [("recall", scoring.classes[c], [c]) for c in scoring.scored]
    if scoring.positive is not None:
        subjects.append(("specificity", subjects[0][1], [1 - scoring.positive]))
    undercounted = scoring.default_class if is_immature else None
    comparisons = []
    for other in np.unique(others).tolist():
        is_theirs = others == other
        cells = actual[is_theirs] * 4 + outcomes[is_theirs]
        table = np.bincount(cells, totals[is_theirs], 4 * len(every)).reshape(-1, 4).astype(int)
        tests = [
            {"metric": metric, "class": name, **_test(*table[classes].sum(axis=0).tolist())}
            for metric, name, classes in [*subjects, ("accuracy", None, list(every))]
            if table[classes].any() and undercounted not in classes
        ]
        series = scoring.names.series[other]._asdict()
        comparisons.append({**series, "pairs": int(table.sum()), "tests": tests})
    return comparisons


def _test(neither: int, only_other: int, only_own: int, both: int) -> Json:
    pairs, disputed = neither + only_other + only_own + both, only_own + only_other
    p_value = min(1.0, 2 * chance_of_at_most(min(only_own, only_other), disputed, 0.5))
    return {
        "own": (both + only_own) / pairs,
        "other": (both + only_other) / pairs,
        "only_own": only_own,
        "only_other": only_other,
        "p_value": p_value,
        "better": None if p_value >= _SIGNIFICANCE else "own" if only_own > only_other else "other",
    }
