"""The GPU path: compiled to PTX and simulated anywhere, and run where there is a GPU."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cwfast as cw
from cwfast._kernels.study.tallies import POWERS, REJECTED

needs_extra = pytest.mark.skipif(find_spec("numba_cuda") is None, reason="needs the cuda extra")
COUNTS = [*range(POWERS), REJECTED]
BANDED_TOO = ["moment", "pair", "asymptotic"]
CASES = {
    "table": {"beta": [0.5, 1.5], "population": 101, "ballots": 7, "methods": ["mle", "pair"]},
    "envelope": {"beta": 1.0, "population": 10**15, "ballots": 30, "kind": "wald"},
    "histogram": {"beta": 1.2, "population": 20, "ballots": 10**6, "kind": "guaranteed"},
    "unanimous": {"beta": 4.0, "population": 50, "ballots": 16, "kind": "likelihood", "null": 2},
    "survey": {
        "beta": [0.5, 1.4],
        "population": 500,
        "observed": 20,
        "ballots": 9,
        "methods": BANDED_TOO,
    },
}
LARGE_CASES = {
    "strands": {"beta": 0.7, "population": 10**9, "ballots": 20_001},
    "wide survey": {
        "beta": 1.5,
        "population": 10**15,
        "observed": 10**13,
        "ballots": 50,
        "methods": BANDED_TOO,
    },
}


def compare_devices(case, replicates):
    cpu, gpu = (
        cw.study(**case, replicates=replicates, keep=True, rng=7, device=d) for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.estimates, cpu.estimates, rtol=1e-12, atol=1e-13)
    np.testing.assert_array_equal(gpu._tallies.errors[:, COUNTS], cpu._tallies.errors[:, COUNTS])
    np.testing.assert_allclose(gpu.to_frame().rmse, cpu.to_frame().rmse, rtol=1e-7)


@pytest.fixture
def has_gpu():
    from numba import cuda

    return cuda.is_available()


@needs_extra
@pytest.mark.parametrize("capability", [(7, 5), (9, 0)], ids=["the least", "Hopper"])
def test_every_kernel_compiles(python, capability):
    code = """
        from types import SimpleNamespace
        from numba import cuda
        from numba.cuda import dispatcher
        from cwfast._kernels.compile import signature
        from cwfast._kernels.study import device
        from cwfast.studies import gpu

        dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
        for kernel in (device.simulate, device.draw_strands, device.add_up):
            with gpu.compiling():
                ptx, _ = cuda.compile_ptx(kernel, signature(kernel), cc=CAPABILITY)
            print(ptx.count(".target sm_%d%d" % CAPABILITY))
    """
    assert python(code.replace("CAPABILITY", str(capability))).split() == ["1"] * 3


@needs_extra
def test_the_simulator_agrees_with_the_cpu(python):
    code = """
        from cwfast.studies import gpu
        from test_gpu import CASES, LARGE_CASES, compare_devices

        gpu.device.THREADS, gpu._DRAWS_PER_THREAD = 8, 100
        compare_devices(LARGE_CASES["strands"], 2)
        for name, case in CASES.items():
            compare_devices(case, 21)
            print(name)
    """
    printed = python(code, NUMBA_ENABLE_CUDASIM=1, PYTHONPATH=Path(__file__).parent)
    assert printed.splitlines() == list(CASES)


@needs_extra
@pytest.mark.parametrize("ballots", [1, 100, 2**14, 2**14 + 1, 10**9])
@pytest.mark.parametrize("population", [20, 10**5, 10**15])
def test_a_launch_is_bounded(population, ballots, monkeypatch):
    from cwfast._kernels.random.replicates import get_plan
    from cwfast.studies import gpu
    from cwfast.studies.tabulated import TabulatedJob

    def first_launch(design, blocks):
        job, block = TabulatedJob.from_design(design, range(1)), next(iter(blocks))
        plan = get_plan(job.plans, 0)
        replicates = gpu.blocks_per_launch(job, block.size) * block.size
        is_long = ballots > 2**14 and not len(plan.margins)
        each = (
            min(gpu.ballots_per_launch(replicates), ballots) if is_long else job.sample_costs.item()
        )
        assert each * replicates <= 2**34
        assert each <= 2**20 * (64 if is_long else 1)
        raise InterruptedError

    monkeypatch.setattr(gpu, "run_blocks", first_launch)
    monkeypatch.setattr(gpu, "require_support", lambda design: None)
    with pytest.raises(InterruptedError):
        cw.study(1.0, population, ballots, replicates=10**12, device="cuda")


@needs_extra
def test_what_the_gpu_cannot_do_is_refused_by_name(has_gpu):
    for options, name in [
        ({"observed": 10}, "method 'mle' with unseen votes"),
        ({"field": [0, 0.1]}, "a field"),
        ({"truth": lambda cell: cw.CurieWeiss(1, 100)}, "truth="),
        ({"methods": ["mle", len]}, "the function 'len'"),
    ]:
        with pytest.raises(ValueError, match=f"does not run {name}"):
            cw.study(1.5, 100, 10, **options, device="cuda")
    if not has_gpu:
        with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
            cw.study(1.5, 100, 10, device="cuda")


@needs_extra
@pytest.mark.gpu
class TestOnHardware:
    @pytest.fixture(autouse=True)
    def skip_without_gpu(self, has_gpu):
        if not has_gpu:
            pytest.skip("needs an NVIDIA GPU")

    @pytest.mark.parametrize("name", CASES)
    def test_the_same_seed_gives_the_same_estimates(self, name):
        compare_devices(CASES[name], 400_001)

    @pytest.mark.parametrize("name", LARGE_CASES)
    def test_long_samples_and_wide_surveys(self, name):
        compare_devices(LARGE_CASES[name], 1001)

    def test_a_checkpoint_moves_between_devices(self, tmp_path):
        case = {"beta": 1.2, "population": 1000, "ballots": 100, "replicates": 10**6, "rng": 1}
        whole = cw.study(**case, device="cuda", checkpoint=tmp_path)
        np.testing.assert_array_equal(
            cw.study(**case, device="cuda")._tallies.errors, whole._tallies.errors
        )
        for path in sorted(tmp_path.glob("block-*"))[::2]:
            path.unlink()
        resumed = cw.study(**case, checkpoint=tmp_path)
        pd.testing.assert_frame_equal(resumed.to_frame(), whole.to_frame(), rtol=1e-9, atol=0)
