"""Parquet. Columns keep their types, and a struct's fields are dotted paths."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from monitor.sources.files.base import BLOCK_BYTES, Batch, Bytes, DataFile

_BATCH_ROWS = 1 << 16


def _leaves(fields: Iterable[pa.Field]) -> Iterator[str]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(field.flatten())
        else:
            yield field.name


class ParquetFile(DataFile):
    def __init__(self, path: Path) -> None:
        source = Bytes(path)
        content = source.stream
        if source.is_gzipped:  # Parquet is read from its end.
            content = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the reader
            content.writelines(source.blocks())
        self._file = pyarrow.parquet.ParquetFile(content, buffer_size=BLOCK_BYTES, pre_buffer=False)
        super().__init__(path, list(_leaves(self._file.schema_arrow)))

    def _read(self, names: dict[str, str]) -> Iterator[Batch]:
        read, total = 0, self._file.metadata.num_rows
        columns = sorted(set(names.values()))
        for batch in self._file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
            table = pa.table(batch)
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            rows = np.arange(len(table)) + read + 1
            read += len(table)
            yield Batch(rows, {p: table[n].chunk(0) for p, n in names.items()}, read / total)
