"""Elementary functions without branches or library calls, so that loops over them vectorise."""

import math

import numpy as np

from cwfast._kernels.compile import helper, inline, strict_inline

LN2 = math.log(2.0)
HALF_LN_2PI = 0.5 * math.log(2.0 * math.pi)
STIRLING_FROM = 16.0  # from here up, `stirling_series` is exact to rounding
SERIES_UP_TO = 0.17  # up to here, `atanh_excess` is exact to rounding

_LN2_HIGH = 6.93147180369123816490e-01  # 32 bits, so that small multiples are exact
_LN2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

# Coefficients, highest power first.
_EXP = tuple(1.0 / math.factorial(k) for k in range(13, 1, -1))
_ATANH = tuple(1.0 / k for k in range(23, 3, -2))
# The terms B_2k(½)/(2k(2k - 1)) of Stirling's series for ln Γ(z + ½).
_STIRLING = (1414477 / 738017280, -511 / 608256, 127 / 215040, -31 / 40320, 7 / 2880, -1 / 24)


@inline
def bits_of(x: float) -> int:
    return np.float64(x).view(np.int64)  # type: ignore[return-value]


@inline
def float_of(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inline
def whole(x: float) -> float:
    """Round a number from 0 to 2^51 down to a float that is an integer."""
    nearest = (x + _ROUNDER) - _ROUNDER
    return nearest - (1.0 if nearest > x else 0.0)


@inline
def as_float(n: int) -> float:
    """Convert an integer below 2^51 in size. AVX2 has no instruction for that, nor for `as_int`."""
    return float_of(n + _ROUNDER_BITS) - _ROUNDER


@inline
def as_int(x: float) -> int:
    """Return the integer nearest to a number below 2^51 in size."""
    return bits_of(x + _ROUNDER) - _ROUNDER_BITS


@inline
def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Evaluate an even number of coefficients in two independent Horner chains."""
    square = x * x
    odd, even = coefficients[0], coefficients[1]
    for k in range(1, len(coefficients) // 2):
        odd = odd * square + coefficients[2 * k]
        even = even * square + coefficients[2 * k + 1]
    return odd * x + even


@inline
def _exp_parts(x: float) -> tuple[float, float]:
    """Return (2^k, r) with exp(x) = 2^k (1 + r). The power is 0 below -708."""
    x = min(max(x, -709.0), 709.0)
    rounded = x * (1.0 / LN2) + _ROUNDER
    k = rounded - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    return float_of((bits_of(rounded) + 1023) << 52), r + r * r * polynomial(r, _EXP)


@inline
def exp(x: float) -> float:
    power, rest = _exp_parts(x)
    return power + power * rest


@inline
def expm1(x: float) -> float:
    power, rest = _exp_parts(x)
    return (power - 1.0) + power * rest


@inline
def expm1_rest(x: float) -> float:
    """Return exp(x) - 1 - x."""
    return x * x * polynomial(x, _EXP) if abs(x) < 0.25 else expm1(x) - x


@inline
def tanh(x: float) -> float:
    """For x >= 0."""
    drop = expm1(-2.0 * x)
    return -drop / (2.0 + drop)


@inline
def _atanh_past_cube(v: float) -> float:
    square = v * v
    return (v * square * square) * polynomial(square, _ATANH)


@inline
def atanh_excess(v: float) -> float:
    """Return atanh(v) - v for small v."""
    return v * v * v * (1.0 / 3.0) + _atanh_past_cube(v)


@inline
def octaves(ratio: float) -> int:
    """Return the power of two nearest to a positive number."""
    return (bits_of(ratio) - _SQRT_HALF_BITS) >> 52


@inline
def log(x: float) -> float:
    """For positive, finite, normal x."""
    power = octaves(x)
    mantissa = float_of(bits_of(x) - (power << 52))
    v = (mantissa - 1.0) / (mantissa + 1.0)
    return power * LN2 + 2.0 * (v + atanh_excess(v))


@inline
def relative_entropy(base: float, change: float, moved: float) -> tuple[float, float, bool]:
    """Return moved·ln(moved/base) - change, for moved = base + change.

    The second result is the same less its terms in change² and change³. It holds only if the
    third is true, which it is when ``moved`` is within a factor √2 of ``base``.
    """
    inverse = 1.0 / base
    power = octaves(moved * inverse)
    scaled = float_of(bits_of(base) + (power << 52))
    near = power == 0
    v = (change if near else moved - scaled) / (moved + scaled)
    tail = 2.0 * moved * _atanh_past_cube(v)
    head = change * v if near else moved * (power * LN2 + 2.0 * v) - change
    quartic = (inverse * inverse / 12.0) * change**3 * (v * (2.0 + v * (v - 1.0)))
    return head + (moved * v**3 * (2.0 / 3.0) + tail), quartic + tail, near


@inline
def stirling_series(inverse: float) -> float:
    """Return `stirling_error` of 1/inverse by its asymptotic series."""
    return inverse * polynomial(inverse * inverse, _STIRLING)


@helper
def _error_by_lgamma(z: float) -> float:
    return math.lgamma(z + 0.5) - z * math.log(z) + z - HALF_LN_2PI


_SMALL_STIRLING_ERRORS = np.array([_error_by_lgamma(k + 0.5) for k in range(int(STIRLING_FROM))])


@strict_inline
def stirling_error(z: float) -> float:
    """Return ln Γ(z + ½) - (z ln z - z + ½ ln 2π). At z = k + ½ this belongs to ln k!."""
    if z >= STIRLING_FROM:
        return stirling_series(1.0 / z)
    if z - 0.5 == whole(z):
        return _SMALL_STIRLING_ERRORS[int(z)]
    return _error_by_lgamma(z)


@helper
def log_binomial(yes: float, no: float) -> float:
    """Return ln C(yes + no, yes)."""
    if yes == 0.0 or no == 0.0:
        return 0.0
    a, b, total = yes + 0.5, no + 0.5, yes + no + 0.5
    entropy = a * math.log1p(no / a) + b * math.log1p(yes / b)
    errors = stirling_error(total) - stirling_error(a) - stirling_error(b)
    return entropy + (0.5 - HALF_LN_2PI - 0.5 * math.log(total) + errors)


@helper
def _halves(x: float) -> tuple[float, float]:
    scaled = 134217729.0 * x
    high = scaled - (scaled - x)
    return high, x - high


@helper
def exact_product(a: float, b: float) -> tuple[float, float]:
    """Return the rounded product and its rounding error (Dekker's method)."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@helper
def determinant(a: float, b: float, c: float, d: float) -> float:
    """Return a·d - b·c without cancellation."""
    (first, first_error), (second, second_error) = exact_product(a, d), exact_product(b, c)
    return (first - second) + (first_error - second_error)


@helper
def multiply_add(a: float, b: float, c: float) -> float:
    """Return a·b + c without cancellation, for finite a, |b| < 2^53 and |c| >= 1."""
    scale = 2.0**-100  # keeps the halves of ``a`` and the product from overflowing
    product, error = exact_product(a * scale, b)
    return ((product + c * scale) + error) / scale


@helper
def log_add(a: float, b: float) -> float:
    """Return ln(exp(a) + exp(b))."""
    high, low = max(a, b), min(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))
