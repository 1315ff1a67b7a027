"""The model of interacting groups."""

import dataclasses
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law.nodes import depth_for
from cwfast._support import blocks, checks
from cwfast.models.coupled.block import LinkedGroups
from cwfast.models.coupled.factors import Factors
from cwfast.models.coupled.marginal import CoupledMargin
from cwfast.models.coupled.partition import MAX_DENSE_GROUPS, find_blocks
from cwfast.models.curie_weiss import MAX_MOMENT_ORDER, CurieWeiss
from cwfast.models.interface import JointLaw, MarginLaw, Part
from cwfast.models.mixture import per_group
from cwfast.models.parameters import check_observed

MAX_COUPLING = 1e6


def _require_one_order(**arguments: Any) -> None:
    """Refuse pandas objects whose labels differ, since groups are taken by position."""
    orders = [
        (name, list(axis))
        for name, value in arguments.items()
        if hasattr(value, "axes")
        for axis in value.axes[: 2 if name == "coupling" else 1]
    ]
    for name, labels in orders[1:]:
        if labels != orders[0][1]:
            raise ValueError(
                f"{name} labels the groups {labels!r:.60}, but {orders[0][0]} has "
                f"{orders[0][1]!r:.60}; put them in one order"
            )


def _check_coupling(coupling: ArrayLike) -> Floats:
    matrix = checks.within(coupling, "coupling", -MAX_COUPLING, MAX_COUPLING)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ValueError(f"coupling must be a square matrix, got shape {matrix.shape}")
    if matrix.tobytes() == matrix.T.tobytes():
        return matrix.copy()
    close = abs(matrix - matrix.T) <= 1e-13 * abs(matrix).max()  # as an inverse would be
    checks.require(close, "coupling must be symmetric, got {a} opposite {b}", a=matrix, b=matrix.T)
    return (matrix + matrix.T) / 2


def _needs_matrix(factors: Factors) -> bool:
    """Tell whether to form J at once: it is small, or its entries may exceed `MAX_COUPLING`."""
    largest = max(abs(factors.diagonal).max(), (factors.loadings**2).sum(axis=1).max())
    return len(factors.beta) <= MAX_DENSE_GROUPS or bool(largest > MAX_COUPLING)


def _format_array(array: NDArray[Any]) -> str:
    return " ".join(np.array2string(array, separator=", ", threshold=25).split())


