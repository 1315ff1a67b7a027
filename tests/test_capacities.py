"""Parameters at which a fixed buffer, a step limit or a panel rule is closest to its limit."""

import lattice_oracle
import numpy as np
import pytest
from goodness import LEVEL, margin_pvalue
from phase_diagram import compute_spinodal_field
from scipy.optimize import brentq
from scipy.special import logsumexp

import cwfast as cw

pytestmark = pytest.mark.bounds


@pytest.mark.parametrize(
    ("beta", "population", "field", "margin"),
    [
        (3.0, 10**6, 1.303, -816_496),
        (3.0, 10**6, 1.3033, -816_496),
        (3.0, 10**6, 1.303, -812_000),  # between the barrier and a tie: three walks
        (3.0, 10**6, 1.3, -800_000),
        (4.0, 600_001, compute_spinodal_field(4.0), -519_001),
    ],
)
def test_tail_over_a_plateau_opposite_a_narrow_mode(beta, population, field, margin):
    log_pmf = lattice_oracle.compute_log_pmf(beta, population, field)
    expected = logsumexp(log_pmf[: (margin + population) // 2 + 1])
    # The tail is dominated by its largest term. This tolerance resolves their ratio to 1e-7.
    expected = pytest.approx(expected, rel=1e-14, abs=1e-10)
    assert cw.CurieWeiss(beta, population, field).logcdf(margin) == expected
    assert cw.CurieWeiss(beta, population, -field).logsf(-margin - 2) == expected


@pytest.mark.parametrize("field", [0.0, 1e-4, -1e-3])
@pytest.mark.parametrize(("beta", "population"), [(1.137, 2800), (1.125, 2601), (1.15, 2900)])
def test_draws_where_a_narrow_mode_extends_to_a_tie(beta, population, field):
    """Both signs of the likely margins need more slots than the shortest sampling table has."""
    model = cw.CurieWeiss(beta, population, field)
    draws = cw.CurieWeiss(np.full(50, beta), population, field).sample_margins(2000, rng=1)
    assert margin_pvalue(model, draws) > LEVEL
    mixture = cw.Mixture(cw.CurieWeiss([[beta] * 2] * 2, population, field), [0.5, 0.5])
    assert margin_pvalue(model, mixture.sample_margins(50_000, rng=2)) > LEVEL


@pytest.mark.parametrize(
    ("beta", "population", "observed"), [(1.6, 200_000, 40_000), (1.3, 10**6, 10**5)]
)
def test_tail_of_a_subset_across_the_switch_of_the_unseen_mode(beta, population, observed):
    """At the metastable mode the seen votes cancel the field, so the log pmf has a kink there."""
    unseen_beta = beta * (1 - observed / population)
    magnetization = brentq(lambda m: np.tanh(unseen_beta * m) - m, 0.01, 1)
    field = beta * magnetization * observed / population
    model = cw.CurieWeiss(beta, population, field).subset(observed)
    kink = -2 * round(magnetization * observed / 2)
    margins = np.arange(kink - 16_000, kink + 42, 2)
    log_pmf = model.logpmf(margins)
    whole_log_pmf = lattice_oracle.compute_log_pmf(beta, population, field)
    expected = lattice_oracle.thin_log_pmf(
        whole_log_pmf, observed, (margins[-21::10] + observed) // 2
    )
    np.testing.assert_allclose(log_pmf[-21::10], expected, rtol=1e-12)
    assert log_pmf[0] < log_pmf[-21] - 40
    log_cdf = np.logaddexp.accumulate(log_pmf - log_pmf[-21]) + log_pmf[-21]
    np.testing.assert_allclose([model.logcdf(s) for s in margins[-30:]], log_cdf[-30:], rtol=1e-13)


def test_a_full_node_buffer_raises(python):
    """With a buffer that is too short, each way of placing nodes raises instead of truncating."""
    output = python(
        """
        import cwfast as cw
        from cwfast._kernels.law import nodes, panels, ranges

        nodes.CAPACITY = panels.CAPACITY = ranges.CAPACITY = 12
        for call in (
            lambda: cw.CurieWeiss(0.5, 60).moment(2),
            lambda: cw.CurieWeiss(0.5, 10**6).moment(4),
            lambda: cw.CurieWeiss(0.5, 10**6).abs_moment(1),
            lambda: cw.CurieWeiss(30.0, 10**6).subset(999_999).logcdf(-499_999),
        ):
            try:
                print(call())
            except ArithmeticError as error:
                print(error)
        """,
        NUMBA_DISABLE_JIT=1,
    )
    assert output.count("more nodes than its buffer holds") == 4


@pytest.mark.slow
def test_subset_of_a_staircase_with_a_million_steps():
    """The field sets S to N·h/(1 - β), which is normal, and so to within 1e-8 is Σ."""
    beta, population, spread, observed = -1e9, 10**8, 1e6, 10**7
    share = observed / population
    variance = (observed * spread / (1 - beta)) ** 2 + observed * (1 - share)
    tie_probability = 2 / np.sqrt(2 * np.pi * variance)
    model = cw.RandomField(beta, population, 0.0, spread).subset(observed)
    tolerance = 1e-16 * abs(beta)
    assert model.pmf(0) == pytest.approx(tie_probability, rel=tolerance, abs=0)
    assert model.sf(0) == pytest.approx((1 - tie_probability) / 2, rel=tolerance, abs=0)
