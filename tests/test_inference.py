"""One rule behind intervals, tests and coverage; the test of equality; and dependence."""

import dataclasses
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import cwfast as cw
from cwfast import theory
from cwfast.estimation import KINDS, methods
from cwfast.estimation.methods.base import Method, ProfiledGroups
from cwfast.estimation.profiles.complete import CompleteProfile

pytestmark = pytest.mark.bounds

PAPERS = ["mle", "moment", "pair", "asymptotic"]
VALUES = [-np.inf, -300, -7.3, -1.9, 0, 0.45, 0.88, 0.95, 1, 1.07, 1.13, 1.6, 2.7, 9, np.inf]


@st.composite
def cells(draw):
    n = draw(st.sampled_from([2, 3, 8, 31, 200, 10**6, 10**12]))
    seen = draw(st.one_of(st.just(n), st.integers(2, n), st.integers(2, min(n, 6))))
    beta = draw(st.one_of(st.floats(-8, 4), st.floats(0.7, 1.3)))
    kind = draw(st.sampled_from(KINDS[: 3 + (seen == n)]))
    return beta, n, seen, draw(st.integers(1, 40)), kind


def assert_tests_match_intervals(result, kind, level):
    low, high = result.conf_int(level, kind=kind)
    # A NaN endpoint would satisfy every comparison below, so it must have a cause.
    is_undefined = kind == "robust" and result.sample.ballots == 1
    is_undefined |= (kind == "wald") & ~np.isfinite(result.beta)
    assert (~np.isnan([low, high]) | is_undefined).all()
    for value in (*VALUES, np.nan_to_num(result.beta)):
        pvalue = result.test(value, kind=kind).pvalue
        is_edge = np.isclose(pvalue, 1 - level, rtol=1e-7) | np.isclose(
            value, [low, high], 1e-12, 0
        ).any(0) & np.isfinite(value)
        assert (((value < low) | (high < value)) == (pvalue < 1 - level))[~is_edge].all(), value
        assert (np.isnan(pvalue) == np.isnan(low)).all()


@settings(max_examples=150)
@given(cells(), st.sampled_from(PAPERS), st.sampled_from([0.5, 0.95, 0.999]))
@example((0.0, 2, 2, 2, "robust"), "pair", 0.999)  # the upper end of T underflows
@example((0.0, 3, 2, 2, "robust"), "moment", 0.999)
def test_a_test_rejects_exactly_where_its_interval_excludes(cell, method, level):
    beta, n, seen, ballots, kind = cell
    margins = cw.CurieWeiss(np.full(12, beta), n).subset(seen).sample_margins(ballots, rng=1)
    result = cw.fit(cw.Sample.from_margins(margins, n, observed=seen), method=method)
    assert_tests_match_intervals(result, kind, level)


@pytest.mark.parametrize("method", ["mle", "moment"])
@pytest.mark.parametrize("kind", ["robust", "likelihood"])
def test_they_agree_on_ragged_ballots_with_several_peaks(method, kind):
    rng = np.random.default_rng(2)
    n = rng.choice([8, 31, 150], (4, 300))
    k = np.minimum(rng.choice([2, 3, 6, 20], n.shape), n - 1)
    margins = np.where(rng.random(n.shape) < 0.5, k % 2, 2 * rng.integers(0, k + 1) - k)
    margins, n, k = (each.repeat([1, 3, 5, 8], axis=0) for each in (margins, n, k))
    result = cw.fit(cw.Sample.from_margins(margins, n, observed=k), method=method)
    for level in (0.2, 0.95):
        assert_tests_match_intervals(result, kind, level)


@settings(max_examples=60)
@given(cells(), st.sampled_from(VALUES[1:-1]))
def test_a_studys_coverage_is_that_of_fitting_its_replays(cell, null):
    beta, n, seen, ballots, kind = cell
    result = cw.study(
        beta, n, ballots, observed=seen, null=null, methods=PAPERS, kind=kind, replicates=25, rng=1
    )
    margins = np.transpose([result.replay(0, i).margins for i in range(25)])
    for row in result.to_frame().itertuples():
        fitted = cw.fit(cw.Sample.from_margins(margins, n, observed=seen), method=row.method)
        low, high = fitted.conf_int(kind=kind)
        if (ballots, kind) == (1, "robust"):
            assert np.isnan([row.coverage, row.rejection, *low]).all()
        else:
            assert row.coverage == ((low <= beta) & (beta <= high)).mean()
            assert row.rejection == ((null < low) | (high < null)).mean()


@pytest.mark.parametrize("method", PAPERS)
def test_a_guaranteed_interval_covers_whatever_the_method(method):
    margins = cw.CurieWeiss(np.full(40, 1.5), 50).sample_margins(5000, rng=1)
    low, high = cw.fit(cw.Sample.from_margins(margins, 50), method=method).conf_int(
        kind="guaranteed"
    )
    assert ((low <= 1.5) & (high >= 1.5)).mean() >= 0.95


