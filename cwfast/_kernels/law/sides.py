"""The law of a margin given that it is positive, or negative, however unlikely that is."""

import math
from typing import Any, NamedTuple

from cwfast._kernels.compile import Floats, OutFloatRows, helper, put, range_kernel
from cwfast._kernels.law.nodes import Nodes, new_nodes
from cwfast._kernels.law.ranges import cover, fill_levels, level, make_side, margin_at
from cwfast._kernels.law.seen import Law, Workspace, by_kind_of_law, first_law, new_workspace


class SideSummary(NamedTuple):
    """Means and variances are given the side."""

    log_yes: Any  # ln P(S > 0)
    yes_mean: Any
    yes_variance: Any
    log_no: Any  # ln P(S < 0)
    no_mean: Any
    no_variance: Any
    log_tied: Any
    yes_peak: Any  # a likeliest margin on that side
    no_peak: Any
    yes_shift: Any  # the mean less that margin, without the rounding of the mean
    no_shift: Any
    entropy: Any  # of the whole law, if it was asked for


class _Outcome(NamedTuple):
    log_chance: float
    mean: float
    variance: float
    peak: float
    shift: float
    entropy: float
    log_tied: float


@helper
def _outcome(law: Law, sign: float, with_entropy: bool, nodes: Nodes, work: Workspace) -> _Outcome:
    side = make_side(law, sign * law.whole.well.sign)
    can_tie = margin_at(side, side.lowest) == 0.0
    log_tied = level(side, side.lowest, work) if can_tie else -math.inf
    count, top = cover(side, side.lowest + can_tie, side.highest, 4.0, nodes, work)
    peak = margin_at(side, side.peak)
    if top == -math.inf:
        return _Outcome(top, 0.0, 0.0, peak, -peak, 0.0, log_tied)
    offset, weight = nodes
    total = first = second = surprise = 0.0
    for i in range(count):
        total += weight[i]
        first += weight[i] * (offset[i] - offset[0])
    shift = first / total
    for i in range(count):
        second += weight[i] * ((offset[i] - offset[0]) - shift) ** 2
    if with_entropy:
        levels = work.spare.offset
        fill_levels(side, offset, count, levels, work)
        for i in range(count):
            if weight[i] != 0.0:
                surprise -= weight[i] * levels[i]
    mean, entropy = margin_at(side, offset[0] + shift), math.exp(top) * surprise
    variance = 4.0 * second / total
    peak_shift = 2.0 * sign * ((offset[0] - side.peak) + shift)
    return _Outcome(top + math.log(total), mean, variance, peak, peak_shift, entropy, log_tied)


@range_kernel(by_kind_of_law(whole=3e3, subset=1e5), SideSummary)
def side_summaries(
    start: int,
    stop: int,
    beta: Floats,
    population: Floats,
    field: Floats,
    observed: Floats,
    with_entropy: bool,
    out: OutFloatRows,
) -> None:
    nodes, work = new_nodes(), new_workspace()
    for i in range(start, stop):
        law = first_law(i, beta, population, field, observed, work.whole)
        yes = _outcome(law, 1.0, with_entropy, nodes, work)
        no = _outcome(law, -1.0, with_entropy, nodes, work)
        tied = yes.log_tied
        entropy = yes.entropy + no.entropy - (math.exp(tied) * tied if tied > -math.inf else 0.0)
        found = SideSummary(
            yes.log_chance,
            yes.mean,
            yes.variance,
            no.log_chance,
            no.mean,
            no.variance,
            tied,
            yes.peak,
            no.peak,
            yes.shift,
            no.shift,
            entropy,
        )
        put(out, i, found)
