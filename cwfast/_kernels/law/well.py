"""The weight of a margin, relative to the most likely one.

Everything is measured from an *anchor* at the peak, in *offsets*: the number of voters who change
from no to yes. The votes are mirrored if need be so that the field is not negative. The weight
then has one peak over the margins from 0 up, and a negative margin has the weight of its mirror
image times exp(-2·field·|s|).
"""

import math
from typing import NamedTuple

from cwfast._kernels.compile import helper, inline, strict_inline
from cwfast._kernels.law.peaks import peak_minority
from cwfast._kernels.numeric.bracket import out_of_steps
from cwfast._kernels.numeric.elementary import (
    SERIES_UP_TO,
    STIRLING_FROM,
    atanh_excess,
    log,
    multiply_add,
    relative_entropy,
    stirling_error,
    stirling_series,
    whole,
)

_SMOOTH_PEAK = 1e-3  # below this curvature, a voter more or less at the anchor makes no difference
_STRONG_FIELD = 32.0  # above this |h|, the rounding of a term that cancels h exceeds 1e-14
STIFF_COUPLING = -1.0  # below this β/N, the rounding of the Taylor coefficients exceeds 1e-15


class Well(NamedTuple):
    """The voters of a group that have not been seen, anchored at their most likely split."""

    yes: float
    no: float
    margin: float  # of the whole group at the anchor, seen votes included
    coupling: float  # β/N
    field: float  # h
    pull: float  # h plus the pull of the seen votes; never negative
    softness: float  # β/N - 1/(yes + no + 1), which vanishes at the critical point
    sign: float  # -1 if the votes were mirrored
    slope_error: float  # rounding in the slope, where it has to match that of another well


class Expansion(NamedTuple):
    """The terms of the log weight that do not depend on the offset."""

    slope: float
    curvature: float
    skew: float
    log_odds: float
    stirling: float
    effective_field: float  # at the anchor


@inline
def compute_effective_field(coupling: float, margin: float, field: float) -> float:
    """Return coupling·margin + field. For β < 0 the two terms cancel at the mode."""
    if abs(field) > _STRONG_FIELD and -math.inf < coupling < 0.0:
        return multiply_add(coupling, margin, field)
    return coupling * margin + field


@inline
def log_gain(well: Well, direction: float) -> float:
    """Return the change in the exponent when one voter moves off the anchor, up (1) or down."""
    midpoint = well.margin + direction
    return 2.0 * direction * compute_effective_field(well.coupling, midpoint, well.field)


@inline
def changed(well: Well, offset: float, slope_error: float) -> Well:
    """Return a well with its anchor moved by an offset, and with another ``slope_error``."""
    yes, no, margin = well.yes + offset, well.no - offset, well.margin + 2.0 * offset
    return Well(
        yes, no, margin, well.coupling, well.field, well.pull, well.softness, well.sign, slope_error
    )


@helper
def _climb(well: Well) -> Well:
    """Move the anchor to the very top: next to a sharp peak the weights would overflow."""
    for _ in range(64):
        move = 0.0
        if well.no > 0.0 and log_gain(well, 1.0) > 1.0 + log((well.yes + 1.0) / well.no):
            move = 1.0
        elif well.yes >= well.no + 2.0 and log_gain(well, -1.0) > 1.0:
            move = -1.0
        if move == 0.0:
            break
        well = changed(well, move, 0.0)
    else:
        out_of_steps()
    return well


@strict_inline
def find_well(beta: float, population: float, field: float, seen: float, margin: float) -> Well:
    """Anchor the voters that remain once ``seen`` of them have voted with the given margin."""
    coupling = beta / population
    pull = compute_effective_field(coupling, margin, field) if margin != 0.0 else field
    sign = -1.0 if pull < 0.0 else 1.0
    size = population - seen
    slots = size + 1.0
    share = peak_minority(max(min(coupling * slots, 1.7e308), -1.7e308), abs(pull), slots)
    no = min(whole(share * slots), whole(0.5 * size))
    yes = size - no
    softness = ((beta - 1.0) + (1.0 - seen) / slots) / population
    total = yes - no + sign * margin
    well = Well(yes, no, total, coupling, sign * field, abs(pull), softness, sign, 0.0)
    return _climb(well) if coupling < -_SMOOTH_PEAK else well


