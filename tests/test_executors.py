"""What a study sends to workers in other processes, and which workers it refuses."""

import importlib
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import cloudpickle
import pytest

import cwfast as cw
from cwfast.studies.serialization import serialize

STUDY = {"beta": 1, "population": 50, "ballots": 9, "replicates": 20, "rng": 1}
HELPER_MODULE = """
import dataclasses

@dataclasses.dataclass
class Scale:
    factor: float
"""
USER_MODULE = """
import threading
import numba
from user_package import helpers

SCALE = helpers.Scale(2.0)
LOCK = threading.Lock()
LARGE_TABLE = bytes(2**21)

def estimate(batch):
    return batch.margins[:, 0] * SCALE.factor * helpers.Scale(3.0).factor

@numba.njit
def estimate_compiled(margins):
    return margins[:, 0] * 1.0

def estimate_with_lock(batch):
    with LOCK:
        return batch.margins[:, 0]

def estimate_with_table(batch):
    return batch.margins[:, 0] + LARGE_TABLE[0]
"""


class SubprocessExecutor(Executor):
    """Runs each call in a new interpreter, which does not inherit ``sys.path``."""

    def __init__(self, interpreter):
        self.interpreter = interpreter

    def submit(self, function, /, *arguments):
        program = "import pickle, sys; f, a = pickle.load(sys.stdin.buffer); f(*a)"
        process = subprocess.run(
            [self.interpreter, "-c", program],
            input=pickle.dumps((function, arguments)),
            capture_output=True,
        )
        future = Future()
        future.set_exception(ChildProcessError(process.returncode, process.stderr.decode()))
        return future


@pytest.fixture(scope="module")
def executor():
    """A worker that starts before the user's package is on ``sys.path``."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(os.getpid).result()
        yield pool


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    (package := tmp_path / "user_package").mkdir()
    for name, source in [("__init__", ""), ("helpers", HELPER_MODULE), ("methods", USER_MODULE)]:
        (package / f"{name}.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("user_package.methods")
    for name in ("user_package", "user_package.helpers", "user_package.methods"):
        del sys.modules[name]


def test_an_uninstalled_modules_functions_are_sent_by_value(executor, user_module):
    user_module.SCALE.factor = 5.0  # as a notebook might
    study = STUDY | {"methods": [user_module.estimate, user_module.estimate_compiled]}
    assert cw.study(**study, executor=executor) == cw.study(**study)
    assert not cloudpickle.list_registry_pickle_by_value()


@pytest.mark.parametrize("name", ["estimate_with_lock", "estimate_with_table"])
def test_a_function_that_cannot_be_copied_is_sent_by_name(name, executor, user_module):
    function = getattr(user_module, name)
    assert pickle.loads(serialize(function)) is function
    with pytest.raises(ImportError, match=r"worker on .*'user_package'.*install that module"):
        cw.study(**STUDY, methods=function, executor=executor)


def test_installed_code_is_sent_by_name(user_module, tmp_path):
    (tmp_path / "user_package-1.0.dist-info").mkdir()
    for value in (user_module.estimate, user_module, cw.fit, pytest.approx, subprocess.run):
        assert pickle.loads(serialize(value)) is value


def find_other_python():
    for minor in {12, 13, 14, 15} - {sys.version_info.minor}:
        path = shutil.which(f"python3.{minor}")
        if path and not subprocess.call([path, "-c", ""]):  # a pyenv shim may lead nowhere
            return path, minor
    return pytest.skip("needs another version of Python on PATH")


def test_a_worker_with_another_python_is_refused():
    interpreter, minor = find_other_python()
    expected = rf"has Python 3\.{minor}, and this process has 3\.{sys.version_info.minor};"
    with pytest.raises(ChildProcessError, match=expected):
        cw.study(
            **STUDY, methods=lambda b: b.margins[:, 0], executor=SubprocessExecutor(interpreter)
        )


@pytest.mark.filterwarnings("ignore")  # Dask's own, about ports
def test_dask_runs_a_failing_function_once(tmp_path):
    from distributed import Client

    def fail(batch):
        with (tmp_path / "calls").open("a") as file:
            file.write("x")
        raise ValueError("expected failure")

    with (
        Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client,
        pytest.raises(RuntimeError, match="expected failure"),
    ):
        cw.study(**STUDY, methods=fail, executor=client)
    assert (tmp_path / "calls").read_text() == "x"
