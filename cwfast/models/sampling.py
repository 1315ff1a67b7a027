"""Exact draws of margins and of votes."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cwfast._kernels.compile import Floats, Ints, Words
from cwfast._kernels.random import arrange, draws, plans
from cwfast._support import blocks, checks
from cwfast._support.checks import Seed
from cwfast.models.margin_types import cast_to_floats_in_place, check_margin_dtype
from cwfast.models.parameters import Parameters

if TYPE_CHECKING:
    from cwfast.models.interface import Model

_FEW_BALLOTS, _MANY_GROUPS = 4, 1000  # as fixed as the streams
_PLAN_BYTES = 2**24  # for the groups that are planned at a time
_NANOSECONDS_PER_VOTE = 0.2
_TILE = 2**20  # votes that are arranged at a time
_BALLOTS_AT_A_TIME = 2**22  # margins that are held while their votes are arranged


class Plans(NamedTuple):
    """A row for each group; see `_kernels.random.plans`."""

    tables: Words
    levels: Floats
    details: Ints


class PackedPlans(NamedTuple):
    """Plans end to end, without their unused capacity, which would crowd them out of the cache."""

    tables: Words
    levels: Floats
    details: Ints
    starts: Ints  # of each plan, in ``tables`` and in ``levels``


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng={rng!r:.60} is not a seed or a Generator: {error}") from None


def new_key(rng: np.random.Generator) -> Words:
    """Take the 128 bits that name one call's streams."""
    return rng.integers(2**64, size=2, dtype=np.uint64)


