"""An array that grows without being copied."""

import contextlib
import mmap
import sys

import numpy as np

from monitor.core.jit import Array


class GrowingArray:
    """Starts as zeros. A page takes memory only once it has been written."""

    def __init__(self, dtype: np.dtype[np.void], length: int) -> None:
        self._dtype = dtype
        self._memory = self._map(length)
        self.items: Array = np.frombuffer(self._memory, dtype)

    def reserve(self, length: int) -> None:
        """Makes room for `length` items. No view of `items` may be alive."""
        if length <= len(self.items):
            return
        length = max(length, len(self.items) * 5 // 4)
        del self.items
        if sys.platform == "linux":
            self._memory.resize(length * self._dtype.itemsize)
        else:  # Only Linux can move pages in place of copying them.
            previous, self._memory = self._memory, self._map(length)
            self._memory.write(previous)
        self.items = np.frombuffer(self._memory, self._dtype)

    def _map(self, length: int) -> mmap.mmap:
        memory = mmap.mmap(-1, length * self._dtype.itemsize, flags=mmap.MAP_PRIVATE)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # A kernel built without huge pages.
                memory.madvise(mmap.MADV_HUGEPAGE)
        return memory
