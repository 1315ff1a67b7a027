"""The law as a distribution: its summaries, means of functions, conditioning and typed draws."""

import dataclasses

import mpmath as mp
import numpy as np
import oracle
import pytest
from scipy import stats

import cwfast as cw
from cwfast.models.interface import MarginLaw

pytestmark = pytest.mark.bounds

LAWS = [
    (0.5, 1, 0.3, 1),
    (0.5, 12, 0.0, 12),
    (1.5, 301, -0.004, 301),
    (1.0, 2000, 0.01, 2000),
    (3.0, 400, 0.1, 400),
    (-30.0, 10, 0.2, 10),
    (0.2, 50, 25.0, 50),
    (1.4, 200, 0.003, 60),
    (-2.0, 41, -0.5, 7),
]


@dataclasses.dataclass(frozen=True, eq=False)
class Plain(MarginLaw):
    """A law with only the methods that the interface demands."""

    law: cw.CurieWeiss
    population = property(lambda self: self.law.population)
    observed = property(lambda self: self.law.observed)
    shape = property(lambda self: self.law.shape)
    is_symmetric = property(lambda self: self.law.is_symmetric)
    _log_pmf = property(lambda self: self.law._log_pmf)
    _log_tail = property(lambda self: self.law._log_tail)
    moment = property(lambda self: self.law.moment)
    abs_moment = subset = _draw = None

    def element(self, index):
        return Plain(self.law.element(index))


def close(value, rel=1e-12):
    return pytest.approx(float(value), rel=rel, abs=0)


@pytest.mark.parametrize("wrap", [lambda law: law, Plain], ids=["CurieWeiss", "Plain"])
@pytest.mark.parametrize(("beta", "n", "field", "seen"), LAWS)
def test_summaries_against_the_lattice(beta, n, field, seen, wrap):
    law, exact = (
        wrap(cw.CurieWeiss(beta, n, field, observed=seen)),
        oracle.pmf(beta, n, field, seen),
    )
    mean = oracle.mean(exact, lambda s: s) if field else 0
    variance = oracle.mean(exact, lambda s: (s - mean) ** 2)
    assert law.mean() == close(mean)
    assert law.var() == close(variance)
    assert law.std() == close(mp.sqrt(variance))
    assert law.entropy() == close(-mp.fsum(p * mp.log(p) for p in exact.values()))
    assert law.support() == (-seen, seen)
    assert law.expect(lambda s: s % 3) == close(oracle.mean(exact, lambda s: s % 3))
    margins = np.array(list(exact))
    above = np.array(
        [float(mp.fsum(exact[t] for t in exact if t > s)) for s in margins[::7].tolist()]
    )
    distinct = (above > 1e-300) & (above < 1) & (law.pmf(margins[::7]) > 1e-9 * above)
    np.testing.assert_array_equal(law.isf(above[distinct]), margins[::7][distinct])
    np.testing.assert_array_equal(law.isf([0, 1]), [seen, -seen])
    np.testing.assert_array_equal(law.ppf([0, 1]), [-seen, seen])


