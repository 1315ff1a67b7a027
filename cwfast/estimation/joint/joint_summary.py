"""A fit of coupled groups in words and tables."""

import numpy as np
import pandas as pd

from cwfast._support.report import Report, report
from cwfast.estimation import summary
from cwfast.estimation.diagnostics import Misfit
from cwfast.estimation.joint.coupled_fit import CoupledFit
from cwfast.estimation.joint.joint_check import run_checks

_MOST_ROWS = 60
_ADVICE = {
    Misfit.MOSTLY_YES | Misfit.MOSTLY_NO: 'A fit with field="constant" allows for such a bias.'
}
_LIMITS = (
    "Ballots cannot tell influence between groups from questions that appeal to them all: both "
    "raise J. No interval can allow for rare ballots of a kind that the sample does not contain."
)


def _assumptions(fit: CoupledFit) -> list[str]:
    sample, found = fit.sample, fit._solution
    form = f"{fit.factors} factor{'s' * (fit.factors > 1)}" if fit.factors else "a full J"
    lines = [
        f"Fit of {len(fit.groups)} coupled groups to {fit.ballots:,} ballots by exact maximum "
        f"likelihood, with {form} and {'fields' if found.structure.has_field else 'no fields'}",
        f"Coding: {sample.coding}.",
        f"Population: {sample.population_rule}.",
        *sample.notes,
        *summary.describe_unseen_votes(sample),
    ]
    dropped = list(sample.dropped)
    if fit.ballots < sample.ballots:
        dropped.append(
            f"ballots on which none of these groups voted ({sample.ballots - fit.ballots:,})"
        )
    lines.append(f"Dropped: {'; '.join(dropped) or 'nothing'}.")
    if fit.left_out:
        lines.append(
            f"Left out: {', '.join(map(str, fit.left_out))}. A group that never casts two votes "
            "says nothing about its own β."
        )
    if found.clusters is not None:
        lines.append(f"Standard errors allow for correlation within {found.units} clusters.")
    return lines


def _estimates(frame: pd.DataFrame, interval: str) -> pd.DataFrame:
    # Enough decimals to show the standard error, which can be tiny.
    errors = frame.model_stderr[frame.model_stderr.between(1e-300, 1e300)]
    decimals = int(np.clip(1 - np.floor(np.log10(errors.min())), 4, 15)) if len(errors) else 4
    number = f"{{:.{decimals}f}}".format
    names = [
        f"h[{row.group}]" if row.parameter == "field" else f"J[{row.group}, {row.other}]"
        for row in frame.itertuples()
    ]
    return pd.DataFrame(
        {
            "parameter": names,
            "estimate": frame.estimate.map(number),
            "stderr": frame.stderr.map(number),
            "model s.e.": frame.model_stderr.map(number),
            interval: frame.low.map(number) + " to " + frame.high.map(number),
        }
    )


def _findings(fit: CoupledFit, kind: str) -> list[str]:
    test = fit.test_independence(kind=kind)
    lines = [f"Log-likelihood {fit.log_likelihood:,.2f}, AIC {fit.aic:,.2f}."]
    if fit.converged:
        largest = np.linalg.eigvalsh(fit.coupling)[-1]
        lines.append(f"The largest eigenvalue of J is {largest:.4f}; above 1, cohesion is strong.")
    if not np.isnan(test.pvalue):
        lines.append(
            f"Against independent groups: deviance {test.statistic:,.2f} on {test.freedom} "
            f"degree{'s' * (test.freedom > 1)} of freedom, {kind} p = {test.pvalue:.2g}."
        )
    return lines


def _check(fit: CoupledFit) -> list[str | list[str] | pd.DataFrame]:
    checks = run_checks(fit)
    verdicts = summary.describe_misfits(fit.groups, checks.misfits, checks.untested, _ADVICE)
    verdicts += [
        f"The model does not fit the ballots of {group}: {link}."
        for group, link in zip(fit.groups, checks.missed_links, strict=True)
        if link
    ]
    has_field = fit._solution.structure.has_field
    table = summary.format_check_table(fit.groups, checks.figures, has_field)
    return [*table, verdicts or summary.ALL_CLEAR]


def summarise(fit: CoupledFit, level: float, kind: str) -> Report:
    frame = shown = fit.to_frame(level, kind=kind)
    if len(frame) > _MOST_ROWS:  # each group's own figures come first
        shown = frame.iloc[np.argsort((frame.group != frame.other).to_numpy(), kind="stable")]
        shown = shown.head(_MOST_ROWS)
    hidden = len(frame) - len(shown)
    return report(
        [
            _assumptions(fit),
            f"Note: {fit.note}." if fit.note else "",
            _estimates(shown, f"{100 * level:g}% {kind} interval"),
            f"{hidden:,} more rows are in to_frame()." if hidden else "",
            _findings(fit, kind),
            *(_check(fit) if fit.converged else ()),
            _LIMITS,
        ]
    )
