"""Checks of the fitted model against the ballots."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtr, chdtrc

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.ballot_counts import count_ballots
from cwfast.estimation import central_band
from cwfast.estimation.ballot_scores import ScoreTests
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.dependence import ALARM, Dependence, count_compared_groups, dependence_of
from cwfast.estimation.distinct import DistinctBallots
from cwfast.estimation.fit_result import Fit
from cwfast.estimation.fit_scores import run_score_tests
from cwfast.estimation.fitted_laws import FittedLaws, shared
from cwfast.estimation.inference import Solution

# The variance of a dispersion is up to three times that for normal scores, when S² is χ². Varying
# N or K adds to that, since the ballots then have unequal weights.
_BALLOTS_PER_FREEDOM = 4
# A binomial tail at z standard deviations is at least the normal one at z√2 (Zubkov and Serov, "A
# complete proof of universal inequalities for the distribution function of the binomial law"), and
# the upper tail of χ² is heavier still. So none that is nearer than this is below `ALARM`.
_HARMLESS = 1.9
_LARGE_TABLE = 50_000  # ballots of all groups, from which it pays not to sort them
MIN_UNITS = 13  # ballots or clusters; fewer cannot fail the check of serial dependence


class Misfit(enum.IntEnum):
    """The ways in which ballots can fail the check, as bits."""

    TOO_VARIED = 1
    OUTSIDE_BAND = 2
    OFTEN_UNANIMOUS = 4
    SELDOM_UNANIMOUS = 8
    MOSTLY_YES = 16
    MOSTLY_NO = 32
    DEPENDENT = 64
    WRONG_SHAPE = 128
    SERIAL = 256


class Untested(enum.IntEnum):
    """The reasons why a group that fails no check has not passed them all, as bits."""

    TOO_FEW = 1
    TOO_ALIKE = 2
    NOT_COMPARED = 4
    NOT_COMPUTED = 8


_REASONS = {
    Misfit.TOO_VARIED: "they vary more than it allows",
    Misfit.OUTSIDE_BAND: "too few lie in its 95% band",
    Misfit.OFTEN_UNANIMOUS: "too many are unanimous",
    Misfit.SELDOM_UNANIMOUS: "too few are unanimous",
    Misfit.MOSTLY_YES: "too many end in yes",
    Misfit.MOSTLY_NO: "too many end in no",
    Misfit.DEPENDENT: "they depend on another group's",
    Misfit.WRONG_SHAPE: "their distribution has another shape",
    Misfit.SERIAL: "consecutive ones depend on each other",
}
_UNTESTED_REASONS = {
    Untested.TOO_FEW: "too few ballots",
    Untested.TOO_ALIKE: "ballots too much alike",
    Untested.NOT_COMPARED: "dependence on other groups not tested",
    Untested.NOT_COMPUTED: "shape and serial dependence not tested",
}


def in_words(misfits: int) -> str:
    return ", ".join(reason for bit, reason in _REASONS.items() if misfits & bit)


def describe_untested(bits: int) -> str:
    return ", ".join(reason for bit, reason in _UNTESTED_REASONS.items() if bits & bit)


def format_bits(bits: NDArray[Any], describe: Callable[[int], str]) -> Any:
    """Return a column of text, with ``describe`` called once for each value of ``bits``."""
    is_present = np.bincount(bits) > 0
    words = [describe(value) if is_used else "" for value, is_used in enumerate(is_present)]
    return pd.Series(words).array.take(bits)


def combine_misfits(failed: dict[Misfit, Any], tests: ScoreTests) -> NDArray[np.uint16]:
    """Return each group's `Misfit` bits, from ``tests`` and the groups that ``failed`` others."""
    misfits = np.zeros(tests.is_serial.size, np.uint16)
    from_scores = {Misfit.WRONG_SHAPE: tests.has_wrong_shape, Misfit.SERIAL: tests.is_serial}
    for bit, groups in (failed | from_scores).items():
        misfits[groups] |= bit.value
    return misfits


