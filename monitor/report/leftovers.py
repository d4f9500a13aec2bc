"""Finds examples of the rows that the join counted as repeated, or never paired."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from monitor.config.task import Stream, TaskConfig
from monitor.config.values import format_duration, format_rough_duration
from monitor.core.events import DELETION, LABEL
from monitor.core.jit import Array
from monitor.core.join.rows import NO_CLASS
from monitor.core.ledger import Ledger
from monitor.core.windows.counts import SERIES_BITS, distinct
from monitor.report.account import EXAMPLES, Account
from monitor.report.timeline import Rows, compact

_NONE = -1


class Leftovers:
    """The counts are the join's own. Looking for examples costs nothing where they are zero."""

    def __init__(self, rows: Rows, config: TaskConfig, accounts: Mapping[Stream, Account]) -> None:
        self._rows, self._config, self._accounts = rows, config, accounts

    @cached_property
    def _ids(self) -> Array:
        return self._rows.ids()

    @cached_property
    def _predictions(self) -> Array:
        return compact(np.arange(len(self._rows.labels)))

    @cached_property
    def _labels(self) -> Array:
        is_label = self._rows.spool.column("kind") == LABEL
        is_label[self._rows.predictions] = self._rows.labels != NO_CLASS
        return compact(np.flatnonzero(is_label))

    def account_for(self, ledger: Ledger, is_joined: bool) -> None:
        predictions, labels = ledger.outcomes["predictions"], ledger.outcomes["labels"]
        rows, config = self._rows, self._config
        if count := predictions["accepted"] - predictions["joined"]:
            summary, waiting = "never joined: no label", self._predictions
            if config.default_label:
                summary += ", and too new for the default; --labels-complete applies it"
                due_ms = rows.times_ms.max() - config.default_after_ms
                waiting = waiting[rows.times_ms[rows.predictions] > due_ms]
            self._note_unjoined("predictions", summary, count, waiting, self._labels)
        if count := labels["accepted"] - labels["joined"]:
            summary = "never joined: no prediction"
            self._note_unjoined("labels", summary, count, self._labels, self._predictions)
        if count := predictions["duplicate"] + predictions["revised"]:
            summary = "repeat a model's id, of which only the latest counts"
            if is_joined:
                summary += "; --no-ids counts every row"
            series = rows.spool.column("series")[rows.predictions]
            keys = self._ids[rows.predictions].astype(np.int64) << SERIES_BITS | series
            self._note_repeats("predictions", summary, count, self._predictions, keys)
        # In a joined file, each model's row repeats the label.
        if count := labels["revised"] + (0 if is_joined else labels["duplicate"]):
            summary = f"{'change' if is_joined else 'repeat'} an id's label; the latest counts"
            classes = np.concatenate([rows.labels, rows.spool.column("value")[rows.own_labels]])
            keys = self._ids[self._labels].astype(np.int64)
            values = classes[self._labels] if is_joined else None
            self._note_repeats("labels", summary, count, self._labels, keys, values)
        if count := labels["deleted"]:
            examples = self._numbers(np.flatnonzero(rows.spool.column("kind") == DELETION))
            self._accounts["labels"].add("deleted", "delete a label", examples, count=count)

    def _numbers(self, indexes: Array) -> Array:
        """Where the first few of some rows stand in their file."""
        return self._rows.spool.take(indexes[:EXAMPLES])["offset"] if len(indexes) else indexes

    def _note_unjoined(
        self, stream: Stream, summary: str, count: int, own: Array, others: Array
    ) -> None:
        times_ms, horizon_ms = self._rows.times_ms, self._config.horizon_ms
        partners = np.full(self._ids.max() + 1, _NONE, others.dtype)
        late = own
        for order in (others, others[::-1]):  # Each id's last, and then its first.
            partners[self._ids[order]] = order
            late = late[partners[self._ids[late]] != _NONE]
            apart_ms = abs(times_ms[partners[self._ids[late]]] - times_ms[late])
            late, apart_ms = late[apart_ms > horizon_ms], apart_ms[apart_ms > horizon_ms]
        alone, account = own[partners[self._ids[own]] == _NONE], self._accounts[stream]
        account.add("never_joined", summary, self._numbers(alone), count=max(0, count - len(late)))
        account.add(
            "past_horizon",
            "never joined: further from the other half than the horizon, "
            f"{format_duration(horizon_ms)}; raise it with --horizon",
            self._numbers(late),
            lambda index: f"{format_rough_duration(int(apart_ms[index]))} apart",
            min(count, len(late)),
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
        repeats = np.flatnonzero(values != values[firsts[codes]])[:EXAMPLES]
        account, originals = self._accounts[stream], self._numbers(own[firsts[codes[repeats]]])
        account.add(
            "repeated",
            summary,
            self._numbers(own[repeats]),
            lambda index: f"the id of {account.place(originals[index])}",
            count,
        )
