"""A fit ends at a point that it has evaluated, and its root finders terminate."""

import numpy as np
import pytest
import spread_oracle
from scipy import optimize, stats
from scipy.special import expit

import cwfast as cw
from cwfast.estimation import ascent
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.field_surfaces import surfaces_of
from cwfast.estimation.joint.joint_likelihood import JointLikelihood

pytestmark = pytest.mark.bounds

METASTABLE = [[1.3, 0.2], [0.2, 1.2]]


def fit_metastable_pair(population, rng):
    truth = cw.CoupledGroups(METASTABLE, population, [0.01, 0])
    sample = cw.Sample.from_margins(truth.sample_margins(100, rng=rng), population)
    return truth, sample.margins, cw.fit_coupled(sample, field="constant")


def test_final_step_does_not_cross_into_another_mode():
    _, margins, joint = fit_metastable_pair(10**11, 16)
    assert joint.converged
    assert joint.model().logpmf(margins).sum() >= -2591.6
    assert joint.log_likelihood >= -2591.6


@pytest.mark.parametrize("population", [9, 10**4, 10**10, 10**11, 10**12])
def test_converged_coupled_fit_is_an_evaluated_stationary_point(population, monkeypatch):
    evaluated, evaluate = set(), JointLikelihood.at

    def record_table(likelihood, structure, vector):
        evaluated.add(structure.table(vector).tobytes())
        return evaluate(likelihood, structure, vector)

    monkeypatch.setattr(JointLikelihood, "at", record_table)
    results = [fit_metastable_pair(population, rng) for rng in range(6)]
    assert sum(joint.converged for *_, joint in results) >= 3
    for truth, margins, joint in (result for result in results if result[-1].converged):
        model = joint.model()
        assert np.column_stack([joint.coupling, joint.field]).tobytes() in evaluated
        assert model.logpmf(margins).sum() > truth.logpmf(margins).sum()
        # The score of the fields is the difference of the means, here in standard errors.
        difference = margins.mean(axis=0) - model.mean()
        assert difference @ np.linalg.solve(np.cov(margins.T) / 100, difference) < 0.01**2


@pytest.mark.parametrize(("population", "observed"), [(9, 9), (60, 50), (10**12, 10**12)])
def test_constant_field_estimate_is_an_evaluated_point(population, observed):
    model = cw.CurieWeiss(np.linspace(0, 1.2, 20), population, 0.1, observed=observed)
    sample = cw.Sample.from_margins(model.sample_margins(50, rng=1), population, observed=observed)
    (surface,) = surfaces_of(Ballots.of(sample, 1))
    evaluated, evaluate = set(), surface.at

    def record_points(point, groups):
        evaluated.update(map(tuple, point.T))
        return evaluate(point, groups)

    evaluated.update(tuple(point) for start in surface.starts() for point in start.point.T)
    surface.at = record_points
    assert set(map(tuple, ascent.highest_summit(surface).point.T)) <= evaluated


def test_root_finder_terminates_when_the_slope_is_half_of_the_true_one():
    def evaluate(x, _):
        return x - 1, np.full(x.size, 0.505), 0 * x

    assert ascent.find_roots_with_inexact_slopes(evaluate, np.array([3.0])) == pytest.approx(
        1, 1e-15
    )


@pytest.mark.parametrize(
    ("margins", "population"),
    [
        ([-7, -1, -1, 1, 3, 3, 5, 5, 7, 7], 9),
        (np.repeat([-4, -2, 0, 2, 4, 6], [2, 2, 6, 3, 5, 2]), 8),
    ],
)
def test_random_field_fit_terminates_on_a_level_ridge(margins, population):
    fit = cw.fit(cw.Sample.from_margins(margins, population), field="random")
    counts = np.bincount((np.array(margins) + population) // 2, minlength=population + 1)

    def compute_loss(point):
        return -counts @ spread_oracle.log_pmf(point[0], population, point[1], abs(point[2]))

    assert -compute_loss([fit.beta, fit.field, fit.spread]) == pytest.approx(
        fit.log_likelihood, abs=1e-8
    )
    assert fit.log_likelihood >= -optimize.minimize(compute_loss, [0.0, 0.1, 0.3]).fun - 1e-6
    for name in ("beta", "field", "spread"):
        low, high = fit.conf_int(parameter=name)
        assert low <= getattr(fit, name) < high


def test_profile_of_a_held_field_ignores_rounding_gains_towards_minus_infinity():
    """At β = -inf the margin is +1 with probability logistic(2h), so the deviance is binomial."""
    fit = cw.fit(cw.Sample.from_margins([-1, 1, 1, 1, 1], 3), field="constant")
    low, _ = fit.conf_int(parameter="field", kind="likelihood")
    deviance = 2 * (stats.binom.logpmf(4, 5, 0.8) - stats.binom.logpmf(4, 5, expit(2 * low)))
    assert low < fit.field
    assert deviance == pytest.approx(2 * np.log(2 / 0.05), rel=1e-8)
    assert np.isfinite(fit.conf_int(parameter="field")[0])
