"""Set-up for exact draws of a margin: an alias table over the margins, or over an envelope.

A law with few likely margins gets a slot for each. A wider one is cut into bins, each with two
slots: the *floor*, which lies wholly under the law and is always accepted, and the thin *wedge*
above it, where a draw is tested against the law. Margins less likely than 2^-64 are left out.
"""

import math
from typing import Any

import numpy as np

from cwfast._kernels.compile import (
    Floats,
    OutFloatRows,
    OutFloats,
    OutIntRows,
    OutInts,
    OutWordRows,
    OutWords,
    RangeKernel,
    at,
    helper,
    inline,
    kernel,
)
from cwfast._kernels.law.nodes import NARROW, Nodes, depth_for, new_nodes, require_capacity, walk
from cwfast._kernels.law.ranges import Side, cover, fill_levels, make_side, tilt_side
from cwfast._kernels.law.seen import by_kind_of_law, make_law, new_workspace
from cwfast._kernels.law.well import Well, find_well
from cwfast._kernels.numeric.elementary import exp, whole
from cwfast._kernels.random.draws import Layout, bin_bounds
from cwfast._kernels.random.streams import U

_ORDER = 6.0  # its depth, 45, is that of 2^-64
_TIE = 1e-13  # a slot this close to full is full, so that rounding never reorders the table


@helper
def build_alias(weight: OutFloats, slots: int, stack: OutInts, table: OutWords) -> None:
    """Fill entries by Vose's method: a threshold in the high bits, an alias in the low ones."""
    total = 0.0
    for i in range(slots):
        total += weight[i]
    small, large, scale = 0, slots, slots / total
    for i in range(slots):
        weight[i] *= scale
        table[i] = U(i)
        if weight[i] < 1.0 - _TIE:
            stack[small] = i
            small += 1
        elif weight[i] > 1.0 + _TIE:
            large -= 1
            stack[large] = i
    high_bits = ~U(2 * slots - 1)  # the bit above the slot is the sign's
    while small > 0 and large < slots:
        light, heavy = stack[small - 1], stack[large]
        table[light] = ((U(np.int64(weight[light] * 2.0**63)) << U(1)) & high_bits) | U(heavy)
        weight[heavy] -= 1.0 - weight[light]
        large += weight[heavy] <= 1.0 + _TIE
        if weight[heavy] < 1.0 - _TIE:
            stack[small - 1] = heavy
        else:
            small -= 1


@helper
def bits_for(count: float) -> int:
    bits = 0
    while (1 << bits) < count:
        bits += 1
    return bits


@helper
def _likely_offsets(side: Side, nodes: Nodes, count: int) -> tuple[float, float]:
    """Return the first likely offset and how many there are, from the nodes that cover a side."""
    low, high = _extent(nodes, count, side.peak)
    spare = whole(0.01 * (high - low))  # a panel's nodes stop short of its ends
    low, high = max(np.floor(low) - spare, side.lowest), min(np.ceil(high) + spare, side.highest)
    return low, high - low + 1.0


@inline
def _extent(nodes: Nodes, count: int, peak: float) -> tuple[float, float]:
    low = high = peak
    for i in range(count):
        if abs(nodes.weight[i]) > math.exp(-depth_for(_ORDER) - 4.0):
            low, high = min(low, nodes.offset[i]), max(high, nodes.offset[i])
    return low, high


@inline
def _layout(
    well: Well, lead: float, low: float, span: float, peak: float, width_bits: int, may_skip: bool
) -> Layout:
    """``may_skip`` leaves out the side against the field where it is negligible."""
    first, used = lead + 2.0 * low, (int(span) - 1 >> width_bits) + 1
    is_one_sided = well.pull == 0.0 or (may_skip and 2.0 * well.pull * first >= depth_for(_ORDER))
    side_bits, sides = bits_for(used) + (width_bits > 0), 1 if is_one_sided else 2
    return Layout(
        int(first),
        width_bits,
        side_bits,
        sides,
        used,
        int(well.pull == 0.0),
        int(well.sign < 0.0),
        int(peak - low),
    )


@inline
def _count_slots(layout: Layout) -> int:
    return layout.sides << layout.side_bits


@helper
def _weigh_narrow(well: Well, nodes: Nodes, weight: OutFloats) -> Layout:
    """Fill a slot for each margin by a walk, which is the quickest set-up.

    If the layout has more slots than ``weight``, nothing is filled.
    """
    count = walk(well, depth_for(_ORDER), nodes)
    low, high = _extent(nodes, count, 0.0)
    layout = _layout(well, well.margin, low, high - low + 1.0, 0.0, 0, True)
    if _count_slots(layout) > len(weight):
        return layout
    weight[: _count_slots(layout)] = 0.0
    for i in range(count):
        if low <= nodes.offset[i] <= high:
            weight[int(nodes.offset[i] - low)] = nodes.weight[i]
    for i in range(layout.bins if layout.sides == 2 else 0):
        mirror = exp(-2.0 * (well.pull * (layout.first + 2 * i)))
        weight[(1 << layout.side_bits) + i] = weight[i] * mirror
    return layout


