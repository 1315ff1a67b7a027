"""The rate at which T, the mean of Σ² over ballots, is near a value. A method's rate follows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference import legendre, mean_square
from cwfast._kernels.inference.legendre import Rate
from cwfast._support import blocks
from cwfast._support.interpolation import TABULATE_FROM, tabulated
from cwfast.estimation import statistic
from cwfast.estimation.cases import Cases
from cwfast.estimation.statistic import Parts, Point

TOLERANCE = 1e-11  # of a rate that is tabulated


def rate_of(cases: Cases, parts: Parts, surplus: Floats | None = None) -> Rate:
    """Return Λ* at T, which is inf out of range. ``surplus`` is T - E Σ², if known closely."""
    if cases.is_subset:
        known = np.full(1, np.nan) if surplus is None else surplus
        rate = blocks.fill(
            legendre.subset_rates, *cases.arrays, *parts, known, workers=cases.workers
        )
    else:
        rate = blocks.fill(
            legendre.whole_rates, cases.beta, cases.population, *parts, workers=cases.workers
        )
    excess, shortfall = parts
    return rate._replace(value=np.where((excess < 0) | (shortfall < 0), np.inf, rate.value))


def exact_rate(cases: Cases, y: Floats) -> Floats:
    """Return Λ* at the T that β = y expects, to full relative accuracy however near its zero."""
    if not cases.is_subset:
        return _divergence(cases, y)
    parts = statistic.expected(y, cases.population, cases.observed, cases.workers)
    return rate_of(cases, parts, _surplus(cases, y)).value


def _divergence(cases: Cases, y: Floats) -> Floats:
    """Return J(y) for all votes seen."""

    def direct(y: Floats) -> Floats:
        return blocks.fill(
            mean_square.divergences, y, cases.beta, cases.population, workers=cases.workers
        )

    if not (cases.is_single and y.size >= TABULATE_FROM and abs(cases.beta[0]) < 1e6):
        return direct(y)

    def smooth(y: Floats) -> Floats:  # without J's double zero, relative errors stay small
        return direct(y) / np.clip((y - cases.beta) ** 2, 1e-300, 1e300)

    scale = 2 / math.sqrt(cases.population[0])
    with np.errstate(over="ignore"):
        values = tabulated(
            smooth, y, centre=1.0, scale=scale, tolerance=TOLERANCE, workers=cases.workers
        )
        return values * np.clip((y - cases.beta) ** 2, 1e-300, 1e300)


def _surplus(cases: Cases, y: Floats) -> Floats:
    """Return E_y Σ² - E_β Σ² without cancellation, from the sum of the two divergences."""
    n, k = cases.population, cases.observed
    both = sum(
        blocks.fill(mean_square.divergences, a, b, n, workers=cases.workers)
        for a, b in ((y, cases.beta), (cases.beta, y))
    )
    with np.errstate(invalid="ignore"):
        return np.where(y == cases.beta, 0.0, 2 * k * (k - 1) / (n - 1) * both / (y - cases.beta))


class Span(NamedTuple):
    """A range of T. Its ends are infinite where it is empty or has no bound."""

    low: Point
    high: Point

    @classmethod
    def between(cls, low: Floats, high: Floats, point_of: Callable[[Floats], Point]) -> "Span":
        """Return the T of the estimates from ``low`` to ``high``, given the T of each."""
        return cls(
            _where(low == -np.inf, _NOWHERE, point_of(low)),
            _where(low > high, _NOWHERE, point_of(high)),
        )

    def nearest(self, mean: Point) -> Point:
        """Return the point closest to the mean, or one out of range if the span is empty."""
        return _where(
            mean.surplus > self.high.surplus,
            self.high,
            _where(mean.surplus < self.low.surplus, self.low, mean),
        )


_NOWHERE = Point(np.array([-np.inf]), np.array([np.inf]), np.array([-np.inf]))


def _where(condition: Any, chosen: Point, other: Point) -> Point:
    return Point(*(np.where(condition, a, b) for a, b in zip(chosen, other, strict=True)))


def mean_point(cases: Cases) -> Point:
    return statistic.expected_point(*cases.arrays, cases.workers)


def rate_at(cases: Cases, point: Point, mean: Point) -> Rate:
    """`rate_of` at a point that may be out of range by rounding alone."""
    on_the_edge = (point.excess < 0) & (point.excess > -mean_square.TIE * cases.observed)
    surplus = np.where(point.excess < 10 * point.shortfall, point.surplus - mean.surplus, np.nan)
    return rate_of(cases, (np.where(on_the_edge, 0.0, point.excess), point.shortfall), surplus)
