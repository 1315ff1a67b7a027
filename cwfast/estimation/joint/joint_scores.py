"""The checks of `ballot_scores`, applied to each group's marginal distribution in a coupled fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast.estimation import ballot_scores
from cwfast.estimation.ballot_scores import CELL_EDGES, ScoreTests
from cwfast.estimation.joint.expectations import roots_of
from cwfast.estimation.joint.joint_inference import JointSolution
from cwfast.models.coupled.latent import Latent, LatentGrid
from cwfast.models.coupled.search import STEP
from cwfast.models.curie_weiss import CurieWeiss

_MAX_MODELS = 1000  # if N takes more values, the ballots of evenly spaced ones are checked
_MAX_MODEL_TERMS = 2**20  # nodes times groups
_MAX_TOTAL_TERMS = 2**26  # over all models
_MIN_NODE_PROBABILITY = 1e-12
# Quantiles of the field move a CDF by at most 1/(2·their number). With this many for each square
# root of the number of ballots, that adds less than 0.25 to the mean of χ².
_QUANTILES_PER_ROOT = 8


class FittedModel(NamedTuple):
    """The fitted model of the ``ballots`` that share one N for each group."""

    ballots: Ints
    beta: Floats
    population: Floats
    field: Floats
    latent: Latent
    grid: LatentGrid

    def compute_fields(self, grid: LatentGrid) -> Floats:
        """Return each group's field given the latent factors, with a row for each node."""
        return self.field + grid.nodes.middle @ self.latent.pulls[0].T


def solve_models(solution: JointSolution) -> Iterator[FittedModel]:
    likelihood, field = solution.likelihood, solution.table[:, -1]
    factors = solution.structure.factorised(solution.point.vector, solution.table)
    populations = likelihood.models.population
    for index in range(0, len(populations), len(populations) // _MAX_MODELS + 1):
        population, ballots = populations[index], np.flatnonzero(likelihood.model_of == index)
        slopes = factors.loadings / roots_of(population)[:, np.newaxis]
        latent = Latent.of(factors.beta, population, field, slopes, likelihood.workers)
        yield FittedModel(ballots, factors.beta, population, field, latent, latent.solve())


def _compute_field_mixture(
    model: FittedModel, is_signed: bool, max_size: int
) -> tuple[Floats, Floats]:
    """Return at most ``max_size`` rows of each group's fields, and each row's probability."""
    grid = model.grid
    if not grid.is_fine:  # a CDF is not a smooth function of the votes
        grid = model.latent.solve(smooth=False, anchors=grid.anchors)
    is_kept = grid.probability > _MIN_NODE_PROBABILITY
    fields, probability = model.compute_fields(grid)[is_kept], grid.probability[is_kept]
    if len(fields) <= max_size:
        return fields, probability
    quantiles = np.quantile(
        fields if is_signed else abs(fields),
        (np.arange(max_size) + 0.5) / max_size,
        axis=0,
        weights=probability,
        method="inverted_cdf",
    )
    return quantiles, np.full(max_size, 1 / max_size)


def _locate_ballots(solution: JointSolution, model: FittedModel) -> tuple[Ints, Ints, Floats]:
    """Return the group, the ballot and the fractions below of each margin of two or more votes."""
    likelihood, is_signed = solution.likelihood, solution.structure.has_field
    max_size = math.ceil(_QUANTILES_PER_ROOT * math.sqrt(solution.ballots))
    fields, probability = _compute_field_mixture(model, is_signed, max_size)
    rows, groups = np.nonzero(likelihood.observed[model.ballots] >= 2)
    ballots = model.ballots[rows]
    margins = likelihood.margins[ballots, groups]
    keys = np.array(
        [margins if is_signed else abs(margins), likelihood.observed[ballots, groups], groups]
    )
    order = np.lexsort(keys)
    is_different = np.diff(keys[:, order], prepend=np.nan) != 0
    is_new = is_different.any(axis=0)
    distinct = order[is_new]

    def get_probabilities(entries: Ints) -> Floats:
        (values, observed, _), group = keys[:, distinct[entries]], groups[distinct[entries]]
        components = CurieWeiss(
            model.beta[group], model.population[group], fields[:, group], observed=observed
        )
        return probability @ ballot_scores.compute_probabilities(
            components, values, is_signed, likelihood.workers
        )

    starts = np.flatnonzero(is_different[1:, is_new].any(axis=0))
    fractions, index = ballot_scores.locate_sorted_margins(starts, distinct.size, get_probabilities)
    return groups[order], ballots[order], fractions[index[is_new.cumsum() - 1]]


def run_joint_score_tests(solution: JointSolution, models: list[FittedModel]) -> ScoreTests:
    """Check each group's shape and serial dependence, unless the quadrature would be too large."""
    margins, is_signed = solution.likelihood.margins.T, solution.structure.has_field
    group_count = len(margins)
    node_count = max(
        len(model.grid.probability) * math.prod(model.grid.nodes.widths / STEP) for model in models
    )
    if node_count * group_count > min(_MAX_MODEL_TERMS, _MAX_TOTAL_TERMS / len(models)):
        return ScoreTests.create_untested(group_count)
    below = np.zeros((group_count, CELL_EDGES.size))
    scores, is_used = np.zeros((2, *margins.shape)), np.zeros(margins.shape, bool)
    for model in models:
        if (solution.likelihood.observed[model.ballots] >= 2).any():
            groups, ballots, fractions = _locate_ballots(solution, model)
            np.add.at(below, groups, fractions)
            scores[:, groups, ballots] = ballot_scores.compute_scores(fractions)
            is_used[groups, ballots] = True
    if not is_signed:
        scores[1] = np.sign(margins) * is_used
    return ballot_scores.run_tests_on_scores(below, scores, is_used, is_signed, solution.clusters)
