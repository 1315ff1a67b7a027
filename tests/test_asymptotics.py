"""Limit laws, distances and exact estimator laws, against brute force and high precision."""

import mpmath as mp
import numpy as np
import oracle
import pytest
from naive import law_of_t, subset_pmf
from scipy import integrate, stats
from scipy.optimize import brentq
from scipy.special import softmax

import cwfast as cw
from cwfast import theory
from cwfast.theory import convolution

pytestmark = pytest.mark.bounds


def magnetization(beta, field):
    if beta <= 1 and not field:
        return 0.0
    m = brentq(lambda x: np.tanh(beta * x + abs(field)) - x, 1e-12, 1, xtol=1e-16, rtol=1e-15)
    return np.copysign(m, field)


def quartic_cdf(c, d):
    x = np.linspace(-14, 14, 280_001)
    total = integrate.cumulative_simpson(softmax(c * x**2 / 2 + d * x - x**4 / 12), x=x, initial=0)
    from scipy.interpolate import CubicSpline

    return lambda at: CubicSpline(x, total / total[-1])(np.clip(at, -14, 14))


def brute_distance(beta, n, field, window):
    s = np.arange(-n, n + 1, 2.0)
    steps = np.log((n - s[:-1]) / (n + s[:-1] + 2)) + 2 * beta * (s[:-1] + 1) / n + 2 * field
    logs = np.append(0, steps.astype(np.longdouble).cumsum())
    chance, m = softmax((logs - logs.max()).astype(float)), magnetization(beta, field)
    if window or (beta, field) == (1, 0):
        limit = quartic_cdf((beta - 1) * n**0.5, field * n**0.75)(s / n**0.75)
    else:
        if beta > 1 and not field:
            s, chance = s[s >= 0], (chance * (1 + (s > 0)))[s >= 0]
        limit = stats.norm.cdf(s, n * m, np.sqrt(n * (1 - m * m) / (1 - beta * (1 - m * m))))
    exact = chance.astype(np.longdouble).cumsum()
    return max((exact - limit).max(), (limit - exact + chance).max())


@pytest.mark.parametrize("n", [1, 8, 501, 6002, 40_001, 1_500_000])
@pytest.mark.parametrize(
    ("beta", "field"),
    [
        (0.5, 0),
        (-30, 0),
        (-3000, 0.2),
        (0.999, 0),
        (1 - 1e-9, 0),
        (1, 0),
        (1.001, 0),
        (1.5, 0),
        (6, 0),
        (0.5, -0.3),
        (1, 1e-3),
        (1.5, 1e-6),
        (1.2, 0.1),
    ],
)
def test_distance_against_the_whole_lattice(beta, n, field):
    found = theory.distance(cw.CurieWeiss(beta, n, field))
    assert found == pytest.approx(brute_distance(beta, n, field, False), rel=1e-6)


@pytest.mark.parametrize("n", [300, 200_001])
@pytest.mark.parametrize(("c", "d"), [(0, 0), (-3, 0), (2, 0), (4, -0.2), (25, 0.05), (1, 3)])
def test_distance_in_the_window(c, d, n):
    beta, field = 1 + c / n**0.5, d / n**0.75
    found = theory.distance(cw.CurieWeiss(beta, n, field), window=True)
    assert found == pytest.approx(brute_distance(beta, n, field, True), rel=1e-6)


@pytest.mark.parametrize(("beta", "field"), [(0.5, 0), (1.5, 0), (0.5, 0.3), (3, -0.1), (0, 0.01)])
def test_distance_at_1e12_is_the_first_edgeworth_term(beta, field):
    """The terms after it are 1e-12 beside 1e-7, or less."""
    m, n = abs(magnetization(beta, field)), 1e12
    gap = 1 - m * m
    v = gap / (1 - beta * gap)
    x = np.linspace(-6, 6, 120_001)
    skew = m / gap * v**0.5 - m / gap**2 * v**1.5 * (x * x + 2) / 3
    first = (stats.norm.pdf(x) * (abs(skew) + v**-0.5)).max()
    scaled = theory.distance(cw.CurieWeiss(beta, [n / 4, n], field)) * np.sqrt([n / 4, n])
    assert 2 * scaled[1] - scaled[0] == pytest.approx(first, rel=1e-6)


