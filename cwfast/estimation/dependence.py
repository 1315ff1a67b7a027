"""Whether groups vote independently of each other, as the model takes them to."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, chdtri

from cwfast._kernels.compile import Floats, Ints
from cwfast.data.sample import Sample

ALARM = 0.003  # the p-value below which a check fails
_DOUBT = 0.05  # and below which it gives no all-clear
_ADJUSTED_ALARM = ALARM / 10  # since Satterthwaite's approximation has too light a tail
_MAX_GROUPS = 2000  # the pairs of more would cost far more than the fit
_SUBSET_SIZE = 500  # the groups that are compared where there are more
_ROW_CHUNK_SIZE = 32
_LEAST_SHARED = 4  # ballots, for a correlation
_SHARES_AT_A_TIME = 2**16


@dataclasses.dataclass(frozen=True)
class Dependence:
    """The arrays have an entry per group."""

    labels: Sequence[Any]
    partner: Ints  # the group with the strongest sign of dependence; -1 for none
    correlation: Floats  # with that partner, over the ballots that both voted on
    pvalue: Floats  # that the group is independent of all others, allowing for the groups' number
    pair: tuple[int, int] | None  # the most dependent
    mean_correlation: float
    untested_pairs: int  # on which even a perfect correlation might not show
    is_tested: NDArray[np.bool_]  # found dependent, or compared with all groups on enough ballots

    @property
    def independent(self) -> bool | None:
        """None if the ballots cannot tell."""
        least = np.nanmin(self.pvalue, initial=1.0)
        if least < ALARM:
            return False
        return True if least >= _DOUBT and not self.untested_pairs else None

    @property
    def verdict(self) -> str:
        if len(self.labels) < 2:
            return ""
        if self.pair is None:
            return "There are too few ballots to tell whether the groups are independent."
        first, second = self.pair
        found = (
            f"the most dependent pair is {self.labels[first]} and {self.labels[second]}, whose "
            f"margins correlate at {self.correlation[first]:.3g}"
        )
        if self.independent:
            return f"The ballots give no sign that the groups depend on each other: {found}."
        if self.independent is not None:
            return f"The groups are not independent, as the model takes them to be: {found}."
        if len(self.labels) > _MAX_GROUPS:
            return f"Only the first {_SUBSET_SIZE} groups were compared with each other: {found}."
        return f"There are too few ballots to tell whether all groups are independent: {found}."


def count_compared_groups(group_count: int) -> int:
    return _SUBSET_SIZE if group_count > _MAX_GROUPS else group_count


def _shares(sample: Sample, expected: Floats | None) -> Iterator[tuple[Floats, Ints]]:
    """Yield Σ/K less ``expected``, and K, for some ballots at a time, with a row for each group."""
    compared = count_compared_groups(sample._rows.margins.shape[1])
    margins, seen = (rows[:, :compared].T for rows in sample._rows[:2])
    step = max(_SHARES_AT_A_TIME // len(margins), min(4 * len(margins), 1000))
    for first in range(0, sample.ballots, step):
        some = slice(first, first + step)
        votes = seen if seen.shape[1] == 1 else seen[:, some]
        shares = np.divide(margins[:, some], np.maximum(votes, 1), order="C")
        if expected is not None:
            shares -= expected[some].T * (votes > 0)
        yield shares, votes


def _sums(sample: Sample, expected: Floats | None) -> Floats:
    """Sum 1, x, x², xy, x²y and x²y² over each pair's shared ballots, for centred shares x, y."""
    total, voted = np.sum(
        [
            (x.sum(axis=1), (seen > 0).mean(axis=1) * x.shape[1])
            for x, seen in _shares(sample, expected)
        ],
        axis=0,
    )
    centre, sums = (total / voted.clip(1))[:, np.newaxis], np.zeros((6, total.size, total.size))
    for x, seen in _shares(sample, expected):
        x -= centre
        if seen.all():
            square = x * x
            sums[0] += x.shape[1]
            sums[1:3] += np.array([x.sum(axis=1), square.sum(axis=1)])[..., np.newaxis]
        else:
            ones = np.broadcast_to(seen > 0, x.shape).astype(float)
            x *= ones
            square = x * x
            for index, left in enumerate((ones, x, square)):
                sums[index] += left @ ones.T
        for index, (left, right) in enumerate([(x, x), (square, x), (square, square)], 3):
            sums[index] += left @ right.T
    return sums


def _pairs(sample: Sample, expected: Floats | None) -> Floats:
    """Return each pair's number of shared ballots, its correlation, and a χ² statistic for that."""
    sums = _sums(sample, expected)
    size = sums.shape[1]
    results = np.empty((3, size, size))
    for first in range(0, size, _ROW_CHUNK_SIZE):
        rows = slice(first, first + _ROW_CHUNK_SIZE)
        results[:, rows] = _test_pairs(sums[:, rows], sums[:, :, rows].swapaxes(1, 2))
    results[1:, np.arange(size), np.arange(size)] = np.nan
    return results


