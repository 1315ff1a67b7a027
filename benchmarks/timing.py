"""The timer of the benchmarks that run as scripts."""

import time


def measure_best_time(function, repeat_count):
    """Return the least time of ``repeat_count`` calls after a first one, and the last result."""
    times = []
    for _ in range(repeat_count + 1):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times[1:]), result
