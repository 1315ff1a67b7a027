"""Release 0.1.0 as a rival. It is taken from git."""

import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "d54a504"
_SERVE = "import sys, numpy as np, cwfast as cw\nfor line in sys.stdin: exec(line); print('done')"


@cache
def release():
    """Return a folder that holds the release until this process ends."""
    folder = tempfile.TemporaryDirectory()
    archive = Path(folder.name, "release.zip")
    subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder.name)
    return folder


@cache
def _process():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-uc", _SERVE], cwd=release().name, **pipes)


def run_in_release(line):
    """Run a line of Python in a process that keeps the release loaded, and wait for it."""
    print(line, file=_process().stdin, flush=True)
    assert _process().stdout.readline() == "done\n"
