"""Studies on an NVIDIA GPU: what it runs, and its launches. It accelerates the tabulated path."""

import itertools
import warnings
from collections import abc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference.mean_square import TIE
from cwfast._kernels.random.replicates import SamplePlan, Sums, get_plan, strands_for
from cwfast._kernels.random.streams import LANES, Generator
from cwfast._kernels.study.tallies import CENTRE, TALLIES
from cwfast._support.advice import Option, OptionError
from cwfast.estimation.cases import Cases
from cwfast.studies.design import Design
from cwfast.studies.outcomes import Outcome
from cwfast.studies.schedule import Block
from cwfast.studies.tabulated import TabulatedJob

if find_spec("numba_cuda") is None:
    raise ImportError("device='cuda' needs numba-cuda: install cwfast with its 'cuda' extra")

from numba import config, cuda

from cwfast._kernels.study import device

LEAST_CAPABILITY = (7, 5)  # that CUDA 13 compiles for
REGISTERS = 96  # the draws need few, and the rest of the kernel must not crowd their threads out
_MOST_GROUPS = 256  # of threads, for one block
_BLOCKS_AT_A_TIME = 128  # or as many as it takes to have this many threads:
_ENOUGH_THREADS = 2**15
# Ctrl-C waits for a launch, so each is bounded. An H100 makes 3e11 draws a second.
_DRAWS_PER_LAUNCH = 2**34
_DRAWS_PER_THREAD = 2**20
_ODDS_MARGIN = 1.1  # the curves reach this factor past the odds that a sample can have


@contextmanager
def compiling() -> Iterator[None]:
    """numba-cuda 0.30 looks up `numpy.row_stack` when it compiles, and NumPy 2.5 has none."""
    is_missing = "row_stack" not in vars(np)
    vars(np).setdefault("row_stack", np.vstack)
    try:
        yield
    finally:
        if is_missing:
            del vars(np)["row_stack"]


@cache
def _kernel(function: Any) -> Any:
    return cuda.jit(function, **({} if config.ENABLE_CUDASIM else {"max_registers": REGISTERS}))


def require_support(design: Design) -> None:
    """Refuse, before any work, what cannot run on the GPU."""
    settings = design.settings
    refused = [
        f"the function {name!r}"
        for name, known in zip(settings.methods, settings.built_in, strict=True)
        if not known
    ]
    refused += ["truth="] * design.has_truth
    refused += [f"more than {device.MOST_METHODS} methods"] * (
        len(settings.methods) > device.MOST_METHODS
    )
    for cell in () if refused else design.cells:
        is_subset = cell.observed < cell.population
        refused = (
            [f"a field, as in the cell {cell}"]
            if cell.field
            else [
                f"method {method.name!r}{' with unseen votes' * is_subset}, as in the cell {cell}"
                for method in settings.looked_up.values()
                if not method.through_mean_square(is_subset)
            ]
        )
        if refused:
            break
    if refused:
        raise OptionError(
            Option("device", "cuda"), f" does not run {refused[0]}; use ", Option("device", "cpu")
        )
    if not cuda.is_available():
        raise RuntimeError("device='cuda' needs an NVIDIA GPU and its driver, and none was found")
    if (
        not config.ENABLE_CUDASIM
        and (found := tuple(cuda.get_current_device().compute_capability)) < LEAST_CAPABILITY
    ):
        raise RuntimeError(
            f"device='cuda' needs compute capability {LEAST_CAPABILITY} or more, got {found}"
        )


def _upload(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*map(_upload, value))
    return cuda.to_device(value) if isinstance(value, np.ndarray) else value


def _strands(plan: SamplePlan) -> int:
    return 1 if len(plan.margins) else strands_for(plan.ballots)


