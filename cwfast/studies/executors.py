"""Run blocks on a user's executor, whose workers may be other processes or machines."""

import operator
import pickle
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property, lru_cache, partial
from typing import Any

import cwfast
from cwfast._kernels.compile.storage import kernel_digest
from cwfast._support import blocks
from cwfast.studies.outcomes import Outcome
from cwfast.studies.schedule import Block
from cwfast.studies.serialization import MAX_BY_VALUE_BYTES, serialize
from cwfast.studies.tasks import Job, Task

_TASKS_AHEAD = 1024
# Sent as source text: another Python would crash on bytecode, and another cwfast may lack any
# function that is sent by name.
_WORKER_SOURCE = """
import platform, sys

name, actual, expected = "Python", "%d.%d" % sys.version_info[:2], python_version
if actual == expected:
    import cwfast
    name, actual, expected = "cwfast", cwfast.__version__, cwfast_version
if actual == expected:
    from cwfast._kernels.compile.storage import kernel_digest
    if kernel_digest() != digest:
        actual += " with other kernels"
if actual != expected:
    raise RuntimeError(
        f"the worker on {platform.node()} has {name} {actual}, and this process has {expected}; "
        "install the same version on both"
    )

from cwfast.studies.executors import unpack
from cwfast.studies.schedule import Block
outcomes = unpack(job).run([Block(*block) for block in blocks])
"""


@lru_cache(maxsize=8)
def unpack(job: bytes) -> Job:
    """A worker sets a job up once, however many of its blocks it runs."""
    try:
        return pickle.loads(job)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"the worker on {platform.node()} cannot import what methods or truth refer to "
            f"({error}); install that module on every worker. An uninstalled module's code is "
            f"sent by value only if all that it uses can be pickled in {MAX_BY_VALUE_BYTES:,} bytes"
        ) from error


class _Parcel:
    """A job, which is serialized once for all of its blocks."""

    def __init__(self, job: Job) -> None:
        self.job = job

    @cached_property
    def packed(self) -> bytes:
        return serialize(self.job)


class _Call:
    """Runs a task as it is on a thread, and behind the version checks once it has been pickled."""

    def __init__(self, parcel: _Parcel, task_blocks: Sequence[Block]) -> None:
        self._parcel, self._blocks = parcel, task_blocks

    def __call__(self) -> list[Outcome]:
        return self._parcel.job.run(self._blocks)

    def __reduce__(self) -> tuple[Any, ...]:
        variables = {
            "source": _WORKER_SOURCE,
            "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
            "cwfast_version": cwfast.__version__,
            "digest": kernel_digest(),
            "job": self._parcel.packed,
            "blocks": list(map(tuple, self._blocks)),
        }
        return partial, (eval, "exec(source) or outcomes", variables)


class _DaskExecutor(Executor):
    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, function: Any, /, *args: Any, **_: Any) -> Any:
        # No retries: they repeat a task that raised. Dask reruns a dead worker's tasks regardless.
        return _DaskFuture(self._client.submit(function, *args, pure=False))


class _DaskFuture:
    def __init__(self, future: Any) -> None:
        # Dask's own cancel waits for the scheduler each time. A released task is dropped as well.
        self.result, self.cancel = future.result, future.release


def check_executor(executor: Any) -> Executor:
    if hasattr(executor, "get_executor"):
        return _DaskExecutor(executor)
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a Dask Client or a concurrent.futures.Executor, got {executor!r}"
        )
    return executor


def run_on(executor: Executor, tasks: Iterable[Task]) -> Iterator[list[Outcome]]:
    def calls() -> Iterator[_Call]:
        parcel = None
        for job, task_blocks in tasks:
            parcel = parcel if parcel and parcel.job is job else _Parcel(job)
            yield _Call(parcel, task_blocks)

    return blocks.map_on(executor, operator.call, calls(), _TASKS_AHEAD)
