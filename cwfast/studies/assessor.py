"""What `_kernels.study.assessment` needs to apply the methods of T in many cells.

It takes its estimators and its cuts from the methods and the rule, as `general` does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.cuts import Cuts
from cwfast._kernels.inference.mean_square import LargeNForm
from cwfast._kernels.study.assessment import RULE, Assessor
from cwfast._kernels.study.curves import ROOTS
from cwfast.estimation import statistic
from cwfast.estimation.methods.base import Estimator, MeanSquareMethod
from cwfast.estimation.profiles.matching import surrogate_range
from cwfast.estimation.rule import cuts_for
from cwfast.studies.curves import find_pieces, tabulate_curves
from cwfast.studies.design import Settings

_OUTWARDS = np.array([-1, 1, -1, 1])  # the direction in which each column of the ranges widens


class CellArrays(NamedTuple):
    """An entry for each of some Curie-Weiss cells, of which all or none have K = N."""

    beta: Floats
    population: Floats
    field: Floats
    observed: Floats
    ballots: Floats
    target: Floats
    null: Floats  # NaN for none

    @property
    def is_subset(self) -> bool:
        return bool(self.observed[0] < self.population[0])


class AssessorBuilder:
    """The rules of some cells, and the curves that their latest replicates needed."""

    def __init__(self, cells: CellArrays, settings: Settings) -> None:
        self._cells, self._kind = cells, settings.kind
        self.least_excess = statistic.least_excess(cells.population, cells.observed)
        self._root_targets: list[Floats] = []  # the surrogate's β, for each of its roots
        methods = settings.get_mean_square_methods(cells.is_subset).values()
        self._rules = np.zeros((cells.beta.size, len(methods)), RULE)
        cuts = cuts_for(settings.kind, settings.level, cells.ballots - 1.0)
        shared = dict(zip(Cuts._fields, cuts, strict=True))
        shared |= {"observed": cells.observed, "ballots": cells.ballots}
        shared |= {"least_excess": self.least_excess, "has_null": ~np.isnan(cells.null)}
        for name, values in shared.items():
            self._rules.T[name] = values
        for method, rules in zip(methods, self._rules.T, strict=True):
            self._fill_method(method, rules)
        self._cached: tuple[Ints, Assessor] | None = None

    def _fill_method(self, method: MeanSquareMethod, rules: NDArray[np.void]) -> None:
        cells = self._cells
        estimator = method.estimator(cells.population, cells.observed, 1)
        if estimator.form is not None:
            rules["is_banded"] = True
            for name, values in zip(LargeNForm._fields, estimator.form, strict=True):
                rules[name] = values
        # With K = N, the exact estimators and a guaranteed interval are the likelihood's.
        is_likelihood = not cells.is_subset and (
            estimator.form is None or self._kind == "guaranteed"
        )
        self._fill_target(cells.target, None if is_likelihood else estimator, rules["truth"])
        if rules["has_null"].any():
            null = np.where(rules["has_null"], cells.null, cells.target)
            self._fill_target(null, None if is_likelihood else estimator, rules["null"])

    def _fill_target(
        self, beta: Floats, estimator: Estimator | None, targets: NDArray[np.void]
    ) -> None:
        targets["beta"] = beta
        if self._kind == "wald":
            return
        low = high = beta
        if estimator is not None:
            ends = estimator.covering_range(beta)
            low, high = surrogate_range(*ends, self._cells.observed, 1)
        targets["is_reachable"] = is_reachable = ~np.isnan(high)
        targets["least"] = self._register_root(np.where(is_reachable, low, beta))
        targets["greatest"] = self._register_root(np.where(is_reachable, high, beta))

    def _register_root(self, target: Floats) -> int:
        """Return the index of the curve of signed roots against ``target``."""
        for index, registered in enumerate(self._root_targets):
            if np.array_equal(registered, target):
                return ROOTS + index
        self._root_targets.append(target)
        return ROOTS + len(self._root_targets) - 1

    def build_assessor(self, cell_indices: Ints, odds_ranges: Floats) -> Assessor:
        """Return curves that span some segments' rows of `assessment.find_odds_ranges`.

        ``cell_indices`` has each segment's cell, in ascending order. The last curves are reused if
        they span the ranges.
        """
        starts = np.flatnonzero(np.diff(cell_indices, prepend=-1))
        present = cell_indices[starts]
        # With the lower ends negated, the maximum of two ranges is their union.
        extents = np.maximum.reduceat(find_pieces(odds_ranges) * _OUTWARDS, starts)
        if (cached := self._cached) is not None and cached[0][present, 0].all():
            spanned = cached[0][present] * _OUTWARDS
            if (extents <= spanned).all():
                return cached[1]
            extents = np.maximum(extents + 1, spanned)  # so that the curves are seldom made again
        cells = self._cells
        pieces = np.zeros((cells.beta.size, _OUTWARDS.size), np.int64)
        pieces[present] = extents * _OUTWARDS
        n, k, targets = cells.population, cells.observed, np.array(self._root_targets)
        exact = surrogate = tabulate_curves(k, k, targets, pieces[:, :2])
        if cells.is_subset:
            exact = tabulate_curves(n, k, targets[:0], pieces[:, 2:])
        assessor = Assessor(self._kind == "wald", self._rules, exact, surrogate)
        self._cached = pieces, assessor
        return assessor
