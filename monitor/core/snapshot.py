"""What a task hands out: to be saved, and to be shown."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from monitor.config.alerts import DropRule
from monitor.config.task import Stream, TaskConfig
from monitor.core.alerts.notice import AlertId, Notice
from monitor.core.alerts.outbox import Mail
from monitor.core.arrays import Arrays
from monitor.core.arrival import UNKNOWN
from monitor.core.catalog import Series
from monitor.core.join.join import RowChanges
from monitor.core.ledger import Ledger
from monitor.core.windows.view import Hindsight, WindowView


@dataclass(frozen=True)
class Checkpoint:
    clock_ms: int = UNKNOWN
    ledger: Ledger = field(default_factory=Ledger)
    arrays: Arrays = field(default_factory=dict)
    rows: Iterable[RowChanges] = ()


@dataclass(frozen=True)
class Snapshot:
    config: TaskConfig
    clock_ms: int
    ledger: Ledger
    windows: dict[str, WindowView]
    hindsight: Hindsight
    baselines: dict[AlertId, float]
    mail: Mail
    new_notices: list[Notice]  # Since the snapshot before.
    ids_held: int
    memory_bytes: int
    retimed: dict[Stream, int]

    @property
    def shown(self) -> dict[int, Series]:
        """The series on show, by code. Every window has the same."""
        return next(iter(self.windows.values())).series

    def baseline(self, rule: DropRule, key: AlertId) -> float:
        """NaN while it is being learned."""
        return rule.baseline or self.baselines.get(key, np.nan)
