"""The law in a random field, against plain sums and against its large-N form."""

import dataclasses
import pickle

import goodness
import numpy as np
import pytest
import spread_oracle
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import cwfast as cw
from cwfast.models.field_draws import grid_step

pytestmark = pytest.mark.bounds

LAWS = [  # β, N, field, spread, K
    (0.92, 58, 0.6, 1.3, 58),
    (0.92, 58, 0.6, 1.3, 55),
    (1.5, 300, 0.02, 0.05, 300),
    (1.5, 300, -0.1, 0.01, 60),  # a survey that says yes has two peaks in the field
    (1.0, 300, 0.0, 0.05, 30),
    (-300.0, 21, 5.0, 40.0, 21),  # the margin moves one step at a time
    (-5.0, 300, 1.0, 1.0, 300),
    (0.3, 2100, 0.1, 0.05, 2100),
    (3.0, 1, 0.3, 2.0, 1),
    (0.0, 8, 0.0, 30.0, 8),
    (0.5, 100, 1.0, 1e-9, 100),
]


@pytest.mark.parametrize("case", LAWS, ids=str)
def test_every_method_against_plain_sums(case):
    beta, n, field, spread, k = case
    law, levels = cw.RandomField(beta, n, field, spread).subset(k), spread_oracle.log_pmf(*case)
    margins, pmf = np.arange(-k, k + 1.0, 2), np.exp(levels)
    below, above = np.logaddexp.accumulate(levels), np.logaddexp.accumulate(levels[::-1])[-2::-1]
    assert_allclose(law.logpmf(margins), levels, rtol=0, atol=1e-9)
    assert_allclose(law.logcdf(margins + 0.5), below, rtol=0, atol=1e-9)
    assert_allclose(law.logsf(margins[:-1]), above, rtol=0, atol=1e-9)
    for place in (0, k // 3, k // 2, k - 1):  # one at a time, a larger law is not tabulated
        found = law.logcdf(margins[place]), law.logsf(margins[place])
        assert_allclose(found, [below[place], above[place]], rtol=0, atol=1e-9)
    mean = pmf @ margins
    assert law.mean() == pytest.approx(mean, abs=1e-9 * (pmf @ abs(margins)))
    assert law.var() == pytest.approx(pmf @ (margins - mean) ** 2, rel=1e-9)
    for order in (1, 2, 64):
        assert law.abs_moment(order) == pytest.approx(pmf @ abs(margins) ** order, rel=1e-9)
    assert law.entropy() == pytest.approx(-pmf @ levels, rel=1e-9)
    assert law.expect(lambda s: np.cos(s / margins[-1])) == pytest.approx(
        pmf @ np.cos(margins / margins[-1]), rel=1e-9
    )
    assert law.ppf(0.3) == margins[np.searchsorted(below, np.log(0.3))]
    if k > 1:
        assert law.correlation() == pytest.approx((pmf @ margins**2 - k) / (k * (k - 1)), abs=1e-9)


@pytest.mark.parametrize(("beta", "seen"), [(0.5, 1), (-3.0, 1), (1.5, 1), (0.5, 0.5)])
def test_a_vast_group_has_the_large_n_form(beta, seen):
    """There atanh(m) - β·m is the field, and the next term is of order 1/N."""
    n, normal = 10**12, stats.norm(0.1, 2.0)
    law, shares = cw.RandomField(beta, n, 0.1, 2.0).subset(seen * n), np.array([-0.9, 0.88, 0.95])
    margins, fields = np.rint(shares * seen * n), np.arctanh(shares) - beta * shares
    density = normal.logpdf(fields) + np.log((1 / (1 - shares**2) - beta) * 2 / (seen * n))
    assert_allclose(law.logpmf(margins), density, rtol=0, atol=1e-9)
    assert_allclose(law.logsf(margins), normal.logsf(fields), rtol=0, atol=1e-9)
    assert_allclose(law.logcdf(margins), normal.logcdf(fields), rtol=0, atol=1e-9)
    square = sum(
        integrate.quad(
            lambda h: normal.pdf(h) * cw.magnetization(beta, h) ** 2, 0, end, epsrel=1e-12
        )[0]
        * np.sign(end)
        for end in (-20, 20)
    )
    assert law.moment(2) == pytest.approx(square * (seen * n) ** 2, rel=1e-9)


def test_the_entropy_of_a_vast_group():
    """At β = 0 the margin is N·tanh(h), and its probability is a density times 2/N."""
    n, normal = 10**12, stats.norm(0.1, 0.3)
    stretch = integrate.quad(lambda h: normal.pdf(h) * -2 * np.log(np.cosh(h)), -4, 4)[0]
    expected = normal.entropy() + stretch + np.log(n / 2)
    assert cw.RandomField(0.0, n, 0.1, 0.3).entropy() == pytest.approx(expected, abs=1e-9)


def test_two_wells_of_a_vast_group_are_chosen_by_the_sign_of_the_field():
    assert cw.RandomField(1.5, 10**12, 0.1, 0.3).sf(0) == pytest.approx(stats.norm.cdf(1 / 3), 1e-9)


def test_infinite_couplings():
    toss = np.exp(spread_oracle.log_pmf(0.0, 1, 1.0, 3.0))  # one voter in N times the field
    assert_allclose(cw.RandomField(np.inf, 10, 0.1, 0.3).pmf([-10, 0, 10]), [toss[0], 0, toss[1]])
    assert_allclose(cw.RandomField(-np.inf, 11, 1.0, 3.0).pmf([-1, 1, 3]), [*toss, 0])


def test_at_spread_zero_it_is_the_plain_law():
    law, plain = cw.RandomField([0.5, 1.5], 101, 0.01), cw.CurieWeiss([0.5, 1.5], 101, 0.01)
    assert_array_equal(law.logpmf(3), plain.logpmf(3))
    assert_array_equal(law.sample_margins(5, rng=1), plain.sample_margins(5, rng=1))
    mixed = cw.RandomField(0.5, 1001, 0.01, [0.0, 0.1])
    for ask in (lambda x: x.pmf(3), lambda x: x.sf(3), lambda x: x.var(), lambda x: x.moment(3)):
        assert ask(mixed)[0] == pytest.approx(ask(cw.CurieWeiss(0.5, 1001, 0.01)), rel=1e-9)
        assert ask(mixed)[1] == pytest.approx(ask(mixed.element(1)), rel=1e-12)


@pytest.mark.parametrize("case", [*LAWS[:4], (0.5, 10**12, 0.1, 0.2, 10**11)], ids=str)
def test_draws_follow_the_law(case):
    law = cw.RandomField(*case[:4], observed=case[4])
    margins = law.sample_margins(20_000, rng=1, workers=1)
    assert_array_equal(margins, law.sample_margins(20_000, rng=1, workers=2))
    assert (margins % 2 == case[4] % 2).all()
    edges = np.unique(np.quantile(margins, np.arange(1, 20) / 20, method="lower"))
    edges = edges[edges < margins.max()]
    counts = np.bincount(np.searchsorted(edges, margins))
    expected = np.diff([0, *law.cdf(edges), 1]) * margins.size
    assert stats.chisquare(counts, expected).pvalue > 1e-4


def test_groups_are_independent_and_can_be_weighed():
    cases = [(0.5, 5, 0.3, 0.8), (1.2, 7, -0.1, 0.4), (-30.0, 9, 1.0, 9.0)]
    council = cw.RandomField(*np.transpose(cases))
    margins = np.meshgrid(*(np.arange(-n, n + 1, 2) for _, n, _, _ in cases), indexing="ij")
    chances = np.einsum("i,j,k", *(np.exp(spread_oracle.log_pmf(*case)) for case in cases)).ravel()
    votes, popular = np.sign(margins).reshape(3, -1), np.sum(margins, axis=0).ravel()
    expected = np.linalg.solve(votes * chances @ votes.T, votes * chances @ popular)
    assert_allclose(cw.optimal_weights(council), expected, rtol=1e-9)
    assert_allclose(cw.compare_weights(council, rng=1).weights["optimal"], expected, rtol=1e-9)
    assert abs(np.corrcoef(council.sample_margins(20_000, rng=1).T)[0, 1]) < 0.03
    assert council.sample_votes(2, rng=1).shape == (2, 21)


def test_it_is_a_value():
    law = cw.RandomField([0.5, 1.5], 101, spread=0.2).subset(10)
    assert pickle.loads(pickle.dumps(law)) == law != dataclasses.replace(law, spread=0.3)
    assert eval(repr(law), {"RandomField": cw.RandomField}) == law
    assert_array_equal(law.pmf([[1], [12], [np.inf]]), np.zeros((3, 2)))
    assert_array_equal(law.cdf([[-np.inf], [np.inf]]), [[0, 0], [1, 1]])


@pytest.mark.parametrize("spread", [-0.1, np.nan, np.inf, [0.1, 0.2, 0.3]])
def test_a_bad_spread_is_refused(spread):
    with pytest.raises(ValueError, match="spread"):
        cw.RandomField([0.5, 1.5], 101, spread=spread)


@pytest.mark.parametrize("case", [law for law in LAWS if law[1] == law[4]], ids=str)
def test_the_grid_for_many_draws_has_the_law_to_rounding_error(case):
    beta, n, field, spread, _ = case
    (step,) = grid_step(cw.CurieWeiss(beta, n, field), spread)
    z = step * np.arange(-(9 // step), 9 // step + 1)
    laws = cw.CurieWeiss(beta, n, field + spread * z[:, np.newaxis])
    pmf = step * stats.norm.pdf(z) @ laws.pmf(np.arange(-n, n + 1, 2))
    # The plain sums round logarithms of the size of N·ln N.
    expected = np.exp(spread_oracle.log_pmf(*case))
    assert_allclose(pmf, expected, rtol=1e-14 * n + 1e-13, atol=1e-17)


@pytest.mark.parametrize("ballots", [1000, 300_000], ids=["singly", "from grids"])
def test_draws_of_several_groups_follow_their_own_laws(ballots):
    council = cw.RandomField([0.6, 1.5, -4.0, np.inf], [2000, 301, 40, 6], 0.1, [0.3, 0.05, 0, 0.1])
    margins = council.sample_margins(ballots, rng=1, workers=1)
    assert_array_equal(margins, council.sample_margins(ballots, rng=1, workers=2))
    for g in range(4):
        assert goodness.margin_pvalue(council.element(g), margins[:, g]) > goodness.LEVEL


@pytest.mark.parametrize("spread", [1e-20, 1e-3, 0.3])
@pytest.mark.parametrize("observed", [10**15, 10**14])
def test_variance_of_a_nearly_unanimous_large_group(spread, observed):
    """The number of no votes is Poisson, and its mean K·exp(-2(β + h)) is log-normal."""
    mean_count = observed * np.exp(-36 + 2 * spread**2)
    expected = 4 * (mean_count + mean_count**2 * np.expm1(4 * spread**2))
    law = cw.RandomField(10, 10**15, 8, spread).subset(observed)
    assert law.var() == pytest.approx(expected, rel=1e-9)
