"""The summation core: a few dozen weighted nodes that stand for the whole law of |S|.

A narrow law is walked margin by margin. In a wide one the weight is so smooth that an evenly
spaced grid gives the same sum as the full lattice, to rounding error (Poisson summation).
"""

import math
from typing import NamedTuple

from cwfast._kernels.compile import (
    OutFloats,
    aligned,
    allocator,
    helper,
    inline,
    spliced,
    strict_inline,
)
from cwfast._kernels.law.well import (
    Expansion,
    Well,
    expand,
    log_gain,
    lowest_offset,
    smooth_log_weight,
)
from cwfast._kernels.numeric.elementary import as_float, exp, expm1, whole

CAPACITY = 4096
NARROW = 600.0  # a minority up to this has so few likely margins that a walk is quickest
_VECTOR = 8.0  # node counts are multiples of this, so that no loop has a scalar remainder


class Nodes(NamedTuple):
    """Scratch space. Weights are relative to the anchor's, with both signs of S added up."""

    offset: OutFloats
    weight: OutFloats


class Window(NamedTuple):
    """The offsets that matter, and the largest step that resolves them (0: only a walk does)."""

    low: float
    high: float
    step: float
    reaches_zero: bool


@allocator
def new_nodes() -> Nodes:
    return Nodes(aligned(CAPACITY), aligned(CAPACITY))


@inline
def require_capacity(required_count: float, capacity: int) -> None:
    """Raise before a write past a buffer. No valid parameters reach this error."""
    if not required_count <= capacity:
        raise ArithmeticError("a sum needs more nodes than its buffer holds; please report this")


@inline
def depth_for(order: float) -> float:
    """Return how far the log weight must fall before moments of this order stop changing."""
    return 36.0 + 1.5 * order


@strict_inline
def find_window(well: Well, depth: float) -> Window:
    """Size the grid from the Taylor series -(c2 d² + c3 d³ + c4 d⁴) of the log weight."""
    a, b = well.yes + 0.5, well.no + 0.5
    lead = a - b
    over_a, over_b = 1.0 / a, 1.0 / b
    c2 = max(0.5 * lead * lead * over_a * over_b / (a + b) - 2.0 * well.softness, 1e-300)
    c3 = (over_b * over_b - over_a * over_a) * (1.0 / 6.0)
    c4 = (over_a**3 + over_b**3) * (1.0 / 12.0)

    # Shifting the Fourier integral by i·t bounds the aliasing by exp(c2 t² + 8 c4 t⁴ - 2πt/step).
    t2 = 2.0 * depth / (c2 + math.sqrt(c2 * c2 + 96.0 * c4 * depth))
    quartic = 8.0 * c4 * t2 * (1.0 + 4.0 * t2 * over_a * over_b)  # with room for the next term
    step = 2.0 * math.pi * math.sqrt(t2) / (depth + t2 * (c2 + quartic))
    # The entropy's series from the anchor to unanimity; 0.23 is fitted to stand for its tail.
    fall_to_unanimity = b * (
        1.0 + b * (0.5 * over_a * (1.0 - 0.23 * b * over_a) - 2 * well.coupling)
    )
    if not (step > 1.5 and fall_to_unanimity > depth):
        step = 0.0

    high = math.sqrt(2.0 * depth / (c2 + math.sqrt(c2 * c2 + 4.0 * c4 * depth)))
    gaussian = math.sqrt(depth / c2)
    low = -0.5 * lead
    # The lead of the nearest quartic well; 0.45 is fitted to the entropy's terms past the fourth.
    reach = lead * (1.0 - 0.45 * (lead / (a + b)) ** 2)
    if reach > 4.0 * gaussian:
        # Exact for a quartic double well, plus the skew that nearby unanimity adds.
        double_well = 2.0 / (1.0 + math.sqrt(1.0 - 4.0 * gaussian / reach))
        low = max(low, -gaussian * (double_well + gaussian * max(0.5 * c3 / c2 - 1.0 / reach, 0.0)))
    return Window(low, min(high, b - 1.0), step, low == -0.5 * lead)


