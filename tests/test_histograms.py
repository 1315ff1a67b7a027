"""Ballots given as counts of |Σ|, against the same ballots listed one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cwfast as cw
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.histograms import Histograms
from cwfast.estimation.inference import Solution
from cwfast.estimation.methods import look_up

pytestmark = pytest.mark.bounds


@pytest.mark.parametrize("groups", [3, 70])
def test_histograms_fit_as_their_ballots_do(groups):
    sizes, rng = np.array([3.0, 1.0, 5.0, 7.0]), np.random.default_rng(1)
    counts = rng.multinomial(40, rng.dirichlet(np.ones(4), groups))
    counts[:2] = [0, 0, 0, 40], [0, 40, 0, 0]
    margins = np.transpose([sizes.repeat(row) for row in counts])
    listed = Ballots.of(cw.Sample.from_margins(margins, 30, observed=7), 1)
    counted = Histograms.of_counts(sizes, counts.astype(float), 30, 7)
    assert_allclose(counted.totals, listed.totals, rtol=1e-13)
    some = np.arange(groups) % 2 == 0
    assert_array_equal(counted.select(some).tables(), listed.select(some).tables())
    ours, theirs = (Solution(each, look_up("mle"))["beta"] for each in (counted, listed))
    assert np.isfinite(theirs.estimate[2:]).any()
    assert_allclose([ours.estimate, ours.stderr], [theirs.estimate, theirs.stderr], rtol=1e-9)
