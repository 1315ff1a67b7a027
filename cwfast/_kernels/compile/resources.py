"""The cores and the memory that this process may use, inside a container or a batch job too."""

import contextlib
import math
import mmap
import os
import sys
from functools import cache
from pathlib import Path

_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
# A thread reserves 72 MiB for its stack and malloc arena. The rest is left for data.
_ADDRESS_SPACE_PER_THREAD = 2**28
# It follows the affinity mask and PYTHON_CPU_COUNT. Python 3.12 does not have it.
_get_cpu_count = getattr(os, "process_cpu_count", os.cpu_count)

if sys.platform == "win32":

    def _get_address_space_limits() -> dict[int, int]:
        return {}

else:
    import resource

    _STATM_COLUMNS = {resource.RLIMIT_AS: 0, resource.RLIMIT_DATA: 5}

    def _get_address_space_limits() -> dict[int, int]:
        """Return each finite soft limit in bytes, keyed by its column in /proc/self/statm."""
        return {
            column: limit
            for name, column in _STATM_COLUMNS.items()
            if (limit := resource.getrlimit(name)[0]) != resource.RLIM_INFINITY
        }


@cache
def _core_quota() -> float | None:
    import proclimits

    return proclimits.get_cpu_limit()


def usable_cores() -> int:
    """Return the default number of threads: the smallest of all limits, and at least 1."""
    cores = _get_cpu_count() or 1
    for name in _THREAD_VARIABLES:
        count = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP lists nested levels
        if count.isdecimal() and int(count):
            cores = min(cores, int(count))
    for limit in _get_address_space_limits().values():
        cores = min(cores, max(limit // _ADDRESS_SPACE_PER_THREAD, 1))
    return min(cores, math.ceil(_core_quota() or cores))


def _get_mapped_bytes(column: int) -> int:
    with contextlib.suppress(OSError):  # only Linux has the file
        return int(Path("/proc/self/statm").read_bytes().split()[column]) * mmap.PAGESIZE
    return 0


def usable_memory() -> float:
    """Return it in bytes. Under an address-space limit, that is the part not yet mapped."""
    import proclimits

    budget = proclimits.get_memory_budget()
    memory = budget.limit if budget else proclimits.get_machine_memory_bytes() or math.inf
    for column, limit in _get_address_space_limits().items():
        memory = min(memory, max(limit - _get_mapped_bytes(column), 0))
    return memory
