"""The test that all groups have one β."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc, fdtrc, gammaincc

from cwfast._kernels.compile import Floats, Ints
from cwfast.estimation.hypotheses import HypothesisTest
from cwfast.estimation.inference import Inference
from cwfast.estimation.profiles import LikelihoodProfile

_HINT = 0.15  # a generous p-value: leaving the model costs some power, and keeping it the size
_GRID = 17  # points on which the common β is first looked for


def for_equality(found: Inference, kind: str) -> HypothesisTest:
    found = found.behind(kind)
    if kind == "wald":
        usable = np.isfinite(found.estimate + found.model_stderr)
    else:
        found = found.solution.likelihood["beta"]
        usable = (found.solution.units > (kind == "robust")) & ~np.isnan(found.estimate)
    if (groups := int(usable.sum())) < 2:
        needed = {"robust": "two or more ballots", "wald": "a finite estimate"}.get(
            kind, "a ballot"
        )
        raise ValueError(
            f"a test of equal β needs two groups with {needed}, and there are {groups}"
        )

    if kind == "wald":
        beta = float(np.average(found.estimate[usable], weights=found.model_stderr[usable] ** -2))
    else:
        beta = _common_beta(found, usable)
    statistic = float(found.deviance(np.array([beta]), kind)[usable].sum())
    pvalue = float(chdtrc(groups - 1, statistic))
    if kind == "guaranteed":  # as in `rates.set_bound`: the deviance at the true β is no smaller
        pvalue = float(gammaincc(groups, max(statistic / 2 - groups * math.log(2), 0.0)))
    if kind == "robust" and math.isfinite(beta):
        pvalue = max(pvalue, _robust_pvalue(found, usable, beta, statistic))
    return HypothesisTest("all groups have one β", beta, statistic, pvalue, groups - 1)


def _common_beta(found: Inference, usable: NDArray[np.bool_]) -> float:
    """Return the β with the least total deviance."""
    estimates, size = found.estimate[usable], found.solution.ballots.population.max()

    def to_beta(x: float) -> float:  # even steps in x resolve the critical window too
        return float(1 + np.sinh(x) / np.sqrt(size))

    def total(beta: float) -> float:
        return float(found.deviance(np.array([beta]))[usable].sum())

    least, most = float(estimates.min()), float(estimates.max())
    lowest, highest = np.arcsinh((np.clip([least, most], -20 * size, 40) - 1) * np.sqrt(size))
    grid = np.linspace(lowest, highest, _GRID)
    best = int(np.argmin([total(to_beta(x)) for x in grid]))
    centre = grid[best]  # the search is relative to it, since its tolerance is relative too
    bounds = grid[max(best - 1, 0)] - centre, grid[min(best + 1, _GRID - 1)] - centre
    search = minimize_scalar(
        lambda x: total(to_beta(centre + x)), bounds=bounds, options={"xatol": 1e-13}
    )
    return min(least, most, to_beta(centre + search.x), key=total)


def _robust_pvalue(
    found: Inference, usable: NDArray[np.bool_], beta: float, deviance: float
) -> float:
    """Scale the deviance by the pooled dispersion, unless that hints that the model is wrong.

    Then the likelihood's shape cannot be trusted either, and only the scores are used.
    """
    measured = usable & np.isfinite(found.dispersion)
    freedom = found.solution.units[measured] - 1
    pooled = float(freedom @ found.dispersion[measured])
    if measured.any() and chdtrc(freedom.sum(), pooled) < _HINT:
        return _pvalue_of_scores(found, usable, beta)
    return float(chdtrc(usable.sum() - 1, deviance / max(pooled / max(int(freedom.sum()), 1), 1.0)))


def _pvalue_of_scores(found: Inference, usable: NDArray[np.bool_], beta: float) -> float:
    """Compare the scatter of the scores between the groups with that within them.

    This is Brown and Forsythe's analysis of variance, with Box's degrees of freedom. It pools the
    groups' dispersions, since a few skewed ballots often give one that is far too small, and it has
    fewer degrees of freedom as far as they really differ.
    """
    solution = found.solution

    def sums(profile: LikelihoodProfile, _: Ints) -> list[Floats]:
        total, information, residuals = profile.scores(np.array([beta]))
        squares = solution.by_unit(residuals) ** 2
        return [total, information, squares.sum(axis=0), (squares**2).sum(axis=0)]

    total, information, spread, fourth = found.gather(sums, (4,))[:, usable]
    units, leverage = solution.units[usable], information / information.sum()
    with np.errstate(all="ignore"):
        dispersion = spread / information * units / (units - 1)
        within = (1 - leverage) * dispersion
        # A dispersion's square, less what its own sampling error adds to that.
        square = (
            dispersion**2 * np.where(spread > 0, 1 - fourth / spread**2, 0.0) * units / (units - 1)
        )
        scatter = ((1 - 2 * leverage) * square).sum() + (leverage * dispersion).sum() ** 2
        between_freedom = np.clip(within.sum() ** 2 / scatter, 1, units.size - 1)
        within_freedom = within.sum() ** 2 / (within**2 / (units - 1)).sum()
        ratio = (total**2 / information).sum() / within.sum()
    return float(np.nan_to_num(fdtrc(between_freedom, within_freedom, ratio)))
