"""The first half of a task: its join, kept in step with its ledger and its names."""

from collections.abc import Iterable

import numpy as np

from monitor.config.task import STREAMS, TaskConfig
from monitor.core.catalog import Catalog
from monitor.core.join.growing import AnonymousMemory, Memory
from monitor.core.join.join import Join, RowChanges
from monitor.core.join.table import OUTCOMES
from monitor.core.ledger import Ledger


class Joiner:
    def __init__(
        self,
        config: TaskConfig,
        catalog: Catalog,
        ledger: Ledger,
        rows: Iterable[RowChanges],
        memory: Memory | None,
        is_saved: bool = True,
    ) -> None:
        self._catalog, self._ledger = catalog, ledger
        self.join = join = Join(
            config, catalog.default_class, memory or AnonymousMemory(), is_saved
        )
        join.restore(rows)
        ledger.restore_times(join.series)
        join.outcomes[:] = [[ledger.outcomes[s].get(name, 0) for name in OUTCOMES] for s in STREAMS]
        if catalog.has_lost_segments:
            join.keep_segments(catalog.kept_segments_mask)
        if ledger.row_score_rules != config.score_rules:
            ledger.row_score_rules = config.score_rules
            join.clear_scores()

    def note_outcomes(self) -> None:
        for stream, counts in zip(STREAMS, self.join.outcomes.tolist(), strict=True):
            self._ledger.outcomes[stream].update(zip(OUTCOMES, counts, strict=True))

    def values_held(self, path: str) -> set[int]:
        slot = self._catalog.names.segments[path].slot
        return set(np.flatnonzero(self.join.segment_values_held(slot)).tolist())
