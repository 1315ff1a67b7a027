"""Find every point of a grid at which a function of z matters, with no starting guess.

Each function is a sum of unit Gaussians, one for each outcome of a ballot. So a grid of `STEP`
integrates it to rounding error, and with f its log, √(2·(max f - f)) changes no faster than z does.
That bounds f over a cell by its value at the middle. Cells are split, and dropped by this bound,
until they are nodes. Many functions are searched at once, and a cell's *owner* says whose it is.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats, Ints

STEP = 0.75  # aliasing is exp(-2π²/STEP²) = 6e-16, and the nodes are exact in binary
MOST_TERMS = 2**24  # nodes times groups
TYPICAL_NODES = 30  # along one axis
_WIDE_FROM = (0, 64, 256, 1728)  # cells still kept that mark f as wide, by its axes
_CHEAP_TERMS = 300  # cost as much to evaluate as one round of the search does to run
_WIDE_ABOVE = 6 * STEP  # as long as the cells are larger than this
_ROUNDING = 2e-15  # of f, relative to its size and to the square of the reach
_MAX_UNRESOLVED_CELLS = 2**16  # of one owner, where rounding hides the modes

LogFunction = Callable[[Ints, Floats], Floats]  # of owners, and points as rows


class Cells(NamedTuple):
    owner: Ints  # in ascending order, and each is there
    middle: Floats  # (cells, axes)
    widths: Floats  # (axes,); `slopes` also takes a row for each cell

    def where(self, chosen: np.ndarray) -> "Cells":
        return Cells(self.owner[chosen], self.middle.compress(chosen, 0), self.widths)

    def starts(self) -> Ints:
        """Return where each owner's cells begin."""
        return self.owner.searchsorted(np.arange(self.owner[-1] + 1))

    def tops(self, levels: Floats) -> Floats:
        """Return, for each cell, the greatest level of its owner."""
        if not self.owner[-1]:
            return levels.max(keepdims=True)
        return np.maximum.reduceat(levels, self.starts())[self.owner]

    def log_integrals(self, levels: Floats) -> Floats:
        starts = self.starts()
        tops = np.maximum.reduceat(levels, starts)
        sums = np.add.reduceat(np.exp(levels - tops[self.owner]), starts)
        return tops + np.log(sums * math.prod(self.widths))

    def split(self, parts: tuple[int, ...], groups: int) -> "Cells":
        require_size(len(self.owner) * math.prod(parts), groups)
        widths = self.widths / parts
        middle = self.middle[:, np.newaxis] + _lattice(parts) * widths
        return Cells(self.owner.repeat(middle.shape[1]), middle.reshape(-1, len(parts)), widths)


class Found(NamedTuple):
    nodes: Cells  # all that matter, and some that do not
    seeds: Cells  # the last cells that were kept, which sample every well
    seed_levels: Floats
    evaluation_count: int  # an estimate, of the points at which f is evaluated


class RoundingError(ValueError):
    """The rounding error of f is too large for `search` to locate its modes."""


class EvaluationLimitError(Exception):
    """`search` would exceed ``max_evaluations``. The ``partial`` result has coarser cells."""

    def __init__(self, partial: Found) -> None:
        self.partial = partial


def require_size(nodes: float, groups: int) -> None:
    if nodes * groups > MOST_TERMS:
        raise ValueError(
            f"this needs a mixture of {nodes:,.0f} components of {groups} groups, and the limit is "
            f"{MOST_TERMS:,} in all; use CoupledGroups.from_factors with fewer factors, or a "
            "coupling that is further from critical"
        )


def is_rounding_large(reach: Floats, depth: float) -> bool:
    """Tell whether the rounding error of f, rather than ``depth``, decides which cells are kept."""
    return _ROUNDING * math.hypot(*reach.tolist()) ** 2 > 10 * depth


@lru_cache(256)
def _lattice(parts: tuple[int, ...]) -> Floats:
    """Return the middles of unit cells that fill a box about 0."""
    corners = np.indices(parts).reshape(len(parts), math.prod(parts)).T
    return np.ascontiguousarray(corners - (np.array(parts) - 1) / 2)


@lru_cache(256)
def _box(steps: tuple[int, ...], most: int, folded: bool) -> Cells:
    """Return at ``most`` so many cells that reach so many ``steps`` from 0 along each axis."""
    size, halves = 1, [1 if folded and not axis else 2 for axis in range(len(steps))]
    while True:
        parts = tuple(n * math.ceil(z / size) for n, z in zip(halves, steps, strict=True))
        if math.prod(parts) <= most:
            break
        size *= 2
    width = size * STEP
    middle = _lattice(parts) * width
    if folded:
        middle[:, 0] += parts[0] * width / 2
    return Cells(np.zeros(len(middle), np.int64), middle, np.full(len(steps), width))


