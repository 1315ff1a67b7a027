"""Election returns: a row with a count for each candidate or option."""

import re

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._support.advice import Option, OptionError
from cwfast.data.reading import keys
from cwfast.data.reading.column import Column, Mask, first_rows, joint, plain, text
from cwfast.data.reading.counts import find_size_column
from cwfast.data.reading.numbers import read_numbers
from cwfast.data.reading.parts import TELL_APART, Counts, add_parts
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Table, matching
from cwfast.data.sample import Sample

_SIDES = {"yes": 1, "no": -1}
_ANONYMOUS = re.compile(r"|n/?a|nan|(all )?others?|write.?ins?|scatter(ing)?")  # not one candidate
_MAX_UNMATCHED_SHOWN = 3


def _match_sides(choice: Column, request: Request) -> Ints:
    """Return 1, -1 or 0 for each entry of ``choice``: yes, no or neither."""
    sides = np.zeros(len(choice.values), np.int64)
    for option, side in _SIDES.items():
        for name in request.needed(option):
            matches = matching(plain(name), map(plain, choice.values))
            if not matches or (sides[matches] == -side).any():
                entries = keys.listing([repr(text(value)) for value in choice.values])
                fault = "names an entry that is yes too" if matches else "names none of the entries"
                raise OptionError(
                    Option(option, name), f" {fault} in the column {choice.header!r}: {entries}"
                )
            sides[matches] = side
    return sides


def _mark_sides(number: Ints, side: Ints) -> tuple[Mask, Mask]:
    """Tell for each row whether a row with its ``number`` is yes, and whether one is no."""
    has_yes, has_no = (np.bincount(number, side == sign)[number] > 0 for sign in _SIDES.values())
    return has_yes, has_no


def _add_other_lines(
    table: Table, request: Request, race: Ints, side: Ints, counts: Floats
) -> Ints:
    """Give each row's side to its candidate's other party lines in the same race."""
    columns = keys.key_columns(table, request.named("candidate", table), "candidate")
    if not columns:
        return side
    candidate = columns[0].merged(plain)
    has_yes, has_no = _mark_sides(joint([Column.of(race), candidate, *columns[1:]], 0), side)
    is_added = (side == 0) & (has_yes | has_no)
    is_added &= ~candidate.marks(lambda name: _ANONYMOUS.fullmatch(plain(name)))
    if (is_unclear := is_added & has_yes & has_no).any():
        raise OptionError(
            f"the candidate at {table.where(is_unclear.argmax())} stands for both yes and no, so "
            "that row has no side. To count each row by its own entry alone, give ",
            Option("candidate"),
            " the same column as ",
            Option("choice"),
        )
    if is_added.any():
        request.notes.append(
            f"A candidate's other lines count for the candidate's side: {is_added.sum():,} rows "
            f"with {counts[is_added].sum():,.0f} votes, matched by {candidate.header}."
        )
    return np.where(is_added, np.where(has_yes, 1, -1), side)


def _rank_entries(choice: Column, rows: Mask, counts: Floats) -> list[str]:
    """Describe the entries in some ``rows``, those with the most votes first."""
    entries, number = np.unique(choice.number[rows], return_inverse=True)
    totals = np.bincount(number, counts[rows])
    order = np.argsort(-totals, kind="stable")
    return [f"{text(choice.values[entries[i]])!r} ({totals[i]:,.0f})" for i in order]


def _describe_race(table: Table, columns: list[Column], row: int) -> str:
    labels = [f"{column.header} {text(column.values[column.number[row]])!r}" for column in columns]
    return f"{', '.join(labels) or 'the ballot'} (from {table.where(row)})"


