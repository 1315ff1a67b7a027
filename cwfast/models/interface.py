"""What studies, checks, plots and councils may ask of a model.

Every model treats the voters of a group alike, so it is a law of the groups' margins.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law.tails import QUANTILE_SLACK
from cwfast._support import checks
from cwfast._support.checks import Seed
from cwfast._support.records import Record
from cwfast.models import distribution, log_means, sums, truncation
from cwfast.models.distribution import ABOVE, BELOW, Costs
from cwfast.models.margin_types import cast_to_floats_in_place, check_margin_dtype

_PANELS_COST = 1e6  # nanoseconds to find the margins that matter
_MIN_VARIANCE_RATIO = 1e-4  # of Var |S| to E S², below which their difference loses too many digits


class Magnitude(NamedTuple):
    """The ``mean`` and the ``variance`` of |S|, the size of a margin."""

    mean: Any
    variance: Any


class Sides(NamedTuple):
    """The three outcomes of a group's ballot. Means and variances are given the outcome."""

    log_yes: Any  # ln P(S > 0)
    yes_mean: Any
    yes_variance: Any
    log_no: Any  # ln P(S < 0)
    no_mean: Any
    no_variance: Any
    log_tied: Any

    def mirrored(self) -> "Sides":
        """Return the sides with yes and no swapped."""
        yes = self.log_no, -self.no_mean, self.no_variance
        return Sides(*yes, self.log_yes, -self.yes_mean, self.yes_variance, self.log_tied)

    def compute_variance(self) -> Any:
        """Return the variance over all three outcomes."""
        yes, no, tied = np.exp([self.log_yes, self.log_no, self.log_tied])
        # Pair by pair, so that no outcome's mean is set against the mean that it dominates.
        between = yes * no * (self.yes_mean - self.no_mean) ** 2
        between += tied * (yes * self.yes_mean**2 + no * self.no_mean**2)
        total = yes + no + tied
        return (yes * self.yes_variance + no * self.no_variance + between / total) / total


class Part(NamedTuple):
    """Some of a model's groups, independent of the rest, as a mixture of independent groups."""

    columns: Ints
    probabilities: Floats
    sides: Sides  # of shape (components, groups)