@helper
def _lay_out_any(
    side: Side, nodes: Nodes, count: int, longest: int, bins: int, offset: OutFloats
) -> tuple[Layout, int]:
    """Fill the offsets of the margins, or of the bins' edges. Return the layout and their count."""
    law = side.law
    low, span = _likely_offsets(side, nodes, count)
    width_bits = bits_for(span / bins) if span > longest else 0
    layout = _layout(
        law.whole.well, side.lead, low, span, side.peak, width_bits, law.observed == law.population
    )
    points = layout.bins + (width_bits > 0)
    for i in range(points):
        offset[i] = low + float(i << width_bits)
    return layout, points


@helper
def _weigh_side(layout: Layout, edges: OutFloats, top: float, shares: OutFloats) -> None:
    """Fill one side's slots from its log probabilities, which are lowered by ``top``."""
    from_tie = layout.first == 0
    for i in range(len(edges)):
        edges[i] -= top
    if layout.width_bits:
        for i in range(layout.bins):
            floor, ceiling = bin_bounds(edges, 0, layout.bins, i, from_tie)
            shares[2 * i], shares[2 * i + 1] = floor, ceiling - floor
    else:
        for i in range(layout.bins):
            shares[i] = exp(shares[i])
        shares[0] *= 0.5 if from_tie else 1.0  # a tie comes up with either sign
    for i in range(layout.bins << (layout.width_bits > 0), 1 << layout.side_bits):
        shares[i] = 0.0


@helper
def _store(
    layout: Layout, weight: OutFloats, stack: OutInts, table: OutWords, details: OutInts
) -> None:
    require_capacity(_count_slots(layout), len(table))
    build_alias(weight, _count_slots(layout), stack, table)
    for i in range(len(layout)):
        details[i] = layout[i]


@kernel
def plan_small_group(
    beta: float, population: float, field: float, table: OutWords, details: OutInts
) -> None:
    weight, stack = np.empty(len(table)), np.empty(len(table), np.int64)
    layout = _weigh_narrow(find_well(beta, population, field, 0.0, 0.0), new_nodes(), weight)
    _store(layout, weight, stack, table, details)


@kernel
def plan_any_laws(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    tilt: float,
    longest: int,
    bins: int,
    tables: OutWordRows,
    levels: OutFloatRows,
    details: OutIntRows,
) -> None:
    """Plan each law with a slot per margin if it has at most ``longest``, or else ``bins`` bins."""
    nodes, work = new_nodes(), new_workspace()
    weight, stack = np.empty(tables.shape[1]), np.empty(tables.shape[1], np.int64)
    offset = np.empty(max(longest, bins + 1))
    for g in range(start, stop):
        b, n, h, k = at(beta, g), at(population, g), at(field, g), at(observed, g)
        well = find_well(b, n, h, 0.0, 0.0)
        is_listed = k == n and well.no <= NARROW
        if is_listed:
            layout = _weigh_narrow(well, nodes, weight)
            # Just above β = 1 the likely margins reach a tie, and can outnumber the slots.
            is_listed = _count_slots(layout) <= len(weight)
        if not is_listed:
            side = make_side(make_law(b, n, h, k, work.whole), 1.0)
            side = tilt_side(side, tilt, work) if tilt != 0.0 else side
            count, top = cover(side, side.lowest, side.highest, _ORDER, nodes, work)
            layout, points = _lay_out_any(side, nodes, count, longest, bins, offset)
            for half in range(layout.sides):
                side = make_side(side.law, -1.0) if half else side
                shares = weight[half << layout.side_bits :]
                edges = (levels[g][half * points :] if layout.width_bits else shares)[:points]
                fill_levels(side, offset, points, edges, work)
                _weigh_side(layout, edges, top, shares)
        _store(layout, weight, stack, tables[g], details[g])


def _make_plans(start: int, stop: int, *args: Any) -> None:
    """Spare the commonest first call the general kernel, which is the slowest of all to compile."""
    beta, population, field, observed, *_, tables, _, details = args
    if stop == 1 and observed[0] == population[0] <= 2.0 * NARROW:
        plan_small_group(beta[0], population[0], field[0], tables[0], details[0])
    else:
        plan_any_laws(start, stop, *args)


make_plans: RangeKernel[None] = RangeKernel(
    _make_plans, by_kind_of_law(whole=3e3, subset=5e5), None
)
