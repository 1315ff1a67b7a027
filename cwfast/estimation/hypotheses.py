"""The result of a test, and the test of a given value."""

import dataclasses
from typing import Any

from numpy.typing import ArrayLike

from cwfast._support import checks
from cwfast._support.records import Record
from cwfast.data.sample import by_label
from cwfast.estimation import symbol_of
from cwfast.estimation.fit_result import per_group
from cwfast.estimation.inference import Inference


@dataclasses.dataclass(frozen=True, eq=False)
class HypothesisTest(Record):
    """A test of a hypothesis.

    Attributes
    ----------
    hypothesis : str
    beta : float or numpy.ndarray or None
        The value tested; for equality, the common value that fits best. None if it is the field's.
    statistic, pvalue : float or numpy.ndarray
        The deviance and its p-value; for a test of a value, one per group.
    freedom : int
        The degrees of freedom.
    field : float or numpy.ndarray or None
        The value of the field that was tested, if one was.
    """

    hypothesis: str
    beta: Any
    statistic: Any
    pvalue: Any
    freedom: int
    field: Any = None


def against_value(found: Inference, value: ArrayLike, kind: str) -> HypothesisTest:
    groups, name = found.solution.ballots.sample.groups, found.parameter
    values = checks.reals(by_label(value, name, groups), name)
    if values.size != 1 and values.shape != found.estimate.shape:
        raise ValueError(f"{name} has shape {values.shape}, for {found.estimate.size} groups")
    statistic, pvalue = (per_group(each, groups) for each in found.test(values.ravel(), kind))
    tested: dict[str, Any] = {"beta": None, name: values[()]}
    hypothesis = f"{symbol_of(name)} is the given value"
    return HypothesisTest(hypothesis, statistic=statistic, pvalue=pvalue, freedom=1, **tested)
