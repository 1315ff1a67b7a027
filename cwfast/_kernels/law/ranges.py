"""Nodes for any range of margins of any law, found by marching away from its peaks.

Each sign of the margin is a *side*: +1 with the field, -1 against it. On a side, the probability
has at most one peak away from zero. Between peaks it is largest at the ends, so a march may stop as
soon as it has fallen far enough. Positions are offsets from the `centre`.
"""

import math
from typing import NamedTuple

from cwfast._kernels.compile import Floats, OutFloats, helper, inline, spliced
from cwfast._kernels.law.nearby import FEWEST_NEARBY, see_nearby
from cwfast._kernels.law.nodes import (
    CAPACITY,
    NARROW,
    Nodes,
    depth_for,
    find_window,
    require_capacity,
    walk_one_way,
)
from cwfast._kernels.law.panels import POINTS, add_panel, add_run, add_whole_panel
from cwfast._kernels.law.peaks import metastable_minority
from cwfast._kernels.law.seen import Law, Workspace, see_part
from cwfast._kernels.law.well import (
    Well,
    changed,
    find_well,
    is_smooth,
    log_weight,
    smooth_log_weight,
)
from cwfast._kernels.numeric.elementary import exp, whole

# How far the log probability may fall, and bend off its chord, for one panel to sum it to rounding.
_FALL_PER_PANEL = 22.0
_BEND_PER_PANEL = 4.0
_TOO_FAR_TO_RESOLVE = 1e14  # past this log probability, a tail equals its first term to rounding
_MAX_WALK_STEPS = CAPACITY // 4  # in one direction; a range takes at most three such walks


class Side(NamedTuple):
    law: Law
    sign: float
    lead: float  # the centre's margin
    lowest: float
    highest: float
    peak: float
    tilt: float  # multiplies the probability of a margin σ by exp(tilt·(σ² - peak²))


@helper
def make_side(law: Law, sign: float) -> Side:
    well, observed = law.whole.well, law.observed
    share, half = observed / law.population, whole(0.5 * observed)
    no = well.no if share == 1.0 else min(whole(well.no / law.population * (observed + 1.0)), half)
    peak = 0.0
    if sign < 0.0 and well.pull > 0.0:
        minority = metastable_minority(well.coupling * (law.population + 1.0), well.pull)
        peak = no - min(whole(minority * (observed + 1.0)), half)
    return Side(law, sign, observed - 2.0 * no, no - half, no, peak, 0.0)


@inline
def margin_at(side: Side, offset: float) -> float:
    return side.sign * side.law.whole.well.sign * (side.lead + 2.0 * offset)


@inline
def square_change(side: Side, start: float, offset: float) -> float:
    """Return the squared margin at an offset less that at ``start``."""
    return 4.0 * (offset - start) * (side.lead + (offset + start))


@inline
def _whole_level(side: Side, offset: float, log_weight: float) -> float:
    """Turn a log weight of all the votes into this side's `level`."""
    pull = side.law.whole.well.pull if side.sign < 0.0 else 0.0
    mirror = 2.0 * (pull * (side.lead + 2.0 * offset))
    return (
        log_weight - mirror - side.law.log_mass + side.tilt * square_change(side, side.peak, offset)
    )


@helper
def level(side: Side, offset: float, work: Workspace) -> float:
    """Return the log probability at an offset, as it is tilted."""
    law = side.law
    if law.observed < law.population:
        tilt = side.tilt * square_change(side, side.peak, offset)
        return see_part(law, margin_at(side, offset), work).log_pmf + tilt
    return _whole_level(side, offset, log_weight(law.whole.well, law.terms, offset))


@helper
def tilt_side(side: Side, tilt: float, work: Workspace) -> Side:
    """Tilt a law at zero field, and find its new peak by ternary search."""
    low, high = side.lowest, side.highest
    while low < high:
        third = whole((high - low) / 3.0)
        rise = level(side, high - third, work) - level(side, low + third, work)
        if rise + tilt * square_change(side, low + third, high - third) > 0.0:
            low += third + 1.0
        else:
            high -= third + 1.0
    return Side(side.law, side.sign, side.lead, side.lowest, side.highest, low, tilt)


