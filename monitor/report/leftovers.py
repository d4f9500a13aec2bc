"""Finds examples of the rows that the join counted as repeated, or never paired."""

from collections.abc import Mapping

import numpy as np

from monitor.config.task import Stream, TaskConfig
from monitor.config.values import format_duration, format_rough_duration
from monitor.core.counts import SERIES_BITS, distinct
from monitor.core.events import LABEL
from monitor.core.jit import Array
from monitor.core.ledger import Ledger
from monitor.core.rows import NO_CLASS
from monitor.report.problems import Account
from monitor.report.timeline import Rows

_NONE = -1


class Leftovers:
    """The counts are the join's own. Looking for examples costs nothing where they are zero."""

    def __init__(self, rows: Rows, config: TaskConfig, accounts: Mapping[Stream, Account]) -> None:
        self._rows, self._config, self._accounts = rows, config, accounts

    def account_for(self, ledger: Ledger, is_joined: bool) -> None:
        predictions, labels = ledger.outcomes["predictions"], ledger.outcomes["labels"]
        unlabelled = predictions["accepted"] - predictions["joined"]
        unpredicted = labels["accepted"] - labels["joined"]
        repeated = predictions["duplicate"] + predictions["revised"]
        # In a joined file, each model's row repeats the label.
        relabelled = labels["revised"] + (0 if is_joined else labels["duplicate"])
        self._accounts["labels"].add(
            "deleted", "deleted a label", np.zeros(0), count=labels["deleted"]
        )
        if not (unlabelled or unpredicted or repeated or relabelled):
            return
        rows = self._rows
        self._ids, self._numbers = rows.ids(), rows.spool.column("offset")
        of_predictions = np.arange(len(rows.labels))
        own = np.flatnonzero(rows.spool.column("kind") == LABEL)
        of_labels = np.concatenate([np.flatnonzero(rows.labels != NO_CLASS), own])
        if unlabelled:
            summary = "never joined: no label"
            if self._config.default_label:
                summary += ", and too new for the default; --labels-complete applies it"
                due_ms = rows.times_ms.max() - self._config.default_after_ms
                of_waiting = of_predictions[rows.times_ms[rows.predictions] > due_ms]
            else:
                of_waiting = of_predictions
            self._note_unjoined("predictions", summary, unlabelled, of_waiting, of_labels)
        if unpredicted:
            summary = "never joined: no prediction"
            self._note_unjoined("labels", summary, unpredicted, of_labels, of_predictions)
        if repeated:
            summary = "repeat a model's id, of which only the latest counts"
            summary += "; --no-ids counts every row" * is_joined
            series = rows.spool.column("series")[rows.predictions]
            keys = self._ids[rows.predictions] << SERIES_BITS | series
            self._note_repeats("predictions", summary, repeated, of_predictions, keys)
        if relabelled:
            summary = f"{'change' if is_joined else 'repeat'} an id's label; the latest counts"
            classes = np.concatenate([rows.labels, rows.spool.column("value")[rows.own_labels]])
            keys, values = self._ids[of_labels], classes[of_labels] if is_joined else None
            self._note_repeats("labels", summary, relabelled, of_labels, keys, values)

    def _note_unjoined(
        self, stream: Stream, summary: str, count: int, own: Array, others: Array
    ) -> None:
        times_ms, horizon_ms = self._rows.times_ms, self._config.horizon_ms
        partners = np.full((2, self._ids.max() + 1), _NONE)  # Each id's first and last.
        partners[0, self._ids[others[::-1]]], partners[1, self._ids[others]] = others[::-1], others
        apart_ms = np.minimum(*(abs(times_ms[p[self._ids[own]]] - times_ms[own]) for p in partners))
        is_alone = partners[0, self._ids[own]] == _NONE
        is_late = ~is_alone & (apart_ms > horizon_ms)
        late, account = min(count, int(is_late.sum())), self._accounts[stream]
        account.add("never_joined", summary, self._numbers[own[is_alone]], count=count - late)
        account.add(
            "past_horizon",
            f"never joined: further from the other half than the horizon, "
            f"{format_duration(horizon_ms)}; raise it with --horizon",
            self._numbers[own[is_late]],
            lambda index: f"{format_rough_duration(int(apart_ms[is_late][index]))} apart",
            late,
        )

    def _note_repeats(
        self,
        stream: Stream,
        summary: str,
        count: int,
        own: Array,
        keys: Array,
        values: Array | None = None,
    ) -> None:
        """With `values`, only a row whose value differs is a repeat."""
        codes, firsts = distinct(keys)
        values = own if values is None else values
        repeats = np.flatnonzero(values != values[firsts[codes]])
        account = self._accounts[stream]
        originals = self._numbers[own[firsts[codes[repeats]]]]
        account.add(
            "repeated",
            summary,
            self._numbers[own[repeats]],
            lambda index: f"the id of {account.place(originals[index])}",
            count,
        )
