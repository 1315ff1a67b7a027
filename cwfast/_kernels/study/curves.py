"""Smooth functions of T for many cells, as piecewise polynomials in the odds excess/shortfall.

A piece is a quarter of an octave: the odds whose bits >> PIECE_SHIFT are equal. No piece depends on
which others are tabulated, so neither does a result.
"""

import math
from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import (
    FloatRows,
    Floats,
    IntRows,
    OutFloatRows,
    inline,
    range_kernel,
)
from cwfast._kernels.law.nodes import new_nodes
from cwfast._kernels.law.squares import divergence, squares
from cwfast._kernels.numeric.elementary import bits_of
from cwfast._kernels.numeric.interpolant import evaluate_piece, position_of

PIECE_SHIFT = 50
TERM_COUNT = 16
END_COUNT = 2  # constant pieces, for the odds 0 and inf, that precede a cell's others
# The curves: the β that expects T, its Var Σ² and dE Σ²/dβ, and then the signed roots of the
# deviance against some other values of β.
MATCHED, VARIANCE, SLOPE, ROOTS = range(4)


class CurveTable(NamedTuple):
    coefficients: FloatRows  # row curve·rows_per_curve + row holds one piece of one curve
    rows_per_curve: int
    offsets: IntRows  # for each cell: the row of the odds 0, and what turns a piece into its row


class CurvePoint(NamedTuple):
    row: int
    position: float  # in its piece, from -1 to 1


@inline
def locate_point(table: CurveTable, cell: int, above: float, below: float) -> CurvePoint:
    """Locate the odds ``above/below`` among a cell's pieces, which must span them."""
    if above <= 0.0 or below <= 0.0:
        return CurvePoint(table.offsets[cell, 0] + (0 if above <= 0.0 else 1), 0.0)
    odds = above / below
    row = table.offsets[cell, 1] + (bits_of(odds) >> PIECE_SHIFT)
    return CurvePoint(row, position_of(odds, PIECE_SHIFT))


@inline
def read_curve(table: CurveTable, curve: int, point: CurvePoint) -> float:
    row = np.uint64(curve * table.rows_per_curve + point.row)
    return evaluate_piece(table.coefficients, row, TERM_COUNT, point.position)


@range_kernel(400 * TERM_COUNT)
def fill_signed_roots(
    start: int,
    stop: int,
    matched: FloatRows,
    population: Floats,
    target: Floats,
    out: OutFloatRows,
) -> None:
    """Fill sign(β - target)·√(2 KL(P_β ‖ P_target)) for each β in the rows of ``matched``."""
    nodes = new_nodes()
    for row in range(start, stop):
        against = squares(target[row], population[row], 0.0, nodes)
        for j in range(matched.shape[1]):
            beta = matched[row, j]
            if j and beta == matched[row, j - 1]:  # a constant piece
                out[row, j] = out[row, j - 1]
                continue
            rate = divergence(squares(beta, population[row], 0.0, nodes), against)
            root = math.sqrt(2.0 * min(rate, 1e100))
            out[row, j] = root if beta > target[row] else -root
