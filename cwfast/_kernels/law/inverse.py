"""The β at which E S² takes a given value.

A value is given as a pair: its excess over the least possible, and its shortfall from N². The log
of their ratio is close to linear in β at both ends, and neither end loses digits.
"""

import math

from cwfast._kernels.compile import (
    Floats,
    OutFloatRows,
    OutFloats,
    at,
    helper,
    inline,
    kernel,
    range_kernel,
)
from cwfast._kernels.law.nodes import Nodes, new_nodes
from cwfast._kernels.law.peaks import coupling_excess
from cwfast._kernels.law.squares import excess, shortfall, smooth_scale, squares, squares_near
from cwfast._kernels.numeric.bracket import (
    MAX_STEPS,
    Bracket,
    advance,
    halley,
    out_of_steps,
    settled,
)
from cwfast._kernels.numeric.elementary import exact_product, log

HALLEY_TOLERANCE = 5e-6  # of the smooth scale; the error after such a step is its cube


@helper
def first_guess(above: float, below: float, population: float) -> float:
    """Join the large-N forms below, at and above β = 1, through the kurtosis of S."""
    odd = float(int(population) & 1)
    if above < 1.0 and above < below:  # only the two least margins matter
        return population / (2.0 + 2.0 * odd) * (math.log(above) - math.log(8.0))
    mean = above + odd
    share = mean / population**2
    t2 = share * share * population
    # Fitted to be 3 for a normal law (t2 = 0), 2.188 at β = 1 (t2 = 1.37), and 1 in two far wells.
    kurtosis = 1.0 + (2.0 + 4.44 * t2) / (1.0 + t2 * (3.22 + 0.74 * t2))
    mean_field = coupling_excess(math.sqrt(share), max(below / population**2, 1e-300))
    return 1.0 + (mean_field + (kurtosis - 1.0) * share / 3.0 - population / mean)


@inline
def odds_step(
    above: float, below: float, law_above: float, law_below: float, slope: float, bend: float
) -> tuple[float, bool]:
    """Return the step that matches the log odds, given the mean's two derivatives in β."""
    ratio = (law_above / above) * (below / law_below)
    if not 1e-300 < ratio < 1e300:
        return math.nan, ratio > 1.0
    rise, fall = slope / law_above, slope / law_below
    curvature = (rise + fall) * (bend / slope + fall - rise)
    return halley(log(ratio), rise + fall, curvature), ratio > 1.0


@helper
def solve(above: float, below: float, population: float, nodes: Nodes, spare: Nodes) -> float:
    """Return the β at which E S² has the given excess and shortfall."""
    if not (above > 0.0 and below > 0.0):
        return -math.inf if above <= 0.0 else math.inf if below <= 0.0 else math.nan
    state = Bracket(first_guess(above, below, population), -math.inf, math.inf)
    rate = 0.5 / population
    base = law = squares(state.x, population, 0.0, nodes)
    for _ in range(MAX_STEPS):
        slope, bend = rate * law.variance, rate * rate * law.third
        step, past = odds_step(above, below, excess(law), shortfall(law), slope, bend)
        before, state = state, advance(state, past, step)
        if settled(before, state, step, HALLEY_TOLERANCE * smooth_scale(state.x, population)):
            break
        law = squares_near(base, state.x, 5.0, nodes, spare)
    else:
        out_of_steps()
    return state.x


@range_kernel(400)
def solve_betas(
    start: int, stop: int, above: Floats, below: Floats, population: Floats, out: OutFloatRows
) -> None:
    nodes, spare = new_nodes(), new_nodes()
    for i in range(start, stop):
        out[0, i] = solve(at(above, i), at(below, i), at(population, i), nodes, spare)


@kernel
def split_mean_squares(
    mean_square: Floats, population: Floats, above: OutFloats, below: OutFloats
) -> bool:
    """Fill each value's excess and shortfall, and tell whether all are in range."""
    valid = True
    for i in range(len(above)):
        value, size = at(mean_square, i), at(population, i)
        square, error = exact_product(size, size)
        above[i] = value - float(int(size) & 1)
        below[i] = max((square - value) + error, 0.0) if value < square else 0.0
        valid &= (above[i] >= 0.0) & (value <= square)
    return valid
