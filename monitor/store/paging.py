"""Memory that the system may page out to a task's folder."""

import mmap
import os
import tempfile
from pathlib import Path


class FileMemory:
    """The file has no name and is never read back: the journal is the truth."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def grow(self, size: int) -> mmap.mmap:
        # Writing to a hole in a mapped file on a full disk would kill the process.
        os.posix_fallocate(self._file.fileno(), 0, size)
        mapping = mmap.mmap(self._file.fileno(), size)
        mapping.madvise(mmap.MADV_RANDOM)
        return mapping

    def close(self) -> None:
        self._file.close()