def test_distance_at_1e12_at_the_critical_point():
    """To first order the density is exp(-x⁴/12)·(1 + (x²/2 - x⁶/30)/√N)."""
    x = np.linspace(0, 6, 60_001)
    density = stats.gennorm.pdf(x, 4, scale=12**0.25)
    change = x**2 / 2 - x**6 / 30
    change -= 2 * integrate.simpson(change * density, x=x)
    smooth = integrate.cumulative_simpson(change * density, x=x, initial=0)
    want = (abs(smooth) + density / 1e3).max()
    assert theory.distance(cw.CurieWeiss(1, 1e12)) * 1e6 == pytest.approx(want, rel=1e-5)
    assert theory.distance(cw.CurieWeiss(1, 1e6)) * 1e3 == pytest.approx(0.051326, abs=1e-6)


@pytest.mark.parametrize("beta", [0.5, 1.0, 1.5])
def test_a_subsets_limit(beta):
    n, k = 2000, 900
    limit, s = theory.limit_law(cw.CurieWeiss(beta, n).subset(k)), np.arange(-k, k + 1, 2)
    chance = subset_pmf(beta, n, k)
    if limit.folded:
        s, chance = s[s >= 0], (chance * (1 + (s > 0)))[s >= 0]
    below = limit.distribution.cdf((s - limit.centre) / limit.scale)
    want = max((chance.cumsum() - below).max(), (below - chance.cumsum() + chance).max())
    found = theory.distance(cw.CurieWeiss(beta, [n, 10**10]).subset([k, 45 * 10**8]))
    assert found[0] == pytest.approx(want, rel=1e-9)
    assert found[1] < want / 500


def test_the_limit_laws():
    m = magnetization(1.5, 0)
    law = theory.limit_law(cw.CurieWeiss(1.5, 400))
    assert (law.centre, law.scale, law.folded) == (pytest.approx(400 * m), 20, True)
    assert law.distribution.var() == pytest.approx((1 - m * m) / (1 - 1.5 * (1 - m * m)))
    assert theory.limit_law(cw.CurieWeiss(1.5, 400, -0.1)).centre == pytest.approx(
        400 * magnetization(1.5, -0.1)
    )
    window = theory.limit_law(cw.CurieWeiss(1.02, 10**4, -5e-4), window=True).distribution

    def integral(power, end=mp.inf):
        return mp.quad(
            lambda x: x**power * mp.exp(x * x - x / 2 - x**4 / 12), [-mp.inf, -3, 0, end]
        )

    below = float(integral(0, 1) / integral(0))
    assert (window.cdf(1), window.sf(1), window.ppf(below)) == pytest.approx(
        (below, 1 - below, 1), rel=1e-11
    )
    assert window.mean() == pytest.approx(float(integral(1) / integral(0)), rel=1e-11)
    assert window.pdf(0) == pytest.approx(float(1 / integral(0)), rel=1e-11)


