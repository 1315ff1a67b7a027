"""Rows of counts that are totals of other rows: of ballots, of groups or of parts."""

import re
from collections.abc import Sequence

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.data.reading.column import Column, Mask, joint, plain, text
from cwfast.data.reading.table import Table

_TOTAL = r"(grand |sub-? ?|sous-)?total[es]?|(gesamt|zwischen)?summe|(ins)?gesamt"
_IS_TOTAL = re.compile(rf"({_TOTAL}):?|subtotal\b.*")
_MAY_BE_TOTAL = re.compile(rf"\b({_TOTAL}|sum|overall)\b|^all\b")
# A row of y and n votes equals a given sum by a chance of about 1 / (y n). Unnamed rows are taken
# for totals only where that is below 1 in 10,000, over all the rows that have their label.
_LOG_ODDS = np.log(1e4)


def _is_called_total(label: object) -> bool:
    return isinstance(label, str) and _IS_TOTAL.fullmatch(plain(label)) is not None


def _says_total(table: Table, rows: Mask) -> Mask:
    """Mark those of some rows that have a word such as "total" in any cell."""
    marked = np.zeros(len(table), bool)
    if rows.any():
        cells = table.take(rows).block(range(len(table.headers)))
        marked[rows] = [any(_MAY_BE_TOTAL.search(plain(cell)) for cell in row) for row in cells]
    return marked


def find_totals(
    table: Table,
    ballot: Sequence[Column],
    group: Sequence[Column],
    part: Sequence[Column],
    yes: Floats,
    no: Floats,
    size: Floats | None,
) -> Mask:
    """Mark the totals. Each key in turn is taken for the one that a total runs over."""
    columns, rows = [*ballot, *group, *part], len(table)
    first_group, first_part = len(ballot), len(ballot) + len(group)
    spans = {(i, i + 1) for i in range(len(columns))}
    spans |= {
        (start, len(columns)) for start in (0, first_group, first_part) if start < len(columns)
    }
    voted, is_total = yes + no > 0, np.zeros(rows, bool)
    is_named = [column.marks(_is_called_total) for column in columns]
    for start, stop in spans:
        over, context = columns[start:stop], joint(columns[:start] + columns[stop:], rows)
        others = np.bincount(context, voted)[context] - voted
        yes_adds, no_adds, size_adds = (
            2 * values == np.bincount(context, values)[context]
            for values in (yes, no, 0 * yes if size is None or start >= first_part else size)
        )
        is_sum = voted & (others > 1) & yes_adds & no_adds

        # Named, and so a total whatever it adds up to; unless there is nothing else to read.
        is_total |= is_named[start] & (others > 0)
        is_blank = np.any([column.is_empty for column in over], axis=0)
        is_total |= (is_sum & is_blank) | _says_total(table, is_sum)

        # Under another name, such as the country's. A numbered or dated ballot is an ordinary one.
        is_sum &= size_adds
        if start < first_group and size is None and over[0].header:
            is_sum &= ~over[0].marks(lambda value: text(value)[:1].isdecimal())
        label = joint(over, rows)
        odds = np.bincount(label, is_sum * np.log(np.maximum(yes * no, 1)))
        mostly = 2 * np.bincount(label, is_sum) > np.bincount(label, voted & (others > 1))
        is_total |= ((odds > _LOG_ODDS) & mostly)[label] & (others > 0)
    return is_total
