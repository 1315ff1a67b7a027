"""Interacting groups against their whole lattice, and against two identities at any N."""

import dataclasses
import pickle

import goodness
import joint_oracle
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import cwfast as cw

pytestmark = pytest.mark.bounds

TRIANGLE = np.ones((3, 3)) - np.eye(3)
FOUR = np.array(
    [[0.6, 0.3, -0.2, 0.1], [0.3, 0.4, 0.25, -0.3], [-0.2, 0.25, 0.9, 0.15], [0.1, -0.3, 0.15, 0.2]]
)
MODELS = {
    "weak": ([[0.5, 0.2], [0.2, 0.3]], [40, 61], 0.0),
    "critical": ([[0.6, 0.4], [0.4, 0.6]], [300, 200], 0.0),
    "strong, with fields": ([[1.2, 0.7], [0.7, 0.9]], [150, 90], [0.02, -0.03]),
    "negative": ([[-2.0, -1.5], [-1.5, 0.8]], [30, 21], [0.4, 0.0]),
    "four wells": ([[2.0, 0.01], [0.01, 1.7]], [100, 120], [0.003, 0.0]),
    "six wells": (1.2 * np.eye(3) - 0.5 * TRIANGLE, [20, 20, 21], 0.0),
    "one factor": (
        np.diag([0.1, 0.5, -1]) + np.outer([1, -0.5, 0.7], [1, -0.5, 0.7]),
        [9, 1, 30],
        0.1,
    ),
    "blocks": ([[0.5, 0, 0.6], [0, 1.4, 0], [0.6, 0, 0.2]], [10, 12, 7], [0.2, -0.1, 0.0]),
    "four groups": (FOUR, [3, 4, 2, 5], [0.1, 0, -0.2, 0]),
    "one group": ([[1.3]], [25], 0.05),
}


def cases(*left_out):
    slow = {"four groups": pytest.mark.slow}
    return [pytest.param(name, marks=slow.get(name, ())) for name in MODELS if name not in left_out]


def critical(coupling):
    return np.asarray(coupling) / np.linalg.eigvalsh(coupling)[-1]


def one_group_in_parts(beta, sizes, field=0.0):
    sizes = np.array(sizes, float)
    coupling = beta * np.sqrt(np.outer(sizes, sizes)) / sizes.sum()
    return cw.CoupledGroups(coupling, sizes, field), cw.CurieWeiss(beta, sizes.sum(), field)


def assert_close(found, want, scale=None):
    np.testing.assert_allclose(
        found, want, rtol=1e-10, atol=0 if scale is None else 1e-12 * scale, equal_nan=False
    )


def assert_logs_close(found, want):
    np.testing.assert_allclose(found, want, rtol=1e-11, atol=1e-10)


