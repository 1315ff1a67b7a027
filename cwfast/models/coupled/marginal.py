"""The law of one of several coupled groups.

The group feels z along one direction only. With the others integrated out, its law is a mixture
over one number t, however many factors there are.
"""

import dataclasses
import math
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law.nodes import depth_for
from cwfast._support import checks
from cwfast.models import log_means, sums, truncation
from cwfast.models.coupled import search
from cwfast.models.coupled.block import EXACT_WITHIN, LinkedGroups, mixture_over
from cwfast.models.coupled.factors import principal_axes
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.distribution import BELOW, quantile
from cwfast.models.interface import MarginLaw, Sides
from cwfast.models.mixture import per_group

if TYPE_CHECKING:
    from cwfast.models.coupled.groups import CoupledGroups

_DEPTH = 80.0
_MAX_DEPTH = EXACT_WITHIN - sums.LEAST_LOG_PMF  # exact down to the cut-off of `expect`
_PROBE_COUNT = 129


class _Line:
    """The law of t, and of a block's group given t."""

    def __init__(self, block: LinkedGroups, index: int) -> None:
        self._block, self._index = block, index
        self._strength = math.hypot(*block.pulls[index])
        self._along = block.pulls[index] / self._strength

    @cached_property
    def _reach(self) -> Floats:
        return self._block.population @ abs(self._block.pulls @ self._along[:, np.newaxis])

    @cached_property
    def _across(self) -> Floats:
        beta, loadings = self._block.factors
        across = np.linalg.svd(self._along[np.newaxis])[2][1:].T
        return across @ principal_axes(beta, loadings @ across)

    def _log_density(self, points: Floats) -> Floats:
        block = self._block
        if block.factors.rank == 1:
            return block.log_density(points * self._along)
        t, index = np.unique(points[:, 0], return_inverse=True)

        def on_plane(owner: Ints, rest: Floats) -> Floats:
            return block.log_density(np.outer(t[owner], self._along) + rest @ self._across.T)

        reach = block.population @ abs(block.pulls @ self._across)
        return search.log_integrals(on_plane, t.size, reach, block.columns.size, smooth=True)[index]

    def laws_at(self, points: Floats) -> CurieWeiss:
        block, g = self._block, self._index
        fields = block.field[g] + self._strength * points[:, 0]
        return CurieWeiss(
            block.factors.beta[g], block.population[g], fields, observed=block.observed[g]
        )

    def log_chances(self, method: str, margins: Floats) -> Floats:
        """Integrate a method of the group's law over t, with a grid for each distinct margin."""
        distinct, index = np.unique(margins, return_inverse=True)

        def integrand(owner: Ints, points: Floats) -> Floats:
            given = getattr(self.laws_at(points), method)
            levels = given(distinct[owner], workers=self._block.latent.workers)
            return levels + self._log_density(points)

        return search.log_integrals(integrand, distinct.size, self._reach, 1, smooth=False)[index]

    def _nodes(self, depth: float, folded: bool) -> tuple[Floats, Floats]:
        """Return the likely values of t, and their chances."""
        if self._block.factors.rank == 1 and self._block.is_listable:
            solution = self._block.fine_solution(depth)
            return solution.nodes.middle * self._along, solution.probability
        found = search.search(
            lambda _, t: self._log_density(t), 1, self._reach, depth, 1, folded=folded
        )
        levels = self._log_density(found.nodes.middle)
        kept = levels > levels.max() - depth
        weights = np.exp(levels[kept] - levels.max())
        return found.nodes.middle[kept], weights / weights.sum()

    def mixture(self, depth: float) -> Any:
        folded = not np.count_nonzero(self._block.field)
        return mixture_over(self.laws_at, *self._nodes(depth, folded), folded)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CoupledMargin(MarginLaw):
    """The margin of group ``index`` of ``groups``. It has the methods of a one-group `Mixture`."""

    groups: "CoupledGroups"
    index: int

    def __post_init__(self) -> None:
        population, observed = self.groups.population, self.groups.observed
        self.__dict__.update(
            population=int(population[self.index]), observed=int(observed[self.index])
        )

    def __repr__(self) -> str:
        return f"{self.groups!r}.group({self.index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return CoupledMargin, (self.groups, self.index)

    @cached_property
    def _line(self) -> _Line:
        return _Line(*self.groups._locate(self.index))

    @cached_property
    def _likely(self) -> Any:
        return self._line.mixture(_DEPTH)

    @cached_property
    def _deep_mixture(self) -> Any:
        return self._line.mixture(_MAX_DEPTH)

    def _bulk(self, workers: int | None) -> Any:
        """Return the mixture that holds all but the far tails."""
        self.groups._each(workers)
        return self._likely

    @property
    def shape(self) -> tuple[int, ...]:
        """(), since this is one group."""
        return ()

    @property
    def is_symmetric(self) -> bool:
        """Whether there is no field, on this group or any that it is linked to."""
        return not self.groups._locate(self.index)[0].field.any()

    @property
    def label(self) -> str:
        """The law in a few words, for a legend."""
        return f"group {self.index}, N = {self.population:,}"

    def element(self, index: int) -> MarginLaw:
        """Return this law, which is that of one group."""
        return (self,)[index]

    def subset(self, observed: ArrayLike) -> MarginLaw:
        """Return the law of ``observed`` of the group's votes."""
        seen = self.groups.observed.copy()
        seen[self.index] = per_group(checks.sizes(observed, "observed"), "observed", ())
        return self.groups.subset(seen).group(self.index)

    def _log_chance(
        self, method: str, s: Floats, workers: int | None, is_deep: bool = False
    ) -> Any:
        """Sum a mixture. An unlikely event lies beyond its nodes, and gets a grid of its own."""
        self.groups._each(workers)
        mixture, depth = (self._deep_mixture, _MAX_DEPTH) if is_deep else (self._likely, _DEPTH)
        flat = s.ravel()
        levels = getattr(mixture, method)(flat, workers=workers)
        beyond = (levels < EXACT_WITHIN - depth) & (levels > -np.inf)
        if beyond.any():
            levels[beyond] = self._line.log_chances(method, flat[beyond])
        return checks.shaped(levels, s.shape)

    def _log_pmf(self, s: Floats, workers: int | None) -> Any:
        return self._log_chance("logpmf", s, workers)

    def _log_tail(self, s: Floats, side: int, workers: int | None) -> Any:
        return self._log_chance("logcdf" if side == BELOW else "logsf", s, workers)

    def _for_order(self, k: int, workers: int | None) -> Any:
        depth = depth_for(checks.count(k, "the order k", 0, 64))
        return self._bulk(workers) if depth <= _DEPTH else self._line.mixture(depth)

    def moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return E S^k, or with ``log`` its logarithm."""
        return self._for_order(k, workers).moment(k, log=log, workers=workers)

    def abs_moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Any:
        """Return E |S|^k, or with ``log`` its logarithm."""
        return self._for_order(k, workers).abs_moment(k, log=log, workers=workers)

    def correlation(self, k: int = 2, *, workers: int | None = None) -> Any:
        """Return E X1…Xk, the mean product of ``k`` different votes of the group."""
        return self._bulk(workers).correlation(k, workers=workers)

    def mean(self, *, workers: int | None = None) -> Any:
        """Return the mean of the margin."""
        return self.groups.mean(workers=workers)[self.index]

    def var(self, *, workers: int | None = None) -> Any:
        """Return the variance of the margin."""
        return self.groups.var(workers=workers)[self.index]

    def _quantile(self, q: Floats, side: int, workers: int | None) -> Any:
        if ((q > 0) & (q < np.exp(EXACT_WITHIN - _DEPTH))).any():
            return super()._quantile(q, side, workers)
        return quantile(self._bulk(workers), q, side, workers)

    def _sum_terms(self, term: sums.Term | None, smooth: bool, workers: int | None) -> sums.Sum:
        """Sum the bulk, unless ``term`` is large enough to matter on the mass that it omits."""
        if term is None:
            return self._bulk(workers)._sum_terms(None, smooth, workers)
        margins = 2 * np.rint(np.linspace(0, self.observed, _PROBE_COUNT)) - self.observed
        maxima = [truncation.estimate_maximum(term, margins)]

        def record_maximum(margins: Floats) -> Floats:
            values = term(margins)
            maxima.append(abs(values).max())
            return values

        result = self._bulk(workers)._sum_terms(record_maximum, smooth, workers)
        if max(maxima) * math.exp(-_DEPTH) < truncation.RELATIVE_TOLERANCE * result.absolute_total:
            return result
        return self._deep_mixture._sum_terms(term, smooth, workers)

    def _compute_log_mean(self, log_term: sums.Term, smooth: bool, workers: int | None) -> float:
        logpmf = partial(self._log_chance, "logpmf", workers=workers, is_deep=True)
        peaks = self._deep_mixture._peaks()
        return log_means.compute_log_mean(log_term, logpmf, self.observed, peaks, smooth)

    def _sides(self, workers: int | None = None) -> Sides:
        return self._bulk(workers)._sides(workers)

    def _draw(self, out: Ints, rng: np.random.Generator, workers: int | None) -> None:
        self._bulk(workers)._draw(out, rng, workers)
