"""Coupled groups with very strong couplings, several critical directions, or very many groups."""

import pickle
import tracemalloc

import goodness
import joint_oracle
import mpmath as mp
import numpy as np
import pytest

import cwfast as cw
from cwfast.models.coupled import block, partition
from cwfast.models.coupled.latent import Latent

pytestmark = pytest.mark.bounds


@pytest.fixture
def point_counts(monkeypatch):
    """The number of points in each evaluation of a latent density."""
    counts, evaluate = [], Latent.laws

    def count_points(latent, anchors, owner, *args):
        counts.append(len(owner))
        return evaluate(latent, anchors, owner, *args)

    monkeypatch.setattr(Latent, "laws", count_points)
    return counts


@pytest.mark.parametrize(("link", "field"), [(1e6, 0.0), (-1e6, 0.2)])
def test_very_strong_link_between_unequal_groups(link, field, point_counts):
    """The three voters are unanimous, and the others are independent in their field."""
    n, yes_probability = 10**15, 1 / (1 + mp.exp(-6 * mp.mpf(field)))
    share, variance = (
        mp.tanh(link * mp.sqrt(mp.mpf(3) / n)),
        4 * yes_probability * (1 - yes_probability),
    )
    means = np.array([float(n * share), 3])
    expected = float(variance) * np.outer(means, means) + np.diag([float(n * (1 - share**2)), 0])
    model = cw.CoupledGroups([[0, link], [link, 0]], [n, 3], [0, field])
    np.testing.assert_allclose(model.cov(), expected, rtol=1e-10)
    assert sum(point_counts) < 400_000
    draws = model.sample_margins(1000, rng=1)
    deviations = (draws[:, 0] - means[0] * draws[:, 1] / 3) / float(n * (1 - share**2)) ** 0.5
    assert abs(np.mean(deviations**2) - 1) < 4 * (2 / 1000) ** 0.5


def test_modes_hidden_by_rounding_are_refused_early(point_counts):
    coupling = 1e6 * np.array([[0, 1, 0.5], [1, 0, -0.7], [0.5, -0.7, 0]])
    with pytest.raises(ValueError, match="coupling is too strong"):
        cw.CoupledGroups(coupling, [10**15, 3, 5]).sample_margins(1)
    assert sum(point_counts) < 10**6


def test_three_critical_directions_are_drawn_without_their_grid(point_counts):
    model = cw.CoupledGroups(np.eye(4) - 0.2, 10**6)
    assert model.sample_margins(1, rng=1).shape == (1, 4)
    assert sum(point_counts) < 300_000  # the grid takes over 3,000,000
    envelope, log_density = model._blocks[0]._rejection_sampler
    offsets = np.random.default_rng(1).choice([-0.5, 0.5], envelope.middles.shape)
    corners = envelope.middles + envelope.widths * offsets
    assert (log_density(corners) <= envelope.log_bounds).all()


@pytest.mark.parametrize(("beta", "field"), [(1.0, 0.0), (1.6, [0.02, 0.0, -0.01])])
def test_draws_from_a_refined_envelope_against_the_lattice(beta, field, monkeypatch):
    monkeypatch.setattr(block, "_MOST_TO_LIST", 0)
    monkeypatch.setattr(block, "_MAX_SAMPLING_EVALUATIONS", 0)
    arguments = beta * np.eye(3) - 0.25, [20, 21, 15], field
    fresh, used = cw.CoupledGroups(*arguments), cw.CoupledGroups(*arguments)
    draws = fresh.sample_margins(50_000, rng=1, dtype=int)
    assert len(np.unique(fresh._blocks[0]._rejection_sampler[0].widths, axis=0)) > 1
    assert joint_oracle.pvalue(joint_oracle.coupled(*arguments), draws) > goodness.LEVEL
    used.cov()  # a cached grid must not change the draws
    np.testing.assert_array_equal(used.sample_margins(9, rng=2), fresh.sample_margins(9, rng=2))


def test_ten_thousand_groups_need_no_square_matrix():
    """As N grows the covariance over N tends to (I - J)⁻¹, which Sherman and Morrison give."""
    beta, loading, count, n = 0.4, 0.005, 10_000, 10**13
    expected = 1 / (1 - beta) + loading**2 / (1 - beta) / (1 - beta - count * loading**2)
    cw.CoupledGroups.from_factors(beta, [loading] * 3, n).moment(2)  # compiles the kernels
    tracemalloc.start()
    try:
        model = cw.CoupledGroups.from_factors(beta, np.full(count, loading), n, 1e-30)
        model = pickle.loads(pickle.dumps(model))
        np.testing.assert_allclose(model.var() / n, expected, rtol=1e-10)
        assert model.regime == "high"
        assert model.mean().shape == (count,)
        assert repr(model.subset(5)).startswith(
            "CoupledGroups.from_factors(beta=[0.4, 0.4, 0.4, ..."
        )
        assert tracemalloc.get_traced_memory()[1] < count**2  # an eighth of J
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("scale", "regime"), [(0.5, "high"), (1.0, "critical"), (1.2, "low")])
def test_model_without_its_matrix_against_the_lattice(scale, regime, monkeypatch):
    """Two blocks, one with more columns than factors, and two groups that are linked to none."""
    loadings = np.zeros((7, 4))
    loadings[[0, 2, 4], 0], loadings[[1, 5], 1:3] = [0.5, -0.4, 0.3], [[0.3, 0.2], [0.1, 0.4]]
    loadings[3, 3] = 0.3
    beta, sizes, field = np.linspace(0.1, 0.4, 7), [2, 3, 2, 3, 2, 1, 2], np.linspace(-0.2, 0.1, 7)
    coupling = np.diag(beta) + loadings @ loadings.T
    scale /= np.linalg.eigvalsh(coupling)[-1]
    arguments = scale * beta, scale**0.5 * loadings, sizes, field
    dense = cw.CoupledGroups.from_factors(*arguments)
    monkeypatch.setattr("cwfast.models.coupled.groups.MAX_DENSE_GROUPS", 2)
    monkeypatch.setattr(partition, "MAX_DENSE_GROUPS", 2)
    model, table = (
        cw.CoupledGroups.from_factors(*arguments),
        joint_oracle.coupled(scale * coupling, sizes, field),
    )
    np.testing.assert_allclose(model.cov(), table.cov(), rtol=1e-10, atol=1e-13)
    np.testing.assert_allclose(model.moment(4), table.pmf @ table.margins**4, rtol=1e-10)
    np.testing.assert_allclose(
        model.subset(1).var(), table.subset([1] * 7).cov().diagonal(), rtol=1e-10
    )
    np.testing.assert_array_equal(model.sample_margins(50, rng=1), dense.sample_margins(50, rng=1))
    assert model.regime == regime
    assert "coupling" not in vars(model)
    assert model == dense
    assert not model.coupling.flags.writeable
