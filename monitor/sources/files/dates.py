"""Times as spreadsheets and databases write them, where the decoder takes only ISO 8601."""

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

_DATES = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y"),
)
_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# By their length. These would otherwise pass for seconds or milliseconds since 1970.
_ALL_DIGITS = {10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DECODER_READS = re.compile(r"\d{4}-\d\d-\d\d.*|(?!(19\d{6}|20(\d\d){3,6})$)-?\d+(\.\d*)?([eE].*)?")
_SAMPLE = 200
# A spreadsheet's date that has lost its format. These are of the years 2009 to 2036.
_SERIAL, _SERIAL_ZERO = "days, as in a spreadsheet", datetime(1899, 12, 30)
_SERIAL_DAYS = re.compile(r"4\d{4}(\.\d+)?")


def _parse(text: str, formats: Sequence[str]) -> datetime | None:
    for pattern in formats:
        with contextlib.suppress(ValueError, OverflowError):
            if pattern == _SERIAL:
                return _SERIAL_ZERO + timedelta(seconds=round(float(text) * 86_400))
            return datetime.strptime(text.strip(), pattern)
    return None


class TimeColumn:
    """Rewrites the batches of one column. The first that has times settles their format."""

    def __init__(self, stated: str | None) -> None:
        self._formats: list[str] | None = [stated] if stated else None  # Empty: the decoder's own.

    def rewrite(self, column: pa.Array) -> pa.Array:
        """Raises ValueError if day and month cannot be told apart."""
        if self._formats is None:
            self._formats = _guess(column)
        if not self._formats:
            is_named = b"U" in bytes(column.buffers()[2] or b"")
            return pc.replace_substring(column, " UTC", "") if is_named else column
        encoded = column.dictionary_encode()
        texts = [self._as_iso(text) for text in _texts(encoded.dictionary)]
        return pa.array(texts, pa.string()).take(encoded.indices)

    def _as_iso(self, text: str) -> str:
        assert self._formats
        if time := _parse(text, self._formats):
            return time.isoformat()
        # Digits that are no date must not pass for seconds since 1970.
        return f"{text} (not {self._formats[0]})" if text.isdecimal() else text


def _texts(column: pa.Array) -> list[str]:
    cells = column.drop_null().cast(pa.binary()).to_pylist()
    return [str(cell, errors="replace").strip() for cell in cells]


def _guess(column: pa.Array) -> list[str] | None:
    distinct = column.unique()
    texts = _texts(distinct[:: len(distinct) // _SAMPLE + 1])
    sample = [text for text in texts if len(text) > 4]
    numbers = [text for text in texts if text[:1].isdigit()]
    if numbers and all(map(_SERIAL_DAYS.fullmatch, numbers)):
        return [_SERIAL]
    odd = [text for text in sample if not _DECODER_READS.fullmatch(text)]
    if 2 * len(odd) <= len(sample):
        return [] if sample else None
    options = [[date + time for time in _TIMES_OF_DAY] for date in _DATES]
    if odd[0].isdecimal() and len(odd[0]) in _ALL_DIGITS:
        options = [[_ALL_DIGITS[len(odd[0])]]]
    fits = [sum(_parse(text, formats) is not None for text in odd) for formats in options]
    best = [formats for formats, count in zip(options, fits, strict=True) if count == max(fits)]
    if 2 * max(fits) <= len(odd):
        return []
    if len(best) > 1:
        text = next(text for text in odd if _parse(text, best[0]))
        choices = (f"'{pattern}'" for o in best for pattern in o if _parse(text, [pattern]))
        raise ValueError(
            f'"{text}" could have its day or its month first; '
            f"say which with --time-format {' or '.join(choices)}"
        )
    return sorted(best[0], key=lambda pattern: _parse(odd[0], [pattern]) is None)
