"""Piecewise polynomials that reproduce a smooth function to rounding error.

A piece is a run of floats that share their sign, exponent and first few mantissa bits. Pieces thus
shrink towards zero, where the argument is arranged to have its singularities, and finding a
number's piece is one shift.
"""

import math
from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import (
    FloatCube,
    FloatRows,
    Floats,
    Ints,
    OutFloatCube,
    OutFloatRows,
    OutFloats,
    helper,
    inline,
    kernel,
    range_kernel,
)
from cwfast._kernels.numeric.elementary import bits_of, float_of

_MAGNITUDE = 2**63 - 1


class Interpolant(NamedTuple):
    """Coefficients by piece, highest power first; NaN where a piece is missing."""

    coefficients: FloatRows
    first: int  # the key of the first piece
    shift: int  # the number of low bits that a piece leaves free


@inline
def piece_of(u: float, shift: int) -> int:
    """Number the pieces by magnitude, the two signs interleaved."""
    bits = bits_of(u)
    return 2 * ((bits & _MAGNITUDE) >> shift) - (bits >> 63)


@inline
def position_of(u: float, shift: int) -> float:
    """Return where in its piece a number lies, from -1 to 1."""
    return float(bits_of(u) & ((1 << shift) - 1)) * float_of((1024 - shift) << 52) - 1.0


@inline
def evaluate_piece(rows: FloatRows, row: np.uint64, term_count: int, x: float) -> float:
    """Evaluate the polynomial ``rows[row]`` in four Horner chains; 4 divides ``term_count``."""
    square = x * x
    fourth = square * square
    a = b = c = d = 0.0
    for j in range(term_count // 4):
        a, b = a * fourth + rows[row, 4 * j], b * fourth + rows[row, 4 * j + 1]
        c, d = c * fourth + rows[row, 4 * j + 2], d * fourth + rows[row, 4 * j + 3]
    return ((a * x + b) * square + c * x) + d


@inline
def look_up(interpolant: Interpolant, u: float) -> float:
    rows = interpolant.coefficients
    row = np.uint64(piece_of(u, interpolant.shift) - interpolant.first)
    if row >= np.uint64(rows.shape[0]):
        return math.nan
    return evaluate_piece(rows, row, rows.shape[1], position_of(u, interpolant.shift))


@inline
def _argument(x: float, centre: float, gap: float) -> float:
    """Measure x from the centre, plus a gap inside which the function has no finer structure."""
    return (x - centre) + math.copysign(gap, x - centre)


@kernel
def sample_keys(x: Floats, centre: float, gap: float, shift: int, samples: int) -> Ints:
    """Return the pieces that an even spread of the points falls in, where they are finite."""
    keys = np.empty(samples, np.int64)
    count = 0
    for i in range(samples):
        u = _argument(x[int((i * 0.6180339887498949 % 1.0) * len(x))], centre, gap)
        if 1e-300 < abs(u) < 1e300:
            keys[count] = piece_of(u, shift)
            count += 1
    return keys[:count]


@kernel
def piece_points(
    keys: Ints, points: Floats, centre: float, gap: float, shift: int, out: OutFloatRows
) -> None:
    """Fill the x of the given points, from -1 to 1, in each piece."""
    for row in range(len(keys)):
        sign = -1.0 if keys[row] & 1 else 1.0
        low, high = float_of((keys[row] >> 1) << shift), float_of(((keys[row] >> 1) + 1) << shift)
        for j in range(len(points)):
            out[row, j] = centre + sign * (low - gap + 0.5 * (high - low) * (1.0 + points[j]))


@helper
def _transform(matrix: FloatRows, values: OutFloats, out: OutFloats) -> None:
    for k in range(len(out)):
        out[k] = 0.0
    for j in range(len(values)):
        for k in range(len(out)):
            out[k] += matrix[j, k] * values[j]


@kernel
def fit_pieces(
    rows: Ints,
    values: FloatCube,
    to_series: FloatRows,
    to_powers: FloatRows,
    floor: float,
    tolerance: float,
    out: OutFloatCube,
) -> None:
    """Interpolate each function on each piece, and keep it if its series has died out.

    The tolerance is relative to the piece's least magnitude plus ``floor``.
    """
    terms = values.shape[2]
    centred, series = np.empty(terms), np.empty(terms)
    for item in range(len(values) * len(rows)):
        f, i = divmod(item, len(rows))
        middle, least, most = values[f, i, terms // 2], math.inf, -math.inf
        for j in range(terms):
            centred[j] = values[f, i, j] - middle
            least, most = min(least, values[f, i, j]), max(most, values[f, i, j])
        _transform(to_series, centred, series)
        size = max(least, -most, 0.0) + floor
        remainder = abs(series[terms - 1]) + abs(series[terms - 2])
        if remainder <= tolerance * size and (most - least) * 2e-16 <= tolerance * size:
            _transform(to_powers, series, out[f, rows[i]])
            out[f, rows[i], terms - 1] += middle


@range_kernel(3)
def look_up_all(
    start: int,
    stop: int,
    x: Floats,
    centre: float,
    gap: float,
    coefficients: FloatRows,
    first: int,
    shift: int,
    out: OutFloatRows,
) -> None:
    interpolant = Interpolant(coefficients, first, shift)
    values, results = x[start:stop], out[0, start:stop]
    for i in range(len(values)):
        results[i] = look_up(interpolant, _argument(values[i], centre, gap))
