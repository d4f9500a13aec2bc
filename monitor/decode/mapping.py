"""Follows a stream's paths through its messages, and gives a column of events for each."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.config.envelopes import NO_ENVELOPE, Envelope
from monitor.config.paths import EACH, Match, Origin, Path, parse_paths
from monitor.core.events import Cause
from monitor.core.jit import Array, as_bytes, whole
from monitor.decode.embedded import unescape, unpack
from monitor.decode.fields import Fields
from monitor.decode.headers import find_headers
from monitor.decode.members import (
    Members,
    compact,
    pick,
    read_whole,
    regroup,
    scatter,
    split,
)
from monitor.decode.path_tree import build_tree
from monitor.decode.payloads import Payloads
from monitor.decode.scan import scan
from monitor.decode.syntax import (
    ABSENT,
    CONTAINER,
    ESCAPED_STRING,
    NULL,
    OPEN_ARRAY,
    OPEN_OBJECT,
    SPAN,
    STRING,
)

MAX_BATCH_ROWS = 100_000
# Each row of a batch reads the fields that they share, so a long one would multiply the work.
MAX_SHARED_BYTES = 1024
_PAYLOAD, _HEADERS = Path("payload"), Path("header")


class TooManyEventsError(Exception):
    pass


class Rows(NamedTuple):
    fields: Fields  # By expression.
    causes: Array  # By message: 0, or the Cause of its rejection.
    counts: Array | None = None  # By message: its rows. None if each has one.


class Mapping:
    """Holds no state between calls."""

    def __init__(self, expressions: Iterable[str], envelope: Envelope = NO_ENVELOPE) -> None:
        self.envelope = envelope
        self.wanted = {expression: parse_paths(expression) for expression in expressions}
        paths = [path for each in self.wanted.values() for path in each]
        if any(path.origin == "body" for path in paths):
            for expression in filter(None, [envelope.body, envelope.body_encoding]):
                paths += parse_paths(expression)
        # The keys that are wanted of one object are all found in one pass over it.
        self.keys: dict[Path, dict[str, int]] = defaultdict(dict)
        self.batches: dict[Path, Path | None] = {}  # Each array of rows, and a tensor's shape.
        for path in paths:
            self._plan(path)
        self.columns, self.headers = tuple(self.keys[_PAYLOAD]), tuple(self.keys[_HEADERS])
        self._is_plain = set(self.wanted) <= set(self.columns)
        self.reads_key = any(path.origin == "key" for path in paths)
        self.trees = {parent: build_tree(list(keys)) for parent, keys in self.keys.items()}

    def _plan(self, path: Path) -> None:
        if not path.steps or path.origin == "constant":
            return
        parent, step = path.parent, path.steps[-1]
        self._plan(parent)
        if isinstance(step, str):
            self.keys[parent].setdefault(step, len(self.keys[parent]))
        elif step == EACH:
            self.batches[parent] = shape = _shape_of(parent)
            if shape:
                self._plan(shape)

    def read(self, payloads: Payloads, max_events: int | None = None) -> Rows:
        """Raises TooManyEventsError if batches make more than `max_events`."""
        spans, causes = scan(payloads.data, payloads.records, self.trees[_PAYLOAD])
        top = Fields(payloads.data, spans, self.keys[_PAYLOAD])
        return self._finish(top, payloads, causes, max_events)

    def read_columns(self, top: Fields) -> Rows:
        """`top` has each of `columns`."""
        return self._finish(top, None, np.zeros(len(top), np.uint8), None)

    def _finish(
        self, top: Fields, payloads: Payloads | None, causes: Array, max_events: int | None
    ) -> Rows:
        if self._is_plain:
            return Rows(top, causes)
        return _Reading(self, top, payloads, causes).rows(max_events)


def _shape_of(array: Path) -> Path | None:
    """The Open Inference Protocol may flatten a tensor's `data`, and keeps `shape` beside it."""
    last = array.steps[-1] if array.steps else None
    if isinstance(last, str) and last.split(".")[-1] == "data":
        return array.parent.then(last.removesuffix("data") + "shape", 0)
    return None


