"""A table with a cell for each ballot and voter."""

import dataclasses
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cwfast._support import checks
from cwfast._support.advice import Option, OptionError
from cwfast.data import coding, vote_matrix
from cwfast.data.labels import is_labelled
from cwfast.data.reading import keys
from cwfast.data.reading.column import Column, objects, plain, text
from cwfast.data.reading.members import join_members
from cwfast.data.reading.request import Request
from cwfast.data.reading.row_filter import filter_rows
from cwfast.data.reading.table import Table, as_list
from cwfast.data.sample import ALL_MEMBERS, Sample

_IGNORE = ". If a column holds no votes, name it in ", Option("ignore")


class _Matrix(NamedTuple):
    """One table's counts by ballot and group."""

    counted: vote_matrix.Counted
    codes: dict[Any, int]
    groups: Column | None
    ballots: pd.Index | None
    clusters: Any


def _split_group_row(table: Table, name: Any, position: int) -> tuple[Table, list[Any]]:
    """Take out the row that has ``name`` in its first column, and return its cells."""
    rows = table.column(position).marks(lambda value: plain(value) == plain(name))
    if rows.sum() != 1:
        raise OptionError(
            "with voters as columns, ",
            Option("group", name),
            f" must be the first cell of one row, and it is that of {rows.sum()}",
        )
    return table.take(~rows), list(table.take(rows).block(range(len(table.headers)))[0])


def _groups_of_columns(table: Table, given: Any, positions: list[int]) -> Column:
    if is_labelled(given):
        pairs, given = list(given.items()), [""] * len(table.headers)
        exact = {text(voter): group for voter, group in pairs}
        if len(exact) < len(pairs):
            raise OptionError(Option("group"), " names a voter twice")
        loose = {plain(voter): group for voter, group in pairs}
        given = [exact.get(header, loose.get(plain(header), "")) for header in table.headers]
    if len(given) in (len(table.headers), len(table.headers) - len(table.index_columns)):
        given = [given[position] for position in positions]
    if len(given) != len(positions):
        raise OptionError(
            Option("group"),
            f" must name a group for each of the {len(positions)} voters, got {len(given)}",
        )
    return Column.of(objects(given))


def _columns_of_votes(table: Table, others: list[int], request: Request) -> list[int]:
    skipped = {*others, *table.index_columns}
    positions = [
        i
        for i, header in enumerate(table.headers)
        # A column with neither a name nor an entry comes from a trailing separator.
        if i not in skipped and (header or not table.column(i).is_empty.all())
    ]
    if not positions:
        raise ValueError("the table is empty: it has no columns of votes")
    headers = [table.headers[i] for i in positions]
    request.check_header(table, all(coding.is_vote(each, request.codes) for each in headers))
    for header, count in Counter(filter(None, headers)).most_common(1):
        if count > 1:
            what = "ballot" if request.voters == "rows" else "voter"
            raise ValueError(f"duplicate {what} {header!r}, which heads {count} columns")
    return positions


def _read_matrix(table: Table, members: Table | None, request: Request) -> _Matrix:
    by_rows = request.voters == "rows"
    identity = "voter" if by_rows else "ballot"
    given = request.group if members is None else None
    names = request.named(identity, table)
    others = [
        *table.positions(request.ignore, "ignore"),
        *table.positions(names, identity),
        *table.positions(request.cluster, "cluster"),
        *table.positions(list(request.where or ()), "where"),
        *table.positions(
            request.named("group", table) if by_rows and members is None else None, "group"
        ),
    ]
    if not by_rows and isinstance(given, str | int):
        others.append(first := (*table.index_columns, 0)[0])
        table, given = _split_group_row(table, given, first)
    table = filter_rows(table, request)
    positions = _columns_of_votes(table, others, request)

    if by_rows:
        if members is None:
            groups = keys.group_column(table, request)
        else:
            voter = keys.key_columns(table, names, "voter")
            groups = join_members(voter, [], table.where, members, request)
        kept = keys.grouped(groups, request, table.where)
        table = table if kept is None else table.take(kept)
    else:
        voters = [table.headers[i] for i in positions]
        if members is None:
            columns = [] if given is None else [_groups_of_columns(table, given, positions)]
            groups = keys.as_groups(columns, request)
        else:
            voter = [Column.of(objects(voters), str(request.needed("voter")[0]))]
            groups = join_members(voter, [], lambda _: "the header", members, request)
        kept = keys.grouped(groups, request, lambda i: f"voter {voters[i]!r}", "voters")
        positions = positions if kept is None else np.array(positions)[kept].tolist()
    groups = groups if groups is None or kept is None else groups.take(kept)
    if key := keys.filled(table, keys.key_columns(table, names, identity), identity):
        keys.refuse_repeats(table, key)

    cells = Column.of(table.block(positions).ravel())

    def locate(value: int) -> str:
        row, column = divmod(cells.first_row(value), len(positions))
        return table.where(row, table.headers[positions[column]])

    meanings, codes = coding.interpret(cells.values, request.codes, locate, _IGNORE)
    votes, rows = meanings[cells.number].reshape(-1, len(positions)), np.arange(len(table))
    votes = votes.T if by_rows else votes
    runs = vote_matrix.Columns.of_groups(
        np.zeros(votes.shape[1], np.int64) if groups is None else groups.number
    )
    if by_rows:
        headers = Column(np.arange(len(positions)), objects(table.headers[i] for i in positions))
        ballots = pd.Index(headers.labels.tolist())
    else:
        ballots = keys.ballot_index(table, key, rows)
    counted = vote_matrix.count_meanings(votes, runs, "")
    return _Matrix(counted, codes, groups, ballots, keys.clusters_of(table, request, rows))


