"""The decorators and array types that all compiled code is written with.

``kernel`` and ``range_kernel`` mark functions that Python calls. ``helper`` and ``inline`` mark
those that only compiled code calls; they allocate nothing, so the CPU and the GPU compile the same
source.
"""

import dataclasses
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Annotated, Any, get_type_hints, overload

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from cwfast._kernels.compile import call_tree, loading


def _input(dtype: types.Type, ndim: int = 1) -> types.Array:
    return types.Array(dtype, ndim, "C", readonly=True)


def array_of(dtype: np.dtype[Any]) -> types.Array:
    """Return the Numba type of a flat structured array."""
    return _input(numba.from_dtype(dtype))


# A kernel's annotations are its only signature. Inputs are read-only, so both kinds of array fit.
Floats = Annotated[NDArray[np.float64], _input(types.float64)]
FloatRows = Annotated[NDArray[np.float64], _input(types.float64, 2)]
FloatCube = Annotated[NDArray[np.float64], _input(types.float64, 3)]
Ints = Annotated[NDArray[np.int64], _input(types.int64)]
IntRows = Annotated[NDArray[np.int64], _input(types.int64, 2)]
Words = Annotated[NDArray[np.uint64], _input(types.uint64)]
WordRows = Annotated[NDArray[np.uint64], _input(types.uint64, 2)]
Bytes = Annotated[NDArray[np.int8], _input(types.int8)]
ByteRows = Annotated[NDArray[np.int8], _input(types.int8, 2)]
OutFloats = Annotated[NDArray[np.float64], types.float64[::1]]
OutFloatRows = Annotated[NDArray[np.float64], types.float64[:, ::1]]
OutFloatCube = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
OutInts = Annotated[NDArray[np.int64], types.int64[::1]]
OutIntRows = Annotated[NDArray[np.int64], types.int64[:, ::1]]
OutWords = Annotated[NDArray[np.uint64], types.uint64[::1]]
OutWordRows = Annotated[NDArray[np.uint64], types.uint64[:, ::1]]
OutBytes = Annotated[NDArray[np.int8], types.int8[::1]]
OutByteRows = Annotated[NDArray[np.int8], types.int8[:, ::1]]
OutByteCube = Annotated[NDArray[np.int8], types.int8[:, :, ::1]]
OutIntCube = Annotated[NDArray[np.int64], types.int64[:, :, ::1]]

# A record's field is Any if it is a float in compiled code and an array in Python.
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, Any: types.float64}


def _helper[**P, R](**options: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    defaults = {"error_model": "numpy", "fastmath": False, "_nrt": False, "no_cfunc_wrapper": True}

    def register(function: Callable[P, R]) -> Callable[P, R]:
        call_tree.HELPERS[function] = defaults | options  # for our kernels
        return register_jitable(**defaults | options)(function)  # for the GPU, and users' own code

    return register


def helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile with strict IEEE arithmetic."""
    return _helper()(function)


def inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile into the caller, with fused multiply-adds: for the body of a vectorised loop."""
    return _helper(forceinline=True, fastmath={"contract"})(function)


def strict_inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile into the caller, with strict IEEE arithmetic: for a helper whose call would show."""
    return _helper(forceinline=True)(function)


def spliced[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile only as a part of the caller, by its rules: for a thin layer over large helpers.

    Each function that is compiled by itself makes machine code of everything below it again. In a
    kernel, each array that is passed costs a few nanoseconds.
    """
    call_tree.SPLICED.add(function)
    return helper(function)


def allocator[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that makes scratch arrays for a kernel."""
    return _helper(_nrt=True)(function)


def reduction[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop that only adds up finite terms, in any order, so that it vectorises."""
    return _helper(forceinline=True, fastmath={"contract", "reassoc"})(function)


def _numba_types(owner: Any, is_record: bool) -> list[types.Type]:
    found = []
    for name, hint in get_type_hints(owner, include_extras=True).items():
        if hasattr(hint, "_fields") and name != "return":
            found.append(types.BaseTuple.from_types(_numba_types(hint, True), hint))
        elif name != "return":
            kind = _SCALARS.get(hint) or hint.__metadata__[0]
            # Numba converts nothing inside a NamedTuple, so its arrays must be writable ones.
            is_array = is_record and isinstance(kind, types.Array)
            found.append(kind.copy(readonly=False) if is_array else kind)
    return found


def signature(function: Callable[..., Any]) -> tuple[types.Type, ...]:
    """Read the Numba argument types from a function's annotations."""
    return tuple(_numba_types(function, False))


def kernel[R](function: Callable[..., R]) -> Callable[..., R]:
    """Compile on first call: serial, without the GIL, for one signature, cached on disk.

    The result is a plain module-level function, so it pickles by name.
    """
    load = loading.Loader(function, signature)
    compiled: Callable[..., R] | None = None

    @wraps(function)
    def call(*args: Any) -> R:
        nonlocal compiled
        if compiled is None:
            compiled = load()
        return compiled(*args)

    return call


Cost = float | Callable[..., float]


@dataclasses.dataclass(frozen=True)
class RangeKernel[R]:
    """A kernel ``(start, stop, *arguments)`` that does a range of items; see `_support.blocks`."""

    run: Callable[..., None]
    nanoseconds: Cost
    record: Any

    @cached_property
    def rows(self) -> int:
        return 1 if self.record is None else len(self.record._fields)

    def cost(self, arguments: tuple[Any, ...]) -> float:
        return self.nanoseconds(*arguments) if callable(self.nanoseconds) else self.nanoseconds


@overload
def range_kernel(nanoseconds: Cost) -> Callable[[Callable[..., None]], RangeKernel[Floats]]: ...
@overload
def range_kernel[R](
    nanoseconds: Cost, record: type[R]
) -> Callable[[Callable[..., None]], RangeKernel[R]]: ...
def range_kernel(nanoseconds: Cost, record: Any = None) -> Any:
    """Declare a kernel that threads can share, with its cost and its outputs.

    ``nanoseconds`` is the time of one item to within a factor of a few, or a function of the
    arguments that gives it. It sets the length of the blocks, and never changes a result.
    ``record`` is a NamedTuple that names the rows of the last argument, if it has several.
    """
    return lambda function: RangeKernel(kernel(function), nanoseconds, record)


@inline
def put(out: OutFloatRows, index: int, record: Any) -> None:
    """Write one item's NamedTuple of floats into its column."""
    for row in range(len(record)):
        out[row, index] = record[row]


@allocator
def aligned(size: int) -> OutFloats:
    """Make scratch space that starts on a cache line, so that no vector straddles two."""
    space = np.empty(size + 7)
    first = -np.int64(space.ctypes.data) % 64 // 8
    return space[first : first + size]


@inline
def at(values: Floats, index: int) -> float:
    """Read an element of a broadcast argument, which is either full length or one long."""
    return values[min(index, len(values) - 1)]


@helper
def copy_from(values: Floats, first: int, count: int, out: OutFloats) -> None:
    """Copy a run of a broadcast argument's elements, for a loop that is to vectorise."""
    for i in range(count if len(values) == 1 else 0):
        out[i] = values[0]
    for i in range(0 if len(values) == 1 else count):
        out[i] = values[np.uint64(first + i)]
