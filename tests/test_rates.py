"""Rate functions against Legendre transforms and mpmath; bounds against exact probabilities."""

import mpmath as mp
import numpy as np
import oracle
import pytest
from naive import law_of_t, squares, subset_pmf
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import cwfast as cw
from cwfast import rates

pytestmark = pytest.mark.bounds

METHODS = ["moment", "pair", "asymptotic"]


def plain_cumulant(t, beta, n, k):
    return logsumexp(t * squares(k), b=subset_pmf(beta, n, k))


def legendre(value, beta, n, k):
    return -minimize_scalar(
        lambda x: plain_cumulant(x / k, beta, n, k) - x / k * value, tol=1e-12
    ).fun


@pytest.mark.parametrize(("n", "k"), [(2, 2), (31, 31), (400, 400), (31, 2), (60, 21), (500, 300)])
@pytest.mark.parametrize("beta", [-1.0, 0.5, 1.0, 1.6])
def test_the_entropy_function_is_the_legendre_transform(beta, n, k):
    model, chance = cw.CurieWeiss(beta, n).subset(k), subset_pmf(beta, n, k)
    for t in np.array([-3, -0.2, 1e-3, 0.4, 2]) / k:
        assert rates.cumulant(t, model) == pytest.approx(plain_cumulant(t, beta, n, k), rel=1e-10)
    for value in (k % 2 + 0.3, 0.9 * model.moment(2), 0.31 * k * k, k * k - 0.5):
        assert rates.statistic(value, model) == pytest.approx(legendre(value, beta, n, k), rel=1e-8)
    ends = [np.inf, -np.log(chance[squares(k) == k % 2].sum()), -np.log(2 * chance[0]), np.inf]
    assert rates.statistic([k % 2 - 0.1, k % 2, k * k, k * k + 0.1], model) == pytest.approx(
        ends, rel=1e-10
    )
    assert rates.cumulant([-np.inf, 0, np.inf], model) == pytest.approx(
        [-np.inf if k % 2 else -ends[1], 0, np.inf]
    )


@pytest.mark.parametrize("beta", [-300.0, 0.5, 1.0, 1.6, 20.0])
@pytest.mark.parametrize("n", [2, 101, 1000])
def test_j_and_h_against_mpmath(beta, n):
    model, law = cw.CurieWeiss(beta, n), oracle.pmf(beta, n)
    for y in (beta + 1e-11, beta - 1e-5, beta + 2e-3, beta - 0.02, beta + 0.7, -40.0, 3.0):
        other = oracle.pmf(y, n)
        want = mp.fsum(p * mp.log(p / law[s]) for s, p in other.items())
        if want > 1e-70:
            assert rates.estimator(y, model) == pytest.approx(float(want), rel=1e-9, abs=0)
        if abs(y - beta) > 1e-3 and -50 < y < 5:
            assert rates.weight(float(oracle.mean(other, abs)), model) == pytest.approx(
                float(want), rel=1e-9, abs=0
            )
    ends = [float(-mp.log(law[n % 2] * (1 + n % 2))), float(-mp.log(2 * law[n]))]
    assert rates.estimator([-np.inf, np.inf], model) == pytest.approx(ends, rel=1e-10, abs=1e-80)
    assert rates.weight([n % 2 - 0.5, n % 2, n, n + 0.5], model) == pytest.approx(
        [np.inf, *ends, np.inf], rel=1e-10, abs=1e-80
    )


