"""Reduce a matrix of votes to margins, in blocks, so that a large one is never copied."""

from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Ints
from cwfast._kernels.data import tally as kernels
from cwfast._kernels.data.tally import SAW_MINUS_ONE, SAW_OTHER, SAW_ZERO
from cwfast._support import blocks
from cwfast.data import coding
from cwfast.data.coding import ABSENT, NO, NONMEMBER, YES

_BLOCK = 2**17  # votes that are converted at a time
_LONGEST_LINE = 4096  # ballots of one voter
_SAW_NAN = 2 * SAW_OTHER


class Counted(NamedTuple):
    """Arrays of shape (ballots, groups); the last two may have one row for all ballots."""

    margins: Ints
    observed: Ints
    members: Ints
    coding: str


class Columns(NamedTuple):
    """The voters' groups, as runs of neighbouring columns."""

    edges: Ints
    group: Ints

    @classmethod
    def of_groups(cls, group: Ints) -> "Columns":
        edges = np.concatenate([[0], np.flatnonzero(group[1:] != group[:-1]) + 1, [group.size]])
        return cls(edges, group[edges[:-1]])

    @property
    def members(self) -> Ints:
        """The size of each group, of shape (1, groups)."""
        return np.bincount(self.group, np.diff(self.edges)).astype(np.int64)[np.newaxis]


def _encode_into(values: NDArray[Any], out: NDArray[np.int8]) -> int:
    """Write 1 for 1, -1 for -1 or 0, and 0 for NaN. Return flags for the values that were seen."""
    yes, no = values == 1, values == -1
    noes = int(np.count_nonzero(no))
    flags, others = SAW_MINUS_ONE * (noes > 0), values.size - np.count_nonzero(yes) - noes
    if others:
        others -= np.count_nonzero(values != values)
    if others:
        no = values == 0  # a table with both 0 and -1 is not counted here
        flags |= SAW_ZERO if np.count_nonzero(no) == others else SAW_OTHER
    np.subtract(yes.view(np.int8), no.view(np.int8), out=out)
    return flags


def _encode(block: NDArray[Any]) -> tuple[NDArray[np.int8], int]:
    """Encode a few rows at a time, so that only the first pass over them misses the cache."""
    out, step = np.empty(block.shape, np.int8), max(_BLOCK // block.shape[1], 1)
    strips = (slice(first, first + step) for first in range(0, len(block), step))
    return out, reduce(or_, (_encode_into(block[rows], out[rows]) for rows in strips))


def _tally_ballots(block: NDArray[np.int8], *outputs: Any) -> int:
    flat, whole = block.reshape(-1), block.size // 8 * 8
    words = np.require(flat[:whole].view("<u8"), np.uint64, "A")
    return kernels.tally_ballots(words, int.from_bytes(flat[whole:].tobytes(), "little"), *outputs)


def _add_up(
    votes: NDArray[Any], columns: Columns, workers: int | None, *, zero_is_no: bool = False
) -> tuple[Ints, Ints, int]:
    """Return the margins, the absent and the flags, after `_encode` if not int8 or bool."""
    ballots, voters = votes.shape
    by_voter = abs(votes.strides[0]) < abs(votes.strides[1]) and ballots > 1
    is_bytes = votes.dtype in (np.int8, np.bool_)
    in_place = is_bytes and (votes.flags.c_contiguous or votes.flags.f_contiguous)
    margins = np.empty((ballots, columns.group.max() + 1), np.int64)
    absent = np.empty((0 if zero_is_no else ballots, margins.shape[1]), np.int64)
    step = max((64 * _BLOCK if in_place else _BLOCK) // voters, 1)
    step -= step % 8 if step > 8 else 0  # so that each block starts on a word
    if by_voter:  # long enough to vectorise, short enough to stay in the cache
        step = _LONGEST_LINE if in_place else max(step, min(_LONGEST_LINE, 16 * _BLOCK // voters))
    stride = step * max(64 * _BLOCK // (step * voters), 1)  # ballots that a thread takes at once

    def count(first: int) -> int:
        rows = slice(first, first + step)
        # Not `numpy.zeros`: new memory that is read before it is written is mapped twice.
        margins[rows] = absent[rows] = 0
        outputs = *columns, margins[rows], absent[rows]
        if by_voter and in_place:
            return kernels.tally_voters(votes.T.view(np.int8), first, *outputs)
        block = votes[rows].T if by_voter else votes[rows]
        block, flags = (block.view(np.int8), 0) if is_bytes else _encode(block)
        block = np.ascontiguousarray(block)
        if by_voter:
            found = kernels.tally_voters(block, 0, *outputs)
        else:
            found = _tally_ballots(block, *outputs)
        return found if is_bytes else flags | _SAW_NAN * bool(found & SAW_ZERO)

    def count_some(start: int) -> int:
        return reduce(or_, map(count, range(start, min(start + stride, ballots), step)))

    flags = reduce(or_, blocks.map_blocks(count_some, range(0, ballots, stride), workers), 0)
    return margins, absent, flags


def _plain(votes: NDArray[Any], columns: Columns, workers: int | None) -> Counted | None:
    """Count ±1 or 0/1 numbers in one pass, or return None if the table holds anything else."""
    is_bytes = votes.dtype in (np.int8, np.bool_)
    margins, absent, flags = _add_up(votes, columns, workers, zero_is_no=is_bytes)
    if flags & SAW_OTHER or (flags & SAW_ZERO and flags & SAW_MINUS_ONE):
        return None
    observed = columns.members
    if flags & _SAW_NAN:
        observed = np.subtract(observed, absent, out=absent)
    meanings = {1: YES, 0 if flags & SAW_ZERO else -1: NO}
    description = coding.describe({True: YES, False: NO} if votes.dtype == np.bool_ else meanings)
    return Counted(margins, observed, columns.members, description)


def count_meanings(
    meanings: NDArray[np.int8], columns: Columns, description: str, workers: int | None = None
) -> Counted:
    """Count a matrix of the meanings that `coding.interpret` gives, whose rows are ballots."""
    members = columns.members
    if (is_outside := meanings == NONMEMBER).any():
        members = members - _add_up(is_outside, columns, workers)[0]
        meanings = np.where(is_outside, np.int8(ABSENT), meanings)
    margins, absent, _ = _add_up(meanings, columns, workers)
    return Counted(margins, columns.members - absent, members, description)


def count_votes(
    table: Any, columns: Columns, codes: coding.Codes | None, workers: int | None = None
) -> Counted:
    """Count an array or DataFrame whose rows are ballots."""
    votes = np.asarray(table)
    if codes is None and votes.dtype.kind in "biuf":
        result = _plain(votes, columns, workers)
        if result is not None:
            return result

    import pandas as pd

    index, values = pd.factorize(votes.ravel(), use_na_sentinel=False)

    def locate(value: int) -> str:
        row, column = divmod(int(np.argmax(index == value)), votes.shape[1])
        if isinstance(table, pd.DataFrame):
            return f"ballot {table.index[row]}, voter {table.columns[column]}"
        return f"row {row}, column {column}"

    meanings, used = coding.interpret(values, codes, locate)
    coded = meanings[index].reshape(votes.shape)
    return count_meanings(coded, columns, coding.describe(used), workers)
