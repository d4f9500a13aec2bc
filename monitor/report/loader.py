"""Reads the files once, into the spool, and accounts for each row that is left out."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.task import TaskConfig
from monitor.core.catalog import Catalog, Names
from monitor.core.events import FILTERED, INVALID, LABEL, PREDICTION, Block, Cause
from monitor.core.jit import Array
from monitor.core.join.rows import NO_CLASS
from monitor.core.scores.codes import NO_SCORE
from monitor.decode.decoder import REMEDIES
from monitor.decode.payloads import Payloads
from monitor.errors import UserError
from monitor.report.account import Account
from monitor.report.progress import ShowProgress
from monitor.report.spool import Spool
from monitor.report.timeline import Rows
from monitor.sources.files.base import Batch
from monitor.sources.files.cells import as_text
from monitor.sources.files.decoder import FileDecoder

Item = TypeVar("Item")

_REMEDIES = REMEDIES | {
    Cause.bad_id: "no usable id; name its column with --id, or in a joined file give --no-ids",
    Cause.bad_time: "the time cannot be read; give its --time-format, or --no-times",
    Cause.no_class: "there is no class; a score alone needs a --threshold",
    Cause.unknown_class: "not one of the classes; if it is one, list them with --classes",
}
_NOT_THE_LABELS_FAULT = [
    *(Cause.no_class, Cause.bad_id),
    *(Cause.malformed_json, Cause.not_an_object, Cause.too_deep, Cause.too_large),
]


def _ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Makes each item on another thread, while the one before is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _are_empty(batch: Batch, indexes: Array) -> Array:
    """Which of some rows have nothing in any column that is read."""
    if isinstance(batch.content, Payloads):
        return np.zeros(len(indexes), bool)
    is_empty = np.ones(len(indexes), bool)
    for column in batch.content.values():
        cells = pc.ascii_trim_whitespace(as_text(column.take(indexes)).fill_null(""))
        is_empty &= pc.equal(cells, "").to_numpy(zero_copy_only=False)
    return is_empty


class Loader:
    def __init__(
        self, config: TaskConfig, predictions: FileDecoder, labels: FileDecoder, spool: Spool
    ) -> None:
        self._predictions, self._labels, self._spool = predictions, labels, spool
        self.is_joined = predictions.file is labels.file
        self.catalog = Catalog(config, Names())
        self.accounts = {d.stream: Account(d.stream, d.file) for d in (predictions, labels)}
        self._times_ms: list[Array] = [np.zeros(0, np.int64)]
        self._inline_labels: list[Array] = [np.zeros(0, np.uint8)]
        self._scored = 0

    def load(self, show: ShowProgress) -> Rows:
        # A label that has its prediction's row and time is kept as one byte beside it.
        is_inline = self.is_joined and not self._labels.has("time")
        label_paths = self._labels.paths if is_inline else []
        for batch, block in self._blocks(self._predictions, show, label_paths):
            self.catalog.admit(block)
            is_kept = self._account_for(self._predictions, batch, block)
            labels = np.full(len(is_kept), NO_CLASS, np.uint8)
            if is_inline:
                labels = self._read_inline(batch, block)
            self._inline_labels.append(labels[is_kept])
            self._store(batch, block.events, is_kept)
        if not is_inline:
            for batch, block in self._blocks(self._labels, show, []):
                self._store(batch, block.events, self._account_for(self._labels, batch, block))
        if not (self._scored or self._predictions.has("score")):
            self.accounts["predictions"].problems.pop("no_score", None)
        rows = Rows(self._spool, *map(np.concatenate, (self._times_ms, self._inline_labels)))
        del self._times_ms, self._inline_labels
        pa.default_memory_pool().release_unused()
        return rows

    def _blocks(
        self, decoder: FileDecoder, show: ShowProgress, more_paths: list[str]
    ) -> Iterator[tuple[Batch, Block]]:
        account, file, seen = self.accounts[decoder.stream], decoder.file, 0
        for batch in _ahead(file.batches({*decoder.paths, *more_paths})):
            show(f"Reading {file.path.name}", batch.done)
            if decoder is self._predictions or not self.is_joined:
                _account_for_ragged(account, batch)
            block = decoder.decode(batch)
            if not decoder.needs_ids:
                block.events["key_low"] = np.arange(seen, seen + len(block.events))
            seen += len(block.events)
            yield batch, block

    def _read_inline(self, batch: Batch, predictions: Block) -> Array:
        block = self._labels.decode(batch)
        if not np.array_equal(block.events["offset"], predictions.events["offset"]):
            raise UserError(
                f"{self._labels.file.path}: a line has more or fewer labels than predictions; "
                "give the labels a file of their own, with --labels"
            )
        self._account_for(self._labels, batch, block)
        return np.where(block.events["kind"] == LABEL, block.events["value"], np.uint8(NO_CLASS))

    def _account_for(self, decoder: FileDecoder, batch: Batch, block: Block) -> Array:
        """Returns which events go on."""
        account, events = self.accounts[decoder.stream], block.events
        account.rows += len(events)
        kinds, places = events["kind"].copy(), events["offset"]
        if len(invalid := np.flatnonzero(kinds == INVALID)):
            is_second_look = self.is_joined and decoder is self._labels
            is_empty, causes = _are_empty(batch, places[invalid]), events["value"][invalid]
            if is_second_look:  # No label is no fault, and a broken line is already counted.
                is_empty |= np.isin(causes, _NOT_THE_LABELS_FAULT)
            else:
                account.add("empty", "skipped: empty", batch.rows[places[invalid[is_empty]]])
            for cause in map(Cause, np.unique(causes[~is_empty]).tolist()):
                chosen = invalid[~is_empty & (causes == cause)]
                _account_for_rejected(account, cause, batch, block, chosen)
        account.add("filtered", "left out by the config", batch.rows[places[kinds == FILTERED]])
        if decoder is self._predictions:
            is_valid, has_score = kinds == PREDICTION, events["score"] != NO_SCORE
            self._scored += int(np.count_nonzero(is_valid & has_score))
            summary = "counted, but with no score that can be read"
            account.add("no_score", summary, batch.rows[places[is_valid & ~has_score]])
        return np.asarray(kinds < FILTERED)

    def _store(self, batch: Batch, events: Array, is_kept: Array) -> None:
        events["offset"] = batch.rows[events["offset"]]
        events = events if is_kept.all() else events.compress(is_kept)
        self._spool.append(events)
        self._times_ms.append(events["time_ms"].copy())


def _account_for_ragged(account: Account, batch: Batch) -> None:
    account.rows += len(batch.ragged)
    account.add(
        "ragged",
        "rejected: the wrong number of cells; quote any that holds the separator",
        np.array([row for row, _ in batch.ragged]),
        lambda index: batch.ragged[index][1],
    )


def _account_for_rejected(
    account: Account, cause: Cause, batch: Batch, block: Block, chosen: Array
) -> None:
    remedy = _REMEDIES[cause]
    if cause == Cause.bad_time and isinstance(batch.content, Payloads):
        remedy = f"the time cannot be read; {REMEDIES[cause]}, or give --no-times"
    account.add(
        cause.name,
        f"rejected: {remedy}",
        batch.rows[block.events["offset"][chosen]],
        lambda index: block.faults.get(int(chosen[index]), ""),
    )
