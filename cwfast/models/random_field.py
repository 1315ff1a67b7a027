"""The Curie-Weiss law in a normal field that is drawn afresh for each ballot."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.field_marginals import STAIRCASE, marginals
from cwfast._kernels.law import correlations
from cwfast._support import blocks, checks
from cwfast._support.interpolation import TABULATE_FROM, tabulated
from cwfast.models.curie_weiss import MAX_MOMENT_ORDER, CurieWeiss, abridged
from cwfast.models.distribution import ABOVE, BELOW, Costs, log_tails_along
from cwfast.models.interface import MarginLaw, Sides
from cwfast.models.mixture import Mixture, log_of_odd_moment

if TYPE_CHECKING:
    from cwfast.models.field_draws import FieldSampler

MAX_SPREAD = 1e30
_PLACES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_REACH = 14.0  # spreads. The mass of a moment of order 64 lies about 8 out
_TABLE_UP_TO = 256  # votes, or `_MARGINS_PER_TAIL` for each tail that is asked of the law
_MARGINS_PER_TAIL = 100
_MARGINAL = 7e3  # nanoseconds for one probability


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RandomField(MarginLaw):
    """Groups whose field is drawn for each ballot from a normal law, as questions differ in appeal.

    The parameters broadcast, and each element is an independent group with fields of its own. It
    is `CurieWeiss` at spread 0, and has its methods but for ``given``, ``log_partition`` and
    ``fisher_information``. For β above -N/8 they are accurate to 1e-9, at a cost that does not grow
    with N.

    Parameters
    ----------
    beta, population : array_like
        As in `CurieWeiss`.
    field, spread : array_like, optional
        The mean and the standard deviation of the field.
    observed : array_like, optional
        The number of votes K that are seen; see `subset`. By default all of them.

    Examples
    --------
    >>> referendum = cw.RandomField(beta=0.5, population=10**9, field=0.05, spread=0.1)
    >>> print(f"{referendum.sf(0):.6f} {referendum.std() / 10**9:.6f}")
    0.691462 0.184796
    """

    beta: Any
    population: Any
    field: Any
    spread: Any
    _seen: Any  # as in `CurieWeiss`
    _plain: CurieWeiss = dataclasses.field(init=False, compare=False)  # the law at spread 0
    _table_error = 5e-10

    def __init__(
        self,
        beta: ArrayLike,
        population: ArrayLike,
        field: ArrayLike = 0.0,
        spread: ArrayLike = 0.0,
        *,
        observed: ArrayLike | None = None,
        _seen: ArrayLike | None = None,
    ) -> None:
        plain = CurieWeiss(beta, population, field, observed=observed, _seen=_seen)
        spreads = checks.within(spread, "spread", 0.0, MAX_SPREAD, copy=True)
        shape = plain._parameters.shape_with("spread", spreads)
        if shape != plain.shape:
            fields = np.broadcast_to(plain.field, shape)
            plain = CurieWeiss(beta, population, fields, observed=observed, _seen=_seen)
        names = "beta", "population", "field", "observed", "_seen"
        self.__dict__.update({name: getattr(plain, name) for name in names}, _plain=plain)
        self.__dict__["spread"] = np.broadcast_to(spreads, shape) if shape else float(spreads)

    def __repr__(self) -> str:
        shared = repr(self._plain).removeprefix("CurieWeiss(").removesuffix(")")
        return f"RandomField({shared}, spread={abridged(np.asarray(self.spread))})"

    def __reduce__(self) -> tuple[Any, ...]:
        parameters = self.beta, self.population, self.field, self.spread
        return partial(RandomField, observed=self._seen), parameters

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the parameters broadcast to."""
        return self._plain.shape

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping yes and no leaves the law as it is: whether the mean field is 0."""
        return self._plain.is_symmetric

    @cached_property
    def _is_plain(self) -> bool:
        return not np.any(self.spread)

    @property
    def label(self) -> str:
        """One group's law in a few words, for a legend."""
        return repr(self) if self.shape else f"{self._plain.label}, spread = {self.spread:g}"

    def _around(self, plain: CurieWeiss, spread: ArrayLike) -> "RandomField":
        return RandomField(plain.beta, plain.population, plain.field, spread, observed=plain._seen)

    def element(self, index: int) -> "RandomField":
        """Return the law of one group, counted along the flattened shape."""
        return self._around(self._plain.element(index), np.asarray(self.spread).flat[index])

    def subset(self, observed: ArrayLike) -> "RandomField":
        """Return the law of ``observed`` of the votes. Its methods are about their margin Σ."""
        return self._around(self._plain.subset(observed), self.spread)

    def support(self) -> tuple[Any, Any]:
        """Return the least and the greatest margin that can occur, as float64."""
        return self._plain.support()

    def _with(self, s: ArrayLike) -> tuple[list[Floats], tuple[int, ...]]:
        """Return β, N, the field, K, the spread and the margins, flat and at full length."""
        law, margins = self._plain._parameters, checks.reals(s, "s")
        shape = law.shape_with("s", margins)
        return [
            np.broadcast_to(a, shape).ravel() for a in (*law.arrays, self.spread, margins)
        ], shape

    def _log_pmf(self, s: Floats, workers: int | None) -> Any:
        if self._is_plain:
            return self._plain._log_pmf(s, workers)
        arrays, shape = self._with(s)
        beta, n, field, k, spread, margin = arrays
        with np.errstate(invalid="ignore"):
            (possible,) = ((abs(margin) <= k) & (margin % 2 == k % 2)).nonzero()
        order = possible[np.lexsort([a[possible] for a in (spread, field, beta, n)])]
        levels = np.full(margin.size, -np.inf)
        args = (a[order] for a in (beta, field, spread, 0 * n, n, k, margin))
        levels[order] = blocks.fill(marginals, *args, workers=workers).value
        return checks.shaped(levels, shape)

    def _log_tail(self, s: Floats, side: int, workers: int | None) -> Any:
        if self._is_plain:
            return self._plain._log_tail(s, side, workers)
        (beta, n, field, k, spread, margin), shape = self._with(s)
        if side == BELOW:
            field, margin = -field, -np.floor(margin) - 1
        return checks.shaped(_log_above(beta, n, field, k, spread, margin, workers=workers), shape)

    @cached_property
    def _costs(self) -> Costs:
        if self._is_plain:
            return self._plain._costs
        seen = np.max(self.observed, initial=1)
        tail = _MARGINAL * min(seen, _MARGINS_PER_TAIL) + 1e6 * (seen > _TABLE_UP_TO)
        is_subset = self._plain._parameters.is_subset
        mass = entry = _MARGINAL * (8 if is_subset else 1)
        if not is_subset and np.all(abs(self.beta) < 0.95):  # nearly all is interpolated
            entry *= min(TABULATE_FROM / seen + 0.005, 1.0)
        return Costs(entry, mass, tail, math.log2(seen + 1) * tail)

    def _table(self, lattice: Floats, log: bool, workers: int | None) -> Floats:
        """Interpolate on pieces that shrink towards unanimity, wherever the law is that smooth."""
        if self._is_plain:
            return self._plain._table(lattice, log, workers)
        beta, n, field, k, spread = map(np.ravel, (*self._plain._parameters.arrays, self.spread))
        if k < n or beta < -1:  # the sums of these hold only on the lattice
            return super()._table(lattice, log, workers)

        def levels_at(sign: float, minority: Floats) -> Floats:
            args = beta, field, spread, 0 * n, n, k, sign * (k - 2 * minority)
            return blocks.fill(marginals, *args, workers=workers).value

        levels = np.full(lattice.size, -np.inf)
        for sign, side in ((-1.0, lattice < 0), (1.0, lattice >= 0)):
            if (chosen := side & (abs(lattice) <= k)).any():
                minority = (k - abs(lattice[chosen])) / 2
                levels[chosen] = tabulated(
                    partial(levels_at, sign), minority, floor=1.0, tolerance=1e-11
                )
        return levels if log else np.exp(levels)

    @cached_property
    def _mixture(self) -> Any:
        """One group's law as a mixture over a rule in the field, which suits its moments.

        They bend sharply at h = 0 and, for β < 0, where the field overcomes it. Panels shrink
        fourfold towards these places, each to the width of its bend.
        """
        beta, field, spread = self.beta, self.field, self.spread
        if not spread:
            return self._plain
        bends = {0.0: 0.25 / self.population}
        if -np.inf < beta < -1:
            bends |= {beta: 1.0, -beta: 1.0}
        edges = [np.arange(-_REACH, _REACH + 1, 4)]
        for place, width in bends.items():
            if abs(place - field) < 2 * _REACH * spread:
                steps = 4.0 ** np.arange(math.log(max(width / spread, 1e-11), 4), 1)
                edges.append((place - field) / spread + np.concatenate([-steps, [0.0], steps]))
        ends = np.unique(np.concatenate(edges).clip(-_REACH, _REACH))[:, np.newaxis]
        half = np.diff(ends, axis=0) / 2
        z = (ends[:-1] + half * (1 + _PLACES)).ravel()
        weights = (half * _WEIGHTS).ravel() * np.exp(-z * z / 2)
        laws = CurieWeiss(beta, self.population, field + spread * z, observed=self._seen)
        return Mixture(laws, weights / weights.sum())  # type: ignore[abstract]

    @property
    def _is_staircase(self) -> bool:
        """Whether one group's moments bend at every margin, so that sums over those are better."""
        return bool(self.spread > 0 and -np.inf < self.beta < min(STAIRCASE * self.population, -1))

    def _each(self, figure: Callable[["RandomField"], Any]) -> Any:
        laws = map(self.element, range(math.prod(self.shape))) if self.shape else [self]
        values = np.array([figure(law) for law in laws], float)
        return values.reshape((*self.shape, *values.shape[1:]))[()]

    def _log_size(self, order: int, workers: int | None) -> Any:
        """Return ln E |S|^order of one group."""
        if not self._is_staircase:
            return self._mixture.abs_moment(order, log=True, workers=workers)
        unit = min(
            1 + self.population * (abs(self.field) + 4 * self.spread) / -self.beta, self.observed
        )
        mean = self.expect(lambda s: abs(s / unit) ** order, smooth=True, workers=workers)
        with np.errstate(divide="ignore"):
            return np.log(mean) + order * math.log(unit)

    def abs_moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return E |S|^k. The parameters are those of `CurieWeiss.moment`."""
        if self._is_plain:
            return self._plain.abs_moment(k, log=log, workers=workers)
        order = checks.count(k, "the order k", 0, MAX_MOMENT_ORDER)
        levels = self._each(lambda law: law._log_size(order, workers))
        if not log and np.any(levels > 709.78):
            raise OverflowError(f"the moment of order k={order} overflows; pass log=True")
        return levels if log else np.exp(levels)

    def moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return E S^k. The parameters are those of `CurieWeiss.moment`."""
        if self._is_plain:
            return self._plain.moment(k, log=log, workers=workers)
        order = checks.count(k, "the order k", 0, MAX_MOMENT_ORDER)
        if order % 2 == 0:
            return self.abs_moment(order, log=log, workers=workers)

        def odd(law: RandomField) -> Any:
            if law.is_symmetric:
                return 0.0
            if law._is_staircase:
                return law.expect(lambda s: s**order, smooth=True, workers=workers)
            return law._mixture.moment(order, workers=workers)

        return log_of_odd_moment(self._each(odd), order) if log else self._each(odd)

    def correlation(self, k: int = 2, *, workers: int | None = None) -> Any:
        """Return E X1…Xk, the mean product of ``k`` different votes, for k up to 20."""
        self._plain.correlation(k, workers=workers)  # for its checks
        order = checks.count(k, "the order k", 0, correlations.MAX_ORDER)

        def of(law: RandomField) -> Any:
            if law.is_symmetric and order % 2:
                return 0.0
            if not (law._is_staircase and order):
                return law._mixture.correlation(order, workers=workers)
            votes = law.subset(order)  # their product is -1 to the number of noes
            return votes.expect(lambda s: 1 - (order - s) % 4, workers=workers)

        return self._each(of)

    def _sides(self, workers: int | None = None) -> Sides:
        def of(law: RandomField) -> Any:
            return (
                MarginLaw._sides(law, workers)
                if law._is_staircase
                else law._mixture._sides(workers)
            )

        return Sides(*np.moveaxis(self._each(of).reshape(*self.shape, len(Sides._fields)), -1, 0))

    def _peaks(self) -> Floats:
        fields = np.append(self.field + self.spread * np.arange(-8, 9), 0.0)
        return CurieWeiss(self.beta, self.population, fields, observed=self._seen)._peaks()

    @cached_property
    def _sampler(self) -> "FieldSampler":
        from cwfast.models.field_draws import FieldSampler

        return FieldSampler(self._plain, np.asarray(self.spread))

    def _draw(self, out: Ints, rng: np.random.Generator, workers: int | None) -> None:
        if self._is_plain:
            self._plain._draw(out, rng, workers)
        else:
            self._sampler.draw(out, rng, workers)


