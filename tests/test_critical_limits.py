"""The limit laws at and near the critical point, against mpmath and against exact subsets."""

import pickle

import lattice_oracle
import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

import cwfast as cw
from cwfast import theory
from cwfast.theory.window_distribution import critical_subset, critical_window

QUARTIC_VARIANCE = float(mp.sqrt(12) * mp.gamma(0.75) / mp.gamma(0.25))


def compute_log_integral(log_integrand, low, high):
    """Integrate by Simpson's rule over the part of a range that is within exp(-60) of the top."""
    for _ in range(3):
        x = np.linspace(low, high, 200_001)
        log_values = log_integrand(x)
        (relevant,) = (log_values > log_values.max() - 60).nonzero()
        low, high = x[max(relevant[0] - 1, 0)], x[min(relevant[-1] + 1, x.size - 1)]
    total = integrate.simpson(np.exp(log_values - log_values.max()), dx=(x[-1] - x[0]) / 200_000)
    return log_values.max() + np.log(total)


def make_log_density(c, d):
    def compute_log_weight(x):
        return c * x**2 / 2 + d * x - x**4 / 12

    log_total = compute_log_integral(compute_log_weight, -60, 60)
    return lambda x: compute_log_weight(x) - log_total


def approx_log(expected):
    return pytest.approx(expected, rel=1e-10, abs=1e-10)


@pytest.mark.parametrize("x", [0.3, 3.0, 4.5, 12.0, 300.0, 1e6, 1e70])
def test_tails_at_the_critical_point(x):
    distribution = theory.limit_law(cw.CurieWeiss(1, 10**6)).distribution
    tail = mp.gammainc(0.25, mp.mpf(x) ** 4 / 12, regularized=True) / 2
    log_density = -(mp.mpf(x) ** 4) / 12 - mp.log(mp.gamma(0.25) * mp.mpf(12) ** 0.25 / 2)
    assert [distribution.logsf(x), distribution.logcdf(-x)] == approx_log([float(mp.log(tail))] * 2)
    assert distribution.logcdf(x) == pytest.approx(float(mp.log1p(-tail)), rel=1e-10, abs=0)
    assert distribution.sf(x) == pytest.approx(float(tail), rel=1e-10, abs=0)
    assert distribution.logpdf(x) == approx_log(float(log_density))


@pytest.mark.parametrize(("c", "d"), [(2, -0.5), (-40, 3), (25, 0.05), (25, -30), (9, 18), (0, 50)])
def test_tails_in_the_window(c, d):
    """The points include a metastable mode, the barrier, and a plateau at the spinodal."""
    distribution, log_density = critical_window(c, d), make_log_density(c, d)
    for x in (-14.0, -8.5, -3.0, -2.0, 0.1, 2.0, 5.0, 8.1, 13.0):
        assert distribution.logpdf(x) == approx_log(log_density(x))
        assert distribution.logcdf(x) == approx_log(compute_log_integral(log_density, -60, x))
        assert distribution.logsf(x) == approx_log(compute_log_integral(log_density, x, 60))


@pytest.mark.parametrize("noise", [0.003, 0.02, 0.3, 1.0, 40.0])
@pytest.mark.parametrize(("c", "d"), [(0, 0), (2, -0.5), (25, 3), (-10, 0)])
def test_a_subset_adds_a_normal_term(c, d, noise):
    distribution, log_density = critical_subset(c, d, noise), make_log_density(c, d)
    for y in np.array([-30, -8.5, -1.0, 0.1, 3.0, 12.0]) * max(noise, 1):
        for name in ("logpdf", "logcdf", "logsf"):
            log_kernel = getattr(stats.norm(scale=noise), name)
            expected = compute_log_integral(
                lambda x, y=y, log_kernel=log_kernel: log_density(x) + log_kernel(y - x), -60, 60
            )
            assert getattr(distribution, name)(y) == approx_log(expected)


def test_a_subset_of_all_but_one_vote_has_the_limit_of_all_votes():
    n, x = 10**15, np.array([-12.0, -3.0, 0.2, 5.0])
    whole, subset = (theory.limit_law(cw.CurieWeiss(1, n).subset(k)) for k in (n, n - 1))
    for name in ("logpdf", "logcdf", "logsf"):
        assert getattr(subset.distribution, name)(x) == approx_log(
            getattr(whole.distribution, name)(x)
        )


