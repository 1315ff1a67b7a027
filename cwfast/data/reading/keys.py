"""Ballots, voters and groups: numbering them, and adding rows up by ballot and group."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cwfast._kernels.compile import Ints
from cwfast._support.advice import Option, OptionError
from cwfast._support.lists import join_names
from cwfast.data.labels import Labels, is_labelled
from cwfast.data.reading.column import (
    Column,
    Mask,
    first_rows,
    joint,
    normalize_group_label,
    normalize_key,
    objects,
    text,
)
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Names, Table
from cwfast.data.sample import Sample, assemble

MAX_CELLS = 2 * 10**8  # ballots times groups
_MOST_LISTED = 20


def key_columns(table: Table, names: Names | None, option: str) -> list[Column]:
    """Read columns of labels. Labels are text: 01 is not 1, but the number 1 is the text 1."""
    return [
        table.column(position).merged(normalize_key) for position in table.positions(names, option)
    ]


def filled(table: Table, columns: list[Column], what: str) -> list[Column]:
    """Return the columns, if none has an empty cell."""
    for column in columns:
        if (column.values == "").any():
            place = table.where(column.is_empty.argmax(), column.header)
            raise ValueError(f"there is no {what} at {place}")
    return columns


def listing(items: Sequence[str]) -> str:
    return join_names(items, limit=_MOST_LISTED)


def as_groups(columns: Sequence[Column], request: Request) -> Column | None:
    """Make groups of some columns. Spellings that differ only in case or spacing are one group."""
    for column in columns:
        first: dict[str, str] = {}
        spellings = [
            (each, first.setdefault(normalize_group_label(each), each))
            for each in map(text, column.values)
        ]
        if merged := [f"{each!r} as {kept!r}" for each, kept in spellings if each != kept]:
            request.notes.append(f"Group labels were merged, by reading {listing(merged)}.")
    columns = [
        column.merged(lambda value: normalize_group_label(value) or value) for column in columns
    ]
    if len(columns) < 2:
        return columns[0] if columns else None
    number = joint(columns, 0)
    parts = zip(*(each.values[each.number[first_rows(number)]] for each in columns), strict=True)
    labels = objects("" if "" in values else " / ".join(map(text, values)) for values in parts)
    return Column(number, labels, " / ".join(column.header for column in columns))


def group_column(table: Table, request: Request) -> Column | None:
    return as_groups(key_columns(table, request.named("group", table), "group"), request)


def grouped(group: Column | None, request: Request, where: Any, what: str = "rows") -> Mask | None:
    """Mark the rows that have a group, if some have none and may be dropped."""
    if group is None or not (group.values == "").any():
        return None
    lacking = group.is_empty
    if request.ungrouped != "drop":
        raise OptionError(
            f"there is no group at {where(lacking.argmax())}; pass ",
            Option("ungrouped", "drop"),
            f" to drop and count the {what} without one ({lacking.sum():,})",
        )
    if lacking.all():
        raise ValueError(f"none of the {what} has a group")
    request.drop(lacking.sum(), f"{what} without a group")
    return ~lacking


def find_group_labels(names: Iterable[Any], labels: Labels | None) -> list[Any]:
    """Return the label that each name spells, or the name itself if there is none."""
    spelled = {normalize_group_label(label): label for label in labels or ()}
    return [spelled.get(normalize_group_label(name), name) for name in names]


def match_labels(sizes: Any, labels: Labels | None) -> Any:
    """Let a mapping, Series or DataFrame name groups as text, in any case."""
    if not is_labelled(sizes) or labels is None:
        return sizes
    matched = {}
    for label, (_, size) in zip(
        find_group_labels(sizes.keys(), labels), sizes.items(), strict=True
    ):
        if label in matched:
            raise ValueError(f"the group {label!r} is given two sizes")
        matched[label] = size
    return matched


def refuse_repeats(table: Table, columns: Sequence[Column], *advice: str | Option) -> None:
    """Refuse two rows that agree in all of some columns."""
    key = joint(columns[:-1], len(table))
    key = key * len(columns[-1].values) + columns[-1].number if columns else key
    if (most := key.max()) < 16 * len(key):  # on a long file, hashing takes as long as parsing
        seen = np.zeros(most + 1, bool)
        seen[key] = True
        if np.count_nonzero(seen) == len(key):
            return
    if (repeats := np.flatnonzero(pd.Series(key).duplicated())).size:
        again = repeats[0]
        shared = [f"{c.header} {text(c.values[c.number[again]])!r}" for c in columns if c.header]
        raise OptionError(
            f"rows repeat: {table.where(np.argmax(key == key[again]))} and {table.where(again)} "
            f"both have {', '.join(shared) or 'the same ballot'}",
            f" ({repeats.size:,} repeats in all)" if repeats.size > 1 else "",
            *advice,
        )


def ballot_index(table: Table, columns: Sequence[Column], rows: Ints) -> pd.Index | None:
    """Return the labels of the ballots that begin in some rows."""
    if not any(column.header for column in columns):
        return table.index[rows] if table.has_labels and len(rows) > 1 else None
    levels = [pd.Index(c.labels.tolist(), name=c.header)[c.number[rows]] for c in columns]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def shared(table: Table, number: Ints, values: NDArray[Any], header: str, of: str) -> NDArray[Any]:
    """Return the value that all the rows of each number have; 0 where there is no row."""
    common = np.zeros(number.max() + 1, values.dtype)
    common[number[::-1]] = values[::-1]
    if (differs := common[number] != values).any():
        row = differs.argmax()
        other = np.argmax((number == number[row]) & ~differs)
        raise ValueError(
            f"the entry at {table.where(row, header)} differs from that at {table.where(other)}, "
            f"which has the same {of}"
        )
    return common


def clusters_of(table: Table, request: Request, ballot: Ints) -> NDArray[Any] | None:
    if request.cluster is None:
        return None
    (column,) = filled(table, key_columns(table, request.cluster, "cluster")[:1], "cluster")
    return column.labels[shared(table, ballot, column.number, column.header, "ballot")]


class Grid(NamedTuple):
    """Each row's place in the table of ballots by groups."""

    cell: Ints
    shape: tuple[int, int]
    groups: Labels | None
    ballots: pd.Index | None
    clusters: NDArray[Any] | None

    @classmethod
    def of(
        cls, table: Table, ballot: Sequence[Column], group: Column | None, request: Request
    ) -> "Grid":
        number = joint(ballot, len(table))
        rows, groups = first_rows(number), 1 if group is None else len(group.values)
        if len(rows) * groups > MAX_CELLS:
            raise ValueError(
                f"{len(rows):,} ballots of {groups:,} groups are past the limit of "
                f"{MAX_CELLS:,} in all"
            )
        return cls(
            number if group is None else number * groups + group.number,
            (len(rows), groups),
            None if group is None else tuple(group.labels),
            ballot_index(table, ballot, rows),
            clusters_of(table, request, number),
        )

    def add(self, values: NDArray[Any] | None, rows: Any = slice(None)) -> Ints:
        """Sum whole numbers, one for each of some rows, by ballot and group; or count the rows."""
        sums = np.bincount(self.cell[rows], values, self.shape[0] * self.shape[1])
        return np.minimum(sums, 2**61).astype(np.int64).reshape(self.shape)

    def sample(
        self, yes: Ints, no: Ints, members: Ints | None, rule: str, coding: str, request: Request
    ) -> Sample:
        """Return the sample. ``members`` is N, unless the request has sizes or says "voters"."""
        population = match_labels(request.population, self.groups)
        if isinstance(population, str) and population != "voters":
            population = None
        return assemble(
            yes - no,
            yes + no,
            members,
            population,
            self.groups,
            coding,
            self.ballots,
            rule=rule,
            dropped=request.dropped,
            notes=list(dict.fromkeys(request.notes)),
            clusters=self.clusters,
        )