def _resolution(is_subset: bool, count: float) -> tuple[int, int]:
    """Return the longest table and the number of bins that are worth making for so many draws.

    The least numbers of bins are those that make interpolation between them exact.
    """
    least_bins, least_table, longest = (2048, 4096, 2**15) if is_subset else (256, 1024, 2**16)
    bins = min(max(2 ** int(math.log2(16 * math.sqrt(count))), least_bins), 8192)
    return min(max(2 ** int(math.log2(count)) // 8, least_table, bins), longest), bins


def _empty_plans(groups: int, longest: int, bins: int) -> Plans:
    tables = np.empty((groups, 2 * max(longest, 2 * bins)), np.uint64)
    return Plans(
        tables,
        np.empty((groups, 2 * bins + 2)),
        np.empty((groups, len(draws.Layout._fields)), np.int64),
    )


def _pack_rows(rows: NDArray[Any], lengths: Ints) -> NDArray[Any]:
    return rows[:, : lengths.max()][np.arange(lengths.max()) < lengths[:, np.newaxis]]


def build_packed_plans(
    flat: list[Floats], is_subset: bool, draw_count: float, tilt: float, workers: int | None
) -> PackedPlans:
    """Plan laws, given as full-length (β, N, h, K), at the resolution for ``draw_count`` draws."""
    longest, bins = _resolution(is_subset, draw_count)
    # K + 1 margins need fewer than 2K + 4 slots, and have bins only if `longest` is fewer.
    slot_count = min(2 * max(longest, 2 * bins), 2 * int(flat[-1].max()) + 4)
    edge_count = 2 * bins + 2 if flat[-1].max() > longest else 0
    law_count = flat[0].size
    chunk_size = min(law_count, max(_PLAN_BYTES // (8 * slot_count), 64))
    tables = np.empty((chunk_size, slot_count), np.uint64)
    levels = np.empty((chunk_size, edge_count))
    parts = []
    for first in range(0, law_count, chunk_size):
        laws = [array[first : first + chunk_size] for array in flat]
        count = laws[0].size
        details = np.empty((count, len(draws.Layout._fields)), np.int64)
        arguments = *laws, tilt, longest, bins, tables, levels, details
        blocks.run(plans.make_plans, count, *arguments, workers=workers)
        layout = draws.Layout(*details.T)
        sizes = np.empty((count, 2), np.int64)
        sizes[:, 0] = layout.sides << layout.side_bits
        sizes[:, 1] = (layout.width_bits > 0) * layout.sides * (layout.bins + 1)
        packed = _pack_rows(tables[:count], sizes[:, 0]), _pack_rows(levels[:count], sizes[:, 1])
        parts.append((*packed, details, sizes))
    tables, levels, details, sizes = map(np.concatenate, zip(*parts, strict=True))
    return PackedPlans(tables, levels, details, sizes.cumsum(axis=0) - sizes)


def least_plan_bytes(observed: Floats, is_subset: bool) -> Floats:
    """Bound the room that a packed plan for one draw uses."""
    longest, _ = _resolution(is_subset, 1)
    return 80 + 16 * np.minimum(observed + 2, longest)


def draw(law: Parameters, key: Words, out: Ints | Floats, workers: int | None) -> None:
    """Fill int64 or float64 margins of shape (ballots, groups)."""
    if not out.size:
        return
    count = len(out)
    as_floats = out.dtype.kind == "f"
    bits = out.view(np.int64)
    if count <= _FEW_BALLOTS and law.size >= _MANY_GROUPS and not law.is_subset:
        from cwfast.models.single_draws import draw_singly

        draw_singly(law, None, key, bits, workers)
        if as_floats:
            cast_to_floats_in_place(bits, workers)
        return
    longest, bins = _resolution(law.is_subset, count)
    batch = min(law.size, max(_PLAN_BYTES // (16 * max(longest, 2 * bins)), 8))
    space, flat = _empty_plans(batch, longest, bins), law.flat(law.shape)
    pieces = -(-count // draws.BLOCK)
    for first in range(0, law.size, batch):
        groups = min(batch, law.size - first)
        arrays = [array[first : first + groups] if array.size > 1 else array for array in flat]
        plan = [array[:groups] for array in space]
        blocks.run(plans.make_plans, groups, *arrays, 0.0, longest, bins, *plan, workers=workers)
        blocks.run(
            draws.draw_margins, pieces * groups, key, *plan, first, as_floats, bits, workers=workers
        )


def _check_out(out: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike | None) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out must be writable, got a read-only array")
    if dtype is not None and out.dtype != dtype:
        raise ValueError(f"out has dtype {out.dtype}, but dtype={dtype!r} was asked for")


def sample_margins(
    model: "Model",
    n: int,
    rng: Seed,
    dtype: DTypeLike | None,
    out: NDArray[Any] | None,
    workers: int | None,
) -> NDArray[Any]:
    count, groups = checks.count(n, "n", 0), math.prod(model.shape)
    checks.fits_in_memory(8 * count * groups, f"{count * groups:,} margins")
    if out is None:
        out = np.empty((count, *model.shape), check_margin_dtype(dtype, model.observed))
    else:
        _check_out(out, (count, *model.shape), dtype)
        check_margin_dtype(out.dtype, model.observed)
    if out.dtype == np.float64 and out.flags.carray:
        model._draw_floats(np.asarray(out).reshape(count, groups), generator(rng), workers)
        return out
    in_place = out.dtype == np.int64 and out.flags.carray
    margins = np.asarray(out) if in_place else np.empty(out.shape, np.int64)
    model._draw(margins.reshape(count, groups), generator(rng), workers)
    if not in_place:
        out[...] = margins
    return out


def _spread_yes(yes: int, sizes: Ints, rng: np.random.Generator) -> Ints:
    """Spread yes votes uniformly over runs of voters: toss coins, then flip random voters."""
    counts = rng.binomial(sizes, yes / sizes.sum())
    surplus = counts.sum() - yes
    flippable = (counts if surplus > 0 else sizes - counts).cumsum()
    chosen = rng.choice(flippable[-1], abs(surplus), replace=False, shuffle=False)
    flips = np.bincount(flippable.searchsorted(chosen, "right"), minlength=sizes.size)
    return counts - np.sign(surplus) * flips


def arrange_votes(
    margins: Ints, sizes: Ints, rng: np.random.Generator, out: NDArray[Any], workers: int | None
) -> None:
    """Fill int8 or packed rows of ``out`` with votes that have the given margins."""
    ends = sizes.cumsum()
    width, key = int(ends[-1]), new_key(rng)
    edges = np.concatenate([[0], ends])
    if width > _TILE:  # cut the groups that cross from one tile into the next
        edges = np.union1d(edges, np.arange(0, width, _TILE))
        group = ends.searchsorted(edges[:-1], "right")
        yes = ((margins + sizes) >> 1).take(group, axis=1)
        for runs in (group == g for g in np.flatnonzero(np.bincount(group) > 1)):
            yes[:, runs] = [
                _spread_yes(total, np.diff(edges)[runs], rng) for total in yes[:, runs.argmax()]
            ]
        margins = 2 * yes - np.diff(edges)
    rows, tiles = max(_TILE // width, 1), -(-width // _TILE)

    is_packed, tile = out.dtype != np.int8, min(rows, len(out)) * min(width, _TILE)

    def fill(start: int, stop: int) -> None:
        scratch = np.empty(tile * is_packed, np.int8)
        for item in range(start, stop):
            ballots = slice(item // tiles * rows, (item // tiles + 1) * rows)
            left = item % tiles * _TILE
            first, last = edges.searchsorted([left, min(left + _TILE, width)])
            leads = np.ascontiguousarray(margins[ballots, first:last])
            inside = edges[first : last + 1] - left
            if is_packed:
                votes = scratch[: len(leads) * inside[-1]].reshape(len(leads), -1)
                arrange.arrange_votes(key, item, leads, inside, votes)
                votes += 1  # a no becomes 0
                out[ballots, left // 8 : (left + _TILE) // 8] = np.packbits(votes, axis=1)
            else:
                arrange.arrange_votes(key, item, leads, inside, out[ballots, left : left + _TILE])

    blocks.share_out(fill, -(-len(out) // rows) * tiles, _NANOSECONDS_PER_VOTE * tile, workers)


def sample_votes(
    model: "Model", n: int, rng: Seed, packed: bool, workers: int | None
) -> NDArray[Any]:
    """Draw any model's margins, and arrange each group's votes uniformly given its margin."""
    count, randomness = checks.count(n, "n", 0), generator(rng)
    sizes = np.broadcast_to(model.observed, model.shape).ravel().astype(np.int64)
    width = int(sizes.sum(dtype=float))
    columns = -(-width // 8) if packed else width
    checks.fits_in_memory(count * columns, f"{count:,} ballots of {width:,} votes")
    out = np.empty((count, columns), np.uint8 if packed else np.int8)
    step = max(_BALLOTS_AT_A_TIME // max(sizes.size, 1), 1)
    for first in range(0, count if width else 0, step):
        rows = out[first : first + step]
        margins = model.sample_margins(len(rows), rng=randomness, dtype=np.int64, workers=workers)
        arrange_votes(margins.reshape(len(rows), -1), sizes, randomness, rows, workers)
    return out
