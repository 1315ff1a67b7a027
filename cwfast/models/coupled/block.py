"""Groups that are linked to each other, and independent of all the rest."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law.shifted import CENTRE, SHIFT, VARIANCE
from cwfast.models.coupled import search
from cwfast.models.coupled.envelope import Envelope, LogDensity, build_envelope, refine_envelope
from cwfast.models.coupled.factors import Factors
from cwfast.models.coupled.latent import Anchors, Latent, LatentGrid
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.interface import Part, Sides
from cwfast.models.mixture import Mixture

DEEP = 64.0  # a depth that leaves out less than 1e-25
_DRAWN = 45.0  # that of 2^-64, as for one group
_DEEPEST = 150.0
EXACT_WITHIN = 30.0  # of a mixture's depth, its probabilities are exact
_MOST_TO_LIST = 2**20  # nodes times groups, where another way is open
_PROPOSED_AT_A_TIME = 2**16
# Of the search for a grid to draw from. Changing it changes seeded draws; increment STREAM_VERSION.
_MAX_SAMPLING_EVALUATIONS = 400_000


def mixture_over(
    laws_at: Callable[[Floats], CurieWeiss], points: Floats, chances: Floats, folded: bool
) -> Mixture:
    """Mix the laws at some points. If ``folded``, each shares its chance with its mirror image."""
    if folded:
        points, chances = np.concatenate([points, -points]), np.concatenate([chances / 2] * 2)
    return Mixture(laws_at(points), chances)  # type: ignore[abstract]


class LinkedGroups:
    """Holds the set-up of some of a model's groups, its ``columns``, between calls."""

    def __init__(
        self, columns: Ints, factors: Factors, population: Floats, field: Floats, observed: Floats
    ) -> None:
        self.columns, self.factors = columns, factors
        self.population, self.field, self.observed = population, field, observed
        self._is_subset = population.tolist() != observed.tolist()
        self.pulls = factors.loadings / np.sqrt(population)[:, np.newaxis]
        self.latent = Latent.of(factors.beta, population, field, self.pulls)

    def use(self, workers: int | None) -> "LinkedGroups":
        """Set the number of threads, which changes no result."""
        self.latent.workers = workers
        return self

    @cached_property
    def solution(self) -> LatentGrid:
        return self.latent.solve()

    @property
    def _is_rounding_large(self) -> bool:
        return search.is_rounding_large(self.latent.reach, self.latent.depth)

    def can_locate_modes(self) -> bool:
        """Tell whether rounding lets the search succeed. Only a very strong coupling is tried."""
        if not self._is_rounding_large:
            return True
        try:
            self.solution = self.latent.solve()
        except search.RoundingError:
            return False
        return True

    @property
    def fine_size(self) -> float:
        """About how many nodes a grid for any function of the votes needs."""
        nodes = self.solution.nodes
        return len(nodes.owner) * math.prod(nodes.widths / search.STEP)

    @property
    def _is_small(self) -> bool:
        """Whether every node within reach could be listed, so that none need be counted first."""
        widths = [2 * (reach + math.sqrt(2 * _DEEPEST)) for reach in self.latent.reach.tolist()]
        return math.prod(widths) / search.STEP ** len(widths) * self.columns.size <= _MOST_TO_LIST

    @property
    def is_listable(self) -> bool:
        if self._is_small or self.solution.is_fine:
            return True
        return self.fine_size * self.columns.size <= _MOST_TO_LIST

    def fine_solution(self, depth: float) -> LatentGrid:
        """Return nodes that serve any function of the votes, down to a depth."""
        if depth <= self.latent.depth and self.solution.is_fine:
            return self.solution
        if self.factors.rank <= 1 or self._is_small:  # one axis never has too many nodes
            return self.latent.solve(depth=depth, smooth=False)
        search.require_size(self.fine_size, self.columns.size)
        return self.latent.solve(depth=depth, smooth=False, anchors=self.solution.anchors)

    def laws_at(self, points: Floats) -> CurieWeiss:
        """Return the seen votes' laws given z, with a row for each point."""
        fields = self.field + points @ self.pulls.T
        return CurieWeiss(self.factors.beta, self.population, fields, observed=self.observed)

    def log_density(self, points: Floats) -> Floats:
        return self._compute_log_weights(self.solution.anchors, points) - self.solution.log_total

    def _compute_log_weights(self, anchors: Anchors, points: Floats) -> Floats:
        return self.latent.laws(anchors, np.zeros(len(points), np.int64), points).level

    def _mixture(self, solution: LatentGrid) -> Mixture:
        points, chances = solution.nodes.middle, solution.probability
        return mixture_over(self.laws_at, points, chances, solution.folded)

    def smooth_mixture(self, depth: float) -> Mixture:
        """Return a mixture that has the right polynomial moments."""
        return self._mixture(self.latent.solve(depth=depth))

    def fine_mixture(self, depth: float) -> Mixture:
        """Return a mixture that has the right law, down to a depth."""
        return self._mixture(self.fine_solution(depth))

    @cached_property
    def _likely(self) -> Mixture:
        return self.fine_mixture(_DRAWN)

    @cached_property
    def _deep(self) -> Mixture:
        return self.fine_mixture(DEEP)

    def mean(self) -> Floats:
        if not np.count_nonzero(self.field):
            return np.zeros(self.columns.size)
        chances, figures = self.solution.probability, self.solution.figures
        means = chances @ (figures[:, CENTRE] + figures[:, SHIFT])
        means *= self.observed / self.population
        return means if self.factors.rank else np.where(self.field == 0, 0.0, means)

    def cov(self) -> Floats:
        rows, variances = self._decompose_covariance()
        matrix = rows.T.dot(rows)
        matrix.ravel()[:: len(matrix) + 1] = variances
        return matrix

    def var(self) -> Floats:
        return self._decompose_covariance()[1]

    def _decompose_covariance(self) -> tuple[Floats, Floats]:
        """Return rows whose Gram matrix is the covariance off its diagonal, and that diagonal.

        Go deeper for a nearly unanimous group, whose tiny variance a rarer well can double.
        """
        rows, variances = self._decompose_on_grid(self.solution)
        ratio = min((variances / (self.observed * self.observed)).tolist())
        depth = min(24 - math.log(max(ratio, 1e-300)), _DEEPEST)
        if depth > self.latent.depth:
            return self._decompose_on_grid(self.latent.solve(depth=depth))
        return rows, variances

    def _decompose_on_grid(self, solution: LatentGrid) -> tuple[Floats, Floats]:
        chances, figures = solution.probability, solution.figures
        centre, shift, variance = figures[:, CENTRE], figures[:, SHIFT], figures[:, VARIANCE]
        if solution.folded:
            deviations = centre + shift
        else:
            deviations = (centre - centre[chances.argmax()]) + shift
            deviations -= chances @ deviations
        rows = deviations * np.sqrt(chances)[:, np.newaxis]
        variances = (rows * rows).sum(axis=0) + chances.dot(variance)
        if not self._is_subset:
            return rows, variances
        voters, seen = self.population, self.observed
        # The seen votes are a hypergeometric draw, whose variance goes with N² - S².
        shortfall = ((voters - centre) - shift) * ((voters + centre) + shift)
        shortfall = np.maximum(chances @ (shortfall - variance), 0) / voters**2
        drawn = seen * (voters - seen) / np.maximum(voters - 1, 1) * shortfall
        return rows * (seen / voters), variances * (seen / voters) ** 2 + drawn

    def log_pmfs(self, margins: Floats) -> Floats:
        if not self.factors.rank:
            return (
                self.laws_at(np.empty(0)).logpmf(margins, workers=self.latent.workers).sum(axis=1)
            )
        if self._is_subset:
            return self._log_pmfs_of_subset(margins)
        return self.latent.log_pmfs(self.solution, margins)

    def _log_pmfs_of_subset(self, margins: Floats) -> Floats:
        """Sum the mixture. An unlikely ballot lies beyond its nodes, and gets a grid of its own."""
        workers, levels = self.latent.workers, np.full(len(margins), -np.inf)
        if self.solution.is_fine:
            levels = self._deep.logpmf(margins, workers=workers)
        inside = margins.clip(-self.observed, self.observed)
        possible = ((inside == margins) & ((inside + self.observed) % 2 == 0)).all(axis=1)
        beyond = np.flatnonzero(possible & (levels < EXACT_WITHIN - DEEP))

        def integrand(owner: Ints, points: Floats) -> Floats:
            given = self.laws_at(points).logpmf(margins[beyond[owner]], workers=workers)
            return self.log_density(points) + given.sum(axis=1)

        levels[beyond] = search.log_integrals(
            integrand, beyond.size, self.latent.reach, self.columns.size, smooth=True
        )
        return levels

    def part(self) -> Part:
        solution = self.fine_solution(DEEP)
        chances = solution.probability
        found = self.laws_at(solution.nodes.middle)._sides(self.latent.workers)
        if solution.folded:
            chances = np.concatenate([chances / 2] * 2)
            found = Sides._make(map(np.concatenate, zip(found, found.mirrored(), strict=True)))
        return Part(self.columns, chances, found)

    def draw(self, out: Ints, rng: np.random.Generator) -> None:
        if self._rejection_sampler is None:
            self._likely._draw(out, rng, self.latent.workers)
            return
        (envelope, log_density), done = self._rejection_sampler, 0
        while done < len(out):
            proposal_count = min(4 * (len(out) - done), _PROPOSED_AT_A_TIME)
            points, is_accepted = envelope.propose_points(log_density, proposal_count, rng)
            if not np.count_nonzero(self.field):  # the envelope covers only z[0] >= 0
                points *= rng.choice([-1.0, 1.0], (proposal_count, 1))
            points = points[is_accepted]
            rows = out[done : done + len(points)]
            self.laws_at(points[: len(rows)])._draw(rows.reshape(1, -1), rng, self.latent.workers)
            done += len(rows)

    @cached_property
    def _rejection_sampler(self) -> tuple[Envelope, LogDensity] | None:
        """What draws z by rejection, or None if the nodes of its grid can be listed.

        Draws need only a bound on the density, which takes far fewer cells than its integral.
        The choice must not depend on whether `solution` is cached, or seeded draws would.
        """
        if self._is_small:
            return None
        solution = self.__dict__.get("solution")
        can_refine = self.factors.rank > 1 and not self._is_rounding_large
        limit = _MAX_SAMPLING_EVALUATIONS if can_refine else math.inf
        if solution is None or solution.evaluation_count > limit:
            try:
                self.solution = self.latent.solve(max_evaluations=limit)
            except search.EvaluationLimitError as error:
                anchors, cells = self.latent.select_anchors(error.partial), error.partial.nodes
                log_weights = partial(self._compute_log_weights, anchors)
                envelope = build_envelope(log_weights, cells.middle, cells.widths)
                return refine_envelope(log_weights, envelope), log_weights
        if self.is_listable:
            return None
        cells = self.solution.nodes
        return build_envelope(self.log_density, cells.middle, cells.widths), self.log_density