def _test_pairs(sums: Floats, transposed: Floats) -> tuple[Floats, Floats, Floats]:
    """Return some rows of `_pairs`, given those of `_sums` and of its transpose."""
    count, _, _, products, _, squares = sums
    total, own, mixed = (np.array([sums[index], transposed[index]]) for index in (1, 2, 4))
    mean = total / count  # of the row's group and the column's, over the ballots that they share
    spread, mean_product = own - count * mean**2, mean[0] * mean[1]
    covariance, spread_product = products - count * mean_product, spread[0] * spread[1]
    varies = (spread > 1e-12 * own) & (spread > 1e-30 * count) & (count >= _LEAST_SHARED)
    correlation = np.where(varies.all(axis=0), covariance / np.sqrt(spread_product), np.nan)
    # The covariance's variance: that under shuffling, or the sum of its terms' squares if that is
    # more. Then one ballot on which both groups were unusual proves nothing.
    halves = (own * mean[::-1] - 2 * mixed) * mean[::-1]
    terms = squares + halves.sum(axis=0) + mean_product * (4 * products - 3 * count * mean_product)
    variance = np.maximum(spread_product / (count - 1), terms)
    statistic = np.where(np.isnan(correlation), np.nan, covariance**2 / variance)
    return count, correlation.clip(-1, 1), statistic


def _compute_adjusted_pvalues(count: Floats, correlation: Floats) -> Floats:
    """Test each group's sum of squared correlations, where the other groups may be dependent.

    A chance correlation with many groups that vote alike is then repeated, which raises the sum's
    variance. Satterthwaite's approximation allows for that.
    """
    squares, degrees_of_freedom = correlation**2, np.maximum(count - 1, 1)
    partner_count = np.maximum((~np.isnan(squares)).sum(axis=1), 1)
    excess = np.nansum(squares - 1 / degrees_of_freedom, axis=1)
    scale = 1 + np.maximum(excess.sum() - 2 * excess, 0) / partner_count
    return chdtrc(partner_count / scale, np.nansum(squares * degrees_of_freedom, axis=1) / scale)


def dependence_of(sample: Sample, expected_shares: Floats | None = None) -> Dependence:
    """Test each pair of groups on the ballots that both voted on.

    ``expected_shares`` is E Σ/K, of shape (ballots, compared groups), if it varies by ballot.
    """
    labels = sample.groups or ("all",)
    groups, partner = len(labels), np.full(len(labels), -1)
    strongest, pvalue = np.full((2, groups), np.nan)
    all_pairs = groups * (groups - 1) // 2
    is_tested = np.full(groups, groups == 1)
    if groups == 1:
        return Dependence(labels, partner, strongest, pvalue, None, np.nan, 0, is_tested)
    with np.errstate(all="ignore"):
        count, correlation, statistic = _pairs(sample, expected_shares)
    known = ~np.isnan(statistic)
    tested = np.flatnonzero(known.any(axis=1))
    if not tested.size:
        return Dependence(labels, partner, strongest, pvalue, None, np.nan, all_pairs, is_tested)

    pairs, scores = known.sum() / 2, np.where(known, statistic, -1.0)[tested]
    partner[tested] = scores.argmax(axis=1)
    strongest[tested] = correlation[tested, partner[tested]]
    # One strong tie or many weak ones, each with Bonferroni's allowance for all the tests made.
    one = pairs * chdtrc(1, scores.max(axis=1))
    many = tested.size * chdtrc(known[tested].sum(axis=1), scores.clip(0).sum(axis=1))
    is_amplified = _compute_adjusted_pvalues(count, correlation)[tested] >= _ADJUSTED_ALARM
    many[is_amplified] = many[is_amplified].clip(ALARM)
    pvalue[tested] = np.minimum(2 * np.minimum(one, many), 1.0)
    # Among the pairs that are beyond doubt, the one to name has the largest correlation.
    critical = chdtri(1, ALARM / (2 * pairs))
    is_clear = scores > critical
    if is_clear.any():
        clear = is_clear.any(axis=1)
        partner[tested[clear]] = np.where(is_clear, abs(correlation[tested]), 0)[clear].argmax(
            axis=1
        )
        strongest[tested] = correlation[tested, partner[tested]]
        first = tested[np.where(clear, abs(strongest[tested]), 0).argmax()]
    else:
        first = tested[scores.max(axis=1).argmax()]
    # Equal normal margins give a statistic of a third of their number.
    has_power = known & (count / 3 > critical)
    untested = all_pairs - int(has_power.sum()) // 2
    if groups <= _MAX_GROUPS:  # a group whose margin never varies can depend on no other
        is_tested[tested] = has_power[tested].sum(axis=1) == tested.size - 1
    is_tested |= pvalue < ALARM
    pair, mean = (int(first), int(partner[first])), float(correlation[known].mean())
    return Dependence(labels, partner, strongest, pvalue, pair, mean, untested, is_tested)