def _join(matrices: dict[str, _Matrix], by_file: bool, request: Request) -> tuple[keys.Grid, Any]:
    """Lay several files' counts out on one grid. Return it with the margins, K and N."""
    frames, counts = [], []
    for name, (counted, _, groups, ballots, clusters) in matrices.items():
        by_file |= ballots is None
        ballot, group = np.indices(counted.margins.shape).reshape(2, -1)
        labels = pd.Index(ballot) if ballots is None else ballots[ballot]
        frame = (labels if labels.nlevels > 1 else labels.rename("ballot")).to_frame(index=False)
        frame.insert(0, "file", name)
        frame["group"] = "" if groups is None else groups.values[group]
        frame["cluster"] = "" if clusters is None else clusters[ballot]
        frames.append(frame.astype(object))
        counts.append([each.ravel() for each in np.broadcast_arrays(*counted[:3])])
    cells = pd.concat(frames)
    table = Table(cells.set_axis(range(cells.shape[1]), axis=1), list(cells.columns))
    file, *key, named, _ = keys.key_columns(table, range(cells.shape[1]), "ballot")
    if (named.values == "").any() and len(named.values) > 1:
        raise ValueError("some of the files have groups, and others have none")
    joined = None if named.values[0] == "" else keys.as_groups([named], request)
    clustered = dataclasses.replace(request, cluster=None if request.cluster is None else "cluster")
    grid = keys.Grid.of(table, [file, *key] if by_file else key, joined, clustered)
    if (again := pd.Series(grid.cell).duplicated()).any():
        row = cells.iloc[again.argmax()]
        raise OptionError(
            f"{row.file} has the ballot {text(row.iloc[1])!r}, and so has an earlier file. "
            "If these are different ballots, add 'file' to ",
            Option("ballot"),
        )
    return grid, [grid.add(each) for each in np.hstack(counts)]


def read_wide(tables: dict[str, Table], members: Table | None, request: Request) -> Sample:
    if request.voters is None:
        raise OptionError(
            "a wide table needs ",
            Option("voters", "rows"),
            " or ",
            Option("voters", "columns"),
            ": a wrong guess would give a plausible wrong β",
        )
    checks.choice(request.voters, "voters", ("rows", "columns"))
    if request.voters == "rows" and request.cluster is not None:
        raise OptionError(Option("cluster"), " names a column, so it needs ballots as rows")
    if isinstance(request.population, str) and request.population != "voters":
        raise OptionError(Option("population", request.population), " does not fit a wide table")
    if by_file := len(tables) > 1 and "file" in as_list(request.ballot):
        names = [name for name in as_list(request.ballot) if name != "file"]
        request = dataclasses.replace(request, ballot=names or None)
    matrices = {name: _read_matrix(table, members, request) for name, table in tables.items()}
    (margins, observed, sizes, _), _, groups, ballots, clusters = next(iter(matrices.values()))
    if len(matrices) > 1:
        grid, (margins, observed, sizes) = _join(matrices, by_file, request)
    else:
        labels = None if groups is None else tuple(groups.labels)
        grid = keys.Grid(np.arange(0), margins.shape, labels, ballots, clusters)
    codes = {code: meaning for each in matrices.values() for code, meaning in each.codes.items()}
    yes = (margins + observed) // 2
    return grid.sample(yes, observed - yes, sizes, ALL_MEMBERS, coding.describe(codes), request)
