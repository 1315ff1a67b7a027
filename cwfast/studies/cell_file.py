"""A study's cells, from a file in any of the formats that votes are read from."""

import re
from typing import Any

from cwfast.data.reading.column import plain
from cwfast.data.reading.files import Source, load, stack
from cwfast.data.reading.numbers import read_numbers
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Table
from cwfast.studies.cells import AXES

_COUNTS = ("population", "observed", "ballots")
_REAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)


def _number(table: Table, position: int, row: int, value: Any, is_count: bool) -> Any:
    if not isinstance(value, str):
        return value
    text = value.replace("\N{MINUS SIGN}", "-")
    if is_count and not re.fullmatch(r"[\d.,]+e\+?\d+", text, re.IGNORECASE):
        return read_numbers(table.take([row]), [position], None).item()  # type: ignore[arg-type]
    if text and not _REAL.fullmatch(text):
        raise ValueError(
            f"{value!r:.60} at {table.where(row, table.headers[position])} is not a number"
        )
    return float(text.replace(",", ".")) if text else None


def read_cells(source: Source) -> list[dict[str, Any]]:
    """Return a dict for each row. Columns that a study does not read stay as they are written."""
    table, columns = stack(load(source, Request(), [[name] for name in AXES])), {}
    for position, header in enumerate(table.headers):
        column, name = table.column(position), plain(header) if plain(header) in AXES else header
        values = column.values.tolist()
        if name in columns:
            raise ValueError(f"{source}: two columns have the name {name!r}")
        if name in AXES:
            values = [
                _number(table, position, column.first_row(i), value, name in _COUNTS)
                for i, value in enumerate(values)
            ]
        if name or any(values):  # a trailing separator leaves a column without either
            columns[name] = [values[i] for i in column.number]
    if not columns.keys() & set(AXES):
        raise ValueError(f"{source}: cells need one or more of the columns {', '.join(AXES)}")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
