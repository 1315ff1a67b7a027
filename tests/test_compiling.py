"""Compiling: once for each helper, on idle cores, with a notice, and safely around a fork."""

import gc
import io
import multiprocessing
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numba
import pytest

import cwfast as cw
from cwfast._kernels.compile import (
    call_tree,
    first_runs,
    helper,
    inline,
    kernel,
    loading,
    notice,
    processes,
    reduction,
    storage,
)

SMALL = [f"cwfast._kernels.numeric.interpolant.{name}" for name in ("piece_points", "sample_keys")]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "_crew", None)
    storage.prepare()


@helper
def _scaled(x, factor):
    return x * factor


@inline
def _twice(x):
    return _scaled(x, 2)


@reduction
def _thrice(x):
    return _scaled(x, 3)


def ninefold(x: float) -> float:
    return _twice(x) + _thrice(x) + _scaled(x, 4)


def negated(x: float) -> float:
    return -x


def test_a_helper_is_compiled_once_for_all_callers_and_constants():
    assert kernel(ninefold)(1.5) == 13.5
    assert call_tree.dispatcher_of(_scaled, True).signatures == [(numba.float64, numba.int64)]
    assert numba.njit(ninefold)(1.5) == 13.5  # as in a user's own code
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("module", "is_terminal", "quiet", "is_shown"),
    [
        ("io", True, 0.1, True),
        ("ipykernel", False, 0.1, True),
        ("io", False, 0.1, False),
        ("io", True, 2.0, False),
    ],
    ids=["terminal", "notebook", "pipe", "short"],
)
def test_the_notice(module, is_terminal, quiet, is_shown, monkeypatch):
    stream = type(
        "Stream", (io.StringIO,), {"__module__": module, "isatty": lambda _: is_terminal}
    )()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(notice, "QUIET_SECONDS", quiet)
    monkeypatch.setattr(notice, "_ended", -float("inf"))
    monkeypatch.setattr(loading.Loader, "load", lambda self: time.sleep(0.6) or self.function)
    assert kernel(negated)(1.0) == -1.0
    expected = r"(\rcwfast is compiling.*negated \d+%, \d+ s)+\r +\r" if is_shown else ""
    assert re.fullmatch(expected, stream.getvalue())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_cached", [False, True])
def test_a_fork_while_another_thread_loads_a_kernel(is_cached, monkeypatch):
    if is_cached:
        kernel(negated)(1.0)
    inside, attach = threading.Event(), storage.attach
    monkeypatch.setattr(storage, "attach", lambda d: (inside.set(), time.sleep(0.2), attach(d)))
    thread = threading.Thread(target=kernel(negated), args=(1.0,))
    thread.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int(kernel(negated)(-7.0))), daemon=True
    )
    child.start()
    child.join(60)
    thread.join()
    assert child.exitcode == 7


def test_every_kernel_is_found():
    sources = (Path(cw.__file__).parent / "_kernels").rglob("*.py")
    text = "".join(path.read_text(encoding="utf-8") for path in sources)
    declared = re.findall(r"^@(?:range_)?kernel\b.*?^def (\w+)", text, re.M | re.S)
    found = loading.all_kernels()
    assert set(declared) <= {each.function.__name__ for each in found}
    listed = {f"cwfast._kernels.{name}" for names in first_runs.UPCOMING.values() for name in names}
    assert listed <= {each.name for each in found}


@pytest.fixture
def small_kernels(monkeypatch):
    """Two kernels that this process has yet to compile, and room for one more process."""
    loading.all_kernels()
    monkeypatch.setattr(loading, "KERNELS", dict(loading.KERNELS))
    fresh = [loading.KERNELS[name] for name in SMALL]
    for each in fresh:
        monkeypatch.setattr(each, "_compiled", None)
    monkeypatch.setattr(loading, "all_kernels", lambda: fresh)
    monkeypatch.setattr(processes, "room", lambda: 1)
    return fresh


def test_compile_all_fills_the_cache_with_another_process(small_kernels):
    folder = loading.compile_all()
    assert len(list(folder.rglob("*.nbc"))) == 2
    assert [bool(each.load().stats.cache_hits) for each in small_kernels] == [True, False]


def test_compile_all_says_if_it_cannot_save(small_kernels, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(OSError, match=r"cannot be saved in .*NUMBA_CACHE_DIR"):
        loading.compile_all()


@pytest.mark.parametrize("program", ["raise SystemExit", "import sys; sys.stdin.readline()"])
def test_a_process_that_dies_loses_nothing(program, small_kernels, monkeypatch):
    monkeypatch.setattr(processes, "_PROGRAM", program)
    assert len(list(loading.compile_all().rglob("*.nbc"))) == 2


def test_processes_are_not_multiplied(small_kernels, monkeypatch):
    crew = first_runs.start(SMALL)
    assert crew.is_working
    assert first_runs.start(SMALL) is None  # as another user of the same cache is told
    crew.stop()
    assert not list(storage.folder().glob("compiling*"))
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    assert first_runs.start(SMALL) is None


def test_a_job_names_its_kernels():
    assert first_runs.upcoming() == []
    names = eval(
        "upcoming()", {"__name__": "cwfast.studies.runner", "upcoming": first_runs.upcoming}
    )
    assert "cwfast._kernels.random.replicates.sum_samples" in names


@pytest.mark.slow
@pytest.mark.parametrize("end", ["os._exit(0)", "sys.exit()"], ids=["killed", "normally"])
def test_no_process_outlives_its_parent_or_runs_its_script(end, tmp_path):
    psutil = pytest.importorskip("psutil")
    script = tmp_path / "script.py"
    script.write_text(
        "import os, sys, time\n"
        "open('runs', 'a').write('x')\n"
        "from cwfast._kernels.compile import processes\n"
        "crew = processes.Crew(['cwfast._kernels.inference.legendre.subset_rates'], 1, print)\n"
        "print(crew._processes[0].pid, flush=True)\n"
        f"input(); time.sleep(3); {end}\n",
        encoding="utf-8",
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    options["env"] = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, script], **options) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.communicate(b"\n")
    _, alive = psutil.wait_procs([child], timeout=5)
    assert all(process.status() == "zombie" for process in alive)
    assert (tmp_path / "runs").read_text(encoding="utf-8") == "x"
    assert not list(tmp_path.rglob("*.nbc"))