@dataclasses.dataclass(frozen=True, eq=False, repr=False, init=False)
class CoupledGroups(JointLaw):
    """Groups that interact, with P(x) ∝ exp(½ Σ J_ij S_i S_j / √(N_i N_j) + Σ h_i S_i).

    Every method is exact at any population. Any J will do for up to four groups. For more, J must
    fall into independent blocks or have at most three factors; see `from_factors`.

    Parameters
    ----------
    coupling : array_like
        The symmetric matrix J. Its diagonal is each group's β.
    population : array_like
        Each group's N, from 1 to 1e15.
    field : array_like, optional
        Each group's bias h towards yes.
    observed : array_like, optional
        The number of each group's votes that are seen; see `subset`. By default all of them.

    Examples
    --------
    >>> groups = cw.CoupledGroups([[0.5, 0.25], [0.25, 0.5]], 10**12)
    >>> (groups.cov() / 1e12).round(6)
    array([[2.666667, 1.333333],
           [1.333333, 2.666667]])
    >>> groups.regime
    'high'
    """

    coupling: Any
    population: Any
    field: Any
    # As in `CurieWeiss`, `dataclasses.replace` copies these.
    _seen: Any
    _factors: Factors | None = dataclasses.field(compare=False)
    _definition: Floats | Factors = dataclasses.field(init=False, compare=False)
    _blocks: list[LinkedGroups] = dataclasses.field(init=False, compare=False)

    if not TYPE_CHECKING:  # mypy would take the property for the field's default

        @cached_property
        def coupling(self) -> Floats:
            """The symmetric matrix J. For many groups from factors it is formed on first use."""
            matrix = self._factors.coupling
            matrix.setflags(write=False)
            return matrix

    def __init__(
        self,
        coupling: ArrayLike,
        population: ArrayLike,
        field: ArrayLike = 0.0,
        *,
        observed: ArrayLike | None = None,
        _seen: ArrayLike | None = None,
        _factors: Factors | None = None,
    ) -> None:
        _require_one_order(coupling=coupling, population=population, field=field, observed=observed)
        observed, public = _seen if observed is None else observed, {}
        definition: Floats | Factors
        if isinstance(coupling, Factors):  # from `from_factors`, for many groups
            definition = _factors = coupling
            shape = coupling.beta.shape
        else:
            definition = public["coupling"] = matrix = _check_coupling(coupling)
            shape = matrix.shape[:1]
            if _factors and not np.array_equal(_factors.coupling, matrix):
                _factors = None
        voters = seen = per_group(checks.sizes(population, "population"), "population", shape)
        fields = per_group(
            checks.within(field, "field", -MAX_COUPLING, MAX_COUPLING, copy=True), "field", shape
        )
        if observed is not None:
            seen = per_group(checks.sizes(observed, "observed"), "observed", shape)
            check_observed(seen, voters)
        public |= {
            "population": voters.astype(np.int64),
            "field": fields,
            "observed": seen.astype(np.int64),
        }
        for array in public.values():
            array.setflags(write=False)
        self.__dict__.update(
            public,
            _seen=None if seen is voters or (seen == voters).all() else public["observed"],
            _factors=_factors,
            _definition=definition,
            _blocks=find_blocks(definition, _factors, voters, fields, seen),
        )

    @classmethod
    def from_factors(
        cls, beta: ArrayLike, loadings: ArrayLike, population: ArrayLike, field: ArrayLike = 0.0
    ) -> "CoupledGroups":
        """Return the groups with J = diag(``beta``) + L Lᵀ.

        ``loadings`` is L, of shape (groups,) for one factor or (groups, factors) for up to three.
        Time and memory are linear in the number of groups, except for ``coupling``, `cov`, ``==``,
        ``hash`` and a council's weights, which need a square matrix.

        Examples
        --------
        >>> cw.CoupledGroups.from_factors(0.5, np.full(100, 0.1), 10**6).regime
        'low'
        """
        _require_one_order(beta=beta, loadings=loadings, population=population, field=field)
        limit = MAX_COUPLING**0.5
        columns = checks.within(loadings, "loadings", -limit, limit, copy=True)
        if columns.ndim not in (1, 2) or not len(columns):
            raise ValueError(
                f"loadings must have shape (groups,) or (groups, factors), got {columns.shape}"
            )
        own = checks.within(beta, "beta", -MAX_COUPLING, MAX_COUPLING, copy=True)
        columns = columns[:, np.newaxis] if columns.ndim == 1 else columns
        factors = Factors(per_group(own, "beta", columns.shape[:1]), columns)
        definition: Any = factors.coupling if _needs_matrix(factors) else factors
        return cls(definition, population, field, _factors=factors)

    def __repr__(self) -> str:
        definition = self._definition
        shown = (
            definition._asdict() if isinstance(definition, Factors) else {"coupling": definition}
        )
        shown |= {"population": self.population}
        shown |= {"field": self.field} if self.field.any() else {}
        arguments = ", ".join(f"{name}={_format_array(array)}" for name, array in shown.items())
        observed = "" if self._seen is None else _format_array(self.observed)
        if isinstance(definition, Factors):
            return f"CoupledGroups.from_factors({arguments}){observed and f'.subset({observed})'}"
        return f"CoupledGroups({arguments}{observed and f', observed={observed}'})"

    def __reduce__(self) -> tuple[Any, ...]:
        build = partial(CoupledGroups, observed=self._seen, _factors=self._factors)
        return build, (self._definition, self.population, self.field)

    @property
    def shape(self) -> tuple[int, ...]:
        """(groups,)."""
        return self.field.shape

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping yes and no leaves the law as it is: whether every field is 0."""
        return not np.count_nonzero(self.field)

    @property
    def regime(self) -> str:
        """Whether J's largest eigenvalue is below 1 ("high"), at it ("critical") or "low"."""
        if isinstance(factors := self._definition, Factors):
            tolerance = 1e-15 * len(factors.beta) * max(1.0, -factors.beta.min())
            if factors.has_eigenvalues_below(1 - tolerance):
                return "high"
            return "critical" if factors.has_eigenvalues_below(1 + tolerance) else "low"
        values = np.linalg.eigvalsh(self.coupling)
        if abs(values[-1] - 1) <= 1e-15 * len(values) * abs(values).max():
            return "critical"
        return "high" if values[-1] < 1 else "low"

    def subset(self, observed: ArrayLike) -> "CoupledGroups":
        """Return the law of ``observed`` of each group's votes."""
        sizes = checks.sizes(observed, "observed")
        part = dataclasses.replace(self, coupling=self._definition, _seen=sizes)
        message = "observed must not exceed the {most} votes of this subset, got {k}"
        checks.require(part.observed <= self.observed, message, k=part.observed, most=self.observed)
        return part

    def _each(self, workers: int | None) -> list[LinkedGroups]:
        if workers is not None:
            blocks.check_workers(workers)
        return [block.use(workers) for block in self._blocks]

    def _gather(self, read: Callable[[LinkedGroups], Any], workers: int | None) -> Floats:
        values = np.empty(self.shape)
        for block in self._each(workers):
            values[block.columns] = read(block)
        return values

    def _locate(self, index: int) -> tuple[LinkedGroups, int]:
        block = next(block for block in self._blocks if index in block.columns)
        return block, int(block.columns.searchsorted(index))

    def group(self, index: int) -> MarginLaw:
        """Return the law of one group's margin.

        Examples
        --------
        >>> halves = cw.CoupledGroups(np.full((2, 2), 0.75), 500)
        >>> print(f"{halves.group(0).sf(440):.12f}")
        0.090077252572
        >>> print(f"{cw.CurieWeiss(1.5, 1000).subset(500).sf(440):.12f}")
        0.090077252572
        """
        index = self._group_index(index)
        block, place = self._locate(index)
        if block.factors.rank:
            return CoupledMargin(self, index)
        return block.laws_at(np.empty(0)).element(place)

    def log_partition(self, *, workers: int | None = None) -> float:
        """Return ln Z, the log of the sum of the weights of all configurations."""
        return sum(block.solution.log_partition[0] for block in self._each(workers))

    def mean(self, *, workers: int | None = None) -> Floats:
        """Return the mean of each group's margin."""
        return self._gather(LinkedGroups.mean, workers)

    def cov(self, *, workers: int | None = None) -> Floats:
        """Return the covariance matrix of the groups' margins."""
        if len(self._blocks) == 1:
            return self._each(workers)[0].cov()
        matrix = np.zeros(self.shape * 2)
        for block in self._each(workers):
            matrix[block.columns[:, np.newaxis], block.columns] = block.cov()
        return matrix

    def var(self, *, workers: int | None = None) -> Floats:
        """Return the variance of each group's margin."""
        return self._gather(LinkedGroups.var, workers)

    def moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Floats:
        """Return each group's E S^k, or with ``log`` its logarithm."""
        depth = depth_for(checks.count(k, "the order k", 0, MAX_MOMENT_ORDER))
        return self._gather(
            lambda block: block.smooth_mixture(depth).moment(k, log=log, workers=workers), workers
        )

    def abs_moment(self, k: int, *, log: bool = False, workers: int | None = None) -> Floats:
        """Return each group's E |S|^k, or with ``log`` its logarithm."""
        if checks.count(k, "the order k", 0, MAX_MOMENT_ORDER) % 2 == 0:
            return self.moment(k, log=log, workers=workers)

        def read(block: LinkedGroups) -> Any:
            if block.is_listable:
                return block.fine_mixture(depth_for(k)).abs_moment(k, log=log, workers=workers)
            return [self.group(g).abs_moment(k, log=log, workers=workers) for g in block.columns]

        return self._gather(read, workers)

    def _log_pmfs(self, margins: Floats, workers: int | None) -> Floats:
        parts = [each.log_pmfs(margins.take(each.columns, 1)) for each in self._each(workers)]
        return sum(parts[1:], parts[0])

    def _draw(self, out: Ints, rng: np.random.Generator, workers: int | None) -> None:
        for block in self._each(workers):
            if len(self._blocks) == 1:
                block.draw(out, rng)
            else:
                margins = np.empty((len(out), block.columns.size), np.int64)
                block.draw(margins, rng)
                out[:, block.columns] = margins

    def _independent(self) -> CurieWeiss | None:
        if any(block.factors.rank for block in self._blocks):
            return None
        return self._blocks[0].laws_at(np.empty(0))

    def _parts(self) -> list[Part]:
        return [block.part() for block in self._each(None)]
