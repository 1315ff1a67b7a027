"""The quick routes for long arrays, against exact sums: small groups, tables and single draws."""

import mpmath as mp
import numpy as np
import oracle
import pytest
from goodness import LEVEL, margin_pvalue
from scipy import stats
from scipy.special import logsumexp

import cwfast as cw

pytestmark = pytest.mark.bounds

BETAS = [-np.inf, -900.0, -30.0, -2.0, -1e-9, 0.0, 1e-4, 0.7, 1.0, 1.6, 30.0, 900.0]
FIELDS = [0.0, 1e-13, -0.02, 1.5, -40.0]


def exact(values, rel=1e-12):
    return pytest.approx(np.array(values, float), rel=rel, abs=1e-290)


def exact_logs(chances):
    return pytest.approx(np.array([mp.log(p) for p in chances], float), rel=1e-10, abs=1e-13)


@pytest.mark.parametrize("n", [1, 2, 7, 30])
def test_many_small_groups(n):
    beta, field = (each.ravel() for each in np.meshgrid(BETAS[1:], FIELDS))
    model, laws = cw.CurieWeiss(beta, n, field), list(map(oracle.pmf, beta, [n] * beta.size, field))

    def means(function, is_odd=False):
        pairs = zip(laws, field, strict=True)
        return [oracle.mean(law, function) if h or not is_odd else 0 for law, h in pairs]

    def variances(function):
        pairs = zip(laws, means(function), strict=True)
        return [oracle.mean(law, lambda s, m=m: (function(s) - m) ** 2) for law, m in pairs]

    sums = [mp.fsum(oracle.weights(b, n, h).values()) for b, h in zip(beta, field, strict=True)]
    assert model.log_partition() == exact([mp.log(z) for z in sums], 1e-14)
    for k in (1, 3, 8):
        assert model.moment(k) == exact(means(lambda s, k=k: s**k, k % 2))
        assert model.abs_moment(k) == exact(means(lambda s, k=k: abs(s) ** k))
    known = (abs(beta) < 100) & (abs(field) < 10)  # the others need more digits than the oracle's
    assert model.var()[known] == exact(np.array(variances(lambda s: s))[known])
    if n > 1:
        information = np.array(variances(lambda s: s * s / (2 * n)))
        assert model.fisher_information()[known] == exact(information[known])
        pairs = np.array(means(lambda s: (s * s - n) / (n * (n - 1))))
        assert model.correlation()[beta != 0] == exact(pairs[beta != 0])
    entropies = np.array([-mp.fsum(p * mp.log(p) for p in law.values()) for law in laws])
    assert model.entropy()[known] == exact(entropies[known])
    for s in (-n - 1, -n, 0, 0.5, n - 2, n):
        assert model.logpmf(s) == exact_logs(law.get(s, 0) for law in laws)
        assert model.logcdf(s) == exact_logs(means(lambda x, s=s: x <= s))
        assert model.logsf(s) == exact_logs(means(lambda x, s=s: x > s))


@pytest.mark.parametrize(("n", "margins"), [(2, [0, 2]), (7, [-7, -7, 1]), (30, [30, 4, -8, 0])])
def test_a_small_likelihood_at_many_points(n, margins):
    beta, field = (each.ravel() for each in np.meshgrid(BETAS[1:], FIELDS))
    likelihood = cw.Likelihood(cw.Sample.from_margins(margins, n))
    found = (ask(beta, field) for ask in (likelihood.log, likelihood.score, likelihood.information))
    for b, h, value, score, information in zip(beta, field, *found, strict=True):
        law = oracle.pmf(b, n, h)
        statistics = np.array([[mp.mpf(s) ** 2 / (2 * n), s] for s in law])
        changes = statistics - np.array(list(law.values())) @ statistics
        assert value == pytest.approx(float(sum(mp.log(law[s]) for s in margins)), 1e-12, 1e-12)
        expected = sum(changes[list(law).index(s)] for s in margins).astype(float)
        assert score == pytest.approx(expected, rel=1e-12, abs=1e-13 * n)
        expected = (len(margins) * (changes.T * list(law.values())) @ changes).astype(float)
        sizes = np.sqrt(expected.diagonal()) + 1e-30  # the oracle has no more digits
        assert (abs(information - expected) <= 1e-12 * np.outer(sizes, sizes)).all()


