"""Turns one stream's JSON payloads into a block of events."""

from collections.abc import Sequence

import numpy as np

from monitor.config.task import Stream, TaskConfig
from monitor.config.values import class_key
from monitor.core.catalog import OTHER_VALUES
from monitor.core.events import (
    DELETION,
    EVENT,
    FILTERED,
    INVALID,
    LABEL,
    PREDICTION,
    Block,
    Cause,
    TextColumn,
    reject,
)
from monitor.core.jit import Array
from monitor.core.score_codes import encode_confidences, encode_scores
from monitor.decode.fields import MAX_NAME_LENGTH, Fields
from monitor.decode.numbers import BAD_TIME
from monitor.decode.payloads import TOMBSTONE, UNDECODABLE, UNREADABLE, Payloads
from monitor.decode.scan import MAX_DEPTH, MAX_EVENT_BYTES, STRING, build_tree, scan

_NO_CLASS, _UNKNOWN_CLASS = -1, -2
_TRUE = class_key("true")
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
}


class Decoder:
    """Holds no state between calls, so any thread may use it."""

    def __init__(
        self, config: TaskConfig, stream: Stream, classes: Sequence[str], needs_ids: bool = True
    ) -> None:
        """`classes` are in the order of their codes."""
        self._config, self._is_labels = config, stream == "labels"
        self._needs_ids = needs_ids
        self._codes = {class_key(name): code for code, name in enumerate(classes)}
        labels, predictions = config.labels.fields, config.predictions.fields
        self._fields = labels if self._is_labels else predictions
        self._class_path = labels.label if self._is_labels else predictions.prediction
        others = [predictions.model, predictions.version, predictions.score, *config.segments]
        paths = [*self._fields.id, self._fields.time, self._class_path]
        paths += [labels.deleted] if self._is_labels else others
        self._columns = {path: column for column, path in enumerate(dict.fromkeys(paths))}
        self.paths = tuple(self._columns)
        self._tree = build_tree(list(self._columns))

    def decode(self, payloads: Payloads) -> Block:
        data, records, _ = payloads
        spans, causes = scan(data, records, self._tree)
        fields = Fields(data, spans, self._columns)
        events = np.zeros(len(records), EVENT)
        events["offset"], events["arrival_ms"] = records["offset"], records["timestamp_ms"]
        events["kind"] = LABEL if self._is_labels else PREDICTION
        if causes.any():
            reject(events, causes > 0, causes)
            spans.view(np.uint8)[causes > 0] = 0
        if records["start"].min(initial=0) < 0:
            reject(events, records["start"] == UNREADABLE, Cause.unreadable_batch)
            reject(events, records["start"] == UNDECODABLE, Cause.unreadable_batch)
            self._read_tombstones(records, spans, events)
        block = self._read(fields, events)
        block.faults.update(payloads.reasons)
        return block

    def decode_fields(self, fields: Fields) -> Block:
        """For ready-made columns, one for each of `paths`. An event's offset is its row."""
        events = np.zeros(len(fields), EVENT)
        events["offset"] = np.arange(len(fields))
        events["kind"] = LABEL if self._is_labels else PREDICTION
        return self._read(fields, events)

    def _read(self, fields: Fields, events: Array) -> Block:
        if self._needs_ids:
            self._read_ids(fields, events)
        events["time_ms"] = times_ms = fields.times(self._fields.time)
        reject(events, times_ms == BAD_TIME, Cause.bad_time)
        read = self._read_labels if self._is_labels else self._read_predictions
        block = read(fields, events)
        self._explain(fields, block)
        return block

    def _read_tombstones(self, records: Array, spans: Array, events: Array) -> None:
        """A label's tombstone deletes the label whose id is the record's key."""
        rows = np.flatnonzero(records["start"] == TOMBSTONE)
        if not self._is_labels:
            events["kind"][rows] = FILTERED
            return
        events["kind"][rows] = DELETION
        ids = spans[:, self._columns[self._fields.id[0]]]
        ids["start"][rows], ids["stop"][rows] = (
            records["key_start"][rows],
            records["key_stop"][rows],
        )
        ids["kind"][rows] = STRING

    def _read_ids(self, fields: Fields, events: Array) -> None:
        hashes, is_unusable = fields.ids(self._fields.id)
        events["key_low"], events["key_high"] = hashes[:, 0], hashes[:, 1]
        reject(events, is_unusable, Cause.bad_id)
        if self._config.sample < 1:
            # The 32 bits that are not stored decide, so the stored ones stay evenly spread.
            is_left_out = hashes[:, 1] >> 32 >= self._config.sample * 2**32
            np.putmask(events["kind"], is_left_out & (events["kind"] < FILTERED), FILTERED)

    def _classes(self, fields: Fields) -> Array:
        column, is_unusable = fields.texts(self._class_path)
        codes = np.array(
            [
                _NO_CLASS if text is None else self._codes.get(class_key(text), _UNKNOWN_CLASS)
                for text in column.values
            ],
            np.int16,
        )
        codes[is_unusable] = _UNKNOWN_CLASS
        return np.asarray(codes[column.codes])

    def _set_classes(self, events: Array, codes: Array) -> None:
        np.copyto(events["value"], codes, "unsafe", where=events["kind"] != INVALID)
        if codes.min(initial=0) < 0:
            needs_class = events["kind"] != DELETION
            reject(events, needs_class & (codes == _NO_CLASS), Cause.no_class)
            reject(events, needs_class & (codes == _UNKNOWN_CLASS), Cause.unknown_class)

    def _read_labels(self, fields: Fields, events: Array) -> Block:
        flags, _ = fields.texts(self._config.labels.fields.deleted)
        is_set = np.array([class_key(text or "") == _TRUE for text in flags.values], bool)
        if is_set.any():
            np.putmask(events["kind"], is_set[flags.codes] & (events["kind"] == LABEL), DELETION)
        self._set_classes(events, self._classes(fields))
        return Block(events)

    def _read_predictions(self, fields: Fields, events: Array) -> Block:
        config, paths = self._config, self._config.predictions.fields
        scores = fields.scores(paths.score, config.threshold)
        codes = self._classes(fields)
        if config.threshold is not None and config.positive_class is not None:
            positive = self._codes[class_key(config.positive_class)]
            by_score = np.where(scores >= config.threshold, positive, 1 - positive)
            codes = np.where((codes == _NO_CLASS) & ~np.isnan(scores), by_score, codes)
        if config.positive_class is None:
            events["score"] = encode_confidences(scores, None, codes)
        else:
            events["score"] = encode_scores(scores)
        self._set_classes(events, codes)
        models, versions = (_names(fields, path, events) for path in (paths.model, paths.version))
        return Block(events, models, versions, {p: _segment(fields, p) for p in config.segments})

    def _explain(self, fields: Fields, block: Block) -> None:
        rejected = np.flatnonzero(block.events["kind"] == INVALID)
        if not len(rejected):
            return
        causes = block.events["value"][rejected]
        for cause, paths in (
            (Cause.bad_id, self._fields.id),
            (Cause.bad_time, [self._fields.time]),
            (Cause.no_class, [self._class_path]),
            (Cause.unknown_class, [self._class_path]),
        ):
            for index in rejected[causes == cause][:_EXPLAINED_PER_CAUSE].tolist():
                # An id may identify a person, so its value stays out of the log.
                facts = (fields.describe(index, path, cause != Cause.bad_id) for path in paths)
                block.faults[index] = ", or ".join(facts)


def _names(fields: Fields, path: str, events: Array) -> TextColumn:
    column, is_unusable = fields.texts(path)
    if is_unusable.any():
        reject(events, is_unusable[column.codes], Cause.bad_name)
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
