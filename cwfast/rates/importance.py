"""Rare probabilities by importance sampling: draw where the event is typical, and reweight."""

import dataclasses
import math
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats, Words
from cwfast._support import blocks, checks
from cwfast._support.checks import Seed
from cwfast._support.records import Record
from cwfast.estimation import statistic_rates
from cwfast.estimation.cases import Cases
from cwfast.estimation.methods.base import DEFAULT_BANDS, Bands, MeanSquareMethod
from cwfast.estimation.statistic_rates import Span
from cwfast.models import repeated_samples, sampling
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.rates import bounds
from cwfast.rates.asking import check_cases, check_method

_DRAWS_PER_BLOCK = 2**21
_FIRST_ROUND = 4096  # replicates
_ON_THE_EDGE = 1e-13  # T this close to an end of the event, relatively, is in it


@dataclasses.dataclass(frozen=True, eq=False)
class Probability(Record):
    """An estimated probability beside its bound.

    Attributes
    ----------
    estimate, stderr, bound : float or numpy.ndarray
    log_estimate, log_bound : float or numpy.ndarray
        The logarithms, which do not underflow.
    relative_error : float or numpy.ndarray
        ``stderr / estimate``; 0 for an exact value, and inf if no replicate hit the event.
    replicates : int or numpy.ndarray
        The number of samples drawn.
    """

    estimate: Any
    stderr: Any
    bound: Any
    log_estimate: Any
    log_bound: Any
    relative_error: Any
    replicates: Any


def probability(
    low: ArrayLike,
    high: ArrayLike,
    model: CurieWeiss,
    ballots: ArrayLike,
    *,
    method: str | None = None,
    bands: Bands = DEFAULT_BANDS,
    alpha: float | None = None,
    relative_error: float = 0.01,
    max_replicates: int = 10**7,
    rng: Seed = None,
    workers: int | None = None,
) -> Probability:
    """Estimate the probability that the estimate of β is from ``low`` to ``high``, however rare.

    Samples are drawn until the standard error is ``relative_error`` of the result, or
    ``max_replicates`` have been drawn.

    Examples
    --------
    >>> rare = cw.rates.probability(1.63, np.inf, cw.CurieWeiss(1.5, 1001), 100, rng=1)
    >>> print(f"{rare.estimate:.1e} ± {rare.stderr:.0e}, at most {rare.bound:.1e}")
    1.8e-96 ± 2e-98, at most 1.8e-94
    """
    log_bound = bounds.bound(
        low, high, model, ballots, method=method, bands=bands, alpha=alpha, log=True
    )
    checks.require(
        np.asarray(ballots) <= repeated_samples.MAX_BALLOTS,
        "ballots must be at most 1e9, got {n}",
        n=ballots,
    )
    chosen = check_method(check_cases(model, None), method, bands, alpha)
    goal = _Goal(
        checks.positive(relative_error, "relative_error"),
        checks.count(max_replicates, "max_replicates", 2),
        workers,
    )
    randomness, results = sampling.generator(rng), np.empty((3, *np.shape(log_bound)))
    each = np.broadcast(low, high, ballots, model.beta, model.population, model.observed)
    for index, (a, b, n, beta, voters, seen) in zip(np.ndindex(each.shape), each, strict=True):
        one = CurieWeiss(beta, voters, observed=seen)
        results[:, *index] = _estimate(float(a), float(b), one, int(n), chosen, goal, randomness)
    log_estimate, relative, replicates = results
    log_estimate = np.minimum(log_estimate, 0.0)  # two ranges' sampling errors can add up past 1
    estimate = np.exp(log_estimate)
    stderr = np.where(np.isinf(relative), np.nan, relative)[()] * estimate
    return Probability(
        estimate,
        stderr,
        np.exp(log_bound),
        log_estimate,
        log_bound,
        relative,
        replicates.astype(np.int64),
    )


@dataclasses.dataclass(frozen=True)
class _Goal:
    relative_error: float
    max_replicates: int
    workers: int | None


def _estimate(
    low: float,
    high: float,
    model: CurieWeiss,
    ballots: int,
    method: MeanSquareMethod,
    goal: _Goal,
    rng: np.random.Generator,
) -> tuple[float, float, int]:
    """Add up the event's ranges of T. Return the log estimate, its relative error and the cost."""
    cases = check_cases(model, 1)
    spans = method.spans(cases, np.array([low]), np.array([high]))
    parts = [_simulate(span, model, cases, ballots, goal, sampling.new_key(rng)) for span in spans]
    logs, errors, replicates = np.transpose(parts)
    total, found = np.logaddexp.reduce(logs), logs > -np.inf
    error = (
        math.hypot(*(np.exp(logs[found] - total) * errors[found])) if found.any() else errors.max()
    )
    return total, error, replicates.sum()


def _simulate(
    span: Span, model: CurieWeiss, cases: Cases, ballots: int, goal: _Goal, key: Words
) -> tuple[float, float, int]:
    mean = statistic_rates.mean_point(cases)
    above, below, _ = point = span.nearest(mean)
    rate, change = (values.item() for values in statistic_rates.rate_at(cases, point, mean))
    if math.isinf(rate) or math.isinf(change):  # at an end of T's range, every ballot is there
        return -ballots * rate, 0.0, 0
    tilt = change / (2 * model.observed)
    if cases.is_subset:
        plan = repeated_samples.plan_one_model(model, ballots, tilt)
    else:
        plan = repeated_samples.plan_one_model(
            CurieWeiss(model.beta + change, model.population), ballots
        )
    # The one of T's parts that keeps its digits.
    part, sign = (attrgetter("excess"), 1) if above < below else (attrgetter("shortfall"), -1)
    centre, (least, most) = part(point).item(), sorted(part(end).item() for end in span)
    slack = _ON_THE_EDGE * centre if model.observed < 1e9 else 0.0
    step = min(
        max(_DRAWS_PER_BLOCK // repeated_samples.estimate_sample_costs(plan).item(), 1),
        _FIRST_ROUND * 8,
    )

    def block(replicates: range) -> Floats:
        values = part(repeated_samples.draw_totals(plan, key, 0, replicates.start, len(replicates)))
        hits = values[(values >= least - slack) & (values <= most + slack)]
        weights = np.exp(-ballots * tilt * sign * (hits - centre))
        return np.array([weights.sum(), (weights**2).sum()])

    sums, done, error = np.zeros(2), 0, math.inf
    while error > goal.relative_error and done < goal.max_replicates:
        wanted = 1.1 * done * (error / goal.relative_error) ** 2 if error < math.inf else 8 * done
        end = int(min(max(wanted, _FIRST_ROUND), goal.max_replicates))
        ranges = [range(first, min(first + step, end)) for first in range(done, end, step)]
        sums, done = sum(blocks.map_blocks(block, ranges, goal.workers), sums), end
        if sums[0] > 0:
            error = math.sqrt(max(sums[1] * done / sums[0] ** 2 - 1, 0.0) / (done - 1))
    return (math.log(sums[0] / done) if sums[0] > 0 else -math.inf) - ballots * rate, error, done