@pytest.mark.parametrize("beta", [0.5, 1.0, 1.5])
def test_rates_very_near_beta_at_the_largest_population(beta):
    n = 10**15
    model, base_pmf = cw.CurieWeiss(beta, n), oracle.wide_pmf(beta, n)
    log_z, width = (
        mp.log(mp.fsum(oracle.wide_nodes(beta, n).values())),
        model.fisher_information() ** -0.5,
    )
    for y in (
        beta + max(1e-9 * width, 2e-16),
        beta - 1e-3 * width,
        beta + 0.01 * width,
        beta + 0.6 * width,
        beta - 3e-3,
    ):
        nodes = oracle.wide_nodes(y, n)
        total = mp.fsum(nodes.values())
        square = oracle.mean(nodes, lambda s: s * s) / total
        want = float((mp.mpf(y) - beta) * square / (2 * n) - mp.log(total) + log_z)
        assert rates.estimator(y, model) == pytest.approx(want, rel=1e-9, abs=0)
        for rate, statistic in ((rates.statistic, lambda s: s * s), (rates.weight, abs)):
            argument = float(oracle.mean(nodes, statistic) / total)
            arguments = argument * (1 + np.array([-4, 0, 4]) * 2.0**-52)
            around = rate(arguments, model)
            # The rate is 0 at the model's own mean, which may lie between the arguments.
            spans_zero = arguments[0] <= oracle.mean(base_pmf, statistic) <= arguments[-1]
            minimum = 0.0 if spans_zero else around.min()
            assert minimum * (1 - 1e-9) <= want <= around.max() * (1 + 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_subsets_rate_near_its_limit_is_that_of_its_variance(method):
    for beta, k in ((0.5, 2), (0.5, 10**14), (1.5, 1000)):
        limit = cw.theory.limit(beta, 10**15, k, method=method)
        rate = rates.estimator(limit + 1e-7, cw.CurieWeiss(beta, 10**15).subset(k), method=method)
        assert rate == pytest.approx(
            0.5e-14 / cw.theory.variance(beta, 10**15, k, method=method), rel=1e-5, abs=0
        )


@pytest.mark.parametrize("method", METHODS)
def test_a_subsets_rate_is_that_of_the_statistic_behind_the_estimate(method):
    model = cw.CurieWeiss(1.4, 60).subset(20)
    for margins in ([4, 4, 6], [18, 12], [20, 18]):
        y = cw.fit(cw.Sample.from_margins(margins, 60, observed=20), method=method).beta
        assert rates.estimator(y, model, method=method) == pytest.approx(
            legendre(np.mean(np.square(margins)), 1.4, 60, 20)
        )
    assert (rates.estimator(1.0, model, method=method) == np.inf) == (method != "moment")


def test_whole_groups_and_subsets_in_one_model():
    mixed, whole = cw.CurieWeiss(1.25, 900).subset([30, 900]), cw.CurieWeiss(1.25, 900)
    for y in (1.2501, 1.4, -3.0):
        assert rates.estimator(y, mixed, method="moment")[1] == pytest.approx(
            rates.estimator(y, whole), rel=1e-9, abs=0
        )


def test_long_arrays_agree_with_single_values():
    model, rng = cw.CurieWeiss(1.2, 1000), np.random.default_rng(1)
    points = {
        rates.estimator: (-1, 3),
        rates.statistic: (-10, 1.01e6),
        rates.weight: (-10, 1010),
        rates.cumulant: (-1e-3, 1e-3),
    }
    for rate, limits in points.items():
        x = rng.uniform(*limits, 20_000)
        np.testing.assert_allclose(rate(x, model)[::100], rate(x[::100], model), rtol=1e-10)
    council = cw.CurieWeiss([0.5, 1.5], [10, 20])
    assert rates.estimator([1, 1], council, joint=True) == rates.estimator(1, council).sum()


def estimates_and_chances(beta, n, k, ballots, method):
    """Enumerate T, and find the estimate at each of its values from the definitions."""
    t, chance = law_of_t(beta, n, k, ballots)
    p = (t - k) / (k * (k - 1))
    if method != "pair":
        return cw.solve_beta(np.clip(n + n * (n - 1) * p, n % 2, n * n), n), chance
    high, low = (cw.CurieWeiss(b, n).correlation(2) for b in (0.9, 1.1))
    with np.errstate(all="ignore"):
        above = np.where(p >= low, np.arctanh(np.sqrt(p)) / np.sqrt(p), np.nan)
        return np.where(
            p <= high, np.where(n * p > -1, n * p / (n * p + 1), -np.inf), above
        ), chance


CASES = [
    (0.5, 10, 10, "mle"),
    (1.5, 11, 11, "mle"),
    (1.4, 30, 7, "moment"),
    (0.4, 30, 12, "pair"),
    (1.6, 30, 8, "pair"),
]
INTERVALS = [(-np.inf, 0.21), (0.83, 1.27), (1.93, np.inf), (np.inf, np.inf), (-np.inf, -np.inf)]


@pytest.mark.parametrize(("beta", "n", "k", "method"), CASES)
@pytest.mark.parametrize("ballots", [1, 7, 40])
def test_bounds_hold_and_importance_sampling_is_right(beta, n, k, method, ballots):
    model = cw.CurieWeiss(beta, n).subset(k)
    estimate, chance = estimates_and_chances(beta, n, k, ballots, method)
    for low, high in INTERVALS:
        exact = chance[(low <= estimate) & (estimate <= high)].sum()
        found = rates.probability(
            low, high, model, ballots, method=method, max_replicates=200_000, rng=1
        )
        assert (
            exact
            <= found.bound * (1 + 1e-12)
            == rates.bound(low, high, model, ballots, method=method) * (1 + 1e-12)
        )
        assert found.estimate == pytest.approx(
            exact, rel=0.05, abs=0
        )  # five times the 1% asked for
    assert chance[(estimate < 0) | (estimate == np.inf)].sum() <= rates.range_bound(
        model, ballots, method=method
    )
    assert chance[~(abs(estimate - beta) < 0.3)].sum() <= rates.deviation_bound(
        0.3, model, ballots, method=method
    )
    if k == n:
        weight = cw.CurieWeiss(estimate, n).abs_moment(1)
        assert chance[weight >= 0.95 * n].sum() <= rates.weight_bound(
            0.95 * n, np.inf, model, ballots
        )


def test_importance_sampling_at_one_in_1e100():
    estimate, chance = estimates_and_chances(0.2, 10, 10, 200, "mle")
    exact = chance[estimate >= 1.6].sum()
    found = rates.probability(1.6, np.inf, cw.CurieWeiss(0.2, 10), 200, rng=2)
    assert exact < 1e-100
    assert found.relative_error <= 0.01
    assert found.estimate == pytest.approx(exact, rel=0.04, abs=0)
    assert found.stderr == pytest.approx(found.relative_error * exact, rel=0.04, abs=0)


def test_a_probability_is_at_most_1():
    survey = cw.CurieWeiss(2, 12).subset(10)
    found = [rates.probability(0, np.inf, survey, 5, method="pair", rng=seed) for seed in range(5)]
    assert all(0.999 < each.estimate <= 1 and each.log_estimate <= 0 for each in found)


def test_bounds_for_many_groups():
    council = cw.CurieWeiss([0.5, 1.5, 1.2], [10, 50, 200])
    assert rates.delta(council) == pytest.approx(
        rates.estimator([[0], [np.inf]], council).min(axis=0)
    )
    assert rates.range_bound(council, 90, joint=True) == pytest.approx(
        rates.range_bound(council, 90).sum(), abs=0
    )
    each = rates.bound(2, np.inf, council, 10**6, log=True)
    assert rates.bound(2, np.inf, council, 10**6, joint=True, log=True) == pytest.approx(each.sum())
    assert rates.set_bound([0.1, 1.4, np.inf], 3, 5) == pytest.approx(
        [1, stats.gamma.sf(7 - 3 * np.log(2), 3), 0]
    )
    assert rates.set_bound(2.0, 1, 1000, log=True) == pytest.approx(np.log(2) - 2000)
    for joint in (False, True):
        needed = rates.ballots_needed(0.1, council, level=0.99, joint=joint)
        assert np.all(rates.deviation_bound(0.1, council, needed, joint=joint) <= 0.01)
        assert np.all(rates.deviation_bound(0.1, council, needed - 1, joint=joint) > 0.01)
    assert (
        rates.ballots_needed(0.01, cw.CurieWeiss(1.5, 100).subset(2), method="asymptotic") == np.inf
    )


@pytest.mark.parametrize(
    ("beta", "field"), [(-2.0, 0.4), (0.5, 0.0), (1.0, 0.0), (1.5, 0.0), (1.5, -0.1), (30.0, 1e-9)]
)
def test_the_classical_rate_is_the_limit_of_the_exact_law(beta, field):
    n, x = 10**14, np.array([-1, -0.9, 0, 0.25, 1])
    model = cw.CurieWeiss(beta, n, field)
    assert rates.free_energy(beta, field) == pytest.approx(model.log_partition() / n, abs=1e-12)
    assert rates.margin(x, beta, field) == pytest.approx(
        -model.logpmf(np.rint(x * n)) / n, abs=1e-12
    )
    assert rates.margin(1.01, beta, field) == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: rates.estimator(1, cw.CurieWeiss(1, 9, 0.2)), "field=0.2"),
        (lambda m: rates.estimator(1, m.subset(4)), "needs method='moment'"),
        (lambda m: rates.weight(1, m.subset(4)), "not a subset"),
        (lambda m: rates.statistic(np.nan, m), "t .* nan"),
        (lambda m: rates.bound(1, 2, m, 0), "ballots .* 0"),
        (lambda m: rates.bound(2, 1, m, 5), "low .* 2 and 1"),
        (lambda m: rates.ballots_needed(0.1, m, level=1.0), "level .* 1"),
        (lambda m: rates.deviation_bound(0, m, 5), "error .* 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(cw.CurieWeiss(1.0, 9))
