"""Exact times of the chains, against linear algebra in high precision and against the sampler."""

import mpmath as mp
import numpy as np
import pytest
from scipy import linalg

import cwfast as cw
from cwfast import theory

pytestmark = pytest.mark.bounds

RULES = ["metropolis", "glauber"]
CASES = [
    (0.0, 1, 0),
    (0.5, 9, 0),
    (1.0, 20, 0),
    (2.5, 24, 0),
    (1.8, 21, 0.2),
    (-400, 10, 1),
    (30, 16, 0),
    (150, 5, -2),
]


def rates(beta, n, field, rule):
    """Return the chances to gain and to lose a yes vote, at each number of them."""

    def chance(s, step):
        gain = mp.exp(mp.mpf(beta) * ((s + step) ** 2 - s * s) / (2 * n) + mp.mpf(field) * step)
        return min(gain, 1) if rule == "metropolis" else gain / (1 + gain)

    margins = range(-n, n + 1, 2)
    return (
        [mp.mpf(n - step * s // 2) / (2 * n) * chance(s, step) for s in margins] for step in (2, -2)
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("beta", "n", "field"), CASES)
def test_against_dense_linear_algebra(beta, n, field, rule):
    model = cw.CurieWeiss(beta, n, field)
    with mp.workdps(1000 if abs(beta) > 100 else 160):
        (up, down), generator, symmetric = (
            rates(beta, n, field, rule),
            mp.zeros(n + 1),
            mp.zeros(n + 1),
        )
        for k in range(n + 1):
            generator[k, k] = symmetric[k, k] = up[k] + down[k]
        for k in range(n):
            generator[k, k + 1], generator[k + 1, k] = -up[k], -down[k + 1]
            symmetric[k, k + 1] = symmetric[k + 1, k] = -mp.sqrt(up[k] * down[k + 1])
        gap = sorted(mp.eigsy(symmetric, eigvals_only=True))[1]
        assert theory.relaxation_time(model, rule, log=True) == pytest.approx(
            float(-mp.log(gap)), abs=1e-9
        )
        for target in {0, n // 2, n}:
            stopped, ones = generator.copy(), mp.ones(n + 1, 1)
            stopped[target, :], stopped[target, target], ones[target] = 0, 1, 0
            want = [
                float(mp.log(time)) if k != target else -np.inf
                for k, time in enumerate(mp.lu_solve(stopped, ones))
            ]
            found = theory.hitting_time(
                model, np.arange(-n, n + 1, 2), 2 * target - n, rule, log=True
            )
            np.testing.assert_allclose(found, want, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("beta", "field"), [(0.5, 0), (1, 0), (1.02, 0), (1.5, 0.2075), (-2, 0.5)])
def test_the_gap_of_a_long_chain(beta, field):
    up, down = (np.array(each, float) for each in rates(beta, 3000, field, "metropolis"))
    (gap,) = linalg.eigvalsh_tridiagonal(up + down, np.sqrt(up[:-1] * down[1:]), "i", (1, 1))
    assert theory.relaxation_time(cw.CurieWeiss(beta, 3000, field)) == pytest.approx(
        1 / gap, rel=1e-8
    )


@pytest.mark.slow
def test_ten_million_voters():
    n = 10**7
    free = cw.CurieWeiss(0.0, n, 0.3)  # each voter relaxes alone
    assert theory.relaxation_time(free, "glauber") == pytest.approx(n, rel=1e-8)
    # Far apart, two wells swap at the rate at which either is left for the other.
    model = cw.CurieWeiss(1.0055, n)
    well = int(model.ppf(0.75))
    assert 1e100 < (crossing := theory.hitting_time(model, well, -well)) < 1e110
    assert theory.relaxation_time(model) == pytest.approx(crossing / 2, rel=1e-8)
    # The same from the law: the mass beyond each step over the flow on it. The rest adds 1e-13.
    s = np.arange(0, 320_001, 2)
    flow = model.logpmf(s) + np.log((n - s) / (2 * n))
    assert theory.hitting_time(model, well, 0) == pytest.approx(
        np.exp(model.logsf(s) - flow).sum(), rel=1e-8
    )
    with pytest.raises(OverflowError, match="log=True"):
        theory.hitting_time(cw.CurieWeiss(1.5, 10**5), 10**5, 0)


@pytest.mark.parametrize("rule", RULES)
def test_the_sampler_takes_that_long(rule):
    model = cw.CurieWeiss([1.5, 0.5, 2.0], [30, 200, 31], [0, 0.01, -0.1])
    start, target = [30, -40, 21], [0, 20, -1]
    chain = cw.metropolis(
        model, 10**5, chains=4000, start=start, until=target, plain=True, rule=rule, rng=1
    )
    assert chain.arrived.all()
    assert (chain.margins == target).all()
    want = theory.hitting_time(model, start, target, rule)
    np.testing.assert_allclose(chain.hitting_times.mean(axis=0), want, rtol=4 / 4000**0.5)


def test_a_chain_stops_where_its_path_first_arrives():
    options = {"chains": 70, "steps": 1, "start": 50, "plain": True, "rng": 2}
    model = cw.CurieWeiss(1.5, 50)
    paths = cw.metropolis(model, 70_000, **options).margins
    chain = cw.metropolis(model, 70_000, until=0, **options, workers=1)
    want = np.where((paths == 0).any(axis=1), (paths == 0).argmax(axis=1) + 1, np.inf)
    assert 0 < np.isinf(want).sum() < 60
    assert chain.hitting_times.tolist() == want.tolist()
    assert chain.margins[:, 0].tolist() == np.where(chain.arrived, 0, paths[:, -1]).tolist()
    assert cw.metropolis(model, 70_000, until=0, **options, workers=2) == chain
    assert cw.metropolis(model, 9, until=50, **options).hitting_times.tolist() == [0] * 70


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: theory.hitting_time(m, 3, 0), "start has the margin 3"),
        (lambda m: theory.hitting_time(m, 0, 12), "target has the margin 12"),
        (lambda m: theory.hitting_time(m.subset(4), 0, 2), "not a subset"),
        (lambda m: theory.relaxation_time(m, "wolff"), "rule .* 'wolff'"),
        (lambda m: theory.relaxation_time(cw.CurieWeiss(1, 10**8)), "at most 1e7 voters"),
        (lambda m: cw.metropolis(m, 9, until=0), "plain=True"),
        (lambda m: cw.metropolis(m, 9, until=1, plain=True), "until has the margin 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(cw.CurieWeiss(1.2, 10))
