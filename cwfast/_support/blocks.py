"""The one runner: short blocks of serial work, on threads or an executor, in a fixed order.

Kernels hold no lock and start no threads, so they can be called from many threads and after a
fork. Blocks are short, so Ctrl-C takes effect at once.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from cwfast._kernels.compile import RangeKernel
from cwfast._kernels.compile.resources import usable_cores
from cwfast._support import checks

BLOCK_NANOSECONDS = 4e6
_THREADS_FROM_NANOSECONDS = 1e6
_this_thread = threading.local()


def thread_count(workers: int | None) -> int:
    """Return ``workers``, or the number of cores that this process may use."""
    return usable_cores() if workers is None else checks.count(workers, "workers")


def check_workers(workers: int | None) -> None:
    if workers is not None:
        checks.count(workers, "workers")


def map_on[T, R](
    executor: Executor, task: Callable[[T], R], items: Iterable[T], ahead: int
) -> Iterator[R]:
    """Yield results in order, with at most ``ahead`` submitted. Leaving cancels the rest."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(task, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def stop_if_cancelled() -> None:
    """End a block early if its caller has gone. A long block calls this between its steps."""
    if (cancelled := getattr(_this_thread, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


def _heeding[T, R](task: Callable[[T], R]) -> Callable[[T], R]:
    def step(item: T) -> R:
        stop_if_cancelled()
        return task(item)

    return step


@contextmanager
def threads(count: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield a `map` that runs on threads, which last no longer than the block."""
    if count <= 1:
        yield lambda task, items: map(_heeding(task), items)
        return
    cancelled = threading.Event()
    with ThreadPoolExecutor(
        count, initializer=setattr, initargs=(_this_thread, "cancelled", cancelled)
    ) as pool:
        try:
            yield partial(map_on, pool, ahead=4 * count)
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


def map_blocks[T, R](
    task: Callable[[T], R], items: Iterable[T], workers: int | None
) -> Iterator[R]:
    """Yield ``task(item)`` in order, computed on threads."""
    count = thread_count(workers)
    with threads(min(count, len(items)) if isinstance(items, Sequence) else count) as run_all:
        yield from run_all(task, items)


def share_out(
    task: Callable[[int, int], object], size: int, nanoseconds: float, workers: int | None
) -> None:
    """Call ``task(start, stop)`` over ``range(size)``, given one item's rough cost."""
    if size * nanoseconds < _THREADS_FROM_NANOSECONDS:
        check_workers(workers)
        if size:
            task(0, size)
        return
    count = thread_count(workers)
    rounds = -(-int(size * nanoseconds) // int(count * BLOCK_NANOSECONDS))
    step = -(-size // (rounds * count))
    starts = range(0, size, step)
    deque(map_blocks(lambda at: task(at, min(at + step, size)), starts, count), maxlen=0)


def run(kernel: RangeKernel[Any], size: int, *args: Any, workers: int | None = None) -> None:
    """Run a kernel over ``size`` items."""
    share_out(lambda start, stop: kernel.run(start, stop, *args), size, kernel.cost(args), workers)


def rows_of(kernel: RangeKernel[Any], size: int, *args: Any, workers: int | None) -> Any:
    """Run a kernel over ``size`` items, and return its rows of outputs as one array."""
    out = np.empty((kernel.rows, size))
    if size == 1 and (workers is None or (type(workers) is int and workers > 0)):
        kernel.run(0, 1, *args, out)
    else:
        run(kernel, size, *args, out, workers=workers)
    return out


def fill[R](kernel: RangeKernel[R], *args: Any, workers: int | None = None) -> R:
    """Run a kernel over flat arrays, each full length or one long, and return its outputs.

    They are one array, or the kernel's record with an array in each field.
    """
    size = 1
    for arg in args:
        if type(arg) is np.ndarray and arg.ndim == 1 and len(arg) != 1:
            size = len(arg)
    out = rows_of(kernel, size, *args, workers=workers)
    return out[0] if kernel.record is None else kernel.record._make(out)