@helper
def _locate_kink(side: Side) -> tuple[float, float]:
    """Return the offset at which the seen votes cancel the field, and the kink's width there.

    At that offset the unseen voters switch between their two modes, so the slope of the log
    probability jumps. The width is inf if the offset is not inside this side.
    """
    law, well = side.law, side.law.whole.well
    is_against_field = side.sign < 0.0 and well.pull > 0.0
    if not (is_against_field and law.observed < law.population and 0.0 < well.coupling < math.inf):
        return 0.0, math.inf
    unseen = find_well(law.whole.beta, law.population, 0.0, law.observed, 0.0)
    unseen_margin = unseen.margin + max(0.25 * find_window(unseen, depth_for(0.0)).high, 1.0)
    slope_jump = 4.0 * well.coupling * unseen_margin
    return 0.5 * (well.pull / well.coupling - side.lead), _FALL_PER_PANEL / slope_jump


@helper
def _march(
    side: Side,
    start: float,
    stop: float,
    direction: float,
    floor: float,
    nodes: Nodes,
    count: int,
    work: Workspace,
) -> tuple[int, float]:
    """Append panels from ``start`` to ``stop``, or down to ``floor``. Also return the next."""
    law = side.law
    on_lattice = law.observed < law.population
    short = 3.0 * POINTS if on_lattice else float(POINTS)
    yes, no = law.observed - side.highest + start, side.highest - start
    width = whole(5.0 * math.sqrt(yes * no / law.observed)) + 4.0
    here, may_widen = level(side, start, work), True
    kink, kink_width = _locate_kink(side)
    while True:
        left = direction * (stop - start) + 1.0
        # The chord test misses a kink near a panel's end, so panels shrink fourfold towards it.
        kink_distance = direction * (kink - start)
        graded_run = max(0.75 * kink_distance, -3.0 * kink_distance, kink_width, short)
        max_run = whole(graded_run) if graded_run < left else left
        run = min(width, max_run)
        end = level(side, start + direction * (run - 1.0), work)
        if run > 8.0:
            half = whole(0.5 * run)
            chord = here + (end - here) * half / (run - 1.0)
            bend = 2.0 * abs(level(side, start + direction * half, work) - chord)
            rough = max(abs(end - here) / _FALL_PER_PANEL, math.sqrt(bend / _BEND_PER_PANEL))
            if not rough < (1.1 if run > short else 4.0):
                width = max(whole(run / rough), 4.0) if rough < 1e300 else 4.0
                may_widen = False
                continue
            if rough < 0.5 and may_widen and run < max_run:
                width = whole(run * min(0.9 / rough, 64.0))
                continue
        first = min(start, start + direction * (run - 1.0))
        require_capacity(count + short + 1.0, CAPACITY)  # `cover_side` appends one more
        if run <= short:
            count = add_run(first, run, nodes, count)
        elif on_lattice:
            count = add_whole_panel(first, run, nodes, count, work.spare)
        else:
            count = add_panel(first, run, nodes, count)
        start += direction * run
        if run == left or not end > floor:
            return count, start
        here, may_widen = level(side, start, work), True
        width = 2.0 * run if run <= 8.0 else run


@helper
def _walk(
    side: Side,
    start: float,
    low: float,
    high: float,
    unit: float,
    cut: float,
    nodes: Nodes,
    count: int,
) -> tuple[int, float, bool]:
    """Put nodes on each margin about ``start``, which weighs ``unit``, after the first ``count``.

    Return the new count, the lowest offset, and whether `_MAX_WALK_STEPS` sufficed.
    """
    well = changed(side.law.whole.well, start, 0.0)
    yes, no, margin, coupling, field, pull, softness, sign, _ = well
    well = Well(yes, no, margin, coupling, side.sign * field, pull, softness, sign, 0.0)
    offset, weight = nodes
    offset[count], weight[count] = 0.0, 2.0
    upper_end = walk_one_way(well, 1.0, min(high - start, _MAX_WALK_STEPS), cut, nodes, count + 1)
    lower_end = walk_one_way(well, -1.0, min(start - low, _MAX_WALK_STEPS), cut, nodes, upper_end)
    for i in range(count, lower_end):
        offset[i], weight[i] = offset[i] + start, 0.5 * unit * weight[i]
    is_complete = max(upper_end - (count + 1), lower_end - upper_end) < _MAX_WALK_STEPS
    return lower_end, start - (lower_end - upper_end), is_complete


