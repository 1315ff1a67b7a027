"""The checks of the distribution's shape and of serial dependence, for any model.

Each ballot's own fitted distribution is cut into eight cells of equal probability, and a margin
that straddles cells is divided among them. Under the model each cell then expects an eighth of the
ballots, whatever N and K are. The cells are of Σ if the model has a field, and of |Σ| if not.

A ballot also gets two scores, whose means are 0 under the model. The first is its cell's index. The
second is its sign or, with a field, whether it lies in the outer four cells.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, fdtri

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.ballot_scores import CELL_COUNT, LAG_SUM_COUNT, sum_lag_products
from cwfast.estimation.central_band import both_tails, either_sign
from cwfast.estimation.dependence import ALARM
from cwfast.models.interface import MarginLaw

CELL_EDGES = np.arange(1, CELL_COUNT) / CELL_COUNT
_MAX_DIRECT_ENTRIES = 100  # evaluating this many costs less than the rounds of a bisection
_SERIAL_CRITICAL_VALUE = chdtri(1, ALARM / 2)  # Bonferroni's correction for the two scores


class ScoreTests(NamedTuple):
    """The arrays have an entry per group, which is NaN or False where there was no test."""

    shape_chi2: Floats
    autocorrelation: Floats
    has_wrong_shape: NDArray[np.bool_]
    is_serial: NDArray[np.bool_]

    @classmethod
    def create_untested(cls, group_count: int) -> "ScoreTests":
        return cls(*np.full((2, group_count), np.nan), *np.zeros((2, group_count), bool))


def compute_probabilities(
    distribution: MarginLaw, values: Floats, is_signed: bool, workers: int | None
) -> Floats:
    """Return P(X <= value) and P(X = value), where X is Σ if ``is_signed`` and otherwise |Σ|."""
    if is_signed:
        return np.array([f(values, workers=workers) for f in (distribution.cdf, distribution.pmf)])
    above, below = both_tails(distribution, values, workers)
    return np.array([1 - above - below, either_sign(distribution, values, workers)])


def compute_fractions_below(cdf: Floats, pmf: Floats) -> Floats:
    """Return the fraction of a margin's probability below each of `CELL_EDGES`, the last axis."""
    return (1 + (CELL_EDGES - cdf) / np.maximum(pmf, 1e-300)).clip(0, 1)


def locate_sorted_margins(
    starts: Ints, entry_count: int, get_probabilities: Callable[[Ints], Floats]
) -> tuple[Floats, Ints]:
    """Return rows of `compute_fractions_below`, and the row of each of ``entry_count`` margins.

    The margins rise in runs from ``starts``, each with one distribution. ``get_probabilities`` is
    `compute_probabilities` of some entries, and is not called for those between two of one cell.
    """
    fractions = np.empty((entry_count, CELL_EDGES.size))
    is_known = np.zeros(entry_count, bool)

    def evaluate_entries(entries: Ints) -> None:
        fractions[entries] = compute_fractions_below(*get_probabilities(entries)[..., np.newaxis])
        is_known[entries] = True

    if entry_count <= _MAX_DIRECT_ENTRIES:
        evaluate_entries(np.arange(entry_count))
        return fractions, np.arange(entry_count)
    low, high = starts, np.append(starts[1:], entry_count) - 1
    is_known[low] = is_known[high] = True
    evaluate_entries(np.flatnonzero(is_known))
    while (is_open := (high - low > 1) & (fractions[low] != fractions[high]).any(axis=1)).any():
        middle = (low[is_open] + high[is_open]) // 2
        evaluate_entries(middle)
        low = np.column_stack([low[is_open], middle]).ravel()
        high = np.column_stack([middle, high[is_open]]).ravel()
    return fractions[is_known], is_known.cumsum() - 1


def compute_scores(fractions: Floats) -> Floats:
    """Return the two scores of a model with a field. Without one, the second is the sign."""
    index = CELL_EDGES.size / 2 - fractions.sum(axis=-1)
    return np.array([index, fractions[..., 1] - fractions[..., -2] + 0.5])


