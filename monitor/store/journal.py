"""The join's rows on disk: append-only files of row images, cut by time.

Replaying images needs none of the join's rules, so it is exact whatever has expired and however
the config has changed. A row dies within one horizon of its last image, so whole files expire.
"""

import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from crc32c import crc32c

from monitor.core.join.join import RowChanges
from monitor.core.join.rows import ROW
from monitor.store.damage import DamagedStateError

# A frame: the CRC32C of the rest, two counts, then the slots held, the slots freed, and the rows.
_CHECKSUM = struct.Struct("<I")
_COUNTS = struct.Struct("<II")
_SLOT = np.dtype("<u4")

_FILES_PER_HORIZON = 16
_MAX_FILE_BYTES = 1 << 30
_ROWS_PER_FRAME = 1 << 16


class JournalFile(NamedTuple):
    number: int
    length: int  # Bytes past this are from a commit that never finished.
    first_ms: int
    last_ms: int


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Journal:
    def __init__(self, folder: Path, files: list[JournalFile], horizon_ms: int) -> None:
        self._folder, self._horizon_ms = folder, horizon_ms
        self.files = files

    def replay(self) -> Iterator[RowChanges]:
        for file in self.files:
            path = self._path(file.number)
            if not path.exists() or path.stat().st_size < file.length:
                raise DamagedStateError(f"{path.name} is missing or cut short")
            with path.open("rb") as reader:
                while reader.tell() < file.length:
                    yield _read_frame(reader, file.length)

    def append(self, changes: RowChanges, clock_ms: int) -> None:
        """Returns once the changes are on disk. After an error it can be called again."""
        if not (len(changes.slots) or len(changes.freed)):
            return
        last = self.files[-1] if self.files else None
        if (
            last is None
            or last.length >= _MAX_FILE_BYTES
            or clock_ms - last.first_ms > self._horizon_ms // _FILES_PER_HORIZON
        ):
            last = JournalFile(last.number + 1 if last else 1, 0, clock_ms, clock_ms)
        with self._path(last.number).open("ab") as writer:
            writer.truncate(last.length)
            length = last.length
            for start in range(0, max(len(changes.slots), len(changes.freed)), _ROWS_PER_FRAME):
                part = RowChanges(*(array[start : start + _ROWS_PER_FRAME] for array in changes))
                length += _write_frame(writer, part)
            writer.flush()
            os.fsync(writer.fileno())
            if sys.platform == "linux":  # Only a restart reads it, so the pages can be used again.
                os.posix_fadvise(writer.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if last.length == 0:
            sync_folder(self._folder)
        earlier = [file for file in self.files if file.number < last.number]
        self.files = [*earlier, last._replace(length=length, last_ms=clock_ms)]

    def expire(self, clock_ms: int) -> None:
        """Stops listing dead files. The newest stays, so that a number is never used twice."""
        alive = [file for file in self.files[:-1] if file.last_ms + self._horizon_ms >= clock_ms]
        self.files = alive + self.files[-1:]

    def delete_unlisted(self) -> None:
        """Safe only once the list itself has been committed."""
        listed = {self._path(file.number) for file in self.files}
        for path in set(self._folder.glob("*.rows")) - listed:
            path.unlink()

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:08}.rows"


def _write_frame(writer: BinaryIO, changes: RowChanges) -> int:
    counts = _COUNTS.pack(len(changes.slots), len(changes.freed))
    arrays = (changes.slots, changes.freed, changes.rows)
    parts = [memoryview(counts), *(array.view(np.uint8).data for array in arrays)]
    checksum = 0
    for part in parts:
        checksum = crc32c(part, checksum)
    return writer.write(_CHECKSUM.pack(checksum)) + sum(map(writer.write, parts))


def _read_frame(reader: BinaryIO, end: int) -> RowChanges:
    start = reader.tell()
    header = reader.read(_CHECKSUM.size + _COUNTS.size)
    (checksum,), counts = _CHECKSUM.unpack_from(header), header[_CHECKSUM.size :]
    held, freed = _COUNTS.unpack(counts)
    slots_bytes = (held + freed) * _SLOT.itemsize
    body = reader.read(min(slots_bytes + held * ROW.itemsize, max(0, end - reader.tell())))
    if crc32c(body, crc32c(counts)) != checksum:
        raise DamagedStateError(f"{Path(reader.name).name} fails its checksum at byte {start}")
    slots = np.frombuffer(body, _SLOT, held + freed)
    return RowChanges(slots[:held], np.frombuffer(body, ROW, held, slots_bytes), slots[held:])
