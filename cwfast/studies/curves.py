"""Tabulate the functions of T that `_kernels.study.curves` reads, for many cells at once."""

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.study.curves import (
    END_COUNT,
    PIECE_SHIFT,
    ROOTS,
    TERM_COUNT,
    CurveTable,
    fill_signed_roots,
)
from cwfast._support import blocks
from cwfast._support.interpolation import fit_every_piece, list_piece_points
from cwfast.estimation import statistic
from cwfast.models.inversion import solve_odds

_END_ODDS = np.array([0.0, np.inf])
_PIECE_COUNT = 2 ** (63 - PIECE_SHIFT)  # of all positive floats


def find_pieces(odds: Floats) -> Ints:
    """Return the piece of each of some positive ``odds``."""
    return odds.view(np.int64) >> PIECE_SHIFT


def _fit_curves(values: Floats, is_end: Ints, out: Floats) -> None:
    """Interpolate (curves, pieces, terms) ``values``. An end's constant may be infinite."""
    fit_every_piece(values, out)
    out[:, is_end] = 0.0
    out[:, is_end, -1] = values[:, is_end, 0]


def tabulate_curves(
    population: Floats, observed: Floats, targets: Floats, pieces: Ints
) -> CurveTable:
    """Tabulate each cell from its first to its last of ``pieces`` (cells, 2).

    ``targets`` (roots, cells) has the β of each signed root. A cell whose first piece is 0 gets no
    rows, and one whose last lies before its first gets only the ends.
    """
    first, last = pieces.T
    row_counts = (first > 0) * (END_COUNT + np.maximum(last - first + 1, 0))
    starts = row_counts.cumsum() - row_counts
    cell = np.arange(len(pieces)).repeat(row_counts)
    position = np.arange(cell.size) - starts[cell]
    # The ends are numbered as the pieces 0 and 1, whose subnormal odds never occur.
    piece = np.where(position < END_COUNT, position, position - END_COUNT + first[cell])

    # Only the roots depend on more than N and K, so cells of one size share the other curves.
    sizes, size_index = np.unique(population + 1j * observed, return_inverse=True)
    shared, shared_index = np.unique(size_index[cell] * _PIECE_COUNT + piece, return_inverse=True)
    shared_size, shared_piece = np.divmod(shared, _PIECE_COUNT)
    (shared_ends,) = np.nonzero(shared_piece < END_COUNT)
    odds = list_piece_points(shared_piece, PIECE_SHIFT, TERM_COUNT)
    odds[shared_ends] = _END_ODDS[shared_piece[shared_ends], np.newaxis]
    n, k = (part[shared_size].repeat(TERM_COUNT) for part in (sizes.real, sizes.imag))
    matched = solve_odds(odds.ravel(), n, 1)
    moments = statistic.moments(matched, n, k, 1)
    values = np.array([matched, moments.variance, moments.slope]).reshape(ROOTS, -1, TERM_COUNT)
    shared_coefficients = np.full(values.shape, np.nan)
    _fit_curves(values, shared_ends, shared_coefficients)

    coefficients = np.empty((ROOTS + len(targets), cell.size, TERM_COUNT))
    shared_coefficients.take(shared_index, axis=1, out=coefficients[:ROOTS], mode="clip")
    if len(targets):
        roots = np.empty(coefficients[ROOTS:].shape)
        arguments = values[0][shared_index], population[cell]
        for target, out in zip(targets, roots, strict=True):
            blocks.run(fill_signed_roots, cell.size, *arguments, target[cell], out, workers=1)
        coefficients[ROOTS:] = np.nan
        _fit_curves(roots, np.flatnonzero(position < END_COUNT), coefficients[ROOTS:])
    offsets = np.column_stack([starts, starts + END_COUNT - first])
    return CurveTable(coefficients.reshape(-1, TERM_COUNT), cell.size, offsets)
