"""The likelihood of β and the field for a whole group, from two means over its ballots."""

import math
from typing import Any, NamedTuple

import numpy as np

from cwfast._kernels.compile import (
    FloatRows,
    Floats,
    Ints,
    OutFloatRows,
    at,
    helper,
    inline,
    put,
    range_kernel,
)
from cwfast._kernels.law.centred import (
    Derivatives,
    Statistics,
    compare,
    place_both_signs,
    reweigh,
    statistics,
)
from cwfast._kernels.law.inverse import first_guess
from cwfast._kernels.law.nodes import Nodes, new_nodes
from cwfast._kernels.law.short import (
    LAWS_AT_A_TIME,
    load_laws,
    new_state,
    statistics_at,
    sum_statistics,
)
from cwfast._kernels.law.squares import smooth_scale
from cwfast._kernels.law.well import expand, find_well, signed_log_weight
from cwfast._kernels.numeric.elementary import log_binomial

LAST_STEP = 1e-8  # of the smooth scale; the error after it is its square
NEGLIGIBLE_STEP = 1e-13  # of the smooth scale; an estimate does not take a final step this short
_REWEIGH_UP_TO = 0.05  # standard deviations, which the window's depth can spare
_FAINT_MIRROR = 150.0  # h·N, up to which the weight of each negative margin is far from underflow
_NOISE = 1e-7  # in one ballot's log probability, at the largest N


class Guess(NamedTuple):
    beta: Any
    field: Any


@helper
def _invert(mean: float, variance: float, population: float, in_two_wells: bool) -> Guess:
    """Return the large-N law with a given mean and variance of S: in one well, or else in two."""
    size, lack, variance = abs(mean), max(population - abs(mean), 1e-3), max(variance, 1e-2)
    m, room = size / population, lack * (population + size)
    gap, v, square = room / population**2, variance / population, size * size + variance
    beta = 1.0 / gap - 1.0 / v
    # Onsager's reaction, the term in 1/N, where it is small.
    reaction = beta * v / (gap * population)
    change = reaction * (1.0 - 2.0 * m * m * beta * v / gap)
    if abs(change) * v < 0.1 and abs(reaction) < 0.1:
        beta += change
    else:
        reaction = 0.0
    field = 0.5 * math.log1p(2.0 * size / lack) + m * (reaction - beta)
    root = math.sqrt(square)
    between_wells = 0.5 * math.log1p(2.0 * size * (root + size) / variance) / root
    if in_two_wells or (field <= between_wells and variance > 1.0):
        above = max(square - float(int(population) & 1), 1e-2)
        beta, field = first_guess(above, max(room - variance, 1e-2), population), between_wells
    return Guess(beta, math.copysign(field, mean))


@range_kernel(60, Guess)
def inversions(
    start: int,
    stop: int,
    mean: Floats,
    variance: Floats,
    population: Floats,
    in_two_wells: bool,
    out: OutFloatRows,
) -> None:
    for i in range(start, stop):
        put(out, i, _invert(at(mean, i), at(variance, i), at(population, i), in_two_wells))


