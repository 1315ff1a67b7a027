"""The short cuts that large inputs take give what the plain way gives."""

import numpy as np
import pytest
from scipy import special, stats

import cwfast as cw
from cwfast.council import comparison, leaning
from cwfast.council.delegates import delegates_of
from cwfast.council.independent import IndependentCouncil
from cwfast.estimation import central_band, dependence, diagnostics
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.distinct import DistinctBallots

pytestmark = pytest.mark.bounds

slow = pytest.mark.slow


def drawn(groups, ballots, sizes, field=0.0, absent=0):
    rng = np.random.default_rng(1)
    beta, n = rng.uniform(0, 2, groups), rng.choice(sizes, groups)
    seen = n - rng.integers(absent + 1, size=(ballots, groups))
    if not absent:
        return cw.Sample.from_margins(
            cw.CurieWeiss(beta, n, field).sample_margins(ballots, rng=1), n
        )
    margins = cw.CurieWeiss(beta, n, field, observed=seen).sample_margins(1, rng=1)[0]
    seen[rng.random(seen.shape) < 0.05] = 0
    return cw.Sample.from_margins(margins * (seen > 0), n, observed=seen)


def lattice(fit, group, seen):
    """Return the fitted probability of each number of yes votes among those seen."""
    n = fit.sample.population[0, group]
    s = 2.0 * np.arange(n + 1) - n
    logs = fit.beta[group] * s * s / (2 * n) + fit.field[group] * s
    whole = special.softmax(logs + np.log(special.comb(n, np.arange(n + 1))))
    if seen == n:
        return whole
    return stats.hypergeom.pmf(np.arange(seen + 1)[:, None], n, np.arange(n + 1), seen) @ whole


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((7000, 8, [60, 301]), {}),
        ((7000, 40, [2]), {}),  # one tie in 40 is just on the band's edge
        ((2, 30_000, [200]), {}),
        ((40, 1500, [7, 90]), {}),
        ((1, 60_000, [201]), {}),
        pytest.param((2, 30_000, [200]), {"field": 0.02}, marks=slow),
        pytest.param((60, 30, [50]), {"field": 0.05}, marks=slow),
        pytest.param((900, 12, [30]), {"absent": 1}, marks=slow),
    ],
)
def test_check_and_likelihood_match_sums_over_the_lattice(shape, options):
    sample = drawn(*shape, **options)
    fit = cw.fit(sample, field="constant" if "field" in options else "zero")
    found, compared = fit.check(), 0
    for group in np.flatnonzero(np.isfinite(fit.beta + fit.field))[:: 1 + shape[0] // 60]:
        inside = unanimous = level = 0
        margins, seen = sample.margins[:, group].astype(np.int64), sample.observed[:, group]
        for k in np.unique(seen[seen >= 2]):
            chances, own = lattice(fit, group, k), margins[seen == k]
            sizes = np.bincount(abs(2 * np.arange(k + 1) - k), chances)
            tails = np.minimum(sizes.cumsum(), sizes[::-1].cumsum()[::-1])
            inside += (tails[abs(own)] > 0.025 - 1e-11).sum()
            unanimous += sizes[k] * own.size
            level += np.log(chances[(own + k) // 2]).sum()
        row, count, compared = found.iloc[group], (seen >= 2).sum(), compared + 1
        assert row.inside_band == inside / count
        assert row.unanimous == (abs(margins) == seen)[seen >= 2].mean()
        assert row.yes_majorities == (margins > 0).sum() / np.count_nonzero(margins)
        assert row.unanimous_expected == pytest.approx(unanimous / count, rel=1e-10, abs=0)
        assert fit.log_likelihood[group] == pytest.approx(level, rel=1e-10)
    assert compared >= min(shape[0], 60) / 2


def test_many_groups_need_less_than_one_tail_each(monkeypatch):
    fit, sizes, positions = cw.fit(drawn(30_000, 10, [100])), [], central_band._positions
    monkeypatch.setattr(
        central_band, "_positions", lambda laws, s: sizes.append(s.size) or positions(laws, s)
    )
    fit.check()
    assert 0 < sum(sizes) < 30_000


def test_summary_of_many_groups_shows_the_intervals_of_the_whole_fit():
    fit = cw.fit(drawn(400, 12, [100]))
    text = fit.summary()
    assert all(f"{a:.4f} to {b:.4f}" in text for a, b in np.transpose(fit.conf_int())[:60])


def test_no_binomial_tail_that_is_skipped_would_fail():
    trials, share, chance = np.meshgrid(
        [1, 2, 5, 20, 333, 10**4], np.linspace(0, 1, 201), [0, 1e-5, 0.002, 0.3, 0.5, 0.95, 1]
    )
    trials, hits, chance = trials.ravel() * 1.0, np.rint(trials * share).ravel(), chance.ravel()
    few, many = diagnostics.find_improbable_counts(hits, trials, chance, dependence.ALARM)
    law = stats.binom(trials, chance)
    np.testing.assert_array_equal(few, np.flatnonzero(law.cdf(hits) < dependence.ALARM))
    np.testing.assert_array_equal(many, np.flatnonzero(law.sf(hits - 1) < dependence.ALARM))


@pytest.mark.parametrize("unit", [1, 10**13])
def test_distinct_ballots_are_those_of_numpy(unit):
    rng = np.random.default_rng(2)
    seen = 2 * unit * rng.integers(3, size=(50, 3))
    margins, voters = seen * rng.integers(-1, 2, seen.shape), unit * rng.integers(4, 6, seen.shape)
    sample = cw.Sample.from_margins(margins, voters, observed=seen)
    found, used = DistinctBallots(Ballots.of(sample, 1), signed=True), seen > 0
    rows = np.array([used.nonzero()[1], voters[used], seen[used], margins[used]])
    expected, counts = np.unique(rows, axis=1, return_counts=True)
    np.testing.assert_array_equal(
        [found.group, found.population, found.observed, found.margin, found.count],
        [*expected, counts],
    )
    np.testing.assert_array_equal(found.by_ballot(found.margin), margins)


def test_dependence_is_found_a_few_ballots_at_a_time(monkeypatch):
    monkeypatch.setattr(dependence, "_SHARES_AT_A_TIME", 20)
    margins = 2.0 * np.random.default_rng(3).integers(-9, 9, (100, 2)).cumsum(axis=1)
    margins[[3, 50], 0] = margins[77, 1] = np.nan
    found = dependence.dependence_of(cw.Sample.from_margins(margins, 40))
    expected = np.corrcoef(margins[~np.isnan(margins).any(axis=1)].T)[0, 1]
    assert found.correlation == pytest.approx([expected] * 2, rel=1e-12)


@pytest.mark.parametrize("ties", ["coin", "no"])
def test_a_large_council_is_simulated_a_few_groups_at_a_time(ties, monkeypatch):
    """The equal rule's council is a sum of signs, so one convolution gives its law with S."""
    monkeypatch.setattr(comparison, "_MARGINS_AT_A_TIME", 2**16)
    groups, draws = 70, 20_000
    table = cw.compare_weights(cw.CurieWeiss(np.zeros(groups), 2), ties=ties, draws=draws, rng=1)
    yes = 0.25 * (ties == "coin")
    step = np.array([[0.25, 0], [0.5 - yes, yes], [0, 0.25]])  # by yes votes, then delegate's vote
    joint = np.fft.irfft2(np.fft.rfft2(step, (256, 128)) ** groups)
    popular, council = np.sign(np.arange(256) - groups), np.sign(2 * np.arange(128) - groups)
    council = council if ties == "coin" else np.where(council > 0, 1, -1)
    exact = (joint * (abs(popular)[:, None] - np.outer(popular, council))).sum() / 2
    assert table.columns["contradiction"][1] == pytest.approx(exact, abs=4 * (exact / draws) ** 0.5)


@slow
@pytest.mark.parametrize("bias", [0.3, 3.0])
def test_changes_of_leaning_weights_match_solving_every_council(bias):
    rng, size = np.random.default_rng(4), 150
    beta, n = rng.uniform(0, 1.3, size), rng.integers(3, 3000, size)
    field = rng.normal(0.3, bias, size) / n**0.5
    fitted, *moved = (
        delegates_of(cw.CurieWeiss(beta + 0.05 * x, n, field + 0.2 * x / n**0.5), "coin")
        for x in (0, -1, 1)
    )

    def solved(groups):
        weights = IndependentCouncil(fitted._make(groups)).optimum()[0]
        return np.array([weights, weights / weights.sum()])

    changes = [
        [solved(np.where(np.arange(size) == i, end, fitted)) for i in range(size)] for end in moved
    ] - solved(fitted)
    rises = [(x.max(axis=0).clip(0) ** 2).sum(axis=0) for x in (-changes, changes)]
    mixes = np.concatenate([leaning._HALF_RANGE, leaning._FALL_AND_RISE])
    np.testing.assert_allclose(
        leaning.squared_changes(fitted, moved, mixes),
        [((np.diff(changes, axis=0)[0] / 2) ** 2).sum(axis=0), *rises],
        rtol=1e-7,
    )


def test_long_runs_of_cumulants_and_variances_match_the_lattice():
    n, beta = 12, np.linspace(-1, 3, 2001)
    squares = (2.0 * np.arange(n + 1) - n) ** 2
    weights = special.comb(n, np.arange(n + 1)) * np.exp(np.outer(beta, squares) / (2 * n))
    chances = weights / weights.sum(axis=1, keepdims=True)
    spread = (chances * (squares - (chances @ squares)[:, None]) ** 2).sum(axis=1)
    np.testing.assert_allclose(cw.theory.variance(beta, n), 4 * n * n / spread, rtol=1e-12)
    t = np.append(np.linspace(-0.05, 0.1, 2000), [0, 1e-250, -np.inf])
    terms = np.expm1(
        np.multiply(t[:, None], squares, where=squares > 0, out=np.zeros((t.size, 13)))
    )
    found = cw.rates.cumulant(t, cw.CurieWeiss(beta[800], n))
    np.testing.assert_allclose(found, np.log1p(terms @ chances[800]), rtol=1e-12)
