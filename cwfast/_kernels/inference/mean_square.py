"""The statistic T, the mean of Σ² over ballots, and the estimators and intervals built on it."""

import math
from typing import Any, NamedTuple

from cwfast._kernels.compile import Floats, OutFloatRows, at, helper, inline, put, range_kernel
from cwfast._kernels.law.nodes import Nodes, new_nodes
from cwfast._kernels.law.peaks import coupling_excess
from cwfast._kernels.law.squares import (
    Squares,
    divergence,
    excess,
    information,
    mean_square,
    mean_square_change,
    shortfall,
    smooth_scale,
    squares,
    squares_near,
)
from cwfast._kernels.numeric.bracket import (
    MAX_STEPS,
    Bracket,
    advance,
    halley,
    out_of_steps,
    settled,
)

TIE = 1e-15  # T this close to a threshold, relatively, is on it
_END_TOLERANCE = 1e-4  # the error after such a Halley step is its cube
_END_REACH = 14.0  # leaves the ends of an interval 12 digits


class LargeNForm(NamedTuple):
    """One of the papers' estimators, which invert the large-N forms of T away from β = 1."""

    share: Any  # the high-temperature form is T = K (1 + share·β/(1 - β))
    offset: Any  # the low-temperature form is T = offset + (K² - offset) m(β)²
    high_edge: Any  # the largest T - K of the high-temperature band
    low_edge: Any  # the least T - K of the low-temperature band


class BandedEstimate(NamedTuple):
    beta: Any  # NaN between the bands
    derivative: Any  # in T


class Moments(NamedTuple):
    """Σ² on one ballot."""

    rise: Any  # E Σ² less its value at β = -inf
    shortfall: Any
    slope: Any  # of E Σ² in β
    variance: Any


class Ends(NamedTuple):
    """An interval for β, and the values of T that its ends expect."""

    low: Any
    low_excess: Any
    low_shortfall: Any
    high: Any
    high_excess: Any
    high_shortfall: Any


@helper
def banded_estimate(
    above: float, below: float, surplus: float, observed: float, form: LargeNForm
) -> tuple[float, float]:
    """Return the estimate and its derivative in T, given T's excess, its shortfall and T - K."""
    t, floor = above + float(int(observed) & 1), observed * (1.0 - form.share)
    if surplus <= form.high_edge:
        room = t - floor if form.share > 0.5 else surplus + observed * form.share
        if room <= TIE * min(floor, 1e3 * abs(surplus)):
            return -math.inf, math.inf
        return surplus / room, observed * form.share / (room * room)
    if not surplus >= form.low_edge:
        return math.nan, math.nan
    if below <= 0.0:
        return math.inf, math.inf
    span = observed * observed - form.offset
    square, gap = (surplus + (observed - form.offset)) / span, below / span
    rise = coupling_excess(math.sqrt(square), gap)
    return 1.0 + rise, (square - rise * gap) / (2.0 * square * gap * span)


@range_kernel(15, BandedEstimate)
def banded_estimates(
    start: int,
    stop: int,
    above: Floats,
    below: Floats,
    surplus: Floats,
    observed: Floats,
    share: Floats,
    offset: Floats,
    high_edge: Floats,
    low_edge: Floats,
    out: OutFloatRows,
) -> None:
    for i in range(start, stop):
        form = LargeNForm(at(share, i), at(offset, i), at(high_edge, i), at(low_edge, i))
        found = banded_estimate(at(above, i), at(below, i), at(surplus, i), at(observed, i), form)
        put(out, i, BandedEstimate(*found))


@inline
def _survey_variance(law: Squares, population: float, observed: float) -> float:
    """Return E Var(Σ² | S), the part of Var Σ² that comes from seeing only some votes."""
    n, k = population, observed
    if k == n or k == 1.0:
        return 0.0
    linear, constant = 1.0, n * (n - 2.0)
    if k > 2.0:
        linear = (2.0 * k * n - 3.0 * (k + n - 1.0)) / (n - 3.0)
        constant *= (n - k - 1.0) / (n - 3.0)
    mixed = shortfall(law) * (linear * mean_square(law) + constant) - linear * law.variance
    return 2.0 * k * (k - 1.0) * (n - k) * mixed / ((n * (n - 1.0)) ** 2 * (n - 2.0))


