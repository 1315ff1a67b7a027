"""Sums for the checks of shape and serial dependence; see `estimation.ballot_scores`."""

import numpy as np

from cwfast._kernels.compile import (
    FloatRows,
    Floats,
    IntRows,
    Ints,
    OutFloatCube,
    OutFloatRows,
    OutFloats,
    aligned,
    inline,
    kernel,
    reduction,
)
from cwfast._kernels.numeric.elementary import as_float

CELL_COUNT = 8
LAG_SUM_COUNT = 5
_BALLOT_CHUNK_SIZE = 256


@reduction
def _add_lag_sums(values: Floats, count: int, is_first: bool, sums: OutFloats) -> None:
    """Add Σy, Σy², Σ(x + y), Σxy and Σx²y² for y in ``values[1:count + 1]`` and its predecessor x.

    If ``is_first``, ``values[0]`` must be 0, and stands for no predecessor.
    """
    total = squares = products = squared_products = 0.0
    for i in range(count):
        value = values[i + 1]
        product = values[i] * value
        total += value
        squares += value * value
        products += product
        squared_products += product * product
    sums[0] += total
    sums[1] += squares
    sums[2] += 2 * total - values[count] + (-values[1] if is_first else values[0])
    sums[3] += products
    sums[4] += squared_products


@kernel
def sum_lag_products(values: Floats, counts: Ints, out: OutFloatRows) -> None:
    """Add to row g of ``out`` the lag sums of the g-th run of ``counts[g]`` values."""
    buffer = np.zeros(len(values) + 2)
    start = 0
    for g in range(len(counts)):
        for i in range(counts[g]):
            buffer[i + 1] = values[start + i]
        if counts[g]:
            _add_lag_sums(buffer, counts[g], True, out[g])
        start += counts[g]


@inline
def _get_fraction_below(value: float, quantile: float, fraction: float) -> float:
    return 1.0 if value < quantile else (fraction if value == quantile else 0.0)


@reduction
def _score_chunk(
    margins: Floats,
    count: int,
    is_signed: bool,
    quantiles: Floats,
    fractions: Floats,
    scores: OutFloatRows,
    below: OutFloats,
) -> None:
    """Write the scores of ``count`` margins from column 1 on, and add to the counts ``below``."""
    total0 = total1 = total2 = total3 = total4 = total5 = total6 = 0.0
    for i in range(count):
        margin = margins[i]
        value = margin if is_signed else abs(margin)
        below0 = _get_fraction_below(value, quantiles[0], fractions[0])
        below1 = _get_fraction_below(value, quantiles[1], fractions[1])
        below2 = _get_fraction_below(value, quantiles[2], fractions[2])
        below3 = _get_fraction_below(value, quantiles[3], fractions[3])
        below4 = _get_fraction_below(value, quantiles[4], fractions[4])
        below5 = _get_fraction_below(value, quantiles[5], fractions[5])
        below6 = _get_fraction_below(value, quantiles[6], fractions[6])
        total0 += below0
        total1 += below1
        total2 += below2
        total3 += below3
        total4 += below4
        total5 += below5
        total6 += below6
        sign = (1.0 if margin > 0 else 0.0) - (1.0 if margin < 0 else 0.0)
        scores[0, i + 1] = 3.5 - (below0 + below1 + below2 + below3 + below4 + below5 + below6)
        scores[1, i + 1] = below1 - below5 + 0.5 if is_signed else sign
    for j, total in enumerate((total0, total1, total2, total3, total4, total5, total6)):
        below[j] += total


@kernel
def score_uniform_groups(
    margins: IntRows,
    observed: IntRows,
    columns: Ints,
    table_rows: Ints,
    quantiles: FloatRows,
    fractions: FloatRows,
    is_signed: bool,
    below: OutFloatRows,
    lag_sums: OutFloatCube,
) -> None:
    """Score the ballots with two or more votes of the groups in ``columns``.

    Group g has one distribution, whose 7 octiles are in row ``table_rows[g]`` of ``quantiles``. A
    ballot at an octile lies below it by its entry of ``fractions``. ``below`` is (groups, 7) and
    ``lag_sums`` is (2, groups, 5). Both must start as zeros.
    """
    chunk = aligned(_BALLOT_CHUNK_SIZE)
    scores = np.zeros((2, _BALLOT_CHUNK_SIZE + 1))
    previous = np.zeros((len(columns), 2))
    is_first = np.ones(len(columns), np.bool_)
    for first in range(0, len(margins), _BALLOT_CHUNK_SIZE):
        rows = margins[first : first + _BALLOT_CHUNK_SIZE]
        for g in range(len(columns)):
            column = np.uint64(columns[g])
            count = len(rows) if len(observed) == 1 else 0
            for i in range(count):
                chunk[i] = as_float(rows[i, column])
            for i in range(0 if len(observed) == 1 else len(rows)):
                chunk[count] = as_float(rows[i, column])
                count += observed[first + i, column] >= 2
            if not count:
                continue
            row = table_rows[g]
            _score_chunk(chunk, count, is_signed, quantiles[row], fractions[row], scores, below[g])
            for series in range(2):
                scores[series, 0] = previous[g, series]
                _add_lag_sums(scores[series], count, is_first[g], lag_sums[series, g])
                previous[g, series] = scores[series, count]
            is_first[g] = False
