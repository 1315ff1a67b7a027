"""The integral over a random field in general: Lobatto's rule on panels that are halved as needed.

Panels are laid out in t = (h - origin)/σ, with ends that are dyadic numbers. They therefore close
in on the corner at h = 0, and all ballots with one N meet the same ones and share their sums.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from cwfast._kernels.compile import (
    OutFloatCube,
    OutFloatRows,
    OutFloats,
    allocator,
    helper,
    inline,
    put,
    spliced,
)
from cwfast._kernels.inference.field_integrand import Task, add, apply_rule, in_field
from cwfast._kernels.inference.small_panels import (
    MOST_VOTERS,
    POINTS,
    is_small,
    log_weights,
    sum_margins,
)
from cwfast._kernels.law.centred import Derivatives
from cwfast._kernels.law.nodes import Nodes, new_nodes, require_capacity
from cwfast._kernels.law.well import Expansion, Well, expand, find_well, signed_log_weight
from cwfast._kernels.numeric.bracket import out_of_steps
from cwfast._kernels.numeric.elementary import bits_of, exp, log, octaves


def lobatto(points: int) -> tuple[OutFloats, OutFloats]:
    """Return the places and the weights of Lobatto's rule on [-1, 1]."""
    last = legendre.Legendre.basis(points - 1)
    places = np.concatenate([[-1.0], last.deriv().roots().real, [1.0]])
    return places, 2 / (points * (points - 1) * last(places) ** 2)


_PLACES, _WEIGHTS = lobatto(POINTS)
TOLERANCE = 3e-10  # of the checks, which are some thirty times the error
FAR_FROM_CORNER = 1e6  # spreads, beyond which panels are measured from the mean field instead
_NEGLIGIBLE = 27.0  # in the log of a share
_BEND = 32.0  # of the log integrand over a panel: what the rule can be expected to take
_DEEPEST = 1200  # halvings; the parameters' ranges allow about 300
# A staircase is the longest case: its panels pass the check at about 1e-6 of the peak's width.
_MOST_PANELS = 40_000_000
_SLOT_BITS = 9
# A slot has six rows of `Derivatives` at its nodes, and three rows about the middle of its panel.
_KEY, _IS_FILLED, _VALUE, _SCORE = range(4)
_STATE, _WELL, _TERMS = range(6, 9)


class Space(NamedTuple):
    nodes: Nodes
    spare: Nodes
    rows: OutFloatRows  # one rule's `Derivatives`
    stack: OutFloatRows
    slots: OutFloatCube  # the panels met so far, by a hash of their middle
    laws: OutFloats  # the number of the law that each slot belongs to, and last that of `levels`
    levels: OutFloats  # a small group's log weights


class _Point(NamedTuple):
    place: float
    level: float  # of the integrand
    slope: float


@allocator
def new_space() -> Space:
    slots = np.empty((2**_SLOT_BITS, _TERMS + 1, POINTS))
    rows, stack = np.empty((6, POINTS)), np.empty((_DEEPEST, 6))
    laws, levels = np.zeros(2**_SLOT_BITS + 1), np.empty(MOST_VOTERS + 1)
    return Space(new_nodes(), new_nodes(), rows, stack, slots, laws, levels)


@inline
def _slot_of(place: float) -> int:
    word = bits_of(place)
    return int(
        ((word >> 32 ^ word) & 0xFFFFFFFF) * 0x61C88647 >> 32 - _SLOT_BITS & 2**_SLOT_BITS - 1
    )


@inline
def _at_anchor(task: Task, anchor: float) -> Task:
    n = task.population
    return Task(task.beta, task.field, task.spread, n, n, anchor, anchor, task.moves_density)


@helper
def _look_up(
    task: Task, field: float, place: float, law: float, space: Space
) -> tuple[float, float, float]:
    """Return the log weight of a whole ballot over the anchor's, its log probability and score."""
    index = _slot_of(place)
    slot = space.slots[index]
    state, w, t = slot[_STATE], slot[_WELL], slot[_TERMS]
    if space.laws[index] != law or state[_KEY] != place:
        well = find_well(task.beta, task.population, field, 0.0, 0.0)
        found = in_field(_at_anchor(task, well.sign * well.margin), field, space.nodes, space.spare)
        space.laws[index], state[_KEY], state[_IS_FILLED] = law, place, 0.0
        state[_VALUE], state[_SCORE] = found.value, found.margin_score
        w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8] = well
        t[0], t[1], t[2], t[3], t[4], t[5] = expand(well)
    well = Well(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8])
    terms = Expansion(t[0], t[1], t[2], t[3], t[4], t[5])
    weight = signed_log_weight(well, terms, task.margin)
    return weight, weight + state[_VALUE], state[_SCORE] + (task.margin - well.sign * well.margin)


@helper
def _visit(
    task: Task, origin: float, z: float, place: float, law: float, space: Space
) -> tuple[float, _Point]:
    field = origin + task.spread * place
    if task.observed == task.population:
        weight, value, score = _look_up(task, field, place, law, space)
    else:
        found = in_field(task, field, space.nodes, space.spare)
        weight, value, score = 0.0, found.value, found.margin_score
    return weight, _Point(place, value - 0.5 * z * z, task.spread * score - z)


