"""The profile of one of several parameters: the likelihood at its best over the others."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.newton_steps import ridges
from cwfast.estimation.ascent import (
    Summit,
    bit_mask,
    climb,
    find_roots_with_inexact_slopes,
    newton_step,
)
from cwfast.estimation.profiles import Scores
from cwfast.estimation.surface import Local, Place, Surface


class Ridge(NamedTuple):
    """The way in which the other parameters follow the profiled one."""

    tangent: Floats  # their change for a unit of it
    direction: Floats  # the same, in the surface's frame
    slope: Floats  # the efficient score
    information: Floats


class SurfaceProfile:
    """For parameter ``index``. Those that are ``held`` stay at the summit, and the rest follow.

    ``estimates`` are the summit's, with ±inf for a limit and NaN where every value fits as well.
    """

    def __init__(
        self,
        surface: Surface,
        summit: Summit,
        estimates: Floats,
        index: int,
        held: range = range(0),
    ) -> None:
        self._surface, self._summit, self._estimates = surface, summit, estimates
        self._index, self._groups = index, surface.groups
        self._free = [j for j in range(len(estimates)) if j != index and j not in held]
        self.estimate, self.fitted = estimates[index], summit.point[index]
        self.at_bound: NDArray[np.bool_] = ~np.isfinite(self.estimate)
        self.near_bound = ~np.isfinite(estimates).all(axis=0)
        self._ridge = self._ridge_at(summit.local, self._groups)
        self.spread = surface.spread(summit.point, self._ridge.direction)
        self.model_spread = np.maximum(self._ridge.information, 0.0)
        with np.errstate(divide="ignore"):
            stderr = 1 / np.sqrt(self.model_spread)
        self._curvature_stderr = np.where(self.at_bound, abs(self.estimate), stderr)

    @cached_property
    def model_stderr(self) -> Floats:
        return self._curvature_stderr

    def _ridge_at(self, local: Local, groups: Ints) -> Ridge:
        tangent, direction = np.empty(local.score.shape), np.empty(local.score.shape)
        efficient, lean = np.empty((2, groups.size)), self._surface.lean[groups]
        arrays = map(np.ascontiguousarray, (local.score, local.information, lean))
        ridges(*arrays, self._index, bit_mask(self._free), tangent, direction, efficient)
        return Ridge(tangent, direction, *efficient)

    @property
    def tangent(self) -> Floats:
        """The change in every parameter for a unit of this one, at the summit."""
        return self._ridge.tangent

    def residuals(self) -> Floats:
        return self._surface.residuals(self._summit.point, self._ridge.direction)

    def given_earlier(self) -> "SurfaceProfile":
        """Return the profile with the parameters before this one held.

        Those of all parameters are independent directions of the estimate's error.
        """
        if not self._index:
            return self
        args = self._surface, self._summit, self._estimates, self._index
        profile = type(self)(*args, range(self._index))
        profile.near_bound = self.near_bound
        return profile

    @cached_property
    def _bound(self) -> Floats:
        """The size beyond which a value counts as infinite, as it does for an interval's end."""
        size = 2 * abs(np.where(self.at_bound, 0.0, self.estimate))
        exact = self._surface.ballots.is_complete
        return np.where(exact, np.inf, np.maximum(self._surface.reach, size))

    def best_at(self, value: Floats, groups: Ints | None = None) -> Summit:
        """Maximise over the parameters that follow. NaN stands for the estimate."""
        groups = self._groups if groups is None else groups
        value = np.broadcast_to(value, groups.shape)
        surface, index = self._surface, self._index
        value = np.where(np.isinf(value), surface.far(index, np.sign(value), groups), value)
        value = np.where(np.isnan(value), self.fitted[groups], value)
        value = np.clip(value, -self._bound[groups], self._bound[groups] if index else np.inf)
        still = self._summit.point[:, groups]
        with np.errstate(all="ignore"):
            led = still + self._ridge.tangent[:, groups] * (value - self.fitted[groups])
            guesses = [led, *surface.starts_with(index, value, groups)] if self._free else [still]
        still[index] = value
        is_free = np.isin(range(len(still)), self._free)[:, np.newaxis]
        guesses = [np.where(abs(guess) < 1e30, guess, still) for guess in guesses]
        starts = [np.where(is_free, surface.off_saddle(x, groups), still) for x in guesses]
        return climb(surface, [Place(x, surface.at(x, groups)) for x in starts], groups, self._free)

    def _deviance_at(self, best: Summit, groups: Ints) -> Floats:
        return np.maximum(2 * (self._summit.local.value[groups] - best.local.value), 0.0)

    def deviance(self, value: Floats) -> Floats:
        value, deviance = np.broadcast_to(value, self._groups.shape), np.zeros(self._groups.size)
        (groups,) = (~np.isnan(self.estimate) & (value != self.estimate)).nonzero()
        if groups.size:
            deviance[groups] = self._deviance_at(self.best_at(value[groups], groups), groups)
        return np.where(np.isnan(value), np.nan, deviance)

    def scores(self, value: Floats) -> Scores:
        best = self.best_at(value)
        ridge = self._ridge_at(best.local, self._groups)
        residuals = self._surface.residuals(best.point, ridge.direction)
        # Far from the estimate, unseen votes can make the observed information negative.
        information = np.where(ridge.information > 0, ridge.information, (residuals**2).sum(axis=0))
        return Scores(ridge.slope, information, residuals)

    def interval(self, cut: Floats) -> tuple[Floats, Floats]:
        return self._end(cut, -1), self._end(cut, 1)

    def _end(self, cut: Floats, side: int) -> Floats:
        """Return where the deviance reaches the cut.

        The search runs outward along the log of the distance from the parameter's window, so that
        bisection soon finds an end at h ~ 1/N.
        """
        surface, end = self._surface, np.where(np.isnan(cut), np.nan, side * np.inf)
        (groups,) = ((side * self.estimate < np.inf) & (cut < np.inf)).nonzero()
        centre, widths = surface.window(self._index)
        width, root_cut, inner = side * widths[groups], np.sqrt(cut[groups]), self.fitted[groups]
        wald = inner + side * np.fmin(root_cut * self._curvature_stderr[groups], abs(inner) + 1)
        points = np.array([inner, wald, surface.far(self._index, side, groups)])
        low, start, far = np.arcsinh((points - centre) / width)
        far, is_open = np.maximum(far, low + 1), np.zeros(groups.size, bool)

        def equations(x: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
            chosen, within = groups[which], np.minimum(x, far[which])
            best = self.best_at(centre + width[which] * np.sinh(within), chosen)
            root = np.sqrt(self._deviance_at(best, chosen))
            excess, slope = root - root_cut[which], self._ridge_at(best.local, chosen).slope
            is_open[which] = (x >= far[which]) & (excess <= 0)
            noise = newton_step(surface, Place(best.point, best.local), chosen, ()).noise
            is_done = is_open[which] | (abs(excess) <= np.clip(noise, 1e-11, 1e-6))
            slope = -slope * width[which] * np.cosh(within) / root
            slope[(x > within) | (root == 0)] = np.nan  # no guide, so search outward or bisect
            return np.where(is_done, 0.0, excess), slope, 0 * x

        found = find_roots_with_inexact_slopes(equations, np.maximum(start, low + 1e-12), low)
        end[groups] = centre + width * np.sinh(np.where(is_open, np.inf, found))
        return end
