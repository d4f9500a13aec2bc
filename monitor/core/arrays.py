"""The parts of a task's state that are saved each on its own, and only when changed."""

from collections.abc import Mapping

import numpy as np

from monitor.core.jit import Array
from monitor.core.windows.counts import Pile

ArrayKey = tuple[str, str, int]  # Kind, owner and number.
# An array stays the same object for as long as it is unchanged. It comes back as bytes.
Arrays = Mapping[ArrayKey, Array]


def numbered(arrays: Arrays, kind: str, owner: str) -> dict[int, Array]:
    return {key[2]: array for key, array in arrays.items() if key[:2] == (kind, owner)}


_TALLEST_PILE = 32


def save_piles(kind: str, owner: str, piles: Mapping[int, Pile]) -> dict[ArrayKey, Array]:
    return {
        (kind, owner, number * _TALLEST_PILE + height): counts
        for number, pile in piles.items()
        for height, counts in enumerate(pile)
    }


def load_piles(arrays: Arrays, kind: str, owner: str) -> dict[int, Pile]:
    piles: dict[int, Pile] = {}
    for place, stored in sorted(numbered(arrays, kind, owner).items()):
        counts = stored.view(np.int64).reshape(2, -1).copy()
        piles[place // _TALLEST_PILE] = (*piles.get(place // _TALLEST_PILE, ()), counts)
    return piles