@spliced
def _fill(
    task: Task, origin: float, middle: float, half: float, weight: float, law: float, space: Space
) -> None:
    """Put the ballot's `Derivatives` on a panel, whose middle was the last place visited."""
    slot, rows = space.slots[_slot_of(middle)], space.rows
    is_whole = task.observed == task.population
    anchor = slot[_WELL, 7] * slot[_WELL, 2]
    is_filled, n = is_whole and slot[_STATE, _IS_FILLED] == 1.0, task.population
    if is_whole and not is_filled and is_small(task.beta, n, task.spread * half):
        if space.laws[-1] != law:
            space.laws[-1] = law
            log_weights(task.beta, n, space.levels)
        field, reach = origin + task.spread * middle, task.spread * half
        sum_margins(space.levels, n, anchor, field, reach, _PLACES, space.spare.offset, slot)
    elif not is_filled:
        shared, target = (_at_anchor(task, anchor), slot) if is_whole else (task, rows)
        for i in range(POINTS):
            field = origin + task.spread * (middle + half * _PLACES[i])
            put(target, i, in_field(shared, field, space.nodes, space.spare))
    if is_whole:  # move from the anchor to this ballot, and to its centre
        slot[_STATE, _IS_FILLED] = 1.0
        apart, lean = task.margin - anchor, (anchor - task.centre) / task.population
        energy, tilt = 0.5 * apart * apart / task.population, task.spread * half * apart
        for i in range(POINTS):
            score, mixed = slot[2, i] + apart, slot[4, i] + lean * slot[5, i]
            moved = Derivatives(
                slot[0, i] + weight + tilt * _PLACES[i],
                slot[1, i] + energy + lean * score,
                score,
                slot[3, i] + lean * (slot[4, i] + mixed),
                mixed,
                slot[5, i],
            )
            put(rows, i, moved)


@inline
def _push(stack: OutFloatRows, size: int, low: _Point, middle: _Point, high: _Point) -> int:
    """Stack both halves. The uphill one comes off first, so the first panel summed holds a peak."""
    left, right = stack[size + (middle.slope < 0.0)], stack[size + (not middle.slope < 0.0)]
    left[0], left[1], left[2] = low
    left[3], left[4], left[5] = middle
    right[0], right[1], right[2] = middle
    right[3], right[4], right[5] = high
    return size + 2


@helper
def sum_panels(task: Task, law: float, space: Space, sums: OutFloats) -> None:
    """Add the integral of P(ballot | h)·exp(-z²/2) in z. Ballots with one ``law`` share panels."""
    is_near = abs(task.field) < FAR_FROM_CORNER * task.spread
    origin, z = (0.0, -task.field / task.spread) if is_near else (task.field, 0.0)
    middle = _visit(task, origin, z, 0.0, law, space)[1]
    if middle.level == -math.inf:  # at an infinite β, which no field outweighs
        return
    reach, has_peak = 2.0 ** octaves(1.5 * (abs(z) + 9.0)), False
    while True:  # until the ends slope inward, and then once more
        low = _visit(task, origin, z - reach, -reach, law, space)[1]
        high = _visit(task, origin, z + reach, reach, law, space)[1]
        if has_peak:
            break
        reach, has_peak = 2.0 * reach, not (low.slope < 0.0 or high.slope > 0.0)
    stack, rows, log_total = space.stack, space.rows, -math.inf
    size = _push(stack, 0, low, middle, high)
    for _ in range(_MOST_PANELS):
        if size == 0:
            return
        size -= 1
        low = _Point(stack[size, 0], stack[size, 1], stack[size, 2])
        high = _Point(stack[size, 3], stack[size, 4], stack[size, 5])
        width = high.place - low.place
        # The log integrand is concave, or with unseen votes so on one side of each of its peaks.
        ceiling = max(
            low.level + width * max(low.slope, 0.0), high.level - width * min(high.slope, 0.0)
        )
        if task.observed == task.population and (low.slope > 0.0) == (high.slope > 0.0):
            ceiling = max(low.level, high.level)
        blur = 1e-14 * abs(max(low.level, high.level))
        slack = log_total - (ceiling + log(width))
        if slack > _NEGLIGIBLE - blur:
            continue
        place = low.place + 0.5 * width
        weight, middle = _visit(task, origin, z + place, place, law, space)
        is_last = place == low.place or place == high.place
        bend = width * max(abs(low.slope - high.slope), abs(low.slope), abs(high.slope))
        if is_last or bend <= _BEND + 2.0 * max(slack, 0.0) + blur:
            _fill(task, origin, place, 0.5 * width, weight, law, space)
            rule = apply_rule(task, rows, _PLACES, _WEIGHTS, z + place, 0.5 * width)
            first, last = rows[0, 0], rows[0, POINTS - 1]
            error = abs(rule.rise - (last - first)) + abs(rule.stretch - (last + first))
            # Rounding moves the field by this much, which tilts the ballot's probability.
            rounding = 1e-15 * (
                abs(origin + task.spread * place) + min(abs(task.beta), task.population)
            )
            noise = blur + rounding * min(abs(rows[2, 0]), 3.0 * math.sqrt(task.population))
            allowed = (TOLERANCE + noise) * rule.terms[0] + TOLERANCE * exp(log_total - rule.level)
            if is_last or not error > allowed:
                add(sums, rule.level, rule.terms)
                log_total = sums[0] + log(sums[1])
                continue
        require_capacity(size + 2, _DEEPEST)
        size = _push(stack, size, low, middle, high)
    out_of_steps()
