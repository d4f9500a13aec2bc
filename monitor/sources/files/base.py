"""What the three readers share."""

import contextlib
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from monitor.core.jit import Array
from monitor.decode.payloads import Payloads
from monitor.errors import UserError

BLOCK_BYTES = 1 << 22
_GZIP_MARK = b"\x1f\x8b"


class Batch(NamedTuple):
    """Some rows: a table's columns by field path, or lines of JSON."""

    rows: Array  # The number of each in its file, from 1.
    content: dict[str, pa.Array] | Payloads
    done: float  # The share of the file that has been read.
    ragged: Sequence[tuple[int, str]] = ()  # Rows left out: the number of each, and its fault.


class Bytes:
    """A file's content, unpacked if it is gzipped."""

    def __init__(self, path: Path) -> None:
        self._file = pa.OSFile(str(path))
        self._size = max(1, self._file.size())
        self.is_gzipped = self._file.read_at(len(_GZIP_MARK), 0) == _GZIP_MARK
        self._file.seek(0)
        self.stream = pa.input_stream(self._file, "gzip" if self.is_gzipped else None)

    @property
    def done(self) -> float:
        return float(self._file.tell() / self._size)

    def blocks(self) -> Iterator[bytes]:
        while block := self.stream.read(BLOCK_BYTES):
            yield block


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Words whatever goes wrong with a file."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise UserError(f"{path}: is a folder or a pipe; name a file")
        yield
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: cannot be read: {reason}") from None


def fold(name: str) -> str:
    """What two spellings of a column's name share."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class DataFile(ABC):
    """Its methods raise UserError."""

    unit = "row"  # What `Batch.rows` counts.

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path = path
        self.names = names  # Of its columns. Nested fields are dotted paths.
        self.notes: list[str] = []  # What the last whole reading found that its user should know.

    def find(self, path: str) -> str | None:
        """The column for a field, whatever its case and spacing."""
        found = [name for name in self.names if name == path]
        found = found or [name for name in self.names if fold(name) == fold(path)]
        if len(found) > 1:
            raise UserError(f'{self.path}: {len(found)} columns are named "{path}"; keep one')
        return found[0] if found else None

    def batches(self, paths: Collection[str]) -> Iterator[Batch]:
        """Reads the file from its start. A table gives the columns that it has of `paths`."""
        with reading(self.path):
            yield from self._read({path: name for path in paths if (name := self.find(path))})

    @abstractmethod
    def _read(self, names: dict[str, str]) -> Iterator[Batch]: ...
