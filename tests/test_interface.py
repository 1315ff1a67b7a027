"""Shapes, types, immutability and bad input of the model's interface."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

import cwfast as cw

pytestmark = pytest.mark.bounds

MODEL = cw.CurieWeiss(0.5, 10)


def test_parameters_broadcast_and_scalars_give_scalars():
    beta, sizes = np.array([[0.5], [1.5]]), [3, 10, 1e9]
    model = cw.CurieWeiss(beta, sizes)
    assert model.shape == model.beta.shape == model.moment(2).shape == (2, 3)
    assert model.cdf(np.zeros((4, 1, 1))).shape == (4, 2, 3)
    assert model.moment(2)[1, 2] == cw.CurieWeiss(1.5, 10**9).moment(2)
    assert model.subset([1, 2, 3]).pmf(1).shape == (2, 3)
    assert isinstance(MODEL.moment(2), float)
    assert isinstance(MODEL.pmf(0), float)
    assert isinstance(MODEL.ppf(0.3), np.float64)
    assert (
        cw.CurieWeiss([], 5).moment(2).shape
        == MODEL.cdf([]).shape
        == cw.solve_beta([], 5).shape
        == (0,)
    )


def test_a_long_grid_is_laid_out_like_a_short_one():
    beta = np.linspace(0, 2, 1200).reshape(2, 1, 600)
    grid = cw.CurieWeiss(beta, [[10], [1000], [10**9]]).moment(2)
    np.testing.assert_allclose(
        grid[..., ::50],
        cw.CurieWeiss(beta[..., ::50], [[10], [1000], [10**9]]).moment(2),
        rtol=1e-13,
    )


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        np.float32,
        pd.Series,
        lambda x: np.repeat(x, 2)[::2],
        lambda x: np.broadcast_to(x, (3,)),
    ],
)
def test_any_kind_of_array_will_do(convert):
    values = [0.5, 1.0, 1.5]
    np.testing.assert_array_equal(
        cw.CurieWeiss(convert(values), 50).moment(4), cw.CurieWeiss(np.array(values), 50).moment(4)
    )
    np.testing.assert_array_equal(
        cw.solve_beta(convert(values), 50), cw.solve_beta(np.array(values), 50)
    )


def test_a_model_is_frozen_pickles_and_keeps_its_own_copy():
    beta = np.array([0.5, 1.5])
    model = cw.CurieWeiss(beta, 100, 0.1).subset(7)
    beta[0] = 9
    assert (
        pickle.loads(pickle.dumps(model))
        == model
        == cw.CurieWeiss([0.5, 1.5], 100, 0.1, observed=7)
    )
    assert repr(model) == "CurieWeiss(beta=[0.5, 1.5], population=100, field=0.1, observed=7)"
    assert beta.flags.writeable
    assert not model.beta.flags.writeable
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.beta = 1.0


def models():
    """Return different models, built afresh."""
    pair = cw.CurieWeiss([0.5, 1.5], 100)
    groups = cw.CoupledGroups([[0.5, 0.1], [0.1, 1.5]], 100)
    return [
        *(cw.CurieWeiss(beta, n, h) for beta in (0, 1) for n in (99, 100) for h in (0, 0.1)),
        *(cw.CurieWeiss([0.5, beta], 100) for beta in range(20)),
        cw.CurieWeiss([0], 99),
        pair,
        pair.subset(7),
        cw.Mixture(pair, [0.5, 0.5]),
        cw.Mixture(pair, [0.4, 0.6]),
        cw.Mixture(cw.CurieWeiss([[0.5], [1.5]], [100, 9]), [0.4, 0.6]),
        groups,
        groups.subset(7),
        groups.group(0),
        groups.group(1),
    ]


def test_equal_models_hash_alike_and_others_seldom_do():
    first, second = models(), pickle.loads(pickle.dumps(models()))
    assert [[a == b for a in first] for b in second] == np.eye(len(first), dtype=bool).tolist()
    assert list(map(hash, first)) == list(map(hash, second))
    assert len(set(map(hash, first))) == len(first)
    assert len({cw.CurieWeiss(0, 9), cw.CurieWeiss(-0.0, 9.0), cw.CurieWeiss(0, 9).subset(9)}) == 1


def test_replacing_the_population_keeps_all_votes_or_the_subset():
    model = cw.CurieWeiss(1.2, 100)
    assert dataclasses.replace(model, population=1000) == cw.CurieWeiss(1.2, 1000)
    assert dataclasses.replace(model, population=1000).observed == 1000
    assert dataclasses.replace(model.subset(7), population=1000).observed == 7


def test_a_models_arrays_cannot_be_changed():
    for model in (*models(), *pickle.loads(pickle.dumps(models()))):
        for name in ("beta", "coupling", "population", "observed", "field", "probabilities"):
            if isinstance(array := getattr(model, name, None), np.ndarray):
                with pytest.raises(ValueError, match="read-only"):
                    array[...] = 1


def test_results_compare_without_raising():
    council = cw.CurieWeiss([0.5, 1.2], 101)

    def results(rng):
        sample = cw.Sample.from_margins(council.sample_margins(30, rng=rng), 101)
        fit, comparison = cw.fit(sample), cw.compare_weights(council, draws=500, rng=rng)
        return [fit, fit.weights(), fit.test(1.0), comparison, cw.fit_coupled(sample)]

    for result, same, other in zip(results(1), results(1), results(2), strict=True):
        assert (result == same, result == other, result != council) == (True, False, True)
        assert hash(result) == hash(same)


def test_workers_never_change_a_result():
    rng = np.random.default_rng(1)
    model = cw.CurieWeiss(rng.uniform(0, 2, 30_000), rng.integers(2, 10**6, 30_000))
    np.testing.assert_array_equal(model.moment(2, workers=1), model.moment(2, workers=3))


def test_margins_that_cannot_occur():
    assert MODEL.pmf([1, 12, 0.5, np.inf]).tolist() == [0, 0, 0, 0]
    assert MODEL.cdf([-np.inf, -11, 10, np.inf]).tolist() == [0, 0, 1, 1]
    crowded = np.arange(-13, 13, 0.25)
    np.testing.assert_allclose(MODEL.pmf(crowded), [MODEL.pmf(s) for s in crowded], rtol=1e-14)
    np.testing.assert_allclose(MODEL.sf(crowded), [MODEL.sf(s) for s in crowded], rtol=1e-14)


def test_a_moment_that_would_overflow():
    model = cw.CurieWeiss(30.0, 10**15)
    assert model.moment(40, log=True) == pytest.approx(40 * np.log(1e15))
    with pytest.raises(OverflowError, match="log=True"):
        model.moment(40)


def test_moment_table():
    table = cw.moment_table([0.0, 1.0], [2, 1000], orders=[2, 6])
    assert table.population.tolist() == [2, 1000, 2, 1000]
    assert table.loc[
        0, ["moment_2", "moment_6", "abs_moment_1", "fisher_information"]
    ].tolist() == [2, 32, 1, 0.25]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.CurieWeiss(np.nan, 5), "beta .* nan"),
        (lambda: cw.CurieWeiss([1, np.nan], 5), r"beta .* nan \(at index 1\)"),
        (lambda: cw.CurieWeiss("1", 5), "beta .* '1'"),
        (lambda: cw.CurieWeiss(1j, 5), "beta .* 1j"),
        (lambda: cw.CurieWeiss(1, 0), "population .* 0"),
        (lambda: cw.CurieWeiss(1, [3, -4]), "population .* -4"),
        (lambda: cw.CurieWeiss(1, 2.5), "population .* 2.5"),
        (lambda: cw.CurieWeiss(1, 10**15 + 1), "population .* 1000000000000001"),
        (lambda: cw.CurieWeiss(1, 10**400), "population"),
        (lambda: cw.CurieWeiss(1, True), "population .* True"),
        (lambda: cw.CurieWeiss(1, 5, np.inf), "field .* inf"),
        (lambda: cw.CurieWeiss([1, 2], [3, 4, 5]), r"beta \(2,\), population \(3,\)"),
        (lambda: MODEL.subset(11), "observed=11 and population=10"),
        (lambda: MODEL.subset(4).subset(5), "4 votes of this subset, got 5"),
        (lambda: MODEL.moment(65), "order k .* 64, got 65"),
        (lambda: MODEL.moment(1.5), "order k .* 1.5"),
        (lambda: MODEL.correlation(11), "k=11 .* 10"),
        (lambda: MODEL.pmf(np.nan), "s .* nan"),
        (lambda: MODEL.ppf(1.5), "q .* 1.5"),
        (lambda: MODEL.moment(2, workers=0), "workers .* 0"),
        (lambda: cw.CurieWeiss(1, 5, -1).moment(1, log=True), "field=-1"),
        (lambda: cw.solve_beta(101, 10), "mean_square .* 101"),
        (lambda: cw.solve_beta(1, 1), "population .* 1"),
        (lambda: cw.inverse_magnetization(2), "m .* 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_variance_of_the_magnitude_near_unanimity():
    """The few dissenters are Poisson with mean N·exp(-2(β + h)), and each moves |S| by 2."""
    expected = 4 * 1e15 * np.exp(-36)
    group = cw.CurieWeiss(10, 10**15, 8)
    mixed = cw.Mixture(cw.CurieWeiss(10, [[10**15, 3]], [[8], [-8]]), [0.5, 0.5])
    assert group.magnitude().variance == pytest.approx(expected, rel=1e-9)
    assert mixed.magnitude().variance[0] == pytest.approx(expected, rel=1e-9)
