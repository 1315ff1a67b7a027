"""Time a study of 1e10 draws on a GPU, beside CuPy, JAX and our own CPU path.

    python -m benchmarks.gpu

Every figure is the best of three whole calls, set-up included and compilation excluded. The rivals
draw from an alias table with only 32 random bits, and fuse as much as their libraries can.
"""

import os
import time
from functools import partial

import numpy as np

import cwfast as cw
from cwfast._kernels.study.tallies import COVERED, POWERS

from .rivals import Lattice, inversion_grid, likely

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import cupy as cp
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)

BETA, BALLOTS, REPLICATES = 0.5, 100, 10**8
CHUNK = 5 * 10**6  # replicates at a time
TARGETS = {"best rival": 2.0, "cpu": 10.0}
Z = 1.959963984540054


def alias_table(population):
    """Return thresholds, and the squares of each slot and of its alias, and the inversion grid."""
    lattice = Lattice(population)
    weights = lattice.weights(BETA)[0]
    window = likely(weights)
    slots = 1 << int(window.stop - window.start - 1).bit_length()
    share, squares = np.zeros(slots), np.zeros(slots, np.float32)
    share[: window.stop - window.start] = weights[window] * slots / weights[window].sum()
    squares[: window.stop - window.start] = lattice.squares[window]
    alias, share = np.arange(slots), share.tolist()
    small, large = ([i for i, p in enumerate(share) if (p < 1) == side] for side in (True, False))
    while small and large:
        light, heavy = small.pop(), large[-1]
        alias[light] = heavy
        share[heavy] -= 1 - share[light]
        if share[heavy] < 1:
            small.append(large.pop())
    thresholds = (np.minimum(share, 1) * (2**32 - 1)).astype(np.uint32)
    return (thresholds, squares, squares[alias]), inversion_grid(lattice, BETA, BALLOTS)


def summarise(xp, statistic, grid):
    betas, means, stderrs = grid
    error = xp.interp(statistic, means, betas) - BETA
    covers = abs(error) <= Z * xp.interp(statistic, means, stderrs)
    return xp.stack([error.sum(), (error * error).sum(), covers.sum()])


_ADD_SQUARES = cp.ElementwiseKernel(
    "raw uint32 words, raw uint32 threshold, raw float32 own, raw float32 other, uint32 mask",
    "float32 total",
    f"""total = 0;
    for (long j = 0; j < {BALLOTS}; j++) {{
        unsigned word = words[j * _ind.size() + i], slot = word & mask;
        total += word < threshold[slot] ? own[slot] : other[slot];
    }}""",
    "add_squares",
)


def cupy_study(population):
    table, grid = ([cp.asarray(a) for a in arrays] for arrays in alias_table(population))
    words, totals = cp.empty((BALLOTS, CHUNK), cp.uint32), cp.zeros(3)
    generator = cp.random.RandomState(1, cp.cuda.curand.CURAND_RNG_PSEUDO_PHILOX4_32_10)
    for _ in range(REPLICATES // CHUNK):
        cp.cuda.curand.generate(generator._generator, words.data.ptr, words.size)
        total = _ADD_SQUARES(words, *table, np.uint32(table[0].size - 1), size=CHUNK)
        totals += summarise(cp, total.astype(cp.float64) / BALLOTS, grid)
    return totals.get() / REPLICATES


@jax.jit
def _jax_chunk(key, table, grid):
    threshold, own, other = table
    words = jax.random.bits(key, (BALLOTS, CHUNK), jnp.uint32)
    slot = (words & (threshold.size - 1)).astype(jnp.int32)
    pick = partial(jnp.take, indices=slot, mode="clip")
    total = jnp.where(words < pick(threshold), pick(own), pick(other)).sum(axis=0)
    return summarise(jnp, total.astype(jnp.float64) / BALLOTS, grid)


def jax_study(population, generator):
    table, grid = jax.device_put(alias_table(population))
    keys = jax.random.split(jax.random.key(1, impl=generator), REPLICATES // CHUNK)
    return np.asarray(sum(_jax_chunk(key, table, grid) for key in keys)) / REPLICATES


def our_study(population, device):
    result = cw.study(BETA, population, BALLOTS, replicates=REPLICATES, kind="wald", device=device)
    tallies = result._tallies.errors[0] / REPLICATES
    return tallies[[POWERS, POWERS + 1, COVERED]]


def best_time(function):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        bias, _, coverage = function()
        times.append(time.perf_counter() - start)
    return min(times[1:]), bias, coverage


def main():
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode(), f"and {os.cpu_count()} cores")
    for population in (1000, 10**6):
        runs = {
            "cuda": partial(our_study, population, "cuda"),
            "cpu": partial(our_study, population, "cpu"),
            "CuPy": partial(cupy_study, population),
            "JAX threefry": partial(jax_study, population, "threefry2x32"),
            "JAX rbg": partial(jax_study, population, "rbg"),
        }
        seconds = {}
        for name, run in runs.items():
            seconds[name], bias, coverage = best_time(run)
            print(
                f"N = {population:<8} {name:<13} {1e3 * seconds[name]:7.1f} ms   bias {bias:.5f} "
                f"  coverage {coverage:.4f}"
            )
        seconds["best rival"] = min(seconds[name] for name in list(runs)[2:])
        for name, target in TARGETS.items():
            print(
                f"N = {population:<8} against {name}: "
                f"{seconds[name] / seconds['cuda']:.1f}x (target {target:g}x)"
            )


if __name__ == "__main__":
    main()