def find_untested(unit_count: Any, dispersion: Floats, tests: ScoreTests) -> NDArray[np.uint8]:
    """Return each group's `Untested` bits for the checks of its own ballots."""
    untested = np.zeros(dispersion.size, np.uint8)
    untested[np.isnan(dispersion) | np.isnan(tests.autocorrelation)] = Untested.TOO_ALIKE
    untested[np.isnan(tests.shape_chi2)] = Untested.NOT_COMPUTED
    untested[unit_count < MIN_UNITS] = Untested.TOO_FEW
    return untested


class _Counts(NamedTuple):
    """Numbers of each group's ballots."""

    inside: Floats
    unanimous: Floats
    yes: Floats
    decided: Floats
    expected_unanimous: Floats
    expected_yes: Floats  # this and the next matter only by their ratio
    expected_no: Floats


def _expected(laws: FittedLaws) -> Floats:
    """Return the chances behind the last three `_Counts`."""
    law, chances = laws.law(), np.full((3, laws.observed.size), 0.5)
    chances[0] = central_band.either_sign(law, shared(laws.observed), laws.workers)
    if not law.is_symmetric:
        chances[1], chances[2] = central_band.both_tails(law, 0.0, laws.workers)
    return chances


def _count_sorted(ballots: Ballots, fitted: FittedLaws) -> list[Floats]:
    distinct, (margin, seen, _) = DistinctBallots(ballots), ballots.tables()
    starts = distinct.starts_of_laws()
    laws, group = fitted.behind(ballots, distinct, starts), distinct.group[starts]
    inside = central_band.count_inside(laws, starts, distinct.margin, distinct.count)
    expected = _expected(laws) * np.add.reduceat(distinct.count, starts)
    return [
        np.bincount(group, inside).astype(float),
        distinct.total((distinct.margin == distinct.observed) * 1.0),
        ((margin > 0) & (seen >= 2)).sum(axis=0),
        distinct.total(np.sign(distinct.margin)),
        *(np.bincount(group, each).astype(float) for each in expected),
    ]


def _count_in_one_pass(ballots: Ballots, fitted: FittedLaws, out: Floats) -> None:
    """Fill in those groups with one N and K whose ballots are all surely in the band, or not."""
    groups = np.flatnonzero(ballots.is_uniform & (ballots.count > 0))
    if groups.size * ballots.sample.ballots < _LARGE_TABLE:
        return
    chosen = slice(None) if groups.size == ballots.count.size else groups
    laws, count = fitted.take(chosen), ballots.count[chosen]
    if (known := central_band.brackets(laws, count.mean())) is None:
        return
    ranges, found = (np.zeros((rows, ballots.count.size), np.int64) for rows in (4, 5))
    ranges[:, chosen] = known
    count_ballots(*ballots.sample._rows[:2], ranges, found)
    out[:4, chosen], out[4:, chosen] = found[1:, chosen], _expected(laws) * count
    out[0, found[0] != found[1]] = np.nan


def _counts(solution: Solution) -> _Counts:
    ballots, fitted = solution.ballots, FittedLaws.of(solution)
    table = np.full((len(_Counts._fields), ballots.count.size), np.nan)
    _count_in_one_pass(ballots, fitted, table)
    for some in ballots.select(np.isnan(table[0]) & (ballots.count > 0)).chunks():
        table[:, some.columns] = _count_sorted(some, fitted)
    return _Counts(*table)


def _compute_expected_shares(solution: Solution) -> Floats | None:
    """Return E Σ/K by ballot and compared group, or None if it is the same on all ballots.

    With a field it moves with N, so groups that grow together would seem to depend on each other.
    """
    ballots, fitted = solution.ballots, FittedLaws.of(solution)
    is_varying = ballots.totals.least_voters < ballots.population
    is_varying = is_varying[: count_compared_groups(is_varying.size)]
    if len(fitted.values) == 1 or is_varying.size == 1 or not is_varying.any():
        return None
    shares = np.zeros((ballots.sample.ballots, is_varying.size))
    for group in np.flatnonzero(is_varying):
        population = ballots.sample._rows.population[:, group].clip(1).astype(np.float64)
        sizes, index = np.unique(population, return_inverse=True)
        distribution = fitted.take([group])._replace(population=sizes, observed=sizes).law()
        shares[:, group] = (distribution.mean(workers=ballots.workers) / sizes)[index]
    return shares


