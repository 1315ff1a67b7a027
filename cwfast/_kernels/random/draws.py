"""Exact draws of a margin from a plan: the scalar steps, and their loops over lanes."""

from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import (
    FloatRows,
    Floats,
    IntRows,
    OutIntRows,
    OutInts,
    OutWords,
    WordRows,
    Words,
    helper,
    inline,
    range_kernel,
)
from cwfast._kernels.numeric.elementary import as_float, bits_of, exp
from cwfast._kernels.numeric.prefetch import CACHE_LINE, prefetch
from cwfast._kernels.random.streams import (
    LANES,
    WORDS,
    Generator,
    U,
    load,
    new_lanes,
    next_word,
    refill,
    seed_lanes,
    step,
    store,
    uniform,
)

BLOCK = 4096  # draws that share a row of generators
_STENCIL = 8
RUN = 4 * LANES  # draws that are made together from a table
_ENTRIES = WORDS + RUN
ROWS = 8
_CACHED_MARGINS = 2048  # a longer table misses the first cache, and holds up the output's loads


class Layout(NamedTuple):
    """A slot's bits are [side][bin][wedge]. Without bins, they are [side][margin]."""

    first: int  # the least |margin|
    width_bits: int  # of a bin
    side_bits: int  # of the slots on one side
    sides: int
    bins: int
    is_symmetric: int  # 1 if the sign is a coin toss
    is_flipped: int  # 1 if the first side is the negative one
    peak: int  # the index of a likely margin


@inline
def layout_at(details: IntRows, g: int) -> Layout:
    d = details
    return Layout(d[g, 0], d[g, 1], d[g, 2], d[g, 3], d[g, 4], d[g, 5], d[g, 6], d[g, 7])


@inline
def slot_mask(layout: Layout) -> np.uint64:
    return U((layout.sides << layout.side_bits) - 1)


@inline
def own_or_alias(mask: np.uint64, word: np.uint64, entry: np.uint64) -> np.uint64:
    """Return the word's own slot, or its alias if the word is past the entry's threshold."""
    return (word if (word | mask | (mask + U(1))) < entry else entry) & mask


@inline
def choose(layout: Layout, word: np.uint64, entry: np.uint64) -> int:
    """Return a slot, with the bit above it set for a negative margin."""
    slot = np.int64(own_or_alias(slot_mask(layout), word, entry))
    coin = np.int64(word) & (layout.is_symmetric << layout.side_bits)
    return (slot | coin) ^ (layout.is_flipped << layout.side_bits)  # type: ignore[return-value]


@inline
def _signed(layout: Layout, slot: int, index: int) -> int:
    size = layout.first + 2 * index
    return -size if slot & (1 << layout.side_bits) else size


@inline
def table_margin(layout: Layout, slot: int) -> int:
    return _signed(layout, slot, slot & ((1 << layout.side_bits) - 1))


@inline
def binned_margin(layout: Layout, slot: int, word: np.uint64) -> int:
    start = (slot & ((1 << layout.side_bits) - 1)) >> 1 << layout.width_bits
    return _signed(layout, slot, start + np.int64(word >> U(64 - layout.width_bits)))  # type: ignore[arg-type]


@inline
def bin_bounds(edges: Floats, base: int, bins: int, i: int, from_tie: bool) -> tuple[float, float]:
    """Bound the weight in a bin by its ends, with twice the room that its curvature needs."""
    j = base + min(max(i, 1), bins - 1)
    room = 0.25 * abs(edges[j - 1] - 2.0 * edges[j] + edges[j + 1]) + 1e-9
    left, right = edges[base + i], edges[base + i + 1]
    floor = exp(min(left, right) - room)
    return 0.5 * floor if from_tie and i == 0 else floor, exp(max(left, right) + room)


