"""Scratch space on the stack, for calls that are too short to pay for an allocation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from cwfast._kernels.compile import OutFloats

_CACHE_LINE = 64


def stack_floats(size: int) -> Callable[[], OutFloats]:
    """Return a function for compiled code, whose array lasts until its direct caller returns."""
    if config.DISABLE_JIT:
        return partial(np.empty, size)
    kind = types.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        space = cgutils.alloca_once(builder, context.get_data_type(types.float64), size)
        space.align = _CACHE_LINE
        array = context.make_array(kind)(context, builder)
        length, stride = (context.get_constant(types.intp, value) for value in (size, 8))
        populate_array(array, space, [length], [stride], stride, meminfo=None)
        return array._getvalue()

    def new_floats(typing_context: Any) -> Any:
        return kind(), generate

    return intrinsic(new_floats)
