"""Probabilities of single margins, of tails, and their inverse."""

import math
from typing import Any, NamedTuple

import numpy as np

from cwfast._kernels.compile import (
    Floats,
    OutFloatRows,
    OutFloats,
    at,
    helper,
    inline,
    put,
    range_kernel,
    spliced,
)
from cwfast._kernels.law.nodes import Nodes, new_nodes
from cwfast._kernels.law.ranges import cover, level, log_total, make_side, margin_at
from cwfast._kernels.law.seen import (
    Law,
    Workspace,
    by_kind_of_law,
    is_attainable,
    law_at,
    new_workspace,
    no_law,
    see,
)
from cwfast._kernels.law.well import STIFF_COUPLING, smooth_log_weight
from cwfast._kernels.numeric.bracket import MAX_STEPS, Bracket, advance, out_of_steps
from cwfast._kernels.numeric.elementary import LN2, STIRLING_FROM, log_add, whole

QUANTILE_SLACK = 2e-12


class LogTails(NamedTuple):
    below: Any  # ln P(S <= s)
    above: Any  # ln P(S > s)


def _log_pmf_cost(*args: Floats) -> float:
    beta, population, field, *_ = args
    is_one_law = beta.size == population.size == field.size == 1
    return by_kind_of_law(whole=5 if is_one_law else 200, subset=500)(*args)


@inline
def _smooth_log_pmfs(law: Law, margin: Floats, out: OutFloats) -> None:
    """Fill in the margins of one law that need no special care, and NaN for the others."""
    well, most = law.whole.well, law.population - 2.0 * STIRLING_FROM
    for i in range(len(out)):
        size = min(abs(margin[i]), most)
        offset = 0.5 * (size - well.margin)
        value = smooth_log_weight(well, law.terms, offset) - law.log_mass
        value -= 2.0 * (well.pull * size) if margin[i] * well.sign < 0.0 else 0.0
        regular = (size == abs(margin[i])) & (offset == np.floor(offset)) & (size == np.floor(size))
        out[i] = value if regular else math.nan


@helper
def _next_nan(values: OutFloats, i: int, stop: int) -> int:
    while i < stop and not math.isnan(values[np.uint64(i)]):
        i += 1
    return i


@range_kernel(_log_pmf_cost)
def log_pmfs(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    margin: Floats,
    out: OutFloatRows,
) -> None:
    work, law = new_workspace(), no_law()
    shared = len(beta) + len(population) + len(field) + len(observed) == 4 and len(margin) > 1
    smooth = shared and observed[0] == population[0]
    smooth = smooth and STIFF_COUPLING * population[0] <= beta[0] < 1e200
    i = start
    while i < stop:
        law = law_at(law, i, beta, population, field, observed, work.whole)
        if smooth and i == start:
            _smooth_log_pmfs(law, margin[start:stop], out[0, start:stop])
        if not smooth or math.isnan(out[0, i]):
            attainable = is_attainable(law, at(margin, i))
            out[0, i] = see(law, at(margin, i), work).log_pmf if attainable else -math.inf
        i = _next_nan(out[0], i + 1, stop) if smooth else i + 1


@inline
def _log_complement(value: float) -> float:
    return math.log1p(-math.exp(min(value, 0.0)))


@spliced
def tails(law: Law, margin: float, nodes: Nodes, work: Workspace) -> tuple[float, float]:
    """Return ln P(S <= margin) and ln P(S > margin) for any real margin.

    The votes are mirrored if need be, so that the field is not negative. The tail without the main
    peak is summed. The other is then large enough to be its complement.
    """
    if margin < -law.observed:
        return -math.inf, 0.0
    if margin >= law.observed:
        return 0.0, -math.inf
    margin = 2.0 * whole(0.5 * (np.floor(margin) + law.observed)) - law.observed
    is_mirrored = law.whole.well.sign < 0.0
    margin = -margin - 2.0 if is_mirrored else margin
    upper, lower = make_side(law, 1.0), make_side(law, -1.0)
    offset, is_above = 0.5 * (margin - upper.lead), margin >= upper.lead
    side, low, high, negative = upper, offset + 1.0, upper.highest, -math.inf
    if margin < 0.0:
        side, low = lower, -0.5 * (margin + upper.lead)
    elif not is_above:  # all the negative margins, and the others up to this one
        low, high = upper.lowest, offset
        tie = 1.0 if margin_at(upper, low) == 0.0 else 0.0
        if law.field == 0.0:
            negative = _log_complement(level(upper, low, work)) - LN2 if tie else -LN2
        else:
            count, top = cover(lower, low + tie, upper.highest, 0.0, nodes, work)
            negative = log_total(nodes, count, top)
    count, top = cover(side, low, high, 0.0, nodes, work)
    summed = log_add(negative, log_total(nodes, count, top))
    rest = _log_complement(summed)
    return (summed, rest) if is_above == is_mirrored else (rest, summed)


