"""Looks at 32 bytes in one step. LLVM picks the processor's vector instructions for it.

A result is a mask, whose lowest bit stands for the first byte. Bytes past the data are never read,
and their bits are clear.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from monitor.core.jit import Array, byte_at, inline, trailing_zeros, u64

WIDTH = 32
_BYTE = ir.IntType(8)
_VECTOR = ir.VectorType(_BYTE, WIDTH)


def _load(context: Any, builder: Any, array_type: Any, data: Any, at: Any) -> Any:
    array = context.make_array(array_type)(context, builder, data)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, at.type(WIDTH - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.load(
        builder.bitcast(builder.gep(array.data, [at]), _VECTOR.as_pointer()), align=1
    )


def _repeated(builder: Any, byte: Any) -> Any:
    lane = ir.IntType(32)
    first = builder.insert_element(_VECTOR(None), builder.trunc(byte, _BYTE), lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, WIDTH)(None))


def _as_mask(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(WIDTH)), ir.IntType(64))


def _between(_typing: Any, array_type: Any, _at: Any, _low: Any, _high: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data, at, low, high = arguments
        above = builder.sub(_load(context, builder, array_type, data, at), _repeated(builder, low))
        span = _repeated(builder, builder.sub(high, low))
        return _as_mask(builder, builder.icmp_unsigned("<=", above, span))

    return numba.int64(array_type, *[numba.int64] * 3), generate


def _differing(_typing: Any, array_type: Any, _one: Any, _other: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        one, other = (_load(context, builder, array_type, arguments[0], at) for at in arguments[1:])
        return _as_mask(builder, builder.icmp_unsigned("!=", one, other))

    return numba.int64(array_type, numba.int64, numba.int64), generate


_all_between: Callable[[Array, int, int, int], int] = intrinsic(_between)
_all_differing: Callable[[Array, int, int], int] = intrinsic(_differing)


@inline
def bytes_between(data: Array, at: int, low: int, high: int) -> int:
    if at + WIDTH <= len(data):
        return _all_between(data, at, low, high)
    mask = 0
    for index in range(len(data) - at):
        mask |= (low <= byte_at(data, at + index) <= high) << index
    return mask


@inline
def first_of(mask: int) -> int:
    """The place of the first byte in the mask, or WIDTH."""
    return trailing_zeros(u64(mask | 1 << WIDTH))


@inline
def is_same(data: Array, one: int, other: int, length: int) -> bool:
    """Whether two stretches of the data are equal."""
    done = 0
    while max(one, other) + done + WIDTH <= len(data):
        same = first_of(_all_differing(data, one + done, other + done))
        if same < WIDTH or done + same >= length:
            return done + same >= length
        done += WIDTH
    for index in range(done, length):
        if byte_at(data, one + index) != byte_at(data, other + index):
            return False
    return True