def _sum_by_cluster(values: Floats, clusters: Ints) -> Floats:
    """Add up the ballots, the last axis, of each cluster."""
    order = np.argsort(clusters, kind="stable")
    starts = np.flatnonzero(np.diff(clusters[order], prepend=-1))
    return np.add.reduceat(values[..., order], starts, axis=-1)


def run_tests_on_scores(
    below: Floats,
    scores: Floats,
    is_used: NDArray[np.bool_],
    is_signed: bool,
    clusters: Ints | None,
) -> ScoreTests:
    """Test ``scores`` of shape (2, groups, ballots), which are 0 where ``is_used`` is false.

    ``below`` has each group's number of ballots below each of `CELL_EDGES`.
    """
    count, design_effect = is_used.sum(axis=1), None
    if clusters is not None:
        with np.errstate(all="ignore"):
            scores = (scores - (scores.sum(axis=2) / count)[..., np.newaxis]) * is_used
            squares = (scores**2).sum(axis=2)
            scores = _sum_by_cluster(scores, clusters)
            is_used = _sum_by_cluster(is_used.astype(float), clusters) > 0
            ratios = (scores**2).sum(axis=2) / squares / (1 - 1 / is_used.sum(axis=1))
        design_effect = np.fmax.reduce(ratios[: 1 + is_signed], initial=1.0)
    unit_count, lag_sums = is_used.sum(axis=1), np.zeros((2, len(below), LAG_SUM_COUNT))
    for series, sums in zip(scores, lag_sums, strict=True):
        sum_lag_products(series[is_used], unit_count, sums)
    return run_tests_on_sums(below, count, lag_sums, unit_count, design_effect)


def run_tests_on_sums(
    below: Floats,
    count: Ints | Floats,
    lag_sums: Floats,
    unit_count: Ints | Floats,
    design_effect: Floats | None = None,
) -> ScoreTests:
    """Test the sums of ``count`` ballots, which form ``unit_count`` independent units."""
    with np.errstate(all="ignore"):
        cells = np.diff(below)
        squares = np.einsum("gc,gc->g", cells, cells) + below[:, 0] ** 2
        squares += (count - below[:, -1]) ** 2
        chi2 = np.where(unit_count > 1, np.maximum(CELL_COUNT * squares / count - count, 0), np.nan)
        critical_value = chdtri(CELL_EDGES.size, ALARM)
        if design_effect is not None:  # which is estimated, hence F in place of χ²
            chi2 /= design_effect
            critical_value = CELL_EDGES.size * fdtri(CELL_EDGES.size, unit_count - 1.0, 1 - ALARM)
        correlation, statistic = _compute_serial_statistics(lag_sums, unit_count)
    is_second = np.isnan(statistic[0]) | (statistic[1] > statistic[0])
    return ScoreTests(
        chi2,
        np.where(is_second, correlation[1], correlation[0]),
        chi2 > critical_value,
        np.fmax(*statistic) > _SERIAL_CRITICAL_VALUE,
    )


def _compute_serial_statistics(lag_sums: Floats, count: Ints | Floats) -> tuple[Floats, Floats]:
    """Return each score's lag-1 autocorrelation, and a χ² statistic with 1 degree of freedom."""
    total, squares, pair_total, products, squared_products = np.moveaxis(lag_sums, -1, 0)
    mean = total / count
    variance = squares / count - mean**2
    variance[(variance < 1e-10 * mean**2 + 1e-20) | (count < 3)] = np.nan
    covariance = products - mean * (pair_total - (count - 1) * mean)
    # Under shuffling, the covariance has mean -variance. Its own variance is that under shuffling,
    # or the sum of its terms' squares if that is more, so that two unusual ballots prove nothing.
    null_variance = np.maximum((count - 1) * variance**2, squared_products)
    return covariance / (count * variance), (covariance + variance) ** 2 / null_variance
