"""Bounds on probabilities that hold for every number of ballots. None is above 1.

With ``joint=True`` a bound is for all groups at once, which are the last axis. With ``log=True`` it
is returned as a logarithm, which stays in range where the bound would underflow.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast._support.roots import find_roots
from cwfast.estimation.methods.base import DEFAULT_BANDS, Bands
from cwfast.models.curie_weiss import CurieWeiss, require_curie_weiss
from cwfast.rates import functions
from cwfast.rates.asking import check_cases, check_method


def check_interval(low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    lows, highs = checks.reals(low, "low"), checks.reals(high, "high")
    checks.common_shape(low=lows, high=highs)
    checks.require(lows <= highs, "low must not exceed high, got {a} and {b}", a=lows, b=highs)
    return lows, highs


def _chernoff(rate: Floats, ballots: ArrayLike, combine: np.ufunc | None, log: bool) -> Any:
    """Return 2·exp(-n·rate), combined over the last axis in logs."""
    count = checks.sizes(ballots, "ballots")
    checks.common_shape(model=np.asarray(rate), ballots=count)
    value = np.minimum(math.log(2) - count * rate, 0.0)
    if combine is not None and value.ndim:
        value = np.minimum(combine.reduce(value, axis=-1), 0.0)
    return value if log else np.exp(value)


def bound(
    low: ArrayLike,
    high: ArrayLike,
    model: CurieWeiss,
    ballots: ArrayLike,
    *,
    method: str | None = None,
    bands: Bands = DEFAULT_BANDS,
    alpha: ArrayLike | None = None,
    joint: bool = False,
    log: bool = False,
) -> Any:
    """Bound the probability that the estimate is from ``low`` to ``high``, by 2·exp(-n·inf J).

    The joint bound is on every group's estimate being in its interval.

    Examples
    --------
    >>> print(f"{cw.rates.bound(1.6, np.inf, cw.CurieWeiss(1.5, 1001), 100, log=True):.1f}")
    -134.2
    """
    lows, highs = check_interval(low, high)
    cases = check_cases(model, None, low=lows, high=highs)
    chosen = check_method(cases, method, bands, alpha)
    rate = chosen.least_rate(cases, cases.full_length(lows), cases.full_length(highs))
    return _chernoff(rate.reshape(cases.shape), ballots, np.add if joint else None, log)


def weight_bound(
    low: ArrayLike,
    high: ArrayLike,
    model: CurieWeiss,
    ballots: ArrayLike,
    *,
    joint: bool = False,
    log: bool = False,
) -> Any:
    """Bound the probability that the estimated optimal weight is from ``low`` to ``high``.

    The joint bound is on every group's weight being in its interval.
    """
    lows, highs = check_interval(low, high)
    require_curie_weiss(model, "the weight's bound", subset=False)
    rate = functions.weight(np.clip(model.abs_moment(1), lows, highs), model)
    return _chernoff(rate, ballots, np.add if joint else None, log)


def range_bound(
    model: CurieWeiss,
    ballots: ArrayLike,
    *,
    method: str | None = None,
    bands: Bands = DEFAULT_BANDS,
    alpha: ArrayLike | None = None,
    joint: bool = False,
    log: bool = False,
) -> Any:
    """Bound the probability that the estimate is negative or infinite, by 2·exp(-n·δ).

    The joint bound is on that happening in any group, and is the sum of the groups' bounds.
    """
    rate = functions.delta(model, method=method, bands=bands, alpha=alpha)
    return _chernoff(rate, ballots, np.logaddexp if joint else None, log)


def set_bound(rate: ArrayLike, groups: int, ballots: ArrayLike, *, log: bool = False) -> Any:
    """Bound the probability that the estimates of M ``groups`` lie in a closed set of any shape.

    ``rate`` is the least joint J on the set. The bound is Q(M, max(0, n·rate - M ln 2)), with Q
    the regularised upper gamma function.
    """
    from scipy.special import gammaln, logsumexp, xlogy

    rates, count = checks.within(rate, "rate", 0, np.inf), checks.sizes(ballots, "ballots")
    powers = np.arange(checks.count(groups, "groups", 1, 10**7))
    checks.common_shape(rate=rates, ballots=count)
    x = np.clip(count * rates - powers.size * math.log(2), 0.0, 1e300)
    series = logsumexp(xlogy(powers, x[..., np.newaxis]) - gammaln(powers + 1), axis=-1)
    value = np.where(np.isinf(rates), -np.inf, np.minimum(series - x, 0.0))[()]
    return value if log else np.exp(value)


def _error_rate(
    error: ArrayLike, model: CurieWeiss, method: str | None, bands: Bands, alpha: ArrayLike | None
) -> Floats:
    """Return the rate at which the estimate is ``error`` or more from β, or is undefined."""
    errors = checks.finite(error, "error")
    checks.require(errors > 0, "error must be above 0, got {value}", value=errors)
    cases = check_cases(model, None, error=errors)
    chosen = check_method(cases, method, bands, alpha)
    checks.require(np.isfinite(cases.beta), "an error needs a finite beta, got {b}", b=cases.beta)
    low, high = (cases.full_length(model.beta + side * errors) for side in (-1, 1))
    return chosen.rate_of_leaving(cases, low, high).reshape(cases.shape)


def deviation_bound(
    error: ArrayLike,
    model: CurieWeiss,
    ballots: ArrayLike,
    *,
    method: str | None = None,
    bands: Bands = DEFAULT_BANDS,
    alpha: ArrayLike | None = None,
    joint: bool = False,
    log: bool = False,
) -> Any:
    """Bound the probability that the estimate is ``error`` or more from β, or is undefined.

    The joint bound is on that happening in any group.
    """
    rate = _error_rate(error, model, method, bands, alpha)
    return _chernoff(rate, ballots, np.logaddexp if joint else None, log)


def ballots_needed(
    error: ArrayLike,
    model: CurieWeiss,
    *,
    level: float = 0.95,
    method: str | None = None,
    bands: Bands = DEFAULT_BANDS,
    alpha: ArrayLike | None = None,
    joint: bool = False,
) -> Any:
    """Return the fewest ballots for which `deviation_bound` is at most 1 - ``level``.

    The result is a float: inf where the estimator's limit is itself that far from β.

    Examples
    --------
    >>> print(cw.rates.ballots_needed(0.01, cw.CurieWeiss(1.5, 1001)))
    234.0
    """
    budget = math.log(2 / (1 - checks.level(level)))
    rate = _error_rate(error, model, method, bands, alpha)
    if not (joint and rate.ndim):
        with np.errstate(divide="ignore"):
            return np.maximum(np.ceil(budget / rate), 1.0)
    rates = np.minimum(rate.reshape(-1, rate.shape[-1]), 1e300)
    needed, reachable = np.full(len(rates), np.inf), rates.min(axis=1) > 0
    rates = rates[reachable]

    def equations(n: Floats, which: Any) -> tuple[Floats, Floats, Floats]:
        terms = np.exp(budget - n[:, np.newaxis] * rates[which])
        return -np.log(terms.sum(axis=1)), (terms * rates[which]).sum(axis=1) / terms.sum(axis=1), n

    needed[reachable] = find_roots(equations, budget / rates.min(axis=1), 0.0)
    return np.maximum(np.ceil(needed), 1.0).reshape(rate.shape[:-1])[()]