@pytest.mark.parametrize(
    ("beta", "n", "field"), [(0.5, 10**15, 0.3), (1.5, 10**15, -1e-15), (1.0, 10**12, 1e-9)]
)
def test_summaries_of_a_huge_group(beta, n, field):
    law, exact = cw.CurieWeiss(beta, n, field), oracle.wide_pmf(beta, n, field)
    mean = oracle.mean(exact, lambda s: s)
    variance = oracle.mean(exact, lambda s: (s - mean) ** 2)
    log_z = mp.log(mp.fsum(oracle.wide_nodes(beta, n, field).values()))
    entropy = log_z - oracle.mean(exact, lambda s: oracle.log_weight(beta, n, field, s))
    for model in (law, Plain(law)):
        assert model.var() == close(variance)
        assert model.entropy() == close(entropy)
    assert law.expect(abs, smooth=True) == close(oracle.mean(exact, abs))
    shortfall = 1 - oracle.mean(exact, lambda s: (s / n) ** 2)
    for seen in (1000, n // 2):  # a hypergeometric draw from the whole group
        part = (mp.mpf(seen) / n) ** 2 * variance + mp.mpf(seen) * (n - seen) / (n - 1) * shortfall
        assert law.subset(seen).var() == close(part)


def test_nearly_unanimous_voters():
    law = cw.CurieWeiss(0.0, 10**15, 17.0)
    assert law.var() == close(1e15 / np.cosh(17.0) ** 2)
    assert law.entropy() == close(stats.poisson(1e15 / (1 + np.exp(34.0))).entropy())


def test_the_limit_laws_and_shapes():
    law = cw.CurieWeiss([[np.inf], [-np.inf]], [4, 5], 0.1)
    tilt = np.tanh([[0.4, 0.5], [0.0, 0.1]])
    np.testing.assert_allclose(law.var(), [[16, 25], [0, 1]] * (1 - tilt**2), atol=1e-15)
    entropy = stats.bernoulli((1 + tilt) / 2).entropy() * [[1, 1], [0, 1]]
    np.testing.assert_allclose(law.entropy(), entropy, atol=1e-15)
    np.testing.assert_allclose(law.expect(lambda s: s), [[4, 5], [0, 1]] * tilt, atol=1e-15)
    assert law.support()[1].tolist() == [[4, 5], [0, 1]]
    assert law.subset(3).support()[1].tolist() == [[3, 3], [1, 3]]
    assert law.isf([[[0.01]], [[0.99]]]).tolist() == [[[4, 5], [0, 1]], [[-4, -5], [0, -1]]]


def test_expect_reaches_far_tails_and_unlikely_wells():
    law = cw.CurieWeiss(1.5, 10**8, 1e-6)
    assert law.expect(lambda s: s < 0) == close(law.cdf(-1), 1e-10)
    assert law.cdf(-1) < 1e-70
    fair = cw.CurieWeiss(0.0, 10**14)
    assert fair.expect(lambda s: np.exp(1e-6 * s), smooth=True) == close(mp.cosh(1e-6) ** 10**14)
    assert fair.expect(lambda s: s > 12345678, smooth=True) == close(fair.sf(12345678))
    with pytest.raises(ValueError, match=r"10,000,000 margins.*smooth=True"):
        fair.expect(abs)


def test_given_is_the_conditional_law():
    votes, chance = oracle.configurations(1.3, 9, -0.2)
    chance = chance * (votes[:, :4].sum(axis=1) == 2)
    model = cw.CurieWeiss(1.3, 9, -0.2)
    for law, last in ((model, 9), (model.subset(7), 7)):
        want = np.bincount((votes[:, 4:last] > 0).sum(axis=1), chance) / chance.sum()
        found = law.given(4, 2).pmf(np.arange(4 - last, last - 3, 2))
        np.testing.assert_allclose(found, want, rtol=1e-13)
    assert model.given(0, 0) == model
    assert model.given([2, 3], [[0, 1], [2, 3]]).shape == (2, 2)


def test_a_type_or_a_place_never_changes_the_draws():
    model = cw.CurieWeiss([0.5, 1.5], [100, 127])
    want = model.sample_margins(40_000, rng=1)
    for dtype in (float, np.float32, np.int8, "int64", ">f8"):
        found = model.sample_margins(40_000, rng=1, dtype=dtype)
        assert found.dtype == dtype
        np.testing.assert_array_equal(found, want)
    for out in (np.empty_like(want), np.empty(want.shape), np.empty((2, 40_000)).T):
        assert model.sample_margins(40_000, rng=1, out=out) is out
        np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.given(200, 0), "some of the 200 votes unseen, got 200"),
        (lambda m: m.given(5, 2), "5 votes cannot have margin=2"),
        (lambda m: m.given(5, 7), "5 votes cannot have margin=7"),
        (lambda m: m.given(5, np.nan), "margin .* nan"),
        (lambda m: m.given([1, 3], [1, 1, 1]), r"observed \(2,\), margin \(3,\)"),
        (lambda m: cw.CurieWeiss(np.inf, 5).given(1, 1), "finite beta, got inf"),
        (lambda m: m.isf(-0.1), "q .* -0.1"),
        (lambda m: m.expect(3), "function .* 3"),
        (lambda m: m.expect(lambda s: s[1:]), "a value for each margin"),
        (lambda m: m.sample_margins(3, dtype=np.int8), "int8 .* 127, .* 200"),
        (lambda m: m.sample_margins(3, dtype=np.uint64), "signed .* uint64"),
        (lambda m: m.sample_margins(3, dtype="votes"), "dtype .* 'votes'"),
        (lambda m: m.sample_margins(3, out=np.empty(4)), r"out .* \(3,\), got \(4,\)"),
        (lambda m: m.sample_margins(3, out=[0, 0, 0]), "out .* list"),
        (lambda m: m.sample_margins(3, out=np.broadcast_to(0, 3)), "read-only"),
        (lambda m: m.sample_margins(3, out=np.empty(3), dtype=int), "out has dtype float64"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(cw.CurieWeiss(0.5, 200))