@helper
def moments_of(law: Squares, population: float, observed: float) -> Moments:
    n, k = population, observed
    pairs = 1.0 if k == n else k * (k - 1.0) / (n * (n - 1.0))
    variance = pairs * pairs * law.variance + _survey_variance(law, n, k)
    return Moments(
        pairs * excess(law), pairs * shortfall(law), pairs * law.variance / (2.0 * n), variance
    )


@range_kernel(250, Moments)
def statistic_moments(
    start: int, stop: int, beta: Floats, population: Floats, observed: Floats, out: OutFloatRows
) -> None:
    nodes = new_nodes()
    for i in range(start, stop):
        n = at(population, i)
        put(out, i, moments_of(squares(at(beta, i), n, 0.0, nodes), n, at(observed, i)))


@range_kernel(400)
def divergences(
    start: int,
    stop: int,
    at_beta: Floats,
    against_beta: Floats,
    population: Floats,
    out: OutFloatRows,
) -> None:
    nodes = new_nodes()
    against = squares(at(against_beta, start), at(population, start), 0.0, nodes)
    for i in range(start, stop):
        if len(against_beta) + len(population) > 2:
            against = squares(at(against_beta, i), at(population, i), 0.0, nodes)
        out[0, i] = divergence(squares(at(at_beta, i), at(population, i), 0.0, nodes), against)


@helper
def _first_end(fitted: Squares, population: float, level: float, direction: float) -> float:
    if fitted.beta == math.inf:
        return 0.5 * math.log(population / min(level, 1.0))
    if fitted.beta == -math.inf:
        return 0.25 * population * math.log(0.5 * min(level, 1.0))
    wald = direction * math.sqrt(2.0 * level / information(fitted))
    skew = wald * fitted.third / (12.0 * population * fitted.variance)
    return fitted.beta + wald / max(1.0 + skew, 0.5)


@helper
def _interval_end(
    fitted: Squares, level: float, direction: float, nodes: Nodes, spare: Nodes
) -> tuple[float, float, float]:
    """Return the β on one side at which the divergence reaches ``level``, and its T's parts."""
    population = fitted.well.yes + fitted.well.no
    if math.isnan(level):
        return level, level, level
    if fitted.beta == direction * math.inf or math.isinf(level):
        span = excess(fitted) + shortfall(fitted)
        return (math.inf, span, 0.0) if direction > 0.0 else (-math.inf, 0.0, span)
    law = fitted
    low, high = (fitted.beta, math.inf) if direction > 0.0 else (-math.inf, fitted.beta)
    state = Bracket(_first_end(fitted, population, level, direction), low, high)
    for _ in range(MAX_STEPS):
        law = squares_near(fitted, state.x, _END_REACH, nodes, spare)
        root = math.sqrt(2.0 * divergence(fitted, law))  # nearly linear in β
        slope = mean_square_change(fitted, law) / (2.0 * population * root)
        surplus = root - math.sqrt(2.0 * level)
        step = halley(surplus, slope, (information(law) - slope * slope) / root)
        scale = min(abs(state.x - fitted.beta), smooth_scale(state.x, population))
        before, state = state, advance(state, direction * surplus > 0.0, step)
        if settled(before, state, step, _END_TOLERANCE * scale):
            break
    else:
        out_of_steps()
    tilt = (state.x - law.beta) / (2.0 * population)
    change = tilt * (law.variance + 0.5 * tilt * law.third)
    return state.x, excess(law) + change, shortfall(law) - change


@range_kernel(700, Ends)
def intervals(
    start: int, stop: int, beta: Floats, population: Floats, level: Floats, out: OutFloatRows
) -> None:
    """Find where the divergence from ``beta`` reaches ``level``, on either side."""
    nodes, spare = new_nodes(), new_nodes()
    for i in range(start, stop):
        fitted = squares(at(beta, i), at(population, i), 0.0, nodes)
        low = _interval_end(fitted, at(level, i), -1.0, nodes, spare)
        high = _interval_end(fitted, at(level, i), 1.0, nodes, spare)
        put(out, i, Ends(*(low + high)))
