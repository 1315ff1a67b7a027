"""Maximum likelihood and its intervals, against plain sums and enumeration."""

import itertools
import pickle

import numpy as np
import oracle
import pytest
from naive import log_likelihood, subset_pmf
from scipy import stats
from scipy.optimize import brentq

import cwfast as cw

pytestmark = pytest.mark.bounds

RNG = np.random.default_rng(1)


def ragged_sample(beta, ballots, voters, seen):
    n = RNG.integers(*voters, ballots)
    k = np.minimum(RNG.integers(*seen, ballots), n)
    return cw.Sample.from_margins(
        cw.CurieWeiss(beta, n).subset(k).sample_margins(1, rng=RNG)[0], n, observed=k
    )


SAMPLES = {
    "complete": ragged_sample(0.6, 30, (80, 81), (80, 81)),
    "varying N": ragged_sample(1.3, 25, (20, 60), (60, 61)),
    "absences": ragged_sample(1.5, 40, (60, 61), (45, 61)),
    "survey": ragged_sample(1.1, 60, (200, 201), (12, 13)),
    "everything varies": ragged_sample(0.9, 50, (10, 90), (2, 50)),
    "negative": ragged_sample(-4.0, 80, (12, 13), (9, 13)),
}


def test_the_oracles_subset_law_is_that_of_enumeration():
    votes, chance = oracle.configurations(1.3, 9)
    np.testing.assert_allclose(
        subset_pmf(1.3, 9, 4), np.bincount((votes[:, :4] > 0).sum(axis=1), chance)
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_estimate_errors_and_intervals_against_a_plain_likelihood(name):
    sample, step = SAMPLES[name], 1e-4
    result, n = cw.fit(sample), sample.ballots
    below, top, above = (log_likelihood(sample, result.beta + d) for d in (-step, 0, step))
    scores, information = (above - below) / (2 * step), (2 * top - above - below).sum() / step**2
    assert abs(scores.sum() / information) < 1e-7
    assert top.sum() >= max(log_likelihood(sample, beta).sum() for beta in np.linspace(-20, 4, 100))
    assert result.model_stderr == pytest.approx(information**-0.5, rel=1e-4)
    assert result.stderr == pytest.approx(
        max(information**-0.5, np.sqrt(scores @ scores) / information), rel=1e-4
    )
    assert result.dispersion == pytest.approx(n * scores.var(ddof=1) / information, rel=1e-4)

    cuts = {
        "likelihood": stats.chi2.ppf(0.9, 1),
        "robust": max(stats.chi2.ppf(0.9, 1), result.dispersion * stats.t.ppf(0.95, n - 1) ** 2),
    }
    if (sample.observed == sample.population).all():
        cuts["guaranteed"] = 2 * np.log(20)
    else:
        with pytest.raises(ValueError, match="unseen"):
            result.conf_int(kind="guaranteed")
    for kind, cut in cuts.items():
        low, high = result.conf_int(0.9, kind=kind)
        assert low < result.beta < high
        for end in (low, high):
            assert 2 * (top - log_likelihood(sample, end)).sum() == pytest.approx(cut, rel=1e-9)
    half = stats.norm.ppf(0.95) * result.model_stderr
    assert result.conf_int(0.9, kind="wald") == pytest.approx(
        (result.beta - half, result.beta + half)
    )
    assert result.test(result.conf_int(0.9)[1]).pvalue == pytest.approx(0.1)


def test_the_highest_of_several_peaks_wins():
    """Ballots that contradict each other can give the likelihood more than one peak."""
    grid = np.concatenate([-np.geomspace(3000, 1, 60), np.linspace(-0.95, 4, 200)])
    rng, several = np.random.default_rng(2), 0
    for _ in range(150):
        n = rng.choice([8, 31, 150], 4)
        k = np.minimum(rng.choice([2, 3, 6, 20], 4), n - 1)
        repeats = rng.integers(1, 9, 4)
        margins = np.where(rng.random(4) < 0.5, k % 2, 2 * rng.integers(0, k + 1) - k)
        sample = cw.Sample.from_margins(
            margins.repeat(repeats), n.repeat(repeats), observed=k.repeat(repeats)
        )

        def height(beta, n=n, k=k, margins=margins, repeats=repeats):
            return cw.CurieWeiss(np.reshape(beta, (-1, 1)), n).subset(k).logpmf(margins) @ repeats

        heights = height(grid)
        several += np.count_nonzero(np.diff(np.sign(np.diff(heights, prepend=-np.inf))) < 0) > 1
        assert height(cw.fit(sample).beta) >= heights.max() - 1e-10
    assert several > 3


@pytest.mark.parametrize(
    ("beta", "n", "seen"), [(1.5, 10**15, 1000), (1 + 1e-7, 10**15, 10**9), (0.5, 10**12, 10**11)]
)
def test_surveys_of_a_huge_population(beta, n, seen):
    margins = cw.CurieWeiss(beta, n).subset(seen).sample_margins(50, rng=3)
    result = cw.fit(cw.Sample.from_margins(margins, n, observed=seen))
    offsets = 0.01 * result.model_stderr * np.array([[-1], [0], [1]])
    below, top, above = (
        cw.CurieWeiss(result.beta + offsets, n).subset(seen).logpmf(margins).sum(axis=1)
    )
    assert abs(above - below) < 1e-5
    assert 2 * top - above - below == pytest.approx(1e-4, rel=0.01)


def test_near_unanimity_at_the_largest_population():
    n = 10**15
    result = cw.fit(cw.Sample.from_margins([n, n, n - 2, -n], n))
    assert result.beta == pytest.approx(
        0.5 * np.log(4 * n), rel=1e-13
    )  # a quarter of a dissenter a ballot


@pytest.mark.parametrize("seen", [10, 8])
def test_unanimous_even_and_hopeless_groups_side_by_side(seen):
    margins = np.array([[seen, 0, 1, 4], [-seen, 0, -1, -6], [seen, 0, 1, 2]])
    sample = cw.Sample.from_margins(
        margins, [10, 10, 1, 10], observed=[seen, seen, 1, seen], groups=list("uexf")
    )
    result = cw.fit(sample)
    low, high = result.conf_int()
    assert result.beta[:2].tolist() == [np.inf, -np.inf]
    assert (high[0], low[1]) == (np.inf, -np.inf)
    assert subset_pmf(low[0], 10, seen)[0] * 2 == pytest.approx(0.025 ** (1 / 3))
    assert np.isnan([result.beta[2], low[2]]).all()
    assert "one vote" in result.note[2]
    assert result.beta[3] == pytest.approx(
        cw.fit(cw.Sample.from_margins(margins[:, 3], 10, observed=seen)).beta
    )
    with pytest.raises(ValueError, match="no estimate for group 'x'"):
        result.model()


def test_one_ballot_has_no_robust_figures():
    result = cw.fit(cw.Sample.from_margins([30], 100))
    assert np.isnan([result.stderr, *result.conf_int()]).all()
    assert np.isfinite([result.model_stderr, *result.conf_int(kind="likelihood")]).all()
    assert "one ballot" in result.note


@pytest.mark.parametrize(("n", "ballots"), [(2, 9), (5, 6), (8, 4)])
def test_the_guaranteed_interval_never_falls_below_its_level(n, ballots):
    sizes = np.arange(n % 2, n + 1, 2)
    samples = np.array(list(itertools.product(sizes, repeat=ballots)))
    low, high = cw.fit(cw.Sample.from_margins(samples.T, n)).conf_int(0.9, kind="guaranteed")
    for beta in np.linspace(-6, 6, 241):
        chance = (subset_pmf(beta, n, n)[(sizes + n) // 2] * (1 + (sizes > 0)))[samples // 2].prod(
            axis=1
        )
        assert chance[(low <= beta) & (beta <= high)].sum() >= 0.9


def test_clustering_undoes_repeated_ballots():
    for name, method in itertools.product(["complete", "absences"], ["mle", "moment"]):
        once = SAMPLES[name]
        repeated = cw.Sample.from_margins(
            once.margins.repeat(9), once.population.repeat(9), observed=once.observed.repeat(9)
        )
        clustered = cw.fit(
            repeated, method=method, cluster=np.arange(once.ballots).repeat(9).astype(str)
        )
        assert clustered.dispersion == pytest.approx(9 * cw.fit(once, method=method).dispersion)
        assert f"within {once.ballots} clusters" in clustered.summary()


def test_the_fitted_model():
    assert cw.fit(SAMPLES["absences"]).model() == cw.CurieWeiss(
        cw.fit(SAMPLES["absences"]).beta, 60
    )
    varying = cw.fit(SAMPLES["varying N"])
    assert varying.model(population=50).population == 50
    with pytest.raises(ValueError, match=r"N varied by ballot, from \d+ to \d+; pass population="):
        varying.model()


@pytest.mark.parametrize("method", ["mle", "moment", "pair"])
def test_a_fit_pickles(method):
    result = cw.fit(SAMPLES["survey"], method=method)
    assert pickle.loads(pickle.dumps(result)).conf_int() == result.conf_int()


def test_solve_beta_against_brentq():
    squares = np.arange(-301, 302, 2.0) ** 2
    for target in (1.001, 30.0, 301.0, 6000.0, 90_000.0):
        root = brentq(
            lambda b, t=target: subset_pmf(b, 301, 301) @ squares - t, -2000, 10, xtol=1e-14
        )
        assert cw.solve_beta(target, 301) == pytest.approx(root, rel=1e-10, abs=1e-12)
    assert -4000 < cw.solve_beta(5e-324, 10) < -3500
    assert cw.solve_beta([1, 301**2], 301).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: cw.fit([1, 2]), "sample must be a Sample"),
        (lambda s: cw.fit(s, method="best"), "method .* 'best'"),
        (lambda s: cw.fit(s, method="pair"), "vary; use method='mle' or method='moment'"),
        (lambda s: cw.fit(s, bands=(1.1, 0.9)), "bands"),
        (lambda s: cw.fit(s, alpha=0.5), "alpha belongs to method='asymptotic'"),
        (lambda s: cw.fit(s, cluster=[1, 2]), "cluster .* 40 ballots"),
        (lambda s: cw.fit(s).conf_int(95), "level .* 95"),
        (lambda s: cw.fit(s).conf_int(kind="exact"), "kind .* 'exact'"),
        (lambda s: cw.fit(s).test_equal(), "two groups"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(SAMPLES["absences"])
