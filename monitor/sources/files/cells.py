"""Turns a table's columns into the fields that the decoder reads."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.values import MISSING_WORDS
from monitor.core.jit import Array, as_bytes, byte_at, i64, inline, kernel
from monitor.decode.fields import Fields
from monitor.decode.ids import short_word
from monitor.decode.syntax import (
    MINUS,
    NULL,
    NUMBER,
    POINT,
    QUOTE,
    SPACE,
    SPAN,
    STRING,
    ZERO,
    skip_digits,
    skip_space,
)

_LONGEST_WORD = max(map(len, MISSING_WORDS))
_LOWER_CASE = np.uint64(0x20202020)
_SMALLEST_PLAIN_MS = 10**11  # The decoder takes a smaller number for seconds.


def as_text(column: pa.Array) -> pa.Array:
    """A typed column, spelled as the decoder would find it in a message."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary_decode())
    if isinstance(kind, pa.BaseExtensionType):
        return _uuids(column) if kind == pa.uuid() else as_text(column.storage)
    if pa.types.is_timestamp(kind):
        return _epoch_times(column)
    if pa.types.is_floating(kind):
        return _floats(column)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        items = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        return pc.binary_join_element_wise("[", items, "]", "")
    return column.cast(options=pc.CastOptions(pa.string(), allow_invalid_utf8=True))


def _uuids(column: pa.Array) -> pa.Array:
    """In their usual spelling, so that they join with the ids of a text file."""
    raw = as_bytes(column.storage.buffers()[1]).reshape(-1, 16)[column.offset :][: len(column)]
    digits = as_bytes(raw.tobytes().hex().encode()).reshape(-1, 32)
    texts = np.insert(digits, [8, 12, 16, 20], MINUS, axis=1).view("S36").ravel()
    return pc.if_else(column.is_valid(), pa.array(texts).cast(pa.string()), None)


def _epoch_times(column: pa.Array) -> pa.Array:
    times_ms = column.cast(pa.timestamp("ms", column.type.tz), safe=False).cast(pa.int64())
    texts = times_ms.cast(pa.string())
    is_early = pc.any(pc.less(times_ms, _SMALLEST_PLAIN_MS)).as_py()
    return pc.binary_join_element_wise(texts, "e-3", "") if is_early else texts


def _floats(column: pa.Array) -> pa.Array:
    """pandas makes floats of whole numbers that have gaps. Those must not get an exponent."""
    column = pc.if_else(pc.is_nan(column), None, column)
    if pc.all(
        pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
    ).as_py():
        column = column.cast(pa.int64())
    return column.cast(pa.string())


def with_plain_decimals(column: pa.Array) -> pa.Array:
    """Rewrites 0,5 and .5 as 0.5. It leaves 1,234, which could be either of two numbers."""
    if b"," in bytes(column.buffers()[2] or b""):
        pattern = r"^\s*(-?0?|-?\d{4,}),(\d+(?:[eE].*)?)\s*$|^\s*(-?\d+),(\d\d?|\d{4,})\s*$"
        column = pc.replace_substring_regex(column, pattern, r"\1\3.\2\4")
    if pc.any(pc.starts_with(column, ".")).as_py():
        column = pc.replace_substring_regex(column, r"^(-?)\.", r"\10.")
    return column


@inline
def _trim(data: Array, start: int, stop: int) -> tuple[int, int]:
    """A quote that follows a space is still part of the cell, so it goes here."""
    first = skip_space(data, start, stop)
    while stop > first and byte_at(data, stop - 1) <= SPACE:
        stop -= 1
    if start < first < stop - 1 and byte_at(data, first) == byte_at(data, stop - 1) == QUOTE:
        return first + 1, stop - 1
    return first, stop


@inline
def _kind_of(data: Array, start: int, stop: int, missing: Array) -> int:
    if start == stop:
        return NULL
    if 1 < stop - start <= _LONGEST_WORD:
        word = short_word(data, start, stop) | _LOWER_CASE
        for other in missing:
            if word == other:
                return NULL
    # 7.0 is the id 7, but 7.5 and 007 are ids as they stand.
    at = stop - 1
    while at > start and byte_at(data, at) == ZERO:
        at -= 1
    if start < at < stop - 1 and byte_at(data, at) == POINT:
        digits_start = start + (byte_at(data, start) == MINUS)
        return NUMBER if skip_digits(data, digits_start, at) == at else STRING
    return STRING


@kernel
def _locate(
    data: Array, base: int, offsets: Array, missing: Array, spans: Array, column: int
) -> None:
    for index in range(len(spans)):
        start, stop = _trim(data, base + i64(offsets[index]), base + i64(offsets[index + 1]))
        span = spans[index, column]
        span.start, span.stop, span.kind = start, stop, _kind_of(data, start, stop, missing)


def as_fields(
    columns: Mapping[str, pa.Array],
    paths: Sequence[str],
    length: int,
    missing: Mapping[str, Collection[str]],
) -> Fields:
    """`columns` are text. An empty cell is null, as are the words that `missing` gives its path."""
    spans = np.zeros((length, len(paths)), SPAN)
    filled = {
        path: column.fill_null("") if column.null_count else column
        for path, column in columns.items()
        if length
    }
    contents = [column.buffers()[2] or b"" for column in filled.values()]
    data, base = as_bytes(b"".join(contents)), 0
    for (path, column), content in zip(filled.items(), contents, strict=True):
        offsets = as_bytes(column.buffers()[1]).view(np.int32)[column.offset :]
        words = [int.from_bytes(word.encode(), "little") for word in missing.get(path, ())]
        words_array = np.array(words, np.uint64) | _LOWER_CASE
        _locate(data, base, offsets, words_array, spans, paths.index(path))
        base += len(content)
    return Fields(data, spans, {path: column for column, path in enumerate(paths)})
