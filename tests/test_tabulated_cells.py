"""Cells that run together give what each gives on the general path, which `fit` shares."""

import numpy as np
import pytest

import cwfast as cw
from cwfast.studies.design import Design

pytestmark = pytest.mark.bounds

SIZES = {"population": [7, 100, 10**6, 10**15], "ballots": [1, 30, 700]}
GRIDS = {
    "whole": {"beta": [-2, 0.5, 1, 1.7], **SIZES, "methods": ["mle", "pair"], "null": 0.9},
    "field": {"beta": [0.3, 1.7], **SIZES, "field": [-1e-3, 0, 0.5], "kind": "wald"},
    "some surveys": {
        "cells": [
            {"population": 50, "observed": k, "null": n} for k in (2, 50, 20) for n in (1, None)
        ],
        "beta": [0.3, 1.7],
        "ballots": [3, 2000],
        "methods": ["moment", "asymptotic"],
        "kind": "likelihood",
    },
    "truths": {
        "beta": [0.3, 1.7],
        "ballots": 20,
        "truth": lambda c: cw.CurieWeiss(c.beta / 2, 41, 0.1),
    },
}


@pytest.mark.parametrize("name", GRIDS)
def test_grouped_cells_match_the_general_path(name, monkeypatch):
    study = GRIDS[name] | {"replicates": 70, "keep": True, "rng": 1}
    grouped = cw.study(**study)
    assert cw.study(**study, workers=3) == grouped
    monkeypatch.setattr(Design, "can_tabulate", lambda design, stream: False)
    general = cw.study(**study)
    np.testing.assert_allclose(grouped.estimates, general.estimates, rtol=1e-10, atol=1e-11)
    shares = [
        "coverage",
        "infinite",
        "undefined",
        *["rejection"] * ("rejection" in general.to_frame()),
    ]
    np.testing.assert_array_equal(grouped.to_frame()[shares], general.to_frame()[shares])


def test_equal_finite_estimates_have_no_spread():
    """Five voters have the finite estimate only at a margin of ±3, far from β."""
    result = cw.study(-1.9, 5, 1, replicates=300, keep=True, rng=1)
    finite = result.estimates[np.isfinite(result.estimates)]
    row = result.to_frame().iloc[0]
    assert finite.size > 1
    assert (row.sd, np.ptp(finite)) == (0, 0)


def test_moments_keep_their_digits_far_from_the_target():
    result = cw.study(0.3, 10**15, 40, field=1.0, replicates=40_000, keep=True, rng=1)
    (estimates,) = result.estimates
    deviations = estimates - estimates[0]
    row = result.to_frame().iloc[0]
    assert row.sd < 1e-7 * row.bias
    assert row.sd == pytest.approx(deviations.std(ddof=1), rel=1e-10, abs=0)
    assert row.bias == pytest.approx(estimates.mean() - 0.3, rel=1e-13)
