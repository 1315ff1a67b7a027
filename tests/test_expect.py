"""`expect` beyond its cut-off, with ``log=True``, and on functions that are not smooth."""

import math

import joint_oracle
import mpmath as mp
import numpy as np
import pytest
import spread_oracle
from scipy import stats
from scipy.special import logsumexp

import cwfast as cw

pytestmark = pytest.mark.bounds


def compute_log_moment_generator(n, tilt):
    """Return ln E exp(``tilt``·S) for ``n`` independent fair votes."""
    with mp.workdps(40):
        return float(n * mp.log(mp.cosh(tilt)))


def build_case(name, coupled_field=0.2):
    """Return a distribution of 3000 votes, and its log probabilities from an oracle."""
    if name == "coupled":
        pair = [[1.6, 0.3], [0.3, 1.2]], [3000, 8], [coupled_field, 0.0]
        return cw.CoupledGroups(*pair).group(0), joint_oracle.coupled(*pair).group(0)[1]
    if name == "random field":
        return cw.RandomField(0.2, 3000, 0.0, 0.003), spread_oracle.log_pmf(0.2, 3000, 0.0, 0.003)
    if name == "mixture":
        table = joint_oracle.mixed([[0.1], [0.4]], [3000], [[0.0], [0.1]], [0.3, 0.7])
        return cw.Mixture(cw.CurieWeiss([0.1, 0.4], 3000, [0.0, 0.1]), [0.3, 0.7]), table.log_pmf
    return cw.CurieWeiss(1.5, 3000, 0.2), joint_oracle.coupled([[1.5]], [3000], 0.2).log_pmf


@pytest.mark.parametrize("name", ["plain", "mixture", "random field", "coupled"])
def test_every_model_refuses_a_truncated_mean_and_computes_its_logarithm(name):
    model, log_pmf = build_case(name)
    margins = np.arange(-3000, 3001, 2.0)
    expected = logsumexp(log_pmf - 1.5 * margins)
    assert log_pmf[(log_pmf - 1.5 * margins).argmax()] < -800
    with pytest.raises(ValueError, match="log=True"), np.errstate(over="ignore"):
        model.expect(lambda s: np.exp(-1.5 * s - expected - 100))
    for smooth in (False, True):
        result = model.expect(lambda s: -1.5 * s, smooth=smooth, log=True)
        assert result == pytest.approx(expected, rel=1e-10)


def test_coupled_group_counts_a_mode_that_its_moments_omit():
    model, log_pmf = build_case("coupled", 0.03)
    expected = np.exp(logsumexp(log_pmf[:1500]))
    assert 1e-300 < expected < 1e-50
    assert model.expect(lambda s: s < 0) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("exp", [np.exp, np.vectorize(math.exp)], ids=["inf", "OverflowError"])
@pytest.mark.parametrize(("n", "tilt"), [(10**4, 0.5), (10**8, 0.005), (10**14, 5e-6)])
def test_normalised_tilt_is_refused_and_has_logarithm_zero(n, tilt, exp):
    model, log_normaliser = cw.CurieWeiss(0, n), compute_log_moment_generator(n, tilt)
    with pytest.raises(ValueError, match="log=True"):
        model.expect(lambda s: exp(tilt * s - log_normaliser), smooth=n > 10**8)
    result = model.expect(lambda s: tilt * s - log_normaliser, smooth=n > 10**8, log=True)
    assert result == pytest.approx(0, abs=1e-10)


def test_improbable_mode_beyond_the_cut_off_is_detected():
    """The tilt reverses the field, so the mean of exp(-2hS) is 1."""
    model = cw.CurieWeiss(1.5, 10**4, 0.05)
    with pytest.raises(ValueError, match="log=True"):
        model.expect(lambda s: np.exp(-0.1 * s - 400))
    assert model.expect(lambda s: -0.1 * s - 400, log=True) == pytest.approx(-400, rel=1e-12)


def test_logarithm_at_the_largest_population():
    model = cw.CurieWeiss(0.0, 10**15, [0.0, 0.2])
    expected = 1e15 * np.log(np.cosh([0.3, 0.5]) / np.cosh([0.0, 0.2]))
    np.testing.assert_allclose(
        model.expect(lambda s: 0.3 * s, smooth=True, log=True), expected, 1e-13
    )


def test_logarithm_of_indicators_and_of_zero():
    model, log_pmf = (
        cw.CurieWeiss(0.0, 10**6),
        stats.binom.logpmf(np.arange(750_001, 750_200), 10**6, 0.5),
    )
    point = model.expect(lambda s: np.log(s == 500_002), log=True)
    assert point == pytest.approx(log_pmf[0], rel=1e-12)
    for smooth in (False, True):
        tail = model.expect(lambda s: np.log(s > 500_000), smooth=smooth, log=True)
        assert tail == pytest.approx(logsumexp(log_pmf), rel=1e-12)
        assert model.expect(lambda s: -np.inf, smooth=smooth, log=True) == -np.inf
    unanimous = cw.CurieWeiss(np.inf, 9)
    assert unanimous.expect(lambda s: np.log(s * s - 80), log=True) == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize("n", [1100, 2000, 10**4, 10**7])
def test_ordinary_functions_are_not_refused(n):
    fair = cw.CurieWeiss(0.0, n)
    assert fair.expect(lambda s: s) == pytest.approx(0, abs=1e-12 * n**0.5)
    assert fair.expect(lambda s: s**4) == pytest.approx(3 * n**2 - 2 * n, rel=1e-12)
    assert fair.expect(lambda s: s == -n) == 0  # the probability underflows
    assert fair.expect(lambda s: 0) == 0
    # These are undefined, or overflow, only at margins that do not matter.
    for arctanh in (np.arctanh, np.vectorize(math.atanh)):
        assert fair.expect(lambda s, f=arctanh: f(s / n)) == pytest.approx(0, abs=1e-14)
    tilt = 16 / n**0.5
    expected = np.exp(compute_log_moment_generator(n, tilt))
    assert fair.expect(lambda s: np.exp(tilt * s)) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("log", [False, True])
def test_rough_function_is_refused_after_few_evaluations(log):
    sizes = []

    def compute_remainder(margins):
        sizes.append(margins.size)
        return margins % 3

    with pytest.raises(ValueError, match="not smooth"):
        cw.CurieWeiss(0.5, 10**15).expect(compute_remainder, smooth=True, log=log)
    assert sum(sizes) < 10**6


def test_function_that_needs_many_panels_is_still_summed():
    fair = cw.CurieWeiss(0.0, 10**15)
    assert fair.expect(lambda s: np.cos(s / 1e4) ** 2, smooth=True) == pytest.approx(0.5, rel=1e-11)
    assert cw.CurieWeiss(0.0, 10**10).expect(lambda s: s % 3, smooth=True) == pytest.approx(
        1, rel=1e-12
    )
