"""Each way of installing gives a working product, without extras and away from the checkout."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_install_and_run_the_main_job(kind, tmp_path):
    source = f"git+{ROOT.as_uri()}"
    if kind != "git":
        run(sys.executable, "-m", "build", f"--{kind}", "--outdir", tmp_path / "dist", cwd=ROOT)
        (source,) = (tmp_path / "dist").iterdir()
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    run(programs / "pip", "install", source, cwd=tmp_path)
    job = (
        programs / "cwfast",
        "weights",
        shutil.copy(ROOT / "examples/simulated-council.csv", tmp_path),
    )
    assert "Optimal weights" in run(*job, cwd=tmp_path)
    assert "'plot' extra" in run(*job, "--plot", "out.png", cwd=tmp_path, status=1)
    assert list((tmp_path / "env").glob("lib/*/site-packages/cwfast/py.typed"))