def assert_is(model, table):
    scale = table.cov().max()
    assert_close(model.log_partition(), table.log_partition)
    assert_close(model.mean(), table.mean(), scale**0.5)
    assert_close(model.cov(), np.atleast_2d(table.cov()), scale)
    some = slice(None, None, len(table.margins) // 200 + 1)
    assert_logs_close(model.logpmf(table.margins[some]), table.log_pmf[some])


@pytest.mark.parametrize("name", cases())
def test_the_law_against_the_lattice(name):
    model, table = cw.CoupledGroups(*MODELS[name]), joint_oracle.coupled(*MODELS[name])
    assert_is(model, table)
    assert_close(model.abs_moment(1), table.pmf @ abs(table.margins))
    assert_close(model.moment(12), table.pmf @ table.margins**12)
    law, (margins, levels) = model.group(-1), table.group(-1)
    assert_logs_close(law.logpmf(margins), levels)
    assert_logs_close(law.logcdf(margins), np.logaddexp.accumulate(levels))
    assert_logs_close(law.logsf(margins[-4]), logsumexp(levels[-3:]))
    assert_close(law.entropy(), -np.exp(levels) @ levels)
    assert law.ppf(0.3) == margins[np.exp(levels).cumsum().searchsorted(0.3)]


@pytest.mark.parametrize("name", ["strong, with fields", "six wells", "blocks"])
def test_subsets_against_the_lattice(name):
    model, table = cw.CoupledGroups(*MODELS[name]), joint_oracle.coupled(*MODELS[name])
    seen = np.append(model.population[:-1] * 2 // 3, model.population[-1])
    assert_is(model.subset(seen), table.subset(seen))
    margins, levels = table.subset(seen).group(0)
    assert_logs_close(model.group(0).subset(seen[0]).logpmf(margins), levels)


@pytest.mark.parametrize(
    ("beta", "field"), [(0.5, 0.0), (0.5, 0.3), (1.0, 0.0), (1.5, 0.0), (1.5, 2e-13), (1.5, -0.1)]
)
def test_one_group_in_parts_is_that_group(beta, field):
    groups, whole = one_group_in_parts(beta, [5e11, 3e11, 2e11], field)
    parts = whole.subset(groups.population)
    # At β = 1, four units in the last place of J move a variance by 1e-9.
    tolerance = 2e-9 if beta == 1 else 1e-10
    assert groups.regime == {0.5: "high", 1.0: "critical", 1.5: "low"}[beta]
    assert groups.log_partition() == pytest.approx(whole.log_partition(), rel=1e-14)
    np.testing.assert_allclose(groups.mean(), parts.mean(), rtol=1e-10)
    np.testing.assert_allclose(groups.var(), parts.var(), rtol=tolerance)
    assert groups.cov().sum() == pytest.approx(whole.var(), rel=tolerance)
    # They move a peak by 1e-9 of its width, and a log probability by that times its slope.
    law, part = groups.group(1), whole.subset(3e11)
    margins = part.ppf([1e-40, 0.01, 0.3, 0.99])
    np.testing.assert_allclose(law.logpmf(margins), part.logpmf(margins), rtol=1e-9)
    np.testing.assert_allclose(law.logcdf(margins), part.logcdf(margins), rtol=1e-9, atol=1e-9)
    assert law.logsf(2.9e11) == pytest.approx(part.logsf(2.9e11), rel=1e-10)
    # Given the whole margin, the parts are hypergeometric: for three votes, nearly a binomial.
    few = groups.subset(1).logpmf([[1, 1, -1], [-1, -1, -1]])
    assert_logs_close(few, whole.subset(3).logpmf([1, -3]) - np.log([3, 1]))


def test_the_joint_probability_of_huge_parts():
    for beta, field in [(0.5, 0.3), (1.5, 0.0), (1.5, 1e-12)]:
        groups, whole = one_group_in_parts(beta, [5e11, 5e11], field)
        for first, second in groups.sample_margins(6, rng=1).tolist():
            split = oracle.hypergeometric(10**12, first + second, 5 * 10**11, first)
            want = whole.logpmf(first + second) + np.log(float(split))
            assert groups.logpmf([first, second]) == pytest.approx(want, rel=1e-10)


@pytest.mark.parametrize("link", [0.0, 1e-40])
def test_a_diagonal_coupling_is_independent_groups(link):
    apart = cw.CurieWeiss([0.5, 1.0, 1.5], [10**12, 10**9, 10**12], [0.2, 0.0, 1e-12])
    groups = cw.CoupledGroups(np.diag(apart.beta) + link * TRIANGLE, apart.population, apart.field)
    margins = apart.sample_margins(5, rng=1)
    assert_close(groups.log_partition(), apart.log_partition().sum())
    assert_close(groups.mean(), apart.mean(), 1.0)
    assert_close(groups.var(), apart.var())
    assert_logs_close(groups.logpmf(margins), apart.logpmf(margins).sum(axis=1))
    assert_close(cw.optimal_weights(groups), cw.optimal_weights(apart))


def test_the_limit_covariance_of_a_hundred_groups():
    loadings = np.random.default_rng(1).normal(0, 0.05, (100, 2))
    groups = cw.CoupledGroups.from_factors(np.linspace(-0.5, 0.5, 100), loadings, 10**15)
    assert_close(groups.cov() / 1e15, np.linalg.inv(np.eye(100) - groups.coupling), 10.0)
    assert_close(pickle.loads(pickle.dumps(groups)).subset(5).var(), 5.0)


def test_a_very_rare_well_sets_the_variance_of_unanimous_groups():
    arguments = [[30.0, 5.0], [5.0, 30.0]], [10, 10], 1.2
    table = joint_oracle.coupled(*arguments)
    shortfall = table.margins - 10
    want = shortfall.T * table.pmf @ shortfall
    assert want.max() < 1e-17
    assert_close(cw.CoupledGroups(*arguments).cov(), want)


def test_a_frozen_state_has_the_covariance_of_its_well():
    coupling, field, sizes = 2 * FOUR[:3, :3], np.array([0.3, 0.2, 0.1]), np.full(3, 1e15)
    m = np.ones(3)
    for _ in range(500):
        m = np.tanh(coupling @ m + field)
    groups = cw.CoupledGroups(coupling, sizes, field)
    assert_close(groups.mean() / sizes, m)
    assert_close(groups.cov() / sizes, np.linalg.inv(np.diag(1 / (1 - m * m)) - coupling))


@pytest.mark.parametrize(
    ("coupling", "directions"),
    [
        (critical(FOUR[:2, :2]), 1),
        pytest.param(critical(FOUR[:3, :3]), 1, marks=pytest.mark.slow),
        (0.75 * np.eye(3) - 0.25 * TRIANGLE, 2),
        pytest.param(critical(FOUR), 1, marks=pytest.mark.slow),
        pytest.param(np.eye(4) - 0.125 * np.ones((4, 4)), 3, marks=pytest.mark.slow),
    ],
)
def test_critical_directions_have_the_quartic_limit(coupling, directions):
    """Along them S/N^(3/4) has the density exp(-Σx⁴/12), up to terms of order N^(-1/2)."""
    axes = np.linalg.eigh(coupling)[1][:, -directions:]
    x = joint_oracle.lattice([80] * directions) / 14 @ axes.T
    want = np.cov(x.T, aweights=np.exp(-(x**4).sum(axis=1) / 12), ddof=0)
    groups = cw.CoupledGroups(coupling, 10**12)
    np.testing.assert_allclose(groups.cov() / 1e18, want, atol=2e-5)
    draws = groups.sample_margins(4000, rng=1, dtype=float) / 1e9
    products = draws[:, :, None] * draws[:, None]
    assert (abs(products.mean(axis=0) - want) < 4.5 * products.std(axis=0) / 4000**0.5).all()


@pytest.mark.slow
def test_long_steps_agree_with_the_full_grid():
    groups = cw.CoupledGroups(critical(FOUR[:3, :3]), 10**8, [1e-6, 0, -3e-6])
    (block,) = groups._blocks
    assert not block.solution.is_fine
    assert_close(groups.cov(), block.fine_mixture(0.0).cov())


@pytest.mark.parametrize("name", cases("critical"))
def test_draws_by_chi_square(name):
    model, table = cw.CoupledGroups(*MODELS[name]), joint_oracle.coupled(*MODELS[name])
    assert joint_oracle.pvalue(table, model.sample_margins(300_000, rng=1)) > goodness.LEVEL


@pytest.mark.parametrize(("beta", "field"), [(0.5, 0.1), (1.0, 0.0), (1.5, 5e-13)])
def test_draws_of_huge_groups_and_the_weights_of_their_wells(beta, field):
    groups, whole = one_group_in_parts(beta, [6e11, 4e11], field)
    draws = groups.sample_margins(100_000, rng=2)
    assert goodness.margin_pvalue(whole, draws.sum(axis=1)) > goodness.LEVEL
    assert goodness.margin_pvalue(whole.subset(4e11), draws[:, 1]) > goodness.LEVEL
    # Given their sum, the parts differ by a hypergeometric draw, which is normal at this size.
    share = draws.sum(axis=1) / 1e12
    gaps = (draws[:, 1] - 4e11 * share) / np.sqrt(2.4e11 * (1 - share**2))
    assert stats.kstest(gaps, "norm").pvalue > goodness.LEVEL


def test_draws_of_votes_and_subsets_and_their_seeds():
    model, table = cw.CoupledGroups(*MODELS["blocks"]), joint_oracle.coupled(*MODELS["blocks"])
    votes = model.sample_votes(50_000, rng=1)
    for seen, draws in (
        ([10, 12, 7], np.add.reduceat(votes, [0, 10, 22], axis=1, dtype=int)),
        ([1, 1, 1], votes[:, [3, 10, 28]].astype(int)),
        ([4, 12, 2], model.subset([4, 12, 2]).sample_margins(50_000, rng=1)),
    ):
        assert joint_oracle.pvalue(table.subset(seen), draws) > goodness.LEVEL
    again = pickle.loads(pickle.dumps(model)).sample_margins(200_000, rng=3, workers=1)
    np.testing.assert_array_equal(model.sample_margins(200_000, rng=3, workers=3), again)
    assert model.sample_margins(0).shape == (0, 3)


@pytest.mark.parametrize("ties", ["coin", "no"])
@pytest.mark.parametrize("name", cases("strong, with fields"))
def test_weights_against_the_lattice(name, ties):
    model = cw.CoupledGroups(*MODELS[name])
    products, target, square = joint_oracle.coupled(*MODELS[name]).council(ties)
    assert_close(cw.optimal_weights(model, ties=ties), np.linalg.solve(products, target))
    comparison = cw.compare_weights(model, ties=ties, draws=100, rng=1)
    assert comparison.unique
    for rule, deficit in zip(*map(comparison.columns.get, ("rule", "deficit")), strict=True):
        w = comparison.weights[rule]
        assert_close(deficit, square - 2 * w @ target + w @ products @ w)
        assert_close(w @ target, w @ products @ w)  # at its best scale


def test_rare_dissent_still_settles_the_weights():
    """With two delegates, agreement gives the sum of the weights and dissent their difference."""
    arguments = [[1.0, 0.6], [0.6, 0.9]], [151, 101]
    table = joint_oracle.coupled(*arguments)
    votes, popular = np.sign(table.margins), table.margins.sum(axis=1)
    agree = votes[:, 0] == votes[:, 1]
    assert 1e-15 < table.pmf[~agree].sum() < 1e-9
    total, gap = (np.average(popular * votes[:, 0], weights=table.pmf * c) for c in (agree, ~agree))
    assert_close(
        cw.optimal_weights(cw.CoupledGroups(*arguments)), [(total + gap) / 2, (total - gap) / 2]
    )


def test_delegates_who_always_agree_keep_their_own_weights():
    groups, whole = one_group_in_parts(1.5, [5e11, 3e11, 2e11])
    with pytest.warns(UserWarning, match="not unique"):
        weights = cw.optimal_weights(groups)
    assert_close(weights, whole.abs_moment(1) * np.array([0.5, 0.3, 0.2]))
    assert_close(cw.democracy_deficit(groups, weights), whole.magnitude().variance)
    comparison = cw.compare_weights(groups, draws=100)
    assert not comparison.unique
    assert "not unique" in repr(comparison)


def test_both_models_can_be_the_truth_of_a_study():
    groups = cw.CoupledGroups(*MODELS["weak"])
    shock = cw.Mixture(cw.CurieWeiss(0.5, [40, 61], [[-0.1], [0.1]]), [0.5, 0.5])
    for model in (groups, shock):
        products = []

        def record(batch, products=products):
            products.append(batch.margins.prod(axis=-1).ravel())
            return batch.margins.prod(axis=-1).mean(axis=1)

        cw.study(
            cells=[{"ballots": 50}],
            truth=lambda cell, model=model: model,
            methods={"product": record},
            replicates=2000,
            rng=1,
        )
        values = np.concatenate(products)
        assert abs(values.mean() - model.cov()[0, 1]) < 4 * values.std() / values.size**0.5


def test_the_model_is_a_value():
    model = cw.CoupledGroups.from_factors(0.3, [0.5, 0.4], [10, 20], 0.1)
    assert model == cw.CoupledGroups(model.coupling, [10, 20], 0.1) != model.subset(5)
    assert pickle.loads(pickle.dumps(model.group(1))) == model.group(1)
    assert dataclasses.replace(model, population=50).observed.tolist() == [50, 50]
    other = dataclasses.replace(model, coupling=np.eye(2))
    assert other.cov()[0, 1] == 0
    assert repr(other.subset(2)) == (
        "CoupledGroups(coupling=[[1., 0.], [0., 1.]], population=[10, 20], field=[0.1, 0.1], "
        "observed=[2, 2])"
    )
    for law in (model, model.subset([4, 6])):
        assert law.pmf([[1, 0], [12, 0], [np.inf, 0], [0.5, 2]]).tolist() == [0, 0, 0, 0]
        assert law.logpmf(np.zeros((3, 0, 2))).shape == (3, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.CoupledGroups([1, 2], 5), r"square matrix, got shape \(2,\)"),
        (lambda: cw.CoupledGroups([[1, 2], [3, 1]], 5), "symmetric, got 2 opposite 3"),
        (lambda: cw.CoupledGroups([[np.nan]], 5), "coupling .* nan"),
        (lambda: cw.CoupledGroups([[np.inf]], 5), "coupling .* inf"),
        (lambda: cw.CoupledGroups(FOUR, [5, 5]), r"population .* 4 groups, got shape \(2,\)"),
        (lambda: cw.CoupledGroups(FOUR, 5, [1, 2]), "field .* 4 groups"),
        (lambda: cw.CoupledGroups(FOUR, 5).subset(6), "observed=6 and population=5"),
        (lambda: cw.CoupledGroups(FOUR, 5).subset(2).subset(3), "2 votes of this subset"),
        (lambda: cw.CoupledGroups(FOUR, 5).group(4), "index .* 3, got 4"),
        (lambda: cw.CoupledGroups(FOUR, 5).logpmf([1, 1]), "4 groups .* got shape"),
        (lambda: cw.CoupledGroups(FOUR, 5).cov(workers=0), "workers"),
        (lambda: cw.CoupledGroups(np.cos(np.outer(range(8), range(8))), 5), "from_factors"),
        (lambda: cw.CoupledGroups.from_factors([1, 2], [1, 2, 3], 5), "beta .* 3 groups"),
        (lambda: cw.CoupledGroups.from_factors(1, 1, 5), "loadings must have shape"),
        (
            lambda: cw.CoupledGroups(
                pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"]), pd.Series([5, 9], ["b", "a"])
            ),
            "population labels the groups",
        ),
        (
            lambda: cw.optimal_weights(cw.CoupledGroups(0.75 * np.eye(3) - 0.25 * TRIANGLE, 1e12)),
            "limit is 16,777,216",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_threads_change_no_digit():
    """Neighbouring nodes share their sums, and threads cut the nodes at other places."""
    one, three = (cw.CoupledGroups(2 * FOUR[:3, :3], 400, 0.001).cov(workers=n) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("beta", [-40.0, 0.0, 0.999, 1.0, 1.02, 1.3, 6.0])
def test_a_weak_link_tilts_any_shape_of_law(beta):
    arguments = [[beta + 1e-3, 1e-3], [1e-3, 0.2]], [300, 7], [1e-4, 0.3]
    assert_is(cw.CoupledGroups(*arguments), joint_oracle.coupled(*arguments))
