"""The Curie-Weiss model and the exact law of its margin."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cwfast._kernels.compile import Floats, Ints, RangeKernel
from cwfast._kernels.law import (
    correlations,
    magnitudes,
    moments,
    short,
    sides,
    subset_sums,
    tails,
)
from cwfast._kernels.law.subset_information import subset_informations
from cwfast._support import blocks, checks
from cwfast.models.distribution import ABOVE, Costs
from cwfast.models.interface import Magnitude, MarginLaw, Sides
from cwfast.models.parameters import Parameters, check_parameters
from cwfast.models.small_groups import MOST_POWER, Sum, blended_table, summed

MAX_MOMENT_ORDER = 64
_WHOLE_COSTS = Costs(entry=6.0, mass=6.0, tail=1e3, quantile=5e3)
_SUBSET_COSTS = Costs(entry=60.0, mass=700.0, tail=15e3, quantile=5e4)


def abridged(array: NDArray[Any]) -> str:
    return np.array2string(array, separator=", ", threshold=12) if array.ndim else str(array)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CurieWeiss(MarginLaw):
    """Groups of voters who vote ±1, with P(x) ∝ exp(β S²/(2N) + h S) for the margin S.

    The parameters broadcast, and each element is an independent group. Every method is exact to
    rounding error at a cost that does not depend on N. Each takes ``workers``, the number of
    threads (by default all usable cores), which never changes a result.

    Parameters
    ----------
    beta : array_like
        The coupling β, from -inf to inf.
    population : array_like
        The number of voters N, from 1 to 1e15.
    field : array_like, optional
        The bias h towards yes.
    observed : array_like, optional
        The number of votes K that are seen; see `subset`. By default all of them.

    Examples
    --------
    >>> model = cw.CurieWeiss(beta=1.0, population=10**12)
    >>> print(f"{model.moment(2):.12e}")
    1.170828382440e+18
    >>> cw.CurieWeiss([0.5, 1.5], 101).abs_moment(1).round(3)
    array([11.277, 85.681])
    """

    beta: Any
    population: Any
    field: Any
    # K of a subset, or None. `dataclasses.replace` copies this, so all votes stay all votes.
    _seen: Any
    _parameters: Parameters = dataclasses.field(init=False, compare=False)

    def __init__(
        self,
        beta: ArrayLike,
        population: ArrayLike,
        field: ArrayLike = 0.0,
        *,
        observed: ArrayLike | None = None,
        _seen: ArrayLike | None = None,
    ) -> None:
        law = check_parameters(beta, population, field, _seen if observed is None else observed)
        if law.shape:
            voters, seen = law.population.astype(np.int64), law.observed.astype(np.int64)
            voters.flags.writeable = seen.flags.writeable = False
            b, n, h, k = (
                checks.stretched(a, law.shape) for a in (law.beta, voters, law.field, seen)
            )
        else:
            b, n, h, k = float(law.beta), int(law.population), float(law.field), int(law.observed)  # type: ignore[assignment]
        self.__dict__.update(
            beta=b,
            population=n,
            field=h,
            observed=k,
            _seen=k if law.is_subset else None,
            _parameters=law,
        )

    def __repr__(self) -> str:
        law = self._parameters
        shown = {"beta": law.beta, "population": law.population.astype(np.int64)}
        if law.field.any():
            shown["field"] = law.field
        if law.is_subset:
            shown["observed"] = law.observed.astype(np.int64)
        return f"CurieWeiss({', '.join(f'{k}={abridged(v)}' for k, v in shown.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        law = self._parameters  # through the constructor, so that the arrays stay read-only
        return partial(CurieWeiss, observed=law.observed), (law.beta, law.population, law.field)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the parameters broadcast to."""
        return self._parameters.shape

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping yes and no leaves the law as it is: whether the field is 0."""
        return not np.count_nonzero(self._parameters.field)

    def subset(self, observed: ArrayLike) -> "CurieWeiss":
        """Return the law of ``observed`` of the votes. Its methods are about their margin Σ.

        Examples
        --------
        >>> survey = cw.CurieWeiss(1.5, 10**12).subset(1000)
        >>> print(f"{survey.cdf(850):.6f}")
        0.657806
        """
        law = self._parameters
        part = CurieWeiss(law.beta, law.population, law.field, observed=observed)
        if law.is_subset:
            seen = part._parameters.observed
            message = "observed must not exceed the {most} votes of this subset, got {k}"
            checks.require(seen <= law.observed, message, k=seen, most=law.observed)
        return part

    def given(self, observed: ArrayLike, margin: ArrayLike) -> "CurieWeiss":
        """Return the law of the other votes, given that ``observed`` votes have this margin.

        Examples
        --------
        >>> cw.CurieWeiss(0.5, 1000).given(200, 40)
        CurieWeiss(beta=0.4, population=800, field=0.02)
        """
        law = self._parameters
        seen, lead = checks.sizes(observed, "observed", 0), checks.finite(margin, "margin")
        checks.common_shape(model=np.broadcast_to(0.0, law.shape), observed=seen, margin=lead)
        message = "observed must leave some of the {most} votes unseen, got {k}"
        checks.require(seen < law.observed, message, k=seen, most=law.observed)
        possible = (abs(lead) <= seen) & ((lead + seen) % 2 == 0)
        checks.require(possible, "{k} votes cannot have margin={s}", k=seen, s=lead)
        checks.require(np.isfinite(law.beta), "given needs a finite beta, got {b}", b=law.beta)
        rest = law.population - seen
        beta, field = law.beta * (rest / law.population), law.beta * (lead / law.population)
        return CurieWeiss(beta, rest, law.field + field, observed=law.observed - seen)

    @property
    def label(self) -> str:
        """One group's law in a few words, for a legend."""
        if self.shape:
            return repr(self)
        voters, seen = (
            f"{n:.3g}" if n >= 10**7 else f"{n:,}" for n in (self.population, self.observed)
        )
        parts = {
            "β": f"{self.beta:.9g}",
            "N": voters,
            "K": seen * self._parameters.is_subset,
            "h": f"{self.field:g}" * bool(self.field),
        }
        return ", ".join(f"{symbol} = {value}" for symbol, value in parts.items() if value)

    def element(self, index: int) -> "CurieWeiss":
        """Return the law of one group, counted along the flattened shape."""
        beta, population, field, observed = (
            np.broadcast_to(array, self.shape).flat[index] for array in self._parameters.arrays
        )
        return CurieWeiss(beta, population, field, observed=observed)

    def log_partition(self, *, workers: int | None = None) -> Any:
        """Return ln Z, the log of the sum of the weights of all 2^N configurations.

        A subset's law is a marginal of the same weights, and has the same Z.
        """
        wanted = Sum(short.LOG_PARTITION)
        return self._sum(wanted, moments.summaries, moments.LOG_PARTITION, workers=workers)

    def _sum(
        self, wanted: Sum | None, kernel: RangeKernel[Floats], *options: Any, **keywords: Any
    ) -> Any:
        """`Parameters.evaluate` a kernel, or take the short sum that gives the same."""
        if wanted is None or not self.shape:
            return self._parameters.evaluate(kernel, *options, **keywords)

        def general(law: Parameters) -> Any:
            return law.evaluate(kernel, *options, **keywords)

        return summed(self._parameters, wanted, general, workers=keywords["workers"])

    def moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return E S^k.

        Parameters
        ----------
        k : int
            The order, from 0 to 64. For a subset, odd orders go up to 19.
        log : bool, optional
            Return the logarithm, which stays in range where the moment would not.

        Raises
        ------
        OverflowError
            If a moment is beyond the largest float and ``log`` is false.
        """
        return self._moment(k, False, log, workers)

    def abs_moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return E |S|^k. The parameters are those of `moment`."""
        return self._moment(k, True, log, workers)

    def _moment(self, k: int, absolute: bool, log: bool, workers: int | None) -> Any:
        law, order = self._parameters, checks.count(k, "the order k", 0, MAX_MOMENT_ORDER)
        polynomial, signed = not (absolute and order % 2), order % 2 == 1 and not absolute
        if signed and log:
            message = f"E S^{order} has no logarithm where it is negative, at field={{h}}"
            checks.require(law.field >= 0, message, h=law.field)
        power = None if log or order > MOST_POWER else Sum(short.MEAN, lambda s: s**order, signed)
        if order == 2 and not (law.is_subset or log):
            return self._sum(power, moments.summaries, moments.MEAN_SQUARE, workers=workers)
        if not law.is_subset:
            values = self._sum(power, moments.moments, order, absolute, bool(log), workers=workers)
        elif signed or (polynomial and order <= correlations.MAX_SUBSET_ORDER):
            checks.count(order, "an odd order k of a subset", 0, correlations.MAX_ORDER)
            kernel = correlations.subset_moments
            values = law.evaluate(kernel, order, with_observed=True, workers=workers)
            with np.errstate(divide="ignore"):
                return np.log(values) if log else values
        else:
            kernel = subset_sums.subset_abs_moments
            values = law.evaluate(kernel, order, bool(log), with_observed=True, workers=workers)
        if order > 20 and not log and np.isinf(values).any():
            raise OverflowError(f"the moment of order k={order} overflows; pass log=True")
        return values

    def magnitude(self) -> Magnitude:
        """Return the mean and the variance of |S|."""
        law = self._parameters
        if law.is_subset or law.field.any():
            return super().magnitude()
        return Magnitude(*law.evaluate(magnitudes.magnitude_summaries)[:2])

    def correlation(self, k: int = 2, *, workers: int | None = None) -> Any:
        """Return E X1…Xk, the mean product of ``k`` different votes, for k up to 20."""
        law, order = self._parameters, checks.count(k, "the order k", 0, correlations.MAX_ORDER)
        if order > checks.extremes(law.observed)[0]:
            message = f"the order k={order} needs that many votes, and there are {{k}}"
            checks.require(order <= law.observed, message, k=law.observed)
        pairs = Sum(short.MEAN, lambda s: (s * s - s[-1]) / (s[-1] * (s[-1] - 1)))  # s[-1] is N
        wanted = pairs if order == 2 else None
        return self._sum(wanted, correlations.correlations, order, workers=workers)

    def fisher_information(self, *, workers: int | None = None) -> Any:
        """Return the information about β in one ballot: Var(S²)/(4N²).

        For a subset it is the information in the seen votes, Var(E[S² | Σ])/(4N²).
        """
        law = self._parameters
        if law.is_subset:
            return law.evaluate(subset_informations, with_observed=True, workers=workers)
        wanted = Sum(short.VARIANCE, np.square, unit=lambda n: 0.25 / n**2)
        return self._sum(wanted, moments.summaries, moments.INFORMATION, workers=workers)

    def var(self, *, workers: int | None = None) -> Any:
        """Return the variance of the margin."""
        if self.is_symmetric:
            return self.moment(2, workers=workers)
        wanted = Sum(short.VARIANCE, is_odd=True)
        return self._sum(wanted, moments.variances, with_observed=True, workers=workers)

    @property
    def _costs(self) -> Costs:
        return _SUBSET_COSTS if self._parameters.is_subset else _WHOLE_COSTS

    def _log_pmf(self, s: Floats, workers: int | None) -> Any:
        def general(law: Parameters, s: Floats) -> Any:
            if s.ndim:
                return law.at_points(tails.log_pmfs, s, workers=workers)[0]
            return law.evaluate(tails.log_pmfs, s.ravel(), with_observed=True, workers=workers)

        return summed(self._parameters, Sum(short.LOG_PMF), general, s, workers=workers)

    def _table(self, lattice: Floats, log: bool, workers: int | None) -> Floats:
        law = self._parameters
        if not (law.is_subset or log):
            return blended_table(law, np.ones(1), lattice, workers)
        kernel = subset_sums.subset_levels if law.is_subset else tails.log_pmfs
        levels = law.at_points(kernel, lattice, workers=workers).ravel()
        return levels if log else np.exp(levels, out=levels)

    def _log_tail(self, s: Floats, side: int, workers: int | None) -> Any:
        def general(law: Parameters, s: Floats) -> Any:
            return law.at_points(tails.log_tails, s, workers=workers)[side]

        return summed(self._parameters, Sum(short.LOG_BELOW + side), general, s, workers=workers)

    def _quantile(self, q: Floats, side: int, workers: int | None) -> Any:
        self._parameters.shape_with("q", q)  # so that an error names q
        found = self._parameters.at_points(tails.quantiles, q, side == ABOVE, workers=workers)
        return found[0] + 0.0  # never -0.0

    def support(self) -> tuple[Any, Any]:
        """Return the least and the greatest margin that can occur, as float64."""
        _, most = super().support()
        unseen = self.population - self.observed  # they can make up for the seen votes
        nearest_tie = np.minimum(most, unseen + self.population % 2)
        most = np.where(self.beta == -np.inf, nearest_tie, most)[()]
        return 0.0 - most, most  # never -0.0

    def entropy(self, *, workers: int | None = None) -> Any:
        """Return the entropy of the margin, in nats."""

        def general(law: Parameters) -> Any:
            return _side_summary(law, True, workers).entropy

        return summed(self._parameters, Sum(short.ENTROPY), general, workers=workers)

    def _sides(self, workers: int | None = None) -> Sides:
        found = _side_summary(self._parameters, False, workers)
        return Sides._make(getattr(found, name) for name in Sides._fields)

    def _peaks(self) -> Floats:
        found = _side_summary(self._parameters, False, None)
        return np.ravel([found.no_peak, found.yes_peak])

    def _draw(self, out: Ints | Floats, rng: np.random.Generator, workers: int | None) -> None:
        from cwfast.models import sampling

        sampling.draw(self._parameters, sampling.new_key(rng), out, workers)

    _draw_floats = _draw  # the kernel converts each block while it is in the cache


def _side_summary(law: Parameters, with_entropy: bool, workers: int | None) -> sides.SideSummary:
    found = blocks.fill(sides.side_summaries, *law.flat(law.shape), with_entropy, workers=workers)
    return sides.SideSummary._make(checks.shaped(row, law.shape) for row in found)


def weight_and_slope(beta: ArrayLike, population: ArrayLike) -> tuple[Any, Any]:
    """Return E|S| and its derivative in β, at zero field."""
    found = check_parameters(beta, population, 0.0, None).evaluate(magnitudes.magnitude_summaries)
    return found.mean, found.slope


def require_curie_weiss(
    model: object, user: str, *, subset: bool, field: bool = False
) -> Parameters:
    """Return the parameters, for a ``user`` whose theory is that of this one model.

    A subset or a field is refused unless the user takes one.
    """
    if not isinstance(model, CurieWeiss):
        raise TypeError(f"{user} needs a model that is a CurieWeiss, got {model!r:.80}")
    law = model._parameters
    if law.is_subset and not subset:
        raise ValueError(f"{user} needs the model of all votes, not a subset: got {model!r}")
    if not field and law.field.any():
        checks.require(
            law.field == 0, user + " needs a model with field 0, got field={h}", h=law.field
        )
    return law