def test_the_largest_small_groups_and_infinite_couplings():
    beta, field = np.tile(BETAS, 3), np.repeat([0.0, 1e-3, -0.4], len(BETAS))
    many = cw.CurieWeiss(beta, 399, field)
    for i in (0, 3, 8, 9, 12, 19, 21, 31, 32):
        law = oracle.pmf(max(beta[i], -1e6), 399, field[i])
        assert many.moment(2)[i] == exact(oracle.mean(law, lambda s: s * s))
        assert many.sf(-1)[i] == exact(oracle.mean(law, lambda s: s > -1))


@pytest.mark.parametrize(
    ("beta", "n", "field", "seen"),
    [(0.5, 900, 0.0, 900), (1.6, 1500, -0.2, 1500), (1.2, 160, 0.01, 90), (-3.0, 130, 0.3, 128)],
)
def test_tables_of_one_law(beta, n, field, seen):
    model, law = cw.CurieWeiss(beta, n, field, observed=seen), oracle.pmf(beta, n, field, seen)
    margins = np.array(sorted(law))
    chances = np.array([law[s] for s in margins.tolist()])
    below, above = chances.cumsum(), np.append(chances[:0:-1].cumsum()[::-1], 0)
    for points in (margins, margins + 0.0):
        assert model.logpmf(points) == exact_logs(chances)
        assert model.logcdf(points) == exact_logs(below)
        assert model.logsf(points + 1) == exact_logs(above)
        assert model.sf(points[5:-9]) == exact(above[5:-9], 1e-10)
    many = np.tile([-np.inf, -1e300, 0.5, seen - 1, seen + 2, 2.0**63, np.inf], 10**4)
    assert not model.pmf(many).any()
    assert not model.pmf(np.tile([-(2**63), seen - 1, 2**63 - 1], 10**4)).any()
    assert model.cdf(many)[[0, 1, 4, 5, 6]].tolist() == [0, 0, 1, 1, 1]
    q = np.concatenate([np.random.default_rng(1).random(300), [1e-200, 1e-9, 1 - 1e-9]])
    assert (model.ppf(q) == margins[(below < q[:, np.newaxis]).sum(axis=1)]).all()
    assert (model.isf(q) == margins[(above > q[:, np.newaxis]).sum(axis=1)]).all()
    nested = cw.CurieWeiss([[beta]], n, field, observed=seen)
    assert nested.isf(np.tile([0, 1], 50))[0, :2].tolist() == [seen, -seen]


@pytest.mark.parametrize(
    ("beta", "n", "field", "seen"),
    [
        (0.5, 10**12, 0.0, 1000),
        (1.5, 10**12, 1e-12, 10**9),
        (1.0, 10**6, 0.0, 10**4),
        (1.02, 10**4, -1e-4, 5000),
        (-5.0, 10**9, 0.7, 10**8),
        (4.0, 10**5, 0.0, 99_990),
    ],
)
def test_a_subsets_table_is_its_single_margins(beta, n, field, seen):
    """Single margins have sums of their own, which are tested against the oracle elsewhere."""
    model = cw.CurieWeiss(beta, n, field, observed=seen)
    margins = model.ppf(0.7) + 2 * np.arange(-1500, 1500)
    singly = cw.CurieWeiss([beta] * 2, n, field, observed=seen).logpmf(margins[:, np.newaxis])
    assert model.logpmf(margins) == pytest.approx(singly[:, 0], rel=1e-11, abs=1e-12)
    assert (model.logpmf(margins, workers=1) == model.logpmf(margins, workers=3)).all()


