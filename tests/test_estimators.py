"""The papers' estimators, their theory, and the coverage of the default interval."""

import numpy as np
import oracle
import pytest
from naive import squares, subset_pmf
from scipy.optimize import brentq

import cwfast as cw
from cwfast import theory

pytestmark = pytest.mark.bounds

METHODS = ["mle", "moment", "pair", "asymptotic"]


def inverse_m(square):
    return np.arctanh(np.sqrt(square)) / np.sqrt(square)


@pytest.mark.parametrize(("n", "k"), [(100, 10), (1000, 2), (60, 60), (15, 7)])
@pytest.mark.parametrize("beta", [-1.0, 0.3, 1.0, 1.6])
def test_each_estimator_is_its_definition(beta, n, k):
    margins = cw.CurieWeiss(np.full(60, beta), n).subset(k).sample_margins(25, rng=1)
    fits = {
        method: cw.fit(cw.Sample.from_margins(margins, n, observed=k), method=method)
        for method in METHODS[1:]
    }
    rho = [(subset_pmf(b, n, 2) @ squares(2) - 2) / 2 for b in (0.9, 1.1)]
    for group, t in enumerate((margins**2).mean(axis=0)):
        p, alpha = (t - k) / (k * (k - 1)), k / n
        with np.errstate(divide="ignore"):
            if p <= rho[0]:
                regime, pair = "high", n * p / (n * p + 1) if n * p > -1 else -np.inf
                asymptotic = (k - t) / (k * (1 - alpha) - t) if t > k * (1 - alpha) else -np.inf
            elif p >= rho[1]:
                regime, pair, asymptotic = "low", inverse_m(p), inverse_m(t / k**2)
            else:
                regime, pair, asymptotic = "critical", np.nan, np.nan
        assert fits["pair"].regime[group] == fits["asymptotic"].regime[group] == regime
        np.testing.assert_allclose(
            [fits["pair"].beta[group], fits["asymptotic"].beta[group]],
            [pair, asymptotic],
            rtol=1e-10,
        )
        moment = fits["moment"].beta[group]
        matched = subset_pmf(np.clip(moment, -1e6, 1e6), n, k) @ squares(k)
        assert (
            matched >= t * (1 - 1e-12)
            if moment == -np.inf
            else matched == pytest.approx(t, rel=1e-11)
        )


def test_the_moment_estimator_sums_both_sides_where_sizes_vary():
    rng = np.random.default_rng(2)
    n = rng.integers(20, 80, 40)
    k = rng.integers(2, n + 1)
    margins = cw.CurieWeiss(1.2, n).subset(k).sample_margins(1, rng=rng)[0]
    result = cw.fit(cw.Sample.from_margins(margins, n, observed=k), method="moment")

    def total(beta, power=1):
        return np.array(
            [subset_pmf(beta, a, b) @ squares(b) ** power for a, b in zip(n, k, strict=True)]
        )

    assert result.beta == pytest.approx(
        brentq(lambda b: (total(b) - margins**2).sum(), 0, 3, xtol=1e-14), rel=1e-11
    )
    slope = (total(result.beta + 1e-5) - total(result.beta - 1e-5)).sum() / 2e-5
    assert result.model_stderr == pytest.approx(
        np.sqrt((total(result.beta, 2) - total(result.beta) ** 2).sum()) / slope
    )
    assert result.test(result.conf_int()[0]).pvalue == pytest.approx(0.05)


def test_independence_is_seen_exactly_in_a_tiny_survey():
    sample = cw.Sample.from_margins([0, 2], 10**15, observed=2)
    assert [cw.fit(sample, method=method).beta for method in METHODS[1:]] == [0, 0, 0]


def test_settings_of_the_banded_estimators():
    sample = cw.Sample.from_margins([40, -38], 1000, observed=100)  # a pair correlation of 0.144
    assert cw.fit(sample, method="pair").regime == "critical"
    assert cw.fit(sample, method="pair", bands=(0.9, 1.02)).beta == pytest.approx(
        inverse_m(1422 / 9900)
    )
    assert cw.fit(sample, method="pair", constants=(1, 0.2)).regime == "low"
    with pytest.raises(ValueError, match=r"population=1000: condition \(5\)"):
        cw.fit(sample, method="pair", constants=(1, 1))
    with pytest.raises(ValueError, match=r"condition \(6\)"):
        cw.fit(sample, method="asymptotic", constants=(300, 0))
    calm = cw.Sample.from_margins([10, 12], 1000, observed=100)
    assert cw.fit(calm, method="asymptotic", alpha=0.25).beta == pytest.approx(
        (100 - 122) / (75 - 122)
    )


