"""Many values of one smooth function: interpolate it once, to rounding error.

Points in a piece that is seldom hit, or whose series does not die out, are computed directly.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.numeric import interpolant as kernels
from cwfast._support import blocks

Function = Callable[[Floats], Floats]

TABULATE_FROM = 400
_TOLERANCE = 2e-14
_SAMPLES = 4096
# (points from which it pays, pieces per octave as a power of two, terms per piece)
_RESOLUTIONS = ((200_000, 4, 12), (10_000, 2, 16), (0, 0, 24))


@cache
def _basis(terms: int) -> tuple[Floats, Floats, Floats]:
    """Return Chebyshev points, and matrices from values to series and from series to powers."""
    odd = 2 * np.arange(terms) + 1
    angles = np.outer(odd, np.arange(terms)) % (4 * terms) * (math.pi / (2 * terms))
    to_series = np.cos(angles) * (2 / terms)
    to_series[:, 0] /= 2
    to_powers = np.zeros((terms, terms))
    for k in range(terms):
        to_powers[k, terms - 1 - k :] = chebyshev.cheb2poly([0] * k + [1])[::-1]
    return np.cos(angles[:, 1]), to_series, to_powers


def _points(keys: Ints, shift: int, terms: int, centre: float, gap: float) -> Floats:
    """Return the points at which to sample each piece, in a row."""
    x = np.empty((len(keys), terms))
    kernels.piece_points(keys, _basis(terms)[0], centre, gap, shift, x)
    return x.ravel()


def _fit(values: Floats, keys: Ints, floor: float, tolerance: float) -> Floats:
    """Fit rows of values at the `_points`. Return (rows, pieces from the first key on, terms)."""
    samples = np.ascontiguousarray(values).reshape(len(values), len(keys), -1)
    _, to_series, to_powers = _basis(samples.shape[2])
    pieces = np.full((len(values), keys[-1] - keys[0] + 1, samples.shape[2]), np.nan)
    kernels.fit_pieces(keys - keys[0], samples, to_series, to_powers, floor, tolerance, pieces)
    return pieces


def list_piece_points(pieces: Ints, shift: int, term_count: int) -> Floats:
    """Return a row of points for each piece: the positive floats whose bits >> ``shift`` it is."""
    return _points(2 * pieces, shift, term_count, 0.0, 0.0).reshape(-1, term_count)


def fit_every_piece(values: Floats, out: Floats) -> None:
    """Interpolate ``values`` (functions, pieces, terms) at `list_piece_points`, into ``out``."""
    _, to_series, to_powers = _basis(values.shape[2])
    kernels.fit_pieces(np.arange(values.shape[1]), values, to_series, to_powers, 1.0, math.inf, out)


def tabulated(
    function: Function,
    x: Floats,
    *,
    centre: float = 0.0,
    scale: float = 0.0,
    floor: float = 0.0,
    tolerance: float = _TOLERANCE,
    workers: int | None = None,
) -> Floats:
    """Return ``function(x)`` for a flat array. It may be rows of values, of several functions.

    The function must be smooth on the scale of ``scale`` plus the distance from ``centre``.
    Errors are held to ``tolerance`` times its magnitude plus ``floor``.
    """
    if x.size < TABULATE_FROM:
        return function(x)
    bits, terms = next((bits, terms) for size, bits, terms in _RESOLUTIONS if x.size >= size)
    gap = 2.0 ** math.floor(math.log2(scale)) if scale else 0.0
    samples = min(x.size // 4, _SAMPLES)
    hit = kernels.sample_keys(x, centre, gap, 52 - bits, samples)
    first = hit.min(initial=2**62)
    keys = np.flatnonzero(np.bincount(hit - first) * x.size > terms * samples) + first
    if not keys.size:
        return function(x)
    first_key, shift = int(keys[0]), 52 - bits
    sampled = function(_points(keys, shift, terms, centre, gap))
    curves = _fit(np.atleast_2d(sampled), keys, floor, tolerance)
    if len(curves) > 1:  # a piece serves all the functions or none
        curves[:, np.isnan(curves[..., 0]).any(axis=0)] = np.nan
    rows = np.empty((len(curves), 1, x.size))
    for curve, row in zip(curves, rows, strict=True):
        pieces = centre, gap, curve, first_key, shift
        blocks.run(kernels.look_up_all, x.size, x, *pieces, row, workers=workers)
    values, (missing,) = rows.reshape(*sampled.shape[:-1], -1), np.isnan(rows[0, 0]).nonzero()
    near_zero = abs(x[missing]) < 0.5 * abs(centre)
    if near_zero.any():  # a function that vanishes at 0 needs pieces that shrink towards it
        again, missing = missing[near_zero], missing[~near_zero]
        values[..., again] = tabulated(
            function, x[again], floor=floor, tolerance=tolerance, workers=workers
        )
    if missing.size:
        values[..., missing] = function(x[missing])
    return values


def pieces_of(x: Floats, centre: float, gap: float, bits: int) -> tuple[Ints, Floats]:
    """Return each point's piece, of 2^bits in an octave, and its place there from -1 to 1."""
    word, shift = ((x - centre) + np.copysign(gap, x - centre)).view(np.int64), 52 - bits
    keys = 2 * ((word & 2**63 - 1) >> shift) - (word >> 63)
    return keys, (word & (1 << shift) - 1) * 2.0 ** (1 - shift) - 1


def piece_points(key: int, centre: float, gap: float, bits: int) -> Floats:
    return _points(np.array([key]), 52 - bits, _RESOLUTIONS[-1][2], centre, gap)


def fit_piece(values: Floats, tolerance: float) -> Floats:
    """Fit rows of values at `piece_points`, each to an absolute tolerance or else as NaN."""
    return _fit(values, np.zeros(1, np.int64), 1.0, tolerance)[:, 0]