def _first_cells(reach: list[float], owners: int, groups: int, folded: bool) -> Cells:
    most = max(_CHEAP_TERMS // (owners * groups), 4 ** (len(reach) + 1))
    box = _box(tuple([math.ceil(z / STEP) for z in reach]), most, folded)
    if owners == 1:
        return box
    owner = np.arange(owners).repeat(len(box.owner))
    return Cells(owner, np.tile(box.middle, (owners, 1)), box.widths)


def slopes(
    function: LogFunction, cells: Cells, levels: Floats, axes: Ints
) -> tuple[Floats, Floats]:
    """Return how far f can rise within each cell along each of ``axes``, and how it bends.

    Both come from the middles of the faces. The rises add up to a true bound where f is concave.
    """
    rises, bends = np.zeros((2, *cells.middle.shape))
    for axis in axes:
        half = np.eye(cells.middle.shape[1])[axis] * cells.widths / 2
        up, down = (function(cells.owner, cells.middle + way) - levels for way in (half, -half))
        rises[:, axis] = 1.25 * np.maximum(abs(up), abs(down))  # with room for where it is not
        bends[:, axis] = -4 * (up + down)
    return rises, bends


def search(
    function: LogFunction,
    owners: int,
    reach: Floats,
    depth: float,
    groups: int,
    *,
    folded: bool = False,
    smooth: bool = False,
    max_evaluations: float = math.inf,
) -> Found:
    """Find the nodes at which f is within ``depth`` of its top.

    The Gaussians' centres lie within ±``reach``. ``folded`` leaves out the half with z[0] < 0.
    Near a critical coupling f is about N^(1/4) wide and very flat. If only ``smooth`` functions of
    z are to be averaged, the step along such an axis then stays as long as the bend of f allows.
    """
    axes, margin = len(reach), math.sqrt(2 * depth)
    cells = seeds = _first_cells([z + margin for z in reach.tolist()], owners, groups, folded)
    seed_levels, is_wide = np.zeros(len(cells.owner)), False
    evaluation_count, max_seed_count = len(cells.owner), math.inf
    if is_rounding_large(reach, depth):
        max_seed_count = owners * _MAX_UNRESOLVED_CELLS

    def count_evaluations(per_seed: int) -> None:
        nonlocal evaluation_count
        evaluation_count += per_seed * len(seed_levels)
        if evaluation_count > max_evaluations:
            raise EvaluationLimitError(Found(seeds, seeds, seed_levels, evaluation_count))

    while axes and (width := max(cells.widths.tolist())) > STEP:
        levels = function(cells.owner, cells.middle)
        tops = cells.tops(levels)
        falls = np.maximum(tops - levels - _ROUNDING * (abs(tops) + reach @ reach), 0)
        to_furthest_node = math.hypot(*[each - STEP for each in cells.widths.tolist()]) / 2
        kept = falls <= (margin + to_furthest_node) ** 2 / 2
        seeds, seed_levels = cells.where(kept), levels[kept]
        if len(seed_levels) > max_seed_count:
            raise RoundingError(
                "coupling is too strong for this population: the log weights have a rounding error "
                f"of {_ROUNDING * reach @ reach:.0e}, which hides their modes; reduce the entries "
                "of coupling off its diagonal, or the largest population"
            )
        is_wide |= smooth and width > _WIDE_ABOVE and len(seed_levels) > owners * _WIDE_FROM[axes]
        if not is_wide:
            parts = 2  # or more, where that saves a round for less than it costs
            while (
                parts * STEP < width
                and len(seed_levels) * groups * (2 * parts) ** axes <= 2 * _CHEAP_TERMS
            ):
                parts *= 2
            count_evaluations(parts**axes)
            cells = seeds.split((parts,) * axes, groups)
            continue
        rises, bends = slopes(function, seeds, seed_levels, np.flatnonzero(cells.widths > STEP))
        kept = falls[kept] <= depth + rises.sum(axis=1)
        seeds, seed_levels, bend = seeds.where(kept), seed_levels[kept], bends[kept].max(axis=0)
        if bend.max() <= STEP**2:
            return Found(seeds, seeds, seed_levels, evaluation_count)
        # The steepest axes go first, since their slack keeps cells all along the flat ones.
        is_rough = bend > max(STEP**2, bend.max() / 8)
        count_evaluations(2 ** int(is_rough.sum()) * (1 + 2 * axes))  # the middles and the faces
        cells = seeds.split(tuple((1 + is_rough).tolist()), groups)
    return Found(cells, seeds, seed_levels, evaluation_count)


def batches(count: int, axes: int, cost: int) -> list[Ints]:
    """Cut ``count`` owners into runs that fit in memory, given the floats held for each node."""
    step = max(2**20 // (cost * TYPICAL_NODES**axes), 1)
    return [np.arange(first, min(first + step, count)) for first in range(0, count, step)]


def log_integrals(
    function: LogFunction, count: int, reach: Floats, groups: int, *, smooth: bool
) -> Floats:
    """Return the log of the integral of exp(f) for each of ``count`` owners."""

    def integrate(batch: Ints) -> Floats:
        def own(owner: Ints, points: Floats) -> Floats:
            return function(batch[owner], points)

        nodes = search(own, batch.size, reach, 36.0, groups, smooth=smooth).nodes
        return nodes.log_integrals(own(nodes.owner, nodes.middle))

    return np.concatenate([*map(integrate, batches(count, len(reach), 8 * groups)), []])
