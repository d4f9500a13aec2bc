"""The fields of some scanned payloads, each read as a column."""

import json
from collections.abc import Sequence

import numpy as np

from monitor.config.paths import ANY_VALUE
from monitor.config.values import class_key
from monitor.core.events import TextColumn
from monitor.core.jit import Array, i64, kernel, u64
from monitor.core.windows.counts import distinct
from monitor.decode.embedded import unescape
from monitor.decode.ids import (
    NEEDS_UNESCAPING,
    SUFFIX_BYTES,
    UNUSABLE,
    hash_ids,
    murmur3,
    short_word,
)
from monitor.decode.numbers import BAD_TIME, parse_scores, parse_times
from monitor.decode.syntax import ABSENT, CONTAINER, ESCAPED_STRING, NULL, STRING

MAX_NAME_LENGTH = 200
_SHOWN_CHARACTERS = 40
_NO_ROW_NUMBERS = np.empty(0, np.int64)


@kernel
def _fingerprint(data: Array, spans: Array, column: int, prints: Array) -> None:
    """Equal values get equal numbers: a short one spells itself, and a long one is hashed."""
    for index in range(len(spans)):
        span = spans[index, column]
        start, stop = i64(span.start), i64(span.stop)
        if span.kind == CONTAINER:
            word = u64(0)
        elif stop - start < 8:
            word = short_word(data, start, stop) << u64(8)
        else:
            word, _ = murmur3(data, start, stop, u64(0), u64(0))
        prints[index] = word + u64(span.kind)


class Fields:
    def __init__(self, data: Array, spans: Array, columns: dict[str, int]) -> None:
        self.data, self._spans, self._columns = data, spans, columns
        self._memory = data.data

    def __len__(self) -> int:
        return len(self._spans)

    @classmethod
    def of(cls, data: Array, spans: Array) -> "Fields":
        """One column, whose path is empty."""
        return cls(data, np.ascontiguousarray(spans).reshape(-1, 1), {"": 0})

    def spans(self, path: str) -> Array:
        return self._spans[:, self._columns[path]]

    def opened(self, path: str) -> tuple[Array, Array]:
        """Bytes and spans in which a string that spells JSON can be read as JSON."""
        spans = self.spans(path)
        is_escaped = (spans["kind"] == ESCAPED_STRING).any()
        return unescape(self.data, spans) if is_escaped else (self.data, spans)

    def ids(self, paths: Sequence[str], row_numbers: Array | None = None) -> tuple[Array, Array]:
        """Each id's hash as two words, and whether the id is unusable.

        An id with a row number is read as `ID:NUMBER`.
        """
        hashes = np.empty((len(self._spans), 2), np.uint64)
        results = np.zeros(len(self._spans), np.uint8)
        columns = np.array([self._columns[path] for path in paths])
        numbers, longest = _NO_ROW_NUMBERS, 0
        if row_numbers is not None:
            last = self.spans(paths[-1])
            numbers, longest = row_numbers, (last["stop"] - last["start"]).max(initial=0)
        room = np.empty(longest + SUFFIX_BYTES, np.uint8)
        hash_ids(self.data, self._spans, columns, numbers, room, hashes, results)
        if len(escaped := np.flatnonzero(results == NEEDS_UNESCAPING)):
            plain = self._unescaped(escaped, paths)
            their_numbers = None if row_numbers is None else row_numbers[escaped]
            hashes[escaped], results[escaped] = plain.ids(paths, their_numbers)
        return hashes, results == UNUSABLE

    def times(self, path: str) -> Array:
        """Milliseconds since 1970, NO_TIME or BAD_TIME."""
        times_ms = np.empty(len(self._spans), np.int64)
        parse_times(self.data, self._spans, self._columns[path], times_ms)
        # .NET writes the plus of a zone as \u002B.
        unread = np.flatnonzero(times_ms == BAD_TIME)
        if len(
            escaped := unread[self._spans["kind"][unread, self._columns[path]] == ESCAPED_STRING]
        ):
            times_ms[escaped] = self._unescaped(escaped, [path]).times(path)
        return times_ms

    def scores(self, path: str, threshold: float | None) -> Array:
        """NaN where there is no number. A score that is close to `threshold` is read exactly."""
        scores = np.empty(len(self._spans))
        parse_scores(self.data, self._spans, self._columns[path], scores)
        if threshold is not None:
            close = np.flatnonzero(np.abs(scores - threshold) <= 1e-14 * abs(threshold))
            spans = self._spans[close, self._columns[path]].tolist()
            scores[close] = [float(self._memory[start:stop]) for start, stop, _ in spans]
        return scores

    def texts(self, path: str) -> tuple[TextColumn, Array]:
        """Values as text, and which of the distinct values cannot be text."""
        kinds = self.spans(path)["kind"]
        if len(kinds) and kinds[0] == ABSENT and not np.count_nonzero(kinds):
            return TextColumn(np.zeros(len(kinds), np.int64), [None]), np.zeros(1, bool)
        prints = np.empty(len(self._spans), np.int64)
        _fingerprint(self.data, self._spans, self._columns[path], prints)
        codes, firsts = distinct(prints)
        values: list[str | None] = [None] * len(firsts)
        is_unusable = np.zeros(len(firsts), bool)
        for code, (start, stop, kind) in enumerate(
            self._spans[firsts, self._columns[path]].tolist()
        ):
            if kind > NULL:
                text = self._text(start, stop, kind)
                if text is None or len(text) > MAX_NAME_LENGTH:
                    is_unusable[code] = True
                else:
                    values[code] = text
        return TextColumn(codes, values), is_unusable

    def holds(self, path: str, values: Sequence[str]) -> Array:
        """Where a field has one of the values, which are compared as classes are."""
        if ANY_VALUE in values:
            return np.asarray(self.spans(path)["kind"] > NULL)
        column, _ = self.texts(path)
        keys = set(map(class_key, values))
        found = [text is not None and class_key(text) in keys for text in column.values]
        return np.array(found, bool).take(column.codes) if any(found) else np.zeros(len(self), bool)

    def describe(self, index: int, path: str, show_value: bool = True) -> str:
        start, stop, kind = self._spans[index, self._columns[path]].tolist()
        if kind <= CONTAINER:
            what = {ABSENT: "missing", NULL: "null", CONTAINER: "an object or an array"}[kind]
        elif not show_value:
            what = "empty, or neither text nor a whole number"
        else:
            raw = str(self._memory[start : min(stop, start + _SHOWN_CHARACTERS)], errors="replace")
            raw += "..." * (stop - start > _SHOWN_CHARACTERS)
            what = f'"{raw}"' if kind >= STRING else raw
        return what

    def _text(self, start: int, stop: int, kind: int) -> str | None:
        if kind == CONTAINER:
            return None
        try:
            text = str(self._memory[start:stop], "utf-8")
            if kind == ESCAPED_STRING:
                text = json.loads(f'"{text}"')
                text.encode()  # One lone surrogate in a label would fail every scrape.
        except ValueError:
            return None
        return text

    def _unescaped(self, rows: Array, paths: Sequence[str]) -> "Fields":
        """Some rows' values, copied with their escapes undone."""
        chosen = self._spans[rows][:, [self._columns[path] for path in paths]]
        data, spans = unescape(self.data, chosen.ravel())
        columns = {path: column for column, path in enumerate(paths)}
        return Fields(data, spans.reshape(chosen.shape), columns)