def test_one_ballot_can_be_tested():
    result = cw.fit(cw.Sample.from_margins([[90, 2]], 100))
    assert (result.test(0, kind="likelihood").pvalue < 0.01).tolist() == [True, False]
    for kind in ("likelihood", "guaranteed"):
        assert result.test_equal(kind=kind).pvalue < 0.01
    with pytest.raises(ValueError, match="two or more ballots"):
        result.test_equal()


def test_a_new_method_is_one_class_and_one_line(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Whole(Method):
        title = "a method of this test"

        def solve(self, ballots):
            return [ProfiledGroups(ballots, {"beta": CompleteProfile(ballots)})]

        def variance(self, cases):
            return np.ones_like(cases.beta)

    monkeypatch.setattr(methods.base, "Whole", Whole, raising=False)
    monkeypatch.setitem(methods.METHODS, "whole", "base:Whole")
    result = cw.study(1.2, 50, 20, null=1, methods=["mle", "whole"], rng=1)
    tabulated, general = result.to_frame()[["bias", "kurtosis", "coverage", "rejection"]].to_numpy()
    np.testing.assert_allclose(general, tabulated, rtol=1e-9, equal_nan=False)
    assert "a method of this test" in cw.fit(result.replay(0, 0), method="whole").summary()
    assert theory.ballots_needed(1.2, 50, stderr=0.5, method="whole") == 4


def rejections(rng, beta, population):
    """Return how often the default test and the plain likelihood ratio reject at 5%."""
    samples = cw.CurieWeiss(beta, population).sample_margins(1, rng=rng)[0]
    tests = [cw.fit(cw.Sample.from_margins(each, population)).test_equal() for each in samples]
    return np.mean(
        [(t.pvalue < 0.05, stats.chi2.sf(t.statistic, t.freedom) < 0.05) for t in tests], axis=0
    )


@pytest.mark.parametrize(
    ("usual", "rare", "chance", "n"), [(0.5, 2, 0.05, 2001), (4, 0.5, 0.1, 101)]
)
def test_the_size_of_the_test_of_equality_on_skewed_ballots(usual, rare, chance, n):
    rng = np.random.default_rng(1)
    robust, plain = rejections(rng, np.where(rng.random((200, 16, 5)) < chance, rare, usual), n)
    assert robust <= 0.08 < 0.9 < plain


def test_its_size_where_the_groups_differ_in_dispersion():
    rng, (z, weight) = np.random.default_rng(2), np.polynomial.hermite_e.hermegauss(80)
    limit = cw.solve_beta(
        np.average(cw.CurieWeiss(1.5 + 0.3 * z, 501).moment(2), weights=weight), 501
    )
    beta = np.where(np.arange(6) < 2, rng.normal(1.5, 0.3, (500, 20, 6)), limit)
    robust, plain = rejections(rng, beta, 501)
    assert robust <= 0.08 < 0.5 < plain


@pytest.mark.parametrize(
    ("betas", "groups"), [((1.485, 1.5), 100), ((0.3, 0.75), 6), ((1.45, 1.5), 2)]
)
def test_its_power_under_the_model(betas, groups):
    beta = np.tile(betas, (200, 10, groups // 2))
    robust, plain = rejections(np.random.default_rng(3), beta, 1000)
    assert robust >= max(2 / 3 * plain, 0.25)


def test_a_likelihood_that_peaks_at_minus_infinity():
    """For N = 3 it is a polynomial in the chance p of unanimity, which may fall from p = 0."""
    for split_threes, splits, agreements in np.ndindex(7, 7, 6):
        if not splits + agreements:
            continue
        counts = [split_threes, splits, agreements]
        sample = cw.Sample.from_margins(
            np.repeat([1, 0, 2], counts), 3, observed=np.repeat([3, 2, 2], counts)
        )
        for method, slope in [
            ("mle", 2 * agreements - splits - split_threes),
            ("moment", 2 * agreements - splits),
        ]:
            assert (cw.fit(sample, method=method).beta == -np.inf) == (slope <= 0), (counts, method)


@pytest.mark.parametrize("n", [4, 5, 6, 7, 10, 13])
@pytest.mark.parametrize("groups", [1, 64])
def test_pairs_that_agree_exactly_as_often_as_at_minus_infinity(n, groups):
    agree = Fraction(comb(n // 2, 2) + comb(n - n // 2, 2), comb(n, 2))
    margins = np.repeat([2, 0], [agree.numerator, agree.denominator - agree.numerator])
    sample = cw.Sample.from_margins(np.tile(margins[:, np.newaxis], groups), n, observed=2)
    for method in ("mle", "moment"):
        assert (cw.fit(sample, method=method).beta == -np.inf).all()


@pytest.mark.parametrize("method", PAPERS)
@pytest.mark.parametrize("beta", [-200, -30, -3, 0, 0.6, 1.4])
@pytest.mark.parametrize("n", [7, 120])
def test_observed_needed_is_the_least(n, beta, method):
    variance = theory.variance(beta, n, np.arange(2, n + 1), method=method)
    allowed = np.append(variance[np.isfinite(variance)] * 1.000001, 1e-9)
    least = [
        2 + np.argmax(variance <= each) if (variance <= each).any() else np.inf for each in allowed
    ]
    assert (
        theory.observed_needed(beta, n, ballots=1, stderr=allowed**0.5, method=method).tolist()
        == least
    )


def summary_of(margins, population, **options):
    return " ".join(
        cw.fit(cw.Sample.from_margins(margins, population, **options)).summary().split()
    )


def test_a_shared_shock_shows_as_dependence():
    shock = np.random.default_rng(1).normal(0, 0.05, (100, 1))
    margins = cw.CurieWeiss(0, [1001] * 3, shock).sample_margins(1, rng=1)[0]
    summary, check = (
        summary_of(margins, 1001),
        cw.fit(cw.Sample.from_margins(margins, 1001)).check(),
    )
    assert "groups are not independent" in summary
    assert "no sign" not in summary
    assert check.misfit.str.contains("depend").all()
    pairs = np.corrcoef(margins.T)
    assert check.correlation.tolist() == pytest.approx(pairs[range(3), check.partner.astype(int)])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_short_lived_group_hides_no_pair(sign):
    margins = cw.CurieWeiss(1.6, [21] * 4).sample_margins(60, rng=2).astype(float)
    margins[:, 2], margins[3:, 3] = sign * margins[:, 0], np.nan
    assert (
        f"not independent, as the model takes them to be: the most dependent pair "
        f"is a and c, whose margins correlate at {sign}."
        in summary_of(margins, 21, groups=list("abcd"))
    )


@pytest.mark.parametrize(("beta", "field"), [(0.3, 0), (2, 0), (2, 0.04), (4, 0.1)])
@pytest.mark.parametrize("shape", [(12, 2), (60, 10)])
def test_independent_groups_are_seldom_called_dependent(beta, field, shape):
    from cwfast.estimation.dependence import dependence_of

    samples = cw.CurieWeiss(np.full(shape, beta), 41, field).sample_margins(400, rng=3)
    verdicts = [dependence_of(cw.Sample.from_margins(each, 41)).independent for each in samples]
    assert verdicts.count(False) <= 4


def test_no_all_clear_is_given_unearned():
    calm, clear = (
        cw.CurieWeiss([0.5, 1.4], 101).sample_margins(120, rng=4),
        "no sign that the model is wrong",
    )
    assert clear in summary_of(calm, 101)
    assert "cannot tell cohesion from questions that differ in appeal" in summary_of(calm, 101)
    assert "too few to check" in summary_of(calm[:6, 0], 101)
    apart = np.where(np.arange(120)[:, np.newaxis] % 2 == [0, 1], calm, np.nan)
    unanimous = np.column_stack([calm[:, 0], 101 * np.sign(calm[:, 1])])
    for margins in (calm[:6, 0], calm[:14], apart, unanimous):
        assert clear not in summary_of(margins, 101)


def test_a_solver_that_runs_out_of_steps_says_so(monkeypatch):
    """Helpers are plain Python when Python calls them."""
    from cwfast._kernels.inference import legendre, mean_square
    from cwfast._kernels.law import inverse, magnitudes, nodes, ranges, seen, squares, tails
    from cwfast._support import roots

    def scratch():
        return nodes.Nodes(np.zeros(nodes.CAPACITY), np.zeros(nodes.CAPACITY))

    work, room = seen.Workspace(scratch(), scratch(), scratch()), (scratch(), scratch())
    law, fitted = (
        seen.make_law(0.5, 20.0, 0.0, 8.0, work.whole),
        squares.squares(0.5, 20.0, 0.0, room[0]),
    )
    calls = {
        mean_square: lambda: mean_square._interval_end(fitted, 2.0, 1.0, *room),
        inverse: lambda: inverse.solve(90.0, 310.0, 20.0, *room),
        magnitudes: lambda: magnitudes.solve_weight(9.0, 11.0, 20.0, room[0]),
        tails: lambda: tails._quantile(law, 0.99, False, room[0], work),
        legendre: lambda: legendre._subset_rate(
            ranges.make_side(law, 1.0), 40.0, 24.0, np.nan, *room, work
        ),
        roots: lambda: roots.find_roots(lambda x, _: (x**3 - 2, 3 * x**2, x), np.ones(1)),
    }
    for module, call in calls.items():
        with monkeypatch.context() as patch, np.errstate(all="ignore"):
            call()
            patch.setattr(module, "MAX_STEPS", 1)
            with pytest.raises(ArithmeticError, match="ran out of steps"):
                call()


@pytest.mark.parametrize(
    ("beta", "n", "k"),
    [(1.5, 10**6, 1000), (2.5, 10**6, 1000), (-3.0, 5000, 300), (1, 10**12, 10**9)],
)
def test_groups_that_share_a_law_get_the_estimates_that_each_gets_alone(beta, n, k):
    margins = cw.CurieWeiss(np.full(400, beta), n).subset(k).sample_margins(20, rng=1)
    together = cw.fit(cw.Sample.from_margins(margins, n, observed=k))
    for first in range(0, 400, 50):  # too few groups to share tables
        apart = cw.fit(cw.Sample.from_margins(margins[:, first : first + 50], n, observed=k))
        np.testing.assert_allclose(
            together.beta[first : first + 50], apart.beta, rtol=1e-9, equal_nan=False
        )