def blocks_per_launch(job: TabulatedJob, size: int) -> int:
    plan = get_plan(job.plans, 0)
    enough = max(_BLOCKS_AT_A_TIME, _ENOUGH_THREADS // (size * _strands(plan)))
    if _strands(plan) > 1:  # then each launch draws only some of the ballots
        return enough
    return max(min(enough, _DRAWS_PER_LAUNCH // (size * job.sample_costs.item())), 1)


def ballots_per_launch(replicates: int) -> int:
    return LANES * max(min(_DRAWS_PER_LAUNCH // (replicates * LANES), _DRAWS_PER_THREAD), 1)


def run_blocks(design: Design, blocks: Iterable[Block]) -> abc.Generator[Outcome]:
    """Yield the blocks' outcomes. A cell's blocks are launched several at a time."""
    for stream, cell_blocks in itertools.groupby(blocks, lambda block: block.stream):
        cell = _DeviceCell(TabulatedJob.from_design(design, range(stream, stream + 1)))
        pending = iter(cell_blocks)
        for block in pending:
            more = blocks_per_launch(cell.job, block.size) - 1
            with compiling(), warnings.catch_warnings():  # a small study need not fill the GPU
                warnings.filterwarnings("ignore", ".*under-utilization")
                outcomes = cell.run([block, *itertools.islice(pending, more)])
            yield from outcomes


def _bound_odds(plan: SamplePlan, least_excess: float) -> Floats:
    """Return a row of `assessment.find_odds_ranges` that holds for any sample of ``plan``."""
    layout, k = plan.layout, plan.observed
    largest = min(layout.first + 2.0 * ((layout.bins << layout.width_bits) - 1), k)
    odds = [
        max(s * s - k % 2 - least, TIE * least or 4 / plan.ballots)
        / max((k - s) * (k + s), 4 * (k - 1) / plan.ballots)
        for least in (0.0, least_excess)
        for s in (float(layout.first), largest)
    ]
    return np.array([odds]) * np.tile([1 / _ODDS_MARGIN, _ODDS_MARGIN], 2)


class _DeviceCell:
    def __init__(self, job: TabulatedJob) -> None:
        self.job, self._keep = job, job.settings.keep
        cells, plan = job.cells, get_plan(job.plans, 0)
        cases = Cases(cells.beta, cells.population, cells.observed, (), True, 1)
        methods = job.settings.get_mean_square_methods(cells.is_subset).values()
        limits = np.concatenate([method.limit(cases) for method in methods])
        self._centres = np.where(np.isfinite(limits), limits, cells.beta)  # of the sums of powers
        self._name = _upload(job.settings.key_words), job.first_stream
        self.plan = _upload(plan)
        odds_ranges = _bound_odds(plan, job.builder.least_excess.item())
        assessor = job.builder.build_assessor(np.zeros(1, np.int64), odds_ranges)
        self._assessment = _upload(assessor), _upload(self._centres)

    def _draw_strands(self, spans: Any, sizes: list[int]) -> Any:
        plan, columns = self.plan, sum(sizes) * LANES * (_strands(self.plan) > 1)
        drawn = cuda.device_array((len(Sums._fields), columns))
        generators = cuda.device_array((len(Generator._fields), columns), np.uint64)
        step = ballots_per_launch(sum(sizes))
        launch = _kernel(device.draw_strands)[_grid(max(sizes) * LANES, len(sizes)), device.THREADS]
        for begin in range(0, plan.ballots if columns else 0, step):
            launch(
                *self._name, spans, plan, begin, min(begin + step, plan.ballots), generators, drawn
            )
            cuda.synchronize()
        return drawn

    def run(self, batch: list[Block]) -> list[Outcome]:
        firsts, sizes = [block.first for block in batch], [block.size for block in batch]
        spans = _upload(np.column_stack([firsts, sizes, np.cumsum(sizes) - sizes]))
        (groups, blocks), methods = _grid(max(sizes), len(batch)), len(self._centres)
        kept = cuda.device_array((blocks, methods, max(sizes) * self._keep))
        out = device.Outputs(kept, cuda.device_array((blocks, groups, methods * TALLIES)))
        drawn = self._draw_strands(spans, sizes)
        totals = cuda.device_array((blocks, methods * TALLIES))
        _kernel(device.simulate)[(groups, blocks), device.THREADS](
            *self._name, spans, self.plan, drawn, *self._assessment, out
        )
        _kernel(device.add_up)[blocks, methods * TALLIES](out.partial, totals)
        tallies = totals.copy_to_host().reshape(blocks, methods, TALLIES)
        tallies[:, :, CENTRE] = self._centres - self.job.cells.target
        estimates = kept.copy_to_host() if self._keep else np.empty(kept.shape)
        return [Outcome(tallies[i], estimates[i, :, :size]) for i, size in enumerate(sizes)]


def _grid(threads: int, blocks: int) -> tuple[int, int]:
    return min(-(-threads // device.THREADS), _MOST_GROUPS), blocks