@pytest.mark.parametrize("method", ["mle", "moment", "pair", "asymptotic"])
@pytest.mark.parametrize(
    ("beta", "n", "k", "field"), [(0.9, 7, 7, 0), (1.3, 12, 4, 0), (0.5, 6, 6, 0.3)]
)
def test_the_estimators_law_is_that_of_fitting_every_sample(beta, n, k, field, method):
    model = cw.CurieWeiss(beta, n, field).subset(k)
    if method == "mle" and k < n:
        with pytest.raises(ValueError, match="does not depend on T alone"):
            theory.estimator_law(model, 4)
        return
    one = {s: float(p) for s, p in oracle.pmf(beta, n, field, k).items()}
    margins = np.array(list(one))[np.indices([len(one)] * 4).reshape(4, -1)]
    chance = np.vectorize(one.get)(margins).prod(axis=0)
    estimates = cw.fit(cw.Sample.from_margins(margins, n, observed=k), method=method).beta
    law, finite = theory.estimator_law(model, 4, method), np.isfinite(estimates)
    assert law.probabilities.sum() == pytest.approx(1, abs=1e-12)
    for at in (-np.inf, -0.51, 0.41, 1.37, np.inf):
        assert (law.cdf(at), law.sf(at)) == pytest.approx(
            (chance[estimates <= at].sum(), chance[estimates > at].sum()), rel=1e-12, abs=0
        )
    assert (law.infinite, law.undefined) == pytest.approx(
        (chance[np.isinf(estimates)].sum(), chance[np.isnan(estimates)].sum())
    )
    assert law.bias == pytest.approx(np.average(estimates[finite], weights=chance[finite]) - beta)
    median = law.ppf(0.5)
    half = chance[~np.isnan(estimates)].sum() / 2
    assert (
        chance[estimates < median - 1e-9].sum() <= half <= chance[estimates <= median + 1e-9].sum()
    )


@pytest.mark.parametrize(
    ("beta", "n", "ballots"),
    [(0.2, 10, 200), (1.0, 41, 12), (3.0, 30, 25), (0.5, 100, 3), (-9, 4, 500)],
)
def test_transforms_keep_the_tails(beta, n, ballots, monkeypatch):
    monkeypatch.setattr(convolution, "_DIRECT_UP_TO", 0)
    t, chance = law_of_t(beta, n, n, ballots)
    law, values = theory.estimator_law(cw.CurieWeiss(beta, n), ballots), cw.solve_beta(t, n)
    between = (values[1:-2] + values[2:-1]) / 2
    np.testing.assert_allclose(law.cdf(between), chance.cumsum()[1:-2], rtol=1e-8, atol=1e-290)
    np.testing.assert_allclose(
        law.sf(between), chance[::-1].cumsum()[::-1][2:-1], rtol=1e-8, atol=1e-290
    )


@pytest.mark.slow
def test_a_hundred_ballots_of_a_thousand_voters():
    model = cw.CurieWeiss(1.5, 1000)
    law, row = (
        theory.estimator_law(model, 100),
        cw.study(1.5, 1000, 100, replicates=10**5, rng=1).to_frame().iloc[0],
    )
    assert law.probabilities.sum() == pytest.approx(1, abs=1e-11)
    assert (law.bias, law.sd) == pytest.approx((row.bias, row.sd), abs=4 * law.sd / 10**2.5)
    assert law.sf(1.63) == pytest.approx(
        cw.rates.probability(1.63, np.inf, model, 100, rng=1).estimate, rel=0.04, abs=0
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: theory.estimator_law(cw.CurieWeiss(1, 10**6), 100),
            r"cw\.study, or cw\.rates\.probability",
        ),
        (lambda: theory.limit_law(cw.CurieWeiss([0.5, 1], 100)), "two kinds"),
        (lambda: theory.distance(cw.CurieWeiss(np.inf, 100)), "finite beta"),
        (lambda: theory.distance(3), "CurieWeiss"),
    ],
)
def test_what_has_no_answer_is_refused_by_name(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("observed", [6001, 10**4])
def test_distance_from_a_limit_that_is_narrower_than_a_step(observed):
    """All but every ballot is unanimous, so the greatest gap is just below that margin."""
    model = cw.CurieWeiss(4.0, 10**4, 5.0, observed=observed)
    limit = cw.theory.limit_law(model)
    gap = limit.distribution.cdf((observed - limit.centre) / limit.scale) - model.cdf(observed - 2)
    assert cw.theory.distance(model) == pytest.approx(gap, rel=1e-6)
