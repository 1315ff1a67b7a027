"""Time studies on more and more threads, and compare that with linear scaling.

    python -m benchmarks.threads

Linear scaling counts physical cores only. The row "kernel alone" repeats one cache-resident kernel
with no Python between its calls, and so shows what the machine's cores can give.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil

import cwfast as cw
from cwfast.models import repeated_samples

from .timing import measure_best_time

TARGET_EFFICIENCY = 0.75
STUDIES = {
    "1e8 replicates of 10 ballots": {"beta": 0.5, "ballots": 10, "replicates": 10**8},
    "1e7 replicates of 100 ballots": {"beta": 0.5, "ballots": 100, "replicates": 10**7},
    "2000 cells of 10,000 replicates": {
        "beta": np.linspace(0.1, 2, 2000),
        "ballots": 30,
        "replicates": 10_000,
    },
    "2000 cells of 1000 replicates": {"beta": np.linspace(0.1, 2, 2000), "ballots": 30},
}


def run_kernel_alone(workers):
    plans = repeated_samples.plan_one_model(cw.CurieWeiss(0.5, 1000), 10_000)
    draw = partial(repeated_samples.draw_totals, plans, np.array([1, 2], np.uint64), 0, count=1024)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(draw, range(64)))


def main():
    physical_cores = psutil.cpu_count(logical=False)
    thread_counts = sorted({1, min(4, physical_cores), physical_cores, os.cpu_count()})
    print(
        f"{physical_cores} physical cores, {os.cpu_count()} logical; target {TARGET_EFFICIENCY:.0%}"
    )
    cases = {name: partial(cw.study, population=1000, **case) for name, case in STUDIES.items()}
    for name, run in ({"kernel alone": run_kernel_alone} | cases).items():
        seconds = {n: measure_best_time(partial(run, workers=n), 2)[0] for n in thread_counts}
        columns = [
            f"{n}: {1e3 * time:6.0f} ms {seconds[1] / time / min(n, physical_cores):4.0%}"
            for n, time in seconds.items()
        ]
        print(f"{name:<32}", *columns, sep="   ")


if __name__ == "__main__":
    main()
