"""Where a table starts, below any titles."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Name, headers_of, is_position, matching

HEAD_ROWS = 30  # among which the header is looked for

Wanted = Sequence[Sequence[Name]]  # the header has all the names in one of these lists


class Start(NamedTuple):
    row: int  # the first row of the table, from 0
    headers: list[str]
    has_names: bool  # whether it is the header that was wanted


def find_start(rows: Iterable[Sequence[Any]], request: Request, wanted: Wanted) -> Start | None:
    """Find the first row with the wanted names, or else with two cells, or else with one.

    ``rows`` begin after any ``skiprows``. With that option, or no header, no title is passed over.
    """
    skip, found = request.skiprows or 0, list[Start]()
    choices = [[name for name in names if not is_position(name)] for names in wanted]
    for row, cells in enumerate(map(headers_of, rows), skip):
        if not (filled := list(filter(None, cells))):
            continue
        if request.header is False:
            return Start(row, [str(i) for i in range(len(cells))], False)
        named = [names for names in choices if all(matching(name, filled) for name in names)]
        if request.skiprows is not None or (named and len(filled) > 1):
            return Start(row, cells, any(named))
        found.append(Start(row, cells, False))
    return max(found, key=lambda start: sum(map(bool, start.headers)) > 1, default=None)
