"""An array that grows without being copied."""

import contextlib
import mmap
import sys
from typing import Protocol

import numpy as np

from monitor.core.jit import Array


class Memory(Protocol):
    def grow(self, size: int) -> mmap.mmap:
        """A mapping of `size` bytes: those of the one before, then zeros. May raise OSError."""


class AnonymousMemory:
    """A page takes RAM only once it has been written."""

    def __init__(self) -> None:
        self._mapping: mmap.mmap | None = None

    def grow(self, size: int) -> mmap.mmap:
        previous = self._mapping
        if previous is not None and sys.platform == "linux":  # It alone can move pages.
            previous.resize(size)
            return previous
        self._mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        self._mapping.write(previous or b"")
        with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
            self._mapping.madvise(mmap.MADV_HUGEPAGE)
        return self._mapping


class GrowingArray:
    def __init__(self, dtype: np.dtype[np.void], memory: Memory) -> None:
        self._dtype, self._memory = dtype, memory
        self.items: Array = np.empty(0, dtype)

    def reserve(self, length: int) -> None:
        """Makes room for `length` items. No view of `items` may be alive."""
        if length <= len(self.items):
            return
        size = max(length, len(self.items) * 5 // 4) * self._dtype.itemsize
        del self.items
        try:
            self.items = np.frombuffer(self._memory.grow(size), self._dtype)
        except OSError as error:
            raise MemoryError(f"no room for {length:,} ids: {error.strerror}") from None
