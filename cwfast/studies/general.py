"""The general path: apply any method to the ballots of many replicates at once."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats
from cwfast._kernels.study.tallies import COVERED, REJECTED, TALLIES
from cwfast._support import blocks
from cwfast.estimation.inference import Solution
from cwfast.estimation.methods.base import Method
from cwfast.studies.design import Settings
from cwfast.studies.drawing import CellDraws
from cwfast.studies.outcomes import NOTHING, tallies_of


class Answers(NamedTuple):
    """One row's entry for each of some replicates; None for what its method does not give."""

    estimate: Floats | None
    covers: NDArray[np.bool_] | None
    rejects: NDArray[np.bool_] | None
    statistics: Mapping[str, Floats]  # a function's own, and its ``target``
    sums: Floats = NOTHING  # of all that a function gave, by which it is known again

    @property
    def names(self) -> list[Any]:
        return [self.estimate is None, self.covers is None, self.rejects is None, *self.statistics]

    @classmethod
    def joined(cls, parts: list["Answers"]) -> "Answers":
        if len(parts) == 1:
            return parts[0]

        def join(arrays: list[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays)

        return cls(
            join([part.estimate for part in parts]),
            join([part.covers for part in parts]),
            join([part.rejects for part in parts]),
            {name: join([part.statistics[name] for part in parts]) for name in parts[0].statistics},
        )

    def tallies(self, target: float | None) -> list[Floats]:
        """Return the row's tallies, and then those of each statistic.

        Without a finite ``target`` or one of the function's own, the errors are measured from 0.
        """
        origin = target if target is not None and math.isfinite(target) else 0.0
        if self.estimate is None:
            own = np.full(TALLIES, np.nan)
        else:
            own = tallies_of(self.estimate, self.statistics.get("target", origin))
        for column, hits in ((COVERED, self.covers), (REJECTED, self.rejects)):
            own[column] = np.nan if hits is None else np.count_nonzero(hits)
        return [own, *map(tallies_of, self.statistics.values())]


def apply_built_in(
    methods: list[Method],
    draws: CellDraws,
    replicates: range,
    targets: list[float | None],
    null: float | None,
    settings: Settings,
) -> Iterator[Answers]:
    """Yield each method's answers, for each group in turn. They are those of `fit`.

    ``targets`` has the β that each group's interval should cover.
    """
    signed = any("field" in method.parameters for method in methods)
    ballots, groups = draws.for_fitting(replicates, signed=signed), max(sum(draws.model.shape), 1)
    values = np.array([target or 0.0 for target in targets])
    values = values if groups == 1 else np.tile(values, len(replicates))
    for method in methods:
        blocks.stop_if_cancelled()
        found, rule = Solution(ballots, method)["beta"], (settings.level, settings.kind)
        covers = None if set(targets) == {None} else found.covers(values, *rule)
        rejects = None
        if null is not None:
            _, pvalue = found.test(np.array([null]), settings.kind)
            rejects = pvalue < 1 - settings.level
        for group in range(groups):
            covered = None if covers is None or targets[group] is None else covers[group::groups]
            rejected = None if rejects is None else rejects[group::groups]
            yield Answers(found.estimate[group::groups], covered, rejected, {})
