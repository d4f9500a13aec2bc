"""The parts of a task's state that are saved each on its own, and only when changed."""

from collections.abc import Mapping

from monitor.core.jit import Array

ArrayKey = tuple[str, str, int]  # Kind, owner and number.
# An array stays the same object for as long as it is unchanged. It comes back as bytes.
Arrays = Mapping[ArrayKey, Array]


def numbered(arrays: Arrays, kind: str, owner: str) -> dict[int, Array]:
    return {key[2]: array for key, array in arrays.items() if key[:2] == (kind, owner)}