def find_improbable_counts(hits: Any, trials: Any, chance: Any, alarm: float) -> tuple[Ints, Ints]:
    """Return the groups with too few hits, and those with too many: a tail below ``alarm``."""
    mean = trials * chance
    far = np.flatnonzero((hits - mean) ** 2 > _HARMLESS**2 * mean * (1 - chance))
    hits, count, chance = hits[far], trials[far], np.broadcast_to(chance, mean.shape)[far]
    is_few = hits < mean[far]
    hits, chance = np.where(is_few, [hits, chance], [count - hits, 1 - chance])
    fails = bdtr(hits, count.astype(np.int64), chance) < alarm
    return far[fails & is_few], far[fails & ~is_few]


def _too_varied(dispersion: Floats, units: Floats) -> Ints:
    freedom = (units - 1) / _BALLOTS_PER_FREEDOM
    far = np.flatnonzero(dispersion > 1 + _HARMLESS * np.sqrt(2 / freedom))
    return far[chdtrc(freedom[far], freedom[far] * dispersion[far]) < ALARM]


class Findings(NamedTuple):
    """What the check of a fit found. The arrays have an entry per group."""

    fit: Fit
    figures: dict[str, Floats]  # by their columns in `Fit.check`
    dependence: Dependence
    misfits: NDArray[np.uint16]  # the sum of the bits of `Misfit`
    untested: NDArray[np.uint8]  # and of `Untested`

    @classmethod
    def of(cls, fit: Fit) -> "Findings":
        solution, dispersion = fit._solution, np.ravel(fit.dispersion)
        count, found = solution.ballots.count, _counts(solution)
        dependence = dependence_of(fit.sample, _compute_expected_shares(solution))
        tests = run_score_tests(solution)
        measured = np.where(np.isinf(dispersion), np.nan, dispersion)  # inf at a flat likelihood
        with np.errstate(all="ignore"):
            unanimous = found.expected_unanimous / count
            decided = found.expected_yes + found.expected_no
            yes = np.where(decided == 0, 0.5, found.expected_yes / decided)
            seldom, often = find_improbable_counts(
                found.unanimous, count, np.minimum(unanimous, 1), ALARM / 2
            )
            mostly_no, mostly_yes = find_improbable_counts(found.yes, found.decided, yes, ALARM / 2)
            few_inside, _ = find_improbable_counts(
                found.inside, count, 1 - central_band.OUTSIDE, ALARM
            )
            failed = {
                Misfit.TOO_VARIED: _too_varied(measured, solution.units),
                Misfit.OUTSIDE_BAND: few_inside,
                Misfit.OFTEN_UNANIMOUS: often,
                Misfit.SELDOM_UNANIMOUS: seldom,
                Misfit.MOSTLY_YES: mostly_yes,
                Misfit.MOSTLY_NO: mostly_no,
                Misfit.DEPENDENT: np.flatnonzero(dependence.pvalue < ALARM),
            }
            figures = {
                "dispersion": dispersion,
                "inside_band": found.inside / count,
                "unanimous": found.unanimous / count,
                "unanimous_expected": unanimous,
                "yes_majorities": found.yes / found.decided,
                **({"yes_majorities_expected": yes} if fit._others else {}),
                "shape_chi2": tests.shape_chi2,
                "autocorrelation": tests.autocorrelation,
            }
        untested = find_untested(solution.units, measured, tests)
        untested[~dependence.is_tested] |= Untested.NOT_COMPARED.value
        return cls(fit, figures, dependence, combine_misfits(failed, tests), untested)

    def to_frame(self) -> pd.DataFrame:
        labels, partner = self.fit.labels, self.dependence.partner
        partners, paired = np.full(partner.size, None), np.flatnonzero(partner >= 0)
        partners[paired] = np.fromiter((labels[each] for each in partner[paired]), object)
        return pd.DataFrame(
            {
                "group": labels,
                **self.figures,
                "partner": partners,
                "correlation": self.dependence.correlation,
                "misfit": format_bits(self.misfits, in_words),
                "untested": format_bits(self.untested, describe_untested),
            }
        )
