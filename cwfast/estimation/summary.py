"""A fit in words and tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats
from cwfast._support.lists import MAX_NAMES, join_names
from cwfast._support.report import Report, report
from cwfast.data.sample import Sample
from cwfast.estimation.diagnostics import Findings, Misfit, Untested, in_words
from cwfast.estimation.fit_result import Fit
from cwfast.estimation.fitted_laws import log_likelihood
from cwfast.estimation.inference import Solution
from cwfast.estimation.methods.base import OTHER_KIND

_REGIMES = {
    "high": "high temperature (weak cohesion)",
    "critical": "near the critical point",
    "low": "low temperature (strong cohesion)",
    "unknown": "unknown",
}
_CHECK_COLUMNS = {  # their titles and formats
    "dispersion": ("dispersion", ",.2f"),
    "inside_band": ("in 95% band", ".0%"),
    "unanimous": ("unanimous", ".0%"),
    "unanimous_expected": ("expected", ".0%"),
    "yes_majorities": ("yes majorities", ".0%"),
    "yes_majorities_expected": ("yes expected", ".0%"),
    "shape_chi2": ("shape χ²", ",.1f"),
    "autocorrelation": ("lag-1 r", "z.2f"),
}
_UNTESTED = {
    Untested.TOO_FEW: "The ballots{} are too few to check the model.",
    Untested.TOO_ALIKE: "The ballots{} are too much alike to check the model.",
    Untested.NOT_COMPUTED: "The shape and the serial dependence of the ballots{} were not tested.",
}
_MOST_GROUPS = 60
_SHOWN = slice(_MOST_GROUPS)
_REFIT_FROM = 300  # groups, whose intervals would cost more than a new fit of those shown
_LARGE_UNSEEN_SHARE = 0.1
_LIMITS = (
    "One group's ballots cannot tell cohesion from questions that differ in appeal: both raise β. "
    "No interval can allow for rare ballots of a kind that the sample does not contain."
)
_RANDOM_LIMITS = (
    "β is the cohesion that is left if the questions' appeal is normal. Only the shape of the "
    "margins' law tells it from the spread, so appeal of another shape also moves β."
)
_SERIAL = (
    "The standard errors take consecutive ballots, or clusters, to be independent. Put those that "
    "belong together in one cluster, with cluster= (--cluster on the command line)."
)
_UNSEEN = (
    'Those who voted are taken for a random sample of their group, and "unanimous" means only that '
    "they agreed."
)
ALL_CLEAR = "These checks find no sign that the model is wrong."
_BIASED = (
    "A bias towards one side is read as cohesion here. To tell them apart, fit it too, with "
    "field='constant' (--field constant on the command line)."
)
_OVER_DISPERSED = (
    "Questions that differ in appeal can cause that. To see whether a random field fits better, "
    "use compare_fields (--field compare on the command line)."
)
_LOPSIDED = "The likelihood is lopsided, so go by the intervals and not by the standard errors."
_RIDGE = (
    "The ballots cannot tell β from the spread of the field: a weaker coupling with questions that "
    "differ more in appeal gives almost the same margins. So the interval of β is wide, or "
    "unbounded, and those of the field and the spread go with it."
)
_RIDGE_LENGTH = 1.0  # an interval as long as from independence to criticality says little


def _span(least: Floats, most: Floats) -> list[str]:
    return [f"{a:.0f}" if a == b else f"{a:.0f}-{b:.0f}" for a, b in zip(least, most, strict=True)]


def _title(fit: Fit) -> str:
    ballots = f"{fit.sample.ballots:,} ballot{'s' * (fit.sample.ballots > 1)}"
    return f"Curie-Weiss fit of {ballots} by {fit._solution.method.title} (method '{fit.method}')"


def _total(rows: NDArray[Any], ballots: int) -> float:
    """Add up a row for each ballot, or one that stands for all."""
    return float(rows.sum(dtype=float)) * (ballots // len(rows))


def describe_unseen_votes(sample: Sample) -> list[str]:
    """Count the unseen votes, and give their share for the groups in which it is large."""
    _, observed, population = sample._rows
    unseen, total = (
        rows.sum(axis=0, dtype=float) * (sample.ballots // len(rows))
        for rows in (population - observed, population)
    )
    if not unseen.any():
        return []
    count, shares = f"Unseen votes: {unseen.sum():,.0f}", unseen / np.maximum(total, 1)
    if not (groups := np.flatnonzero(shares >= _LARGE_UNSEEN_SHARE)).size:
        return [f"{count}."]
    entries = [
        # A group with some votes must not be rounded to 100%.
        ("over 99%" if 0.99 < shares[index] < 1 else f"{shares[index]:.0%}")
        + (" of all" if sample.groups is None else f" of those of {sample.groups[index]}")
        for index in groups[:MAX_NAMES]
    ]
    return [f"{count}; {join_names(entries, groups.size)}. {_UNSEEN}"]


def about_the_ballots(fit: Fit) -> list[str]:
    sample, found = fit.sample, fit._solution
    lines = [
        f"Coding: {sample.coding}.",
        f"Population: {sample.population_rule}.",
        *sample.notes,
        *describe_unseen_votes(sample),
    ]
    dropped, voters = list(sample.dropped), sample._rows.population
    if short := int(_total(voters > 0, sample.ballots) - found.ballots.count.sum()):
        dropped.append(f"ballots with fewer than two votes of a group ({short:,})")
    lines.append(f"Dropped: {'; '.join(dropped) or 'nothing'}.")
    if found.clusters is not None:
        lines.append(
            f"Standard errors allow for correlation within {found.units.max():.0f} clusters."
        )
    return [*lines, found.method.caveat] if found.method.caveat else lines


def _formatted(values: Any, form: str) -> list[str]:
    return [
        format(value, form).replace("nan%", "nan") for value in np.ravel(values)[_SHOWN].tolist()
    ]


def _figures(fit: Fit, name: str, ends: Floats, interval: str) -> dict[str, Any]:
    """Lay out one parameter's columns."""
    found = fit._solution[name]
    # Enough decimals to show the standard error, which is tiny for a large group.
    errors = found.model_stderr[_SHOWN]
    errors = errors[(errors >= 1e-300) & (errors <= 1e300)]
    decimals = int(np.clip(1 - np.floor(np.log10(errors.min())), 4, 15)) if len(errors) else 4
    # The field of a large group with two wells is of the order of 1/N.
    form = f".{decimals}f" if name == "beta" else ".5g"
    low, high = (_formatted(end, form) for end in ends)
    return {
        "group": _names(fit),
        name: _formatted(getattr(fit, name), form),
        "stderr": _formatted(
            fit.stderr if name == "beta" else getattr(fit, f"{name}_stderr"), form
        ),
        "model s.e.": _formatted(found.model_stderr, form),
        interval: [f"{a} to {b}" for a, b in zip(low, high, strict=True)],
    }


