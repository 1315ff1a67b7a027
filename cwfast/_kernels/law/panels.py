"""Sums over a run of consecutive margins, for summands with an edge or a kink.

The rule is Gauss-Legendre with its Euler-Maclaurin terms folded into the weights: it adds up any
polynomial of degree 31 over the run exactly, however long the run is.
"""

import math

import numpy as np
from numpy.polynomial import legendre

from cwfast._kernels.compile import Floats, helper
from cwfast._kernels.law.nodes import (
    CAPACITY,
    Nodes,
    depth_for,
    find_window,
    require_capacity,
    tilt_mirror,
    walk,
    weigh,
)
from cwfast._kernels.law.well import Well, expand, lowest_offset
from cwfast._kernels.numeric.elementary import whole

POINTS = 32
_TERMS = POINTS // 2
_STEPS_PER_PANEL = 7.0  # about four and a half standard deviations


def _rule() -> tuple[Floats, Floats]:
    """Return the points, and each one's weight per margin as a power series in (2/run)²."""
    highest = np.eye(POINTS + 1, dtype=np.longdouble)[-1]
    points, slope = legendre.leggauss(POINTS)[0].astype(np.longdouble), legendre.legder(highest)
    points -= legendre.legval(points, highest) / legendre.legval(points, slope)  # for the last bits
    weights = 2 / ((1 - points**2) * legendre.legval(points, slope) ** 2)
    sinh = [0.25**r / math.factorial(2 * r + 1) for r in range(_TERMS)]
    midpoint = [1.0]  # the series of (t/2)/sinh(t/2)
    for r in range(1, _TERMS):
        midpoint.append(-sum(sinh[k] * midpoint[r - k] for k in range(1, r + 1)))
    means = np.zeros((_TERMS, POINTS))  # of each Legendre polynomial over the run
    means[0, 0] = 1.0
    for r in range(1, _TERMS):
        k = 2 * r - 1
        for m in range(2 * r, POINTS, 2):
            means[r, m] = midpoint[r] * math.perm(m + k, 2 * k) / (2**k * math.factorial(k))
    lagrange = legendre.legvander(points, POINTS - 1) * (np.arange(POINTS) + 0.5)
    return points.astype(float), np.ascontiguousarray(means @ lagrange.T * weights, float)


_POINTS, _WEIGHT_SERIES = _rule()


@helper
def add_panel(first: float, run: float, nodes: Nodes, count: int) -> int:
    """Append the rule for ``run`` >= 32 offsets from ``first`` up."""
    offset, weight = nodes
    centre, spacing = first + 0.5 * (run - 1.0), (2.0 / run) ** 2
    at = np.uint64(count)  # unsigned, so that indexing needs no wraparound and vectorises
    for j in range(POINTS):
        total = 0.0
        for r in range(_TERMS):
            total = total * spacing + _WEIGHT_SERIES[_TERMS - 1 - r, j]
        offset[at + np.uint64(j)] = centre + 0.5 * run * _POINTS[j]
        weight[at + np.uint64(j)] = run * total
    return count + POINTS


@helper
def add_whole_panel(first: float, run: float, nodes: Nodes, count: int, spare: Nodes) -> int:
    """`add_panel` with its points moved onto the lattice, for a summand known only there."""
    add_panel(0.0, run, spare, 0)
    exact, exact_weight = spare
    offset, weight = nodes
    for j in range(_TERMS):
        point = max(whole(exact[j] + 0.5), offset[count + j - 1] + 1.0 if j else 0.0)
        offset[count + j], offset[count + POINTS - 1 - j] = point, run - 1.0 - point
    # Lagrange interpolation from the moved points back to the exact ones.
    scale, moved, total, product = 4.0 / run, offset[count:], weight[count:], exact_weight[POINTS:]
    for m in range(POINTS):
        point = moved[m]
        for i in range(POINTS):
            exact_weight[i] *= scale * (exact[i] - point) if i != m else 1.0
    for j in range(POINTS):
        total[j], product[j] = exact_weight[j], 1.0
    for i in range(POINTS):
        place, point, share = exact[i], moved[i], exact_weight[i] * (exact[i] - moved[i])
        for j in range(POINTS):
            total[j] += share / (place - moved[j]) if i != j else 0.0
            product[j] *= scale * (moved[j] - point) if i != j else 1.0
    for j in range(POINTS):
        total[j] /= product[j]
        moved[j] += first
    return count + POINTS


@helper
def add_run(first: float, run: float, nodes: Nodes, count: int) -> int:
    """Append every offset of a short run."""
    for j in range(int(run)):
        nodes.offset[count + j], nodes.weight[count + j] = first + j, 1.0
    return count + int(run)


@helper
def has_kink(well: Well, order: float) -> bool:
    """Tell whether `place_nodes` would stride across zero, where |S| is not smooth."""
    window = find_window(well, depth_for(order))
    return well.no > depth_for(order) and window.step > 0.0 and window.reaches_zero


@helper
def place_kinked_nodes(well: Well, order: float, nodes: Nodes) -> int:
    """`place_nodes` for odd powers of |S|, where `has_kink`."""
    window = find_window(well, depth_for(order))
    first = lowest_offset(well)
    length = whole(window.high - first) + 1.0
    panels = whole(length / (_STEPS_PER_PANEL * window.step) + 0.999)
    if length < POINTS * panels:
        count = walk(well, depth_for(order), nodes)
    else:
        require_capacity(POINTS * panels + 1.0, CAPACITY)
        count, run = 0, whole(length / panels)
        for panel in range(int(panels)):
            count = add_panel(first + panel * run, run, nodes, count)
        for i in range(count):
            nodes.weight[i] *= 2.0
        if well.yes + first == well.no - first:  # the panels counted the tie twice
            nodes.offset[count], nodes.weight[count] = first, -1.0
            count += 1
        weigh(well, expand(well), nodes, count)
    if well.pull > 0.0:
        tilt_mirror(well, nodes, count)
    return count
