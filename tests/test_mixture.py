"""Finite mixtures against the weighted sum of their components' lattices."""

import pickle

import goodness
import joint_oracle
import numpy as np
import oracle
import pytest
from scipy.special import logsumexp

import cwfast as cw
from cwfast.models import mixed_draws
from cwfast.models.small_groups import blended_table

pytestmark = pytest.mark.bounds

BETAS = np.array([[1.6, 0.2], [0.0, -1.0], [0.9, 1.1], [3.0, 3.0]])
FIELDS = np.array([[0.0, 0.1], [0.4, 0.4], [-0.05, -0.3], [0.0, 0.0]])
SIZES, CHANCES = [60, 9], [0.5, 0.2, 0.3, 0.0]
GROUPS = cw.Mixture(cw.CurieWeiss(BETAS, SIZES, FIELDS), CHANCES)
TABLE = joint_oracle.mixed(BETAS, SIZES, FIELDS, CHANCES)


def assert_close(found, want):
    np.testing.assert_allclose(found, want, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("seen", [60, 17])
def test_one_group(seen):
    law = cw.Mixture(cw.CurieWeiss(BETAS[:, 0], 60, FIELDS[:, 0]), CHANCES).subset(seen)
    margins, levels = TABLE.subset([seen, 9]).group(0)
    pmf = np.exp(levels)
    assert law == GROUPS.subset([seen, 9]).group(0)
    assert (law.shape, law.population, law.observed, law.support()) == ((), 60, seen, (-seen, seen))
    assert_close(law.logpmf(margins), levels)
    assert_close(law.cdf(margins), pmf.cumsum())
    assert_close(law.logsf(margins[-3]), logsumexp(levels[-2:]))
    assert_close([law.mean(), law.moment(3)], [pmf @ margins, pmf @ margins**3])
    assert_close(law.abs_moment(3, log=True), np.log(pmf @ abs(margins) ** 3))
    assert_close(law.var(), pmf @ (margins - pmf @ margins) ** 2)
    assert_close(law.correlation(), (pmf @ margins**2 - seen) / (seen * (seen - 1)))
    assert_close([law.entropy(), law.expect(np.cos)], [-pmf @ levels, pmf @ np.cos(margins)])
    np.testing.assert_array_equal(law.ppf(law.cdf(margins[:-3])), margins[:-3])
    np.testing.assert_array_equal(law.isf(law.sf(margins[3:])), margins[3:])
    assert goodness.margin_pvalue(law, law.sample_margins(200_000, rng=1)) > goodness.LEVEL


def test_several_groups():
    assert_close(GROUPS.logpmf(TABLE.margins), TABLE.log_pmf)
    assert_close(GROUPS.mean(), TABLE.mean())
    assert_close(GROUPS.cov(), TABLE.cov())
    assert_close(GROUPS.std() ** 2, TABLE.cov().diagonal())
    assert joint_oracle.pvalue(TABLE, GROUPS.sample_margins(300_000, rng=1)) > goodness.LEVEL
    assert GROUPS.sample_votes(3, rng=1).shape == (3, 69)


@pytest.mark.parametrize("ties", ["coin", "no"])
def test_weights(ties):
    products, target, square = TABLE.council(ties)
    weights = cw.optimal_weights(GROUPS, ties=ties)
    assert_close(weights, np.linalg.solve(products, target))
    assert_close(cw.democracy_deficit(GROUPS, weights, ties=ties), square - weights @ target)
    margins, levels = TABLE.group(0)
    size = np.exp(levels) @ abs(margins)
    assert_close(cw.optimal_weights(GROUPS.group(0), ties=ties), size)
    deficit = np.exp(levels) @ margins**2 - size**2
    assert_close(cw.democracy_deficit(GROUPS.group(0), size, ties=ties), deficit)


def test_given_reweighs_the_components():
    """Ballots of 3 votes with margin 1 are those of 2 with margin 0 or 2, and one more vote."""
    law = GROUPS.group(0)
    two, three = law.subset(2), law.subset(3)
    assert_close(two.pmf(2) * three.given(2, 2).pmf(-1), three.pmf(1) / 3)
    assert_close(two.pmf(0) * three.given(2, 0).pmf(1), three.pmf(1) * 2 / 3)
    first = GROUPS.subset([2, 1]).given([1, 0], [1, 0]).pmf([1, -1]) * law.subset(1).pmf(1)
    assert_close(first, GROUPS.subset([2, 1]).pmf([2, -1]))


def test_narrow_and_wide_components_of_a_huge_group():
    parts = cw.CurieWeiss([-np.inf, 0.5, 1.5, 0.0], 10**14, [0, 0, 0, 1e-3])
    chances = np.array([0.1, 0.4, 0.3, 0.2])
    law = cw.Mixture(parts, chances)
    assert_close(law.expect(abs, smooth=True), chances @ parts.abs_moment(1))
    # They hardly overlap: the tie has a chance of 6e-8 in the second.
    assert law.entropy() == pytest.approx(chances @ (parts.entropy() - np.log(chances)), rel=1e-7)
    wide = cw.Mixture(cw.CurieWeiss([0.5, 1.5, 0.0], 10**14, [0, 0, 1e-3]), [0.5, 0.3, 0.2])
    assert goodness.margin_pvalue(wide, wide.sample_margins(300_000, rng=1)) > goodness.LEVEL


def test_plans_are_kept_or_else_made_as_they_are_needed(monkeypatch):
    model = pickle.loads(pickle.dumps(GROUPS))
    first = model.sample_margins(10, rng=1)
    with monkeypatch.context() as patch:
        patch.delattr(mixed_draws.sampling, "build_packed_plans")
        np.testing.assert_array_equal(model.sample_margins(10, rng=1), first)
    monkeypatch.setattr(mixed_draws, "_KEPT_BYTES", 3000)
    draws = pickle.loads(pickle.dumps(model)).sample_margins(200_000, rng=1)
    assert joint_oracle.pvalue(TABLE, draws[:100_000]) > goodness.LEVEL


def test_mirrored_components_are_symmetric():
    parts = cw.CurieWeiss(0.5, 11, [0.3, 0.0, -0.3])
    assert cw.Mixture(parts, [0.2, 0.6, 0.2]).mean() == 0
    assert not cw.Mixture(parts, [0.3, 0.5, 0.2]).is_symmetric


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.Mixture([cw.CurieWeiss(1, 5)], [1]), "one CurieWeiss"),
        (lambda: cw.Mixture(cw.CurieWeiss(1, 5), [1]), r"components must have shape .* got \(\)"),
        (lambda: cw.Mixture(cw.CurieWeiss(1, [5, 6]), [0.5, 0.5]), "population, got 5 and 6"),
        (lambda: cw.Mixture(cw.CurieWeiss([1, 2], 5), [1]), "each of the 2 components"),
        (lambda: cw.Mixture(cw.CurieWeiss([1, 2], 5), [0.5, 0.6]), "sum to 1, got 1.1"),
        (lambda: cw.Mixture(cw.CurieWeiss([1, 2], 5), [-1, 2]), "probabilities .* -1"),
        (lambda: GROUPS.subset([1, 2, 3]), "observed .* 2 groups"),
        (lambda: GROUPS.group(2), "index .* got 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("ballots", [20_000, 400_000], ids=["by component", "from one table"])
def test_draws_of_components_that_lie_far_apart(ballots):
    parts = cw.CurieWeiss([0.5, 1.5, 0.0, 1.0], 50_001, [0, 1e-5, -0.4, 0])
    law = cw.Mixture(parts, [0.5, 0.3, 0.199, 0.001])
    margins = law.sample_margins(ballots, rng=1, workers=1)
    np.testing.assert_array_equal(margins, law.sample_margins(ballots, rng=1, workers=2))
    assert goodness.margin_pvalue(law, margins) > goodness.LEVEL


def test_a_table_for_draws_leaves_out_only_what_is_never_drawn():
    laws = [(0.5, 2001, 0.0), (1.5, 2001, 1e-3), (-40.0, 2001, -3.0), (1.0, 2001, 0.2)]
    chances, margins = np.array([0.6, 0.4, 1e-9, 1e-17]), np.arange(-2001.0, 2002, 2)
    expected = chances @ np.array([[*oracle.pmf(*law).values()] for law in laws], float)
    parts = cw.CurieWeiss(*np.transpose(laws))._parameters
    found = blended_table(parts, chances, margins, 1, least=2.0**-66)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=2.0**-64)


def test_a_certain_margin_is_always_drawn():
    law = cw.Mixture(cw.CurieWeiss([0.0, 1.0], 7, -50.0), [0.5, 0.5])
    assert (law.sample_margins(1000, rng=1) == -7).all()


@pytest.mark.parametrize("observed", [10**15, 3 * 10**14])
def test_covariance_of_components_whose_means_differ_by_less_than_their_rounding(observed):
    """In each component the number of no votes is Poisson with mean K·exp(-2(β + |h|))."""
    field, probabilities = np.array([[8.0, -7.5], [8.1, -7.9], [7.7, -8.0]]), [0.5, 0.3, 0.2]
    no_counts = observed * np.exp(-2 * (10 + abs(field)))
    expected = np.cov(2 * (no_counts * np.sign(field)).T, aweights=probabilities, ddof=0)
    expected += np.diag(4 * (probabilities @ no_counts))
    model = cw.Mixture(cw.CurieWeiss(10, 10**15, field), probabilities).subset(observed)
    np.testing.assert_allclose(model.cov(), expected, rtol=1e-12)
    np.testing.assert_allclose(model.var(), expected.diagonal(), rtol=1e-12)
    assert model.group(1).var() == pytest.approx(expected[1, 1], rel=1e-12)
