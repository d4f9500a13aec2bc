"""Keeps glibc from hoarding the buffers that pass between threads: some 60 MB at full speed."""

import contextlib
import ctypes

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # From malloc.h.
# A Kafka response of 8 MB must come from the heap, as mapping fresh pages for each is slow.
_SETTINGS = {_ARENA_MAX: 1, _MMAP_THRESHOLD: 9 << 20, _TRIM_THRESHOLD: 24 << 20}


def tune_allocator() -> None:
    with contextlib.suppress(AttributeError):  # Other C libraries have no such call.
        for setting, value in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
