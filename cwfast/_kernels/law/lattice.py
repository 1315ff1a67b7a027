"""Tables of one law along consecutive margins: running tails, look-up and search."""

import math

import numpy as np

from cwfast._kernels.compile import Floats, Ints, OutFloatRows, OutFloats, kernel
from cwfast._kernels.law.tails import tail_to_reach
from cwfast._kernels.numeric.elementary import as_int, float_of

_AT_A_TIME = 512  # margins, whose places then stay in the cache
_CELLS_PER_MARGIN = 32
_SLACK = 1e-9  # far more than a quantile is eased by


@kernel
def accumulate_tails(below: float, above: float, pmf: Floats, out: OutFloatRows) -> None:
    """Fill the cdf and the sf, from the first's first value and the second's last."""
    size = len(pmf)
    for i in range(size):
        below += pmf[i] if i else 0.0
        out[0, i], out[1, np.uint64(size - 1 - i)] = below, above
        above += pmf[np.uint64(size - 1 - i)]
    for i in range(size):  # the larger tail is better known as the other's complement
        below, above = out[0, i], out[1, i]
        out[0, i], out[1, i] = (below, 1.0 - below) if below < above else (1.0 - above, above)


@kernel
def read_lattice(
    table: Floats, first: int, bits: Ints, are_floats: bool, exact: bool, out: OutFloats
) -> None:
    """Read the entry at or below each margin. If ``exact``, one off the lattice gets the first.

    The margins are int64, or the ``bits`` of floats, so that neither kind needs a copy.
    """
    places, last = np.empty(_AT_A_TIME, np.int64), first + 2 * (len(table) - 1)
    for start in range(0, len(bits), _AT_A_TIME):
        some, found = bits[start : start + _AT_A_TIME], out[start:]
        for i in range(len(some) if are_floats else 0):
            margin = min(max(float_of(some[i]), float(first)), float(last))
            places[i] = first if exact and margin != np.floor(margin) else as_int(np.floor(margin))
        margins = places if are_floats else some
        for i in range(len(some)):
            distance = np.uint64(min(max(margins[i], first), last) - first)
            is_off = exact & (distance & np.uint64(1) != 0)
            places[i] = 0 if is_off else np.int64(distance >> np.uint64(1))
        for i in range(len(some)):
            found[i] = table[np.uint64(places[i])]


@kernel
def search_lattice(
    below: Floats, above: Floats, first: int, q: Floats, is_above: bool, out: OutFloats
) -> bool:
    """Fill quantiles from a table of both tails. Tell whether any q is 0, ½ or 1."""
    size = len(below)
    cells = 2 ** int(math.log2(max(min(_CELLS_PER_MARGIN * size, len(q) // 2), 1)))
    guide = np.empty((cells + 1, 2), np.int32)  # the first and last margin that can serve a cell
    low = high = 0
    for cell in range(cells + 1):
        while low < size - 1 and below[low] < cell / cells - _SLACK:
            low += 1
        while high < size - 1 and below[high] < (cell + 1) / cells + _SLACK:
            high += 1
        guide[cell, 0], guide[cell, 1] = low, high
    has_special = False
    for i in range(len(q)):
        place = np.uint64(np.int64((1.0 - q[i] if is_above else q[i]) * cells))
        low, high = guide[place, 0], guide[place, 1]
        while low < high:
            from_below, target = tail_to_reach(q[i], is_above)
            middle = (low + high) >> 1
            reached = below[middle] >= target if from_below else above[middle] <= target
            low, high = (low, middle) if reached else (middle + 1, high)
        out[i] = first + 2 * low
    for i in range(len(q)):
        has_special |= (q[i] == 0.0) | (q[i] == 0.5) | (q[i] == 1.0)
    return has_special
