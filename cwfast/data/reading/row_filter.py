"""Keep only the rows that have given entries."""

from collections.abc import Mapping

import numpy as np

from cwfast._support.advice import Option, OptionError
from cwfast.data.reading import keys
from cwfast.data.reading.column import plain, text
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Table, matching


def filter_rows(table: Table, request: Request) -> Table:
    """Keep the rows that have, in each column of ``request.where``, one of its entries."""
    if not request.where:
        return table
    if not isinstance(request.where, Mapping):
        raise TypeError(f"where must map columns to entries, got {request.where!r:.80}")
    is_kept = np.ones(len(table), bool)
    for name, entries in request.where.items():
        column = table.column(table.position(name, "where"))
        spellings = [plain(value) for value in column.values]
        indices = []
        for entry in (
            entries if np.iterable(entries) and not isinstance(entries, str) else [entries]
        ):
            indices += (matches := matching(plain(entry), spellings))
            if not matches and type(entries) is not range:  # a range may have gaps
                present = keys.listing([repr(text(value)) for value in column.values])
                raise OptionError(
                    Option("where"),
                    f" asks for {entry!r}, and {column.header!r} has only {present}",
                )
        is_kept &= np.isin(column.number, indices)
    if not is_kept.any():
        raise OptionError("no row meets all the conditions of ", Option("where"))
    request.drop(np.count_nonzero(~is_kept), "rows that were filtered out")
    return table.take(is_kept)
