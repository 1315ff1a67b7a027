"""Moments of the margin of all the votes, and the summaries that come with E S²."""

import math
from typing import Any, NamedTuple

from cwfast._kernels.compile import (
    Floats,
    OutFloatRows,
    at,
    helper,
    inline,
    put,
    range_kernel,
    reduction,
    spliced,
    strict_inline,
)
from cwfast._kernels.law.nodes import (
    Nodes,
    largest_offset,
    new_nodes,
    place_even_nodes,
    place_nodes,
)
from cwfast._kernels.law.panels import has_kink, place_kinked_nodes
from cwfast._kernels.law.squares import information, log_partition, mean_square, squares
from cwfast._kernels.law.well import Well, find_well
from cwfast._kernels.numeric.elementary import exp, tanh

MEAN_SQUARE, INFORMATION, LOG_PARTITION = range(3)


@range_kernel(200)
def summaries(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    what: int,
    out: OutFloatRows,
) -> None:
    nodes = new_nodes()
    for i in range(start, stop):
        law = squares(at(beta, i), at(population, i), at(field, i), nodes)
        if what == MEAN_SQUARE:
            out[0, i] = mean_square(law)
        elif what == INFORMATION:
            out[0, i] = information(law)
        else:
            out[0, i] = log_partition(law)


class SquareSummary(NamedTuple):
    """All the `summaries`, for a table."""

    mean_square: Any
    information: Any
    log_partition: Any


@range_kernel(300, SquareSummary)
def square_summaries(
    start: int, stop: int, beta: Floats, population: Floats, field: Floats, out: OutFloatRows
) -> None:
    nodes = new_nodes()
    for i in range(start, stop):
        law = squares(at(beta, i), at(population, i), at(field, i), nodes)
        put(out, i, SquareSummary(mean_square(law), information(law), log_partition(law)))


@reduction
def _spread(well: Well, nodes: Nodes, count: int) -> tuple[float, float, float]:
    """Return E S less the anchor, Var S and E[N² - S²]. Nothing large cancels."""
    total = first = second = shortfall = 0.0
    offset, weight = nodes
    for i in range(count):
        near, far = 2.0 * offset[i], -2.0 * (well.margin + offset[i])
        mirror = weight[i] * exp(-well.pull * (near - far))
        total += weight[i] + mirror
        first += weight[i] * near + mirror * far
        second += weight[i] * near * near + mirror * far * far
        shortfall += (weight[i] + mirror) * (well.yes + offset[i]) * (well.no - offset[i])
    return first / total, second / total - (first / total) ** 2, 4.0 * shortfall / total


class AnchoredMoments(NamedTuple):
    """E S is ``anchor`` + ``shift``. Their sum would round away the difference of two means."""

    anchor: Any
    shift: Any
    variance: Any  # of Σ


@spliced
def _compute_anchored_moments(
    beta: float, n: float, field: float, k: float, nodes: Nodes
) -> AnchoredMoments:
    """Var Σ is that of its mean given S, plus the mean of the hypergeometric variance."""
    well = find_well(beta, n, field, 0.0, 0.0)
    shift, variance, shortfall = _spread(well, nodes, place_even_nodes(well, 6.0, nodes))
    variance = (k * k * variance + k * (n - k) / max(n - 1.0, 1.0) * shortfall) / (n * n)
    sign = well.sign if field != 0.0 else 0.0
    return AnchoredMoments(sign * well.margin, sign * shift, variance)


@range_kernel(300, AnchoredMoments)
def compute_anchored_moments(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    out: OutFloatRows,
) -> None:
    nodes = new_nodes()
    for i in range(start, stop):
        b, n, h, k = at(beta, i), at(population, i), at(field, i), at(observed, i)
        put(out, i, _compute_anchored_moments(b, n, h, k, nodes))


@range_kernel(300)
def variances(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    out: OutFloatRows,
) -> None:
    """Fill Var Σ."""
    nodes = new_nodes()
    for i in range(start, stop):
        b, n, h, k = at(beta, i), at(population, i), at(field, i), at(observed, i)
        out[0, i] = _compute_anchored_moments(b, n, h, k, nodes).variance


@reduction
def total_weight(nodes: Nodes, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += nodes.weight[i]
    return total


@inline
def keep_odd_part(well: Well, nodes: Nodes, count: int) -> None:
    """Turn the sum of the weights of s and -s into their difference, for sums of odd functions."""
    offset, weight = nodes
    for i in range(count):
        weight[i] *= well.sign * tanh(well.pull * (well.yes - well.no + 2.0 * offset[i]))


@helper
def raise_margins(lead: float, unit: float, order: int, nodes: Nodes, count: int) -> None:
    """Multiply each weight by (margin/unit)^order. The unit keeps high orders in range."""
    offset, weight = nodes
    inverse = 1.0 / unit
    for _ in range(order):
        for i in range(count):
            weight[i] *= (lead + 2.0 * offset[i]) * inverse


@inline
def rescale(mean: float, unit: float, order: int, as_log: bool) -> float:
    """Return mean·unit^order, or its logarithm."""
    if as_log:
        return math.log(mean) + order * math.log(unit)
    for _ in range(order):
        mean *= unit
    return mean


@strict_inline
def place_for_order(well: Well, order: int, absolute: bool, nodes: Nodes) -> int:
    depth = order + 2.0
    if absolute and order & 1 and has_kink(well, depth):
        return place_kinked_nodes(well, depth, nodes)
    return place_nodes(well, depth, nodes)


@range_kernel(300)
def moments(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    order: int,
    absolute: bool,
    as_log: bool,
    out: OutFloatRows,
) -> None:
    nodes = new_nodes()
    for i in range(start, stop):
        well = find_well(at(beta, i), at(population, i), at(field, i), 0.0, 0.0)
        count = place_for_order(well, order, absolute, nodes)
        total = total_weight(nodes, count)
        if order & 1 and not absolute:
            keep_odd_part(well, nodes, count)
        top = max(largest_offset(nodes, count), largest_offset(nodes, max(count - 1, 1)))
        unit = max(well.margin + 2.0 * top, 1.0)
        raise_margins(well.margin, unit, order, nodes, count)
        out[0, i] = rescale(total_weight(nodes, count) / total, unit, order, as_log)