class Model(Record, ABC):
    """Groups of voters, whose margins may depend on each other.

    Attributes
    ----------
    population, observed : int or numpy.ndarray
        N and K, of the model's `shape`.
    """

    population: Any
    observed: Any

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one ballot's margins."""

    @property
    @abstractmethod
    def is_symmetric(self) -> bool:
        """Whether swapping yes and no leaves the law as it is."""

    @abstractmethod
    def subset(self, observed: ArrayLike) -> "Model":
        """Return the law of ``observed`` of each group's votes."""

    @abstractmethod
    def logpmf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return the log probability of margins."""

    @abstractmethod
    def moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return each group's E S^k."""

    @abstractmethod
    def abs_moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return each group's E |S|^k."""

    @abstractmethod
    def var(self, *, workers: int | None = None) -> Any:
        """Return the variance of each group's margin."""

    @abstractmethod
    def _draw(self, out: Ints, rng: np.random.Generator, workers: int | None) -> None:
        """Fill a contiguous array with a row of margins for each ballot."""

    def _draw_floats(self, out: Floats, rng: np.random.Generator, workers: int | None) -> None:
        """Fill a contiguous float64 array with the margins that `_draw` gives."""
        margins = out.view(np.int64)
        self._draw(margins, rng, workers)
        cast_to_floats_in_place(margins, workers)

    def _independent(self) -> "MarginLaw | None":
        """Return the groups as independent laws, or None if they must be taken from `_parts`."""
        return None

    def _parts(self) -> list[Part]:
        raise TypeError(f"a {type(self).__name__} does not say how its groups depend on each other")

    def mean(self, *, workers: int | None = None) -> Any:
        """Return the mean of each group's margin."""
        return self.moment(1, workers=workers)

    def std(self, *, workers: int | None = None) -> Any:
        """Return the standard deviation of each group's margin."""
        return np.sqrt(self.var(workers=workers))

    def support(self) -> tuple[Any, Any]:
        """Return the least and the greatest margin that can occur, as float64."""
        maximum = np.array(self.observed, np.float64)[()]
        return 0.0 - maximum, maximum  # never -0.0

    def sample_margins(
        self,
        n: int,
        *,
        rng: Seed = None,
        dtype: DTypeLike | None = None,
        out: NDArray[Any] | None = None,
        workers: int | None = None,
    ) -> NDArray[Any]:
        """Draw the margins of ``n`` independent ballots, exactly.

        Parameters
        ----------
        n : int
        rng : optional
            Anything that `numpy.random.default_rng` takes. A Generator is advanced.
        dtype : optional
            Any signed type that holds every margin exactly; by default that of ``out``, or
            float64. It never changes the draws. In int64, S² overflows from a margin of 3e9.
        out : numpy.ndarray, optional
            The array to fill and return.

        Returns
        -------
        numpy.ndarray
            Of shape ``(n, *self.shape)``.

        Examples
        --------
        >>> cw.CurieWeiss([0.5, 1.0], 10**15).sample_margins(1000, rng=1).shape
        (1000, 2)
        """
        from cwfast.models.sampling import sample_margins

        return sample_margins(self, n, rng, dtype, out, workers)

    def pmf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return the probability of margins, which is 0 for those that cannot occur."""
        return np.exp(self.logpmf(s, workers=workers))

    def magnitude(self) -> Magnitude:
        """Return the mean and the variance of each group's |S|."""
        mean, mean_square = self.abs_moment(1), self.moment(2)
        variance = mean_square - mean**2
        if np.any(variance < _MIN_VARIANCE_RATIO * mean_square):
            variance = self._compute_magnitude_variance()
        return Magnitude(mean, variance)

    @abstractmethod
    def _compute_magnitude_variance(self) -> Any:
        """Return each group's Var |S| without subtracting (E |S|)² from E S²."""

    def sample_votes(
        self, n: int, *, rng: Seed = None, packed: bool = False, workers: int | None = None
    ) -> NDArray[Any]:
        """Draw every vote of ``n`` independent ballots, exactly.

        Parameters
        ----------
        n : int
        rng : optional
            Anything that `numpy.random.default_rng` takes. A Generator is advanced.
        packed : bool, optional
            Return the same draw as ``numpy.packbits(votes > 0, axis=1)``.

        Returns
        -------
        numpy.ndarray
            int8 ±1, with a row for each ballot and the groups' voters side by side.
        """
        from cwfast.models.sampling import sample_votes

        return sample_votes(self, n, rng, packed, workers)


