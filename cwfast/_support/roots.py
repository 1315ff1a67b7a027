"""The bracketed solver, for many equations at once whose values come from array code."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.numeric.bracket import MAX_STEPS, advance_all, out_of_steps

NEWTON_TOLERANCE = 3e-8  # of the smooth scale; the error after such a step is its square

Equations = Callable[[Floats, Ints], tuple[Floats, Floats, Floats]]


def find_roots(
    equations: Equations, start: Floats, low: ArrayLike = -np.inf, high: ArrayLike = np.inf
) -> Floats:
    """Solve increasing equations by Newton's method.

    ``equations(x, which)`` returns, for the equations still open, their values at x, their slopes,
    and the distance over which they bend.
    """
    x, lows, highs = np.empty((3, start.size))
    x[:], lows[:], highs[:] = start, low, high
    active = np.arange(start.size)
    for _ in range(MAX_STEPS):
        if not active.size:
            break
        with np.errstate(all="ignore"):  # a NaN step means bisection
            value, slope, scale = equations(x[active], active)
            step = np.where(slope > 0, -value / slope, np.nan)
        left, tolerance = np.empty_like(active), NEWTON_TOLERANCE * scale
        active = left[: advance_all(active, value, step, tolerance, x, lows, highs, left)]
    else:
        out_of_steps()
    return x
