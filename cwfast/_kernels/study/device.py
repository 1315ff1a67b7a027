"""The CUDA kernels of a study: loops and a reduction around the CPU's own scalar functions."""

from typing import NamedTuple

import numpy as np
from numba import cuda, float64

from cwfast._kernels.compile import (
    FloatCube,
    FloatRows,
    Floats,
    IntRows,
    OutFloatCube,
    OutFloatRows,
    OutWordRows,
    Words,
    inline,
)
from cwfast._kernels.random import draws, streams
from cwfast._kernels.random.binomial import binomial
from cwfast._kernels.random.replicates import SamplePlan, Sums, add_ballots, totals_of
from cwfast._kernels.random.streams import LANES, Generator
from cwfast._kernels.study.assessment import Assessor, assess_replicate, tally_replicate
from cwfast._kernels.study.tallies import TALLIES

THREADS = 128
MOST_METHODS = 4


class Outputs(NamedTuple):
    estimates: OutFloatCube  # (blocks, methods, replicates), without replicates unless kept
    partial: OutFloatCube  # (blocks, groups of threads, all the methods' tallies)


@inline
def _draw_histogram(plan: SamplePlan, state: Generator) -> Sums:
    sums, left = Sums(0.0, 0.0, 0.0, 0.0), float(plan.ballots)
    for j in range(len(plan.margins)):
        count, state = binomial(left, plan.chances[j], state)
        sums = add_ballots(sums, plan.margins[j], count, plan.observed, plan.pivot)
        left = left - count
        if left == 0.0:
            break
    return sums


@inline
def _draw_ballots(
    plan: SamplePlan, count: int, sums: Sums, state: Generator
) -> tuple[Sums, Generator]:
    layout, table = plan.layout, plan.table
    mask = np.uint64(np.uint32(draws.slot_mask(layout)))
    for _ in range(0 if layout.width_bits else count):  # two loops keep this one tight
        word, state = streams.step(state)
        index = np.int32(draws.own_or_alias(mask, word, table[word & mask]))
        size = float(layout.first) + 2.0 * float(index)  # a square needs no sign
        sums = add_ballots(sums, size, 1.0, plan.observed, plan.pivot)
    for _ in range(count if layout.width_bits else 0):
        word, state = streams.step(state)
        slot = draws.choose(layout, word, table[word & mask])
        word, state = streams.step(state)
        margin = draws.binned_margin(layout, slot, word)
        margin, state = draws.settle(layout, table, plan.edges, slot, margin, state)
        sums = add_ballots(sums, float(margin), 1.0, plan.observed, plan.pivot)
    return sums, state


@inline
def _sums_at(drawn: FloatRows, i: int) -> Sums:
    return Sums(drawn[0, i], drawn[1, i], drawn[2, i], drawn[3, i])


def draw_strands(
    key: Words,
    stream: int,
    spans: IntRows,
    plan: SamplePlan,
    begin: int,
    end: int,
    generators: OutWordRows,
    drawn: OutFloatRows,
) -> None:
    """Draw some ballots of long replicates, with a thread for each strand of each.

    ``spans`` has each block's first replicate, its size, and its first replicate's place in the
    launch. A column of ``generators`` and ``drawn`` carries a strand from one launch to the next.
    """
    block = cuda.blockIdx.y
    first, size, place = spans[block, 0], spans[block, 1], spans[block, 2]
    for strand in range(cuda.grid(1), size * LANES, cuda.gridsize(1)):
        i = place * LANES + strand
        state = streams.seed(streams.key_of(key), stream, first * LANES + strand)
        sums = Sums(0.0, 0.0, 0.0, 0.0)
        if begin:
            state = Generator(
                generators[0, i], generators[1, i], generators[2, i], generators[3, i]
            )
            sums = _sums_at(drawn, i)
        sums, state = _draw_ballots(
            plan, (end - begin - strand % LANES + LANES - 1) // LANES, sums, state
        )
        generators[0, i], generators[1, i], generators[2, i], generators[3, i] = state
        drawn[0, i], drawn[1, i], drawn[2, i], drawn[3, i] = sums


@inline
def _add_strands(drawn: FloatRows, replicate: int) -> Sums:
    sums = Sums(0.0, 0.0, 0.0, 0.0)
    for i in range(replicate * LANES, (replicate + 1) * LANES):
        more = _sums_at(drawn, i)
        sums = Sums(
            sums.above + more.above,
            sums.below + more.below,
            sums.first + more.first,
            sums.second + more.second,
        )
    return sums


def simulate(
    key: Words,
    stream: int,
    spans: IntRows,
    plan: SamplePlan,
    drawn: FloatRows,
    assessor: Assessor,
    centres: Floats,
    out: Outputs,
) -> None:
    """Draw, estimate and tally, with a thread for each replicate. Long ones are ``drawn`` already.

    A block is a row of the launch's grid, and each group of threads fills a row of ``out.partial``.
    """
    block, methods = cuda.blockIdx.y, len(centres)
    first, size, place = spans[block, 0], spans[block, 1], spans[block, 2]
    mine = cuda.local.array((MOST_METHODS, TALLIES), float64)
    shared = cuda.shared.array(THREADS, float64)
    for column in range(methods * TALLIES):
        mine[column // TALLIES, column % TALLIES] = 0.0
    for i in range(cuda.grid(1), size, cuda.gridsize(1)):
        state = streams.seed(streams.key_of(key), stream, first + i)
        if drawn.shape[1]:
            sums = _add_strands(drawn, place + i)
        elif len(plan.margins):
            sums = _draw_histogram(plan, state)
        else:
            sums, state = _draw_ballots(plan, plan.ballots, Sums(0.0, 0.0, 0.0, 0.0), state)
        above, below, spread = totals_of(sums, plan.ballots)
        for m in range(methods):
            rule = assessor.rules[0, m]
            assessed = assess_replicate(above, below, spread, 0, rule, assessor)
            tally_replicate(assessed, rule, assessor, centres[m], mine[m])
            if out.estimates.shape[2]:
                out.estimates[block, m, i] = assessed.estimate

    thread = cuda.threadIdx.x
    for column in range(methods * TALLIES):  # a fixed tree, so that runs agree to the bit
        shared[thread], reach = mine[column // TALLIES, column % TALLIES], THREADS // 2
        while reach:
            cuda.syncthreads()
            if thread < reach:
                shared[thread] += shared[thread + reach]
            reach //= 2
        if thread == 0:
            out.partial[block, cuda.blockIdx.x, column] = shared[0]
        cuda.syncthreads()


def add_up(partial: FloatCube, out: OutFloatRows) -> None:
    """Add each block's rows of partial tallies."""
    block, column = cuda.blockIdx.x, cuda.threadIdx.x
    total = 0.0
    for row in range(partial.shape[1]):
        total += partial[block, row, column]
    out[block, column] = total