def _names(fit: Fit) -> list[str]:
    return [str(label) for label in (fit.groups or ("all",))[_SHOWN]]


def _behind_the_tables(fit: Fit) -> Solution:
    """Return a solution that has at least the groups that are shown."""
    found = fit._solution
    groups = found.ballots.columns
    if groups.size < _REFIT_FROM or "spread" in fit._others:  # a ridge is told by the intervals
        return found
    return Solution(found.ballots.select(groups < _MOST_GROUPS), found.method, found.clusters)


def _estimates(fit: Fit, level: float, kind: str) -> tuple[list[pd.DataFrame], Floats]:
    """Return a table for each parameter, and the intervals of β that were found for that."""
    solution, (_, observed, population) = _behind_the_tables(fit), fit.sample._rows
    totals, interval = solution.ballots.totals, f"{100 * level:g}% {kind} interval"
    ballots = np.ravel(fit.ballots)[_SHOWN]
    voters, seen = (
        np.where(ballots > 0, [least[_SHOWN], most[_SHOWN]], rows[:, _SHOWN].max(axis=0))
        for least, most, rows in (
            (totals.least_voters, totals.most_voters, population),
            (totals.least_seen, totals.most_seen, observed),
        )
    )
    ends = {name: solution[name].interval(level, kind) for name in solution.method.parameters}
    tables = [_figures(fit, name, each, interval) for name, each in ends.items()]
    regimes = [_REGIMES.get(regime, np.nan) for regime in np.ravel(fit.regime)[_SHOWN]]
    tables[0] |= {"ballots": ballots, "N": _span(*voters), "K": _span(*seen), "regime": regimes}
    if fit._others:
        score = fit.log_likelihood if solution is fit._solution else log_likelihood(solution)
        tables[-1]["log-likelihood"] = _formatted(score, ".2f")
        tables[-1]["AIC"] = _formatted(2 * len(ends) - 2 * score, ".2f")
    return list(map(pd.DataFrame, tables)), ends["beta"]


def named(groups: "pd.Series[str]") -> str:
    return join_names(groups.head(MAX_NAMES).tolist(), len(groups))


def format_groups(labels: Sequence[Any] | None, is_selected: NDArray[np.bool_]) -> str:
    labels, groups = labels or ("all",), np.flatnonzero(is_selected)
    return join_names([labels[each] for each in groups[:MAX_NAMES]], groups.size)


