"""Maximum likelihood of β and a normal field that is drawn afresh for each ballot."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.field_means import LAST_STEP
from cwfast.estimation.ascent import (
    Summit,
    climb,
    find_roots_with_inexact_slopes,
    highest_summit,
    newton_step,
)
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.cases import Cases
from cwfast.estimation.field_surfaces import surfaces_of
from cwfast.estimation.methods.base import OTHER_KIND, Notes, ProfiledGroups
from cwfast.estimation.methods.constant_field import ConstantField, allow_for_a_missed_well
from cwfast.estimation.profiles.several import SurfaceProfile
from cwfast.estimation.spread_surface import SpreadSurface, Straightened
from cwfast.estimation.surface import Place
from cwfast.models.interface import MarginLaw
from cwfast.models.random_field import RandomField

_SPREAD = 2  # its place in a point
_CLEAR = 5.0  # standard errors from 0, at which a spread has no rival in the constant field
_TIE = 10  # errors of the log-likelihood, within which spread 0 wins
_LEVEL_FROM = 0.5  # a standard error of β at which its interval spans from 0 to 1 and beyond
_BALLOTS_AT_A_TIME = 2500


class _Profile(SurfaceProfile):
    """At spread 0 the information is singular: a small spread does just what a larger β does."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._is_singular = (self._estimates[_SPREAD] == 0) & ~self.at_bound
        if self._index == _SPREAD:
            self.model_spread = np.where(self._is_singular, 1.0, self.model_spread)

    @cached_property
    def model_stderr(self) -> Floats:
        """There it is half the way to the farther value whose deviance is 4."""
        if not self._is_singular.any():
            return self._curvature_stderr
        with np.errstate(invalid="ignore"):
            ends = np.array(self.interval(np.where(self._is_singular, 4.0, np.inf)))
            reach = abs(ends - self.estimate).max(axis=0)
        return np.where(self._is_singular, reach / 2, self._curvature_stderr)

    def measure_dispersion_as(self, other: SurfaceProfile, chosen: NDArray[np.bool_]) -> None:
        direction = np.where(chosen, other._ridge.direction, self._ridge.direction)
        self._ridge = self._ridge._replace(direction=direction)
        self.spread = np.where(chosen, other.spread, self.spread)
        self.model_spread = np.where(chosen, other.model_spread, self.model_spread)

    def best_at(self, value: Floats, groups: Ints | None = None) -> Summit:
        return super().best_at(np.maximum(value, 0.0) if self._index == _SPREAD else value, groups)

    def interval(self, cut: Floats) -> tuple[Floats, Floats]:
        if self._index != _SPREAD:
            return super().interval(cut)
        holds_zero = self.deviance(np.zeros(1)) <= cut
        low = self._end(np.where(holds_zero, np.inf, cut), -1)
        return np.maximum(low, 0.0), self._end(cut, 1)