class _Reading:
    """One pass over some messages. A value is a column of spans, or None if no message has it.

    It has a span for each message, or for each row if its path holds `[*]`.
    """

    def __init__(
        self, mapping: Mapping, top: Fields, payloads: Payloads | None, causes: Array
    ) -> None:
        self._mapping, self._payloads, self._causes = mapping, payloads, causes
        self._data, self._messages = top.data, len(top)
        self._owners: Array | None = None  # By row: its message. None if each has one row.
        self._is_batch = np.zeros(len(top), bool)  # By message.
        self._values = {_PAYLOAD.then(key): _if_any(top.spans(key)) for key in mapping.columns}

    def rows(self, max_events: int | None) -> Rows:
        counts = self._find_rows(max_events)
        wanted = self._mapping.wanted
        spans = np.zeros((self._messages if counts is None else counts.sum(), len(wanted)), SPAN)
        for column, paths in enumerate(wanted.values()):
            if (found := _first_value(map(self._by_row, paths))) is not None:
                whole(spans)[:, column] = whole(found)
        columns = {expression: column for column, expression in enumerate(wanted)}
        return Rows(Fields(self._data, spans, columns), self._causes, counts)

    def _find_rows(self, max_events: int | None) -> Array | None:
        batches = {
            array: self._batch(array, shape) for array, shape in self._mapping.batches.items()
        }
        found = {array: members for array, members in batches.items() if members is not None}
        self._values |= {array.then(EACH): None for array in batches}
        if not found:
            return None
        counts = np.max([members.counts for members in found.values()], axis=0)
        is_bad = counts > MAX_BATCH_ROWS
        for members in found.values():
            is_bad |= (members.counts > 0) & (members.counts != counts)
        np.putmask(self._causes, is_bad, Cause.bad_batch)
        counts = np.where(is_bad, 1, np.maximum(counts, 1))
        if max_events is not None and counts.sum() > max_events:
            raise TooManyEventsError(f"the body has over {max_events} events; send it in parts")
        for array, members in found.items():
            spans = members.spans[~is_bad[members.owners]] if is_bad.any() else members.spans
            has_rows = np.repeat((members.counts > 0) & ~is_bad, counts)
            self._values[array.then(EACH)] = _if_any(scatter(spans, has_rows))
        if (counts == 1).all():
            return None
        self._owners = np.repeat(np.arange(len(counts)), counts)
        self._is_batch = counts > 1
        return counts

    def _batch(self, array: Path, shape: Path | None) -> Members | None:
        if (spans := self._opened(array)) is None:
            return None
        members = split(self._data, spans)
        if shape and (members.counts > 1).any() and (sizes := self._value(shape)) is not None:
            rows = np.nan_to_num(Fields.of(self._data, sizes).scores("", None))
            members = regroup(members, rows.clip(0, MAX_BATCH_ROWS + 1).astype(np.int64))
        return members

    def _by_row(self, path: Path) -> Array | None:
        spans = self._value(path)
        if spans is None:
            return None
        if EACH in path.steps:
            return self._unwrapped(spans)
        if self._owners is None:
            return spans
        spans = spans.copy()
        spans[self._is_batch & (spans["stop"] - spans["start"] > MAX_SHARED_BYTES)] = (
            0,
            0,
            CONTAINER,
        )
        return pick(spans, self._owners)

    def _unwrapped(self, rows: Array) -> Array:
        """A row that is an array of one value stands for that value."""
        if not (rows["kind"] == CONTAINER).any():
            return rows
        members = split(self._data, rows, most=2)
        if (is_single := members.counts == 1).any():
            rows = rows.copy()
            whole(rows)[is_single] = whole(pick(members.spans, members.firsts[is_single]))
        return rows

    def _value(self, path: Path) -> Array | None:
        if path not in self._values:
            self._values[path] = self._follow(path)
        return self._values[path]

    def _follow(self, path: Path) -> Array | None:
        if path.origin == "constant":
            text = as_bytes(str(path.steps[0]).encode())
            constant = self._append(text, np.array([(0, len(text), STRING)], SPAN))
            return pick(constant, np.zeros(self._messages, np.int64))
        if not path.steps:
            return self._body() if path.origin == "body" else self._record_part(path.origin)
        step = path.steps[-1]
        if isinstance(step, str):
            return self._look_up(path.parent, step)
        if (spans := self._opened(path.parent)) is None:
            return None
        if isinstance(step, Match):
            return self._match(spans, step)
        members = split(self._data, spans, most=step + 1)
        is_there = members.counts > step
        return _if_any(scatter(pick(members.spans, members.firsts[is_there] + step), is_there))

    def _look_up(self, parent: Path, key: str) -> Array | None:
        keys = self._mapping.keys[parent]
        if parent == _HEADERS and self._payloads is not None:
            found = find_headers(self._payloads, list(keys))
        elif parent != _HEADERS and (spans := self._opened(parent)) is not None:
            found, _ = scan(self._data, compact(spans), self._mapping.trees[parent])
        else:
            return None
        self._values |= {parent.then(each): _if_any(found[:, keys[each]]) for each in keys}
        return self._values[parent.then(key)]

    def _match(self, arrays: Array, match: Match) -> Array | None:
        members = split(self._data, arrays)
        names, _ = scan(self._data, members.spans, build_tree([match.field]))
        hits = np.flatnonzero(Fields.of(self._data, names).holds("", [match.value]))
        owners = members.owners[hits]
        is_first = np.diff(owners, prepend=-1) > 0
        is_there = np.bincount(owners, minlength=len(arrays)) > 0
        return _if_any(scatter(pick(members.spans, hits[is_first]), is_there))

    def _record_part(self, origin: Origin) -> Array | None:
        """The key, or a payload that is an array."""
        if self._payloads is None:
            return None
        records, spans = self._payloads.records, np.zeros(self._messages, SPAN)
        if origin == "key":
            spans["start"], spans["stop"] = records["key_start"], records["key_stop"]
        else:
            is_other = self._causes == Cause.not_an_object
            spans["start"], spans["stop"] = records["start"] * is_other, records["stop"] * is_other
        spans["kind"] = np.where(spans["stop"] > spans["start"], STRING, ABSENT)
        read_whole(self._data, spans, OPEN_OBJECT if origin == "key" else OPEN_ARRAY)
        if origin == "payload":
            self._causes[spans["kind"] == CONTAINER] = 0
        return spans

    def _body(self) -> Array | None:
        envelope = self._mapping.envelope
        assert envelope.body is not None
        spans = _first_value(map(self._value, parse_paths(envelope.body)))
        if spans is None or envelope.body_encoding is None:
            return spans
        is_base64 = np.zeros(len(spans), bool)
        if (
            names := _first_value(map(self._value, parse_paths(envelope.body_encoding)))
        ) is not None:
            is_base64 = Fields.of(self._data, names).holds("", ["base64"])
        return self._append(*unpack(self._data, spans, is_base64))

    def _opened(self, path: Path) -> Array | None:
        """A value that is about to be stepped into. A string may spell JSON."""
        spans = self._value(path)
        if spans is not None and (spans["kind"] == ESCAPED_STRING).any():
            self._values[path] = spans = self._append(*unescape(self._data, spans))
        return spans

    def _append(self, more: Array, spans: Array) -> Array:
        """Adds bytes to the messages' own, and moves the spans that point into them."""
        spans["start"] += len(self._data)
        spans["stop"] += len(self._data)
        self._data = as_bytes(np.concatenate([self._data, more]))
        return spans


def _if_any(spans: Array) -> Array | None:
    return spans if np.count_nonzero(spans["kind"]) else None


def _first_value(alternatives: Iterable[Array | None]) -> Array | None:
    """Stops asking for alternatives once no value is missing."""
    best = None
    for spans in alternatives:
        if spans is None:
            continue
        if best is not None:
            is_better = (best["kind"] <= NULL) & (spans["kind"] > best["kind"])
            spans = np.where(is_better, whole(spans), whole(best)).view(SPAN)
        best = spans
        if (best["kind"] > NULL).all():
            break
    return best