def _kinds(values: NDArray[Any]) -> Iterator[tuple[Any, NDArray[np.bool_]]]:
    """Yield each value but 0 or "", in the order of first appearance, and where it is."""
    for value in pd.unique(values[values.astype(bool)]):
        yield value, values == value


def format_check_table(
    labels: Sequence[Any] | None, figures: Mapping[str, Floats], has_field: bool
) -> tuple[str, pd.DataFrame]:
    """Return the heading and the table of a check's ``figures``."""
    columns = {"group": [str(label) for label in (labels or ("all",))[_SHOWN]]}
    for name, values in figures.items():
        title, form = _CHECK_COLUMNS[name]
        columns[title] = _formatted(values, form)
    expected = "a dispersion of 1, " + ("" if has_field else "50% yes majorities, ")
    heading = f"Check of the model, which expects {expected}χ² near 7 and r near 0:"
    return heading, pd.DataFrame(columns)


def describe_misfits(
    labels: Sequence[Any] | None,
    misfits: NDArray[np.uint16],
    untested: NDArray[np.uint8],
    advice: Mapping[int, str],
) -> list[str]:
    """Say which groups fail the checks of their own ballots, and which could not be checked.

    ``advice`` has a sentence to add if a group has any of its key's `Misfit` bits.
    """

    def format_owner(is_selected: NDArray[np.bool_]) -> str:
        return "" if labels is None else f" of {format_groups(labels, is_selected)}"

    misfits = misfits & ~np.uint16(Misfit.DEPENDENT)
    lines = [
        f"The model does not fit the ballots{format_owner(is_selected)}: {in_words(int(bits))}."
        for bits, is_selected in _kinds(misfits)
    ]
    advice = {**advice, Misfit.SERIAL: _SERIAL}
    lines += [sentence for bits, sentence in advice.items() if (misfits & int(bits)).any()]
    for bit, sentence in _UNTESTED.items():
        if (is_selected := (misfits == 0) & (untested & bit.value > 0)).any():
            lines.append(sentence.format(format_owner(is_selected)))
    return lines


def _verdicts(findings: Findings) -> list[str]:
    """Say which groups fail the check and why, which could not be checked, and what is clear."""
    fit, dependence, advice = findings.fit, findings.dependence, {}
    if not fit._others:
        advice[Misfit.MOSTLY_YES | Misfit.MOSTLY_NO] = _BIASED
    if "spread" not in fit._others:
        advice[Misfit.TOO_VARIED | Misfit.OUTSIDE_BAND] = _OVER_DISPERSED
    lines = describe_misfits(fit.groups, findings.misfits, findings.untested, advice)
    is_clear = not lines and (findings.misfits.size == 1 or dependence.independent)
    lines += filter(None, [dependence.verdict])
    return [*lines, ALL_CLEAR] if is_clear else lines


def model_holds(findings: Findings) -> bool:
    """Tell whether the ballots earn the summary's all-clear."""
    return ALL_CLEAR in _verdicts(findings)


def _warning(fit: Fit, is_selected: NDArray[np.bool_], sentence: str) -> str:
    if not is_selected.any():
        return ""
    return (
        sentence if fit.groups is None else f"{format_groups(fit.groups, is_selected)}: {sentence}"
    )


def _lopsided(fit: Fit) -> str:
    """Warn of standard errors that say little about how far the intervals reach."""
    return _warning(fit, fit._solution["beta"].near_bound & np.isfinite(fit.stderr), _LOPSIDED)


def _ridge(fit: Fit, ends: Floats) -> str:
    with np.errstate(invalid="ignore"):
        return _warning(fit, (ends[1] - ends[0] > _RIDGE_LENGTH) & ~np.isnan(fit.beta), _RIDGE)


def _notes(fit: Fit, kind: str) -> list[str]:
    return [
        f"{format_groups(fit.groups, is_selected)}: "
        f"{note if kind == 'robust' else note.removesuffix(OTHER_KIND)}."
        for note, is_selected in _kinds(np.ravel(fit.note))
    ]


def summarise(findings: Findings, level: float, kind: str) -> Report:
    fit = findings.fit
    estimates, ends = _estimates(fit, level, kind)
    hidden = findings.misfits.size - _MOST_GROUPS
    return report(
        [
            [_title(fit), *about_the_ballots(fit)],
            *estimates,
            f"{hidden:,} more groups are in to_frame() and check()." if hidden > 0 else "",
            _notes(fit, kind),
            _ridge(fit, ends) if "spread" in fit._others else "",
            _lopsided(fit) if fit._others else "",
            *format_check_table(fit.groups, findings.figures, bool(fit._others)),
            _verdicts(findings),
            _RANDOM_LIMITS if "spread" in fit._others else _LIMITS,
        ]
    )
