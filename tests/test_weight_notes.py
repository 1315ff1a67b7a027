"""Groups that are left out of the weights, and the reasons for surprising weights."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

import cwfast as cw
from cwfast.cli import main

pytestmark = pytest.mark.bounds

SIZES = {"A": 301, "B": 201, "C": 81, "Tiny": 3, "Speaker": 1, "Abstainers": 6}


def draw_parliament():
    """Return margins in which Tiny misses nine ballots in ten, and two groups never vote."""
    margins = cw.CurieWeiss(1.3, list(SIZES.values())).sample_margins(80, rng=1)
    margins[np.arange(80) % 10 > 0, 3] = margins[:, 4:] = np.nan
    return pd.DataFrame(margins, columns=list(SIZES))


def create_sample(margins):
    sizes = [SIZES[group] for group in margins]
    return cw.Sample.from_margins(np.ascontiguousarray(margins), sizes, groups=list(margins))


def run_weights(margins, sizes, options, tmp_path, capsys):
    rows = [
        (ballot, group, *np.nan_to_num([sizes[group] + margin, sizes[group] - margin]) // 2)
        for (ballot, group), margin in margins.stack().items()
    ]
    table = pd.DataFrame(rows, columns=["ballot", "group", "yes", "no"])
    table.assign(population=table.group.map(sizes)).to_csv(tmp_path / "votes.csv", index=False)
    assert main(["weights", str(tmp_path / "votes.csv"), "--size", "largest", *options]) == 0
    output = capsys.readouterr().out
    if "json" in options:
        return pd.DataFrame(json.loads(output))
    return " ".join(output.split())


def test_silent_and_tiny_groups_are_left_out_and_named():
    margins = draw_parliament()
    sample = create_sample(margins)
    weights = cw.empirical_weights(sample, rules={"mine": [3, 2, 1, 1, np.nan, np.nan]}, rng=1)
    kept = margins.to_numpy()[:, :3]
    expected = lsq_linear(np.sign(kept), kept.sum(axis=1), (0, np.inf), "bvls").x
    np.testing.assert_allclose(weights.weight, [*expected, np.nan, np.nan, np.nan], rtol=1e-9)
    np.testing.assert_allclose(weights.share[:3], expected / expected.sum(), rtol=1e-9)
    assert (weights.left_out, weights.ballots) == (("Tiny", "Speaker", "Abstainers"), 80)
    assert "never voted: Speaker, Abstainers." in weights.note
    assert "with 0.5% of the population: Tiny." in weights.note


@pytest.mark.parametrize(("group", "absence_count"), [("Tiny", 20), ("C", 60)])
def test_a_group_is_kept_if_it_is_large_or_costs_few_ballots(group, absence_count):
    margins = draw_parliament().iloc[:, :4].fillna(1.0)
    margins.loc[: absence_count - 1, group] = np.nan
    weights = cw.empirical_weights(create_sample(margins), rng=1)
    assert (weights.left_out, weights.incomplete) == ((), absence_count)


@pytest.mark.parametrize("field", ["zero", "constant"])
def test_a_lone_member_has_a_model_weight_only_if_they_voted(field):
    margins = draw_parliament()
    weights = cw.fit(create_sample(margins), field=field).weights()
    assert np.isnan(weights.weight).tolist() == [False] * 4 + [True] * 2
    assert "never voted: Speaker, Abstainers." in weights.note
    margins.loc[0, "Speaker"] = 1
    assert cw.fit(create_sample(margins), field=field).weights().weight[4] == 1


def test_the_command_names_what_it_leaves_out(tmp_path, capsys):
    table = run_weights(draw_parliament(), SIZES, ["--format", "json"], tmp_path, capsys)
    assert table.weight.isna().tolist() == [False] * 4 + [True] * 2
    assert table.empirical_weight.isna().tolist() == [False] * 3 + [True] * 3
    assert table.note[4:].str.contains("never voted").all()
    assert "Tiny" in table.empirical_note[0]
    text = run_weights(draw_parliament(), SIZES, [], tmp_path, capsys)
    assert "Speaker: no weight, since it never voted." in text


@pytest.mark.parametrize("field", ["zero", "constant"])
def test_a_rank_that_comes_from_bias_is_explained(field, tmp_path, capsys):
    sizes = {"Small": 201, "Large": 1001}
    model = cw.CurieWeiss(0.2, [201, 1001], [0.15, 0])
    margins = pd.DataFrame(model.sample_margins(200, rng=2), columns=list(sizes))
    expected = "Small above Large (Small leans to yes)"
    options = ["--field", field]
    table = run_weights(margins, sizes, [*options, "--format", "json"], tmp_path, capsys)
    assert table.weight[0] > table.weight[1]
    assert expected in table.note[0]
    assert expected in table.empirical_note[0]
    assert ("as cohesion" if field == "zero" else "intercept") in table.note[0]
    assert run_weights(margins, sizes, options, tmp_path, capsys).count(expected) == 2
    assert "group 0 above group 1" in cw.compare_weights(model, draws=10).verdict


@pytest.mark.parametrize("field", ["zero", "constant"])
def test_a_rank_that_comes_from_cohesion_is_not_put_down_to_bias(field):
    margins = cw.CurieWeiss([1.5, 0.2], [201, 1001]).sample_margins(200, rng=3)
    weights = cw.fit(cw.Sample.from_margins(margins, [201, 1001]), field=field).weights()
    assert weights.weight[0] > weights.weight[1]
    assert weights.note == ""


def test_a_negative_weight_from_bias_is_explained(tmp_path, capsys):
    sizes = {"Contrary": 101, "Large": 100_001}
    model = cw.CurieWeiss(0.2, list(sizes.values()), [-0.2, 0.004])
    margins = pd.DataFrame(model.sample_margins(400, rng=4), columns=list(sizes))
    for extra in ([], ["--compare"]):
        options = ["--field", "constant", "--format", "json", *extra]
        table = run_weights(margins, sizes, options, tmp_path, capsys)
        assert "The weight of Contrary is negative" in table.note[0]
        assert "intercept" in table.note[0]


def test_a_negative_weight_from_dependence_is_explained():
    model = cw.CoupledGroups([[0.2, -0.5], [-0.5, 0.5]], [11, 10_001])
    fit = cw.fit_coupled(cw.Sample.from_margins(model.sample_margins(500, rng=5), [11, 10_001]))
    assert cw.optimal_weights(model)[0] < 0
    for note in (fit.weights().note, cw.compare_weights(model, draws=10).verdict):
        assert "is negative" in note
        assert "depend on each other" in note
        assert "intercept" not in note