class MarginLaw(Model):
    """The law of one margin. Where it has a shape, each element is an independent group."""

    _table_error = 0.0  # relative, of its tails in a table, where that is more than rounding

    @abstractmethod
    def subset(self, observed: ArrayLike) -> "MarginLaw":
        """Return the law of ``observed`` of the votes."""

    @abstractmethod
    def _log_pmf(self, s: Floats, workers: int | None) -> Any:
        """Return ln P(S = s), point by point."""

    @abstractmethod
    def _log_tail(self, s: Floats, side: int, workers: int | None) -> Any:
        """Return ln P(S <= s) for `BELOW` and ln P(S > s) for `ABOVE`, point by point."""

    @property
    def _costs(self) -> Costs:
        """By default no table pays."""
        return Costs(0.0, 0.0, 0.0, 0.0)

    def _table(self, lattice: Floats, log: bool, workers: int | None) -> Floats:
        """Return the probabilities of consecutive margins, or their logarithms."""
        levels = self._log_pmf(lattice, workers).ravel()
        return levels if log else np.exp(levels, out=levels)

    def pmf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return P(S = s), which is 0 for a margin that cannot occur."""
        return distribution.mass(self, s, False, workers)

    def logpmf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return ln P(S = s)."""
        return distribution.mass(self, s, True, workers)

    def cdf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return P(S <= s)."""
        return distribution.tail(self, s, BELOW, False, workers)

    def logcdf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return ln P(S <= s)."""
        return distribution.tail(self, s, BELOW, True, workers)

    def sf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return P(S > s)."""
        return distribution.tail(self, s, ABOVE, False, workers)

    def logsf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return ln P(S > s)."""
        return distribution.tail(self, s, ABOVE, True, workers)

    def ppf(
        self, q: ArrayLike, *, dtype: DTypeLike | None = None, workers: int | None = None
    ) -> Any:
        """Return the least margin s with P(S <= s) >= q, as ``dtype``, by default float64.

        At q = 0 and q = 1 it is the least and the greatest margin that can occur.
        """
        checked = check_margin_dtype(dtype, self.observed)
        return distribution.quantile(self, q, BELOW, workers).astype(checked, copy=False)

    def isf(
        self, q: ArrayLike, *, dtype: DTypeLike | None = None, workers: int | None = None
    ) -> Any:
        """Return the least margin s with P(S > s) <= q, however small q is, typed as in `ppf`."""
        checked = check_margin_dtype(dtype, self.observed)
        return distribution.quantile(self, q, ABOVE, workers).astype(checked, copy=False)

    def _quantile(self, q: Floats, side: int, workers: int | None) -> Any:
        """Bisect for the least margin that leaves the chance ``q`` on one side."""
        below, above = (q, _complement(q, 1)) if side == BELOW else (_complement(q, -1), q)
        least, most = self.support()
        shape = checks.common_shape(model=np.asarray(most), q=below)
        from_below = below <= above
        with np.errstate(divide="ignore"):
            floor, ceiling = np.log(below) - QUANTILE_SLACK, np.log(above) + QUANTILE_SLACK
        low = np.broadcast_to(np.where(above == 0, most, least), shape)
        high = np.broadcast_to(np.where(below == 0, least, most), shape)
        while (low < high).any():
            middle = low + (high - low) // 4 * 2
            reached = np.where(
                from_below,
                self.logcdf(middle, workers=workers) >= floor if from_below.any() else False,
                self.logsf(middle, workers=workers) <= ceiling if not from_below.all() else False,
            )
            low, high = np.where(reached, low, middle + 2), np.where(reached, middle, high)
        return high.copy()[()]

    def var(self, *, workers: int | None = None) -> Any:
        """Return the variance of the margin."""
        if self.is_symmetric:
            return self.moment(2, workers=workers)
        return self._sides(workers).compute_variance()

    def _compute_magnitude_variance(self) -> Any:
        sides = self._sides()
        return sides._replace(no_mean=-sides.no_mean).compute_variance()

    def entropy(self, *, workers: int | None = None) -> Any:
        """Return the entropy of the margin, in nats."""
        return self._map_elements(lambda law: law._sum_terms(None, True, workers).total)

    def expect(
        self,
        function: Callable[[Floats], ArrayLike],
        *,
        smooth: bool = False,
        log: bool = False,
        workers: int | None = None,
    ) -> Any:
        """Return the mean of a function of the margin.

        Parameters
        ----------
        function : callable
            Takes a flat float array of margins, and returns a value for each.
        smooth : bool, optional
            By default every margin with a probability above 1e-304 is summed, and more than ten
            million of them are refused. If the function is smooth, but for a few kinks or steps,
            some thousands will do at any N.
        log : bool, optional
            ``function`` returns logarithms, with -inf for 0, and the result is the logarithm of
            the mean. Margins are then also summed wherever their terms are large, however small
            their probability.

        Raises
        ------
        ValueError
            Without ``log``, if margins with a probability below 1e-304 would change the mean.

        Examples
        --------
        >>> print(f"{cw.CurieWeiss(0.0, 4).expect(lambda s: s > 0):.4f}")
        0.3125
        >>> print(f"{cw.CurieWeiss(0.5, 10**15).expect(np.square, smooth=True):.6e}")
        2.000000e+15
        >>> print(f"{cw.CurieWeiss(0.0, 10**4).expect(lambda s: 0.5 * s, log=True):.4f}")
        1201.1451
        """
        if not callable(function):
            raise TypeError(f"function must be callable, got {function!r:.80}")

        def term(margins: Floats) -> Floats:
            values = np.asarray(function(margins))
            if values.shape not in ((), margins.shape):
                raise ValueError(
                    f"function must return a value for each margin: got shape {values.shape} "
                    f"for {margins.size} margins"
                )
            return values

        if log:
            return self._map_elements(lambda law: law._compute_log_mean(term, smooth, workers))
        return self._map_elements(
            lambda law: truncation.check_truncation(term, law._sum_terms(term, smooth, workers))
        )

    def _independent(self) -> "MarginLaw":
        return self

    def _map_elements(self, compute: Callable[["MarginLaw"], float]) -> Any:
        laws = map(self.element, range(math.prod(self.shape))) if self.shape else [self]
        return np.array([compute(law) for law in laws]).reshape(self.shape)[()]

    def _list_margins_if_cheap(self) -> Floats | None:
        """Return every margin of one law, if a table of them costs less than finding panels."""
        if 0 < self.observed * self._costs.entry < _PANELS_COST:
            return np.arange(-self.observed, self.observed + 1.0, 2)
        return None

    def _sum_terms(self, term: sums.Term | None, smooth: bool, workers: int | None) -> sums.Sum:
        """Return one law's mean of ``term``, or of -ln P if it is None, down to a cut-off."""
        logpmf = partial(self.logpmf, workers=workers)
        if term and (margins := self._list_margins_if_cheap()) is not None:
            pmf = self._table(margins, False, workers)
            return truncation.sum_and_probe_table(term, pmf, margins, logpmf)
        return sums.compute_mean(term, logpmf, self.observed, self._peaks(), smooth)

    def _compute_log_mean(self, log_term: sums.Term, smooth: bool, workers: int | None) -> float:
        """Return one law's ln E exp(``log_term``)."""
        if (margins := self._list_margins_if_cheap()) is not None:
            return log_means.sum_table(log_term, self._table(margins, True, workers), margins)
        logpmf = partial(self.logpmf, workers=workers)
        return log_means.compute_log_mean(log_term, logpmf, self.observed, self._peaks(), smooth)

    def _peaks(self) -> Floats:
        """Return margins of one law, among which is one in each well."""
        return self.ppf(
            np.concatenate([[1e-14, 1e-8], np.arange(1, 32) / 32, [1 - 1e-8, 1 - 1e-14]])
        )

    def _sides(self, workers: int | None = None) -> Sides:
        """Return the law given each outcome of the ballot."""

        def moments(law: MarginLaw, sign: int) -> tuple[float, float, float]:
            log_chance = law.logsf(0) if sign > 0 else law.logcdf(-1)
            chance = max(np.exp(log_chance), 1e-300)
            # An outcome near the cut-off has no weight in any result, so truncation is not checked.
            mean = law._sum_terms(lambda s: (sign * s > 0) * s, True, None).total / chance
            spread = law._sum_terms(lambda s: (sign * s > 0) * (s - mean) ** 2, True, None)
            return log_chance, mean, spread.total / chance

        laws = map(self.element, range(math.prod(self.shape)))
        rows = [(*moments(law, 1), *moments(law, -1), law.logpmf(0)) for law in laws]
        return Sides(*np.transpose(rows).reshape(-1, *self.shape))

    @property
    def label(self) -> str:
        """One group's law in a few words, for a legend."""
        return repr(self)

    @abstractmethod
    def element(self, index: int) -> "MarginLaw":
        """Return the law of one group, counted along the flattened shape."""


