"""From rows of counts to a sample: a ballot and group may have a row for each of its parts."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._support import checks
from cwfast._support.advice import Option, OptionError
from cwfast.data.reading import keys
from cwfast.data.reading.column import (
    Column,
    Mask,
    UnreadableCell,
    first_rows,
    joint,
    objects,
    text,
)
from cwfast.data.reading.long import rule_for_rows
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Table, as_list
from cwfast.data.reading.total_rows import find_totals
from cwfast.data.sample import GIVEN, Sample

TELL_APART = (
    ". Name all the columns that identify a ballot in ",
    Option("ballot"),
    ". If the rows are parts that add up, such as districts or members, name what tells them "
    "apart in ",
    Option("part"),
)


class Counts(NamedTuple):
    """The arrays have an entry for each row of the table. A missing number is NaN."""

    table: Table
    ballot: list[Column]
    group: Column | None
    yes: Floats
    no: Floats
    size: Floats | None
    positions: list[int]  # of the columns that these numbers come from

    def take(self, rows: Mask) -> "Counts":
        return Counts(
            self.table.take(rows),
            [column.take(rows) for column in self.ballot],
            None if self.group is None else self.group.take(rows),
            self.yes[rows],
            self.no[rows],
            None if self.size is None else self.size[rows],
            self.positions,
        )


def key_of(table: Table, request: Request, group: Column | None) -> list[Column]:
    """Return the ballot's columns. Without any, groups or parts are of one ballot; rows are not."""
    names = request.named("ballot", table)
    if names is not None or group is not None or request.part is not None:
        return keys.key_columns(table, names, "ballot")
    if request.has_population("rows"):
        raise OptionError(
            "a row for each member needs the column that names them, in ", Option("part")
        )
    return [Column(np.arange(len(table)), objects(range(len(table))))]


def _without_totals(counts: Counts, request: Request) -> Counts:
    if request.totals == "keep":
        return counts
    table, groups = counts.table, [] if counts.group is None else [counts.group]
    part = keys.key_columns(table, request.part, "part")
    size = None if counts.size is None else np.nan_to_num(counts.size)
    yes, no = np.nan_to_num(counts.yes), np.nan_to_num(counts.no)
    if not (is_total := find_totals(table, counts.ballot, groups, part, yes, no, size)).any():
        return counts
    if request.totals != "drop":
        row = is_total.argmax()
        named = [c.values[c.number[row]] for c in (*counts.ballot, *groups, *part) if c.header]
        raise OptionError(
            f"{table.where(row)} ",
            f"({', '.join(repr(text(label)) for label in named)}) " if named else "",
            "is the total of other rows",
            f", one of {is_total.sum():,} such" if is_total.sum() > 1 else "",
            "; pass ",
            Option("totals", "drop"),
            " to leave totals out, or ",
            Option("totals", "keep"),
            " if it is an ordinary row",
        )
    request.drop(is_total.sum(), "totals of other rows")
    return counts.take(~is_total)


def _mark_repeated_sizes(counts: Counts, cell: Column, alike: Ints, may_repeat: Mask) -> Mask:
    """Mark those rows of ``may_repeat`` whose equal populations are more than a coincidence.

    ``alike`` numbers the sets of rows with one ballot, group and population. It is no coincidence
    if most parts are in such sets, a set is its whole group, or a column labels just that set.
    """
    table = counts.table
    part_count, set_size = np.bincount(cell.number)[cell.number], np.bincount(alike)[alike]
    if not may_repeat.any() or 2 * may_repeat.sum() > np.count_nonzero(part_count > 1):
        return may_repeat
    is_repeated = set_size == part_count
    for position in set(range(len(table.headers))) - set(counts.positions):
        with suppress(UnreadableCell):
            column = table.column(position)
            area, overlap = (joint([sets, column], 0) for sets in (cell, Column.of(alike)))
            is_repeated |= (np.bincount(area)[area] == set_size) & (
                np.bincount(overlap)[overlap] == set_size
            )
    return may_repeat & is_repeated


def _population(counts: Counts, size: Floats, grid: keys.Grid, request: Request) -> Ints:
    """Add up the populations, each once, however many rows repeat it."""
    table, votes, per = counts.table, np.nan_to_num(counts.yes + counts.no), request.population_per
    cell, size = Column.of(grid.cell), np.nan_to_num(size)
    if per is None:
        alike = joint([cell, Column.of(size)], len(table))
        # Equal populations may be one that is repeated, if it could hold all their rows' votes.
        may_repeat = (np.bincount(alike)[alike] > 1) & (np.bincount(alike, votes)[alike] <= size)
        may_repeat &= size > 1
        if (is_unclear := _mark_repeated_sizes(counts, cell, alike, may_repeat)).any():
            first, second = np.flatnonzero(alike == alike[is_unclear.argmax()])[:2]
            raise OptionError(
                f"{table.where(first)} and {table.where(second)} have the same population; pass ",
                Option("population_per", "group"),
                " if it is the whole group's, ",
                Option("population_per", "part"),
                " if each row has its own, or the columns of the area that it belongs to",
            )
        if may_repeat.any():
            request.notes.append(
                f"Some parts have equal populations ({may_repeat.sum():,} rows), which were taken "
                "for chance and added up; population_per= or --population-per changes that."
            )
    words = as_list(per) or ["part"]
    names = {("group",): None, ("part",): request.part}.get(tuple(words), words)
    area = joint([cell, *keys.key_columns(table, names, "population_per")], len(table))
    stated = np.zeros(area.max() + 1)
    np.maximum.at(stated, area, size)  # it may stand on only one of an area's rows
    header = str(request.named("population", table))
    keys.shared(table, area, np.where(size > 0, size, stated[area]), header, "ballot and area")
    if (short := np.bincount(area, votes) > stated).any():
        raise ValueError(
            f"the population at {table.where(short[area].argmax())} is missing or below the votes "
            "cast"
        )
    if len(stated) < len(table):
        request.notes.append("A population that several rows repeat was counted once.")
    total = grid.add(stated, first_rows(area))
    checks.sizes(total, "the population of a ballot and group", 0)
    return total


def add_parts(counts: Counts, request: Request, coding: str) -> Sample:
    counts = _without_totals(counts, request)
    if (kept := keys.grouped(counts.group, request, counts.table.where)) is not None:
        counts = counts.take(kept)
    table, ballot, group, yes, no, size, _ = counts
    part, groups = keys.key_columns(table, request.part, "part"), [] if group is None else [group]
    keys.refuse_repeats(table, [*keys.filled(table, ballot, "ballot"), *groups, *part], *TELL_APART)

    grid = keys.Grid.of(table, ballot, group, request)
    rows, members, rule = grid.add(None), None, GIVEN
    if len(table) > (cells := np.count_nonzero(rows)):
        request.notes.append(
            f"{len(table):,} rows, told apart by {', '.join(c.header for c in part)}, were "
            f"added up into {cells:,}."
        )
    if size is not None:
        members = _population(counts, size, grid, request)
    elif request.has_population("rows"):
        if (several := yes + no > 1).any():
            raise OptionError(
                Option("population", "rows"),
                f" needs a row per member, and {table.where(several.argmax())} has several votes",
            )
        people = int(joint([*groups, *part], len(table)).max()) + 1
        rule = rule_for_rows(len(table), grid.shape[0], people, not (yes + no > 0).all())
        members = rows
    ayes, noes = grid.add(np.nan_to_num(yes)), grid.add(np.nan_to_num(no))
    return grid.sample(ayes, noes, members, rule, coding, request)
