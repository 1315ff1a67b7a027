"""What a study's errors are measured against, and their digits at any scale."""

import numpy as np
import pytest
from scipy import stats

import cwfast as cw

pytestmark = pytest.mark.bounds

COUPLED = cw.CoupledGroups([[0.3, 0.1], [0.1, 0.7]], 50)


def test_each_group_is_judged_against_its_own_beta():
    result = cw.study(
        0.5, ballots=200, truth=lambda cell: cw.CurieWeiss([cell.beta, 1.5], 1000), keep=True, rng=1
    )
    frame = result.to_frame()
    assert frame.target.tolist() == [0.5, 1.5]
    np.testing.assert_allclose(frame.bias, result.estimates.mean(axis=1) - [0.5, 1.5], atol=1e-13)
    np.testing.assert_allclose(frame.bias, 0, atol=0.01)
    np.testing.assert_allclose(frame.coverage, 0.95, atol=4 * np.sqrt(0.95 * 0.05 / 1000))


@pytest.mark.parametrize(
    ("model", "cell_beta", "expected"),
    [
        (cw.CurieWeiss(0.8, 40), 1.2, [0.8]),
        (cw.CurieWeiss(0.8, 40), None, [0.8]),
        (cw.CurieWeiss(0.8, 40, 0.02), 1.2, [0.8]),
        (cw.CurieWeiss(np.inf, 40), 1.2, [np.inf]),
        (cw.RandomField(0.8, 40, 0.0, 0.02), 1.2, [0.8]),
        (COUPLED, 1.2, [0.3, 0.7]),
        (COUPLED.group(1), 1.2, [0.7]),
        (cw.Mixture(cw.CurieWeiss([0.8, 0.9], 40), [0.5, 0.5]), 1.2, [1.2]),
        (cw.Mixture(cw.CurieWeiss([[0.8, 0.5], [0.8, 0.9]], 40), [0.5, 0.5]), None, [0.8, np.nan]),
    ],
)
def test_bias_and_coverage_are_those_of_fits_against_the_target(model, cell_beta, expected):
    result = cw.study(cell_beta, ballots=30, truth=lambda cell: model, replicates=40, rng=1)
    frame, expected = result.to_frame(), np.array(expected)
    fits = [cw.fit(result.replay(0, replicate)) for replicate in range(40)]
    covers = [
        (low <= expected) & (expected <= high) for low, high in (fit.conf_int() for fit in fits)
    ]
    np.testing.assert_array_equal(frame.target, expected)
    np.testing.assert_array_equal(
        frame.coverage, np.where(np.isnan(expected), np.nan, np.mean(covers, axis=0))
    )
    finite_targets = np.where(np.isfinite(expected), expected, np.nan)
    mean = np.mean([fit.beta for fit in fits], axis=0)
    np.testing.assert_allclose(frame.bias, mean - finite_targets, atol=1e-10)


def test_function_is_judged_against_the_truth_unless_it_gives_a_target():
    def give_one(batch):
        ones = np.ones(len(batch))
        return {"estimate": ones, "low": 0.7 * ones, "high": 0.9 * ones}

    methods = [give_one, lambda batch: give_one(batch) | {"target": 3.0}]
    frame = cw.study(
        1.2, ballots=5, truth=lambda cell: cw.CurieWeiss(0.75, 9), methods=methods
    ).to_frame()
    assert frame.target.tolist() == [0.75, 3.0]
    assert frame.bias.tolist() == [0.25, -2.0]
    assert frame.coverage.tolist() == [1.0, 0.0]


def test_infinite_target_is_stored(tmp_path):
    model = cw.CurieWeiss([np.inf, 0.5], 9)
    cw.study(ballots=5, truth=lambda cell: model, replicates=9).save(tmp_path)
    assert cw.load_study(tmp_path).to_frame().target.tolist() == [np.inf, 0.5]


@pytest.mark.parametrize("scale", [1e-250, 1e-50, 1e-18, 1.0, 1e60, 1e250])
@pytest.mark.parametrize("offset", [0.0, 1e6])
@pytest.mark.parametrize(
    ("ballots", "replicates"), [(30, 9000), (2**17, 40)], ids=["long", "single"]
)
def test_moments_keep_their_digits_at_any_scale(scale, offset, ballots, replicates):
    """With 2^17 ballots each block is one replicate, so merging blocks gives all the variance."""

    def draw_estimates(batch):
        estimates = scale * (offset + batch.rng.gamma(2.0, size=len(batch)))
        return {"estimate": estimates, "copy": estimates}

    result = cw.study(
        0.5, 101, ballots, methods=draw_estimates, replicates=replicates, keep=True, rng=1
    )
    row, values = result.to_frame().iloc[0], result.estimates[0] / scale
    squared_errors = ((result.estimates[0] - 0.5) / max(scale, 1.0)) ** 2
    expected = {
        "sd": scale * values.std(ddof=1),
        "bias": scale * values.mean() - 0.5,
        "rmse": max(scale, 1.0) * np.sqrt(squared_errors.mean()),
        "skewness": stats.skew(values),
        "kurtosis": stats.kurtosis(values),
        "copy": scale * values.mean(),
        "copy_se": scale * stats.sem(values),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-7, abs=0)
    assert (row[["sd_se", "rmse_se", "skewness_se", "kurtosis_se"]] > 0).all()
