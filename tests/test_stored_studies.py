"""Saving and loading studies, running them on, and opening those of every release.

The folders under ``stored`` stand for those that users hold, and must never be rewritten. Each has
the table that its release gave, in a CSV file of its name.
"""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwfast as cw
from cwfast.studies.fingerprints import GENERATOR_PROBES
from cwfast.studies.tasks import Task

STORED = Path(__file__).with_name("stored")


def spread(batch):
    return {"estimate": batch.margins.std(axis=1), "first": batch.margins[:, 0]}


def noisy(batch):
    return batch.rng.normal(size=(3, len(batch))).sum(axis=0) + batch.votes[:, 0, 0]


def tilted(cell):
    return cw.CurieWeiss(cell.beta, cell.population, cell.tilt)


def interacting(cell):
    if cell.link is None:
        return cw.Mixture(cw.CurieWeiss([[0.5, 1.5], [0.5, 0.9]], 31, [[0.1], [-0.1]]), [0.4, 0.6])
    return cw.CoupledGroups([[0.5, cell.link], [cell.link, 1.5]], 31)


OWN = {
    "cells": [{"beta": 0.5, "tilt": 0.1, "tags": ["a", 1]}, {"beta": 1.2, "tilt": 0, "tags": None}],
    "population": 20,
    "ballots": 200,
    "null": 0.5,
    "truth": tilted,
    "methods": ["mle", spread, noisy],
    "keep": True,
    "rng": 1,
}
RELEASED = {
    "format-1": {
        "beta": [0.5, 1.0],
        "population": [30, 10**12],
        "ballots": [20, 20_000],
        "methods": ["mle", "pair"],
        "replicates": 5,
        "keep": True,
    },
    "format-1-surveys": {
        "beta": [0.6, 1.3],
        "population": 200,
        "observed": [20, 200],
        "ballots": 300,
        "methods": ["mle", "asymptotic"],
        "replicates": 700,
    },
    "format-2": OWN | {"replicates": 70},
    "format-2-groups": {
        "beta": 0.5,
        "ballots": 40,
        "cells": [{"link": 0.2}, {"link": None}],
        "truth": interacting,
        "replicates": 70,
        "rng": 1,
    },
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_same_table(first, second):
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), rtol=1e-9, atol=1e-14)


@pytest.fixture
def replicates_run(monkeypatch):
    sizes, run = [], Task.run
    monkeypatch.setattr(
        Task, "run", lambda task: sizes.extend(block.size for block in task.blocks) or run(task)
    )
    return sizes


@pytest.mark.filterwarnings("ignore:.*keeps the cells' beta as its target")
@pytest.mark.parametrize("name", RELEASED)
def test_a_released_folder_loads_and_resumes_to_its_own_result(name, tmp_path, replicates_run):
    folder, table = (
        shutil.copytree(STORED / name, tmp_path / name),
        pd.read_csv(STORED / f"{name}.csv"),
    )
    numbers = table.select_dtypes("number")

    def check(result, leaving=()):
        pd.testing.assert_frame_equal(
            result.to_frame()[numbers.columns].drop(columns=list(leaving)),
            numbers.drop(columns=list(leaving)),
            check_dtype=False,
            rtol=1e-7,
            atol=1e-14,
        )

    check(cw.load_study(folder))
    check(cw.study(**RELEASED[name], checkpoint=folder))
    assert sum(replicates_run) == (128 if name == "format-2" else 0)  # functions repeat a batch
    assert contents(folder) == contents(STORED / name)

    for path in sorted(folder.glob("block-*"))[1::2]:
        path.unlink()
    before = contents(folder)
    with pytest.warns(UserWarning, match="unfinished"):
        assert 0 < cw.load_study(folder).progress < 1
    widened = ["skewness_se", "kurtosis_se"]  # which fresh blocks no longer take as normal
    check(cw.study(**RELEASED[name], checkpoint=folder), widened)
    check(cw.load_study(folder), widened)
    longer = cw.study(
        **RELEASED[name] | {"replicates": 2 * RELEASED[name]["replicates"]}, checkpoint=folder
    )
    assert_same_table(cw.load_study(folder), longer)
    assert before.items() <= contents(folder).items()


