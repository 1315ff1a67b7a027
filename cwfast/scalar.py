"""The law of one group, for use inside your own ``numba.njit`` loops, ``prange`` included.

Each function takes and returns plain numbers, and runs the kernels behind `cwfast.CurieWeiss`.
Outside compiled code the array calls are quicker. A bad argument raises a ValueError. In code that
runs without the GIL, as every thread of ``prange`` does, an error becomes a RuntimeWarning instead,
and the result is NaN, or -2**63 for a draw.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.random import Generator

from cwfast._kernels.compile import helper
from cwfast._kernels.compile.user_code import call_guarded, install_cache_check
from cwfast._kernels.law import squares as sums
from cwfast._kernels.law.biased import biased_magnetization
from cwfast._kernels.law.inverse import solve
from cwfast._kernels.law.moments import keep_odd_part, raise_margins, total_weight
from cwfast._kernels.law.nodes import CAPACITY, Nodes, place_nodes
from cwfast._kernels.law.seen import is_attainable, make_law, see_all
from cwfast._kernels.law.well import find_well
from cwfast._kernels.numeric.elementary import exact_product
from cwfast._kernels.numeric.stack import stack_floats
from cwfast._kernels.random.single import draw_one
from cwfast._support.checks import MAX_POPULATION

__all__ = [
    "draw_margin",
    "log_partition",
    "logpmf",
    "magnetization",
    "mean",
    "mean_square",
    "solve_beta",
]

install_cache_check()

_scratch = stack_floats(CAPACITY)
_NO_MARGIN = -(2**63)


def _compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """A caller's own options, such as ``fastmath``, must not reach the checks or the kernels."""
    return numba.njit(error_model="numpy", fastmath=False)(function)


@helper
def _floats(a: float, b: float, c: float) -> tuple[float, float, float]:
    """Give the kernels one signature. In Numba, ``float`` would leave a float32 as it is."""
    return np.float64(a), np.float64(b), np.float64(c)


@helper
def _check_parameters(beta: float, population: float, field: float) -> None:
    if math.isnan(beta):
        raise ValueError("beta must be a number, got nan")
    if not (1.0 <= population <= MAX_POPULATION and population == int(population)):
        raise ValueError("population must be a whole number from 1 to 1e15")
    if not math.isfinite(field):
        raise ValueError("field must be finite")


@_compiled
def _compute_log_partition(beta: float, population: float, field: float) -> float:
    _check_parameters(beta, population, field)
    return sums.log_partition(sums.squares(beta, population, field, Nodes(_scratch(), _scratch())))


@_compiled
def log_partition(beta: float, population: float, field: float = 0.0) -> float:
    """Return ln Z."""
    return call_guarded(_compute_log_partition, _floats(beta, population, field), math.nan)


@_compiled
def _compute_mean_square(beta: float, population: float, field: float) -> float:
    _check_parameters(beta, population, field)
    return sums.mean_square(sums.squares(beta, population, field, Nodes(_scratch(), _scratch())))


@_compiled
def mean_square(beta: float, population: float, field: float = 0.0) -> float:
    """Return E S²."""
    return call_guarded(_compute_mean_square, _floats(beta, population, field), math.nan)


@_compiled
def _compute_mean(beta: float, population: float, field: float) -> float:
    _check_parameters(beta, population, field)
    well, nodes = find_well(beta, population, field, 0.0, 0.0), Nodes(_scratch(), _scratch())
    count = place_nodes(well, 3.0, nodes)
    total = total_weight(nodes, count)
    keep_odd_part(well, nodes, count)
    raise_margins(well.margin, 1.0, 1, nodes, count)
    return total_weight(nodes, count) / total


@_compiled
def mean(beta: float, population: float, field: float = 0.0) -> float:
    """Return E S."""
    return call_guarded(_compute_mean, _floats(beta, population, field), math.nan)


@_compiled
def _compute_logpmf(s: float, beta: float, population: float, field: float) -> float:
    if math.isnan(s):
        raise ValueError("s must be a number, got nan")
    _check_parameters(beta, population, field)
    law = make_law(beta, population, field, population, Nodes(_scratch(), _scratch()))
    return see_all(law, s).log_pmf if is_attainable(law, s) else -math.inf


@_compiled
def logpmf(s: float, beta: float, population: float, field: float = 0.0) -> float:
    """Return ln P(S = s), which is -inf for a margin that cannot occur."""
    return call_guarded(
        _compute_logpmf, (np.float64(s), *_floats(beta, population, field)), math.nan
    )


@_compiled
def _compute_magnetization(beta: float, field: float) -> float:
    _check_parameters(beta, 1.0, field)
    return biased_magnetization(beta, field)


@_compiled
def magnetization(beta: float, field: float = 0.0) -> float:
    """Return `cwfast.magnetization`: the limit of S/N, or of |S|/N without a field."""
    return call_guarded(_compute_magnetization, (np.float64(beta), np.float64(field)), math.nan)


@_compiled
def _solve_beta(mean_square: float, population: float) -> float:
    _check_parameters(0.0, population, 0.0)
    square, error = exact_product(population, population)
    if not (population % 2.0 <= mean_square <= square and population >= 2.0):
        raise ValueError("mean_square must be from N mod 2 to N², for a population of 2 or more")
    below = (square - mean_square) + error if mean_square < square else 0.0
    nodes, spare = Nodes(_scratch(), _scratch()), Nodes(_scratch(), _scratch())
    return solve(mean_square - population % 2.0, below, population, nodes, spare)


@_compiled
def solve_beta(mean_square: float, population: float) -> float:
    """Return the β at which E S² equals ``mean_square``, at zero field."""
    return call_guarded(_solve_beta, (np.float64(mean_square), np.float64(population)), math.nan)


@_compiled
def _draw_margin(generator: Generator, beta: float, population: float, field: float) -> int:
    _check_parameters(beta, population, field)
    well = find_well(beta, population, field, 0.0, 0.0)
    return int(draw_one(generator, well, Nodes(_scratch(), _scratch())))


@_compiled
def draw_margin(generator: Generator, beta: float, population: float, field: float = 0.0) -> int:
    """Draw one margin exactly, and advance a NumPy ``Generator``, which threads must not share."""
    return call_guarded(_draw_margin, (generator, *_floats(beta, population, field)), _NO_MARGIN)
