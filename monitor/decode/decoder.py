"""Turns one stream's JSON payloads into a block of events."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from monitor.config.paths import as_written, is_batched
from monitor.config.task import Stream, TaskConfig
from monitor.core.catalog import OTHER_VALUES
from monitor.core.events import (
    DELETION,
    EVENT,
    FILTERED,
    INVALID,
    LABEL,
    PREDICTION,
    SAME_RECORD,
    Block,
    Cause,
    TextColumn,
    Verdicts,
    reject,
)
from monitor.core.jit import Array, kernel
from monitor.decode.classes import MISSING_CLASS, UNKNOWN_CLASS, Answers, Classes
from monitor.decode.fields import MAX_NAME_LENGTH, Fields
from monitor.decode.ids import NO_ROW_NUMBER
from monitor.decode.mapping import MAX_BATCH_ROWS, Mapping, Rows
from monitor.decode.numbers import BAD_TIME
from monitor.decode.payloads import RECORD, TOMBSTONE, UNDECODABLE, UNREADABLE, Payloads
from monitor.decode.scan import MAX_DEPTH, MAX_EVENT_BYTES
from monitor.decode.selection import Selection, Tombstones

_ROLES = {
    "predictions": ("id", "time", "prediction", "model", "version", "score", "scores", "output"),
    "labels": ("id", "time", "label", "deleted"),
}
# Wording a fault is slow, so a block explains only its first few of each cause.
_EXPLAINED_PER_CAUSE = 10

REMEDIES = {
    Cause.malformed_json: "it is not valid JSON",
    Cause.not_an_object: "it is JSON, but not an object",
    Cause.too_deep: f"it nests deeper than {MAX_DEPTH} levels",
    Cause.too_large: f"it is over {MAX_EVENT_BYTES} bytes",
    Cause.unreadable_batch: "its Kafka batch cannot be unpacked, or is too large once unpacked",
    Cause.bad_id: "set fields.id to the field that holds the id",
    Cause.bad_time: "write it as RFC 3339, or as a number since 1970",
    Cause.no_class: "set fields to where the class is; a score alone needs a threshold",
    Cause.unknown_class: "add it to classes if it is one",
    Cause.bad_name: f"a model or version is text of at most {MAX_NAME_LENGTH} characters",
    Cause.too_many_models: "its model is new, and limits.models is reached",
    Cause.too_many_versions: "its version is new, and limits.versions is reached",
    Cause.undecodable: "it cannot be read in the stream's format",
    Cause.bad_batch: f"a batch's arrays must be equally long, with at most {MAX_BATCH_ROWS} rows",
}


class Decoder:
    """Holds no state between calls, so any thread may use it.

    A message that holds a batch gives an event for each row, all with the message's offset.
    """

    def __init__(
        self, config: TaskConfig, stream: Stream, classes: Sequence[str], needs_ids: bool = True
    ) -> None:
        """`classes` are in the order of their codes."""
        self._is_labels, self._needs_ids, self._sample = (
            stream == "labels",
            needs_ids,
            config.sample,
        )
        source = config.source(stream)
        self._roles = {role: source.paths(role) for role in _ROLES[stream]}
        self._segments = {} if self._is_labels else {s: source.locate(s) for s in config.segments}
        self._rows_have_ids = any(map(is_batched, self._roles["id"]))
        self._classes = Classes(source, classes)
        self._answers = Answers(config, self._classes)
        self._selection, self._tombstones = Selection(source), Tombstones(source)
        wanted = chain(*self._roles.values(), self._segments.values(), self._selection.paths)
        self._mapping = Mapping(wanted, source.preset)
        self.paths, self.headers = self._mapping.columns, self._mapping.headers
        self.reads_key = self._mapping.reads_key  # Besides a tombstone's.

    def paths_of(self, role: str) -> tuple[str, ...]:
        """Those of `paths` that a field, such as "id", draws on."""
        return Mapping(self._roles[role], self._mapping.envelope).columns

    def decode(self, payloads: Payloads, max_events: int | None = None) -> Block:
        """Raises TooManyEventsError if batches make more than `max_events`."""
        rows, records = self._mapping.read(payloads, max_events), payloads.records
        if records["start"].min(initial=0) >= 0:
            return self._read(rows, records)
        np.putmask(rows.causes, records["start"] == UNREADABLE, Cause.unreadable_batch)
        np.putmask(rows.causes, records["start"] == UNDECODABLE, Cause.undecodable)
        is_tombstone = records["start"] == TOMBSTONE
        tombstones = Payloads(payloads.data, records[is_tombstone])
        block = self._read(rows, records, _by_row(rows, is_tombstone), tombstones)
        firsts = np.arange(len(records)) if rows.counts is None else rows.counts.cumsum() - 1
        block.faults.update({int(firsts[index]): why for index, why in payloads.reasons.items()})
        return block

    def decode_fields(self, fields: Fields) -> Block:
        """For ready-made columns, one for each of `paths`. An event's offset is its row."""
        records = np.zeros(len(fields), RECORD)
        records["offset"] = np.arange(len(fields))
        return self._read(self._mapping.read_columns(fields), records)

    def _read(
        self,
        rows: Rows,
        records: Array,
        is_tombstone: Array | None = None,
        tombstones: Payloads | None = None,
    ) -> Block:
        fields, records, causes = rows.fields, _by_row(rows, records), _by_row(rows, rows.causes)
        kinds = np.full(len(records), LABEL if self._is_labels else PREDICTION, np.uint8)
        verdicts = {"kind": kinds, "value": np.zeros_like(kinds)}
        if is_tombstone is not None:
            kinds[is_tombstone] = DELETION if self._is_labels else FILTERED
        self._selection.apply(fields, kinds, causes)
        reject(verdicts, causes > 0, causes)
        numbers = None
        if rows.counts is not None:
            numbers = np.arange(len(records)) - _by_row(rows, rows.counts.cumsum() - rows.counts)
            np.putmask(records["timestamp_ms"], numbers > 0, SAME_RECORD)
            np.putmask(numbers, _by_row(rows, rows.counts == 1), NO_ROW_NUMBER)
        if self._needs_ids:
            row_numbers = None if self._rows_have_ids else numbers
            hashes, is_unusable = fields.ids(self._roles["id"], row_numbers)
            if self._is_labels and tombstones is not None and is_tombstone is not None:
                places = np.flatnonzero(is_tombstone)
                self._tombstones.identify(tombstones, places, hashes, is_unusable, kinds)
            self._judge_ids(verdicts, hashes, is_unusable)
        else:
            hashes = np.zeros((len(records), 2), np.uint64)
        times_ms = fields.times(*self._roles["time"])
        reject(verdicts, times_ms == BAD_TIME, Cause.bad_time)
        block = Block(np.empty(len(records), EVENT))
        if self._is_labels:
            _set_classes(verdicts, self._classes.read(fields, self._roles["label"][0]))
            scores = np.zeros(len(records), np.uint32)
        else:
            codes, scores = self._answers.read(fields)
            _set_classes(verdicts, codes)
            models = _names(fields, self._roles["model"][0], verdicts)
            versions = _names(fields, self._roles["version"][0], verdicts)
            segments = {name: _segment(fields, path) for name, path in self._segments.items()}
            block = Block(block.events, models, versions, segments)
        _assemble(records, hashes, times_ms, scores, kinds, verdicts["value"], block.events)
        self._explain(fields, block, np.flatnonzero(kinds == INVALID))
        return block

    def _judge_ids(self, verdicts: Verdicts, hashes: Array, is_unusable: Array) -> None:
        reject(verdicts, is_unusable, Cause.bad_id)
        if self._sample < 1:
            # The 32 bits that are not stored decide, so the stored ones stay evenly spread.
            is_left_out = hashes[:, 1] >> 32 >= self._sample * 2**32
            np.putmask(verdicts["kind"], is_left_out & (verdicts["kind"] < FILTERED), FILTERED)

    def _explain(self, fields: Fields, block: Block, rejected: Array) -> None:
        if not len(rejected):
            return
        causes, roles = block.events["value"][rejected], self._roles
        answers = roles["label"] if self._is_labels else roles["output"] or roles["prediction"]
        for cause, paths in (
            (Cause.bad_id, roles["id"]),
            (Cause.bad_time, roles["time"]),
            (Cause.no_class, answers),
            (Cause.unknown_class, answers),
        ):
            for index in rejected[causes == cause][:_EXPLAINED_PER_CAUSE].tolist():
                # An id may identify a person, so its value stays out of the log.
                block.faults[index] = ", or ".join(
                    f"{'the output' if path in roles.get('output', ()) else as_written(path)} "
                    f"is {fields.describe(index, path, cause != Cause.bad_id)}"
                    for path in paths
                )
                if not self._is_labels and (hint := self._answers.hint(fields, index, cause)):
                    block.faults[index] += f"; {hint}"