@helper
def walk_one_way(
    well: Well, direction: float, steps: float, cut: float, nodes: Nodes, count: int
) -> int:
    """Append neighbours of the anchor until they are negligible beside the first of them."""
    giving, taking = (well.no, well.yes) if direction > 0.0 else (well.yes, well.no)
    first, rate = log_gain(well, direction), 4.0 * well.coupling
    gain, growth = exp(first), expm1(rate)  # the rounding in exp(rate) would compound
    weight, offset = 2.0, 0.0
    floor = cut * min(gain * giving / (taking + 1.0), 1.0)
    if well.margin + direction == 0.0:  # the first neighbour has the anchor's S²: go by the second
        floor *= min(exp(first + rate), 1.0)
    for _ in range(min(int(steps), CAPACITY - count)):
        taking += 1.0
        weight *= gain * giving / taking
        if not weight > floor:
            break
        giving -= 1.0
        offset += direction
        nodes.offset[count], nodes.weight[count] = offset, weight
        if rate > -1.0:
            gain += growth * gain
        else:
            gain = math.exp(first + rate * abs(offset))
        count += 1
    require_capacity(count + 1, CAPACITY)  # a full buffer may have ended the loop early
    return count


@strict_inline
def walk(well: Well, depth: float, nodes: Nodes) -> int:
    """Put a node on every margin that matters, the anchor first."""
    nodes.offset[0], nodes.weight[0] = 0.0, 2.0
    cut, lowest = exp(-depth), lowest_offset(well)
    count = walk_one_way(well, -1.0, -lowest, cut, nodes, 1)
    if well.yes + nodes.offset[count - 1] == well.no - nodes.offset[count - 1]:
        nodes.weight[count - 1] *= 0.5  # a tie is its own mirror image
    return walk_one_way(well, 1.0, well.no, cut, nodes, count)


@inline
def weigh(well: Well, terms: Expansion, nodes: Nodes, count: int) -> None:
    """Multiply quadrature weights by the law's."""
    offset, weight = nodes
    for i in range(count):
        weight[i] *= exp(smooth_log_weight(well, terms, offset[i]))


@helper
def _stride(well: Well, window: Window, nodes: Nodes) -> int:
    """Put nodes on a midpoint grid. From zero, it continues evenly into its mirror image."""
    span = window.high - window.low
    count = _VECTOR * whole(span / (_VECTOR * window.step) + 0.999)
    require_capacity(count, CAPACITY)
    step = span / count
    offset, weight = nodes
    for i in range(int(count)):
        offset[i], weight[i] = window.low + (as_float(i) + 0.5) * step, 2.0 * step
    weigh(well, expand(well), nodes, int(count))
    return int(count)


@helper
def tilt_mirror(well: Well, nodes: Nodes, count: int) -> None:
    """Lower the negative margins' half of each weight, which a field makes the less likely."""
    lead = well.yes - well.no
    offset, weight = nodes
    for i in range(count):
        weight[i] *= 0.5 + 0.5 * exp(-2.0 * (well.pull * (lead + 2.0 * offset[i])))


@strict_inline
def place_even_nodes(well: Well, order: float, nodes: Nodes) -> int:
    """`place_nodes`, as if each negative margin were as likely as its mirror image."""
    depth = depth_for(order)
    if well.no > depth:
        window = find_window(well, depth)
        if window.step > 0.0:
            return _stride(well, window, nodes)
    return walk(well, depth, nodes)


@spliced
def place_nodes(well: Well, order: float, nodes: Nodes) -> int:
    """Fill ``nodes`` for sums of smooth even functions of S, and return how many there are."""
    count = place_even_nodes(well, order, nodes)
    if well.pull > 0.0:
        tilt_mirror(well, nodes, count)
    return count


@inline
def largest_offset(nodes: Nodes, count: int) -> float:
    return max(nodes.offset[count - 1], 0.0)
