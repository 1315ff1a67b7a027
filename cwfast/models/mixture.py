"""Finite mixtures: each ballot picks a component, and its groups then vote independently."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law.moments import compute_anchored_moments
from cwfast._support import blocks, checks
from cwfast.models.curie_weiss import CurieWeiss, _side_summary
from cwfast.models.distribution import FAINT, Costs
from cwfast.models.interface import JointLaw, MarginLaw, Model, Part, Sides
from cwfast.models.small_groups import blended_table

if TYPE_CHECKING:
    from cwfast.models.mixed_draws import MixtureSampler

_TERMS_AT_A_TIME = 2**16
_TERM, _CALL = 50.0, 1e5  # nanoseconds to add a component's value, and for a step of bisection


def log_sum(terms: Floats) -> Floats:
    """Return ln Σ exp(terms) along the first axis. SciPy's costs more than a small mixture."""
    top = np.maximum(terms.max(axis=0), -1e308)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(terms - top).sum(axis=0))


def _compute_deviations(anchors: Floats, shifts: Floats, probabilities: Floats) -> Floats:
    """Return the components' means, ``anchors + shifts``, less their weighted mean.

    The two parts are subtracted separately: at N = 1e15 their sum is rounded to 0.125.
    """
    likeliest = probabilities.argmax()
    differences = (anchors - anchors[likeliest]) + (shifts - shifts[likeliest])
    return differences - probabilities @ differences


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mixture(Model):
    """Ballots that each follow one of several Curie-Weiss laws, picked afresh by chance.

    A mixture of one group is also a `~cwfast.models.interface.MarginLaw`, with ``cdf``, ``ppf``,
    ``expect`` and the rest. In a mixture of several, all groups share the pick, so they depend on
    each other: it is a `~cwfast.models.interface.JointLaw`, with ``cov``, ``group`` and a joint
    ``logpmf``.

    Parameters
    ----------
    components : CurieWeiss
        Of shape (components,) or (components, groups). A group has one N and one K in them all.
    probabilities : array_like
        The chance of each component.

    Examples
    --------
    >>> careless = cw.Mixture(cw.CurieWeiss([1.5, 0.0], 1001), [0.9, 0.1])
    >>> print(f"{careless.cdf(100) - careless.cdf(-100):.4f}")
    0.0998
    >>> shock = cw.Mixture(cw.CurieWeiss(0.0, [100, 400], [[-0.1], [0.1]]), [0.5, 0.5])
    >>> shock.cov().round()
    array([[ 198.,  397.],
           [ 397., 1985.]])
    """

    components: CurieWeiss
    probabilities: Any

    def __new__(cls, components: CurieWeiss, probabilities: ArrayLike) -> Self:
        if not isinstance(components, CurieWeiss):
            raise TypeError(f"components must be one CurieWeiss, got {components!r:.80}")
        if len(components.shape) not in (1, 2) or 0 in components.shape:
            raise ValueError(
                "components must have shape (components,) or (components, groups), "
                f"got {components.shape}"
            )
        kind: Any = _MixedMargin if len(components.shape) == 1 else _MixedGroups
        return object.__new__(kind)

    def __post_init__(self) -> None:
        law = self.components
        chances = checks.within(self.probabilities, "probabilities", 0.0, 1.0, copy=True)
        if chances.shape != law.shape[:1]:
            raise ValueError(
                f"probabilities must have an entry for each of the {law.shape[0]} components, "
                f"got shape {chances.shape}"
            )
        if abs(chances.sum() - 1) > 1e-6:  # room for single precision
            raise ValueError(f"probabilities must sum to 1, got {chances.sum():.9g}")
        for name, sizes in (("population", law.population), ("observed", law.observed)):
            message = f"components must share their {name}, got {{a}} and {{b}}"
            checks.require(sizes == sizes[0], message, a=sizes[0], b=sizes)
            self.__dict__[name] = sizes[0] if self.shape else int(sizes[0])
        chances.flags.writeable = False
        self.__dict__["probabilities"] = chances

    def __repr__(self) -> str:
        chances = np.array2string(self.probabilities, separator=", ", threshold=12)
        return f"Mixture({self.components!r}, {chances})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, (self.components, self.probabilities)  # without the sampler's plans

    @property
    def shape(self) -> tuple[int, ...]:
        """() for one group, or else (groups,)."""
        return self.components.shape[1:]

    @cached_property
    def _chances(self) -> Floats:
        """The probabilities of `_used`."""
        return self.probabilities[self.probabilities > 0] / self.probabilities.sum()

    @cached_property
    def _used(self) -> CurieWeiss:
        """The components that can come up."""
        chosen = self.probabilities > 0
        return self.components if chosen.all() else _select(self.components, chosen)

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether each component's mirror image is there too, with the same probability."""
        law = self._used
        rows = (np.column_stack([law.beta, h, self._chances]) for h in (law.field, -law.field))
        first, second = (each[np.lexsort(each.T)] for each in rows)
        return bool((first == second).all())

    def subset(self, observed: ArrayLike) -> Self:
        """Return the law of ``observed`` of each group's votes."""
        seen = per_group(checks.sizes(observed, "observed"), "observed", self.shape)
        return type(self)(self.components.subset(seen), self.probabilities)

    def given(self, observed: ArrayLike, margin: ArrayLike) -> Self:
        """Return the law of the other votes, given that ``observed`` votes have this margin.

        The seen votes also tell which component the ballot is likely to follow.
        """
        seen = per_group(checks.sizes(observed, "observed", 0), "observed", self.shape)
        lead = per_group(checks.finite(margin, "margin"), "margin", self.shape)
        rest = self._used.given(seen, lead)
        levels = np.where(seen > 0, self._used.subset(np.maximum(seen, 1)).logpmf(lead), 0.0)
        levels = np.log(self._chances) + levels.reshape(len(levels), -1).sum(axis=1)
        chances = np.exp(levels - levels.max())
        return type(self)(rest, chances / chances.sum())

    def support(self) -> tuple[Any, Any]:
        """Return the least and the greatest margin that can occur, as float64."""
        least, most = self._used.support()
        return least.min(axis=0), most.max(axis=0)

    def moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return each group's E S^k, or with ``log`` its logarithm."""
        if checks.count(k, "the order k", 0) % 2 == 0:
            return self._average(self._used.moment(k, log=log, workers=workers), log)
        values = self._odd_average(self._used.moment(k, workers=workers))
        return log_of_odd_moment(values, k) if log else values

    def abs_moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return each group's E |S|^k, or with ``log`` its logarithm."""
        return self._average(self._used.abs_moment(k, log=log, workers=workers), log)

    def correlation(self, k: int = 2, *, workers: int | None = None) -> Any:
        """Return E X1…Xk, the mean product of ``k`` different votes of one group."""
        values = self._used.correlation(k, workers=workers)
        return self._odd_average(values) if k % 2 else self._average(values, False)

    def var(self, *, workers: int | None = None) -> Any:
        """Return the variance of each group's margin."""
        deviations, variances = self._compute_component_moments(workers)
        return self._chances @ (variances + deviations**2)

    def _compute_component_moments(self, workers: int | None) -> tuple[Floats, Floats]:
        """Return the components' means less the mixture's, and their variances."""
        parameters = self._used._parameters
        arrays = parameters.flat(parameters.shape)
        moments = blocks.fill(compute_anchored_moments, *arrays, workers=workers)
        anchors, shifts, variances = (checks.shaped(row, parameters.shape) for row in moments)
        deviations = _compute_deviations(anchors, shifts, self._chances)
        return deviations * (self.observed / self.population), variances

    def _average(self, values: Floats, log: bool) -> Any:
        return log_sum((values.T + np.log(self._chances)).T) if log else self._chances @ values

    def _odd_average(self, values: Floats) -> Any:
        return np.zeros(self.shape)[()] if self.is_symmetric else self._chances @ values

    @cached_property
    def _sampler(self) -> "MixtureSampler":
        from cwfast.models.mixed_draws import MixtureSampler

        return MixtureSampler(self._used._parameters, self._chances)

    def _draw(self, out: Ints, rng: np.random.Generator, workers: int | None) -> None:
        self._sampler.draw(out, rng, workers)

    def _log_mean(self, levels_of: Callable[[Any], Floats], size: int) -> Floats:
        """Average ``size`` probabilities. ``levels_of`` gives their logs for a column of rows."""
        total, step = np.full(size, -np.inf), max(_TERMS_AT_A_TIME // max(size, 1), 1)
        for first in range(0, self._chances.size, step):
            rows = np.s_[first : first + step, np.newaxis]
            total = np.logaddexp(total, log_sum(np.log(self._chances[rows]) + levels_of(rows)))
        return np.minimum(total, 0.0)


class _MixedMargin(Mixture, MarginLaw):
    """A mixture of one group."""

    @property
    def label(self) -> str:
        """The law in a few words, for a legend."""
        return f"mixture of {self._chances.size:,}, N = {self.population:,}"

    def element(self, index: int) -> MarginLaw:
        """Return this law, which is that of one group."""
        return (self,)[index]

    def _mixed(self, s: Floats, levels_of: Callable[[CurieWeiss, Floats], Floats]) -> Any:
        flat = s.ravel()
        levels = self._log_mean(lambda rows: levels_of(_select(self._used, rows), flat), flat.size)
        return checks.shaped(levels, s.shape)

    def _log_pmf(self, s: Floats, workers: int | None) -> Any:
        return self._mixed(s, lambda laws, flat: laws._log_pmf(flat, workers))

    def _log_tail(self, s: Floats, side: int, workers: int | None) -> Any:
        return self._mixed(s, lambda laws, flat: laws._log_tail(flat, side, workers))

    @cached_property
    def _costs(self) -> Costs:
        own, count = self._used._costs, self._chances.size
        entry = own.mass if self.observed < self.population else own.entry
        mass, tail = count * (own.mass + _TERM), count * (own.tail + _TERM)
        return Costs(count * entry, mass, tail, math.log2(self.observed + 1) * (tail + _CALL))

    def _table(self, lattice: Floats, log: bool, workers: int | None) -> Floats:
        if self.observed < self.population:
            return super()._table(lattice, log, workers)
        table = blended_table(self._used._parameters, self._chances, lattice, workers)
        if not log:
            return table
        is_faint = (table < FAINT) & (abs(lattice) <= self.population)
        with np.errstate(divide="ignore"):
            levels = np.log(table)
        if is_faint.any():
            levels[is_faint] = self._log_pmf(lattice[is_faint], workers)
        return levels

    def _peaks(self) -> Floats:
        return self._used._peaks()

    def _sides(self, workers: int | None = None) -> Sides:
        found, logs = _side_summary(self._used._parameters, False, workers), np.log(self._chances)

        def pool(
            log_chance: Floats, mean: Floats, variance: Floats, mode: Floats, shift: Floats
        ) -> tuple[Any, Any, Any]:
            levels = np.maximum(logs + log_chance, -1e300)
            shares = np.exp(levels - levels.max())
            shares /= shares.sum()
            deviations = _compute_deviations(mode, shift, shares)
            return log_sum(logs + log_chance), shares @ mean, shares @ (variance + deviations**2)

        return Sides(
            *pool(
                found.log_yes, found.yes_mean, found.yes_variance, found.yes_peak, found.yes_shift
            ),
            *pool(found.log_no, found.no_mean, found.no_variance, found.no_peak, found.no_shift),
            log_sum(logs + found.log_tied),
        )


class _MixedGroups(Mixture, JointLaw):
    """A mixture of several groups."""

    def group(self, index: int) -> MarginLaw:
        """Return the law of one group's margin."""
        column = np.s_[:, self._group_index(index)]
        return _MixedMargin(_select(self.components, column), self.probabilities)

    def cov(self, *, workers: int | None = None) -> Floats:
        """Return the covariance matrix of the groups' margins."""
        deviations, variances = self._compute_component_moments(workers)
        rows = deviations * np.sqrt(self._chances)[:, np.newaxis]
        return rows.T @ rows + np.diag(self._chances @ variances)

    def _log_pmfs(self, margins: Floats, workers: int | None) -> Floats:
        columns = [np.unique(column, return_inverse=True) for column in margins.T]

        def levels_of(rows: Any) -> Any:
            return sum(
                _select(self._used, (*rows, g)).logpmf(distinct, workers=workers)[:, index]
                for g, (distinct, index) in enumerate(columns)
            )

        return self._log_mean(levels_of, len(margins))

    def _parts(self) -> list[Part]:
        return [Part(np.arange(self.shape[0]), self._chances, self._used._sides())]


def _select(law: CurieWeiss, index: Any) -> CurieWeiss:
    beta, population, field, observed = (
        array[index] for array in (law.beta, law.population, law.field, law.observed)
    )
    return CurieWeiss(beta, population, field, observed=observed)


def per_group(values: Floats, name: str, shape: tuple[int, ...]) -> Floats:
    """Return one value for each group, given that or one for all."""
    if values.shape not in ((), shape):
        wanted = f" or one for each of the {shape[0]} groups" if shape else ""
        raise ValueError(f"{name} must be one number{wanted}, got shape {values.shape}")
    return values if values.shape == shape else np.full(shape, values)


def log_of_odd_moment(values: Any, order: int) -> Any:
    message = f"E S^{order} has no logarithm where it is negative, got {{value}}"
    checks.require(values >= 0, message, value=values)
    with np.errstate(divide="ignore"):
        return np.log(values)
