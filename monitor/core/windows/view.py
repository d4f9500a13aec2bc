"""A task's windows at one moment. Nothing here changes, so any thread may read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.config.task import Window
from monitor.core.catalog import Series
from monitor.core.jit import Array
from monitor.core.scores.matrices import Matrices, undercounted
from monitor.core.windows.counts import KEYS, TOTALS, Pile, group_key, split_cell, split_group
from monitor.core.windows.history import Era


@dataclass(frozen=True)
class WindowView:
    config: Window
    counts: Array  # Of the matrices.
    details: Pile  # Scores, delays and duels.
    shown: range  # The numbers of its buckets.
    buckets: dict[int, Pile]
    classes: tuple[str, ...]  # By code.
    series: dict[int, Series]  # Those on show, by ascending code.
    coverage: float  # The share of the span that was watched without a break.
    default_class: int | None
    immature: Array  # Codes of the series whose default labels do not yet fill the window.

    @cached_property
    def matrices(self) -> Matrices:
        """One for each of `series`."""
        return self.matrices_of(group_key(np.array(list(self.series), np.int64)))

    @cached_property
    def segment_groups(self) -> Array:
        groups = np.unique(split_cell(self.counts[KEYS])[0])
        _, slots, _ = split_group(groups)
        return np.asarray(groups[slots > 0])

    def segment_coverage(self, slot: int) -> float:
        """Predictions from before a segment was configured are joined for up to a horizon more."""
        _, slots, _ = split_group(split_cell(self.counts[KEYS])[0])
        whole, recorded = (int(self.counts[TOTALS][slots == wanted].sum()) for wanted in (0, slot))
        return self.coverage * (recorded / whole if whole else 1)

    def matrices_of(self, groups: Array) -> Matrices:
        is_immature = np.isin(split_group(groups)[0], self.immature)
        incomplete = undercounted(is_immature, len(self.classes), self.default_class)
        return Matrices.of(self.counts, groups, incomplete)

    def column(self, class_name: str) -> int:
        """Where a class stands in `Matrices`. Accuracy's empty class name is its one column."""
        return self.classes.index(class_name) if class_name else 0


class Hindsight(NamedTuple):
    """What a task knows beyond its windows."""

    clock_ms: int
    eras: tuple[Era, ...]
    # The predictions of the last two horizons and their labels' delays: in all, and by arrival.
    labelling: Pile
    labelling_from_ms: dict[int, Pile]
    score_bins: dict[int, int]  # By series: their width.
