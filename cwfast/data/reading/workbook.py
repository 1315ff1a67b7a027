"""A sheet of an Excel workbook, as its owner sees it."""

import io
from typing import Any

import openpyxl
import pandas as pd

from cwfast._support.advice import Option, OptionError
from cwfast.data.reading.column import UnreadableCell
from cwfast.data.reading.header import HEAD_ROWS, Wanted, find_start
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import EMPTY, Table, headers_of


def _choose_sheet(book: Any, name: str | int | None) -> Any:
    sheets = book.worksheets
    chosen = [sheet for i, sheet in enumerate(sheets) if name in (sheet.title, i)]
    if name is None:
        chosen = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if not chosen:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise OptionError(Option("sheet", name), f" names no sheet; there are {titles}")
    return chosen[0]


def read_workbook(data: bytes, name: str, request: Request, wanted: Wanted) -> Table:
    # openpyxl gives either the formulas or their results, so the sheet is opened for each.
    sheet = _choose_sheet(openpyxl.load_workbook(io.BytesIO(data), data_only=True), request.sheet)
    written = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[sheet.title]
    written.reset_dimensions()

    def value(cell: Any) -> Any:
        shown = sheet[cell.coordinate] if cell.data_type == "f" else cell
        if shown.data_type == "e":
            fault = f"holds the error {shown.value}"
        elif cell.data_type == "f" and shown.value is None and shown.data_type == "n":
            fault = "holds a formula that was never calculated; open the workbook and save it"
        else:
            return shown.value
        return UnreadableCell(f"{name}: cell {cell.coordinate} of sheet {sheet.title!r} {fault}")

    rows = [list(map(value, row)) for row in written.iter_rows()]
    width = max(map(len, rows), default=0)
    cells = pd.DataFrame([row + [None] * (width - len(row)) for row in rows], dtype=object)
    # Before cells are merged, or a title across the table would pass for a header.
    start = find_start(cells[request.skiprows or 0 :][:HEAD_ROWS].to_numpy(), request, wanted)
    if start is None:
        raise ValueError(EMPTY)
    for left, top, right, bottom in (merged.bounds for merged in sheet.merged_cells.ranges):
        if top <= len(cells) and left <= cells.shape[1]:
            cells.iloc[top - 1 : bottom, left - 1 : right] = cells.iloc[top - 1, left - 1]
    cells.index += 1
    if request.header is False:
        return Table(cells.iloc[start.row :], start.headers)
    for cell in cells.iloc[start.row]:
        if isinstance(cell, UnreadableCell):
            raise cell
    return Table(cells.iloc[start.row + 1 :], headers_of(cells.iloc[start.row]))
