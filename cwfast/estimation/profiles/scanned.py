"""Maximum likelihood where votes are unseen, or N varies by ballot.

This likelihood need not be concave. Its score is scanned on a grid that spans every regime, each
fall through zero is refined, and the best of those peaks and of β = ±inf is kept.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law.squares import smooth_scale
from cwfast._support.roots import find_roots
from cwfast.estimation.ballot_sums import sums_for
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.profiles import Scores
from cwfast.estimation.statistic import moments

_ROUNDING = 1e-13  # in one ballot's log probability
_FINE_STEP = 0.35  # in the log of the distance from β = 1
_FEW_DISTINCT_BALLOTS = 200


def _coarse_scan(n: Floats) -> Floats:
    """Return a few values of β in each regime, on the scale on which the law changes there."""
    width = 0.5 / np.sqrt(n)  # that of the critical window
    below: list[Any] = [10 * n, n + 2, np.minimum(n, 3), 0.8, np.sqrt(1.6 * width), 2 * width]
    above: list[Any] = [width, np.cbrt(width**2 / 2), np.cbrt(width / 4), 0.5, 1.5]
    return 1 + np.array(np.broadcast_arrays(*(-x for x in below), *above))


def _scan_points(n: Floats, is_fine: NDArray[np.bool_]) -> Floats:
    """Return rising values of β, of shape (points, groups). A short column repeats its last."""
    coarse = _coarse_scan(n)
    if not is_fine.any():
        return coarse
    width = 0.5 / np.sqrt(n)
    first, last = np.arcsinh(-10 * n / width), np.arcsinh(6 / width)
    steps = np.arange(max((last - first).max() / _FINE_STEP + 1, len(coarse)))[:, np.newaxis]
    fine = 1 + width * np.sinh(np.minimum(first + _FINE_STEP * steps, last))
    return np.where(is_fine, fine, np.pad(coarse, ((0, len(fine) - len(coarse)), (0, 0)), "edge"))


class ScannedProfile:
    def __init__(self, ballots: Ballots) -> None:
        self._ballots, self._sums = ballots, sums_for(ballots)
        self._groups = np.arange(ballots.count.size)
        # Rival summits come from ballots of different sizes, and the more so if they are few.
        is_fine = ~ballots.is_uniform
        if is_fine.any():
            unlike = ballots.population > 2 * ballots.totals.least_voters
            is_fine &= unlike | (self._sums.distinct.lengths <= _FEW_DISTINCT_BALLOTS)
        self._grid = _scan_points(ballots.population, is_fine)
        scan = self._sums.on_grid(self._grid)
        self._grid_values = scan.log_likelihood
        self._summits, self._summit_groups = self._find_summits(scan.score)
        self.estimate = self.fitted = self._highest_summit()
        self.at_bound = np.isinf(self.estimate)

        top = self._sums.at(self.estimate, self._groups)
        self._peak, self.model_spread = top.log_likelihood, np.maximum(top.information, 0.0)
        self.spread = np.maximum(top.square - top.score**2 / ballots.count, 0.0)
        with np.errstate(divide="ignore"):
            self.model_stderr = np.where(self.at_bound, np.inf, self.model_spread**-0.5)

    @cached_property
    def _at_minus_infinity(self) -> Floats:
        return self._sums.at(np.full(self._groups.size, -np.inf), self._groups).log_likelihood

    def _padded_grid(self) -> Floats:
        return np.pad(self._grid, ((1, 1), (0, 0)), constant_values=(-np.inf, np.inf))

    def _find_summits(self, slopes: Floats) -> tuple[Floats, Ints]:
        """Return every local maximum below inf, and its group."""
        ballots = self._ballots
        unanimous = ballots.totals.shortfall == 0
        frozen = slopes[0] <= 0
        if frozen.any():
            frozen &= self._at_minus_infinity >= self._grid_values[0] - _ROUNDING * ballots.count
        rising = np.vstack([~frozen, slopes > 0, np.zeros_like(frozen)])
        step, group = (rising[:-1] & ~rising[1:] & ~unanimous).nonzero()
        grid = self._padded_grid()
        low, high = grid[step, group], grid[step + 1, group]

        guess = self._sums.guess[group]
        fallback = np.where(
            np.isinf(low), 2 * high, np.where(np.isinf(high), low + 1, (low + high) / 2)
        )

        def equations(beta: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
            sums = self._sums.at(beta, group[which])
            scale = smooth_scale(beta, ballots.population[group[which]])
            return -sums.score, sums.information, scale

        peaks = find_roots(
            equations, np.where((low < guess) & (guess < high), guess, fallback), low, high
        )
        # Where the likelihood levels off towards -inf, rounding in the score can feign a summit.
        (far,) = (peaks < -ballots.population[group]).nonzero()
        if far.size:
            heights = self._sums.at(peaks[far], group[far]).log_likelihood
            rise = heights - self._at_minus_infinity[group[far]]
            peaks[far[abs(rise) <= _ROUNDING * ballots.count[group[far]]]] = -np.inf
        (cold,) = frozen.nonzero()
        return np.append(peaks, np.full(cold.size, -np.inf)), np.append(group, cold)

    @cached_property
    def _rivals(self) -> tuple[Floats, Floats]:
        """Return the summits of groups with several, and their heights, as (summits, groups)."""
        (several,) = (np.bincount(self._summit_groups)[self._summit_groups] > 1).nonzero()
        several = several[np.argsort(self._summit_groups[several], kind="stable")]
        beta, group = self._summits[several], self._summit_groups[several]
        rank = np.arange(group.size) - group.searchsorted(group)
        places, heights = np.full((2, rank.max(initial=0) + 1, self._groups.size), -np.inf)
        if group.size:
            places[rank, group] = beta
            heights[rank, group] = self._sums.at(beta, group).log_likelihood
        return places, heights

    def _highest_summit(self) -> Floats:
        beta = np.full(self._groups.size, np.inf)  # only a unanimous group has none
        beta[self._summit_groups] = self._summits
        places, heights = self._rivals
        best = heights.argmax(axis=0), self._groups
        return np.where(heights[best] > -np.inf, places[best], beta)

    @cached_property
    def _landmarks(self) -> tuple[Floats, Floats]:
        """Return each β at which the likelihood is known and its deviance, as (points, groups)."""
        places, heights = self._rivals
        beta = np.vstack([np.full(self._groups.size, -np.inf), self._grid, places])
        values = np.vstack([self._at_minus_infinity, self._grid_values, heights])
        return beta, 2 * (self._peak - values)

    def residuals(self) -> Floats:
        return self.scores(self.estimate).residuals

    def scores(self, value: Floats) -> Scores:
        distinct = self._sums.distinct
        beta = np.broadcast_to(value, self._groups.shape)[distinct.group]
        each = self._sums.each(beta).value
        # The information in Σ² is nearly all of a ballot's, and far quicker to sum.
        law = moments(beta, distinct.population, distinct.observed, self._ballots.workers)
        information = distinct.total(
            law.slope**2 / np.where(law.variance > 0, law.variance, np.inf)
        )
        return Scores(distinct.total(each), information, distinct.by_ballot(distinct.centred(each)))

    def deviance(self, value: Floats) -> Floats:
        """An interval spans any trough between two summits, so a trough counts as filled."""
        beta = np.broadcast_to(value, self._groups.shape)
        here = 2 * (self._peak - self._sums.at(beta, self._groups).log_likelihood)
        places, deviances = self._landmarks
        beyond = np.where(beta < self.estimate, places <= beta, places >= beta)
        return np.maximum(np.minimum(here, np.where(beyond, deviances, np.inf).min(axis=0)), 0.0)

    def interval(self, cut: Floats) -> tuple[Floats, Floats]:
        return self._end(cut, -1), self._end(cut, 1)

    def _end(self, cut: Floats, side: int) -> Floats:
        """Return the outermost β on one side at which the deviance reaches the cut."""
        places, deviances = self._landmarks
        grid = side * places  # mirrored, so that outward is up
        inner = np.maximum(
            np.where(deviances <= cut, grid, -np.inf).max(axis=0), side * self.estimate
        )
        inner[cut == np.inf] = np.inf
        end = np.where(np.isnan(cut), np.nan, inner)
        (group,) = (end < np.inf).nonzero()
        inner = inner[group]
        outer = np.where(grid[:, group] > inner, grid[:, group], np.inf).min(axis=0)
        with np.errstate(invalid="ignore"):
            wald = (side * self.estimate + np.sqrt(cut) * self.model_stderr)[group]
            fallback = np.where(
                np.isinf(inner),
                outer - abs(outer),
                np.minimum(inner + abs(inner), (inner + outer) / 2),
            )

        def equations(x: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
            chosen = group[which]
            value, slope, *_ = self._sums.at(side * x, chosen)
            root = np.sqrt(np.maximum(2 * (self._peak[chosen] - value), 0.0))
            scale = smooth_scale(side * x, self._ballots.population[chosen])
            return root - np.sqrt(cut[chosen]), -side * slope / root, scale

        start = np.where((inner < wald) & (wald < outer), wald, fallback)
        end[group] = find_roots(equations, start, inner, outer)
        return side * end
