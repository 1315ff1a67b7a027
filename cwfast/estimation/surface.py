"""A surface is all that a model with several parameters must say about its likelihood.

`estimation.ascent` finds its summit, and `profiles.several` gives each parameter's profile. Points
have shape (parameters, groups), with β first and the field second. Groups are always the last axis.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law.squares import smooth_scale
from cwfast.estimation.ballots import Ballots

_FAR = 50.0  # a log odds at which the less likely outcome rounds away
_LEVEL = 1e6  # the variance of Σ is within K/(β·(N - K)) of its limit, so 1e-6 at the reach
_RESOLVED = 1e10  # a score is off by 1e-16·β·N/√K of its size, so by 1e-6 at the reach


class Local(NamedTuple):
    """A log-likelihood at a point, with its derivatives in the surface's frame."""

    value: Floats
    score: Floats  # (parameters, groups)
    information: Floats  # observed; (parameters, parameters, groups)

    def take(self, chosen: Any) -> "Local":
        return Local(*(values[..., chosen] for values in self))

    def put(self, chosen: Any, other: "Local") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[..., chosen] = theirs


class Place(NamedTuple):
    point: Floats
    local: Local


class Surface(ABC):
    """The likelihood of each group of some ballots.

    Its derivatives are in a *frame*: coordinates in which h + lean·β stands for the field h.
    Ballots in one well fix that sum √N times better than β, and derivatives in β and h themselves
    would lose the difference to rounding.
    """

    error = 0.0  # in one ballot's log probability, beyond rounding
    has_ridge: ClassVar[bool] = False  # whether β may run off to -inf with another parameter held

    def __init__(self, ballots: Ballots, lean: Floats) -> None:
        self.ballots, self.lean = ballots, lean
        self.groups = np.arange(ballots.count.size)

    @abstractmethod
    def at(self, point: Floats, groups: Ints) -> Local:
        """Evaluate some groups, which may repeat. Each value may be off by its group's constant."""

    def starts(self) -> list[Place]:
        """Return places for `highest_summit` to climb from: several, if it may have rivals."""
        return []

    def starts_with(self, parameter: int, value: Floats, groups: Ints) -> list[Floats]:
        """Return guesses at the other parameters where one is held, beside the summit's own."""
        return []

    def off_saddle(self, point: Floats, groups: Ints) -> Floats:
        """Return a start near a point, from which a climb can get going."""
        return point

    @abstractmethod
    def residuals(self, point: Floats, direction: Floats) -> Floats:
        """Return each ballot's score along a framed direction, as `Profile.residuals` does."""

    def spread(self, point: Floats, direction: Floats) -> Floats:
        """Return the sum of the squares of `residuals`."""
        return (self.residuals(point, direction) ** 2).sum(axis=0)

    def framed(self, step: Floats, groups: Ints) -> Floats:
        result = step.copy()
        result[1] += self.lean[groups] * step[0]
        return result

    def scale(self, point: Floats, groups: Ints) -> Floats:
        """Return the distance in each parameter over which the surface changes its shape."""
        population = self.ballots.population[groups]
        scale = abs(point) + 1 / population
        scale[0] = smooth_scale(point[0], population)
        return scale

    def longest_step(self, point: Floats) -> Floats:
        """Return how far a line search may go in each parameter on its first try."""
        return 4 * abs(point) + 4

    def window(self, parameter: int) -> tuple[float, Floats]:
        """Return the value near which a parameter's finest features lie, and their width."""
        population = self.ballots.population
        return (1.0, population**-0.5) if parameter == 0 else (0.0, 1 / population)

    @cached_property
    def reach(self) -> Floats:
        """How far below 0 β must go to stand for -inf, and the other parameters for ±inf."""
        n, k = self.ballots.population, self.ballots.observed
        # With unseen votes the likelihood levels off sooner, and rounding then swamps its slope.
        with np.errstate(divide="ignore"):
            level = np.maximum(_LEVEL * k / (n - k), _RESOLVED * np.sqrt(k) / n)
        # From β = -5N on, S is frozen at one or two values, and that likelihood is a staircase.
        return np.where(
            self.ballots.is_complete, _FAR * n, np.maximum(np.minimum(level, 5 * n), _FAR)
        )

    def far(self, parameter: int, side: Any, groups: Ints) -> Floats:
        """Return the value that stands for ``side``·inf."""
        return side * np.where((parameter == 0) & (side > 0), _FAR, self.reach[groups])
