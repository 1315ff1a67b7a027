"""The exact law against enumeration and against mpmath."""

import itertools
import math

import mpmath as mp
import numpy as np
import oracle
import pytest
from scipy.special import softmax

import cwfast as cw

pytestmark = pytest.mark.bounds

ULP = 2.0**-52
BETAS = [-50.0, -1.0, -1e-7, 0.0, 1e-3, 0.5, 0.97, 1.0, 1.04, 1.5, 2.2, 8.0, 30.0]


def close(got, want, tolerance=1e-12, allowance=0.0):
    if abs(want) < 1e-65:  # a zero, to the oracle's own precision
        return abs(got) < 1e-60
    return abs(got - want) <= tolerance * abs(want) + allowance


def close_logs(got, want):
    want = np.array([float(mp.log(p)) for p in want])
    return (abs(got - want) <= 1e-10 * np.maximum(1, abs(want))).all()


@pytest.mark.parametrize("n", [1, 2, 3, 6, 11])
@pytest.mark.parametrize(("beta", "field"), [(-2.0, 0.3), (0.0, 0.0), (0.7, -0.2), (1.8, 0.05)])
def test_against_every_configuration(beta, n, field):
    votes, chance = oracle.configurations(beta, n, field)
    model = cw.CurieWeiss(beta, n, field)
    margin = votes.sum(axis=1)
    assert close(
        model.log_partition(),
        math.log(np.exp(beta * margin**2 / (2 * n) + field * margin).sum()),
        1e-14,
    )
    for seen in range(1, n + 1):
        law, part = model.subset(seen), votes[:, :seen].sum(axis=1)
        support = np.arange(-seen, seen + 1, 2)
        np.testing.assert_allclose(
            law.pmf(support), np.bincount((part + seen) // 2, chance), rtol=1e-12
        )
        assert law.correlation(seen) == pytest.approx(
            chance @ votes[:, :seen].prod(axis=1), abs=1e-15
        )
        for k in range(5):
            assert law.moment(k) == pytest.approx(chance @ part**k, rel=1e-12, abs=1e-13)
            assert law.abs_moment(k) == pytest.approx(chance @ abs(part) ** k, rel=1e-12)


@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize(
    ("n", "field"),
    [(2, 0), (51, 0), (260, 0), (1001, 0), (4000, 0), (300, 1e-13), (1500, -0.002), (120, 0.9)],
)
def test_moments_against_mpmath(beta, n, field):
    model, law = cw.CurieWeiss(beta, n, field), oracle.pmf(beta, n, field)
    assert close(
        model.log_partition(), mp.log(mp.fsum(oracle.weights(beta, n, field).values())), 1e-14
    )
    assert close(model.fisher_information(), oracle.fisher_information(beta, n, field))
    for k in (1, 2, 3, 4, 7, 8):
        assert close(
            model.moment(k), oracle.mean(law, lambda s, k=k: s**k) if field or k % 2 == 0 else 0
        )
        assert close(model.abs_moment(k), oracle.mean(law, lambda s, k=k: abs(s) ** k))
        if k <= n and (field or beta):
            assert close(model.correlation(k), oracle.correlation(beta, n, field, k))
    assert close(
        model.abs_moment(63, log=True),
        mp.log(oracle.mean(law, lambda s: abs(s) ** 63)),
        1e-12,
        1e-12,
    )


@pytest.mark.parametrize("field", [0.0, 0.02, 0.3])
def test_the_sizes_at_which_a_grid_first_replaces_the_walk(field):
    beta = np.append(np.linspace(-3, 3, 61), np.linspace(0.9, 1.4, 51))
    for n in range(90, 700, 7):
        model, margins = cw.CurieWeiss(beta, n, field), np.arange(-n, n + 1, 2.0)
        logs = [math.log(math.comb(n, yes)) for yes in range(n + 1)] + margins * (
            np.outer(beta, margins) / (2 * n) + field
        )
        chance = softmax(logs, axis=1)
        square = chance @ margins**2
        variance = (chance * (margins**2 - square[:, np.newaxis]) ** 2).sum(axis=1)
        np.testing.assert_allclose(model.moment(2), square, rtol=2e-13)
        np.testing.assert_allclose(model.abs_moment(1), chance @ abs(margins), rtol=2e-13)
        np.testing.assert_allclose(model.fisher_information(), variance / (4 * n * n), rtol=5e-13)


@pytest.mark.parametrize(
    ("beta", "n", "field", "seen"),
    [
        (0.5, 1001, 0.0, 1001),
        (1.0, 3000, 0.0, 3000),
        (1.3, 2000, 0.0, 2000),
        (1.5, 2500, -0.05, 2500),
        (30.0, 400, 2.0, 400),
        (-900.0, 61, 0.4, 61),
        (0.5, 900, 0.0, 7),
        (1.05, 800, 0.002, 600),
        (1.6, 700, -0.01, 695),
        (8.0, 500, 0.0, 40),
        (-50.0, 300, 0.3, 151),
        (-4000.0, 601, 1e-6, 400),
    ],
)
def test_probabilities_and_subsets_against_mpmath(beta, n, field, seen):
    model, law = cw.CurieWeiss(beta, n, field).subset(seen), oracle.pmf(beta, n, field, seen)
    support, chance = np.array(list(law))[:-1], list(law.values())
    below = np.array(list(itertools.accumulate(chance))[:-1])
    above = np.array(list(itertools.accumulate(chance[::-1]))[-2::-1])
    for chosen in (slice(None), slice(None, None, seen // 25 + 1)):  # by table, and one by one
        assert close_logs(model.logpmf(support[chosen]), chance[:-1][chosen])
        assert close_logs(model.logcdf(support[chosen]), below[chosen])
        assert close_logs(model.logsf(support[chosen] + 0.5), above[chosen])
    for count in (5, 200):
        q = np.random.default_rng(count).random(count)
        np.testing.assert_array_equal(
            model.ppf(q), 2 * np.searchsorted(below.astype(float), q) - seen
        )
    assert close(model.fisher_information(), oracle.fisher_information(beta, n, field, seen))
    for k in (1, 2, 5, 8, 12):
        assert close(
            model.moment(k), oracle.mean(law, lambda s, k=k: s**k) if field or k % 2 == 0 else 0
        )
        assert close(model.abs_moment(k), oracle.mean(law, lambda s, k=k: abs(s) ** k))


HUGE = [
    (-3.0, 10**15, 0.0),
    (0.01, 10**15 - 1, 0.0),
    (0.5, 10**12, 1e-6),
    (1.0, 10**15, 0.0),
    (1 + 3e-6, 10**12 + 1, 1e-9),
    (1.5, 10**15, 1e-15),
    (1.5, 10**9, 0.2),
]


@pytest.mark.parametrize(("beta", "n", "field"), HUGE)
def test_huge_populations_against_mpmath(beta, n, field):
    model, law = cw.CurieWeiss(beta, n, field), oracle.wide_pmf(beta, n, field)
    log_z = mp.log(mp.fsum(oracle.wide_nodes(beta, n, field).values()))
    square = oracle.mean(law, lambda s: s * s)
    assert close(model.log_partition(), log_z, 1e-14)
    assert close(
        model.fisher_information(), oracle.mean(law, lambda s: (s * s - square) ** 2) / (4 * n * n)
    )
    assert close(model.correlation(2), (square - n) / (n * (n - 1)))
    for k in (2, 8, *([1, 3] if field else [])):
        assert close(model.moment(k), oracle.mean(law, lambda s, k=k: s**k))
    assert close(model.abs_moment(3), oracle.mean(law, lambda s: abs(s) ** 3))

    for s in model.ppf([0.9, 1 - 1e-12]).tolist():
        wanted = {
            "logpmf": oracle.log_weight(beta, n, field, s) - log_z,
            "logsf": oracle.wide_log_sf(beta, n, field, s),
        }
        # What four units in β's last place change: the score of this margin, times that step.
        allowance = abs((s * s - square) / (2 * n) * 4 * ULP * beta)
        for name, want in wanted.items():
            assert close(getattr(model, name)(s), want, 1e-10, allowance)


@pytest.mark.parametrize(("beta", "n", "field"), HUGE)
def test_a_small_survey_of_a_huge_population(beta, n, field):
    law, survey = oracle.wide_pmf(beta, n, field), cw.CurieWeiss(beta, n, field).subset(3)
    square, information = oracle.mean(law, lambda s: s * s), 0
    for margin in (-3, -1, 1, 3):
        joint = {s: p * oracle.hypergeometric(n, s, 3, margin) for s, p in law.items()}
        assert close(survey.pmf(margin), mp.fsum(joint.values()))
        information += (oracle.mean(joint, lambda s: s * s - square) / (2 * n)) ** 2 / mp.fsum(
            joint.values()
        )
    assert close(survey.fisher_information(), information)


@pytest.mark.parametrize(("beta", "seen"), [(0.5, 1000), (1.5, 1000), (0.5, 10**10), (1.5, 10**7)])
def test_large_surveys_of_a_huge_population(beta, seen):
    n = 10**12
    survey, law = cw.CurieWeiss(beta, n).subset(seen), oracle.wide_pmf(beta, n)
    margin = int(survey.ppf(0.8))
    assert close_logs(
        survey.logpmf([margin]),
        [oracle.mean(law, lambda s: oracle.hypergeometric(n, s, seen, margin))],
    )
    assert close(
        survey.moment(2),
        seen + seen * (seen - 1) * oracle.mean(law, lambda s: s * s - n) / (n * (n - 1)),
    )


@pytest.mark.parametrize("n", [1, 2, 7, 10**15])
def test_infinite_beta_gives_the_limit_laws(n):
    tied, united = cw.CurieWeiss(-np.inf, n), cw.CurieWeiss(np.inf, n)
    assert (tied.moment(2), united.moment(2)) == (n % 2, float(n) ** 2)
    assert (tied.fisher_information(), united.fisher_information()) == (0, 0)
    assert tied.pmf(n % 2) == pytest.approx(0.5 if n % 2 else 1)
    assert united.pmf([-n, n, n + 2]) == pytest.approx([0.5, 0.5, 0])
    assert united.cdf(0) == pytest.approx(0.5)
    assert (tied.ppf(0.0), tied.ppf(1.0), united.ppf(0.5), united.ppf(0.6)) == (
        -(n % 2),
        n % 2,
        -n,
        n,
    )
    assert cw.CurieWeiss(np.inf, n, 0.7 / n).moment(1) == pytest.approx(n * math.tanh(0.7))


def test_a_subset_at_infinite_beta():
    np.testing.assert_allclose(
        cw.CurieWeiss(-np.inf, 4).subset(2).pmf([-2, 0, 2]), [1 / 6, 4 / 6, 1 / 6]
    )
    np.testing.assert_allclose(
        cw.CurieWeiss(-np.inf, 3).subset(2).pmf([-2, 0, 2]), [1 / 6, 4 / 6, 1 / 6]
    )
    np.testing.assert_allclose(cw.CurieWeiss(np.inf, 9).subset(2).pmf([-2, 0, 2]), [0.5, 0, 0.5])


@pytest.mark.parametrize("beta", [1 + 1e-12, 1 + 1e-6, 1.01, 1.5, 4.0, 17.0])
def test_magnetization(beta):
    root = mp.findroot(
        lambda y: y / mp.tanh(y) - beta, (mp.mpf(1e-9), mp.mpf(20)), solver="anderson"
    )
    assert close(cw.magnetization(beta), mp.tanh(root), 1e-15)
    m = float(mp.tanh(root))
    assert close(cw.inverse_magnetization(m), mp.atanh(m) / m, 1e-15)


def test_magnetization_at_its_ends():
    assert cw.magnetization([-np.inf, 1.0, 50.0, np.inf]).tolist() == [0, 0, 1, 1]
    assert cw.inverse_magnetization([0.0, 1.0]).tolist() == [1, np.inf]


def test_the_critical_point_at_every_size():
    """Where β(N + 1)/N is 1 but for rounding, the peak is flat and its search can go astray."""
    rng = np.random.default_rng(0)
    n = np.rint(10 ** rng.uniform(10, 15, 20_000))
    beta = 1 - rng.integers(2, size=n.size) / n + rng.integers(-3, 9, n.size) * 2.0**-53
    m2, m4, m6, m8 = (12 ** (k / 4) * mp.gamma((k + 1) / 4) / mp.gamma(0.25) for k in (2, 4, 6, 8))
    tilt, sextic = float(m4 - m2 * m2) / 2, float(m8 - m6 * m2) / 30
    expansion = float(m2) + tilt * (beta - 1) * n**0.5 + (tilt - sextic) / n**0.5
    error = cw.CurieWeiss(beta, n).moment(2) / n**1.5 / expansion - 1
    assert (abs(error) < 1e-12 + 5 / n).all()


@pytest.mark.parametrize(
    ("beta", "n", "field"),
    [
        (-2564231230303842.0, 455753091234719, -219626782930352.6),
        (-3e14, 10**15, 1.1e14),
        (-2e13, 10**15 - 1, -7e12),
        (-1e9, 10**9, 1e9 + 8),  # a few votes from unanimity
        (-1e12, 100, 3e10),  # two margins are almost tied
        (-1e12 / 3, 101, 2e12 / 303),
    ],
)
def test_a_field_that_cancels_a_strongly_negative_beta(beta, n, field):
    """The results are those of one β: here that at which β/N is a float."""
    model, exact_beta = cw.CurieWeiss(beta, n, field), mp.mpf(beta / n) * n
    mode = int(model.ppf(0.5))
    margins = range(max(mode - 120, -n), min(mode + 120, n) + 1, 2)
    log_weights = [oracle.log_weight(exact_beta, n, field, s) for s in margins]
    weights = [mp.exp(log_weight - max(log_weights)) for log_weight in log_weights]
    law = {s: weight / mp.fsum(weights) for s, weight in zip(margins, weights, strict=True)}
    assert close_logs(model.logpmf(list(law)), law.values())
    assert close_logs(np.array([model.logpmf(s) for s in law]), law.values())
    mean = oracle.mean(law, lambda s: s)
    assert close(model.var(), oracle.mean(law, lambda s: (s - mean) ** 2))
    assert close_logs(model.subset(1).logpmf([-1, 1]), [(1 - mean / n) / 2, (1 + mean / n) / 2])
    all_but_one = [
        law[s - 1] * (n - s + 1) / (2 * n) + law[s + 1] * (n + s + 1) / (2 * n)
        for s in (mode - 1, mode + 1)
    ]
    assert close_logs(model.subset(n - 1).logpmf([mode - 1, mode + 1]), all_but_one)