@pytest.mark.parametrize(
    "distribution",
    [
        critical_window(0, 0),
        critical_window(25, -0.3),
        critical_window(-1e4, 7),
        critical_subset(0, 0, 0.3),
        critical_subset(25, 3, 0.1),
        critical_subset(1, 1, 3000.0),
    ],
)
def test_quantiles_invert_the_tails(distribution):
    q = np.array([1e-300, 1e-20, 1e-6, 0.01, 0.3, 0.7, 1 - 1e-9])
    np.testing.assert_allclose(distribution.logcdf(distribution.ppf(q)), np.log(q), rtol=1e-10)
    np.testing.assert_allclose(distribution.logsf(distribution.isf(q)), np.log(q), rtol=1e-10)
    assert distribution.logpdf([-np.inf, -1e300, 1e300, np.inf]).tolist() == [-np.inf] * 4
    assert distribution.cdf([-1e300, 1e300]) == pytest.approx([0, 1], abs=1e-14)
    draws = distribution.rvs(500, random_state=1)
    assert stats.kstest(draws, distribution.cdf).pvalue > 1e-4


@pytest.mark.parametrize("observed", [10**4, 300])
@pytest.mark.parametrize("window", [False, True])
def test_scipy_converts_the_distribution(observed, window):
    model = cw.CurieWeiss(1 + 0.02 * window, 10**4, -5e-4 * window).subset(observed)
    frozen = pickle.loads(pickle.dumps(theory.limit_law(model, window).distribution))
    shape = dict(zip(frozen.dist.shapes.split(", "), frozen.args, strict=True))
    variable = stats.make_distribution(frozen.dist)(**shape)
    x, q = np.array([-np.inf, -12.0, 0.5, 12.0]), np.array([0.0, 0.2, 1.0])
    np.testing.assert_allclose(variable.logccdf(x), frozen.logsf(x), rtol=1e-13)
    np.testing.assert_allclose(variable.pdf(x), frozen.pdf(x), rtol=1e-13)
    np.testing.assert_allclose(variable.icdf(q), frozen.ppf(q), rtol=1e-13)
    assert variable.variance() == pytest.approx(frozen.var(), rel=1e-13)
    assert stats.kstest(variable.sample(300, rng=1), frozen.cdf).pvalue > 1e-4


@pytest.mark.parametrize("ratio", [0.01, 1, 10, 1000])
def test_variance_of_a_critical_subset(ratio):
    """With K = ratio·√N, Σ/√K tends to Z + √ratio·X."""
    observed = round(ratio * 10**7)
    model = cw.CurieWeiss(1, 10**14).subset(observed)
    limit = theory.limit_law(model)
    variance = limit.distribution.var() * limit.scale**2
    assert variance / observed == pytest.approx(1 + ratio * QUARTIC_VARIANCE, rel=1e-6)
    assert variance == pytest.approx(model.var(), rel=1e-6)
    assert limit.distribution.moment(4) * limit.scale**4 == pytest.approx(model.moment(4), rel=1e-4)


@pytest.mark.parametrize(
    ("c", "d", "population", "observed"),
    [(0, 0, 3600, 600), (0, 0, 2500, 3), (3, -0.5, 3000, 200), (0, 0, 7000, 6500)],
)
def test_distance_of_a_subset_against_the_lattice(c, d, population, observed):
    beta, field = 1 + c / population**0.5, d / population**0.75
    pmf = np.exp(lattice_oracle.compute_log_pmf(beta, population, field, observed))
    x = np.linspace(-8, 8, 801)
    weights = np.exp(make_log_density(c, d)(x)) * (x[1] - x[0])
    margins = np.arange(-observed, observed + 1, 2)[:, np.newaxis]
    noise = np.sqrt(observed * (1 - observed / population))
    limit = stats.norm.cdf(margins, observed * population**-0.25 * x, noise) @ weights
    expected = max((pmf.cumsum() - limit).max(), (limit - pmf.cumsum() + pmf).max())
    model = cw.CurieWeiss(beta, population, field).subset(observed)
    assert theory.distance(model, window=bool(c)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("ratio", [0.1, 10])
def test_distance_of_a_critical_subset_tends_to_zero(ratio):
    """To first order it is half of the largest step of the exact cdf, which is P(Σ = 0)."""
    population = np.array([1e4, 1e8, 1e12])
    model = cw.CurieWeiss(1, population).subset(ratio * np.sqrt(population))
    distance = theory.distance(model)
    assert (distance[1:] < distance[:-1] / 9).all()
    assert distance[2] == pytest.approx(model.pmf(0)[2] / 2, rel=0.01)
