"""A matrix's scores, as the API and reports give them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.task import TaskConfig
from monitor.core.catalog import Names
from monitor.core.jit import Array
from monitor.core.scores.matrices import Matrices, Ratio, undercounted, wilson_interval
from monitor.core.windows.counts import KEYS, NO_COUNTS, TOTALS, split_cell

Json = dict[str, Any]

BASIC_RATIOS: tuple[Ratio, ...] = ("precision", "recall", "specificity")
AVERAGED_RATIOS: tuple[Ratio, ...] = (*BASIC_RATIOS, "f1")
CLASS_RATIOS: tuple[Ratio, ...] = (*AVERAGED_RATIOS, "npv", "fpr", "prevalence")
WHOLE_RATIOS: tuple[Ratio, ...] = ("accuracy", "majority_accuracy")
# Above this many classes, most cells are empty, and empty cells are left out.
MAX_CLASSES_WITH_ZEROS = 10


def plain(values: Any) -> Any:
    """Python numbers or lists of them, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()


def records(columns: dict[str, list[Any]]) -> list[Json]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Scoring:
    """What a task's config means for its codes."""

    def __init__(self, config: TaskConfig, names: Names) -> None:
        self.config, self.names, self.classes = config, names, names.classes
        self.positive = self._code(config.positive_class)
        self.default_class = self._code(
            config.default_label.value if config.default_label else None
        )
        self.scored = [self.classes.index(name) for name in config.scored_classes]
        # By actual, then predicted class.
        self.costs = np.full((len(self.classes),) * 2, 0 if config.costs else np.nan, float)
        for actual, row in config.costs.items():
            for predicted, cost in row.items():
                self.costs[self._code(actual), self._code(predicted)] = cost

    def headline(self, matrices: Matrices, metric: Ratio) -> Array:
        """One value for each matrix: the positive class's, or else the macro average."""
        if metric in WHOLE_RATIOS:
            return matrices.ratio(metric)[:, 0]
        if self.positive is None:
            return matrices.average(metric)
        return matrices.ratio(metric)[:, self.positive]

    def cost(self, matrices: Matrices, rows: Array, counts: Array) -> Array:
        """`rows` says which of the matrices each cell of `counts` is in."""
        _, actual, predicted = split_cell(counts[KEYS])
        costs = np.bincount(rows, counts[TOTALS] * self.costs[actual, predicted], len(matrices.tp))
        return matrices.if_complete(costs if self.config.costs else np.full(len(costs), np.nan))

    def describe(self, parts: Sequence[Array], is_immature: Array | bool) -> list[Json]:
        """The SCORES (see docs/api.md) of each part, which holds the cells of one matrix."""
        counts = np.concatenate([NO_COUNTS, *parts], axis=1)
        rows = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        _, actual, predicted = split_cell(counts[KEYS])
        is_immature = np.broadcast_to(is_immature, len(parts))
        incomplete = undercounted(is_immature, len(self.classes), self.default_class)
        matrices = Matrices.of_cells(rows, actual, predicted, counts[TOTALS], incomplete)
        cells = np.stack([rows, actual, predicted, counts[TOTALS]], axis=1)
        intervals = {str(metric): _intervals(matrices, metric, 0) for metric in WHOLE_RATIOS}
        if self.positive is not None:
            intervals |= _class_intervals(matrices, self.positive)
        columns: dict[str, list[Any]] = {
            "confusion": self._confusions(cells.tolist(), len(parts)),
            "pairs": matrices.pairs.tolist(),
            **{str(m): plain(self.headline(matrices, m)) for m in (*CLASS_RATIOS, *WHOLE_RATIOS)},
            "balanced_accuracy": plain(matrices.balanced_accuracy()),
            "mcc": plain(matrices.mcc()),
            "cost": plain(self.cost(matrices, rows, counts)),
            "intervals": records(intervals),
        }
        for name, weighted in (("macro", False), ("weighted", True)):
            columns[name] = records(
                {metric: plain(matrices.average(metric, weighted)) for metric in AVERAGED_RATIOS}
            )
        if self.positive is None:
            columns["classes"] = self._by_class(matrices)
        return records(columns)

    def _code(self, spelling: str | None) -> int | None:
        declared = spelling and self.config.declared_class(spelling)
        return self.classes.index(declared) if declared else None

    def _confusions(self, cells: list[list[int]], size: int) -> list[Json]:
        names = self.config.classes if len(self.classes) <= MAX_CLASSES_WITH_ZEROS else ()
        confusions = [{actual: dict.fromkeys(names, 0) for actual in names} for _ in range(size)]
        for row, actual, predicted, count in cells:
            confusions[row].setdefault(self.classes[actual], {})[self.classes[predicted]] = count
        return confusions

    def _by_class(self, matrices: Matrices) -> list[Json]:
        size = len(self.classes)
        columns: dict[str, list[Any]] = {"support": matrices.support.ravel().tolist()}
        columns |= {metric: plain(matrices.ratio(metric).ravel()) for metric in CLASS_RATIOS}
        columns["intervals"] = records(_class_intervals(matrices, slice(None)))
        flat = records(columns)
        return [
            {self.classes[code]: flat[start + code] for code in self.scored}
            for start in range(0, len(flat), size)
        ]


def _intervals(matrices: Matrices, metric: Ratio, column: int | slice) -> list[Any]:
    hits, trials = (counts[:, column].ravel() for counts in matrices.evidence(metric))
    ends = wilson_interval(hits, trials).tolist()
    return [pair if tried else None for pair, tried in zip(ends, trials.tolist(), strict=True)]


def _class_intervals(matrices: Matrices, column: int | slice) -> dict[str, list[Any]]:
    """F1 is not a proportion."""
    return {m: _intervals(matrices, m, column) for m in CLASS_RATIOS if m != "f1"}
