"""A small group's law in all the fields of a panel at once, by one pass over its margins."""

from cwfast._kernels.compile import Floats, OutFloatRows, OutFloats, helper, inline
from cwfast._kernels.numeric.elementary import exp, log

POINTS = 16  # of a panel
MOST_VOTERS = 256
_MOST_TILT = 600.0  # in the log of a weight, so that none overflows
_MOST_ENERGY = 1e3  # |β|·N, whose rounding enters each log weight


@inline
def is_small(beta: float, population: float, half_width: float) -> bool:
    fits = population <= MOST_VOTERS and abs(beta) * population <= _MOST_ENERGY
    return fits and 2.0 * population * half_width <= _MOST_TILT


@helper
def log_weights(beta: float, population: float, levels: OutFloats) -> None:
    """Fill the log weights at zero field, by the number of yes votes, relative to that of none."""
    levels[0] = 0.0
    for yes in range(int(population)):
        energy = 2.0 * beta * (2.0 * yes + 1.0 - population) / population
        levels[yes + 1] = energy + log((population - yes) / (yes + 1.0))
    for yes in range(int(population)):
        levels[yes + 1] += levels[yes]


@helper
def sum_margins(
    levels: OutFloats,
    population: float,
    anchor: float,
    field: float,
    half_width: float,
    places: Floats,
    scratch: OutFloats,
    out: OutFloatRows,
) -> None:
    """Fill the `Derivatives` of the margin ``anchor``, centred there, at field + half_width·places.

    The scratch space holds rows of `POINTS` at fixed offsets, so that the loops vectorise.
    """
    size, base = int(population) + 1, levels[int(0.5 * (population + anchor))]
    weights = scratch[7 * POINTS :]
    for yes in range(size):
        weights[yes] = exp(levels[yes] - base + field * (2.0 * yes - population - anchor))
    for i in range(POINTS):
        tilt = half_width * places[i]
        scratch[5 * POINTS + i] = exp(-tilt * (population + anchor))
        scratch[6 * POINTS + i] = exp(2.0 * tilt)
    for i in range(5 * POINTS):
        scratch[i] = 0.0
    for yes in range(size):
        d, weight = 2.0 * yes - population - anchor, weights[yes]
        for i in range(POINTS):
            term = weight * scratch[5 * POINTS + i]
            scratch[5 * POINTS + i] *= scratch[6 * POINTS + i]
            scratch[i] += term
            scratch[POINTS + i] += term * d
            scratch[2 * POINTS + i] += term * (d * d)
            scratch[3 * POINTS + i] += term * (d * d * d)
            scratch[4 * POINTS + i] += term * (d * d * d * d)
    rate = 0.5 / population
    for i in range(POINTS):
        over = 1.0 / scratch[i]
        first, second = scratch[POINTS + i] * over, scratch[2 * POINTS + i] * over
        out[0, i], out[1, i], out[2, i] = log(over), -rate * second, -first
        out[3, i] = rate * rate * (scratch[4 * POINTS + i] * over - second * second)
        out[4, i] = rate * (scratch[3 * POINTS + i] * over - second * first)
        out[5, i] = second - first * first