def test_format_2_study_keeps_its_targets_and_shows_them(tmp_path):
    folder = shutil.copytree(STORED / "format-2-groups", tmp_path / "old")
    study = RELEASED["format-2-groups"] | {"replicates": 140}
    with pytest.warns(UserWarning, match="keeps the cells' beta as its target"):
        resumed = cw.study(**study, checkpoint=folder)
    fresh = cw.study(**study)
    assert resumed.to_frame().target.tolist() == [0.5] * 4
    assert fresh.to_frame().target.tolist() == [0.5, 1.5, 0.5, 0.5]
    np.testing.assert_allclose(
        resumed.to_frame().bias - fresh.to_frame().bias, [0, 1, 0, 0], atol=1e-12
    )
    resumed.save(tmp_path / "copy")
    assert_same_table(cw.load_study(tmp_path / "copy", truth=interacting), resumed)
    with pytest.raises(ValueError, match="other targets"):
        fresh.save(folder)


@pytest.mark.parametrize("kind", ["coupled", "mixture"])
def test_truth_with_the_opposite_covariance_is_refused(kind, tmp_path):
    def run_study(link):
        model = cw.CoupledGroups([[0.5, link], [link, 0.5]], 101)
        if kind == "mixture":
            fields = [[0.2, link], [-0.2, -link]]
            model = cw.Mixture(cw.CurieWeiss(0.5, 101, fields), [0.5, 0.5])
        return cw.study(0.5, ballots=20, truth=lambda cell: model, rng=1, checkpoint=tmp_path)

    assert run_study(0.2) == run_study(0.2)
    with pytest.raises(ValueError, match="truth gives another model"):
        run_study(-0.2)


def test_changed_numpy_streams_are_noticed_where_a_study_uses_them(tmp_path, monkeypatch):
    study = RELEASED["format-2-groups"]
    released = shutil.copytree(STORED / "format-2-groups", tmp_path / "released")
    result = cw.study(**study, checkpoint=tmp_path / "current")
    plain = cw.study(0.5, 20, 10, checkpoint=tmp_path / "plain")

    class ChangedGenerator(np.random.Generator):
        def permutation(self, x):
            return super().permutation(x)[::-1]

    monkeypatch.setattr(np.random, "Generator", ChangedGenerator)
    for folder in (released, tmp_path / "current"):
        with pytest.raises(ValueError, match="other random streams than those of NumPy"):
            cw.study(**study, checkpoint=folder)
    assert_same_table(cw.load_study(tmp_path / "current"), result)
    assert cw.study(0.5, 20, 10, checkpoint=tmp_path / "plain") == plain


def test_every_generator_method_that_draws_use_is_probed():
    package = Path(cw.__file__).parent
    sources = [path for name in ("models", "studies") for path in (package / name).rglob("*.py")]
    text = "".join(path.read_text("utf-8") for path in sources if path.stem != "fingerprints")
    assert set(re.findall(r"\b(?:rng|generator|randomness)\.(\w+)\(", text)) == set(
        GENERATOR_PROBES
    )


def test_coverage_that_format_1_miscounted_is_counted_again(tmp_path):
    folder = shutil.copytree(STORED / "format-1-miscounted", tmp_path / "old")
    assert cw.load_study(folder).to_frame().coverage[0] > 0.99
    assert cw.study(-5, 3, 10, methods="asymptotic", checkpoint=folder).to_frame().coverage[0] == 0
    assert cw.load_study(folder).to_frame().coverage[0] == 0


