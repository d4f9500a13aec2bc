"""How the binary formats' values are written as JSON."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import numpy as np
from pydantic_core import SchemaSerializer

# Takes records' bytes, and gives JSON for each, or None for one that does not fit its schema.
Convert = Callable[[list[bytes]], list[bytes | None]]

to_json: Callable[[Any], bytes] = SchemaSerializer(
    {"type": "any"}, {"ser_json_inf_nan": "null", "ser_json_bytes": "base64"}
).to_json

_MAX_DECIMAL_DIGITS = 1000
_FLOAT_DIGITS = (9, 8, 7, 6)


def decimal(unscaled: bytes, scale: int) -> int | str | None:
    """A whole one becomes an integer, so that the id 7.00 is the id 7."""
    if max(abs(scale), len(unscaled)) > _MAX_DECIMAL_DIGITS:
        return None
    value = Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")
    return int(value) if value == int(value) else f"{value:f}"


def as_written(floats: Sequence[float]) -> list[float]:
    """The shortest decimals that give these 32-bit floats.

    Widened as it is, a score of 0.7 would be 0.699999988, and miss a threshold of 0.7.
    """
    exact = shortest = np.array(floats, np.float64)
    with np.errstate(all="ignore"):
        magnitudes = np.floor(np.log10(np.abs(exact)))
        for digits in _FLOAT_DIGITS:
            scales = 10.0 ** (digits - 1 - magnitudes)
            rounded = np.rint(exact * scales) / scales
            shortest = np.where(rounded.astype(np.float32) == exact, rounded, shortest)
    return list(shortest.tolist())


def convert_within(
    convert: Callable[[list[Any]], list[Any]], lists: Sequence[Any]
) -> list[list[Any]]:
    """Converts the items of all the lists in one call."""
    items, edges = convert(list(chain.from_iterable(lists))), [0, *accumulate(map(len, lists))]
    return list(map(items.__getitem__, map(slice, edges, edges[1:])))