def _by_row(rows: Rows, by_message: Array) -> Array:
    return by_message if rows.counts is None else by_message.repeat(rows.counts)


@kernel
def _assemble(
    records: Array,
    hashes: Array,
    times_ms: Array,
    scores: Array,
    kinds: Array,
    values: Array,
    events: Array,
) -> None:
    """Comes last, as NumPy is several times quicker on arrays than on the fields of records."""
    for index in range(len(events)):
        event = events[index]
        event.offset, event.arrival_ms = records[index].offset, records[index].timestamp_ms
        event.key_low, event.key_high = hashes[index, 0], hashes[index, 1]
        event.time_ms, event.score = times_ms[index], scores[index]
        event.kind, event.value = kinds[index], values[index]
        event.series = event.segments = 0


def _set_classes(verdicts: Verdicts, codes: Array) -> None:
    np.copyto(verdicts["value"], codes, "unsafe", where=verdicts["kind"] != INVALID)
    if codes.min(initial=0) < 0:
        needs_class = verdicts["kind"] != DELETION
        reject(verdicts, needs_class & (codes == MISSING_CLASS), Cause.no_class)
        reject(verdicts, needs_class & (codes == UNKNOWN_CLASS), Cause.unknown_class)


def _names(fields: Fields, path: str, verdicts: Verdicts) -> TextColumn:
    column, is_unusable = fields.texts(path)
    if is_unusable.any():
        reject(verdicts, is_unusable[column.codes], Cause.bad_name)
    return column


def _segment(fields: Fields, path: str) -> TextColumn:
    """An odd segment value is no reason to leave a pair out of its model's matrix."""
    column, is_unusable = fields.texts(path)
    for code in np.flatnonzero(is_unusable).tolist():
        column.values[code] = OTHER_VALUES
    return column


def explain(block: Block, index: int) -> tuple[Cause, str]:
    """Why an event of the block is invalid, and how to mend it."""
    cause = Cause(block.events["value"][index])
    return cause, "; ".join(filter(None, [block.faults.get(index), REMEDIES[cause]]))
