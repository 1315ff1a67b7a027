"""The papers' γ̂ and ζ̂, which invert large-N forms of T and are undefined near β = 1."""

import dataclasses
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference import mean_square
from cwfast._kernels.inference.mean_square import BandedEstimate, LargeNForm
from cwfast._support import blocks, checks
from cwfast._support.advice import Option, OptionError
from cwfast.estimation import statistic
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.cases import Cases
from cwfast.estimation.methods.base import Bands, MeanSquareMethod, ProfiledGroups
from cwfast.estimation.profiles.matching import UniformProfile
from cwfast.estimation.statistic import Parts, Point
from cwfast.estimation.statistic_rates import Span
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.mean_field import magnetization_and_gap


class _FormInverse:
    """The estimate as a function of T, and back."""

    def __init__(self, form: LargeNForm, observed: Floats, bands: Bands) -> None:
        self.form, self._observed, self._bands = form, observed, bands

    def at(self, point: Point, is_high: Any = None) -> BandedEstimate:
        """Estimate in the band of T, or in a band that is known."""
        form = self.form
        if is_high is not None:
            edge = np.where(np.ravel(is_high), np.inf, -np.inf)
            form = form._replace(high_edge=edge, low_edge=edge)
        return blocks.fill(mean_square.banded_estimates, *point, self._observed, *form)

    def point_of(self, beta: Floats) -> Point:
        """Return the T at which the form gives the estimate ``beta``."""
        k, form, is_high = self._observed, self.form, beta < 1
        m, gap = magnetization_and_gap(beta)
        span, b = k * k - form.offset, np.where(is_high, np.maximum(beta, -1e300), 0.0)
        t = np.where(
            is_high, k * (1 - form.share + form.share / (1 - b)), form.offset + span * m * m
        )
        surplus = np.where(is_high, k * form.share * (b / (1 - b)), form.offset - k + span * m * m)
        return Point(t - k % 2, np.where(is_high, k * k - t, span * gap), surplus)

    @cached_property
    def edges(self) -> tuple[Floats, Floats]:
        """The largest estimate of the high-temperature band, and the least of the other."""
        k = self._observed
        top, bottom = (
            self.at(Point(edge + k - k % 2, k * (k - 1) - edge, edge), is_high).beta
            for edge, is_high in ((self.form.high_edge, True), (self.form.low_edge, False))
        )
        return top, bottom

    @property
    def _widened_band(self) -> tuple[Floats, Floats]:
        """What an interval's lower and upper ends become inside the critical band."""
        (top, bottom), (b1, b2) = self.edges, self._bands
        return np.minimum(top, b1), np.maximum(bottom, b2)

    def estimate(self, parts: Parts, matched: Floats) -> tuple[Floats, Floats]:
        return self.at(Point.of(*parts, self._observed))

    def end(self, parts: Parts, is_upper: bool) -> Floats:
        end, (b1, b2) = self.at(Point.of(*parts, self._observed)).beta, self._bands
        return np.where((end <= b1) | (end >= b2), end, self._widened_band[is_upper])

    def covering_range(self, beta: Floats) -> tuple[Parts, Parts]:
        lower, upper = self._widened_band
        least = self.point_of(np.where((lower < beta) & (beta <= upper), lower, beta))
        greatest = self.point_of(np.where((lower <= beta) & (beta < upper), upper, beta))
        return (np.where(beta > -np.inf, least.excess, 0.0), least.shortfall), (
            greatest.excess,
            greatest.shortfall,
        )


