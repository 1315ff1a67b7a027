"""Voteview's files of votes and of members."""

import dataclasses
from typing import Any

from cwfast.data.coding import canonical
from cwfast.data.reading import keys
from cwfast.data.reading.column import Column, objects, plain, text
from cwfast.data.reading.long import count_rows
from cwfast.data.reading.members import combine_keys, look_up_groups
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Names, Table, as_list
from cwfast.data.sample import Sample

MEMBER = ["congress", "chamber", "icpsr"]
VOTE = [*MEMBER, "rollnumber", "cast_code"]
_CAST_CODES = dict(enumerate(["nonmember", *3 * ["yes"], *3 * ["no"], *3 * ["absent"]]))


def _whole(value: Any) -> Any:
    """Voteview's identifiers are numbers, saved sometimes as 100 and sometimes as 100.0."""
    number = canonical(value)
    return int(number) if isinstance(number, float) and number.is_integer() else value


def _columns(table: Table, names: Names, option: str) -> list[Column]:
    columns = keys.key_columns(table, names, option)
    return [c._replace(values=objects(map(_whole, c.values))).merged(text) for c in columns]


def read_voteview(table: Table, members: Table, request: Request) -> Sample:
    member_keys = _columns(members, MEMBER, "members")
    listed = set(combine_keys(member_keys).values)

    def is_president(person: tuple[str, str, str]) -> bool:
        congress, chamber, icpsr = person
        is_guest = person not in listed and (congress, "president", icpsr) in listed
        return chamber == "president" or is_guest

    presidents = combine_keys(_columns(table, MEMBER, "layout")).marks(is_president)
    request = dataclasses.replace(request, codes={**_CAST_CODES, **(request.codes or {})})
    request.drop(presidents.sum(), "rows of the President, who is no member")

    def identify(rows: Table) -> tuple[list[Column], list[Column], Column | None]:
        congress, chamber, icpsr, number = _columns(rows, VOTE[:4], "layout")
        chamber, names = chamber.merged(plain), as_list(request.group) or ["party_code"]
        if len(chamber.values) > 1 and "chamber" not in map(plain, names):
            names = ["chamber", *names]
            request.notes.append("Each chamber has groups of its own.")
        voter_keys, group_columns = [congress, chamber, icpsr], _columns(members, names, "group")
        group = look_up_groups(voter_keys, rows.where, members, member_keys, group_columns, request)
        return [congress, chamber, number], [icpsr], group

    choice = table.position("cast_code", "layout")
    return count_rows(table.take(~presidents), request, choice, identify, lists_members=True)
