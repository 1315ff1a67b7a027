"""From a replicate's totals to its estimate, and to whether its interval holds a given β.

The smooth functions of T that this needs are tabulated; see `curves`. An interval's ends are never
found: it is enough to cut the deviance at that β.
"""

import math
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import (
    Floats,
    IntRows,
    OutFloatCube,
    OutFloatRows,
    OutFloats,
    helper,
    inline,
    kernel,
)
from cwfast._kernels.inference.cuts import Cuts, allowed_deviance
from cwfast._kernels.inference.mean_square import TIE, LargeNForm, banded_estimate
from cwfast._kernels.random.replicates import OFFSET, PLAN, SIZE, SampleTotals
from cwfast._kernels.study.curves import (
    MATCHED,
    SLOPE,
    VARIANCE,
    CurvePoint,
    CurveTable,
    locate_point,
    read_curve,
)
from cwfast._kernels.study.tallies import COVERED, REJECTED, set_centre, tally

# The interval holds ``beta`` if that for T meets the range between two of the roots.
TARGET = np.dtype(
    [("beta", "f8"), ("least", "i8"), ("greatest", "i8"), ("is_reachable", "?")], align=True
)
# One method in one cell.
RULE = np.dtype(
    [
        *((name, "f8") for name in ("observed", "ballots", "least_excess")),
        *((name, "f8") for name in (*Cuts._fields, *LargeNForm._fields)),
        ("is_banded", "?"),
        ("has_null", "?"),
        ("truth", TARGET),
        ("null", TARGET),
    ],
    align=True,
)
RuleRows = Annotated[NDArray[np.void], numba.from_dtype(RULE)[:, ::1]]


class Assessor(NamedTuple):
    """All that some cells need, beside their draws."""

    is_wald: bool
    rules: RuleRows  # (cells, methods)
    exact: CurveTable
    surrogate: CurveTable  # that of a whole group of K voters; see `profiles.matching`


class Assessed(NamedTuple):
    """One method on one replicate."""

    estimate: float
    point: CurvePoint  # in the surrogate's curves
    scale: float  # of a squared error or a squared root, that makes it the deviance
    cut: float


@inline
def _compute_rise(above: float, least_excess: float) -> float:
    return above - least_excess if above > least_excess * (1.0 + TIE) else 0.0


@inline
def assess_replicate(
    above: float, below: float, spread: float, cell: int, rule: Any, assessor: Assessor
) -> Assessed:
    """Apply ``rule`` to a replicate's entries of `SampleTotals`."""
    observed, ballots, exact = rule["observed"], rule["ballots"], assessor.exact
    surplus = above - (observed - float(int(observed) & 1))
    point = locate_point(exact, cell, _compute_rise(above, rule["least_excess"]), below)
    variance = read_curve(exact, VARIANCE, point)
    at_bound = above <= 0.0 or below <= 0.0
    if rule["is_banded"]:
        form = LargeNForm(rule["share"], rule["offset"], rule["high_edge"], rule["low_edge"])
        estimate, derivative = banded_estimate(above, below, surplus, observed, form)
    else:
        estimate, derivative = read_curve(exact, MATCHED, point) if surplus else 0.0, 1.0
    scale, dispersion = ballots, 0.0
    if assessor.is_wald and not math.isfinite(estimate):
        scale = math.nan
    elif assessor.is_wald:
        slope = 1.0 / derivative if rule["is_banded"] else read_curve(exact, SLOPE, point)
        scale *= slope * slope / variance
    else:
        point = locate_point(assessor.surrogate, cell, above, below)
        if not at_bound:
            scale *= read_curve(assessor.surrogate, VARIANCE, point) / variance
            dispersion = spread / (max(ballots - 1.0, 1.0) * variance)
    cuts = Cuts(rule["plain"], rule["at_bound"], rule["student"])
    return Assessed(estimate, point, scale, allowed_deviance(cuts, dispersion, at_bound))


@inline
def _compute_deviance(assessed: Assessed, target: Any, assessor: Assessor) -> float:
    if assessor.is_wald:
        error = assessed.estimate - target["beta"]
        return assessed.scale * error * error if error else 0.0
    if not target["is_reachable"]:
        return math.inf
    root = read_curve(assessor.surrogate, target["greatest"], assessed.point)
    if root < 0.0 and target["least"] != target["greatest"]:
        root = min(read_curve(assessor.surrogate, target["least"], assessed.point), 0.0)
    return assessed.scale * root * root


@inline
def tally_replicate(
    assessed: Assessed, rule: Any, assessor: Assessor, centre: float, out: OutFloats
) -> None:
    tally(assessed.estimate, centre, out)
    out[COVERED] += _compute_deviance(assessed, rule["truth"], assessor) <= assessed.cut
    if rule["has_null"]:
        out[REJECTED] += _compute_deviance(assessed, rule["null"], assessor) > assessed.cut


@kernel
def find_odds_ranges(
    segments: IntRows, totals: SampleTotals, least_excess: Floats, out: OutFloatRows
) -> None:
    """Fill each segment's (low, high) of the surrogate's odds, and then of the exact ones."""
    for row in range(len(segments)):
        low = exact_low = math.inf
        high = exact_high = 0.0
        least = least_excess[segments[row, PLAN]]
        for i in range(segments[row, OFFSET], segments[row, OFFSET] + segments[row, SIZE]):
            above, below = totals.excess[i], totals.shortfall[i]
            if above > 0.0 and below > 0.0:
                odds = above / below
                low, high = min(low, odds), max(high, odds)
                rise = _compute_rise(above, least)
                if rise > 0.0:
                    odds = rise / below if least else odds
                    exact_low, exact_high = min(exact_low, odds), max(exact_high, odds)
        out[row, 0], out[row, 1], out[row, 2], out[row, 3] = low, high, exact_low, exact_high


@helper
def _assess_segment(
    totals: SampleTotals,
    indices: range,
    cell: int,
    rule: Any,
    assessor: Assessor,
    estimates: OutFloats,
    out: OutFloats,
) -> None:
    centre = math.nan
    for i in indices:
        assessed = assess_replicate(
            totals.excess[i], totals.shortfall[i], totals.spread[i], cell, rule, assessor
        )
        centre = centre if math.isfinite(centre) else assessed.estimate
        tally_replicate(assessed, rule, assessor, centre, out)
        if len(estimates):
            estimates[i] = assessed.estimate
    set_centre(centre if math.isfinite(centre) else 0.0, rule["truth"]["beta"], out)


@kernel
def assess_segments(
    segments: IntRows,
    totals: SampleTotals,
    assessor: Assessor,
    estimates: OutFloatRows,
    tallies: OutFloatCube,
) -> None:
    """Fill ``tallies`` (segments, methods, columns), which starts as zeros.

    Powers are summed about a segment's first finite estimate. ``estimates`` has a row for each
    method, without columns unless the estimates are kept.
    """
    for row in range(len(segments)):
        cell, offset = segments[row, PLAN], segments[row, OFFSET]
        indices = range(offset, offset + segments[row, SIZE])
        for method in range(len(estimates)):
            rule, out = assessor.rules[cell, method], tallies[row, method]
            _assess_segment(totals, indices, cell, rule, assessor, estimates[method], out)
