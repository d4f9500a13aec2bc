"""How the per-event loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # One element of a structured array; a kernel reads its fields as attributes.
# Kernels widen every integer to this: mixed with unsigned ones, Numba would make floats of them.
i64 = cast(Callable[[Any], int], np.int64)
u64 = np.uint64  # As an index, it spares the test for a negative one.
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate. That lets Numba drop its reference counting (`_nrt`), which would
# otherwise cost two atomic operations for each array handed to each helper.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It runs without the GIL, and is cached on disk."""
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compiles a helper into the kernels that call it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


def as_bytes(buffer: Any) -> Array:
    """A view for kernels. It is always read-only, so that each is compiled only once."""
    return np.frombuffer(memoryview(buffer).toreadonly(), np.uint8)


def whole(records: Array) -> Array:
    """A view that NumPy copies record by record, where it would go field by field."""
    return records.view(f"V{records.itemsize}")


@inline
def byte_at(data: Array, index: int) -> int:
    return i64(data[u64(index)])


@inline
def word_at(data: Array, index: int) -> np.uint64:
    """Eight bytes, little-endian. LLVM makes one load of this; bounds checks still see each."""
    word = u64(0)
    for position in range(8):
        byte = data[u64(index) + u64(position)]
        word |= u64(byte) << u64(8 * position)
    return word


def _prefetch(_typing: Any, array_type: Any, index_type: Any) -> Any:
    """`prefetch(array, index)` starts loading an element, so that cache misses overlap."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        array = context.make_array(array_type)(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], index_type, numba.intp)
        address = builder.bitcast(builder.gep(array.data, [index]), cgutils.voidptr_t)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, keep_in_all_caches, as_data = word(0), word(3), word(1)
        builder.call(function, [address, for_reading, keep_in_all_caches, as_data])

    return numba.void(array_type, index_type), generate


def _trailing_zeros(_typing: Any, word_type: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return numba.int64(word_type), generate


prefetch: Callable[[Array, Any], None] = intrinsic(_prefetch)
trailing_zeros: Callable[[np.uint64], int] = intrinsic(_trailing_zeros)