def test_a_saved_study_loads_without_its_functions_or_pickle(tmp_path, monkeypatch):
    result = cw.study(**OWN, replicates=700)
    result.save(tmp_path / "saved")
    assert pickle.loads(pickle.dumps(result)) == result
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, pytest.fail)
    loaded = cw.load_study(tmp_path / "saved")
    assert_same_table(loaded, result)
    np.testing.assert_array_equal(loaded.estimates, result.estimates)
    loaded.save(tmp_path / "again")
    assert cw.load_study(tmp_path / "again") == loaded
    with pytest.raises(ValueError, match="pass the same truth="):
        loaded.replay(0, 1)
    assert cw.load_study(tmp_path / "again", truth=tilted).replay(4, 9) == result.replay(4, 9)
    with pytest.raises(ValueError, match="different study"):
        cw.study(1, 9, 9).save(tmp_path / "saved")
    with pytest.raises(FileNotFoundError, match="holds no study"):
        cw.load_study(tmp_path)


@pytest.mark.parametrize("saved", [False, True], ids=["checkpoint", "saved"])
@pytest.mark.parametrize(
    ("study", "again"),
    [
        (OWN, 64 + 1300 - 1024),  # the batch that is repeated, and the one that was cut short
        (OWN | {"methods": spread}, 64),
        ({"beta": [0.5, 1.2], "population": 99, "ballots": 30, "observed": 9, "rng": 1}, 0),
        ({"beta": [0.5, 1.2], "population": 99, "ballots": 30, "rng": 1}, 0),
    ],
)
def test_more_replicates_reuse_the_finished_ones(study, again, saved, tmp_path, replicates_run):
    short = cw.study(**study, replicates=1300, checkpoint=None if saved else tmp_path)
    if saved:
        short.save(tmp_path)
    replicates_run.clear()
    longer = cw.study(**study, replicates=2100, checkpoint=tmp_path)
    assert sum(replicates_run) == 2 * (800 + again)
    assert_same_table(longer, cw.study(**study, replicates=2100))
    assert_same_table(cw.load_study(tmp_path), longer)
    assert_same_table(cw.study(**study, replicates=1300, checkpoint=tmp_path), short)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"truth": lambda cell: cw.CurieWeiss(cell.beta + 1e-6, 20, cell.tilt)},
            "truth gives another",
        ),
        ({"truth": lambda cell: cw.CurieWeiss(cell.beta, 20, -cell.tilt)}, "truth gives another"),
        ({"truth": None}, "with other truth"),
        (
            {"methods": {"mle": "mle", "spread": spread, "noisy": lambda b: noisy(b) * 1.000001}},
            "behaves differently",
        ),
        (
            {"methods": {"mle": "mle", "spread": lambda b: spread(b)["estimate"], "noisy": noisy}},
            "behaves differently",
        ),
        ({"methods": {"mle": "moment", "spread": spread, "noisy": noisy}}, "with other methods"),
    ],
)
def test_what_now_behaves_differently_is_never_mixed_in(change, message, tmp_path):
    cw.study(**OWN, replicates=100, checkpoint=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        cw.study(**OWN | change, replicates=200, checkpoint=tmp_path)
    assert contents(tmp_path) == before


def test_an_exception_keeps_the_finished_blocks(tmp_path):
    def fragile(batch):
        if 1500 in batch.replicates and batch.cell.beta > 1:
            raise KeyError("oops")
        return spread(batch)

    study = {"beta": [0.5, 1.2], "population": 20, "ballots": 200, "replicates": 2000, "rng": 1}
    with pytest.raises(
        RuntimeError, match=r"'f' raised KeyError on replicates 1024 to 1535 of the cell beta 1\.2"
    ) as caught:
        cw.study(**study, methods={"f": fragile}, checkpoint=tmp_path)
    assert isinstance(caught.value.__cause__, KeyError)
    with pytest.warns(UserWarning, match=r"has 3,024 of its 4,000 replicates \(75%\)"):
        unfinished = cw.load_study(tmp_path)
    assert unfinished.to_frame().replicates.tolist() == [2000, 1024]
    assert "unfinished" in repr(unfinished)
    assert cw.study(**study, methods={"f": spread}, checkpoint=tmp_path) == cw.study(
        **study, methods={"f": spread}
    )
