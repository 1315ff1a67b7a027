"""The exact law of an estimator at a given number of ballots."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast._support.records import Record
from cwfast.estimation import statistic
from cwfast.estimation.methods import look_up
from cwfast.estimation.methods.base import DEFAULT_BANDS, Bands
from cwfast.models.curie_weiss import CurieWeiss, require_curie_weiss
from cwfast.theory.convolution import law_of_sum

MAX_SIZE = 2 * 10**8  # ballots·K²
MAX_BALLOTS = 10**5
_VALUES_AT_A_TIME = 2**20


def law_of_mean_square(model: CurieWeiss, ballots: int) -> tuple[Floats, Floats]:
    """Return each value of the sum over the ballots of Σ² - K mod 2, and its probability."""
    odd = model.observed % 2
    sizes, unit = np.arange(odd, model.observed + 1, 2), 4 << odd
    logs = np.logaddexp(model.logpmf(sizes), np.where(sizes > 0, model.logpmf(-sizes), -np.inf))
    sums, chances = law_of_sum(sizes**2 // unit, logs, ballots)
    return unit * sums.astype(np.float64), chances


@dataclasses.dataclass(frozen=True, eq=False)
class EstimatorLaw(Record):
    """The result of `estimator_law`. Its figures are defined as those of a study.

    Attributes
    ----------
    values, probabilities : numpy.ndarray
        Each estimate that can occur, in rising order from -inf to inf, and then NaN for none.
    bias, sd, rmse : float
        Of the finite estimates, against the model's β.
    infinite, undefined : float
        The probabilities of such estimates.
    """

    values: Floats = dataclasses.field(repr=False)
    probabilities: Floats = dataclasses.field(repr=False)
    bias: float
    sd: float
    rmse: float
    infinite: float
    undefined: float

    @cached_property
    def _defined(self) -> Floats:
        return self.probabilities[~np.isnan(self.values)]

    @cached_property
    def _below(self) -> Floats:
        return np.minimum(np.append(0.0, self._defined.cumsum()), 1.0)

    @cached_property
    def _above(self) -> Floats:
        return np.minimum(np.append(self._defined[::-1].cumsum()[::-1], 0.0), 1.0)

    def cdf(self, beta: ArrayLike) -> Any:
        """Return P(estimate <= beta). An undefined estimate is in neither tail."""
        return self._below[self.values.searchsorted(checks.reals(beta, "beta"), "right")]

    def sf(self, beta: ArrayLike) -> Any:
        """Return P(estimate > beta)."""
        return self._above[self.values.searchsorted(checks.reals(beta, "beta"), "right")]

    def ppf(self, q: ArrayLike) -> Any:
        """Return a quantile of the estimates that are defined, the infinite ones included."""
        reached = checks.within(q, "q", 0.0, 1.0) * self._below[-1]
        return self.values[self._below[1:].searchsorted(reached)]


def estimator_law(
    model: CurieWeiss,
    ballots: int,
    method: str = "mle",
    *,
    bands: Bands = DEFAULT_BANDS,
    alpha: float | None = None,
) -> EstimatorLaw:
    """Return the exact law of an estimate of β from some ballots, with no Monte Carlo error.

    Parameters
    ----------
    model : CurieWeiss
        One group or its subset, which the ballots come from. It may have a field.
    ballots : int
        At most 1e5, and with ballots·K² at most 2e8.
    method, bands, alpha : optional
        As in `cwfast.fit`. The estimate must depend on T alone, which "mle" of a subset does not.

    Examples
    --------
    >>> law = cw.theory.estimator_law(cw.CurieWeiss(0.0, 2), 2)
    >>> law.values, law.probabilities
    (array([-inf,   0.,  inf]), array([0.25, 0.5 , 0.25]))
    """
    law = require_curie_weiss(model, "estimator_law", subset=True, field=True)
    count = checks.count(ballots, "ballots")
    if law.shape or model.observed < 2:
        raise ValueError(
            f"estimator_law needs one group with two or more votes seen, got {model!r}"
        )
    chosen = look_up(method, bands=bands, alpha=alpha).through_mean_square(law.is_subset)
    if chosen is None:
        raise ValueError(
            f"method={method!r} does not depend on T alone for {model!r}; "
            "use method='moment', or cw.study"
        )
    if count > MAX_BALLOTS or count * model.observed**2 > MAX_SIZE:
        raise ValueError(
            f"{count:,} ballots of {model.observed:,} votes are past the limits of 1e5 ballots and "
            "2e8 for ballots·K²; use cw.study, or cw.rates.probability for a tail"
        )
    n, k = np.array([[model.population], [model.observed]], float)
    estimator, (sums, chances) = chosen.estimator(n, k, None), law_of_mean_square(model, count)
    values = np.empty(sums.size)
    for part in (
        slice(first, first + _VALUES_AT_A_TIME) for first in range(0, sums.size, _VALUES_AT_A_TIME)
    ):
        parts = sums[part] / count, (count * (k * k - k % 2) - sums[part]) / count
        values[part] = (
            statistic.moment_estimate(*parts, n, k)
            if estimator.form is None
            else estimator.estimate(parts, n)[0]
        )
    return _summarise(values, chances, model.beta)


def _summarise(values: Floats, chances: Floats, beta: float) -> EstimatorLaw:
    finite = np.isfinite(values)
    low, high, undefined = (
        chances.sum(where=which)
        for which in (values == -np.inf, values == np.inf, np.isnan(values))
    )
    values, chances = values[finite], chances[finite]
    mean = np.average(values, weights=chances) if values.size else np.nan
    sd = np.average((values - mean) ** 2, weights=chances) ** 0.5 if values.size else np.nan
    every = np.hstack([-np.inf, values, np.inf, np.nan])
    each = np.hstack([low, chances, high, undefined])
    figures = mean - beta, sd, np.hypot(mean - beta, sd), low + high, undefined
    return EstimatorLaw(every[each > 0], each[each > 0], *map(float, figures))