def _select_rows(
    table: Table, request: Request, choice: Column, sides: Ints, position: int
) -> Ints:
    """Return each row's side, or 0 if it is not used. ``position`` is that of the counts."""
    counts = np.nan_to_num(read_numbers(table, [position], request.thousands, strict=False)[:, 0])
    ballot = keys.key_columns(table, request.named("ballot", table), "ballot")
    race_columns = [*ballot, *filter(None, [keys.group_column(table, request)])]
    race = joint(race_columns, len(table))
    side = _add_other_lines(table, request, race, sides[choice.number], counts)
    if (side == 0).any():
        others = keys.listing(_rank_entries(choice, side == 0, counts))
        request.notes.append(f"Neither yes nor no, and so not seen: {others}.")

    has_yes, has_no = _mark_sides(race, side)
    is_uncontested = ~(has_yes & has_no)
    for column in race_columns:  # rows without a label are refused or dropped later
        is_uncontested &= ~column.is_empty
    race_count = np.unique(race[is_uncontested]).size
    if race_count and request.uncontested is None:
        row = int(is_uncontested.argmax())
        missing = [
            name for name, has in zip(_SIDES, (has_yes, has_no), strict=True) if not has[row]
        ]
        unmatched = _rank_entries(choice, (race == race[row]) & (side == 0), counts)
        largest = ", ".join(unmatched[:_MAX_UNMATCHED_SHOWN])
        raise OptionError(
            f"{_describe_race(table, race_columns, row)} has no row for {' or '.join(missing)}",
            f", one of {race_count:,} such" if race_count > 1 else "",
            f". Its largest unmatched entries are {largest}: add any that count to "
            if largest
            else "",
            *((Option(missing[0]),) if largest else ()),
            ". If it was uncontested, pass ",
            Option("uncontested", "keep"),
            " to count 0 votes for that side, or ",
            Option("uncontested", "drop"),
        )
    if request.uncontested == "drop":
        request.drop(race_count, "uncontested races")
        return np.where(is_uncontested, 0, side)
    empty_count = np.unique(race[is_uncontested & ~has_yes & ~has_no]).size
    request.drop(empty_count, "races with a row for neither yes nor no")
    if race_count > empty_count:
        request.notes.append(
            f"Uncontested races count as unanimous ({race_count - empty_count:,})."
        )
    return side


def read_returns(table: Table, request: Request) -> Sample:
    """Read a row for each candidate or option, as the counts of the two that are yes and no."""
    choice = table.column(table.position(request.needed("choice")[0], "choice")).merged(text)
    sides = _match_sides(choice, request)
    yes, no = ([repr(text(value)) for value in choice.values[sides == s]] for s in _SIDES.values())
    coding = f"yes = {keys.listing(yes)}; no = {keys.listing(no)}"

    positions = [table.position(request.needed("count")[0], "count")]
    side = _select_rows(table, request, choice, sides, positions[0])
    is_side = side != 0
    table, side, choice = table.take(is_side), side[is_side], choice.take(is_side)
    positions += table.positions(find_size_column(table, request, ("voters",)), "population")
    count, *sizes = read_numbers(table, positions, request.thousands).T
    if np.isnan(count).any():
        location = table.where(np.isnan(count).argmax(), table.headers[positions[0]])
        raise ValueError(f"the count at {location} is missing; write 0 for no votes")
    group = keys.group_column(table, request)
    ballot = keys.key_columns(table, request.named("ballot", table), "ballot")
    key = [*ballot, *filter(None, [group]), *keys.key_columns(table, request.part, "part")]
    keys.refuse_repeats(table, [*key, choice.merged(plain)], *TELL_APART)

    number, size = joint(key, len(table)), None
    if sizes:  # it is repeated on each candidate's row
        header = table.headers[positions[1]]
        size = keys.shared(table, number, np.nan_to_num(sizes[0]), header, "ballot, group and part")
    rows = first_rows(number)
    counts = Counts(
        table.take(rows),
        [column.take(rows) for column in ballot],
        None if group is None else group.take(rows),
        np.bincount(number, count * (side > 0)).astype(float),
        np.bincount(number, count * (side < 0)).astype(float),
        size,
        positions,
    )
    return add_parts(counts, request, coding)
