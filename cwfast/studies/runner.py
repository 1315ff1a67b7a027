"""`study`: share out the blocks, and add up their outcomes in a fixed order."""

import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from cwfast._support import blocks, checks
from cwfast._support.checks import Seed
from cwfast._support.progress import QUIET_SECONDS, is_watched
from cwfast.estimation.methods.base import DEFAULT_BANDS, Bands
from cwfast.models import sampling
from cwfast.studies.cells import AXES, check_cells
from cwfast.studies.checkpoint import Checkpoint
from cwfast.studies.collection import Collection
from cwfast.studies.design import (
    Design,
    Function,
    Truth,
    check_design,
    check_methods,
    check_settings,
)
from cwfast.studies.fingerprints import compute_fingerprint
from cwfast.studies.outcomes import Outcome
from cwfast.studies.schedule import Block, blocks_between
from cwfast.studies.study_result import StudyResult
from cwfast.studies.tasks import Task, list_tasks

Runner = Callable[[Design, Iterable[Block]], Generator[Outcome]]


def study(
    beta: ArrayLike | None = None,
    population: ArrayLike | None = None,
    ballots: ArrayLike | None = None,
    *,
    observed: ArrayLike | None = None,
    field: ArrayLike | None = None,
    null: ArrayLike | None = None,
    cells: Any = None,
    truth: Truth | None = None,
    methods: str | Function | Sequence[str | Function] | Mapping[str, str | Function] = "mle",
    replicates: int = 1000,
    level: float = 0.95,
    kind: str = "robust",
    bands: Bands = DEFAULT_BANDS,
    keep: bool = False,
    rng: Seed = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str = "cpu",
) -> StudyResult:
    """Simulate some methods in each cell of a grid or a table.

    All methods see the same samples. The result is the same for any ``workers`` and ``executor``.

    Parameters
    ----------
    beta, population, ballots : array_like
        The values of β, of N, and of the number of ballots in one sample (up to 1e9).
    observed : array_like, optional
        The values of K; by default all votes are seen.
    field : array_like, optional
        The values of the true h; by default 0.
    null : array_like, optional
        Values of β to test. The result then has each method's rate of ``rejection``.
    cells : pandas.DataFrame or list of dict, optional
        A cell in each row, with any of those six as columns and any others of your own. The ones
        that are given as arguments are crossed with every row.
    truth : callable, optional
        Maps a cell to the model to draw from; by default `CurieWeiss`. Each group is judged against
        the model's own β if it has one, and otherwise against the cell's ``beta``.
    methods : str, callable, or a sequence or mapping of them, optional
        Those of `fit` by name, or functions of a `Batch`. A function returns an estimate for each
        replicate, or a mapping with any of "estimate", "low", "high", "pvalue", "target" and
        statistics of its own.
    replicates : int, optional
        The number of samples in each cell.
    level, kind : optional
        The interval whose coverage is measured, as in `Fit.conf_int`.
    bands : (float, float), optional
        As in `fit`.
    keep : bool, optional
        Keep every estimate. Otherwise memory does not grow with ``replicates``.
    rng : optional
        Anything that `numpy.random.default_rng` takes. A Generator is advanced.
    workers : int, optional
        The number of threads; by default all usable cores.
    executor : distributed.Client or concurrent.futures.Executor, optional
        Run the blocks there instead.
    checkpoint : path, optional
        A folder for finished blocks. The same call resumes from it, with or without a seed.
        So does one that asks for more replicates.
    device : {"cpu", "cuda"}, optional
        "cuda" gives the same draws on an NVIDIA GPU, and needs the ``cuda`` extra.

    Examples
    --------
    >>> result = cw.study(beta=[0.5, 1.5], population=1000, ballots=100, replicates=10_000, rng=1)
    >>> frame = result.to_frame()
    >>> bool(np.allclose(frame.sd, frame.theory_sd, rtol=0.06))
    True
    """
    axes = dict(zip(AXES, (beta, population, observed, ballots, field, null), strict=True))
    chosen, key = check_methods(methods), sampling.new_key(sampling.generator(rng))
    settings = check_settings(chosen, replicates, level, kind, bands, keep, key)
    design = check_design(check_cells(cells, axes, truth is not None), settings, truth)
    functions = {
        m: method for m, method in enumerate(chosen.values()) if not isinstance(method, str)
    }
    run = _choose_runner(design, functions, device, executor, workers)
    store, finished = None, []
    if checkpoint is not None:
        fingerprint = compute_fingerprint(design)
        store = Checkpoint.start_or_join(Path(checkpoint), design, fingerprint)
        requested = design
        design = store.match(requested, fingerprint, rng is not None)
        if not design.has_targets_of(requested):
            warnings.warn(
                f"{store.name} was started by cwfast 0.2, and keeps the cells' beta as its target; "
                "use another folder to judge each group against the truth's beta",
                stacklevel=2,
            )
        if functions:
            _require_same_functions(store, design, run)
        finished = [block for block, _ in store.finished(settings.replicates, to_add_to=True)]
        store.ask_for(settings.replicates)

    total, collection = len(design.cells) * settings.replicates, Collection(design)
    outcomes = _outcomes(design, run, store, finished)
    with _progress_bar(total) as advance, closing(outcomes):
        for block, outcome in outcomes:
            collection.add(block, outcome)
            advance(block.size)
    return StudyResult._of(collection)


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts finished samples."""
    if not is_watched():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" samples", unit_scale=True, delay=QUIET_SECONDS) as bar:
        yield bar.update


def _choose_runner(
    design: Design,
    functions: Mapping[int, Function],
    device: str,
    executor: Any,
    workers: int | None,
) -> Runner:
    threads = blocks.thread_count(workers)
    if checks.choice(device, "device", ("cpu", "cuda")) == "cuda":
        if executor is not None:
            raise ValueError("device='cuda' runs on this machine's GPU, and takes no executor")
        from cwfast.studies import gpu

        gpu.require_support(design)
        return gpu.run_blocks
    run_tasks = partial(blocks.map_blocks, Task.run, workers=threads)
    if executor is not None:
        from cwfast.studies import executors

        run_tasks = partial(executors.run_on, executors.check_executor(executor))

    def run_blocks(design: Design, pending: Iterable[Block]) -> Generator[Outcome]:
        with closing(run_tasks(list_tasks(design, functions, pending))) as results:  # type: ignore[type-var]
            for outcomes in results:
                yield from outcomes

    return run_blocks


def _require_same_functions(store: Checkpoint, design: Design, run: Runner) -> None:
    """Have the functions repeat a stored batch of each cell."""
    probes = store.witnessed(design)
    with closing(run(design, probes)) as again:
        for (block, stored), new in zip(probes.items(), again, strict=True):
            store.require_alike(block, stored, new)


def _all_blocks(design: Design, finished: list[Block]) -> Iterator[Block]:
    """Yield the finished blocks, and new ones in the gaps between them."""
    rest = finished[::-1]
    for stream in range(len(design.cells)):
        reached = 0
        while rest and rest[-1].stream == stream:
            yield from blocks_between(design, stream, reached, rest[-1].first)
            reached = rest[-1].end
            yield rest.pop()
        yield from blocks_between(design, stream, reached, design.settings.replicates)


def _outcomes(
    design: Design,
    run: Runner,
    store: Checkpoint | None,
    finished: list[Block],
) -> Generator[tuple[Block, Outcome], None, None]:
    """Yield every block in order, from the checkpoint or freshly run and saved."""
    stored, (ahead, behind) = set(finished), tee(_all_blocks(design, finished))
    with closing(run(design, (b for b in ahead if b not in stored))) as fresh:
        for block in behind:
            if store is not None and block in stored:
                loaded = store.load(block)
                yield block, loaded or list(run(design, [block])).pop()
                continue
            outcome = next(fresh)
            if store is not None:
                store.save(block, outcome)
            yield block, outcome