class _Search:
    """The highest point found so far for each group."""

    def __init__(self, surface: SpreadSurface) -> None:
        self._surface, size = surface, surface.groups.size
        self.point, self.value = np.zeros((3, size)), np.full(size, -np.inf)
        self.is_settled = np.ones(size, bool)

    def offer(self, point: Floats, groups: Ints) -> None:
        """Evaluate ``point``, and keep it for the ``groups`` whose log-likelihood it raises."""
        value = self._surface.at(point, groups).value
        higher = value > self.value[groups]
        self.point[:, groups[higher]], self.value[groups[higher]] = point[:, higher], value[higher]

    def climb(self, chosen: NDArray[np.bool_]) -> None:
        """Climb from the first guess, and give up where the ridge makes that slow."""
        if (groups := chosen.nonzero()[0]).size:
            surface, start = Straightened(self._surface), self._surface.first_guess()[:, groups]
            summit = climb(surface, [surface.place(start, groups)], groups, range(3))
            self.offer(surface.plain(summit.point, groups), groups)
            self.is_settled[groups] = abs(summit.drift).max(axis=0) <= LAST_STEP

    def follow_ridge(self, chosen: NDArray[np.bool_]) -> None:
        """Maximise the profile of β = 1 + t - 1/t, which is nearly a parabola in t."""
        if not (groups := chosen.nonzero()[0]).size:
            return
        surface, summit = self._surface, self.summit()
        profile = SurfaceProfile(surface, summit, summit.point, 0)
        least, error = 1 / surface.reach[groups], surface.error * surface.ballots.count[groups]

        def equations(x: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
            t, some = np.maximum(x, least[which]), groups[which]
            best = profile.best_at(1 + t - 1 / t, some)
            self.offer(best.point, some)
            _, _, slope, information = profile._ridge_at(best.local, some)
            curvature = information * (1 + t**-2) ** 2 + 2 * slope / t**3
            slope = slope * (1 + t**-2)
            is_done = (slope**2 < error[which] * curvature) | (abs(slope) * t < _TIE * error[which])
            is_done |= (x <= least[which]) & (slope < 0)
            return np.where(is_done, 0.0, -slope), np.where(x < t, np.nan, curvature), t

        start = np.exp(np.arcsinh((summit.point[0, groups] - 1) / 2))
        find_roots_with_inexact_slopes(equations, start)

    def summit(self) -> Summit:
        point = np.array([*self.point[:_SPREAD], abs(self.point[_SPREAD])])
        return Summit(point, self._surface.at(point, self._surface.groups), np.zeros(point.shape))


def _constant_fits(ballots: Ballots, chosen: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the summits of some groups at spread 0, and their estimates."""
    point, estimates = np.zeros((2, 3, chosen.size))
    for surface in surfaces_of(ballots.select(chosen)):
        summit = highest_summit(surface)
        groups = ballots.columns.searchsorted(surface.ballots.columns)
        point[:2, groups], estimates[:2, groups] = summit.point, surface.estimates(summit)
    return point, estimates


def _is_spread_clear(surface: SpreadSurface, summit: Summit) -> NDArray[np.bool_]:
    unit = np.zeros(summit.point.shape)
    unit[_SPREAD] = 1.0
    place = Place(summit.point, summit.local._replace(score=unit))
    variance = newton_step(surface, place, surface.groups, range(3)).change[_SPREAD]
    return summit.point[_SPREAD] ** 2 > _CLEAR**2 * variance


def _maximise(surface: SpreadSurface) -> tuple[Summit, Floats]:
    """Return the summit and the estimates, with ±inf for a limit and NaN where all fit as well.

    Near spread 0 the ridge is curved and level to third order, and a climb crawls along it. So it
    gives up early, and spread 0 is tried by itself and against a small spread.
    """
    ballots, search = surface.ballots, _Search(surface)
    is_unanimous = ballots.totals.shortfall == 0
    can_vary = ~is_unanimous & (surface.most - surface.least > 2)
    search.climb(can_vary)
    summit = search.summit()
    is_constant = ~(can_vary & search.is_settled & _is_spread_clear(surface, summit))
    limits = summit.point
    if (groups := is_constant.nonzero()[0]).size:
        point, limits = _constant_fits(ballots, is_constant)
        value = np.full(is_constant.size, -np.inf)
        value[groups] = surface.at(point[:, groups], groups).value
        value += _TIE * surface.error * ballots.count
        (tried,) = (can_vary & (value > search.value) & ~surface.is_far_out(point)).nonzero()
        if tried.size:
            start = surface.off_saddle(point[:, tried], tried) * [[1], [1], [2]]
            near = climb(surface, [Place(start, surface.at(start, tried))], tried, range(_SPREAD))
            search.offer(near.point, tried)
            search.is_settled[tried] = False
        is_constant = value > search.value
        search.follow_ridge(~is_constant & ~search.is_settled)
        search.point[:, is_constant] = point[:, is_constant]
        summit = search.summit()
    unbounded = np.copysign(np.inf, summit.point)
    estimates = np.where(surface.is_far_out(summit.point), unbounded, summit.point)
    return summit, np.where(is_unanimous, np.nan, np.where(is_constant, limits, estimates))


@dataclasses.dataclass(frozen=True)
class NormalField(ConstantField):
    title = "maximum likelihood with a random field"
    parameters = ("beta", "field", "spread")
    notes = Notes(
        undefined="{unanimous} on every ballot, which an infinite field or spread explains "
        "at any β",
        one_ballot="one ballot cannot tell β from the field" + OTHER_KIND,
        least="the likelihood keeps rising as β falls, so it has no finite estimate",
    )

    def portions(self, ballots: Ballots) -> list[Ballots]:
        portion = (ballots.count.cumsum() - ballots.count) // _BALLOTS_AT_A_TIME
        return [ballots.select(portion == each) for each in np.unique(portion)]

    def solve(self, ballots: Ballots) -> list[ProfiledGroups]:
        surface = SpreadSurface(ballots)
        summit, estimates = _maximise(surface)
        profiles = [_Profile(surface, summit, estimates, index) for index in range(3)]
        # Along a level ridge both the scores and the information are next to 0, and their ratio is
        # noise. The dispersion is then measured across the ridge, with β held.
        is_level = (profiles[0]._curvature_stderr > _LEVEL_FROM) & (summit.point[_SPREAD] > 0)
        if is_level.any():
            across = SurfaceProfile(surface, summit, estimates, _SPREAD, range(1))
            for profile in profiles:
                profile.measure_dispersion_as(across, is_level)
        is_one_way = surface.least * surface.most > 0
        allow_for_a_missed_well(profiles, is_one_way & (summit.point[_SPREAD] == 0))
        return [ProfiledGroups(ballots, dict(zip(self.parameters, profiles, strict=True)))]

    def variance(self, cases: Cases) -> Floats:
        """At spread 0 the information is singular, so the error falls more slowly than 1/√n."""
        return np.full(cases.beta.shape, np.inf)

    def model(self, values: Mapping[str, Any], population: Any, observed: Any) -> MarginLaw:
        beta, field, spread = (values[name] for name in self.parameters)
        return RandomField(beta, population, field, abs(spread), observed=observed)
