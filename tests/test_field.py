"""The fit with a constant field, and `Likelihood`, against plain sums and mpmath."""

from functools import cache

import matplotlib.pyplot as plt
import mpmath as mp
import naive
import numpy as np
import oracle
import pytest
from scipy import optimize, stats
from scipy.special import softmax

import cwfast as cw
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.inference import Solution
from cwfast.estimation.methods import look_up

pytestmark = pytest.mark.bounds

PARAMETERS = ("beta", "field")
CHI2, CHERNOFF = stats.chi2.ppf(0.95, 1), 2 * np.log(40)


def fit_of(margins, n, **options):
    return cw.fit(cw.Sample.from_margins(margins, n, **options), field="constant")


def drawn(beta, n, field, ballots=50, rng=1, observed=None):
    margins = cw.CurieWeiss(beta, n, field, observed=observed).sample_margins(ballots, rng=rng)
    return cw.Sample.from_margins(margins, n, observed=observed)


def plain_terms(sample, beta, field):
    """Return each ballot's log probability, by sums over the whole lattice."""

    @cache
    def law(n, k):
        entropy, energy, given = naive._terms(n, k)
        return softmax(entropy + beta * energy + field * np.arange(-n, n + 1, 2)) @ given

    rows = zip(sample.margins, sample.population, sample.observed, strict=True)
    return np.log(np.maximum([law(n, k)[int(s + k) // 2] for s, n, k in rows], 1e-300))


def plain_scores(sample, point, step=1e-5):
    moves = step * np.eye(2)
    ends = [plain_terms(sample, *(point + d)) - plain_terms(sample, *(point - d)) for d in moves]
    return np.array(ends) / (2 * step)


def plain_information(sample, point, step=1e-4):
    moves = step * np.eye(2)
    ends = [plain_scores(sample, point - d) - plain_scores(sample, point + d) for d in moves]
    return np.sum(ends, axis=-1) / (2 * step)


@cache
def small_sample(kind):
    rng = np.random.default_rng(3)
    n = rng.integers(18, 26, 40) if kind in ("N varies", "both") else np.full(40, 21)
    k = n - rng.integers(0, 6, 40) if kind in ("absences", "both") else n
    margins = cw.CurieWeiss(0.9, n, 0.08, observed=k).sample_margins(1, rng=rng)[0]
    return cw.Sample.from_margins(margins, n, observed=k)


SMALL = pytest.mark.parametrize("kind", ["whole", "N varies", "absences", "both"])


def test_the_published_fit_of_days_of_drinking():
    """The counts and the fit are those in the documentation of R's fitODBOD."""
    fit = fit_of(np.repeat(np.arange(-7, 8, 2), [47, 54, 43, 40, 40, 41, 39, 95]), 7)
    assert (fit.beta, fit.field) == pytest.approx((1.218233, 0.025411), abs=1e-6)
    assert np.exp(-2 * fit.beta / 7) == pytest.approx(0.7060526, abs=1e-5)
    assert 1 / (1 + np.exp(-2 * fit.field)) == pytest.approx(0.5127016, abs=1e-5)
    assert fit.log_likelihood == pytest.approx(-817.99331, abs=1e-5)
    assert fit.aic == pytest.approx(4 + 2 * 817.99331, abs=1e-4)


def test_a_bias_is_not_read_as_cohesion():
    sample = drawn(0.0, 1001, 0.1, 400)
    plain, fit = cw.fit(sample), cw.fit(sample, field="constant")
    assert plain.beta > 0.9
    assert (plain.field, plain.field_stderr) == (0, 0)
    assert fit.test(0.0).pvalue > 0.05 > 1e-9 > fit.test(field=0.0).pvalue
    assert fit.aic < plain.aic - 100
    assert "field='constant'" in plain.summary()
    assert "field='constant'" not in fit.summary()
    assert fit.check().misfit.item() == ""


@SMALL
def test_the_estimate_and_its_covariance(kind):
    sample = small_sample(kind)
    fit = cw.fit(sample, field="constant")
    point = np.array([fit.beta, fit.field])
    scores, covariance = (
        plain_scores(sample, point),
        np.linalg.inv(plain_information(sample, point)),
    )
    assert abs(covariance @ scores.sum(axis=1)).max() < 1e-7
    assert fit.log_likelihood == pytest.approx(plain_terms(sample, *point).sum(), rel=1e-12)
    np.testing.assert_allclose(fit.model_covariance, covariance, rtol=1e-4)
    sandwich = ((covariance @ scores) ** 2).sum(axis=1)
    errors = np.sqrt(np.maximum(sandwich, np.diag(covariance)))
    np.testing.assert_allclose([fit.stderr, fit.field_stderr], errors, rtol=1e-4)
    np.testing.assert_allclose(np.diag(fit.covariance), errors**2, rtol=1e-4)

    days = np.arange(40) // 4
    clustered = cw.fit(sample, field="constant", cluster=days)
    sums = (covariance @ scores).reshape(2, 10, 4).sum(axis=2)
    errors = np.sqrt(np.maximum((sums**2).sum(axis=1), np.diag(covariance)))
    np.testing.assert_allclose([clustered.stderr, clustered.field_stderr], errors, rtol=1e-4)

    plain = cw.fit(sample)
    assert plain.aic == pytest.approx(2 - 2 * plain_terms(sample, plain.beta, 0).sum(), rel=1e-12)


@SMALL
@pytest.mark.parametrize("parameter", PARAMETERS)
def test_an_interval_ends_where_the_profile_meets_the_cut(kind, parameter):
    sample = small_sample(kind)
    fit = cw.fit(sample, field="constant")
    for end in fit.conf_int(kind="likelihood", parameter=parameter):

        def fall(other, end=end):
            point = {"beta": other, "field": other, parameter: end}
            return fit.log_likelihood - plain_terms(sample, **point).sum()

        assert 2 * optimize.minimize_scalar(fall, (0, 0.5)).fun == pytest.approx(CHI2, abs=1e-7)


def mixed_groups(n, observed=None):
    beta, field = [0.0, 1.0, 1.5, 1.5, 1.5, -2.0], [0.1, n**-0.75, 0.0, 0.2, 20 / n, 1.0]
    return drawn(beta, n, field, 30, observed=observed)


@pytest.mark.parametrize("kind", ["robust", "likelihood", "wald"])
@pytest.mark.parametrize(("n", "observed"), [(9, None), (10**12, None), (60, 50)])
def test_a_test_rejects_where_the_interval_excludes(n, observed, kind):
    fit = cw.fit(mixed_groups(n, observed), field="constant")
    for parameter in PARAMETERS:
        for end in fit.conf_int(0.9, kind=kind, parameter=parameter):
            finite = np.isfinite(end)
            pvalue = fit.test(**{parameter: np.where(finite, end, 0.0)}, kind=kind).pvalue
            assert finite.sum() >= 4
            np.testing.assert_allclose(pvalue[finite], 0.1, rtol=1e-5)


HARD = {
    "one well": (0.5, lambda n: 0.3),
    "metastable": (1.5, lambda n: 20 / n),
    "far from the other well": (1.5, lambda n: 0.2),
    "two wells": (1.5, lambda n: 0.5 / n),
    "critical": (1.0, lambda n: n**-0.75),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize(("n", "rng"), [(10**12, 1), (10**12, 2), (10**15, 1)])
def test_the_fitted_law_has_the_ballots_mean_and_variance(case, n, rng):
    beta, field = HARD[case]
    sample = drawn(beta, n, field(n), rng=rng)
    fit, margins = cw.fit(sample, field="constant"), [mp.mpf(s) for s in sample.margins.tolist()]
    mean = mp.fsum(margins) / len(margins)
    variance = mp.fsum((s - mean) ** 2 for s in margins) / len(margins)
    # One unit in the last place of β or h moves the mean by N·1e-16 times the susceptibility.
    law, slack = fit.model(), 1e-14 * max(n, float(variance) if case == "critical" else 0)
    assert abs(law.mean() - mean) < slack
    assert law.var() == pytest.approx(float(variance), rel=1e-7 if case == "critical" else 1e-12)


@pytest.mark.parametrize(("beta", "field"), [(0.5, 0.3), (1.5, 4e-16)])
def test_the_likelihood_at_the_largest_population(beta, field):
    n = 10**15
    sample = drawn(beta, n, field, 5)
    nodes = oracle.wide_nodes(beta, n, field)
    total = mp.fsum(nodes.values())
    law = {s: weight / total for s, weight in nodes.items()}
    statistics = [lambda s: s * s / (2 * n), lambda s: s]
    means = [oracle.mean(law, each) for each in statistics]
    changes = [lambda s, f=f, m=m: f(s) - m for f, m in zip(statistics, means, strict=True)]
    margins = [mp.mpf(s) for s in sample.margins.tolist()]
    information = np.array(
        [[5 * oracle.mean(law, lambda s, f=f, g=g: f(s) * g(s)) for f in changes] for g in changes]
    ).astype(float)
    likelihood = cw.Likelihood(sample)
    value = mp.fsum(oracle.log_weight(beta, n, field, s) - mp.log(total) for s in margins)
    # The rounding of β alone is worth 1e-16·√N for each ballot.
    assert likelihood.log(beta, field) == pytest.approx(float(value), abs=1e-7)
    error = likelihood.score(beta, field) - [float(mp.fsum(map(f, margins))) for f in changes]
    assert (abs(error) < 1e-7 * np.sqrt(np.diag(information))).all()
    np.testing.assert_allclose(likelihood.information(beta, field), information, rtol=1e-7)


@SMALL
def test_the_likelihood_and_its_derivatives(kind):
    sample, point = small_sample(kind), np.array([1.3, -0.05])
    likelihood = cw.Likelihood(sample)
    assert likelihood.log(*point) == pytest.approx(plain_terms(sample, *point).sum(), rel=1e-13)
    score = plain_scores(sample, point).sum(axis=1)
    np.testing.assert_allclose(likelihood.score(*point), score, rtol=1e-7)
    information = plain_information(sample, point)
    np.testing.assert_allclose(likelihood.information(*point), information, rtol=1e-5)


def test_the_likelihood_broadcasts_over_groups_of_every_kind():
    margins = [[3, 2, np.nan], [-1, 4, np.nan], [5, -2, 1]]
    sample = cw.Sample.from_margins(margins, 5, observed=[5, 4, 1], groups=list("abc"))
    likelihood, beta = cw.Likelihood(sample), np.array([[0.2], [1.4]])
    each = cw.CurieWeiss(beta[..., None], 5, 0.1, observed=[5, 4]).logpmf(sample.margins[:, :2])
    np.testing.assert_allclose(likelihood.log(beta, 0.1), np.c_[each.sum(axis=1), [0, 0]])
    assert likelihood.score(beta).shape == (2, 3, 2)
    assert likelihood.information(beta).shape == (2, 3, 2, 2)
    assert likelihood.log(np.empty((0, 1))).shape == (0, 3)
    assert likelihood.log({"c": 0, "b": 1.4, "a": 0.2}, 0.1)[1] == likelihood.log(1.4, 0.1)[1]
    unanimous = cw.Likelihood(cw.Sample.from_margins([[5, 5], [-5, 3]], 5))
    np.testing.assert_allclose(unanimous.log(np.inf), [2 * np.log(0.5), -np.inf])


@pytest.mark.parametrize(
    ("margins", "n", "observed", "beta", "field", "peak", "reason"),
    [
        ([9, 9, 9], 9, None, np.nan, np.inf, 0, "the same way"),
        ([-(10**15)] * 3, 10**15, None, np.nan, -np.inf, 0, "the same way"),
        ([7, 7, 7], 9, 7, np.nan, np.inf, 0, "the same way"),
        ([9, -9, 9], 9, None, np.inf, np.log(2) / 18, np.log(4 / 27), "unanimous"),
        ([7, -7, 7], 9, 7, np.inf, np.log(2) / 18, np.log(4 / 27), "those who voted agreed"),
        ([3, 3, 3], 9, None, -np.inf, np.inf, 0, "as little"),
        ([-5, -3, -3], 9, None, -np.inf, -np.inf, np.log(4 / 27), "as little"),
        ([1, -1, 1], 9, None, -np.inf, np.log(2) / 2, np.log(4 / 27), "as little"),
        ([0, 0, 0], 10, None, -np.inf, np.nan, 0, "as little"),
        ([2, 2, 2], 9, 8, -np.inf, np.inf, 3 * np.log(2 / 3), "as little"),
    ],
)
def test_ballots_without_a_finite_estimate(margins, n, observed, beta, field, peak, reason):
    fit = fit_of(margins, n, observed=observed)
    np.testing.assert_allclose([fit.beta, fit.field], [beta, field], rtol=1e-8)
    assert fit.log_likelihood == pytest.approx(peak, abs=1e-9)
    assert reason in fit.note
    assert reason in " ".join(fit.summary().split())
    for parameter, estimate in zip(PARAMETERS, (beta, field), strict=True):
        low, high = fit.conf_int(parameter=parameter)
        assert (low, high) == (-np.inf, np.inf) if np.isnan(estimate) else low <= estimate <= high
        if parameter == "field" and not np.isnan(estimate):  # the margins exclude one direction
            assert np.isfinite([low, high]).any()
        for end in filter(np.isfinite, (low, high)):
            assert fit.test(**{parameter: end}).pvalue == pytest.approx(0.05, rel=1e-6)
    assert 0 <= fit.weights().weight <= n * (1 + 1e-12)


def covered(beta, n, field, ballots, replicates, observed=None):
    model = cw.CurieWeiss(np.full(replicates, beta), n, field, observed=observed)
    sample = cw.Sample.from_margins(model.sample_margins(ballots, rng=1), n, observed=observed)
    solution = Solution(Ballots.of(sample, 1), look_up("field"))
    truth = zip(PARAMETERS, (beta, field), strict=True)
    return [solution[name].covers(np.array([x]), 0.95, "robust").mean() for name, x in truth]


@pytest.mark.parametrize(("beta", "n", "field"), [(0.0, 1001, 0.1), (1.5, 10**12, 1.5e-12)])
def test_coverage(beta, n, field):
    assert min(covered(beta, n, field, 30, 4000)) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("n", [9, 50, 1001, 10**12])
@pytest.mark.parametrize("beta", [-1.0, 0.5, 1.0, 1.5, 2.5])
def test_coverage_in_every_regime(beta, n):
    for field in (0.0, 1 / n, 1.5 / n, n**-0.75, 0.2):
        assert min(covered(beta, n, field, 30, 4000)) >= 0.93


def test_equal_cohesion_is_told_from_unequal_bias():
    same = cw.fit(drawn(0.5, 201, [0.3, -0.1, 0.0], 200), field="constant")
    assert same.test_equal().pvalue > 0.05
    assert same.test_equal().beta == pytest.approx(0.5, abs=0.1)
    assert cw.fit(drawn([0.0, 0.8], 201, 0.05, 200), field="constant").test_equal().pvalue < 1e-6


def test_the_efficient_score():
    sample = small_sample("both")
    profile = cw.fit(sample, field="constant")._solution.parts[0].profiles["beta"]
    field = optimize.minimize_scalar(lambda h: -plain_terms(sample, 0.5, h).sum(), (0, 0.2)).x
    point = np.array([0.5, field])
    information = plain_information(sample, point)
    along = np.array([1, -information[0, 1] / information[1, 1]])
    each, found = along @ plain_scores(sample, point), profile.scores(np.array([0.5]))
    assert found.total == pytest.approx(each.sum(), rel=1e-5)
    assert found.information == pytest.approx(along @ information @ along, rel=1e-4)
    np.testing.assert_allclose(found.residuals[:, 0], each - each.mean(), atol=1e-4)


def test_weights_allow_for_delegates_who_lean():
    n = [15, 31, 9]
    fit = cw.fit(drawn([0.5, 1.1, 0.2], n, [0.15, -0.02, 0.1], 20_000), field="constant")
    weights, point = fit.weights(kind="likelihood"), np.array([fit.beta, fit.field])

    def optimum(beta, field):
        laws = [oracle.pmf(*args) for args in zip(beta, n, field, strict=True)]
        lean, size, mean = np.array(
            [[oracle.mean(law, f) for law in laws] for f in (mp.sign, abs, lambda s: s)], float
        )
        matrix = np.outer(lean, lean) + np.diag(1 - lean**2)
        return np.linalg.solve(matrix, size + lean * (mean.sum() - mean))

    np.testing.assert_allclose(weights.weight, optimum(*point), rtol=1e-10)
    moves = 1e-6 * np.eye(6).reshape(6, 2, 3)
    slopes = np.array([optimum(*(point + d)) - optimum(*(point - d)) for d in moves]) / 2e-6
    slopes = slopes.reshape(2, 3, 3)  # parameter, group moved, weight
    stderr = np.sqrt(np.einsum("agw,gab,bgw->w", slopes, fit.model_covariance, slopes))
    np.testing.assert_allclose(weights.stderr, stderr, rtol=0.01)
    np.testing.assert_allclose(weights.high - weights.low, 2 * 1.96 * stderr, rtol=0.02)
    assert (weights.share_low < weights.share).all()
    assert (weights.share < weights.share_high).all()


def test_groups_without_an_estimate_leave_the_others_alone():
    margins = np.c_[drawn(0.5, 15, 0.1, 30).margins, np.full(30, np.nan), np.ones(30)]
    fit, alone = fit_of(margins, [15, 4, 1]), fit_of(margins[:, 0], 15)
    np.testing.assert_allclose(fit.field, [alone.field, np.nan, np.nan])
    np.testing.assert_allclose(fit.aic, [alone.aic, np.nan, np.nan])
    weights = fit.weights()
    np.testing.assert_allclose(weights.weight, [alone.weights().weight, np.nan, 1])
    assert np.isfinite(
        [alone.field, alone.aic, *weights.weight[[0, 2]], *weights.high[[0, 2]]]
    ).all()
    assert "no ballot has two votes" in fit.summary()


def test_the_check_allows_for_a_law_that_is_not_symmetric():
    fit = cw.fit(drawn(1.2, 10, 0.1, 500), field="constant")
    law, check = oracle.pmf(fit.beta, 10, fit.field), fit.check().iloc[0]
    yes = mp.fsum(p for s, p in law.items() if s > 0)
    assert check.unanimous_expected == pytest.approx(float(law[10] + law[-10]), rel=1e-12)
    assert check.yes_majorities_expected == pytest.approx(float(yes / (1 - law[0])), rel=1e-12)
    assert check.misfit == ""
    assert (
        0.94 < cw.fit(drawn(0.3, 10**6, -0.2, 2000), field="constant").check().inside_band[0] < 0.96
    )
    outliers = fit_of(np.r_[drawn(0, 1001, 0.1, 200).margins, [-501, 701, 601]], 1001)
    assert "vary more" in outliers.check().misfit[0]


def test_tables_and_plots():
    fit = cw.fit(mixed_groups(101), field="constant")
    frame = fit.to_frame()
    assert frame[["field_low", "field_high"]].notna().all(axis=None)
    np.testing.assert_array_equal(
        frame[["field_low", "field_high"]].T, fit.conf_int(parameter="field")
    )
    assert f"{fit.field[0]:.5g}" in fit.summary()
    assert "field_stderr=" in repr(fit)
    assert fit_of([1, 3, 7], 9) != fit_of([-1, -3, -7], 9)
    np.testing.assert_array_equal(fit.plot(parameter="field").lines[0].get_xdata(), fit.field)
    for field in (-0.3, 0.3):
        ax = cw.fit(drawn(0.5, 10**12, field), field="constant").plot(plt.subplots()[1])
        curve = ax.patches[-1].get_data()
        assert curve.values.sum() == pytest.approx(50, rel=0.01)
        assert (curve.values > 0.5).sum() > 5
    plt.close("all")


def test_the_method_in_a_study():
    design = {"methods": ["mle", "field"], "replicates": 2000, "rng": 1}
    table = cw.study(0.5, 101, 200, **design).to_frame().set_index("method")
    assert table.coverage["field"] > 0.93
    variances = [cw.theory.variance(0.5, 101, method=m) for m in design["methods"]]
    assert variances[0] == variances[1]


def test_errors_name_their_cause():
    sample = cw.Sample.from_margins([[1, 3], [3, -5], [-5, 1]], 5)
    fit, likelihood = cw.fit(sample, field="constant"), cw.Likelihood(sample)
    for kind, words, call in [
        (ValueError, "field must be one of", lambda: cw.fit(sample, field=0.1)),
        (ValueError, "field.*'moment'", lambda: cw.fit(sample, field="constant", method="moment")),
        (ValueError, "'mle' has no field", lambda: cw.fit(sample).conf_int(parameter="field")),
        (ValueError, "'mle' has no field", lambda: cw.fit(sample).test(field=0.0)),
        (ValueError, "parameter must be one of", lambda: fit.conf_int(parameter="h")),
        (ValueError, "guaranteed.*field", lambda: fit.conf_int(kind="guaranteed")),
        (ValueError, "field must be a number", lambda: fit.test(field=np.nan)),
        (ValueError, r"field has shape \(3,\)", lambda: fit.test(field=[0, 0, 0])),
        (TypeError, "either beta or field", lambda: fit.test(1.0, field=0.0)),
        (AttributeError, "'pair' maximises no", lambda: cw.fit(sample, method="pair").aic),
        (ValueError, "no finite estimate.*as little", lambda: fit_of([3, 3], 5).model()),
        (TypeError, "must be a Sample", lambda: cw.Likelihood([1, 3])),
        (ValueError, "beta must be a number", lambda: likelihood.log(np.nan)),
        (ValueError, "field must be a number", lambda: likelihood.score(1.0, np.nan)),
        (ValueError, r"beta \(3,\), groups \(2,\)", lambda: likelihood.information([1, 2, 3])),
    ]:
        with pytest.raises(kind, match=words):
            call()


@pytest.mark.parametrize("n", [2, 3, 9, 50, 1001, 10**12])
def test_unanimous_ballots_on_both_sides_give_an_infinite_beta(n):
    is_yes = np.arange(30)[:, np.newaxis] < np.arange(1, 30)
    fit = cw.fit(cw.Sample.from_margins(np.where(is_yes, n, -n), n), field="constant")
    assert (fit.beta == np.inf).all()
    # The two wells' odds are exp(2hN).
    odds = is_yes.sum(axis=0) / (~is_yes).sum(axis=0)
    np.testing.assert_allclose(2 * n * fit.field, np.log(odds), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("margins", "population"), [([-3, -3, -1], 75), ([-3, -1], 1001), ([1, 3, 3], 193)]
)
def test_a_climb_to_two_neighbouring_margins_ends(margins, population):
    """Far out its steps are only rounding, and lead back and forth."""
    fit = cw.fit(cw.Sample.from_margins(margins, population), field="constant")
    assert (fit.beta, fit.field) == (-np.inf, np.sign(margins[0]) * np.inf)
