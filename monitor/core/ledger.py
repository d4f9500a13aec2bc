"""The small part of a task's state: all but the join's rows and the arrays."""

import itertools
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from monitor.config.task import STREAMS, Stream, TaskConfig
from monitor.core.alerts.alerting import AlertsState
from monitor.core.catalog import Names
from monitor.core.events import FILTERED, INVALID, Cause, InputId, Position
from monitor.core.jit import Array
from monitor.core.merge import Release

EVENT_OUTCOMES = ("accepted", "duplicate", "revised", "deleted", "filtered", "invalid")
Tally = dict[Stream, dict[str, int]]


def _empty_tally() -> Tally:
    return {"predictions": {}, "labels": {}}


def _add_to(tally: Tally, stream: Stream, name: str, count: int) -> None:
    tally[stream][name] = tally[stream].get(name, 0) + count


class Ledger(BaseModel):
    """Stored as JSON: a change that older files would not satisfy needs a new state format."""

    positions: list[tuple[InputId, Position]] = []
    names: Names = Names()
    predicted_ms: dict[int, tuple[int, int]] = {}  # Each series' first and last prediction.
    score_bins: dict[int, int] = {}  # By series: how wide, in codes.
    alerts: AlertsState = AlertsState()

    outcomes: Tally = _empty_tally()
    rejected: Tally = _empty_tally()  # By cause.
    gaps: Tally = _empty_tally()  # By cause.
    missed_records: Tally = _empty_tally()  # By the gap's cause.

    # Counts are whole from these times on: 0 until the first event.
    whole_ms: int = 0
    silence_whole_ms: int = 0  # Before this, a label may be missing for some other reason.
    window_opened_ms: dict[str, int] = {}
    counting_rules: str = ""
    silence_rules: str = ""
    default_rules: str = ""
    score_rules: str = ""  # Of the counts.
    row_score_rules: str = ""  # Of the join's rows.
    history_opened_ms: int = 0  # Earlier predictions were scored or labelled under other rules.

    def waiting(self, stream: Stream) -> int:
        count = self.outcomes[stream].get
        return count("accepted", 0) - count("joined", 0) - count("expired", 0)

    def account(self, stream: Stream) -> dict[str, int]:
        """What became of a stream's events on the way in, and of the accepted ones afterwards."""
        names = (*EVENT_OUTCOMES, "joined", "expired")
        counts = {name: self.outcomes[stream].get(name, 0) for name in names}
        return counts | {"waiting": self.waiting(stream)}

    def clone(self) -> "Ledger":
        """Quicker than a deep copy."""
        return Ledger.model_validate_json(self.model_dump_json())

    def note_names(self, names: Names, stats: Array) -> None:
        """`stats` are SERIES records, by code."""
        times_ms = stats[list(names.series)][["first_ms", "last_ms"]].tolist()
        self.names, self.predicted_ms = names, dict(zip(names.series, times_ms, strict=True))

    def restore_times(self, stats: Array) -> None:
        for code, (first_ms, last_ms) in self.predicted_ms.items():
            stats[code]["first_ms"], stats[code]["last_ms"] = first_ms, last_ms

    def note_config(self, config: TaskConfig, clock_ms: int) -> bool:
        """Counts made under other rules are kept, but no longer pass for whole.

        Returns whether scores still mean what they did.
        """
        silence = {"classes", "labels", "default_label", "sample"}
        counting = silence | {"predictions", "positive", "threshold", "stated_horizon_ms"}
        # Defaults are left out, so that a release which adds a setting changes nothing.
        counting_rules = config.model_dump_json(include=counting, exclude_defaults=True)
        silence_rules = config.model_dump_json(include=silence, exclude_defaults=True)
        if counting_rules != self.counting_rules:
            self.counting_rules, self.whole_ms = counting_rules, max(self.whole_ms, clock_ms)
        if silence_rules != self.silence_rules:
            self.silence_rules = silence_rules
            self.silence_whole_ms = max(self.silence_whole_ms, clock_ms)
        default_rules = config.model_dump_json(include={"default_label"})
        if (config.score_rules, default_rules) != (self.score_rules, self.default_rules):
            self.history_opened_ms = clock_ms
        is_same = config.score_rules == self.score_rules
        self.score_rules, self.default_rules = config.score_rules, default_rules
        return is_same

    def add_up(self, parts: Sequence["Ledger"]) -> None:
        """Takes as its own the sums of what the parts of a cluster have seen."""
        for name in ("outcomes", "rejected", "gaps", "missed_records"):
            setattr(self, name, total := _empty_tally())
            for part, stream in itertools.product(parts, STREAMS):
                for key, count in getattr(part, name)[stream].items():
                    _add_to(total, stream, key, count)
        self.positions = sorted(position for part in parts for position in part.positions)
        self.whole_ms = max(part.whole_ms for part in (self, *parts))
        self.silence_whole_ms = max(part.silence_whole_ms for part in (self, *parts))

    def account_for(self, release: Release) -> None:
        """Counts the gaps, and the events that the join will pass over."""
        for stream, gap, resumed_ms in release.gaps:
            self.whole_ms = max(self.whole_ms, resumed_ms)
            self.silence_whole_ms = max(self.silence_whole_ms, resumed_ms)
            if gap.cause:
                _add_to(self.gaps, stream, gap.cause, 1)
                _add_to(self.missed_records, stream, gap.cause, gap.records)
        for stream, parts in release.events.items():
            for events in parts:
                if (kinds := events["kind"]).max() < FILTERED:
                    continue
                _add_to(self.outcomes, stream, "filtered", int((kinds == FILTERED).sum()))
                causes = np.bincount(events["value"][kinds == INVALID])
                _add_to(self.outcomes, stream, "invalid", int(causes.sum()))
                for cause in np.flatnonzero(causes).tolist():
                    _add_to(self.rejected, stream, Cause(cause).name, int(causes[cause]))
