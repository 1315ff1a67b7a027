"""Checks of fitted coupled groups against their ballots."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtr

from cwfast._kernels.compile import Floats
from cwfast.estimation import diagnostics
from cwfast.estimation.dependence import ALARM
from cwfast.estimation.diagnostics import Misfit
from cwfast.estimation.joint.coupled_fit import CoupledFit
from cwfast.estimation.joint.joint_inference import JointSolution
from cwfast.estimation.joint.joint_scores import FittedModel, run_joint_score_tests, solve_models
from cwfast.models.curie_weiss import CurieWeiss

# The variance of a dispersion is 3 times that for normal scores if S² is χ², and more for products.
_BALLOTS_PER_FREEDOM = 8


def _unanimity(solution: JointSolution, models: list[FittedModel]) -> Floats:
    """Return each group's mean chance of unanimity, over ballots with two or more of its votes."""
    workers = solution.likelihood.workers
    total, ballots = np.zeros((2, len(solution.table)))
    for model in models:
        observed = solution.likelihood.observed[model.ballots]
        # A column for each group and number of its votes.
        cases = np.column_stack(
            [(observed >= 2).nonzero()[1], observed[observed >= 2].astype(np.int64)]
        )
        cases, count = np.unique(cases, axis=0, return_counts=True)
        group, votes = cases.T
        fields = model.compute_fields(model.grid)[:, group]
        laws = CurieWeiss(model.beta[group], model.population[group], fields, observed=votes)
        probabilities = laws.pmf(votes, workers=workers) + laws.pmf(-votes, workers=workers)
        np.add.at(total, group, count * (model.grid.probability @ probabilities))
        np.add.at(ballots, group, count)
    return np.minimum(total / np.where(ballots > 0, ballots, np.nan), 1.0)


def _missed_links(fit: CoupledFit) -> list[str]:
    """Name each group's partner whose margin goes with its own more or less than the fit says."""
    solution = fit._solution
    residuals = solution.by_unit(solution.likelihood.residuals(solution.point)[:, :, :-1])
    sizes = abs(residuals.sum(axis=0)) / np.sqrt((residuals**2).sum(axis=0) + 1e-300)
    is_missed = len(sizes) ** 2 * ndtr(-sizes.max(axis=1)) < ALARM  # Bonferroni's, over the pairs
    return [
        f"the factors miss their link with {fit.groups[partner]}" * bool(missed)
        for partner, missed in zip(sizes.argmax(axis=1), is_missed, strict=True)
    ]


class JointDiagnostics(NamedTuple):
    """As `diagnostics.Findings`, with the links that the factors miss in words."""

    groups: tuple[Any, ...]
    figures: dict[str, Floats]
    misfits: NDArray[np.uint16]
    untested: NDArray[np.uint8]
    missed_links: list[str]

    def to_frame(self) -> pd.DataFrame:
        misfit = [
            ", ".join(filter(None, [diagnostics.in_words(bits), link]))
            for bits, link in zip(self.misfits.tolist(), self.missed_links, strict=True)
        ]
        untested = diagnostics.format_bits(self.untested, diagnostics.describe_untested)
        return pd.DataFrame(
            {"group": list(self.groups), **self.figures, "misfit": misfit, "untested": untested}
        )


def run_checks(fit: CoupledFit) -> JointDiagnostics:
    if not fit.converged:
        raise ValueError(f"there is no fitted model to check: {fit.note}")
    solution, likelihood = fit._solution, fit._solution.likelihood
    margins, counted = likelihood.margins, likelihood.observed >= 2
    count, unanimous = counted.sum(axis=0), (counted & (abs(margins) == likelihood.observed)).sum(0)
    yes, decided = (margins > 0).sum(axis=0), (margins != 0).sum(axis=0)
    models = list(solve_models(solution))
    dispersion, expected = solution.table_errors.dispersion.diagonal(), _unanimity(solution, models)
    degrees_of_freedom = (solution.units - 1) / _BALLOTS_PER_FREEDOM
    failed: dict[Misfit, Any] = {
        Misfit.TOO_VARIED: chdtrc(degrees_of_freedom, degrees_of_freedom * dispersion) < ALARM
    }
    failed[Misfit.SELDOM_UNANIMOUS], failed[Misfit.OFTEN_UNANIMOUS] = (
        diagnostics.find_improbable_counts(unanimous, count, expected, ALARM / 2)
    )
    if not solution.structure.has_field:
        failed[Misfit.MOSTLY_NO], failed[Misfit.MOSTLY_YES] = diagnostics.find_improbable_counts(
            yes, decided, 0.5, ALARM / 2
        )
    tests = run_joint_score_tests(solution, models)
    figures = {
        "dispersion": dispersion,
        "unanimous": unanimous / count,
        "unanimous_expected": expected,
        "yes_majorities": yes / np.where(decided > 0, decided, np.nan),
        "shape_chi2": tests.shape_chi2,
        "autocorrelation": tests.autocorrelation,
    }
    unit_count = (solution.by_unit(counted.astype(float)) > 0).sum(axis=0)
    return JointDiagnostics(
        fit.groups,
        figures,
        diagnostics.combine_misfits(failed, tests),
        diagnostics.find_untested(unit_count, dispersion, tests),
        _missed_links(fit) if fit.factors else [""] * len(count),
    )
