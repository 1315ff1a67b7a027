"""Optimal council weights estimated from a fit."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cwfast._kernels.compile import Floats
from cwfast._support.records import Record
from cwfast.council.explanations import describe_silent_groups, explain_estimated_weights
from cwfast.council.leaning import leaning_weights
from cwfast.council.linear_changes import others
from cwfast.data.sample import Labels
from cwfast.estimation.fit_result import Fit, per_group
from cwfast.estimation.fitted_laws import shared
from cwfast.estimation.inference import Solution
from cwfast.models.curie_weiss import weight_and_slope

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("weight", "stderr", "low", "high", "share", "share_stderr", "share_low", "share_high")


@dataclasses.dataclass(frozen=True, eq=False)
class Weights(Record):
    """Estimates of the optimal weights, which are E|S| without a field, with an entry per group.

    Attributes
    ----------
    groups : tuple or None
    weight, stderr, low, high : float or numpy.ndarray
        The weight at the estimated β, its standard error, and the image of β's interval.
        An infinite β has a weight and an interval, but no standard error. With a field they also
        take in the errors of the other groups, on which a leaning delegate's weight depends.
    share, share_stderr, share_low, share_high : float or numpy.ndarray
        The same for the share of the total weight of the groups that have an estimate.
    note : str
        Names the groups that never voted, whose figures are NaN. Says why a weight is negative,
        and where a bias ranks a small group above a larger one.
    """

    groups: Labels | None
    weight: Any
    stderr: Any
    low: Any = dataclasses.field(repr=False)
    high: Any = dataclasses.field(repr=False)
    share: Any
    share_stderr: Any = dataclasses.field(repr=False)
    share_low: Any = dataclasses.field(repr=False)
    share_high: Any = dataclasses.field(repr=False)
    note: str = dataclasses.field(default="", kw_only=True)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.weight, dtype)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each group."""
        import pandas as pd

        groups = ["all"] if self.groups is None else list(self.groups)
        columns = {name: getattr(self, name) for name in (*_COLUMNS, "note")}
        return pd.DataFrame({"group": groups} | columns)


def estimate_weights(fit: Fit, population: Floats, level: float, kind: str) -> Weights:
    estimate = leaning_weights if fit._others else _unbiased_weights
    has_voted = fit.sample._rows.observed.any(axis=0)
    # Only a lone voter has a weight without an estimate, so N = 2 gives NaN to a silent group.
    columns = estimate(fit._solution, np.where(has_voted, population, 2.0), level, kind)
    sentences = [
        describe_silent_groups(fit.groups or (), has_voted),
        explain_estimated_weights(fit.sample, population, columns[0], bool(fit._others)),
    ]
    note = " ".join(filter(None, sentences))
    return Weights(fit.groups, *(per_group(column, fit.groups) for column in columns), note=note)


def _unbiased_weights(solution: Solution, population: Floats, level: float, kind: str) -> Floats:
    """Without a field each weight is E|S|, which rises with the group's own β."""
    found = solution["beta"]
    betas = np.vstack([found.estimate, found.interval(level, kind)])
    known = np.where(np.isnan(betas), 0.0, betas)
    means, (slope, _, _) = weight_and_slope(known, shared(population))
    weight, low, high = np.where(np.isnan(betas), np.nan, means)
    weight, low, high = np.where(population == 1, 1.0, [weight, low, high])  # whatever β is
    error = found.stderr if kind == "robust" else found.model_stderr
    with np.errstate(all="ignore"):
        stderr = np.where(population == 1, 0.0, slope * error)
        rest = others(weight)
        total = weight + rest
        share_stderr = np.hypot(rest * stderr, weight * np.sqrt(others(stderr**2))) / total**2
        # Combine the groups' own distances to their ends in quadrature, on the log odds of a share.
        rest_up = np.sqrt(others((high - weight) ** 2))
        rest_down = np.sqrt(others((weight - low) ** 2))
        ends = []
        for own, remaining, side in ((low, rest + rest_up, -1), (high, rest - rest_down, 1)):
            reach = np.hypot(np.log(own / weight), np.log(np.maximum(remaining, 0) / rest))
            end = 1 / (1 + rest / weight * np.exp(-side * reach))
            ends.append(np.where((weight == 0) | (rest == 0), own / (own + remaining), end))
        return np.array([weight, stderr, low, high, weight / total, share_stderr, *ends])
