"""JSON Lines. Each line goes to the decoder as a Kafka message would, so one bad line costs one."""

import codecs
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from monitor.core.jit import Array, as_bytes, i64, kernel
from monitor.decode.payloads import RECORD, Payloads
from monitor.decode.scan import MAX_EVENT_BYTES
from monitor.decode.syntax import NEWLINE, skip_space
from monitor.sources.files.base import Batch, Bytes, DataFile


def _paths_in(event: object, prefix: str = "") -> Iterator[str]:
    if isinstance(event, dict):
        for key, value in event.items():
            yield prefix + key
            yield from _paths_in(value, f"{prefix}{key}.")


@kernel
def _skip_indents(data: Array, records: Array) -> None:
    for record in records:
        record.start = skip_space(data, i64(record.start), i64(record.stop))


class JsonLinesFile(DataFile):
    """`names` are those in the first lines. Later lines may have others."""

    unit = "line"

    def __init__(self, path: Path, head: bytes) -> None:
        names: dict[str, None] = {}
        for line in head.splitlines():
            with contextlib.suppress(ValueError, RecursionError):
                names |= dict.fromkeys(_paths_in(json.loads(line)))
        super().__init__(path, list(names))

    def find(self, path: str) -> str | None:
        """Keys are matched exactly, as the daemon matches them."""
        return path if path in self.names else None

    def _read(self, names: dict[str, str]) -> Iterator[Batch]:
        source, rest, lines = Bytes(self.path), b"", 0
        for block in source.blocks():
            text = rest + block if lines else (rest + block).removeprefix(codecs.BOM_UTF8)
            whole = text.rfind(b"\n") + 1
            # Past the limit, the decoder needs only to see that a line is too long.
            rest = text[whole : whole + MAX_EVENT_BYTES + 1]
            if whole:
                batch, lines = _split(as_bytes(text)[:whole], lines, source.done)
                yield batch
        if rest:
            yield _split(as_bytes(rest + b"\n"), lines, 1.0)[0]


def _split(data: Array, lines_before: int, done: float) -> tuple[Batch, int]:
    """The lines that are not blank, and the number of the last line."""
    stops = np.flatnonzero(data == NEWLINE)
    records = np.zeros(len(stops), RECORD)
    records["start"][1:], records["stop"] = stops[:-1] + 1, stops
    _skip_indents(data, records)
    kept = np.flatnonzero(records["start"] < stops)
    batch = Batch(kept + lines_before + 1, Payloads(data, records.take(kept)), done)
    return batch, lines_before + len(stops)
