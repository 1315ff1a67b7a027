"""First runs, with an empty cache, against those of release 0.1.0."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from .races import race
from .release import ROOT, release

FIRST_RUNS = {
    "cwfast weights": ["-m", "cwfast", "weights", "examples/simulated-council.csv"],
    "cwfast study": [
        *("-m", "cwfast", "study", "--beta", "0.5", "1.5", "--population", "1000"),
        *("--ballots", "16", "100", "--seed", "1"),
    ],
    "cwfast validate": ["-m", "cwfast", "validate"],
    "cw.study": ["-c", "import cwfast as cw; cw.study([0.5, 1.5], 1000, [16, 100]).to_frame()"],
}


def first_run(arguments, tree):
    """Python may keep bytecode, as it does for an installed package."""
    with tempfile.TemporaryDirectory() as empty:
        settings = {"NUMBA_CACHE_DIR": empty, "PYTHONDONTWRITEBYTECODE": ""}
        subprocess.run(
            [sys.executable, *arguments],
            cwd=tree,  # which Python searches first
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
            check=True,
        )


@race("cold", "{} with an empty cache", dict.fromkeys(FIRST_RUNS, 2), ["cwfast 0.1.0"])
def _(name):
    return [partial(first_run, FIRST_RUNS[name], tree) for tree in (ROOT, release().name)]
