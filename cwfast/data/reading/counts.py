"""Tables of the numbers of yes and no votes side by side."""

import re
from contextlib import suppress
from itertools import takewhile

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._support.advice import Option, OptionError
from cwfast.data.reading import keys
from cwfast.data.reading.column import Column, objects, plain
from cwfast.data.reading.numbers import read_numbers
from cwfast.data.reading.parts import Counts, add_parts, key_of
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Names, Table, as_list
from cwfast.data.sample import COUNTS, Sample

_JOINERS = " -_.:/()"
_OTHER_COUNT = re.compile(
    r"abst[aei]|absen|enthalt|blan[ck]|invalid|spoil|ungültig|paired|no[nt].?vot|nicht.?abgegeben"
)
_ROWS_COMPARED = 200


def _shared_start(first: list[str], second: list[str]) -> list[str]:
    return [
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    ]


def _stem(yes: str, no: str) -> str:
    """Return the words that a pair of headers share, such as "zh" of "zh-ja" and "zh-nein"."""
    first, second = (re.split(f"([{re.escape(_JOINERS)}]+)", header) for header in (yes, no))
    start = _shared_start(first, second)
    end = _shared_start(first[::-1], second[::-1])[::-1]
    return "".join([*start, *end]).strip(_JOINERS) or yes


def _matched(table: Table, names: Names, option: str, ignored: set[int]) -> dict[str, int]:
    """Key columns by what a pattern's wildcards stand for, or else by their order."""
    given = as_list(names)
    positions = [i for i in table.positions(given, option) if i not in ignored]
    pattern = plain(given[0])
    if len(given) == 1 and re.search(r"[*?]", pattern) and not table.has(pattern):
        before, *_, after = re.split(r"[*?]", pattern)
        stems = [
            plain(table.headers[i]).removeprefix(before).removesuffix(after) for i in positions
        ]
        if len(set(stems)) < len(stems):
            raise OptionError(Option(option, given[0]), " is unclear: two columns have one name")
        return dict(zip(stems, positions, strict=True))
    return {f"number {n}": i for n, i in enumerate(positions, 1)}


def _columns(table: Table, request: Request, size: list[str]) -> list[list[int]]:
    """Return the positions of the yes columns, and in the same order of the no and size columns."""
    ignored = set(table.positions(request.ignore, "ignore"))
    options: dict[str, Names] = {
        "yes": request.needed("yes"),
        "no": request.needed("no"),
        "population": size,
    }
    found = {key: _matched(table, names, key, ignored) for key, names in options.items() if names}
    ayes = found["yes"]
    for option, columns in found.items():
        if columns.keys() != ayes.keys() and not len(columns) == len(ayes) == 1:
            odd = (ayes | columns)[min(columns.keys() ^ ayes.keys())]
            raise ValueError(
                f"the columns of yes and {option} do not pair up: "
                f"{table.headers[odd]!r} has no partner"
            )
    if not ayes or set(ayes.values()) & set(found["no"].values()):
        raise ValueError("yes and no must name different columns")
    return [[each.get(stem, min(each.values())) for stem in ayes] for each in found.values()]


def find_size_column(table: Table, request: Request, words: tuple[str, ...]) -> list[str]:
    """Return the name of the population's column in a list, which is empty if it has none."""
    population = request.named("population", table)
    if population is None:
        raise OptionError(
            "counts need ",
            Option("population"),
            ": a size, sizes by group, a column, 'voters' for yes + no",
            ", or 'rows' for a row per member" * ("rows" in words),
        )
    return [population] if isinstance(population, str) and population not in words else []


def _note_unused_counts(
    table: Table, request: Request, used: list[int], non_voters: Floats | None
) -> None:
    """Name the columns that count abstentions or the like, by their headers or by their sums.

    ``non_voters`` has each row's population less its yes and no votes, if that is known.
    """
    names = request.ignore, *(request.named(key, table) for key in ("ballot", "group", "part"))
    skipped = {*used, *(i for each in names for i in table.positions(each, "ignore"))}
    head = table.take(np.arange(min(len(table), _ROWS_COMPARED)))
    unused = []
    for position, header in enumerate(table.headers):
        is_named = _OTHER_COUNT.search(plain(header))
        if position in skipped or not (is_named or non_voters is not None):
            continue
        with suppress(ValueError):  # it holds no counts
            counts = np.nan_to_num(read_numbers(head, [position], request.thousands))
            is_rest = non_voters is not None and np.array_equal(counts, non_voters[: len(head)])
            if is_named or (is_rest and counts.any()):
                unused.append(repr(header))
    if unused:
        request.notes.append(
            f"Only yes and no are counted, so these counts were not used: {keys.listing(unused)}."
        )


def read_counts(table: Table, request: Request) -> Sample:
    columns = _columns(table, request, find_size_column(table, request, ("voters", "rows")))
    ayes, noes = ([table.headers[i] for i in each] for each in columns[:2])
    request.check_header(table, all(header.isdecimal() for header in ayes + noes))
    positions = [i for each in columns for i in each]
    numbers = read_numbers(table, positions, request.thousands)
    yes, no, *size = np.split(numbers, len(columns), axis=1)
    if (lopsided := np.isnan(yes) != np.isnan(no)).any():
        row, pair = np.argwhere(lopsided)[0]
        place = table.where(row, (noes if np.isnan(no[row, pair]) else ayes)[pair])
        raise ValueError(
            f"the count at {place} is missing, but its partner is not; write 0 for no votes"
        )

    if len(ayes) == 1:
        non_voters = size[0] - yes - no if size else None
        _note_unused_counts(table, request, positions, non_voters)

    row, pair = np.indices(yes.shape).reshape(2, -1)
    if len(ayes) == 1:
        group = keys.group_column(table, request)
        ballot = key_of(table, request, group)
    elif request.group is not None:
        raise ValueError("give either a group column or a pair of columns for each group, not both")
    else:  # as if each group had a row of its own
        stems = list(map(_stem, ayes, noes))
        group = Column(pair, objects(stems if len(set(stems)) == len(stems) else ayes), "group")
        ballot = [column.take(row) for column in key_of(table, request, None)]
        table = table.take(row)
    counts = Counts(
        table, ballot, group, yes.ravel(), no.ravel(), size[0].ravel() if size else None, positions
    )
    return add_parts(counts, request, COUNTS)
