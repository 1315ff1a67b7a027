"""The one law: the margin Σ of K of the N votes. All votes seen is the case K = N.

For K < N, Bayes' rule gives P(Σ = σ) = P(S = s)·P(Σ = σ | S = s) / P(S = s | Σ = σ) for any s.
At the most likely s none of the three is smaller than it need be, so nothing cancels.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from cwfast._kernels.compile import (
    Floats,
    allocator,
    at,
    inline,
    reduction,
    spliced,
    strict_inline,
)
from cwfast._kernels.law.nodes import Nodes, new_nodes, place_even_nodes, place_nodes
from cwfast._kernels.law.squares import Squares, log_mass, summarise
from cwfast._kernels.law.well import Expansion, Well, changed, expand, find_well, signed_log_weight
from cwfast._kernels.numeric.elementary import (
    HALF_LN_2PI,
    atanh_excess,
    determinant,
    exp,
    log,
    relative_entropy,
    stirling_error,
)

_HUGE_BETA = 1e300  # stands for ±inf among the unseen voters, where inf·0 would arise


class Law(NamedTuple):
    whole: Squares  # the law of all N votes
    terms: Expansion
    log_mass: float
    population: float
    field: float
    observed: float


class Workspace(NamedTuple):
    """Scratch space. ``whole`` holds the nodes of the last `make_law`."""

    whole: Nodes
    unseen: Nodes
    spare: Nodes


class Ballot(NamedTuple):
    """What one seen margin says about the whole group."""

    log_pmf: float
    shift: float  # E[S² | Σ] - E S²
    variance: float  # Var(S² | Σ)


def by_kind_of_law(whole: float, subset: float) -> Callable[..., float]:
    """Return the cost of a kernel of (β, N, h, K, ...), given those of the two kinds of law."""

    def cost(beta: Floats, population: Floats, field: Floats, observed: Floats, *_: Any) -> float:
        return subset if (observed < population).any() else whole

    return cost


@allocator
def new_workspace() -> Workspace:
    return Workspace(new_nodes(), new_nodes(), new_nodes())


@spliced
def make_law(beta: float, population: float, field: float, observed: float, nodes: Nodes) -> Law:
    well = find_well(beta, population, field, 0.0, 0.0)
    whole = summarise(beta, well, nodes, place_nodes(well, 6.0, nodes))
    return Law(whole, expand(well), log_mass(whole), population, field, observed)


@spliced
def first_law(
    i: int, beta: Floats, population: Floats, field: Floats, observed: Floats, nodes: Nodes
) -> Law:
    return make_law(at(beta, i), at(population, i), at(field, i), at(observed, i), nodes)


@inline
def no_law() -> Law:
    """Start a loop over `law_at`, so that the kernel holds one copy of `make_law`."""
    well = Well(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    whole = Squares(math.nan, well, 0, 0.0, 0.0, 0.0, 0.0)
    return Law(whole, Expansion(0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0.0, 0.0, 0.0, 0.0)


@spliced
def law_at(
    last: Law,
    i: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    nodes: Nodes,
) -> Law:
    """Return the law of element ``i``, which often shares its nodes with the one before."""
    b, n, h = at(beta, i), at(population, i), at(field, i)
    if b == last.whole.beta and n == last.population and h == last.field:
        return Law(last.whole, last.terms, last.log_mass, n, h, at(observed, i))
    return make_law(b, n, h, at(observed, i), nodes)


@strict_inline
def _factorial_rest(count: float) -> float:
    """Return ln count! - (count·ln count - count) - ½ ln(count + ½)."""
    if count == 0.0:
        return 0.5 * math.log(2.0)
    v = 1.0 / (4.0 * count + 1.0)
    return 2.0 * count * atanh_excess(v) - 0.5 * v + HALF_LN_2PI + stirling_error(count + 0.5)


@strict_inline
def _cell(count: float, expected: float, surplus: float) -> float:
    spread = relative_entropy(expected, surplus, count)[0] if count > 0.0 else expected
    return spread + _factorial_rest(count)


@strict_inline
def log_hypergeometric(seen_yes: float, seen_no: float, other_yes: float, other_no: float) -> float:
    """Return the log probability of a 2 × 2 table, given its row and column sums."""
    seen, other = seen_yes + seen_no, other_yes + other_no
    yes, no, total = seen_yes + other_yes, seen_no + other_no, seen + other
    surplus = determinant(seen_yes, seen_no, other_yes, other_no) / total
    cells = (
        _cell(seen_yes, seen * yes / total, surplus)
        + _cell(seen_no, seen * no / total, -surplus)
        + _cell(other_yes, other * yes / total, -surplus)
        + _cell(other_no, other * no / total, surplus)
    )
    sums = _factorial_rest(seen) + _factorial_rest(other) + _factorial_rest(yes)
    sums += _factorial_rest(no) - _factorial_rest(total)
    above = (seen + 0.5) * (other + 0.5) * (yes + 0.5) * (no + 0.5)
    below = (seen_yes + 0.5) * (seen_no + 0.5) * (other_yes + 0.5) * (other_no + 0.5)
    return sums - cells + 0.5 * log(above / (below * (total + 0.5)))


@strict_inline
def unseen_well(law: Law, margin: float) -> Well:
    beta = min(max(law.whole.beta, -_HUGE_BETA), _HUGE_BETA)
    well, whole = find_well(beta, law.population, law.field, law.observed, margin), law.whole.well
    moved = well.margin - whole.margin
    if well.no < 1e3 or abs(moved) >= 1e-3 * whole.margin or abs(well.coupling) > 1.0:
        return well
    # Rounding in a slope moves a peak by up to 1e-8 of its width. Let both peaks move as one.
    a, b = whole.yes + 0.5, whole.no + 0.5
    odds = determinant(well.yes + 0.5, well.no + 0.5, a, b) / ((well.no + 0.5) * a)
    change = 2.0 * (well.coupling * moved + (well.field - whole.field)) - math.log1p(odds)
    return changed(well, 0.0, law.terms.slope + change - expand(well).slope)


@reduction
def _mirrored_sums(
    well: Well, nodes: Nodes, mirror: Nodes, count: int
) -> tuple[float, float, float]:
    """Return the sums of 1, q and q² over both signs of the unseen margin; q = S² - anchor²."""
    lead = well.yes - well.no
    total = first = second = 0.0
    offset, weight = nodes
    for i in range(count):
        q = 4.0 * offset[i] * (well.margin + offset[i])
        mirrored_q = q - 4.0 * (lead + 2.0 * offset[i]) * (well.margin - lead)
        total += weight[i] + mirror.weight[i]
        first += weight[i] * q + mirror.weight[i] * mirrored_q
        second += weight[i] * q * q + mirror.weight[i] * mirrored_q * mirrored_q
    return 0.5 * total, 0.5 * first, 0.5 * second


@inline
def _place_mirror(well: Well, nodes: Nodes, mirror: Nodes, count: int) -> None:
    lead = well.yes - well.no
    offset, weight = nodes
    for i in range(count):
        mirror.weight[i] = weight[i] * exp(-2.0 * (well.pull * (lead + 2.0 * offset[i])))


@strict_inline
def see_part(law: Law, margin: float, work: Workspace) -> Ballot:
    """Sum over the unseen voters, for K < N."""
    well = unseen_well(law, margin)
    count = place_even_nodes(well, 4.0, work.unseen)
    _place_mirror(well, work.unseen, work.spare, count)
    total, first, second = _mirrored_sums(well, work.unseen, work.spare, count)
    seen_yes = 0.5 * (law.observed + well.sign * margin)
    value = signed_log_weight(law.whole.well, law.terms, well.sign * well.margin)
    value += log_hypergeometric(seen_yes, law.observed - seen_yes, well.yes, well.no)
    mean, lead = first / total, law.whole.well.margin
    shift = (well.margin - lead) * (well.margin + lead) + (mean - law.whole.shift)
    return Ballot(
        min(value + (log(total) - law.log_mass), 0.0), shift, second / total - mean * mean
    )


@strict_inline
def see_all(law: Law, margin: float) -> Ballot:
    """Look up a margin of all N votes."""
    well = law.whole.well
    shift = (margin - well.margin) * (margin + well.margin) - law.whole.shift
    return Ballot(signed_log_weight(well, law.terms, margin) - law.log_mass, shift, 0.0)


@spliced
def see(law: Law, margin: float, work: Workspace) -> Ballot:
    return see_all(law, margin) if law.observed == law.population else see_part(law, margin, work)


@inline
def is_attainable(law: Law, margin: float) -> bool:
    if not abs(margin) <= law.observed:
        return False
    yes = 0.5 * (law.observed + margin)
    return margin == float(int(margin)) and yes == float(int(yes))