@helper
def _ascend(
    point: Guess, n: float, centre: float, means: Statistics, steps: int, nodes: Nodes, spare: Nodes
) -> tuple[Guess, Derivatives]:
    """Take those of Newton's steps that need no safeguard, and return the last point's terms.

    The value is per ballot, with the anchor's binomial coefficient in place of the ballots'.
    """
    best, found = point, Derivatives(-math.inf, 0.0, 0.0, 0.0, 0.0, 0.0)
    taken, lean, mirror = 0, centre / n, spare.weight
    while True:
        beta, field = point
        well = find_well(beta, n, field, 0.0, 0.0)
        count = place_both_signs(well, nodes, mirror)
        has_every_margin = count > 0.5 * n and well.pull * n < _FAINT_MIRROR
        room = 1.0 if has_every_margin else _REWEIGH_UP_TO
        level = signed_log_weight(well, expand(well), means.anchor)
        level += beta * means.energy + (field + beta * lean) * means.margin
        while True:
            law = statistics(well, n, centre, nodes, mirror, count)
            here = compare(level - law.log_mass, means, law, n, centre)
            value, u, v, uu, uv, vv = here
            if taken and not value > found.value - _NOISE:
                return best, found
            if taken == steps:
                return point, here
            best, found, inverse = point, here, 1.0 / (uu * vv - uv * uv)
            step, pull = (vv * u - uv * v) * inverse, (uu * v - uv * u) * inverse
            length, change = math.sqrt(step * u + pull * v), pull - step * lean
            size = max(
                abs(step) / smooth_scale(best.beta, n), abs(change) / (abs(best.field) + 1 / n)
            )
            if not (length < 1.0 and size > NEGLIGIBLE_STEP):
                return best, found
            if size <= LAST_STEP:  # evaluating it here is far cheaper than in `estimation.ascent`
                steps = taken + 1
            taken, point = taken + 1, Guess(best.beta + step, best.field + change)
            step = point.beta - best.beta  # as rounded
            pull = (point.field - best.field) + step * lean
            room -= length
            # A step can be short and yet wake a well that was too rare to count.
            may_wake = not (has_every_margin or abs(change) < 0.1 * abs(best.field) + 1.0 / n)
            if room <= 0.0 or may_wake:
                break
            level += step * (u + law.energy) + pull * (v + law.margin)
            reweigh(well, centre, step / (2.0 * n), pull, nodes, mirror, count)


@inline
def _put_terms(terms: OutFloatRows, i: Any, k: float, each: Derivatives) -> None:
    value, u, v, uu, uv, vv = each
    put(terms, i, (k * value, k * u, k * v, k * uu, k * uv, k * uv, k * vv))


@range_kernel(lambda *args: 400 + 100 * args[-3])
def ascents(
    start: int,
    stop: int,
    starts: FloatRows,
    groups: Ints,
    population: Floats,
    count: Floats,
    centre: Floats,
    anchor: Floats,
    energy: Floats,
    margin: Floats,
    steps: int,
    points: OutFloatRows,
    terms: OutFloatRows,
) -> None:
    """Evaluate points, after up to ``steps`` plain steps; `estimation.ascent` does the rest.

    ``terms`` takes the value, the two scores and the four entries of the information.
    """
    nodes, spare = new_nodes(), new_nodes()
    for i in range(start, stop):
        g, point = groups[i], Guess(starts[0, i], starts[1, i])
        means, k = Statistics(anchor[g], 0.0, energy[g], margin[g], 0.0, 0.0, 0.0), count[g]
        point, found = _ascend(point, population[g], centre[g], means, steps, nodes, spare)
        put(points, i, point)
        _put_terms(terms, i, k, found)


@range_kernel(lambda points, groups, population, *_: 20 + population)
def short_terms(
    start: int,
    stop: int,
    points: FloatRows,
    groups: Ints,
    population: float,
    count: Floats,
    anchor: Floats,
    energy: Floats,
    margin: Floats,
    terms: OutFloatRows,
) -> None:
    """Fill the terms of `ascents` for one small N and centres of 0, side by side.

    The field's score is NaN at a point that is out of the range of `law.short`.
    """
    state, n = new_state(), population
    log_counts = np.empty(int(n) // 2 + 1)  # by the size of the minority
    for j in range(len(log_counts)):
        log_counts[j] = log_binomial(n - j, float(j))
    for first in range(start, stop, LAWS_AT_A_TIME):
        size = min(LAWS_AT_A_TIME, stop - first)
        load_laws(state, points[0], points[1], first, size, n)
        sum_statistics(state, size, n)
        for lane in range(size):
            i = np.uint64(first + lane)  # unsigned, so that indexing needs no wraparound
            g = np.uint64(groups[i])
            means = Statistics(anchor[g], 0.0, energy[g], margin[g], 0.0, 0.0, 0.0)
            law = statistics_at(state, lane, n, means.anchor)
            level = log_counts[int(n - abs(means.anchor)) >> 1] - log_counts[-1]
            level += points[0, i] * means.energy + points[1, i] * means.margin
            _put_terms(terms, i, count[g], compare(level - law.log_mass, means, law, n, 0.0))