@spliced
def _calibrate(side: Side, offset: Floats, farthest: int, out: OutFloats, work: Workspace) -> None:
    """Let two exact levels fix the others' height, and take the rounding out of their slope."""
    for i in range(len(out)):
        out[i] += side.tilt * square_change(side, side.peak, offset[i])
    near = level(side, offset[0], work) - out[0]
    far = level(side, offset[farthest], work) - out[farthest]
    slope = (far - near) / (offset[farthest] - offset[0]) if farthest else 0.0
    for i in range(len(out)):
        out[i] += near + slope * (offset[i] - offset[0])


@helper
def fill_levels(side: Side, offset: Floats, count: int, out: OutFloats, work: Workspace) -> None:
    """Fill `level` at many offsets: in a vectorised pass, then singly where that is not exact."""
    law, well = side.law, side.law.whole.well
    is_whole = law.observed == law.population
    for i in range(count if is_whole else 0):
        out[i] = _whole_level(side, offset[i], smooth_log_weight(well, law.terms, offset[i]))
    done = 0
    while done < count and not is_whole:
        rest, found = offset[done:count], out[done:]
        filled, farthest = see_nearby(law, side.sign * well.sign, side.lead, rest, found, work)
        if filled:
            _calibrate(side, rest, farthest, found[:filled], work)
        for i in range(done, done if filled else min(done + FEWEST_NEARBY, count)):
            out[i] = level(side, offset[i], work)
        done += filled or FEWEST_NEARBY
    for i in range(count if is_whole else 0):
        if not is_smooth(well, offset[i]):
            out[i] = level(side, offset[i], work)


@helper
def cover(
    side: Side, low: float, high: float, order: float, nodes: Nodes, work: Workspace
) -> tuple[int, float]:
    """Fill ``nodes`` for a range of offsets. Return their count and the log of their unit."""
    if low > high:
        return 0, -math.inf
    peak = min(max(side.peak, low), high)
    at_peak = level(side, peak, work)
    at_low = level(side, low, work) if side.sign < 0.0 and low < peak else -math.inf
    top = max(at_peak, at_low)
    if top < -_TOO_FAR_TO_RESOLVE:
        return add_run(peak, 1.0, nodes, 0), top
    floor = top - depth_for(order)
    count, unvisited = 0, peak
    is_plain = side.law.observed == side.law.population and side.tilt == 0.0
    if is_plain and side.law.whole.well.no <= NARROW:
        cut, is_complete = exp(floor - top), True
        if at_peak > floor:
            unit = exp(at_peak - top)
            count, lowest, is_complete = _walk(side, peak, low, high, unit, cut, nodes, 0)
            unvisited = lowest - 1.0
        if is_complete and at_low > floor and low <= unvisited:
            unit = exp(at_low - top)
            count, _, is_complete = _walk(side, low, low, unvisited, unit, cut, nodes, count)
        if is_complete:
            return count, top
        # The main mode is narrow, but this range is wide: near the spinodal, or near a tie.
        count, unvisited = 0, peak
    if at_peak > floor:
        count, _ = _march(side, peak, high, 1.0, floor, nodes, count, work)
        unvisited = peak - 1.0
        if low < peak:
            count, unvisited = _march(side, unvisited, low, -1.0, floor, nodes, count, work)
    if at_low > floor and low <= unvisited:
        count, _ = _march(side, low, unvisited, 1.0, floor, nodes, count, work)
    levels, weight = work.spare.offset, nodes.weight
    fill_levels(side, nodes.offset, count, levels, work)
    for i in range(count):
        weight[i] *= exp(levels[i] - top)
    return count, top


@spliced
def cover_side(side: Side, order: float, nodes: Nodes, work: Workspace) -> tuple[int, float]:
    """`cover` a whole side, with half of a tie's weight."""
    count, top = cover(side, side.lowest, side.highest, order, nodes, work)
    if margin_at(side, side.lowest) == 0.0 and top > -math.inf:
        nodes.offset[count] = side.lowest
        nodes.weight[count] = -0.5 * exp(level(side, side.lowest, work) - top)
        count += 1
    return count, top


@helper
def log_total(nodes: Nodes, count: int, top: float) -> float:
    """Return the log probability of the range that `cover` has filled."""
    total = 0.0
    for i in range(count):
        total += nodes.weight[i]
    return top + math.log(total) if count else top
