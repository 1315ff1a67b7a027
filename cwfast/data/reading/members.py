"""A table of members, which gives each voter's group."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cwfast._support.advice import Option, OptionError
from cwfast.data.reading import keys
from cwfast.data.reading.column import Column, first_rows, joint, objects, plain, text
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Table, as_list


def combine_keys(columns: Sequence[Column]) -> Column:
    """Return each row's tuple of labels, as they are compared."""
    number = joint(columns, 0)
    parts = (map(plain, c.values[c.number[first_rows(number)]]) for c in columns)
    return Column(number, objects(zip(*parts, strict=True)))


def look_up_groups(
    voter_keys: Sequence[Column],
    locate: Callable[[int], str],
    members: Table,
    member_keys: Sequence[Column],
    group_columns: Sequence[Column],
    request: Request,
) -> Column | None:
    """Return the group of each row of ``voter_keys``, from the rows of ``members`` with its key.

    ``locate(row)`` says where such a row stands.
    """
    listed, voters = combine_keys(member_keys), combine_keys(voter_keys)
    rows_by_key: dict[Any, list[int]] = {}
    for row, key in enumerate(listed.values[listed.number]):
        rows_by_key.setdefault(key, []).append(row)

    def describe_voter(index: int) -> str:
        row = voters.first_row(index)
        return ", ".join(f"{c.header} {text(c.values[c.number[row]])}" for c in voter_keys)

    def look_up(index: int, column: Column) -> Any:
        rows = rows_by_key.get(voters.values[index], [])
        groups = {plain(value): value for value in column.values[column.number[rows]]}
        if len(groups) > 1:
            raise ValueError(
                f"{describe_voter(index)} has more than one {column.header}, "
                f"at {' and '.join(map(members.where, rows))} of the members file"
            )
        return next(iter(groups.values()), "")

    groups = []
    for column in group_columns:
        labels = Column.of(objects(look_up(index, column) for index in range(len(voters.values))))
        if (is_missing := labels.is_empty).any() and request.ungrouped != "drop":
            index = int(np.argmax(is_missing))
            raise OptionError(
                f"{describe_voter(index)} at {locate(voters.first_row(index))} has no "
                f"{column.header} in the members file; pass ",
                Option("ungrouped", "drop"),
                " to drop and count such rows",
            )
        groups.append(Column(labels.number[voters.number], labels.values, column.header))
    return keys.as_groups(groups, request)


def join_members(
    voter: Sequence[Column],
    ballot: Sequence[Column],
    locate: Callable[[int], str],
    members: Table,
    request: Request,
) -> Column | None:
    """Return the groups of a long or wide table's voters.

    The key is the ``voter`` columns, and any of the ``ballot`` columns that ``members`` has too.
    """
    if not voter:
        raise OptionError(
            Option("members"), " needs the column of the voters, in ", Option("voter")
        )
    voter_keys = [*voter, *(column for column in ballot if members.has(column.header))]
    key_names: list[Any] = [column.header for column in voter_keys]
    group_names = as_list(request.named("group", members))
    if len(members.headers) == 2 and len(voter_keys) == 1:  # one is the key, and one the group
        is_reversed = members.positions(group_names, "group") == [0] or (
            plain(members.headers[1]) == plain(key_names[0])
        )
        key_names, group_names = [int(is_reversed)], group_names or [int(not is_reversed)]
    if missing := [name for name in key_names if isinstance(name, str) and not members.has(name)]:
        raise ValueError(
            f"the members file needs the column {missing[0]!r} of the votes, or else only two "
            f"columns, the voter and the group; it has {members.headers!r:.300}"
        )
    if not group_names:
        raise OptionError(
            "name the members file's column of groups in ",
            Option("group"),
            f"; it has {members.headers!r:.300}",
        )
    member_keys = keys.key_columns(members, key_names, "members")
    group_columns = keys.key_columns(members, group_names, "group")
    return look_up_groups(voter_keys, locate, members, member_keys, group_columns, request)