def _log_above(*arrays: Floats, workers: int | None) -> Floats:
    """Return ln P(S > margin), given the arrays of `RandomField._with`."""
    from cwfast.models.field_tails import Questions, log_upper_tails  # SciPy loads only now

    asked = Questions(*arrays)
    k = asked.observed
    yes = np.floor((np.floor(asked.margin.clip(-k - 2, k)) + k) / 2)  # the most that are not above
    levels, is_open = np.where(yes < 0, 0.0, -np.inf), (yes >= 0) & (yes < k)
    laws, index, count = np.unique(
        np.array(asked[:5]), axis=1, return_inverse=True, return_counts=True
    )
    is_short = laws[3] <= np.maximum(_MARGINS_PER_TAIL * count, _TABLE_UP_TO)
    members = np.split(np.argsort(index.ravel(), kind="stable"), count.cumsum()[:-1])
    for each in np.flatnonzero((is_short & (laws[3] < 1e7)) | (laws[4] == 0)):
        beta, n, field, seen, spread = laws[:, each]
        law = RandomField(beta, n, field, spread, observed=seen)
        chosen = members[each][is_open[members[each]]]
        is_open[chosen] = False
        if not spread:
            levels[chosen] = law.logsf(asked.margin[chosen], workers=workers)
        elif chosen.size:
            tails = log_tails_along(law, np.arange(-seen - 2, seen + 3, 2), ABOVE, workers)
            levels[chosen] = tails[yes[chosen].astype(np.int64) + 1]
    if is_open.any():
        rest = asked._replace(margin=2 * yes - k).take(is_open.nonzero()[0])
        levels[is_open] = log_upper_tails(rest, workers)
    return levels
