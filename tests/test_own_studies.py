"""Studies of a user's own design, true model and methods."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import pytest
from goodness import LEVEL, margin_pvalue
from scipy import stats

import cwfast as cw

pytestmark = pytest.mark.bounds


def exact(batch):
    fitted = cw.fit(batch.sample)
    low, high = fitted.conf_int()
    return {
        "estimate": fitted.beta,
        "low": low,
        "high": high,
        "pvalue": fitted.test(batch.cell.null).pvalue,
    }


def collect(part, **study):
    """Return what a function sees of all the replicates."""
    seen = {}

    def look(batch):
        seen[batch.replicates.start] = getattr(batch, part)
        return np.zeros(len(batch))

    result = cw.study(**study, methods=look, rng=1)
    return np.concatenate([seen[first] for first in sorted(seen)]), result


def test_cells_and_their_columns_come_back():
    table = pd.DataFrame(
        {"population": [100, 400], "observed": [10, np.nan], "my name": ["a", "b"], "scale": [2, 3]}
    )

    def scaled(batch):
        return np.full(len(batch), batch.cell.scale + (batch.cell["my name"] == "b"))

    frame = cw.study(
        [0.5, 1.5], ballots=9, cells=table, methods=["moment", scaled], rng=1
    ).to_frame()
    assert frame.observed.tolist() == [10] * 4 + [400] * 4
    assert frame["my name"].tolist() == ["a"] * 4 + ["b"] * 4
    assert frame.query("method == 'scaled'").bias.tolist() == [1.5, 0.5, 3.5, 2.5]
    rows = [{"beta": beta, "population": 50, "ballots": 9} for beta in (0.5, 1.5)]
    assert cw.study(cells=rows, rng=1) == cw.study([0.5, 1.5], 50, 9, rng=1)


@pytest.mark.parametrize(
    "case",
    [
        {"ballots": 30},
        {"ballots": 2000},  # a histogram
        {"ballots": 30, "observed": 8},
        {"ballots": 30, "field": 0.1},
        {"ballots": 20_001, "population": 10**9},  # strands
        {"ballots": 30, "truth": lambda cell: cw.CurieWeiss(0.8, 40)},
    ],
)
def test_a_function_sees_the_samples_of_the_built_in_methods(case):
    study = {
        "beta": 1.2,
        "population": 20,
        "null": 1.0,
        "replicates": 130,
        "keep": True,
        "rng": 1,
    } | case
    result = cw.study(**study, methods=["mle", exact])
    frame = result.to_frame().set_index("method").drop(columns=["limit", "theory_sd"])
    np.testing.assert_allclose(result.estimates[1], result.estimates[0], rtol=1e-9, equal_nan=False)
    np.testing.assert_allclose(frame.loc["exact"], frame.loc["mle"], rtol=1e-6)
    np.testing.assert_allclose(
        cw.study(**study).estimates[0], result.estimates[0], rtol=1e-12, equal_nan=False
    )


@pytest.mark.parametrize(("ballots", "field"), [(20, 0), (1000, 0), (1000, -0.05)])
def test_margins_have_their_signs_and_order_and_are_replayed(ballots, field):
    margins, result = collect(
        "margins", beta=1.2, population=12, ballots=ballots, field=field, replicates=3000
    )
    assert (margins.dtype, margins.shape) == (np.float64, (3000, ballots))
    for some in (margins.ravel(), margins[:, 0], margins[:, -1]):
        assert margin_pvalue(cw.CurieWeiss(1.2, 12, field), some.astype(int)) > LEVEL
    assert abs(np.corrcoef(abs(margins[:, :-1]).ravel(), abs(margins[:, 1:]).ravel())[0, 1]) < 0.02
    for replicate in (0, 64, 2999):
        assert result.replay(0, replicate).margins.tolist() == margins[replicate].tolist()


@pytest.mark.parametrize("population", [7, 30_001])
def test_votes_are_drawn_on_request_in_bounded_batches(population, monkeypatch):
    study = {"beta": 0.9, "population": population, "ballots": 20, "replicates": 70}
    votes, result = collect("votes", **study)
    assert (votes.dtype, votes.shape) == (np.int8, (70, 20, population))
    assert (
        abs(np.mean(votes[..., 0] * votes[..., -1]) - cw.CurieWeiss(0.9, population).correlation())
        < 0.11
    )
    for replicate in (0, 60, 69):
        np.testing.assert_array_equal(
            result.replay(0, replicate, as_batch=True).votes[0], votes[replicate]
        )
    monkeypatch.setattr("cwfast.studies.drawing.arrange_votes", pytest.fail)
    np.testing.assert_array_equal(collect("margins", **study)[0], votes.sum(axis=2))


def test_a_truth_of_several_groups():
    council = cw.CurieWeiss([0.5, 1.5], [30, 50])
    study = {
        "beta": 0.5,
        "ballots": 40,
        "observed": 30,
        "truth": lambda cell: council,
        "replicates": 300,
    }
    margins, _ = collect("margins", **study)
    for group in range(2):
        assert (
            margin_pvalue(
                council.subset(30).element(group), margins[..., group].ravel().astype(int)
            )
            > LEVEL
        )
    result = cw.study(**study, keep=True, rng=1)
    assert result.to_frame().group.tolist() == [0, 1]
    assert result.replay(1, 77).margins.tolist() == margins[77].tolist()
    np.testing.assert_allclose(
        cw.fit(result.replay(0, 77)).beta, result.estimates[:, 77], rtol=1e-9
    )


def test_every_figure_is_that_of_the_functions_answers():
    def answers(margins):
        mean, error = margins.mean(axis=1), 6 / np.sqrt(margins.shape[1])
        estimate = np.select([margins[:, 0] == 0, margins[:, 0] > 8], [np.nan, np.inf], 1e6 + mean)
        return {
            "estimate": estimate,
            "low": estimate - error,
            "high": estimate + error,
            "target": 1e6 + 1,
            "pvalue": stats.norm.sf(mean / 2),
            "ties": (margins == 0).any(axis=1),
            "patchy": np.where(mean > 0, mean, np.nan),
        }

    study = {"beta": 0.5, "population": 20, "ballots": 8, "field": 0.02, "replicates": 20_000}
    want = answers(collect("margins", **study)[0])
    row = (
        cw.study(**study, methods=lambda b: answers(b.margins), keep=True, rng=1).to_frame().iloc[0]
    )
    estimates = want["estimate"]
    errors = estimates[np.isfinite(estimates)] - want["target"]
    expected = {
        "target": want["target"],
        "bias": errors.mean(),
        "sd": errors.std(ddof=1),
        "kurtosis": stats.kurtosis(errors),
        "coverage": np.mean((want["low"] <= want["target"]) & (want["target"] <= want["high"])),
        "rejection": np.mean(want["pvalue"] <= 0.05),
        "undefined": np.isnan(estimates).mean(),
        "infinite": np.isinf(estimates).mean(),
        "median": np.nanmedian(estimates),
        "q25": np.nanquantile(estimates, 0.25),
        "q95": np.inf,
        "ties": want["ties"].mean(),
        "ties_se": stats.sem(want["ties"]),
        "patchy": np.nanmean(want["patchy"]),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-9)


def test_monte_carlo_errors_hold_for_skewed_estimates():
    def skewed(batch):
        return batch.rng.beta(0.6, 6, len(batch))

    frame = cw.study(
        np.zeros(300), 2, 1, methods=skewed, replicates=8000, keep=True, rng=1
    ).to_frame()
    for name in ("bias", "sd", "rmse", "skewness", "kurtosis", "median", "q05", "q95"):
        assert frame[f"{name}_se"].mean() == pytest.approx(frame[name].std(), rel=0.15), name


def test_functions_that_numba_compiles():
    @numba.njit
    def of_batch(batch):
        return batch.margins[:, 0] * batch.cell.beta

    @numba.njit
    def of_margins(margins):
        return margins[:, 0] * 2

    methods = [of_batch, of_margins, lambda batch: 2 * batch.margins[:, 0]]
    result = cw.study(2, 30, 5, methods=methods, replicates=100, keep=True, rng=1)
    assert result.to_frame().method.tolist() == ["of_batch", "of_margins", "<lambda>"]
    assert (result.estimates == result.estimates[2]).all()


def test_local_functions_give_one_result_on_any_executor():
    def spoiling(batch):
        batch.margins[:] = 0
        return batch.rng.random(len(batch)) + batch.votes[:, 0, 0]

    study = {
        "cells": [{"beta": 0.5, "ballots": 300}],
        "truth": lambda cell: cw.CurieWeiss(cell.beta, [9, 20], 0.1),
        "methods": [spoiling, lambda batch: batch.margins.sum(axis=(1, 2))],
        "keep": True,
        "rng": 1,
    }
    alone = cw.study(**study, workers=1)
    assert alone.estimates[1].min() > 0
    assert cw.study(**study, workers=3) == alone
    for pool in (
        ThreadPoolExecutor(2),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
    ):
        with pool:
            assert cw.study(**study, executor=pool) == alone


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": lambda b: b.margins}, r"shape \(64,\).* gave \(64, 5\) on replicates 0 to 63"),
        ({"methods": lambda b: 1.0}, r"gave \(\)"),
        ({"methods": lambda b: None}, "must give numbers"),
        ({"methods": lambda b: {"low": np.ones(3)}}, "its low the shape"),
        ({"methods": lambda b: {"bias": np.ones(len(b))}}, "'bias', whose name"),
        ({"methods": lambda b: {f"n{len(b)}": np.ones(len(b))}}, "same keys"),
        ({"methods": [lambda b: 1, lambda b: 2]}, "a mapping gives them names"),
        ({"truth": lambda cell: 5}, "truth failed in the cell beta 1.*must give a model"),
        ({"truth": lambda cell: cell.tilt}, "no column 'tilt'"),
        ({"truth": cw.CurieWeiss(1, 9)}, "truth must be a function"),
        ({"cells": [{"beta": 2}]}, "beta is given both"),
        ({"cells": [{"Observed": 2}]}, "'Observed'"),
        ({"cells": [{"method": 2}]}, "'method', which the result needs"),
        ({"cells": []}, "cells must be"),
        ({"ballots": None}, "ballots is missing"),
        ({"field": np.nan}, "field .* nan"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cw.study(**{"beta": 1, "population": 9, "ballots": 5} | options)
