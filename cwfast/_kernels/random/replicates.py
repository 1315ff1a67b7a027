"""Whole samples of ballots, either kept or reduced to three numbers as they are drawn.

Each replicate has its own generators, named by its index, so it is the same however the work is
split. A long one is drawn in `LANES` strands. One with far more ballots than likely margins is
drawn as a histogram.
"""

from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import (
    Floats,
    IntRows,
    OutFloatRows,
    OutFloats,
    OutInts,
    OutWords,
    Words,
    aligned,
    helper,
    inline,
    kernel,
    spliced,
)
from cwfast._kernels.numeric.elementary import as_float
from cwfast._kernels.random.binomial import Attempt, attempt, settle_attempt
from cwfast._kernels.random.draws import ROWS, RUN, Layout, draw_into, layout_at
from cwfast._kernels.random.streams import (
    LANES,
    WORDS,
    U,
    load,
    new_lanes,
    seed_lanes,
    store,
)

_STRANDS_FROM = 2**14  # changing it changes seeded draws
_KEPT_AT_A_TIME = 8 * RUN
STATE = 7 * LANES
_ABOVE, _BELOW, _FIRST, _SECOND, _LEFT, _COUNT, _HEIGHT = range(0, STATE, LANES)

# The columns of `SamplePlans.details` that follow those of a `Layout`.
BALLOTS, OBSERVED, TABLE_START, EDGES_START, HISTOGRAM_START, HISTOGRAM_STOP = range(8, 14)
# The columns of a table of segments. A segment is SIZE replicates of the stream STREAM, from the
# replicate FIRST on. They are drawn by the plan PLAN, and their outputs start at OFFSET.
PLAN, STREAM, FIRST, SIZE, OFFSET = range(5)


class SamplePlan(NamedTuple):
    """How to draw samples of one law; see `models.repeated_samples`."""

    ballots: int
    observed: float
    pivot: float  # a likely margin, about which squares are summed
    layout: Layout
    table: Words
    edges: Floats
    margins: Floats  # those of the histogram; empty if ballots are drawn one by one
    chances: Floats  # of each of them, among it and those after it


class SamplePlans(NamedTuple):
    """The arrays of many `SamplePlan` end to end, with a row of ``details`` for each."""

    details: IntRows
    tables: Words
    edges: Floats
    margins: Floats
    chances: Floats


class SampleTotals(NamedTuple):
    """An entry for each replicate."""

    excess: OutFloats  # of T
    shortfall: OutFloats
    spread: OutFloats  # the sum of the squared deviations of Σ² from T


class Stretch(NamedTuple):
    """The ballots that one call draws. A long replicate takes several, so that Ctrl-C is heard."""

    begin: int
    end: int
    generators: OutWords  # as the last call left them
    sums: OutFloats


class Sums(NamedTuple):
    """Over ballots: Σ²'s excess and shortfall, and its distance from a pivot and that squared."""

    above: float
    below: float
    first: float
    second: float


@spliced  # a helper would return the slices without references
def get_plan(plans: SamplePlans, index: int) -> SamplePlan:
    details = plans.details
    layout = layout_at(details, index)
    table_start = details[index, TABLE_START]
    histogram_start = details[index, HISTOGRAM_START]
    histogram_stop = details[index, HISTOGRAM_STOP]
    return SamplePlan(
        details[index, BALLOTS],
        float(details[index, OBSERVED]),
        layout.first + 2.0 * layout.peak,
        layout,
        plans.tables[table_start : table_start + (layout.sides << layout.side_bits)],
        plans.edges[details[index, EDGES_START] :],
        plans.margins[histogram_start:histogram_stop],
        plans.chances[histogram_start:histogram_stop],
    )


@inline
def strands_for(ballots: int) -> int:
    return LANES if ballots > _STRANDS_FROM else 1


@inline
def add_ballots(sums: Sums, margin: float, count: float, observed: float, pivot: float) -> Sums:
    q = (margin - pivot) * (margin + pivot)
    return Sums(
        sums.above + count * (margin * margin - float(int(observed) & 1)),
        sums.below + count * ((observed - margin) * (observed + margin)),
        sums.first + count * q,
        sums.second + count * q * q,
    )


@inline
def totals_of(sums: Sums, ballots: int) -> tuple[float, float, float]:
    """Return T's excess and shortfall, and the sum of squared deviations of Σ²."""
    spread = max(sums.second - sums.first * sums.first / ballots, 0.0)
    return sums.above / ballots, sums.below / ballots, spread


@inline
def _sums_at(state: OutFloats, i: int) -> Sums:
    return Sums(state[_ABOVE + i], state[_BELOW + i], state[_FIRST + i], state[_SECOND + i])


@inline
def _add(
    state: OutFloats, i: int, margin: float, count: float, observed: float, pivot: float
) -> None:
    sums = add_ballots(_sums_at(state, i), margin, count, observed, pivot)
    state[_ABOVE + i], state[_BELOW + i], state[_FIRST + i], state[_SECOND + i] = sums


