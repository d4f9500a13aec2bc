"""Tells a file's format by its content, whatever its name."""

import codecs
import re
from collections.abc import Collection
from pathlib import Path

from monitor.errors import UserError
from monitor.sources.files.base import Bytes, DataFile, reading
from monitor.sources.files.csv_file import CsvFile
from monitor.sources.files.json_file import JsonLinesFile
from monitor.sources.files.parquet_file import ParquetFile

_HEAD_BYTES = 1 << 20
_JSON_OBJECT = re.compile(rb"\s*((//|#|```).*\s*)*\{")
_REFUSALS = {
    rb"\s*\Z": "is empty",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a workbook or a zip archive; save the table as CSV",
    rb"\xff\xfe|\xfe\xff|[^\n]{0,200}\0": "is not UTF-8 text, gzip or Parquet; save it as one",
    rb"\s*\[\s*[{\]]": "is one JSON array; write an object on each line, as jq -c '.[]' does",
    rb"\s*\{\s*\n": "has JSON laid out over many lines; write an object on each, as jq -c . does",
    rb"\s*\{[^\n]*\}\r\{": "ends its lines with CR alone; JSON Lines needs LF or CRLF",
}


def open_file(path: Path, expected: Collection[str] = ()) -> DataFile:
    """Raises UserError. The `expected` column names show which line of a CSV is its header."""
    with reading(path):
        head = Bytes(path).stream.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        if head.startswith(b"PAR1\x15"):
            return ParquetFile(path)
        for pattern, refusal in _REFUSALS.items():
            if re.match(pattern, head):
                raise UserError(f"{path}: {refusal}")
        if _JSON_OBJECT.match(head):
            return JsonLinesFile(path, head)
        return CsvFile(path, head, expected)