@pytest.mark.parametrize(("n", "copies"), [(9, 1), (2500, 1), (9, 40), (390, 10)])
def test_tables_of_a_mixture(n, copies):
    beta, field, chances = np.array(
        [[-4, 0.3, 1.0, 2.5], [0.0, -0.6, 0.001, 0.2], [0.1, 0.2, 0.3, 0.4]]
    )
    beta, field, chances = np.tile([beta, field, chances / copies], copies)
    model, margins = cw.Mixture(cw.CurieWeiss(beta, n, field), chances), np.arange(-n, n + 1, 2)
    levels = stats.binom.logpmf(np.arange(n + 1), n, 0.5)
    levels = levels + np.outer(beta, margins**2 / (2 * n)) + np.outer(field, margins)
    levels = logsumexp((levels.T - logsumexp(levels, axis=1)), b=chances, axis=1)
    for part in (slice(None), slice(n // 2 + 2, None), slice(1, n // 3)):
        points = np.tile(margins[part], 1 + 5000 // n)
        found = [call(points)[: margins[part].size] for call in (model.logpmf, model.logcdf)]
        assert found[0] == pytest.approx(levels[part], rel=1e-10, abs=1e-10)
        assert found[1] == pytest.approx(
            np.logaddexp.accumulate(levels)[part], rel=1e-10, abs=1e-10
        )
    q = np.array([1e-6, 0.3, 0.9])
    assert (model.ppf(q) == margins[np.exp(levels).cumsum().searchsorted(q)]).all()


@pytest.mark.slow
@pytest.mark.parametrize(("beta", "spread"), [(0.6, 0.3), (-0.5, 0.004), (1.0, 0.01), (1.4, 0.1)])
def test_a_random_fields_table_is_its_single_margins(beta, spread):
    margins = np.arange(-6000, 6001, 2)
    singly = cw.RandomField([beta] * 2, 6000, 0.1, spread).logpmf(margins[::7, np.newaxis])[:, 0]
    table = cw.RandomField(beta, 6000, 0.1, spread).logpmf(margins)
    assert table[::7] == pytest.approx(singly, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(
    ("beta", "n", "field"), [(1.2, 10, -0.1), (0.0, 7, 0.0), (5.0, 301, 0.002), (1.1, 10**6, -1e-5)]
)
def test_one_draw_from_each_of_many_groups(beta, n, field):
    many = cw.CurieWeiss([beta, -1.0] * 20_000, n, field)
    margins = many.sample_margins(2, rng=1)
    assert (margins == many.sample_margins(2, rng=1, workers=1)).all()
    for first, coupling in enumerate((beta, -1.0)):
        assert margin_pvalue(cw.CurieWeiss(coupling, n, field), margins[:, first::2]) > LEVEL


def test_magnetizations_in_many_fields():
    beta, field = (each.ravel() for each in np.meshgrid(BETAS[1:], [1e-13, 0.02, 1.5, 40.0]))
    for m, b, h in zip(cw.magnetization(beta, -field), beta, field, strict=True):
        root = mp.findroot(lambda x, b=b, h=h: mp.tanh(b * x + h) - x, -m)
        assert root > 0
        assert -m == exact(root, 1e-14)


@pytest.mark.parametrize("voters", [1, 7, 8, 9, 1921, 4001])
def test_votes_are_counted_at_any_width_and_alignment(voters):
    table = np.random.default_rng(1).choice(np.int8([-1, 1]), (20, voters))
    groups = np.arange(voters) // 3 % 2
    for votes in (table, table[1:], table[:, ::-1], np.asfortranarray(table), table > 0):
        signs = np.where(votes > 0, 1, -1)
        expected = [signs[:, groups == g].sum(axis=1) for g in np.unique(groups)]
        assert (expected == cw.Sample.from_votes(votes, groups=groups).margins.T).all()
        assert (cw.Sample.from_votes(votes).margins == signs.sum(axis=1)).all()
    for wrong in (2, -2, 3, 127, -127, -128):
        for place in ((0, 0), (7, voters // 2), (-1, -1)):
            votes = table.copy()
            votes[place] = wrong
            with pytest.raises(ValueError, match=str(wrong)):
                cw.Sample.from_votes(votes)


@pytest.mark.parametrize(
    ("beta", "n", "seen"), [(-9852.0, 84, 83), (-1242.5, 1333, 1333), (2000.0, 9, 5)]
)
def test_quantiles_of_steep_laws(beta, n, seen):
    law, q = oracle.pmf(beta, n, -3.0, seen), np.array([1e-100, 0.1, 0.6, 0.875])
    margins = np.array(sorted(law))
    below = np.cumsum([law[s] for s in margins.tolist()])
    above = np.append(np.cumsum([law[s] for s in margins[:0:-1].tolist()])[::-1], 0)
    model = cw.CurieWeiss(beta, n, -3.0, observed=seen)
    assert (model.ppf(q) == margins[(below < q[:, np.newaxis]).sum(axis=1)]).all()
    assert (model.isf(q) == margins[(above > q[:, np.newaxis]).sum(axis=1)]).all()


def test_a_random_fields_quantiles_invert_its_single_tails():
    law, margins = cw.RandomField(0.6, 5000, 0.1, 0.3), np.arange(-3000, 4000, 600)
    assert (law.ppf([law.cdf(s) for s in margins]) == margins).all()
    assert (law.isf([law.sf(s) for s in margins]) == margins).all()