def test_an_interval_is_widened_across_the_critical_band():
    margins = cw.CurieWeiss(np.linspace(0.6, 1.4, 300), 400).sample_margins(30, rng=3)
    result = cw.fit(cw.Sample.from_margins(margins, 400), method="asymptotic")
    ends = np.array(result.conf_int())
    assert ((ends <= 0.9) | (ends >= 1.1)).all()
    assert (result.regime == "critical").any()
    assert (ends[0, result.regime == "critical"] <= 0.9).all()
    assert "differs from β" in result.summary()


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (lambda: theory.variance(1.5, 100, 10, method="pair"), 0.1846876078),
        (lambda: theory.variance(0.5, 100, 10, method="asymptotic"), 16.90205293),
        (lambda: theory.variance(1.5, 100, 10, method="asymptotic"), 0.1892704706),
        (lambda: theory.two_vote_variance(1.5, 10**6), 1.115413064),
        (lambda: theory.limit(0.5, 100, 10, method="pair"), 0.4927615320),
        (lambda: theory.limit(0.5, 100, 10, method="asymptotic"), 0.4664712895),
        (lambda: theory.limit(0.5, 10**15, 2, method="pair"), 0.5),
        (lambda: cw.CurieWeiss(0.5, 1000).subset(500).moment(4) / 500**2, 6.707289168),
        (lambda: theory.large_n_moment(0.5, 1000, 500, k=4) / 500**2, 6.75),
        (
            lambda: (
                (
                    cw.CurieWeiss(1.5, 10**6).subset(2).moment(2)
                    - theory.large_n_moment(1.5, 10**6, 2)
                )
                / 4
            ),
            0.1314369684,
        ),
        (lambda: theory.equivalence_bound(0.05, 20, 10, b=1, bands=(0.1, 1.1)), 0.2),
        (lambda: theory.large_n_correlation(0.5, 100, k=4), 3e-4),
        (lambda: theory.large_n_variance(0.5, 100, 25), 3.125),
    ],
)
def test_the_corrected_values(got, want):
    assert got() == pytest.approx(want, rel=1e-9, abs=0)


@pytest.mark.parametrize(("n", "k"), [(3, 2), (4, 3), (9, 9), (40, 2), (40, 17), (40, 39), (40, 1)])
@pytest.mark.parametrize("beta", [-5.0, 0.8, 6.0])
def test_the_standard_error_of_t(beta, n, k):
    law = oracle.pmf(beta, n, 0, k)
    variance = oracle.mean(law, lambda s: s**4) - oracle.mean(law, lambda s: s**2) ** 2
    assert theory.statistic_stderr(beta, n, k, ballots=4) ** 2 == pytest.approx(
        float(variance) / 4, rel=1e-12, abs=1e-60
    )


def test_planning():
    ballots = theory.ballots_needed([0.5, 1.5], 10**6, 1000, stderr=0.01)
    assert ballots[0] > 10**9
    assert ballots[1] == np.ceil(1e4 / cw.CurieWeiss(1.5, 10**6).subset(1000).fisher_information())
    seen = theory.observed_needed(0.5, 10**6, ballots=[100, 10], stderr=0.1, method="moment")
    assert seen[1] == np.inf
    just_short, enough = theory.variance(0.5, 10**6, [seen[0] - 1, seen[0]], method="moment") / 100
    assert enough <= 0.01 < just_short


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("beta", [0.5, 0.85, 1.0, 1.15, 1.5])
def test_each_estimator_centres_on_its_limit_with_its_variance(beta, method):
    ballots, replicates = (3000, 600) if method == "mle" else (10**8, 20_000)
    row = (
        cw.study(beta, 60, ballots, observed=30, methods=method, replicates=replicates, rng=4)
        .to_frame()
        .iloc[0]
    )
    if beta == 1 and method in ("pair", "asymptotic"):
        assert row.undefined == 1
        assert np.isnan(row["limit"])
    else:
        assert abs(row.beta + row.bias - row["limit"]) < 4 * row.bias_se
        assert abs(row.sd - row.theory_sd) < 4 * row.sd_se


def test_the_default_interval_covers_under_the_model():
    frame = cw.study(
        [0.5, 1, 1.5, 2.5, 4], [9, 50, 101, 2001], [16, 100], replicates=40_000, rng=5
    ).to_frame()
    assert frame.infinite.max() > 0.8
    assert frame.coverage.min() >= 0.93
    assert frame.coverage[frame.infinite < 1e-3].max() <= 0.975


@pytest.mark.parametrize(("method", "replicates"), [("moment", 20_000), ("mle", 1500)])
def test_the_default_interval_covers_in_surveys(method, replicates):
    frame = cw.study(
        [0.5, 1, 1.5, 3],
        101,
        [16, 100],
        observed=[10, 60],
        methods=method,
        replicates=replicates,
        rng=6,
    ).to_frame()
    assert frame.coverage.min() >= 0.93


@pytest.mark.parametrize("method", ["pair", "asymptotic"])
@pytest.mark.parametrize("beta", [0.5, 1.5, 3.0])
def test_the_banded_intervals_cover_their_limits(beta, method):
    margins = cw.CurieWeiss(np.full(10_000, beta), 200).subset(40).sample_margins(16, rng=7)
    low, high = cw.fit(cw.Sample.from_margins(margins, 200, observed=40), method=method).conf_int()
    limit = theory.limit(beta, 200, 40, method=method)
    assert ((low <= limit) & (limit <= high)).mean() >= 0.93


def test_the_default_interval_covers_when_beta_varies_between_ballots():
    rng = np.random.default_rng(8)
    model = cw.CurieWeiss(rng.normal(1.5, 0.4, (16, 8000)), 2001)
    limit = cw.solve_beta(model.moment(2).mean(), 2001)
    result = cw.fit(cw.Sample.from_margins(model.sample_margins(1, rng=rng)[0], 2001))
    robust, wald = (
        ((low <= limit) & (limit <= high)).mean()
        for low, high in (result.conf_int(), result.conf_int(kind="wald"))
    )
    assert limit == pytest.approx(1.361, abs=0.003)
    assert robust >= 0.93
    assert wald < 0.2
