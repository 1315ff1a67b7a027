"""Voting files, in the layouts that people keep them in."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from cwfast._support import checks
from cwfast._support.advice import Option, OptionError
from cwfast.data.arrow import convert_arrow
from cwfast.data.coding import Codes
from cwfast.data.reading import voteview
from cwfast.data.reading.counts import read_counts
from cwfast.data.reading.files import Source, load, stack
from cwfast.data.reading.long import read_long
from cwfast.data.reading.request import Request
from cwfast.data.reading.returns import read_returns
from cwfast.data.reading.row_filter import filter_rows
from cwfast.data.reading.table import Name, Names, Table, as_list
from cwfast.data.reading.wide import read_wide
from cwfast.data.sample import Population, Sample

__all__ = ["read_votes"]

_FOR_ALL = "group cluster where population ungrouped header skiprows encoding separator sheet"
_FOR_COUNTS = "ballot yes no part population_per totals thousands"
_OPTIONS = {
    "wide": "voters ballot voter ignore codes members",
    "long": "ballot voter choice codes thousands members",
    "counts": f"{_FOR_COUNTS} ignore",
    "returns": f"{_FOR_COUNTS} choice count candidate uncontested",
    "voteview": "codes members",
}
# The columns by which a layout, and its header, are recognised.
_NEEDED = {
    "long": ("ballot", "voter", "choice"),
    "counts": ("yes", "no"),
    "returns": ("choice", "count"),
}
_CHOICES = {
    "totals": ("drop", "keep"),
    "uncontested": ("drop", "keep"),
    "ungrouped": ("drop",),
    "thousands": tuple(",.' "),
}


def read_votes(
    source: Source | Sequence[Source],
    *,
    layout: str | None = None,
    voters: str | None = None,
    group: Name | Sequence[Any] | Mapping[Any, Any] | None = None,
    ballot: Names | None = None,
    voter: Names | None = None,
    choice: Name | None = None,
    yes: Names | None = None,
    no: Names | None = None,
    count: Name | None = None,
    candidate: Names | None = None,
    part: Names | None = None,
    ignore: Names | None = None,
    cluster: Name | None = None,
    where: Mapping[Name, Any] | None = None,
    members: Source | Sequence[Source] | None = None,
    population: Population | str | None = None,
    population_per: Names | None = None,
    codes: Codes | None = None,
    totals: str | None = None,
    uncontested: str | None = None,
    ungrouped: str | None = None,
    thousands: str | None = None,
    header: bool | None = None,
    skiprows: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> Sample:
    """Read ballots from CSV, TSV, Excel, Parquet, Arrow, Stata or JSON files, or from tables.

    A column is given by its header, in any case, or by its position from 0. ``group``, ``ballot``,
    ``voter``, ``choice``, ``yes``, ``no``, ``count``, ``candidate`` and ``population`` default to
    the columns so named.

    Parameters
    ----------
    source : path or pandas.DataFrame, or a list of them
        A Polars frame or an Arrow table will do for a DataFrame.
        A file may be compressed. Several gain a column "file", for ``ballot`` or ``part``.
    layout : {"wide", "long", "counts", "returns", "voteview"}, optional
        A cell per ballot and voter; a row for each; numbers of yes and no votes; a row with a
        count for each candidate; or Voteview's votes file. By default the other options tell.
    voters : {"rows", "columns"}
        Which way a wide table lies. It is never guessed.
    group : column or list of columns, optional
        With voters as columns: the first cell of a row of groups, a group for each voter, or a
        mapping from headers to groups. With ``members``, columns of that table.
    ballot, voter : column or list of columns, optional
        What identifies them.
    choice : column, optional
        The votes of a long table, or the candidates of returns.
    yes, no : column, list of columns or pattern, optional
        The counts: one pair, or a pair for each group, such as ``"*-ja"`` and ``"*-nein"``. For
        returns, the entries of ``choice`` that count as yes and as no.
    count : column, optional
        The numbers of votes in returns.
    candidate : column or list of columns, optional
        Who stands on each line of returns. A candidate's other lines count for the same side.
    part : column or list of columns, optional
        What tells apart the rows of one ballot and group, such as a district. They are added up.
    ignore : column, list of columns or pattern, optional
        Columns that hold no votes.
    cluster : column, optional
        A label such as the sitting day, within which ballots may be correlated.
    where : mapping, optional
        Read only the rows that have, in each of these columns, the entry, pattern or one of the
        list of them: ``{"year": [2019, 2020], "topic": "tax*"}``.
    members : path or pandas.DataFrame, or a list of them
        A table that gives each voter's group, such as Voteview's members file.
    population : int, mapping, column, "voters" or "rows", optional
        N. By default the members that are listed, of whom the absent are unseen. "voters" leaves
        the absent out. "rows" is for counts with a row of 0s and 1s for each member.
    population_per : "group", "part", column or list of columns, optional
        Whose population a row states, where parts have the same one.
    codes : mapping, optional
        The meaning of other entries, such as ``{"paired": "absent", 2: "no", 0: "nonmember"}``.
    totals : {"drop", "keep"}, optional
        What to do with counts that are the total of other rows. By default they are refused.
    uncontested : {"drop", "keep"}, optional
        What to do where returns have no row for yes or for no. By default they are refused.
    ungrouped : {"drop"}, optional
        Drop and count the rows that have no group. By default they are refused.
    thousands : {",", "."}, optional
        The mark that parts thousands, where a count such as 1.234 leaves it unclear.
    header : bool, optional
        Whether the first row is a header. By default it is, and is refused if it holds votes.
    skiprows : int, optional
        The number of rows above the header. By default titles are passed over.
    encoding, separator, sheet : str, optional
        By default UTF-8, UTF-16 or Windows text; comma, semicolon, tab or bar; the first visible
        sheet.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"party": list("AAB"), "tax": list("yyn"), "war": list("n?y")})
    >>> cw.read_votes(table, layout="wide", voters="rows", group="party").margins
    array([[ 2., -1.],
           [-1.,  1.]])
    """
    arguments = locals()
    given = {f.name: arguments[f.name] for f in dataclasses.fields(Request) if f.init}
    given = {option: convert_arrow(value) for option, value in given.items() if value is not None}
    for option in _CHOICES.keys() & given:
        checks.choice(given[option], option, _CHOICES[option])
    if skiprows is not None:
        given["skiprows"] = checks.count(skiprows, "skiprows", 0)
    if separator is not None and (len(separator) != 1 or not separator.isascii()):
        raise OptionError(Option("separator", separator), " must be one ASCII character")
    request = Request(**given)

    if layout is None:
        layout = "wide" if voters is not None else "returns" if count is not None else None
    else:
        checks.choice(layout, "layout", _OPTIONS)
    if layout == "voteview" and members is None:
        raise OptionError(
            Option("layout", layout), " needs the members file, in ", Option("members")
        )
    tables = load(source, request, *_columns_sought(layout, request, members is not None))
    layout = layout or _recognise(next(iter(tables.values())), request, members is not None)
    for option in [*given, *(() if members is None else ["members"])]:
        if option not in f"{_FOR_ALL} {_OPTIONS[layout]}".split():
            raise OptionError(Option(option), " does not apply to ", Option("layout", layout))

    listed = None
    if members is not None:
        members_request = Request(encoding=encoding)
        listed = stack(load(members, members_request, [voteview.MEMBER, request.needed("voter")]))
        request.notes.extend(members_request.notes)
    if layout == "wide":
        return read_wide(tables, listed, request)
    table = filter_rows(stack(tables), request)
    if layout == "voteview":
        assert listed is not None
        return voteview.read_voteview(table, listed, request)
    if layout == "long":
        return read_long(table, listed, request)
    return (read_counts if layout == "counts" else read_returns)(table, request)


def _columns_sought(
    layout: str | None, request: Request, has_members: bool
) -> tuple[list[list[Name]], list[Name]]:
    """Return the lists of names that could mark the header, and the columns of labels."""
    if layout == "wide":
        group = request.group if request.voters == "rows" and not has_members else None
        voter = None if request.voters == "columns" and has_members else request.voter
        named = request.ballot, voter, request.ignore, group
        return [[name for names in named for name in as_list(names) if name != "file"]], []
    wanted = [
        [name for option in options for name in request.needed(option) if name != "file"]
        for each, options in _NEEDED.items()
        if layout in (each, None)
    ]
    options = "ballot", "voter", "choice", "group", "part", "cluster"
    labels = [name for option in options for name in request.needed(option)]
    if has_members and layout != "long":
        return [*wanted, [*voteview.VOTE]], [*labels, *voteview.VOTE]
    return wanted, labels


def _recognise(table: Table, request: Request, has_members: bool) -> str:
    if has_members and all(map(table.has, voteview.VOTE)) and request.choice is None:
        return "voteview"
    for layout, needed in _NEEDED.items():
        if all(request.named(option, table) is not None for option in needed):
            return layout
    raise OptionError(
        "say how the table is laid out, with ",
        Option("layout"),
        f": one of {', '.join(_OPTIONS)}; ",
        *table.describe_header(),
    )
