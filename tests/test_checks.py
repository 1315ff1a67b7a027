"""Tests on a fit, the check of the model, and the summary."""

import numpy as np
import pandas as pd
import pytest
from naive import log_likelihood, subset_pmf
from scipy import stats
from scipy.optimize import minimize_scalar

import cwfast as cw


def scattered(rng, shape, spread):
    """Return ballots whose β varies around 1.5."""
    return cw.CurieWeiss(rng.normal(1.5, spread, shape), 501).sample_margins(1, rng=rng)[0]


@pytest.mark.parametrize("method", ["mle", "moment", "pair"])
@pytest.mark.parametrize("beta", [0.0, 1.0])
def test_the_test_of_a_value_keeps_its_level_and_has_power(beta, method):
    margins = cw.CurieWeiss(np.full(4000, beta), 100).subset(60).sample_margins(30, rng=1)
    result = cw.fit(cw.Sample.from_margins(margins, 100, observed=60), method=method)
    size = (result.test(beta).pvalue < 0.05).mean()
    # The pair estimator's interval spans the whole critical band, so it never rejects inside it.
    assert size == 0 if (method, beta) == ("pair", 1) else 0.02 < size < 0.06
    assert (result.test(1 - beta).pvalue < 0.05).mean() > 0.99


def test_the_test_of_equality_is_the_likelihood_ratio_test_on_calm_ballots():
    groups = [[40, 44, -42, 38] * 3, [36, -34, 38, 36] * 3]
    samples = [cw.Sample.from_margins(margins, 50) for margins in groups]
    apart = sum(log_likelihood(sample, cw.fit(sample).beta).sum() for sample in samples)
    together = minimize_scalar(
        lambda b: -sum(log_likelihood(sample, b).sum() for sample in samples), (1, 2)
    )
    found = cw.fit(cw.Sample.from_margins(np.transpose(groups), 50)).test_equal()
    assert (found.beta, found.statistic) == pytest.approx((together.x, 2 * (apart + together.fun)))
    assert found.pvalue == pytest.approx(stats.chi2.sf(found.statistic, 1))


@pytest.mark.parametrize("spread", [0.0, 0.3])
def test_the_test_of_equality_allows_for_over_dispersion(spread):
    rng = np.random.default_rng(2)
    pvalues = [
        cw.fit(cw.Sample.from_margins(scattered(rng, (30, 3), spread), 501)).test_equal().pvalue
        for _ in range(400)
    ]
    assert 0.01 < np.mean(np.array(pvalues) < 0.05) < 0.085


def test_equality_of_extreme_groups():
    assert cw.fit(cw.Sample.from_margins([[9, 9]] * 5, 9)).test_equal().pvalue == 1
    assert cw.fit(cw.Sample.from_margins([[9, 1]] * 5, 9)).test_equal().pvalue < 1e-3


def test_the_checks_figures():
    margins = np.array([20, 20, -20, 18, 2, 0, 16, 14, 20, -18])
    result = cw.fit(cw.Sample.from_margins(margins, 30, observed=20))
    check, half = result.check().iloc[0], subset_pmf(result.beta, 30, 20)[10:] * ([1] + [2] * 10)
    inside = (half.cumsum() >= 0.025) & (half[::-1].cumsum()[::-1] >= 0.025)
    assert check.inside_band == inside[abs(margins) // 2].mean()
    assert (check.unanimous, check.unanimous_expected, check.yes_majorities) == pytest.approx(
        (0.4, half[-1], 7 / 9)
    )


@pytest.mark.parametrize("beta", [0.3, 1.0, 1.5, 3.5])
@pytest.mark.parametrize("ballots", [16, 300])
def test_the_check_seldom_cries_wolf(beta, ballots):
    margins = cw.CurieWeiss(np.full(1500, beta), 101).sample_margins(ballots, rng=3)
    assert (cw.fit(cw.Sample.from_margins(margins, 101)).check().misfit != "").mean() <= 0.02


def test_the_summary_says_when_the_model_is_wrong():
    rng = np.random.default_rng(4)
    calm = scattered(rng, 100, 0.0)
    margins = np.transpose([calm, scattered(rng, 100, 0.3), abs(calm)])
    summary = " ".join(
        cw.fit(cw.Sample.from_margins(margins, 501, groups=["calm", "loose", "keen"]))
        .summary()
        .split()
    )
    assert "does not fit the ballots of loose: they vary more than it allows" in summary
    assert "does not fit the ballots of keen: too many end in yes." in summary
    assert "no sign" in cw.fit(cw.Sample.from_margins(calm, 501)).summary()


def test_the_summary_states_its_assumptions_and_counts_what_was_dropped():
    votes = [[1, 0, 1, np.nan], [1, np.nan, np.nan, np.nan], [0, 0, 1, 1]]
    unseen = cw.fit(cw.Sample.from_votes(votes)).summary()
    assert "yes = 1; no = 0" in unseen
    assert "absent members are unseen" in unseen
    assert "fewer than two votes of a group (1)" in unseen
    assert (
        "4 absences, left out of N"
        in cw.fit(cw.Sample.from_votes(votes, population="voters")).summary()
    )


def test_labels_stay_text():
    summary = cw.fit(
        cw.Sample.from_margins([[3, 3]] * 2, 3, groups=["<b>x</b>", "\x1b[2J"])
    ).summary()
    assert "<table" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
    assert "\x1b" not in summary
    assert repr(summary) == str(summary)


def test_weights_take_no_size_unasked_that_the_ballots_leave_unclear():
    gone = cw.fit(
        cw.Sample.from_counts([[9, 4], [1, 5], [8, 0]], [[1, 1], [9, 0], [2, 0]], "voters")
    )
    once = cw.fit(cw.Sample.from_counts([[9, 4]], [[1, 1]], "voters"))
    for result, message in ((gone, "group 1 has no members"), (once, "took part in one ballot")):
        with pytest.raises(ValueError, match=message):
            result.weights()
        expected = cw.CurieWeiss(result.beta[0], 10).abs_moment(1)
        assert result.weights(population=[10, 5]).weight[0] == pytest.approx(expected, rel=1e-12)


def test_clusters_are_matched_to_the_ballots_by_label():
    margins = pd.DataFrame({"all": [9, 7, -1, 1]}, index=list("abcd"))
    sample, days = cw.Sample.from_margins(margins, 9), pd.Series([1, 2, 1, 2], list("acbd"))
    assert cw.fit(sample, cluster=days) == cw.fit(sample, cluster=[1, 1, 2, 2])
