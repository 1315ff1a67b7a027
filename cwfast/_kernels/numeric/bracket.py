"""The one root finder: any step rule, kept inside a shrinking bracket."""

import math
from typing import NamedTuple

from cwfast._kernels.compile import Floats, Ints, OutFloats, OutInts, inline, kernel

MAX_STEPS = 300


class Bracket(NamedTuple):
    """The next point to try, and what is known to lie on either side of the root."""

    x: float
    low: float
    high: float


@inline
def out_of_steps() -> None:
    raise ArithmeticError("a solver ran out of steps before it had converged; please report this")


@inline
def halley(value: float, slope: float, curvature: float) -> float:
    """Return Halley's step, or Newton's where the curvature would distort it."""
    newton = -value / slope
    damping = 1.0 + 0.5 * newton * curvature / slope
    return newton / damping if 0.5 < damping < 2.0 else newton


@inline
def advance(state: Bracket, past_root: bool, step: float) -> Bracket:
    """Take the step if it stays in the bracket. Otherwise bisect, or search outward."""
    x = state.x
    low, high = (state.low, x) if past_root else (x, state.high)
    target = x + step
    if math.isinf(low) or math.isinf(high):
        stride = 4.0 * (abs(x) + 1.0)
        if not (low <= target <= high and abs(step) <= stride):
            target = x - stride if past_root else x + stride
    elif not (low < target < high or target == x):
        target = 0.5 * low + 0.5 * high
    return Bracket(target, low, high)


@inline
def settled(before: Bracket, after: Bracket, step: float, tolerance: float) -> bool:
    """Tell whether the last step was small enough to end on, or the bracket has closed."""
    return after.x == before.x or (abs(step) <= tolerance and after.x == before.x + step)


@kernel
def advance_all(
    active: Ints,
    value: Floats,
    step: Floats,
    tolerance: Floats,
    x: OutFloats,
    low: OutFloats,
    high: OutFloats,
    left: OutInts,
) -> int:
    """Advance the ``active`` brackets. List those not yet settled in ``left``, and count them."""
    count = 0
    for i in range(len(active)):
        j = active[i]
        before = Bracket(x[j], low[j], high[j])
        after = advance(before, value[i] > 0.0, step[i])
        if value[i] != 0.0:
            x[j], low[j], high[j] = after
            if not settled(before, after, step[i], tolerance[i]):
                left[count] = j
                count += 1
    return count