@range_kernel(by_kind_of_law(whole=1e3, subset=15e3), LogTails)
def log_tails(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    margin: Floats,
    out: OutFloatRows,
) -> None:
    nodes, work, law = new_nodes(), new_workspace(), no_law()
    for i in range(start, stop):
        law = law_at(law, i, beta, population, field, observed, work.whole)
        put(out, i, LogTails(*tails(law, at(margin, i), nodes, work)))


@inline
def tail_to_reach(q: float, is_above: bool) -> tuple[bool, float]:
    """Tell whether a quantile's nearer tail is the lower one, and what that tail must reach.

    ``q`` is the chance below the quantile, or above it. It is eased so that ppf(cdf(s)) is s.
    """
    below, above = (1.0 - q, q) if is_above else (q, 1.0 - q)
    rounding = 6e-17 if q > 0.5 else 0.0
    if q == 0.5 or below < above:
        return True, (below - rounding) * (1.0 - QUANTILE_SLACK)
    return False, above * (1.0 + QUANTILE_SLACK) + rounding


@spliced
def _quantile(law: Law, q: float, is_above: bool, nodes: Nodes, work: Workspace) -> float:
    """Find the least margin whose distribution function reaches ``q``, by Newton on a log tail."""
    observed, side = law.observed, make_side(law, 1.0)
    if q == 0.0 or q == 1.0:
        extreme = float(int(law.population) & 1) + law.population - observed
        most = min(observed, extreme) if law.whole.beta == -math.inf else observed
        return most if (q == 1.0) != is_above else -most
    if q == 0.5 and law.field == 0.0 and law.whole.beta < math.inf:
        return -float(int(observed) & 1)  # rounding hides the trough between two wells
    from_below, chance = tail_to_reach(q, is_above)
    target = math.log(chance)
    toward = law.whole.well.sign if law.field != 0.0 else -1.0 if from_below else 1.0
    state = Bracket(min(0.5 * (observed + toward * side.lead), observed - 1.0), -1.0, observed)
    for _ in range(MAX_STEPS):
        margin = 2.0 * state.x - observed
        below, above = tails(law, margin, nodes, work)
        tail = below if from_below else above
        surplus = tail - target if from_below else target - tail
        reached = surplus >= 0.0
        log_share = see(law, margin, work).log_pmf - tail  # of this margin beside the tail
        share = math.exp(log_share)
        before = math.log1p(-min(share, 0.5)) if from_below else -log_add(0.0, log_share)
        if reached and surplus + before * (1.0 - 1e-6) < 0.0:  # the margin before falls short
            return margin
        step = np.ceil(-surplus / (share if from_below else -before))
        step = min(step, -1.0) if reached else max(step, 1.0)
        x, low, high = advance(state, reached, step)
        state = Bracket(np.floor(x), low, high)
        if high - low <= 1.0:
            break
    else:
        out_of_steps()
    return 2.0 * state.high - observed


@range_kernel(by_kind_of_law(whole=5e3, subset=7e4))
def quantiles(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    q: Floats,
    is_above: bool,
    out: OutFloatRows,
) -> None:
    nodes, work, law = new_nodes(), new_workspace(), no_law()
    for i in range(start, stop):
        law = law_at(law, i, beta, population, field, observed, work.whole)
        out[0, i] = _quantile(law, at(q, i), is_above, nodes, work)
