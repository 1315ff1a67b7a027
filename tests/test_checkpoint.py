"""Checkpoints: resuming, refusing, and surviving damage."""

import errno
import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import cwfast as cw
from cwfast.studies.stored_form import file_name
from cwfast.studies.tasks import Task

STUDY = {"beta": [0.5, 1.5], "population": 100, "ballots": 50, "replicates": 200_000, "keep": True}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def blocks_run(monkeypatch):
    blocks, run = [], Task.run
    monkeypatch.setattr(Task, "run", lambda task: blocks.extend(task.blocks) or run(task))
    return blocks


def test_an_unseeded_study_resumes_after_kill_9(tmp_path, blocks_run):
    study = STUDY | {"replicates": 2 * 10**7, "keep": False}
    cw.study(**STUDY)  # so that the child finds its kernels compiled
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    with subprocess.Popen(
        [
            sys.executable,
            "-c",
            f"import cwfast; cwfast.study(**{study}, checkpoint={str(broken)!r})",
        ]
    ) as child:
        while len(list(broken.glob("block-*"))) < 3 and child.poll() is None:
            time.sleep(0.005)
        child.kill()
    saved = len(list(broken.glob("block-*")))
    blocks_run.clear()
    resumed = cw.study(**study, checkpoint=broken)
    assert 0 < len(blocks_run) == len(list(broken.glob("block-*"))) - saved

    unbroken.mkdir()
    shutil.copy(broken / "study.json", unbroken)  # the same seed, and no block
    np.testing.assert_array_equal(
        resumed._tallies.errors, cw.study(**study, checkpoint=unbroken)._tallies.errors
    )


def test_damaged_blocks_are_recomputed(tmp_path, blocks_run):
    whole = cw.study(**STUDY, rng=1, checkpoint=tmp_path)
    files = sorted(tmp_path.glob("block-*"))
    flipped = bytearray(files[0].read_bytes())
    flipped[len(flipped) // 2] ^= 1
    files[0].write_bytes(flipped)
    files[1].write_bytes(files[1].read_bytes()[:100])
    files[2].write_bytes(b"")
    shutil.copy(files[4], files[5])
    blocks_run.clear()
    again = cw.study(**STUDY, rng=1, checkpoint=tmp_path)
    assert sorted(map(file_name, blocks_run)) == [files[i].name for i in (0, 1, 2, 5)]
    np.testing.assert_array_equal(again.estimates, whole.estimates)
    np.testing.assert_array_equal(again._tallies.errors, cw.study(**STUDY, rng=1)._tallies.errors)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"rng": 2}, "rng"),
        ({"ballots": 51}, "cells"),
        ({"kind": "wald"}, "kind"),
        ({"replicates": 7}, "replicates"),
    ],
)
def test_another_studys_checkpoint_is_refused_and_untouched(tmp_path, change, name):
    cw.study(**STUDY, rng=1, checkpoint=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"different study, with other {name}"):
        cw.study(**STUDY | {"rng": 1} | change, checkpoint=tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "mine", "not a study's checkpoint"),
        ("study.json", "{", "damaged study.json"),
        ("study.json", json.dumps({"format": 1, "streams": 99}), "random streams 99"),
    ],
)
def test_other_folders_are_refused_and_untouched(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        cw.study(**STUDY, checkpoint=tmp_path)
    assert contents(tmp_path) == {name: text.encode()}


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    def fill_up(_):
        if len(list(tmp_path.glob("block-*"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fill_up)
        with pytest.raises(OSError, match=r"No space left.*finished blocks are kept"):
            cw.study(**STUDY, rng=1, checkpoint=tmp_path)
    assert [name[:5] for name in sorted(contents(tmp_path))] == ["block", "block", "study"]
    np.testing.assert_array_equal(
        cw.study(**STUDY, rng=1, checkpoint=tmp_path)._tallies.errors,
        cw.study(**STUDY, rng=1)._tallies.errors,
    )


def test_of_processes_that_start_together_one_wins_and_the_rest_join_or_are_refused(python):
    code = """
        import multiprocessing, os
        import cwfast as cw

        def run(beta, folder, gate, answers):
            gate.wait()
            try:
                answers.put((beta, cw.study(beta, 50, 9, checkpoint=folder).to_frame().bias[0]))
            except ValueError as error:
                answers.put("different study" in str(error))

        if __name__ == "__main__":
            cw.study(1, 50, 9).to_frame()
            context = multiprocessing.get_context("fork")
            for trial in range(6):
                gate, answers = context.Barrier(4), context.Queue()
                for beta in (1, 2, 1, 2):
                    context.Process(target=run, args=(beta, f"run{trial}", gate, answers)).start()
                found = [answers.get() for _ in range(4)]
                stored = cw.load_study(f"run{trial}").to_frame()
                print(found.count(True), found.count((stored.beta[0], stored.bias[0])))
    """
    assert python(code).split() == ["2", "2"] * 6


def test_a_start_that_was_killed_does_not_block_the_folder(tmp_path):
    (tmp_path / ".lock").touch()
    (tmp_path / ".filelock-probe-0123").mkdir()  # filelock makes one where O_TMPFILE is missing
    (tmp_path / ".DS_Store").touch()
    (tmp_path / ".0123.partial").write_text("{")
    assert cw.study(**STUDY, rng=1, checkpoint=tmp_path) == cw.study(**STUDY, rng=1)
