"""The logarithm of a mean, from the logarithm of the function. No probability is too small."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.models import sums
from cwfast.models.sums import LogPmf, Panels, Term

_DEPTH = 80.0  # below the largest log term; 1e15 such terms add up to 2e-20 of it
_MAX_PANELS = 2**15  # in one round of the search


def _evaluate_log_term(log_term: Term, margins: Floats, log_pmf: Floats) -> Floats:
    """Return ``log_term`` at ``margins``, and -inf at those that cannot occur."""
    values, is_possible = np.full(margins.shape, -np.inf), log_pmf > -np.inf
    if is_possible.any():
        with np.errstate(divide="ignore"):  # ln 0 is a valid value
            values[is_possible] = log_term(margins[is_possible])
    return values


def _add_in_log_space(log_terms: Floats) -> float:
    maximum = log_terms.max(initial=-np.inf)
    return maximum + np.log(np.exp(log_terms - maximum).sum()) if np.isfinite(maximum) else maximum


def _sum_every_margin(compute_log_terms: Callable[[Floats], Floats], panels: Panels) -> float:
    chunks = map(compute_log_terms, panels.iterate_margins())
    return _add_in_log_space(np.array([_add_in_log_space(chunk) for chunk in chunks]))


def _get_largest_changes(values: Floats) -> Floats:
    """Return each row's largest finite difference between neighbours."""
    with np.errstate(invalid="ignore"):
        changes = abs(np.diff(values))
    return changes.max(axis=1, where=np.isfinite(changes), initial=0.0)


def _find_panels(
    log_term: Term, logpmf: LogPmf, panels: Panels, smooth: bool
) -> tuple[Panels, float, float]:
    """Return the panels that matter, the largest log term in them, and ln P at its margin.

    Unless ``smooth``, they include all that `sums.compute_mean` would sum.
    """
    finished, maximum, log_pmf_at_maximum = [], -np.inf, 0.0
    while panels.first.size:
        if panels.first.size > _MAX_PANELS:
            raise ValueError(
                f"function is not smooth: {_MAX_PANELS:,} runs of margins did not locate the "
                "largest terms of its mean"
            )
        log_pmf = logpmf(margins := panels.points())
        values = _evaluate_log_term(log_term, margins, log_pmf)
        log_terms = log_pmf + values
        if not log_terms.max() <= maximum:
            maximum, log_pmf_at_maximum = log_terms.max(), log_pmf.flat[log_terms.argmax()]
        if not maximum < np.inf:
            return panels, maximum, 0.0
        # A maximum between two points exceeds them by less than the change between neighbours.
        changes = _get_largest_changes(log_terms)
        changes += np.isneginf(values).any(axis=1) * _get_largest_changes(log_pmf)
        bounds = log_terms.max(axis=1) + 2 * changes
        is_split = (bounds > maximum - _DEPTH) & (changes > sums.FALL_PER_PANEL / 16)
        if not smooth:
            is_probable = log_pmf.max(axis=1) > sums.LEAST_LOG_PMF
            is_interior = log_pmf.min(axis=1) > sums.LEAST_LOG_PMF - sums.FALL_PER_PANEL
            is_split = np.where(is_probable, ~is_interior, is_split)
            bounds[is_probable] = np.inf
        is_split &= panels.length > sums.SHORT
        finished.append(np.array([*panels, bounds])[:, ~is_split])
        panels = panels.where(is_split).split(8)
    first, length, bounds = np.concatenate(finished, axis=1)
    # If every term so far is 0, the function may be nonzero at any margin that was not tried.
    is_kept = (bounds > maximum - _DEPTH) | (maximum == -np.inf and not smooth)
    return Panels(first, length).where(is_kept), maximum, log_pmf_at_maximum


def _compute_log_terms(log_term: Term, logpmf: LogPmf, margins: Floats) -> Floats:
    log_pmf = logpmf(margins)
    return log_pmf + _evaluate_log_term(log_term, margins, log_pmf)


def sum_table(log_term: Term, log_pmf: Floats, margins: Floats) -> float:
    """Return ln E exp(``log_term``) from a table of the whole distribution."""
    return _add_in_log_space(log_pmf + _evaluate_log_term(log_term, margins, log_pmf))


def compute_log_mean(
    log_term: Term, logpmf: LogPmf, observed: int, peaks: Floats, smooth: bool
) -> float:
    """Return ln E exp(``log_term``) under a distribution of ``observed`` votes."""
    cover = Panels.cover_support(observed, peaks)
    panels, maximum, log_pmf_at_maximum = _find_panels(log_term, logpmf, cover, smooth)
    if not (maximum < np.inf and panels.first.size):
        return maximum
    compute_log_terms = partial(_compute_log_terms, log_term, logpmf)
    if not smooth:
        sums.require_margin_count(panels)
        return _sum_every_margin(compute_log_terms, panels)
    # A short panel may be so steep that its largest term is far above those at its points.
    short_panels = panels.where(panels.length <= sums.SHORT)
    shift = max(maximum, _sum_every_margin(compute_log_terms, short_panels))
    # The relative error of a term is the rounding error of the two logarithms that it adds.
    tolerance = sums.TOLERANCE * (1 + abs(maximum) + abs(log_pmf_at_maximum))
    total, _ = sums.sum_smooth(lambda s: np.exp(compute_log_terms(s) - shift), panels, tolerance)
    return shift + np.log(total)
