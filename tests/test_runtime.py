"""The ways in which Numba code goes wrong in a real process, each designed out."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest

import cwfast as cw
from cwfast._kernels.compile import resources, signature
from cwfast._kernels.law import moments
from cwfast._support import blocks


def job(seed):
    model = cw.CurieWeiss(np.linspace(0, 2, 20_000), np.arange(20_000) + 50)
    margins = cw.CurieWeiss(1.2, 100).sample_margins(10**6, rng=seed, workers=2)
    return model.moment(2, workers=2).sum(), cw.fit(cw.Sample.from_margins(margins, 100)).beta


def test_many_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(job, range(16))) == list(map(job, range(16)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_and_spawned_children(python):
    job(0)
    code = """
        import multiprocessing
        from test_runtime import job

        if __name__ == "__main__":
            first = job(0)
            for method in ("fork", "forkserver", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.map(job, [0, 0]) == [first, first])
    """
    assert python(code, PYTHONPATH=os.pathsep.join(sys.path)).split() == ["True"] * 3


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(resources, "_get_cpu_count", lambda: 8)
    monkeypatch.setattr(resources, "_core_quota", resources._core_quota.__wrapped__)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: None)
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(("quota", "threads"), [(None, 8), (0.5, 1), (2.5, 3), (64.0, 8)])
def test_threads_heed_a_containers_limit(quota, threads, eight_cores, monkeypatch):
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: quota)
    assert (blocks.thread_count(None), blocks.thread_count(5)) == (threads, 5)


@pytest.mark.parametrize("name", ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS"])
@pytest.mark.parametrize(
    ("value", "expected"), [("1", 1), (" 3, 2", 3), ("64", 8), ("0", 8), ("", 8), ("auto", 8)]
)
def test_thread_variables_bound_the_default(name, value, expected, eight_cores, monkeypatch):
    with monkeypatch.context() as patch:  # Numba rereads its variable whenever it compiles
        patch.setenv(name, value)
        assert (blocks.thread_count(None), blocks.thread_count(5)) == (expected, 5)


def test_python_cpu_count_bounds_threads_and_compiler_processes(python):
    code = """
        from cwfast._kernels.compile import processes, resources
        print(resources.usable_cores(), processes.room())
    """
    assert python(code, PYTHON_CPU_COUNT=1).split() == ["1", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs enforced resource limits")
@pytest.mark.parametrize("name", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_an_address_space_limit_bounds_threads_and_memory(name, python, monkeypatch):
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    code = f"""
        import resource
        from cwfast._kernels.compile import resources
        from cwfast._support import checks

        resources._core_quota = lambda: None
        resource.setrlimit(resource.{name}, (2**31, resource.getrlimit(resource.{name})[1]))
        print(resources.usable_cores())
        checks.fits_in_memory(2**28, "a small output")
        try:
            checks.fits_in_memory(2**31 - 2**20, "an output")  # the interpreter takes some too
        except ValueError as error:
            print(error)
    """
    output = python(code, PYTHON_CPU_COUNT=64, OPENBLAS_NUM_THREADS=1)
    assert output.startswith("8\nan output would take 2.1 GB")


def test_an_output_past_a_containers_memory_is_refused(monkeypatch):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=5 * 10**8))
    with pytest.raises(ValueError, match=r"would take 0.8 GB, and this machine has 0.5 GB"):
        cw.CurieWeiss(1.0, 10).sample_margins(10**8)


def test_a_kernel_has_one_signature():
    arguments = [0, 1, np.ones(1), np.ones(1), np.zeros(1), 0, np.empty((1, 1))]
    assert len(signature(moments.summaries.run)) == len(arguments)
    moments.summaries.run(*arguments)
    arguments[2] = np.ones(1, np.float32)
    with pytest.raises(TypeError, match="No matching definition"):
        moments.summaries.run(*arguments)


def test_a_fit_loads_nothing_heavy(python):
    code = """
        import sys
        import cwfast as cw

        print("numba" in sys.modules)
        cw.fit(cw.Sample.from_margins([2, 4], 10))
        heavy = ["pandas", "scipy.stats", "scipy.special", "matplotlib", "dask", "numba.cuda"]
        heavy.append("proclimits")
        print([name for name in heavy if name in sys.modules])
    """
    assert python(code).split() == ["False", "[]"]


def test_a_missing_extra_names_itself(python):
    code = """
        import sys

        sys.modules.update(matplotlib=None, numba_cuda=None)
        import cwfast as cw

        for call in ("plots", "study(1, 9, 9, device='cuda')"):
            try:
                eval(f"cw.{call}")
            except ImportError as error:
                print(str(error).split("'")[-2])
    """
    assert python(code).split() == ["plot", "cuda"]


@pytest.mark.slow
def test_the_same_draws_on_a_cpu_without_vector_units(python):
    code = """
        import hashlib
        import cwfast as cw

        model = cw.CurieWeiss([0.0, 0.5, 1.0, 1.5], [4, 1000, 10**12, 300], [0, 0, 0, 0.01])
        draws = [
            model.sample_margins(10**5, rng=1),
            model.subset([2, 30, 10**9, 299]).sample_margins(10**4, rng=1),
            cw.CurieWeiss(1.2, [9, 500]).sample_votes(100, rng=1),
            cw.study(1.2, 50, 10**5, rng=1).replay(0, 3).margins,
        ]
        print([hashlib.sha256(array.tobytes()).hexdigest() for array in draws])
    """
    assert python(code) == python(code, NUMBA_CPU_NAME="generic")
