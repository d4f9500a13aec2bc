"""CSV, with any of the usual separators. Cells are read as text, so ids keep every digit."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from monitor.core.jit import as_bytes
from monitor.decode.syntax import NEWLINE
from monitor.errors import UserError
from monitor.sources.files.base import BLOCK_BYTES, Batch, Bytes, DataFile, fold

_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE = 50


class _Header(NamedTuple):
    line: int  # From 1.
    separator: str
    names: list[str]


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _find_header(head: bytes, expected: Collection[str]) -> _Header:
    """The first line with the most of the expected names, or else with the most cells."""
    lines = [str(line, errors="replace") for line in head.splitlines()[: _MOST_LINES_ABOVE + 1]]
    wanted = set(map(fold, expected))
    header = max(
        (
            _Header(number, separator, _cells(line, separator))
            for number, line in enumerate(lines, 1)
            for separator in _SEPARATORS
        ),
        key=lambda h: (len(wanted & set(map(fold, h.names))), sum(map(bool, h.names))),
    )
    # Some programs end every row but the header with a separator.
    below = [_cells(line, header.separator) for line in lines[header.line :] if line]
    if below and all(cells[len(header.names) :] == [""] for cells in below):
        header.names.append("")
    return header


class CsvFile(DataFile):
    """Rows are numbered as a spreadsheet would number them."""

    def __init__(self, path: Path, head: bytes, expected: Collection[str]) -> None:
        self._header = _find_header(head, expected)
        super().__init__(path, self._header.names)

    def _read(self, names: dict[str, str]) -> Iterator[Batch]:
        header, source = self._header, Bytes(self.path)
        keys = {path: str(self.names.index(name)) for path, name in names.items()}
        ragged: deque[tuple[int, str]] = deque()

        def leave_out(row: pyarrow.csv.InvalidRow) -> str:
            fault = f"it has {row.actual_columns}, and the header {row.expected_columns}"
            ragged.append((row.number, fault))
            return "skip"

        last = header.line
        for batch in self._parse(source, sorted(set(keys.values())), leave_out):
            left_out: list[tuple[int, str]] = []
            while ragged and ragged[0][0] <= last + len(batch) + len(left_out):
                left_out.append(ragged.popleft())
            rows = np.arange(len(batch) + len(left_out)) + last + 1
            rows = np.delete(rows, [number - last - 1 for number, _ in left_out])
            last += len(batch) + len(left_out)
            yield Batch(
                rows, {path: batch[key] for path, key in keys.items()}, source.done, left_out
            )
        if ragged:
            nothing = dict.fromkeys(keys, pa.array([], pa.string()))
            yield Batch(np.arange(0), nothing, 1.0, list(ragged))
        self._look_for_swallowed_lines(last + len(ragged))

    def _parse(self, source: Bytes, keys: list[str], leave_out: object) -> Iterator[pa.RecordBatch]:
        try:
            yield from pyarrow.csv.open_csv(
                source.stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,  # With threads, a ragged row's number is unknown.
                    block_size=BLOCK_BYTES,
                    skip_rows=self._header.line,
                    column_names=[str(index) for index in range(len(self.names))],
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._header.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=leave_out,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(keys, pa.string()),
                    include_columns=keys,
                ),
            )
        except pa.ArrowInvalid as error:
            if re.search("Could not skip initial|Empty CSV", str(error)):
                return  # It ends with its header.
            if "straddl" not in str(error):
                raise
            raise UserError(
                f"{self.path}: a row is over {BLOCK_BYTES >> 20} MB long; "
                "look for a quote that is never closed"
            ) from None

    def _look_for_swallowed_lines(self, rows: int) -> None:
        """A stray quote makes one cell of all the rows up to the next, and is valid CSV."""
        lines, block = 0, b""
        for block in Bytes(self.path).blocks():
            lines += int(np.count_nonzero(as_bytes(block) == NEWLINE))
        if (inside := lines + (not block.endswith(b"\n")) - rows) > 0:
            self.notes = [
                f"{self.path}: line breaks inside quotes, which start no row: {inside:,}. "
                "If no cell should have one, look for a stray quote."
            ]
