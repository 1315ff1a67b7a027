"""Counts as people write them. One that could be read in two ways is refused."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._support.advice import Option, OptionError
from cwfast._support.checks import MAX_POPULATION, show
from cwfast.data.reading.column import Column
from cwfast.data.reading.table import Table

_MISSING = {"", ".", "..", "-", "na", "n/a", "nan"}
_SPACES = " '_\u2019\u00a0\u2009\u202f"  # marks that only ever part thousands
_WHOLE = re.compile(r"\+?(\d+)(?:[.,](?:0{1,2}|0{4,}))?|(\d{4,}|0)[.,]0+", re.ASCII)
_GROUPED = re.compile(
    rf"\+?([1-9]\d{{0,2}}([{_SPACES}.,])\d{{3}}(?:\2\d{{3}})*)(?:(?!\2)[.,]0+)?", re.ASCII
)


def _sure_marks(texts: list[str], separator: str | None) -> set[str]:
    """Return the marks that cannot be decimal points in this table."""
    marks = set(_SPACES) | ({","} if separator == "," else set())
    for match in filter(None, map(_GROUPED.fullmatch, texts)):
        if match[0].count(match[2]) > 1 or match[0] != match[1]:
            marks.add(match[2])
    return marks


def _parse(value: Any, marks: set[str], thousands: str | None) -> float:
    """Return a count, NaN for a missing one, or raise with what is wrong."""
    if isinstance(value, str):
        if value.casefold() in _MISSING:
            return math.nan
        if whole := _WHOLE.fullmatch(value):
            value = float(whole[1] or whole[2])
        elif (grouped := _GROUPED.fullmatch(value)) and grouped[2] in marks:
            value = float(grouped[1].replace(grouped[2], ""))
        elif grouped and thousands is None:
            raise OptionError(
                "could be a decimal or have a thousands mark; if the latter, pass ",
                Option("thousands", grouped[2]),
            )
        elif grouped and set(value.partition(grouped[2])[2]) == {"0"}:
            value = float(value.partition(grouped[2])[0])
    if (
        not isinstance(value, int | float | Decimal | np.number | np.bool_)
        or not 0 <= value <= MAX_POPULATION
        or value != math.floor(value)
    ):
        raise ValueError("is not a whole number from 0 to 1e15")
    return float(value)


def read_numbers(
    table: Table, positions: list[int], thousands: str | None, *, strict: bool = True
) -> Floats:
    """Return the counts in some columns, of shape (rows, columns), with NaN for a missing one.

    Unless ``strict``, an entry that is not a count is NaN too.
    """
    columns: list[Column] = [table.column(position) for position in positions]
    texts = [
        v for column in columns for v in column.values if isinstance(v, str) and not v.isdecimal()
    ]
    marks = _sure_marks(texts, table.separator) if thousands is None else {*_SPACES, thousands}
    counts = np.empty((len(table), len(columns)))
    for j, column in enumerate(columns):
        parsed = np.full(len(column.values), np.nan)
        for i, value in enumerate(column.values):
            try:
                parsed[i] = _parse(value, marks, thousands)
            except ValueError as error:
                if not strict:
                    continue
                place = table.where(column.first_row(i), column.header)
                raise OptionError(f"the count {show(value):.60} at {place} ", *error.args) from None
        counts[:, j] = parsed[column.number]
    return counts
