"""Correlations E X1…Xk, and the moments of a subset that follow from them.

Given the margin, a correlation is a Krawtchouk polynomial. Its mean cancels for small β, where the
correlation is of order β^(k/2). There the k voters are summed out instead, in the field that the
others exert on them, and the powers of β come out in closed form.
"""

import math

import numpy as np

from cwfast._kernels.compile import (
    Floats,
    OutFloatRows,
    OutFloats,
    at,
    helper,
    inline,
    range_kernel,
)
from cwfast._kernels.law.moments import keep_odd_part, total_weight
from cwfast._kernels.law.nodes import Nodes, new_nodes, place_nodes
from cwfast._kernels.law.well import find_well
from cwfast._kernels.numeric.elementary import expm1, tanh

MAX_ORDER = 20
MAX_SUBSET_ORDER = 8  # up to here `subset_moments` loses three digits at most


@inline
def _given_margin(margin: float, population: float, order: int, out: OutFloats) -> None:
    """Fill E[X1…Xj | S] for j up to ``order``, through symmetric sums, which are integers."""
    before, current, subsets = 0.0, 1.0, 1.0
    out[0] = 1.0
    for j in range(order):
        before, current = current, (margin * current - (population - j + 1.0) * before) / (j + 1.0)
        subsets = subsets * (population - j) / (j + 1.0)
        out[j + 1] = current / subsets


@helper
def _place_signed(
    beta: float, population: float, field: float, order: int, nodes: Nodes
) -> tuple[float, int]:
    """Fill ``nodes`` with probabilities for a function of S with the parity of ``order``."""
    well = find_well(beta, population, field, 0.0, 0.0)
    count = place_nodes(well, order + 2.0, nodes)
    scale = 1.0 / total_weight(nodes, count)
    for i in range(count):
        nodes.weight[i] *= scale
    if order & 1:
        keep_odd_part(well, nodes, count)
    return well.margin, count


@helper
def _by_margin(
    beta: float, population: float, field: float, order: int, nodes: Nodes, table: OutFloats
) -> float:
    lead, count = _place_signed(beta, population, field, order, nodes)
    total = 0.0
    for i in range(count):
        _given_margin(lead + 2.0 * nodes.offset[i], population, order, table)
        total += nodes.weight[i] * table[order]
    return total


@helper
def _heat_series(coupling: float, order: int, out: OutFloats, term: OutFloats) -> None:
    """Fill c with exp(½·coupling·∂²) sinh^k ∝ Σ ±c[j] sinh^(k-2j), the sign being coupling^j's.

    ∂² takes sinh^n to n² sinh^n + n(n-1) sinh^(n-2). Shifting its diagonal leaves a series of
    positive terms.
    """
    last, rate = order // 2, 0.5 * abs(coupling)
    for j in range(last + 1):
        out[j] = term[j] = 0.0 if j else 1.0
    for step in range(1, last + 20 + int(3.0 * rate * order * order)):
        for j in range(last, -1, -1):
            n = order - 2 * j
            diagonal = n * n if coupling > 0.0 else order * order - n * n
            inflow = (n + 2) * (n + 1) * term[j - 1] if j else 0.0
            term[j] = rate / step * (diagonal * term[j] + inflow)
            out[j] += term[j]


@inline
def _parity_parts(
    series: OutFloats, order: int, twist: float, even: float, odd: float
) -> tuple[float, float]:
    """Return the parts of Σ series[j]·twist^j·(even + odd)^(order-2j), by parity in ``odd``."""
    square_even, square_odd = even * even + odd * odd, 2.0 * even * odd
    a, b, power = series[0], 0.0, 1.0
    for j in range(1, order // 2 + 1):
        power *= twist
        a, b = (
            a * square_even + b * square_odd + series[j] * power,
            a * square_odd + b * square_even,
        )
    return (a * even + b * odd, a * odd + b * even) if order & 1 else (a, b)


@helper
def _by_cavity(
    beta: float, population: float, field: float, order: int, nodes: Nodes, table: Nodes
) -> float:
    well = find_well(beta, population, field, float(order), 0.0)
    count = place_nodes(well, 2.0 * order + 2.0, nodes)
    series, term = table
    _heat_series(well.coupling, order, series, term)
    bias = tanh(well.pull)
    twist = math.copysign(1.0 / math.cosh(well.pull) ** 2, beta)
    product = total = 0.0
    for i in range(count):
        others = well.margin + 2.0 * nodes.offset[i]
        growth = expm1(well.coupling * others)
        sinh = 0.5 * (growth + growth / (1.0 + growth))
        cosh, lean = 1.0 + growth - sinh, tanh(well.pull * others)
        even, odd = _parity_parts(series, order, twist, cosh * bias, sinh)
        product += nodes.weight[i] * (even + lean * odd)
        even, odd = _parity_parts(series, order, -twist, cosh, sinh * bias)
        total += nodes.weight[i] * (even + lean * odd)
    return product / total * (well.sign if order & 1 else 1.0)


@range_kernel(800)
def correlations(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    order: int,
    out: OutFloatRows,
) -> None:
    nodes, table = new_nodes(), Nodes(np.empty(MAX_ORDER + 1), np.empty(MAX_ORDER + 1))
    for i in range(start, stop):
        b, n, h = at(beta, i), at(population, i), at(field, i)
        if abs(b) < 1.0:
            out[0, i] = _by_cavity(b, n, h, order, nodes, table)
        else:
            out[0, i] = _by_margin(b, n, h, order, nodes, table.weight)


@helper
def _subset_power(
    margin: float, population: float, observed: float, order: int, table: OutFloats
) -> float:
    """Return E[Σ^order | S], through the smaller of the seen and the unseen part.

    Multiplying by a part's margin takes its j-vote correlation to those of j + 1 and j - 1 votes.
    """
    by_unseen = observed > 0.7 * population
    size = population - observed if by_unseen else observed
    base, sign = (margin, -1.0) if by_unseen else (0.0, 1.0)
    for j in range(order + 1):
        table[j] = 0.0
    _given_margin(margin, population, int(min(size, order)), table)
    for remaining in range(order, 0, -1):
        before = 0.0
        for j in range(remaining):
            product = (size - j) * table[j + 1] + j * before
            before = table[j]
            table[j] = base * before + sign * product
    return table[0]


@range_kernel(1e3)
def subset_moments(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    order: int,
    out: OutFloatRows,
) -> None:
    """Fill E Σ^order, for orders up to `MAX_ORDER`."""
    nodes, table = new_nodes(), np.empty(MAX_ORDER + 1)
    for i in range(start, stop):
        size = at(population, i)
        lead, count = _place_signed(at(beta, i), size, at(field, i), order, nodes)
        total = 0.0
        for j in range(count):
            margin = lead + 2.0 * nodes.offset[j]
            total += nodes.weight[j] * _subset_power(margin, size, at(observed, i), order, table)
        out[0, i] = total
