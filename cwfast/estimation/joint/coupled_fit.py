"""The result of a fit of coupled groups."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast._support.records import Record
from cwfast.data.sample import Labels, Sample, by_label
from cwfast.estimation.hypotheses import HypothesisTest
from cwfast.estimation.joint.joint_inference import JointSolution
from cwfast.models.coupled import CoupledGroups
from cwfast.models.mixture import per_group

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from cwfast._support.report import Report
    from cwfast.council.estimated import Weights

_COLUMNS: dict[str, Any] = {"coupling": np.s_[..., :-1], "field": np.s_[..., -1]}  # of the table
_LOPSIDED = 20  # one loading over the next
_NOTES = {
    "unbounded": "the likelihood has no finite maximum: it keeps rising as {} run off, as it does "
    "where those who voted in a group always agreed, or groups always agree",
    "flat": "the likelihood has no single finite maximum: the ballots do not determine {}",
    "astray": "the fit has not converged, and there may be no finite maximum: the estimates keep "
    "growing, as they do with too many factors, or with too small a share of the votes seen",
    "lopsided": "the fit has not converged, and there may be no finite maximum: the loading of "
    "group {!r} keeps growing while the others shrink, so its links are stronger than one factor "
    "allows, given the links among the rest",
    "unfinished": "the fit has not converged, and the estimates are only its last step",
}


def _note(found: JointSolution, groups: Labels) -> str:
    if found.outcome == "converged":
        return "one cluster has no dispersion to measure" if found.units == 1 else ""
    if found.outcome == "astray" and found.structure.factors == 1:
        sizes = abs(found.structure.loadings(found.point.vector)[:, 0])
        if sizes.max() > _LOPSIDED * np.sort(sizes)[-2]:
            return _NOTES["lopsided"].format(groups[sizes.argmax()])
    is_named = np.isinf if found.outcome == "unbounded" else np.isnan
    names = [
        f"h[{groups[i]}]" if j == len(groups) else f"J[{groups[i]}, {groups[j]}]"
        for i, j in np.argwhere(np.triu(is_named(found.estimate)))
    ]
    listed = ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
    note = _NOTES[found.outcome].format(listed or "the loadings")
    return note.replace(" run off", " runs off") if len(names) == 1 else note


@dataclasses.dataclass(frozen=True, eq=False)
class CoupledFit(Record):
    """Estimates of the couplings within and between groups.

    Attributes
    ----------
    groups : tuple
        The labels of the groups that were fitted, in the order of every array here.
    coupling : numpy.ndarray
        The matrix J. An entry is ±inf if the likelihood rises towards that, and NaN if it is
        flat. Where a group is always unanimous, or the like, no other entry is estimated.
    coupling_stderr : numpy.ndarray
        The larger of ``coupling_model_stderr`` and the sandwich standard error. It is larger still
        where a well that no ballot fell into bounds the estimate from one side only.
    coupling_model_stderr : numpy.ndarray
        The standard error if the ballots follow the model.
    field, field_stderr, field_model_stderr : numpy.ndarray
        The same for h. They are 0 if it was not fitted.
    factors : int or None
        The number of factors, or None if every entry of J was free.
    ballots : int
        The number of ballots used: those on which one of the groups voted.
    converged : bool
        Whether a finite maximum was reached, at which the gradient is 0 to within its rounding.
    note : str
        Why not, or why a figure is missing.
    left_out : tuple
        The groups that never cast two votes, and so say nothing about their own β.
    sample : Sample
    """

    groups: Labels
    coupling: Floats
    coupling_stderr: Floats
    coupling_model_stderr: Floats = dataclasses.field(repr=False)
    field: Floats
    field_stderr: Floats = dataclasses.field(repr=False)
    field_model_stderr: Floats = dataclasses.field(repr=False)
    factors: int | None = dataclasses.field(repr=False)
    ballots: int = dataclasses.field(repr=False)
    converged: bool
    note: str
    left_out: Labels
    sample: Sample = dataclasses.field(repr=False, compare=False)
    _solution: JointSolution = dataclasses.field(repr=False, compare=False)

    @classmethod
    def _of(cls, sample: Sample, groups: Labels, found: JointSolution) -> "CoupledFit":
        errors, is_infinite = found.table_errors, np.isinf(found.estimate)
        tables = {
            "": found.estimate,
            "_stderr": np.where(is_infinite, np.inf, errors.stderr()),
            "_model_stderr": np.where(is_infinite, np.inf, errors.model_stderr),
        }
        return cls(
            groups=groups,
            **{
                name + suffix: table[columns].copy()
                for name, columns in _COLUMNS.items()
                for suffix, table in tables.items()
            },
            factors=found.structure.factors,
            ballots=found.ballots,
            converged=found.outcome == "converged",
            note=_note(found, groups),
            left_out=tuple(label for label in sample.groups or () if label not in groups),
            sample=sample,
            _solution=found,
        )

    @property
    def log_likelihood(self) -> float:
        """That of the margins, binomial coefficients included."""
        return self._solution.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's criterion: twice the number of parameters, less twice the log-likelihood."""
        return 2 * (self._solution.structure.size - self.log_likelihood)

    def conf_int(
        self, level: float = 0.95, *, kind: str = "robust", parameter: str = "coupling"
    ) -> tuple[Floats, Floats]:
        """Return the lower and the upper ends of each entry's confidence interval.

        Parameters
        ----------
        level : float, optional
        kind : {"robust", "wald"}, optional
            "robust" allows for ballots that vary more than the model says, and "wald" does not.
            Both are symmetric about the estimate, and NaN where that is not finite.
        parameter : {"coupling", "field"}, optional
        """
        found, columns = self._solution, _COLUMNS[checks.choice(parameter, "parameter", _COLUMNS)]
        reach = found.table_errors.half_width(level, kind)
        return (found.table - reach)[columns], (found.table + reach)[columns]

    def test_independence(self, *, kind: str = "robust") -> HypothesisTest:
        """Test whether J is diagonal, by the deviance. ``kind`` is as in `conf_int`.

        The result's ``beta`` is that of independent groups. With factors the test is conservative.
        """
        statistic, pvalue, freedom = self._solution.test_independence(kind)
        beta = self._solution.independent.estimate.diagonal().copy()
        return HypothesisTest("the groups are independent", beta, statistic, pvalue, freedom)

    def _population(self, population: ArrayLike | None) -> Floats:
        """Return the N at which to build the fitted model, if there is one."""
        if not self.converged:
            raise ValueError(f"there is no fitted model: {self.note}")
        if population is not None:
            sizes = checks.sizes(by_label(population, "population", self.groups), "population")
            return per_group(sizes, "population", self.field.shape)
        sizes = self._solution.likelihood.models.population
        most = sizes.max(axis=0)
        least = np.where(sizes > 0, sizes, most).min(axis=0)
        if (varied := least < most).any():
            first = varied.argmax()
            raise ValueError(
                f"N varied by ballot in group {self.groups[first]!r}, from {least[first]:.0f} to "
                f"{most[first]:.0f}; pass population="
            )
        return most

    def model(self, *, population: ArrayLike | None = None) -> CoupledGroups:
        """Return the fitted model. ``population`` is needed where N varied by ballot."""
        return self._solution.model(self._population(population))

    def weights(
        self,
        *,
        population: ArrayLike | None = None,
        level: float = 0.95,
        kind: str = "robust",
        ties: str = "coin",
    ) -> "Weights":
        """Estimate the optimal council weights, with standard errors and intervals.

        The arguments are those of `model`, `conf_int` and `cwfast.optimal_weights`.
        """
        from cwfast.council.joint_weights import estimate_joint_weights

        voters = self._population(population)
        return estimate_joint_weights(self._solution, self.groups, voters, level, kind, ties)

    def check(self) -> "pd.DataFrame":
        """Compare the ballots with the fitted model.

        Returns
        -------
        pandas.DataFrame
            For each group: the ``dispersion`` of its own coupling; the ``unanimous`` share and the
            ``unanimous_expected``; the share of ``yes_majorities`` among decided ballots; the
            ``shape_chi2`` and the ``autocorrelation``, as in `Fit.check`; the ``misfit``, in words,
            which also names a partner whose link the factors miss; and what was ``untested``.
        """
        from cwfast.estimation.joint.joint_check import run_checks

        return run_checks(self).to_frame()

    def to_frame(self, level: float = 0.95, *, kind: str = "robust") -> "pd.DataFrame":
        """Return a row for each entry of J on or above its diagonal, and for each fitted field.

        A row has the ``parameter``, its ``group`` and the ``other``, and the interval of `conf_int`
        as ``low`` and ``high``. A field's ``other`` is its own group.
        """
        import pandas as pd

        found, count = self._solution, len(self.groups)
        rows, columns = np.triu_indices(count)
        if found.structure.has_field:
            rows, columns = np.append(rows, range(count)), np.append(columns, [count] * count)
        reach = found.table_errors.half_width(level, kind)
        tables: dict[str, Any] = {
            "estimate": found.estimate,
            "stderr": np.column_stack([self.coupling_stderr, self.field_stderr]),
            "model_stderr": np.column_stack([self.coupling_model_stderr, self.field_model_stderr]),
            "low": found.table - reach,
            "high": found.table + reach,
            "dispersion": found.table_errors.dispersion,
        }
        names = {
            "parameter": np.where(columns < count, "coupling", "field"),
            "group": [self.groups[i] for i in rows],
            "other": [self.groups[i] for i in np.where(columns < count, columns, rows)],
        }
        figures = {name: table[rows, columns] for name, table in tables.items()}
        return pd.DataFrame(names | figures | {"ballots": self.ballots, "note": self.note})

    def summary(self, level: float = 0.95, *, kind: str = "robust") -> "Report":
        """Return the estimates, what was assumed, the test and the check, as text or HTML."""
        from cwfast.estimation.joint.joint_summary import summarise

        return summarise(self, level, kind)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw J, with each entry's estimate and standard error where they fit."""
        from cwfast import plots

        return plots.coupling(self, ax=ax)
