"""Tables with a row for each ballot and voter."""

from collections.abc import Callable

import numpy as np

from cwfast.data import coding
from cwfast.data.reading import keys
from cwfast.data.reading.column import Column, first_rows, joint
from cwfast.data.reading.members import join_members
from cwfast.data.reading.numbers import read_numbers
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Table
from cwfast.data.sample import ALL_MEMBERS, ATTENDANCE, GIVEN, Sample

# Reads, of the rows that are members', the columns of the ballot and the voter, and the group.
Identify = Callable[[Table], tuple[list[Column], list[Column], Column | None]]


def rule_for_rows(rows: int, ballots: int, voters: int, absences: bool) -> str:
    """Say what N is if it counts rows: the members only if the table shows that all have one."""
    is_complete = rows == ballots * voters and (absences or ballots > 1)
    return ALL_MEMBERS if is_complete else ATTENDANCE


def count_rows(
    table: Table, request: Request, choice: int, identify: Identify, lists_members: bool = False
) -> Sample:
    cast = table.column(choice)
    meanings, used = coding.interpret(
        cast.values, request.codes, lambda value: table.where(cast.first_row(value), cast.header)
    )
    votes = meanings[cast.number]
    if coding.NONMEMBER in meanings:
        is_member = votes != coding.NONMEMBER
        request.drop((~is_member).sum(), "rows of people who were not members at the time")
        table, votes = table.take(is_member), votes[is_member]
    ballot, voter, group = identify(table)
    if (kept := keys.grouped(group, request, table.where)) is not None and group is not None:
        table, votes, group = table.take(kept), votes[kept], group.take(kept)
        ballot, voter = ([column.take(kept) for column in key] for key in (ballot, voter))
    keys.refuse_repeats(
        table, keys.filled(table, ballot, "ballot") + keys.filled(table, voter, "voter")
    )

    grid = keys.Grid.of(table, ballot, group, request)
    counts = np.bincount(3 * grid.cell + (votes + 1), minlength=3 * grid.shape[0] * grid.shape[1])
    no, absent, yes = counts.reshape(*grid.shape, 3).transpose(2, 0, 1)
    members, rule = yes + no + absent, ALL_MEMBERS
    if not lists_members and coding.NONMEMBER not in meanings:
        voters = int(joint(voter, len(table)).max()) + 1
        rule = rule_for_rows(len(table), grid.shape[0], voters, bool(absent.any()))

    name = request.named("population", table)
    if isinstance(name, str) and name != "voters":
        position = table.position(name, "population")
        sizes = np.nan_to_num(read_numbers(table, [position], request.thousands)[:, 0])
        keys.shared(table, grid.cell, sizes, table.headers[position], "ballot and group")
        rows = first_rows(Column.of(grid.cell).number)
        members, rule = grid.add(sizes[rows], rows), GIVEN
        if (short := (members < yes + no).ravel()[grid.cell]).any():
            place = table.where(short.argmax(), table.headers[position])
            raise ValueError(f"the population at {place} is missing or below the votes cast")
    return grid.sample(yes, no, members, rule, coding.describe(used), request)


def read_long(table: Table, members: Table | None, request: Request) -> Sample:
    def identify(rows: Table) -> tuple[list[Column], list[Column], Column | None]:
        ballot, voter = (keys.key_columns(rows, request.needed(k), k) for k in ("ballot", "voter"))
        if members is None:
            return ballot, voter, keys.group_column(rows, request)
        return ballot, voter, join_members(voter, ballot, rows.where, members, request)

    choice = table.position(request.needed("choice")[0], "choice")
    request.check_header(table, coding.is_vote(table.headers[choice] or "-", request.codes))
    return count_rows(table, request, choice, identify)
