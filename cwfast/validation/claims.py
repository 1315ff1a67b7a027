"""What a claim is, and the means of testing one."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cwfast import rates
from cwfast._kernels.compile import Floats
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.studies.runner import study
from cwfast.studies.study_result import StudyResult
from cwfast.theory import finite_sample

STANDARD_ERRORS = 4.0  # that a simulated figure may be off by
ROUNDING = 1e-9


class Finding(NamedTuple):
    """A claim holds if ``measured`` is within ``error`` of ``theory``, or below it for a bound."""

    theory: float
    measured: float
    error: float
    is_bound: bool = False
    printed: float | None = None  # the theory as the paper has it, where that is wrong

    def holds(self, theory: float) -> bool:
        if self.is_bound:
            return self.measured <= theory + self.error
        return self.measured == theory or abs(self.measured - theory) <= self.error


def exactly(theory: float, measured: float, printed: float | None = None) -> Finding:
    return Finding(
        theory, measured, ROUNDING * abs(theory) if math.isfinite(theory) else 0.0, False, printed
    )


def at_most(bound: float, measured: float, printed: float | None = None) -> Finding:
    return Finding(bound, measured, 0.0, True, printed)


class Case(NamedTuple):
    beta: float
    population: int
    observed: int
    ballots: int
    method: str

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `theory.limit` and `theory.variance`."""
        return {name: value for name, value in self._asdict().items() if name != "ballots"}

    @property
    def model(self) -> CurieWeiss:
        return CurieWeiss(self.beta, self.population, observed=self.observed)


@dataclasses.dataclass
class Bench:
    """The random numbers and effort of one validation, and the studies that it has run."""

    rng: np.random.Generator
    effort: int
    workers: int | None
    _studies: dict[Case, StudyResult] = dataclasses.field(default_factory=dict)

    def study(self, case: Case) -> StudyResult:
        if case not in self._studies:
            is_slow = case.method == "mle" and case.observed < case.population
            self._studies[case] = study(
                case.beta,
                case.population,
                case.ballots,
                observed=case.observed,
                methods=case.method,
                replicates=self.effort * (1000 if is_slow else 40_000),
                keep=True,
                rng=self.rng,
                workers=self.workers,
            )
        return self._studies[case]

    def estimates(self, case: Case) -> Floats:
        return np.ravel(self.study(case).estimates)  # type: ignore[arg-type]

    def slope(self, case: Case, y: float) -> tuple[float, float]:
        """Return how fast P(estimate >= y) falls with the ballots, and its error.

        The probability is about c·exp(-n·J)/√n. What that leaves out is allowed 1% of J.
        """
        counts = np.array([case.ballots, 2 * case.ballots])
        options: dict[str, Any] = {"rng": self.rng, "workers": self.workers, "method": case.method}
        found = rates.probability(
            y, np.inf, case.model, counts, relative_error=0.05 / self.effort**0.5, **options
        )
        slope = (found.log_estimate[0] - found.log_estimate[1] - 0.5 * math.log(2)) / case.ballots
        return slope, STANDARD_ERRORS * math.hypot(
            *found.relative_error
        ) / case.ballots + 0.01 * slope


def mean_of(values: Floats, theory: float, printed: float | None = None) -> Finding:
    error = STANDARD_ERRORS * values.std() / math.sqrt(values.size)
    return Finding(theory, float(values.mean()), error, False, printed)


def variance_of(
    values: Floats, ballots: int, theory: float, printed: float | None = None
) -> Finding:
    """Test a claim about the limit of n·Var."""
    return mean_of(ballots * (values - values.mean()) ** 2, theory, printed)


def normality_of(values: Floats) -> Finding:
    """Bound the Kolmogorov distance from a normal law by its 99.99% point."""
    from scipy.special import ndtr

    cdf = ndtr(np.sort(values - values.mean()) / values.std())
    distance = abs(cdf - (np.arange(values.size) + 0.5) / values.size).max()
    return at_most(2.2 / math.sqrt(values.size), distance)


def law_of_mean_square(model: CurieWeiss, ballots: int) -> tuple[Floats, Floats]:
    """Return every value of T and its probability."""
    sums, chances = finite_sample.law_of_mean_square(model, ballots)
    return sums / ballots + model.observed % 2, chances


def plain_rate(model: CurieWeiss, t: float) -> float:
    """Return the rate of T at a value, as the supremum that defines it, on the whole lattice."""
    from scipy.optimize import minimize_scalar

    margins = np.arange(-model.observed, model.observed + 1, 2)
    logs, excess = model.logpmf(margins), margins**2 - t
    return -minimize_scalar(lambda tilt: np.logaddexp.reduce(logs + tilt * excess), tol=1e-12).fun


class Claim(NamedTuple):
    source: str
    statement: str
    test: Callable[[Bench], Finding]


def claim(
    claims: list[Claim], source: str, statement: str
) -> Callable[[Callable[[Bench], Finding]], None]:
    """Return a decorator that enters a test in a table of claims."""
    return lambda test: claims.append(Claim(source, statement, test))


class Bound(NamedTuple):
    """A bound can be wrong by being too small to hold, or by not being the stated one."""

    given: float  # by the library
    stated: float  # the theorem's formula, worked out apart from the library's
    bounded: float
    printed: float | None = None


def bound_claim(
    claims: list[Claim], source: str, statement: str
) -> Callable[[Callable[[], Bound]], None]:
    """Return a decorator that enters the two claims about a bound."""

    def enter(find: Callable[[], Bound]) -> None:
        def holds(bench: Bench) -> Finding:
            found = find()
            return at_most(found.given, found.bounded, found.printed)

        def is_as_stated(bench: Bench) -> Finding:
            found = find()
            return exactly(found.stated, found.given)

        claims.extend(
            [
                Claim(source, statement, holds),
                Claim(source, "that bound has the stated value", is_as_stated),
            ]
        )

    return enter