@helper
def _is_under_law(layout: Layout, edges: Floats, slot: int, margin: int, word: np.uint64) -> bool:
    """Test a point of a wedge. On so fine a grid, interpolating the log weight is exact."""
    index = (abs(margin) - layout.first) >> 1
    i = index >> layout.width_bits
    second_side = (slot >> layout.side_bits) ^ layout.is_flipped if layout.sides == 2 else 0
    base = second_side * (layout.bins + 1)
    start = min(max(i - _STENCIL // 2 + 1, 0), layout.bins + 1 - _STENCIL)
    x = (index - (start << layout.width_bits)) / float(1 << layout.width_bits)
    total, weights, binomial = 0.0, 0.0, 1.0
    for j in range(_STENCIL):  # the barycentric form; the addend makes an edge return its own value
        term = binomial / ((x - j) + 1e-100)
        total += term * edges[base + start + j]
        weights += term
        binomial *= (j + 1.0 - _STENCIL) / (j + 1.0)
    weight = exp(total / weights) * (0.5 if margin == 0 else 1.0)
    floor, ceiling = bin_bounds(edges, base, layout.bins, i, layout.first == 0)
    return floor + uniform(word) * (ceiling - floor) < weight


@inline
def settle(
    layout: Layout, table: Words, edges: Floats, slot: int, margin: int, state: Generator
) -> tuple[int, Generator]:
    """Keep a binned draw, or draw again until one is kept."""
    while slot & 1:
        word, state = step(state)
        if _is_under_law(layout, edges, slot, margin, word):
            break
        word, state = step(state)
        slot = choose(layout, word, table[word & slot_mask(layout)])
        word, state = step(state)
        margin = binned_margin(layout, slot, word)
    return margin, state


@inline
def _draw_run(layout: Layout, table: Words, lanes: OutWords, out: OutInts) -> None:
    """Draw four times in each lane, from a table of margins. Only the look-up is not vectorised."""
    refill(lanes, RUN // LANES)
    mask = slot_mask(layout)
    for i in range(RUN):
        lanes[_ENTRIES + i] = table[lanes[WORDS + i] & mask]
    for i in range(RUN):
        out[i] = table_margin(layout, choose(layout, lanes[WORDS + i], lanes[_ENTRIES + i]))


@inline
def _draw_row(layout: Layout, table: Words, edges: Floats, lanes: OutWords, out: OutInts) -> None:
    """Draw once in each of the first lanes."""
    count, mask = min(len(out), LANES), slot_mask(layout)
    for i in range(count):
        lanes[WORDS + i] = next_word(lanes, i)
    for i in range(count):
        lanes[_ENTRIES + i] = table[lanes[WORDS + i] & mask]
    if layout.width_bits == 0:
        for i in range(count):
            out[i] = table_margin(layout, choose(layout, lanes[WORDS + i], lanes[_ENTRIES + i]))
        return
    wedges = U(0)
    for i in range(count):
        slot = choose(layout, lanes[WORDS + i], lanes[_ENTRIES + i])
        out[i] = binned_margin(layout, slot, next_word(lanes, i))
        lanes[WORDS + i] = slot
        wedges |= U(slot)
    for i in range(count if wedges & U(1) else 0):
        if lanes[WORDS + i] & U(1):
            slot = np.int64(lanes[WORDS + i])  # type: ignore[assignment]
            out[i], state = settle(layout, table, edges, slot, out[i], load(lanes, i))
            store(lanes, i, state)


@helper
def draw_into(layout: Layout, table: Words, edges: Floats, lanes: OutWords, out: OutInts) -> None:
    """Fill ``out`` with draws from the lanes in turn."""
    in_runs = 0 if layout.width_bits else len(out) // RUN * RUN
    for first in range(0, in_runs, RUN):
        for line in range(8 * RUN // CACHE_LINE if layout.bins > _CACHED_MARGINS else 0):
            prefetch(out.ctypes.data + U(8 * (first + RUN) + line * CACHE_LINE))
        _draw_run(layout, table, lanes, out[first:])
    for first in range(in_runs, len(out), LANES):
        _draw_row(layout, table, edges, lanes, out[first:])


@range_kernel(lambda *args: 1.5 * min(len(args[-1]), BLOCK) + 50)
def draw_margins(
    start: int,
    stop: int,
    key: Words,
    tables: WordRows,
    levels: FloatRows,
    details: IntRows,
    first_group: int,
    as_floats: bool,
    out: OutIntRows,
) -> None:
    """Fill blocks of the planned groups' columns. Items count the groups within each block.

    With ``as_floats``, ``out`` receives the bits of float64 margins.
    """
    lanes, groups = new_lanes(ROWS), len(details)
    flat, stride, column = out.reshape(-1), out.shape[1], np.empty(BLOCK, np.int64)
    for item in range(start, stop):
        block, g = divmod(item, groups)
        first, last = block * BLOCK, min((block + 1) * BLOCK, len(out))
        seed_lanes(lanes, key, first_group + g, block * LANES, last - first)
        drawn = flat[first:last] if stride == 1 else column[: last - first]
        draw_into(layout_at(details, g), tables[g], levels[g], lanes, drawn)
        for i in range(len(drawn) if as_floats else 0):
            drawn[i] = bits_of(as_float(drawn[i]))
        for i in range(0 if stride == 1 else last - first):
            flat[U((first + i) * stride + first_group + g)] = column[i]