@dataclasses.dataclass(frozen=True)
class Banded(MeanSquareMethod):
    condition: ClassVar[int]  # the number of the paper's condition on the constants

    constants: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.constants is not None and checks.within(
            self.constants, "constants", 0.0, 1e300
        ).shape != (2,):
            raise ValueError(f"constants must be a pair (high, low), got {self.constants!r}")

    @abstractmethod
    def share_and_offset(self, n: Floats, k: Floats) -> tuple[Floats, Floats]:
        """Return those of the `LargeNForm`."""

    @abstractmethod
    def _high_error(self, n: Floats, k: Floats) -> Floats:
        """Return the paper's error in T at high temperature, less its constant."""

    def for_some(self, shape: tuple[int, ...], index: Any = ...) -> Self:
        """Lay the settings out flat, for some elements of a batch."""
        return self

    def estimator(self, population: Floats, observed: Floats, workers: int | None) -> _FormInverse:
        n, k = population, observed
        share, offset = self.share_and_offset(n, k)
        if self.constants is None:  # the exact images of the bands of β
            sizes, index = np.unique(n, return_inverse=True)
            rho = CurieWeiss(np.reshape(self.bands, (2, 1)), sizes).correlation(2, workers=workers)
            high, low = k * (k - 1) * rho.take(index, axis=1)
        else:
            (b1, b2), (high_constant, low_constant) = self.bands, self.constants
            square = magnetization_and_gap(np.array([b2])).m ** 2
            square = square - low_constant * np.log(n) ** 1.5 / np.sqrt(n)
            high = k * share * b1 / (1 - b1) + high_constant * self._high_error(n, k)
            low = (k * k - offset) * square + (offset - k)
            message = (
                f"with bands={self.bands} and constants={self.constants} the bands overlap at "
                f"population={{n}}: condition ({self.condition}) fails"
            )
            checks.require(high < low, message, n=n)
        return _FormInverse(LargeNForm(share, offset, high, low), k, self.bands)

    def _inverse(self, cases: Cases) -> _FormInverse:
        return self.for_some(cases.shape).estimator(cases.population, cases.observed, cases.workers)

    def solve(self, ballots: Ballots) -> list[ProfiledGroups]:
        labels = ballots.sample.groups
        if not ballots.is_uniform.all():
            first = ballots.columns[ballots.is_uniform.argmin()]
            where = "" if labels is None else f" in group {labels[first]!r}"
            raise OptionError(
                Option("method", self.name),
                f" needs the same K and N on every ballot, and they vary{where}; use ",
                Option("method", "mle"),
                " or ",
                Option("method", "moment"),
            )
        method = self.for_some((1 if labels is None else len(labels),), ballots.columns)
        estimator = method.estimator(ballots.population, ballots.observed, ballots.workers)
        return [ProfiledGroups(ballots, {"beta": UniformProfile(ballots, estimator)})]

    def _at_mean(self, cases: Cases) -> Floats:
        """Return the limit and its derivative in T. With exact bands, β's band is that of E Σ²."""
        found = self._inverse(cases).at(statistic.expected_point(*cases.arrays), cases.beta < 1)
        return np.where(self.regime(cases.beta) == "critical", np.nan, found)

    def limit(self, cases: Cases) -> Floats:
        limit, _ = self._at_mean(cases)
        return limit

    def variance(self, cases: Cases) -> Floats:
        (_, derivative), law = self._at_mean(cases), statistic.moments(*cases.arrays)
        return np.where(np.isinf(derivative), np.inf, derivative * law.variance * derivative)

    def spans(self, cases: Cases, low: Floats, high: Floats) -> list[Span]:
        inverse = self._inverse(cases)
        top, bottom = inverse.edges
        return [
            Span.between(low, np.minimum(high, top), inverse.point_of),
            Span.between(np.maximum(low, bottom), high, inverse.point_of),
        ]

    def regime_of_estimate(self, estimate: Floats) -> NDArray[np.str_]:
        """Name the band of T, whatever the estimate within it."""
        return np.where(np.isnan(estimate), "critical", np.where(estimate < 1, "high", "low"))

    @property
    def caveat(self) -> str:
        b1, b2 = self.bands
        return (
            "This estimator converges to a limit that differs from β at finite N (see "
            f"theory.limit), and is undefined for β between {b1:g} and {b2:g}."
        )


@dataclasses.dataclass(frozen=True)
class Pair(Banded):
    title = "the pair-correlation estimator"
    condition = 5

    def share_and_offset(self, n: Floats, k: Floats) -> tuple[Floats, Floats]:
        return (k - 1) / n, k

    def _high_error(self, n: Floats, k: Floats) -> Floats:
        return k * (k - 1) * (np.log(n) / n) ** 2


@dataclasses.dataclass(frozen=True)
class Asymptotic(Banded):
    title = "the large-population estimator"
    condition = 6

    alpha: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None:
            alpha = checks.within(self.alpha, "alpha", 0.0, 1.0)
            checks.require(alpha > 0, "alpha must be above 0, or the estimate is always 1")

    def for_some(self, shape: tuple[int, ...], index: Any = ...) -> Self:
        if self.alpha is None:
            return self
        try:
            alpha = np.broadcast_to(np.asarray(self.alpha, float), shape)
        except ValueError:
            raise ValueError(f"alpha has shape {np.shape(self.alpha)}, not {shape}") from None
        return dataclasses.replace(self, alpha=alpha.ravel()[index])

    def share_and_offset(self, n: Floats, k: Floats) -> tuple[Floats, Floats]:
        return k / n if self.alpha is None else np.ravel(self.alpha).astype(float), np.zeros(1)

    def _high_error(self, n: Floats, k: Floats) -> Floats:
        return np.sqrt(k)