@helper
def _sum_ballots(
    plan: SamplePlan, stretch: Stretch, lanes: OutWords, state: OutFloats, drawn: OutInts
) -> None:
    """Draw for 64 replicates, or for the strands of one."""
    observed, pivot = plan.observed, plan.pivot
    ballot_count = min(stretch.end, plan.ballots) - stretch.begin
    for left in range(ballot_count * (LANES // strands_for(plan.ballots)), 0, -RUN):
        draw_into(plan.layout, plan.table, plan.edges, lanes, drawn[:left])
        for i in range(LANES):
            sums = _sums_at(state, i)
            for row in range(RUN // LANES):
                count = 1.0 if i < left - row * LANES else 0.0
                sums = add_ballots(sums, as_float(drawn[row * LANES + i]), count, observed, pivot)
            state[_ABOVE + i], state[_BELOW + i], state[_FIRST + i], state[_SECOND + i] = sums


@helper
def _draw_counts(plan: SamplePlan, j: int, lanes: OutWords, state: OutFloats) -> bool:
    """Give a histogram's margin its share of the ballots that are left. Tell if any still are."""
    chance = plan.chances[j]
    rarer, unsure = min(chance, 1.0 - chance), U(0)
    for i in range(LANES if j == 0 else 0):
        state[_LEFT + i] = plan.ballots
    for i in range(LANES):
        tried = attempt(state[_LEFT + i], rarer, load(lanes, i))
        state[_COUNT + i], state[_HEIGHT + i] = tried.candidate, tried.height
        lanes[WORDS + i] = not tried.is_sure
        store(lanes, i, tried.state)
    for i in range(LANES):  # list them without a branch, which could not be predicted
        lanes[U(WORDS + LANES) + unsure] = i
        unsure += lanes[WORDS + i]
    for place in range(np.int64(unsure)):
        lane: int = np.int64(lanes[WORDS + LANES + place]) & LANES - 1  # type: ignore[assignment]
        tried = Attempt(state[_COUNT + lane], False, state[_HEIGHT + lane], load(lanes, lane))
        state[_COUNT + lane], generator = settle_attempt(state[_LEFT + lane], rarer, tried)
        store(lanes, lane, generator)
    is_open = False
    for i in range(LANES):
        count = state[_COUNT + i]
        state[_COUNT + i] = count if chance <= 0.5 else state[_LEFT + i] - count
        state[_LEFT + i] -= state[_COUNT + i]
        is_open |= state[_LEFT + i] > 0.0
    return is_open


@kernel
def sum_histograms(
    key: Words, plans: SamplePlans, segments: IntRows, kept: OutFloatRows, out: SampleTotals
) -> None:
    """Draw the segments as histograms. ``kept`` is empty, or takes each replicate's counts."""
    lanes, state = new_lanes(ROWS), aligned(STATE)
    for segment in segments:
        plan = get_plan(plans, segment[PLAN])
        for start in range(0, segment[SIZE], LANES):
            offset = segment[OFFSET] + start
            count = min(LANES, segment[SIZE] - start)
            seed_lanes(lanes, key, segment[STREAM], segment[FIRST] + start, LANES)
            for i in range(STATE):
                state[i] = 0.0
            for j in range(len(plan.margins)):
                is_open, margin = _draw_counts(plan, j, lanes, state), plan.margins[j]
                for i in range(LANES):
                    _add(state, i, margin, state[_COUNT + i], plan.observed, plan.pivot)
                for i in range(count if len(kept) else 0):
                    kept[offset + i, j] = state[_COUNT + i]
                if not is_open:
                    break
            _put_totals(state, plan.ballots, offset, count, out)


@helper
def _put_totals(state: OutFloats, ballots: int, start: int, count: int, out: SampleTotals) -> None:
    for i in range(count):
        totals = totals_of(_sums_at(state, i), ballots)
        out.excess[start + i], out.shortfall[start + i], out.spread[start + i] = totals


@kernel
def sum_samples(
    key: Words, plans: SamplePlans, segments: IntRows, stretch: Stretch, out: SampleTotals
) -> None:
    """Draw the segments ballot by ballot. A partial ``stretch`` takes only one replicate."""
    lanes, state, drawn = new_lanes(ROWS), aligned(STATE), np.zeros(RUN, np.int64)
    for segment in segments:
        plan = get_plan(plans, segment[PLAN])
        strands = strands_for(plan.ballots)
        for start in range(0, segment[SIZE], LANES // strands):
            seed_lanes(lanes, key, segment[STREAM], (segment[FIRST] + start) * strands, LANES)
            for i in range(STATE):
                state[i] = stretch.sums[i] if stretch.begin else 0.0
            for i in range(WORDS if stretch.begin else 0):
                lanes[i] = stretch.generators[i]
            _sum_ballots(plan, stretch, lanes, state, drawn)
            for i in range(STATE if stretch.end < plan.ballots else 0):
                stretch.sums[i], stretch.generators[i] = state[i], lanes[i]
            for strand in range(1, strands):
                for row in range(0, _LEFT, LANES):
                    state[row] += state[row + strand]
            count = min(LANES // strands, segment[SIZE] - start)
            _put_totals(state, plan.ballots, segment[OFFSET] + start, count, out)


@kernel
def keep_samples(key: Words, stream: int, first: int, plan: SamplePlan, out: OutFloatRows) -> None:
    """Fill a row with the margins of each replicate that `sum_samples` would add up."""
    lanes, drawn, ballots = new_lanes(ROWS), np.empty(_KEPT_AT_A_TIME, np.int64), plan.ballots
    replicates = LANES // strands_for(ballots)  # side by side
    step = _KEPT_AT_A_TIME // replicates
    for start in range(0, len(out), replicates):
        seed_lanes(lanes, key, stream, (first + start) * (LANES // replicates), LANES)
        for ballot in range(0, ballots, step):
            count = min(step, ballots - ballot)
            draw_into(plan.layout, plan.table, plan.edges, lanes, drawn[: count * replicates])
            for r in range(min(replicates, len(out) - start)):
                row = out[start + r, ballot:]
                for i in range(count):
                    row[i] = as_float(drawn[U(i * replicates + r)])
