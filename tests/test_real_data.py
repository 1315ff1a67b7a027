"""Published voting files and independent reference values, where a copy is at hand.

They are looked for in the folder that ``CWFAST_REFERENCE`` names.
"""

import io
import os
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwfast as cw
from cwfast.cli import main

FOLDER = os.environ.get("CWFAST_REFERENCE")
pytestmark = pytest.mark.skipif(FOLDER is None, reason="CWFAST_REFERENCE is not set")

HOUSE = "house-votes-84.data --layout wide --voters rows --no-header --group 0"
SENATE = "S111_votes.csv --layout voteview --members S111_members.csv"
SWISS = "swissvotes.ch.csv --layout counts --population voters"


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.chdir(Path(FOLDER, "data"))

    def run(line):
        assert main([*shlex.split(line), "--format", "csv"]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"group": str}).set_index(
            "group"
        )

    return run


def test_twenty_digit_values():
    table = pd.read_csv(Path(FOLDER, "reference.csv"), dtype=object).astype(float)
    model = cw.CurieWeiss(table.beta, table.population, table.field)
    np.testing.assert_allclose(model.log_partition(), table.log_partition, rtol=1e-14)
    np.testing.assert_allclose(model.moment(2), table.moment_2, rtol=1e-13)
    np.testing.assert_allclose(model.fisher_information(), table.fisher_information, rtol=1e-13)
    np.testing.assert_allclose(
        model.abs_moment(1)[table.field == 0], table.abs_moment_1.dropna(), rtol=1e-13
    )


@pytest.mark.parametrize(
    ("file", "group", "unseen", "model_stderr", "stderr", "left_out"),
    [
        (HOUSE, "democrat", 1.1243015555, 0.0148, 0.030, 1.1241623594),
        (HOUSE, "republican", 1.2610687841, 0.0232, 0.050, 1.2662841010),
        (SENATE, "100", 1.6487338741, 0.0103, 0.021, 1.6529450436),
        (SENATE, "200", 1.4787640007, 0.0093, 0.016, 1.4830833697),
    ],
)
def test_congress(run, file, group, unseen, model_stderr, stderr, left_out):
    row = run(f"fit {file}").loc[group]
    assert (round(row.beta, 10), round(row.model_stderr, 4), round(row.stderr, 3)) == (
        unseen,
        model_stderr,
        stderr,
    )
    assert "vary more" in row.misfit
    assert round(run(f"fit {file} --population voters").beta[group], 10) == left_out


def test_the_house_through_pandas():
    table = pd.read_csv(Path(FOLDER, "data", "house-votes-84.data"), header=None, index_col=0)
    result = cw.fit(cw.Sample.from_votes(table.T, groups=table.index))
    assert dict(zip(result.groups, result.beta.round(10), strict=True)) == {
        "democrat": 1.1243015555,
        "republican": 1.2610687841,
    }


def test_switzerland(run):
    zurich = run(f"fit {SWISS} --yes zh-ja --no zh-nein").iloc[0]
    cantons = run(f"weights {SWISS} --yes '??-ja' --no '??-nein' --ignore 'kt-*' --size latest")
    assert zurich.inside_band < 0.05
    assert (len(cantons), cantons.beta["zh"], cantons.share.sum()) == pytest.approx(
        (26, zurich.beta, 1)
    )
    assert cantons.best_rule["zh"] == "empirical"
    assert cantons.held_out_empirical["zh"] < 0.8 * cantons.held_out_model["zh"]


def test_the_bundestag(run):
    parties = run(
        "fit bundestag-20211118.xlsx --yes ja --no nein --group Fraktion/Gruppe --ballot "
        "Abstimmnr --part Bezeichnung --population rows"
    )
    assert parties.population.sum() == 736
    assert parties.beta["SPD"] == np.inf


def test_missing_close_ballots_are_a_misfit(run):
    assert "another shape" in run("fit ../cases/no-close-ballots.csv").misfit["all"]


def test_groups_that_never_vote_are_left_out(run):
    table = run("weights ../cases/never-votes.csv --size largest")
    assert table.empirical_share.dropna().round(3).to_dict() == {"A": 0.607, "B": 0.273, "C": 0.12}
    assert table.index[table.weight.isna()].tolist() == ["Chair", "Boycott"]


def test_the_senate_in_a_random_field(run):
    table = run(f"fit {SENATE} --population voters --field random").loc[["100", "200"]]
    expected = [[0.9185, 0.5965, 1.3047], [0.0372, 0.3381, 2.2009]]
    np.testing.assert_allclose(table[["beta", "field", "spread"]], expected, atol=5e-5, rtol=0)
    np.testing.assert_allclose(table.log_likelihood, [-2009.544, -2142.022], atol=1e-3, rtol=0)
    models = run(f"fit {SENATE} --field compare")
    assert models.model[models.best].to_dict() == {"100": "random", "200": "random"}


def test_zurich_has_the_shape_of_a_random_field(run):
    zurich = run(f"fit {SWISS} --yes zh-ja --no zh-nein --field random").iloc[0]
    assert 0.93 < zurich.inside_band < 0.97
    assert zurich.misfit == "consecutive ones depend on each other"
    assert -8291.5 < zurich.log_likelihood < -8289  # the large-N form has about -8291 at β = -0.09
    assert zurich.low < -0.09 < zurich.high


def test_the_senates_two_parties_together(run):
    table = run(f"fit {SENATE} --coupled")
    assert table.index.tolist() == ["100", "100", "200"]
    assert np.isfinite(table[["estimate", "stderr"]]).all(axis=None)
