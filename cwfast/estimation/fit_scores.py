"""The checks of `ballot_scores`, applied to a fit of independent groups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cwfast._kernels.compile import Ints
from cwfast._kernels.inference.ballot_scores import LAG_SUM_COUNT, score_uniform_groups
from cwfast.estimation import ballot_scores
from cwfast.estimation.ballot_scores import CELL_EDGES, ScoreTests, compute_probabilities
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.distinct import DistinctBallots
from cwfast.estimation.fitted_laws import FittedLaws
from cwfast.estimation.inference import Solution

_MIN_TABLE_SIZE = 50_000  # ballots of all groups, from which a kernel is faster than sorting
_MIN_BALLOTS_PER_DISTRIBUTION = 200  # from which octiles cost less than each ballot's tail
_MIN_GROUPS_TO_ROUND = 1000
_ROUNDING_STEP = 1 / 16  # in standard errors; it adds at most 0.001 to the mean of χ²
_GROUP_CHUNK_SIZE = 2**13


def _test_sorted_ballots(ballots: Ballots, fitted: FittedLaws, clusters: Ints | None) -> ScoreTests:
    is_signed = len(fitted.values) > 1
    distinct = DistinctBallots(ballots, signed=is_signed)
    fractions, rows = ballot_scores.locate_sorted_margins(
        distinct.starts_of_laws(),
        distinct.margin.size,
        lambda entries: compute_probabilities(
            fitted.behind(ballots, distinct, entries).law(),
            distinct.margin[entries],
            is_signed,
            ballots.workers,
        ),
    )
    below = np.add.reduceat(
        fractions * np.bincount(rows, distinct.count)[:, np.newaxis],
        rows[distinct.lengths.cumsum() - distinct.lengths],
    )
    margins, observed, _ = ballots.tables()
    is_used, (index, outer) = observed >= 2, ballot_scores.compute_scores(fractions)
    second = distinct.by_ballot(outer[rows]) if is_signed else np.sign(margins) * is_used
    scores = np.array([distinct.by_ballot(index[rows]).T, second.T])
    return ballot_scores.run_tests_on_scores(below, scores, is_used.T, is_signed, clusters)


def _share_distributions(solution: Solution, groups: Ints) -> tuple[FittedLaws, Ints]:
    """Return distributions for ``groups``, and the index of each group's.

    Among many groups without a field, β is rounded so that groups of one N and K share them.
    """
    fitted = FittedLaws.of(solution).take(groups)
    if len(fitted.values) > 1 or groups.size < _MIN_GROUPS_TO_ROUND:
        return fitted, np.arange(groups.size)
    beta, stderr = fitted.values["beta"], solution["beta"].model_stderr[groups]
    with np.errstate(all="ignore"):
        step = np.exp2(np.floor(np.log2(stderr * _ROUNDING_STEP)))
        rounded = np.rint(beta / step) * step
    beta = np.where(np.isfinite(rounded), rounded, beta)
    index, _ = pd.factorize(beta)
    for sizes in (fitted.population, fitted.observed):
        if np.ptp(sizes):
            index, _ = pd.factorize(index * groups.size + pd.factorize(sizes)[0])
    representatives = np.empty(index.max() + 1, np.int64)
    representatives[index] = np.arange(groups.size)
    return fitted._replace(values={"beta": beta}).take(representatives), index


def _test_uniform_groups(solution: Solution) -> Iterator[tuple[Ints, ScoreTests]]:
    """Yield the groups with one N and K for which one pass is faster, and their results."""
    ballots = solution.ballots
    groups = np.flatnonzero(ballots.is_uniform & (ballots.count > 0))
    if solution.clusters is not None or groups.size * ballots.sample.ballots < _MIN_TABLE_SIZE:
        return
    fitted, index = _share_distributions(solution, groups)
    is_tabulated = np.bincount(index, ballots.count[groups]) >= _MIN_BALLOTS_PER_DISTRIBUTION
    if not is_tabulated.any():
        return
    groups, rows = groups[is_tabulated[index]], (is_tabulated.cumsum() - 1)[index]
    rows, is_signed = rows[is_tabulated[index]], len(fitted.values) > 1
    distribution = fitted.take(np.flatnonzero(is_tabulated).repeat(CELL_EDGES.size)).law()
    upper_tails = np.tile((1 - CELL_EDGES) / (1 if is_signed else 2), is_tabulated.sum())
    quantiles = distribution.isf(upper_tails, workers=ballots.workers)
    probabilities = compute_probabilities(distribution, quantiles, is_signed, ballots.workers)
    fractions = ballot_scores.compute_fractions_below(
        *probabilities.reshape(2, -1, CELL_EDGES.size)
    )
    tables = quantiles.reshape(fractions.shape), fractions, is_signed
    for first in range(0, groups.size, _GROUP_CHUNK_SIZE):
        chunk = slice(first, first + _GROUP_CHUNK_SIZE)
        columns, count = groups[chunk], ballots.count[groups[chunk]]
        below = np.zeros((columns.size, CELL_EDGES.size))
        lag_sums = np.zeros((2, columns.size, LAG_SUM_COUNT))
        score_uniform_groups(
            *ballots.sample._rows[:2], columns, rows[chunk], *tables, below, lag_sums
        )
        yield columns, ballot_scores.run_tests_on_sums(below, count, lag_sums, count)


def run_score_tests(solution: Solution) -> ScoreTests:
    """Check the shape and the serial dependence of every group that has a ballot."""
    ballots, fitted = solution.ballots, FittedLaws.of(solution)
    results, is_pending = ScoreTests.create_untested(ballots.count.size), ballots.count > 0

    def store_results(columns: Ints, tests: ScoreTests) -> None:
        is_pending[columns] = False
        for target, values in zip(results, tests, strict=True):
            target[columns] = values

    for columns, tests in _test_uniform_groups(solution):
        store_results(columns, tests)
    for chunk in ballots.select(is_pending).chunks():
        store_results(chunk.columns, _test_sorted_ballots(chunk, fitted, solution.clusters))
    return results
