"""The fit with a field on published roll calls, where ``CWFAST_REFERENCE`` names a copy."""

import os
from pathlib import Path

import numpy as np
import pytest

import cwfast as cw

FOLDER = os.environ.get("CWFAST_REFERENCE")


@pytest.mark.skipif(FOLDER is None, reason="CWFAST_REFERENCE is not set")
def test_the_senates_log_likelihoods():
    """The reference values are from plain sums, with absent members left out of N."""
    data = Path(FOLDER, "data")
    sample = cw.read_votes(
        data / "S111_votes.csv",
        layout="voteview",
        members=data / "S111_members.csv",
        population="voters",
    )
    parties = [list(map(str, sample.groups)).index(party) for party in ("100", "200")]
    for field, expected in {"zero": [-2585.1, -2623.4], "constant": [-2547.4, -2615.5]}.items():
        found = cw.fit(sample, field=field).log_likelihood[parties]
        np.testing.assert_allclose(found, expected, atol=0.05, rtol=0)
