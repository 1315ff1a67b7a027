"""Run kernels as plain Python, for ``NUMBA_DISABLE_JIT=1``.

Python raises on 1.0/0.0 and log(0.0), where compiled code goes on with inf or NaN. So the copies
that run here do all their arithmetic on NumPy's scalars. They keep their files and lines.
"""

import math
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from cwfast._kernels.compile.call_tree import Function, relinked


def _integer(x: Any) -> np.int64:
    return np.asarray(x).astype(np.int64)[()]  # type: ignore[return-value]


def _lgamma(x: float) -> np.float64:
    return np.float64(math.inf if x > 1e305 or (x <= 0.0 and x % 1.0 == 0.0) else math.lgamma(x))


_ELEMENTARY = ("exp", "expm1", "log", "log1p", "log2", "sqrt", "sinh", "cosh", "tanh", "copysign")
_MATH = vars(math) | {name: getattr(np, name) for name in _ELEMENTARY}
_MATH |= {"atanh": np.arctanh, "lgamma": _lgamma, "inf": np.float64("inf")}
_NAMES = {"math": SimpleNamespace(**_MATH), "float": np.float64, "int": _integer}


def _constant(value: Any) -> Any:
    return np.float64(value) if type(value) is float else value


def _argument(value: Any) -> Any:
    if hasattr(value, "_fields"):
        return value._make(map(_argument, value))
    return np.int64(value) if type(value) is int else _constant(value)


@cache
def _copy(function: Function) -> FunctionType:
    copy = relinked(function, _copy)
    copy.__globals__.update(_NAMES)
    copy.__code__ = copy.__code__.replace(co_consts=tuple(map(_constant, copy.__code__.co_consts)))
    return copy


def interpret(function: Function) -> Function:
    def run(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            result = _copy(function)(*map(_argument, args))
        return result.item() if isinstance(result, np.generic) else result

    return run