@strict_inline
def expand(well: Well) -> Expansion:
    a, b = well.yes + 0.5, well.no + 0.5
    lead, slots = a - b, a + b
    x = lead / slots
    excess = atanh_excess(x) if x < SERIES_UP_TO else 0.5 * log(a / b) - x
    effective_field = compute_effective_field(well.coupling, well.margin, well.field)
    # The first form keeps β - 1 as one factor. The second keeps the whole margin, which is small
    # where the parts are not.
    drive = well.softness * lead + well.pull if well.coupling > 0.0 else effective_field - x
    inverse = 1.0 / (a * b)
    curvature = 2.0 * well.softness - 0.5 * x * lead * inverse
    skew = lead * slots * inverse * inverse * (-1.0 / 6.0)
    stirling = stirling_error(a) + stirling_error(b)
    slope = 2.0 * (drive - excess) + well.slope_error
    return Expansion(slope, curvature, skew, 2.0 * (x + excess), stirling, effective_field)


@inline
def _entropy_and_energy(
    well: Well, terms: Expansion, offset: float, midpoint_field: float, allows_series: bool
) -> float:
    """``midpoint_field`` is the effective field halfway between the anchor and the offset."""
    a, b = well.yes + 0.5, well.no + 0.5
    yes_whole, yes_rest, yes_near = relative_entropy(a, offset, a + offset)
    no_whole, no_rest, no_near = relative_entropy(b, -offset, b - offset)
    cubic = offset * (terms.slope + offset * (terms.curvature + offset * terms.skew))
    near = cubic - (yes_rest + no_rest)
    far = offset * (2.0 * midpoint_field - terms.log_odds) - (yes_whole + no_whole)
    return (near if yes_near & no_near & allows_series else far) + terms.stirling


@inline
def smooth_log_weight(well: Well, terms: Expansion, offset: float) -> float:
    """`log_weight` without branches. It loses digits unless `is_smooth`."""
    a, b = well.yes + 0.5 + offset, well.no + 0.5 - offset
    inverse = 1.0 / (a * b)
    errors = stirling_series(b * inverse) + stirling_series(a * inverse)
    midpoint_field = terms.effective_field + well.coupling * offset
    return _entropy_and_energy(well, terms, offset, midpoint_field, True) - errors


@strict_inline
def log_weight(well: Well, terms: Expansion, offset: float) -> float:
    """Return the log weight at a real offset on the anchor's side of zero."""
    if offset == 0.0:
        return 0.0
    if math.isinf(well.coupling):
        return -math.inf
    errors = stirling_error(well.yes + 0.5 + offset) + stirling_error(well.no + 0.5 - offset)
    midpoint_field = compute_effective_field(well.coupling, well.margin + offset, well.field)
    allows_series = well.coupling >= STIFF_COUPLING
    return _entropy_and_energy(well, terms, offset, midpoint_field, allows_series) - errors


@inline
def is_smooth(well: Well, offset: float) -> bool:
    """Tell whether `smooth_log_weight` is exact at an offset."""
    fewest = min(well.yes + offset, well.no - offset)
    return fewest >= STIRLING_FROM and STIFF_COUPLING <= well.coupling < 1e200


@inline
def lowest_offset(well: Well) -> float:
    """Return the offset of the smallest margin that is not negative."""
    return -whole(0.5 * (well.yes - well.no))


@strict_inline
def signed_log_weight(well: Well, terms: Expansion, margin: float) -> float:
    """Return the log weight of any margin, in the caller's orientation."""
    value = log_weight(well, terms, 0.5 * (abs(margin) - (well.yes - well.no)))
    return value - 2.0 * well.pull * abs(margin) if margin * well.sign < 0.0 else value
