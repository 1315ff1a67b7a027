"""What a method of estimation must say, and what it gets for nothing."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference.mean_square import LargeNForm
from cwfast._support import checks
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.cases import Cases
from cwfast.estimation.profiles import Profile
from cwfast.estimation.statistic import Parts
from cwfast.estimation.statistic_rates import Span, mean_point, rate_at
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.interface import MarginLaw

Bands = tuple[float, float]  # the ends (b1, b2) of the critical band
DEFAULT_BANDS = (0.9, 1.1)
OTHER_KIND = "; kind='likelihood' gives an interval"  # advice for the robust kind alone
_REGIMES = np.array(["high", "critical", "low"])


class ProfiledGroups(NamedTuple):
    """Some groups, and the profile of each parameter for them."""

    ballots: Ballots
    profiles: Mapping[str, Profile]


class Notes(NamedTuple):
    """Why a figure is missing or infinite, in the order in which the reasons are tried.

    ``{unanimous}`` stands for words that depend on whether all of the group voted.
    """

    no_ballot: str = "no ballot has two votes, and one vote says nothing about β"
    undefined: str = "between the bands, where this method is undefined"
    one_ballot: str = "one ballot has no dispersion to measure" + OTHER_KIND
    one_cluster: str = "one cluster has no dispersion to measure"
    greatest: str = "{unanimous} on every ballot"
    least: str = "split as evenly as the model allows, or more so"


def assign_profiles(
    ballots: Ballots, *plan: tuple[NDArray[np.bool_], Callable[[Ballots], Profile]]
) -> list[ProfiledGroups]:
    """Give each choice of groups to the profile of β that suits their ballots."""
    chosen = [(ballots.select(mask), profile) for mask, profile in plan if mask.any()]
    return [ProfiledGroups(some, {"beta": profile(some)}) for some, profile in chosen]


@dataclasses.dataclass(frozen=True)
class Method(ABC):
    """A method with its settings, which are its fields."""

    title: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ("beta",)
    notes: ClassVar[Notes] = Notes()

    name: str
    bands: Bands = DEFAULT_BANDS

    def __post_init__(self) -> None:
        if self.bands is not DEFAULT_BANDS:
            bands = checks.finite(self.bands, "bands")
            if bands.shape != (2,) or not 0 <= bands[0] < 1 < bands[1]:
                raise ValueError(
                    f"bands must be (b1, b2) with 0 <= b1 < 1 < b2, got {self.bands!r}"
                )
            object.__setattr__(self, "bands", tuple(bands.tolist()))

    def portions(self, ballots: Ballots) -> list[Ballots]:
        """Split the groups, if the method is so slow that a fit should show its progress."""
        return [ballots]

    @abstractmethod
    def solve(self, ballots: Ballots) -> list[ProfiledGroups]:
        """Estimate groups that each have a ballot with two votes."""

    @abstractmethod
    def variance(self, cases: Cases) -> Floats:
        """Return the limit of n·Var(estimate of β) as the number of ballots n grows."""

    def limit(self, cases: Cases) -> Floats:
        """Return what the estimate of β converges to."""
        return cases.beta.copy()

    def model(self, values: Mapping[str, Any], population: Any, observed: Any) -> MarginLaw:
        """Return the law that has the given value of each parameter."""
        return CurieWeiss(values["beta"], population, observed=observed)

    @property
    def likelihood(self) -> "Method":
        """The method that maximises the likelihood of the same model."""
        from cwfast.estimation.methods import look_up

        return look_up("mle", bands=self.bands)

    def through_mean_square(self, is_subset: bool) -> "MeanSquareMethod | None":
        """Return the function of T that this method is for one K and N, if it is one.

        Rates and the quickest studies need it.
        """
        return None

    def regime(self, beta: Floats) -> NDArray[np.str_]:
        """Name the band that each β lies in."""
        b1, b2 = self.bands
        return _REGIMES.take(1 + (beta >= b2) - (beta <= b1))

    def regime_of_estimate(self, estimate: Floats) -> NDArray[np.str_]:
        return self.regime(estimate)

    @property
    def caveat(self) -> str:
        """What a summary must say about the method."""
        return ""


class Estimator(Protocol):
    """A `MeanSquareMethod` for given K and N."""

    @property
    def form(self) -> LargeNForm | None:
        """The form that is inverted; None where T is matched to its exact expectation."""

    def estimate(self, parts: Parts, matched: Floats) -> tuple[Floats, Floats]:
        """Return the estimate and its derivative in T. ``matched`` is the β that expects this T."""

    def end(self, parts: Parts, is_upper: bool) -> Floats:
        """Map an end of an interval for T to that of the interval for β."""

    def covering_range(self, beta: Floats) -> tuple[Parts, Parts]:
        """Invert `end`: the interval for β holds ``beta`` if that for T meets this range."""


@dataclasses.dataclass(frozen=True)
class MeanSquareMethod(Method):
    """A method whose estimate, for one K and N, is an increasing function of T."""

    def through_mean_square(self, is_subset: bool) -> "MeanSquareMethod":
        return self

    @abstractmethod
    def estimator(self, population: Floats, observed: Floats, workers: int | None) -> Estimator: ...

    @abstractmethod
    def spans(self, cases: Cases, low: Floats, high: Floats) -> list[Span]:
        """Return the ranges of T on which the estimate is from ``low`` to ``high``."""

    def least_rate(self, cases: Cases, low: Floats, high: Floats) -> Floats:
        """Return the least of the estimate's rate over each interval. The ends are full length."""
        mean = mean_point(cases)
        rates = [
            rate_at(cases, span.nearest(mean), mean).value for span in self.spans(cases, low, high)
        ]
        return np.min(rates, axis=0)

    def rate_of_leaving(self, cases: Cases, low: Floats, high: Floats) -> Floats:
        """Return the rate at which the estimate is not strictly between ``low`` and ``high``."""
        mean, rate = mean_point(cases), np.zeros(low.size)
        for span in self.spans(cases, low, high):
            holds_mean = (span.low.surplus < mean.surplus) & (mean.surplus < span.high.surplus)
            at_ends = np.minimum(*(rate_at(cases, end, mean).value for end in span))
            rate = np.where(holds_mean, at_ends, rate)
        return rate
