"""Seeded property tests over the whole domain: no hang, no NaN and no warning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cwfast as cw

pytestmark = pytest.mark.bounds

ULP = 2.0**-52
populations = st.one_of(st.integers(1, 400), st.floats(0, 15).map(lambda x: int(10**x)))
moderate = st.one_of(
    st.floats(-60, 35), st.floats(-9, 0).flatmap(lambda x: st.sampled_from([1 - 10**x, 1 + 10**x]))
)
betas = st.one_of(moderate, st.floats(allow_nan=False), st.floats(0, 17).map(lambda x: -(10**x)))
fields = st.one_of(
    st.just(0.0), st.floats(-3, 3), st.floats(-18, 0).map(lambda x: 10**x), st.floats(-1e300, 1e300)
)


@st.composite
def models(draw, beta=betas, field=fields, least=1):
    n = max(draw(populations), least)
    seen = draw(
        st.one_of(
            st.just(n),
            st.integers(least, n),
            st.integers(least, min(n, 30)),
            st.integers(max(n - 5, least), n),
        )
    )
    return cw.CurieWeiss(draw(beta), n, draw(field)).subset(seen)


@settings(max_examples=1500)
@given(models(), st.floats(0, 1))
def test_every_law_is_a_law(model, q):
    k = float(model.observed)
    assert not np.isnan(model.log_partition())
    assert 0 <= model.fisher_information() < np.inf
    first, second, fourth = model.abs_moment(1), model.moment(2), model.moment(4)
    slack = 1 + 1e-9
    assert model.moment(1) ** 2 <= first**2 * slack + 1e-300
    assert first**2 <= second * slack + 1e-300
    assert second**2 <= fourth * slack + 1e-300 <= k**4 * slack**2
    assert abs(model.correlation(min(model.observed, 4))) <= slack
    s = model.ppf(q)
    assert model.cdf(s) + model.sf(s) == pytest.approx(1, abs=1e-12)
    assert model.cdf(s) - model.cdf(s - 2) == pytest.approx(model.pmf(s), abs=1e-9)
    # In a wide law a single probability is below that absolute tolerance.
    log_cdf = np.logaddexp(model.logcdf(s - 2), model.logpmf(s))
    assert log_cdf == pytest.approx(model.logcdf(s), rel=1e-10, abs=1e-10)
    assert model.cdf(s - 2) - 1e-9 <= q <= model.cdf(s) + 1e-9
    draws = model.sample_margins(20, rng=1)
    assert (model.logpmf(draws) > -50).all()


@settings(max_examples=300)
@given(models(moderate, st.floats(-2, 2)), st.floats(1e-6, 1 - 1e-6))
def test_reversing_the_field_mirrors_the_law(model, q):
    mirror = cw.CurieWeiss(model.beta, model.population, -model.field).subset(model.observed)
    s = model.ppf(q)
    assert mirror.logpmf(-s) == pytest.approx(model.logpmf(s), rel=1e-10, abs=1e-10)
    assert mirror.logsf(-s - 2) == pytest.approx(model.logcdf(s), rel=1e-10, abs=1e-10)
    assert mirror.moment(3) == pytest.approx(-model.moment(3), rel=1e-12, abs=1e-300)
    probability = model.cdf(s)
    inverse = model.ppf(probability)
    assert model.cdf(inverse) == pytest.approx(probability, rel=1e-10, abs=0)
    if probability not in (0.5, 1):  # there, a trough or a tail is rounded away
        assert inverse <= s


@settings(max_examples=300)
@given(betas, betas, populations)
def test_moments_rise_with_beta(first, second, n):
    model = cw.CurieWeiss(sorted([first, second]), n)
    for low, high in (model.moment(2), model.abs_moment(1)):
        assert low <= high * (1 + 1e-13)


@settings(max_examples=100)
@given(st.integers(60, 3000), st.sampled_from([0.0, 1e-3, 0.2]))
def test_no_jump_where_the_method_changes(n, field):
    """Along β the sums switch between a walk and a grid. A jump would leave a high difference."""
    for first in np.arange(-1.5, 3.0, 0.25):
        beta = first + np.arange(395) / 1536  # few enough not to be tabulated
        for values in (
            cw.CurieWeiss(beta, n, field).moment(2),
            cw.CurieWeiss(beta, n, field).abs_moment(1),
        ):
            assert abs(np.diff(np.log(values), 14)).max() < 3432 * 1e-13


@settings(max_examples=500)
@given(betas, populations.filter(lambda n: n > 1))
def test_solve_beta_matches_its_input(beta, n):
    target = cw.CurieWeiss(beta, n).moment(2)
    found = cw.solve_beta(target, n)
    low, high = cw.CurieWeiss(np.sort(found * np.array([1 - 4 * ULP, 1 + 4 * ULP])), n).moment(2)
    assert low * (1 - 1e-12) - 1e-300 <= target <= high * (1 + 1e-12) + 1e-300


@pytest.mark.parametrize("n", [2, 9, 100, 1001, 10**6, 10**15])
@pytest.mark.parametrize("size", [600, 20_000, 300_000])
def test_long_arrays_agree_with_single_values(n, size):
    rng = np.random.default_rng(size)
    beta = np.concatenate(
        [
            rng.uniform(-3, 6, size // 2),
            1 + rng.normal(0, 3 / n**0.5, size // 2),
            [0, 1, np.inf, -np.inf],
        ]
    )
    some = np.append(rng.integers(0, size, 200), [-1, -2, -3, -4])
    for field in (0.0, 0.01):
        many, few = cw.CurieWeiss(beta, n, field), cw.CurieWeiss(beta[some], n, field)
        for name, *order in (
            ["moment", 2],
            ["abs_moment", 1],
            ["correlation", 2],
            ["fisher_information"],
        ):
            np.testing.assert_allclose(
                getattr(many, name)(*order)[some],
                getattr(few, name)(*order),
                rtol=1e-13,
                equal_nan=False,
            )
        np.testing.assert_allclose(many.log_partition()[some], few.log_partition(), rtol=5e-15)
    targets = cw.CurieWeiss(beta, n).moment(2)
    np.testing.assert_allclose(
        cw.solve_beta(targets, n)[some], cw.solve_beta(targets[some], n), rtol=4e-15, atol=4e-15
    )
    low, high = (cw.magnetization(beta[some] * (1 + side * 4 * ULP)) for side in (-1, 1))
    tabulated = cw.magnetization(beta)[some]
    assert ((low * (1 - 1e-14) <= tabulated) & (tabulated <= high * (1 + 1e-14))).all()


@settings(max_examples=300)
@given(
    models(betas, st.just(0.0), 2),
    st.integers(1, 30),
    st.sampled_from(["mle", "moment", "pair", "asymptotic"]),
)
def test_every_fit_has_an_interval_around_its_estimate(model, ballots, method):
    sample = cw.Sample.from_margins(
        model.sample_margins(ballots, rng=1), model.population, observed=model.observed
    )
    result = cw.fit(sample, method=method)
    low, high = result.conf_int(kind="likelihood" if ballots == 1 else "robust")
    if method in ("pair", "asymptotic") and np.isnan(result.beta):
        # T is between the bands, so the interval must span the critical band.
        assert result.regime == "critical"
        assert low <= 0.9
        assert high >= 1.1
    else:
        assert low <= result.beta <= high
    assert "Curie-Weiss fit" in result.summary()
    weight = result.weights().weight
    assert np.isnan(weight) if np.isnan(result.beta) else 0 <= weight <= model.population


@settings(max_examples=200)
@given(models(moderate, st.just(0.0), 2), betas, st.sampled_from(["moment", "pair", "asymptotic"]))
def test_rates_are_never_negative(model, y, method):
    assert cw.rates.estimator(y, model, method=method) >= 0
    assert 0 <= cw.rates.bound(y, np.inf, model, 10, method=method) <= 1
    whole = cw.CurieWeiss(model.beta, model.population)
    assert cw.rates.weight(cw.CurieWeiss(y, model.population).abs_moment(1), whole) >= 0
