"""The likelihood of ballots with all N votes seen, which depends on their mean square alone."""

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference import mean_square
from cwfast._kernels.inference.mean_square import Ends
from cwfast._support import blocks
from cwfast.estimation import statistic
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.profiles import Scores
from cwfast.models.inversion import solve_parts


class MeanSquareLikelihood:
    """That of ``count`` ballots of a whole group, given the excess and the shortfall of their T."""

    def __init__(
        self,
        excess: Floats,
        shortfall: Floats,
        population: Floats,
        count: Floats,
        workers: int | None,
    ) -> None:
        self._population, self._count, self._workers = population, count, workers
        shared = population[:1] if population.min() == population.max() else population
        self.estimate = solve_parts(excess, shortfall, shared, workers)
        self.at_bound = np.isinf(self.estimate)
        law = statistic.moments(self.estimate, population, population, workers)
        self.model_spread = count * law.variance

    def deviance(self, value: Floats) -> Floats:
        args = self.estimate, value, self._population
        each = blocks.fill(mean_square.divergences, *args, workers=self._workers)
        with np.errstate(over="ignore"):  # at a β near the largest float
            return 2 * self._count * each

    def ends(self, cut: Floats) -> Ends:
        args = self.estimate, self._population, cut / (2 * self._count)
        return blocks.fill(mean_square.intervals, *args, workers=self._workers)

    def interval(self, cut: Floats) -> tuple[Floats, Floats]:
        ends = self.ends(cut)
        return ends.low, ends.high


class CompleteProfile(MeanSquareLikelihood):
    """For groups that have the same N on every ballot, all of it seen."""

    def __init__(self, ballots: Ballots) -> None:
        super().__init__(*ballots.mean_square(), ballots.population, ballots.count, ballots.workers)
        self._ballots, self.fitted, self.spread = ballots, self.estimate, ballots.totals.spread
        with np.errstate(divide="ignore"):
            self.model_stderr = 2 * ballots.population / np.sqrt(self.model_spread)

    def residuals(self) -> Floats:
        return self._ballots.square_deviations()

    def scores(self, value: Floats) -> Scores:
        n, (excess, shortfall) = self._population, self._ballots.mean_square()
        law = statistic.moments(value, n, n, self._workers)
        gap = np.where(excess < shortfall, excess - law.rise, law.shortfall - shortfall)
        rate = 0.5 / n
        return Scores(
            rate * self._count * gap, rate * self._count * law.slope, rate * self.residuals()
        )
