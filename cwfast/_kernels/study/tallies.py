"""What a study keeps of its replicates: counts, and sums of powers of the errors.

The powers are those of (error - centre)/2^EXPONENT, where centre = CENTRE + CENTRE_REMAINDER.
Estimates thus keep their digits at any scale, and however far they lie from their target.
"""

import math

from cwfast._kernels.compile import (
    Floats,
    Ints,
    OutFloatCube,
    OutFloats,
    at,
    helper,
    inline,
    kernel,
)
from cwfast._kernels.numeric.elementary import float_of

# The columns of a method's tallies. Their order is part of the stored format.
FINITE, PLUS, MINUS, UNDEFINED, COVERED, POWERS = range(6)
ORDER = 8  # the standard error of a kurtosis needs the eighth power
REJECTED, CENTRE, CENTRE_REMAINDER, EXPONENT, TALLIES = range(POWERS + ORDER, POWERS + ORDER + 5)
_MIN_SCALE = 2.0**-1000


@inline
def tally(estimate: float, centre: float, out: OutFloats) -> None:
    """Powers are summed about a centre near the estimates' mean, so that they keep their digits."""
    if math.isfinite(estimate):
        error, power = estimate - centre, 1.0
        out[FINITE] += 1.0
        for j in range(ORDER):
            power *= error
            out[POWERS + j] += power
    else:
        out[UNDEFINED if math.isnan(estimate) else PLUS if estimate > 0.0 else MINUS] += 1.0


@inline
def _compute_deviation(estimate: float, target: float, centre: float) -> float:
    """Return estimate - target - centre, with the first difference exact (Knuth's two-sum)."""
    error = estimate - target
    if not math.isfinite(error):
        return error
    rounded_estimate = error + target
    remainder = (estimate - rounded_estimate) - (target + (error - rounded_estimate))
    return (error - centre) + remainder


@inline
def set_centre(centre: float, target: float, out: OutFloats) -> None:
    """Record that the powers in ``out`` are those of estimates less ``centre``, unscaled."""
    out[CENTRE] = centre - target
    out[CENTRE_REMAINDER] = _compute_deviation(centre, target, centre - target)
    out[EXPONENT] = 0.0


@inline
def _find_exponent(magnitude: float) -> float:
    return float(math.floor(math.log2(max(magnitude, _MIN_SCALE))))


@kernel
def tally_all(estimates: Floats, targets: Floats, out: OutFloats) -> None:
    """Tally ``estimates - targets`` about the mean of the finite ones, into zeros in ``out``.

    ``targets`` has one entry, or one for each estimate.
    """
    total = count = 0.0
    for i in range(len(estimates)):
        error = estimates[i] - at(targets, i)
        if math.isfinite(error):
            if count == 0.0:
                out[CENTRE] = error
            total += error - out[CENTRE]
            count += 1.0
    centre = out[CENTRE] + total / max(count, 1.0)
    total = largest = 0.0
    for i in range(len(estimates)):
        deviation = _compute_deviation(estimates[i], at(targets, i), centre)
        if math.isfinite(deviation):
            total += deviation
            largest = max(largest, abs(deviation))
    out[CENTRE] = centre
    out[CENTRE_REMAINDER] = remainder = total / max(count, 1.0)
    out[EXPONENT] = _find_exponent(largest)
    scale = 2.0 ** -out[EXPONENT]
    for i in range(len(estimates)):
        deviation = _compute_deviation(estimates[i], at(targets, i), centre)
        tally((deviation - remainder) * scale, 0.0, out)


@inline
def _move_powers(tallies: OutFloats, shift: float, exponent: float) -> None:
    """Rescale the powers to 2^``exponent``, and add ``shift`` to each error (Pascal's triangle)."""
    ratio = float_of(max(int(tallies[EXPONENT] - exponent) + 1023, 0) << 52)
    factor = 1.0
    for j in range(ORDER):
        factor *= ratio
        tallies[POWERS + j] *= factor
    scaled_shift = shift / float_of((int(exponent) + 1023) << 52)
    for start in range(ORDER if shift != 0.0 else 0):
        for j in range(ORDER - 1, start - 1, -1):
            tallies[POWERS + j] += scaled_shift * tallies[POWERS + j - 1 if j else FINITE]


@helper
def _merge_row(first: OutFloats, second: OutFloats) -> None:
    """Add ``second`` to ``first``, about the centre of the one with more finite estimates."""
    is_first_larger = first[FINITE] >= second[FINITE]
    larger = first if is_first_larger else second
    smaller = second if is_first_larger else first
    if smaller[FINITE] > 0.0:
        shift = smaller[CENTRE] - larger[CENTRE]
        shift += smaller[CENTRE_REMAINDER] - larger[CENTRE_REMAINDER]
        exponent = max(larger[EXPONENT], smaller[EXPONENT], _find_exponent(abs(shift)))
        _move_powers(larger, 0.0, exponent)
        _move_powers(smaller, shift, exponent)
        larger[EXPONENT] = exponent
    for column in range(TALLIES):
        first[column] = larger[column] + (smaller[column] if column < CENTRE else 0.0)


@kernel
def merge_tallies(parts: OutFloatCube, starts: Ints) -> None:
    """Add each run ``parts[starts[i] : starts[i + 1]]`` into its first entry, in order.

    The other entries are used up.
    """
    for run in range(len(starts) - 1):
        for part in range(starts[run] + 1, starts[run + 1]):
            for row in range(parts.shape[1]):
                _merge_row(parts[starts[run], row], parts[part, row])


@kernel
def witness_sums(values: Floats, out: OutFloats) -> None:
    """Add up sums that change with any value, and that rounding changes only relatively.

    Each value counts from 1 to 2 times, by its place. The sums are of the positive and of the
    negative values, and then of 1 for each inf, -inf and NaN.
    """
    step = 1.0 / max(len(values) - 1, 1)
    for i in range(len(values)):
        value, weight = values[i], 1.0 + i * step
        if math.isfinite(value):
            out[1 if value < 0.0 else 0] += weight * value
        else:
            out[4 if math.isnan(value) else 2 if value > 0.0 else 3] += weight