class JointLaw(Model):
    """The law of the margins of groups that depend on each other. Its shape is (groups,)."""

    @abstractmethod
    def cov(self, *, workers: int | None = None) -> Floats:
        """Return the covariance matrix of the groups' margins."""

    @abstractmethod
    def group(self, index: int) -> MarginLaw:
        """Return the law of one group's margin."""

    @abstractmethod
    def _log_pmfs(self, margins: Floats, workers: int | None) -> Floats:
        """Return the log probability of each row."""

    def logpmf(self, s: ArrayLike, *, workers: int | None = None) -> Any:
        """Return the joint log probability of margins, with the groups on the last axis."""
        margins = checks.reals(s, "s")
        if margins.shape[-1:] != self.shape:
            raise ValueError(
                f"s must have a margin for each of the {self.shape[0]} groups on its last axis, "
                f"got shape {margins.shape}"
            )
        levels = self._log_pmfs(margins.reshape(-1, *self.shape), workers)
        return checks.shaped(levels, margins.shape[:-1])

    def _compute_magnitude_variance(self) -> Floats:
        return np.array([self.group(index).magnitude().variance for index in range(self.shape[0])])

    def _group_index(self, index: int) -> int:
        (groups,) = self.shape
        return checks.count(index, "index", -groups, groups - 1) % groups


def _complement(q: Floats, direction: int) -> Floats:
    """Return 1 - q, moved up (1) or down (-1) by the rounding of a q near 1."""
    return np.where((q > 0.5) & (q < 1), 1 - q + direction * 6e-17, 1 - q)


def require_model(model: object, kind: type, user: str) -> None:
    """Refuse what does not have the interface that ``user`` needs."""
    if not isinstance(model, kind):
        raise TypeError(f"{user} needs a model, such as a CurieWeiss; got {model!r:.80}")
