"""Delimited text. The first rows show the separator and the header; PyArrow parses the table."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cwfast._support.advice import Option, OptionError
from cwfast.data.reading.header import HEAD_ROWS, Start, Wanted, find_start
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import EMPTY, Name, Table, matching

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = "\t;|,"  # a tie goes to the one that is least likely to stand in a label
_HEAD_BYTES = 2**23  # in which a separator must occur
_BLOCK_BYTES = 2**24  # PyArrow needs each row to fit in one block
_ROWS_COMPARED = 5  # below the header, to choose the separator
_LAST_CELL = "end of file"  # of an added row, which a quote that is never closed would swallow


class _Layout(NamedTuple):
    separator: str
    start: Start
    offset: int  # of the table's first row, in bytes
    widths: list[int]  # the numbers of cells in the next rows that are not blank


def _convert_to_utf8(data: bytes, request: Request) -> bytes:
    encoding = request.encoding
    if encoding is None:
        encoding = chardet.detect(
            data, max_bytes=len(data) + 1, compat_names=False, include_encodings=_ENCODINGS
        )["encoding"]
        if encoding == "cp1252":
            request.notes.append(
                "The text is not UTF-8, and was read as Windows Western European (cp1252). If a "
                "label looks wrong, name the code page with encoding= or --encoding."
            )
    if encoding not in (None, "ascii"):
        data = data.decode(str(encoding)).removeprefix("\N{BYTE ORDER MARK}").encode()
    if encoding is None or b"\0" in data[:1000]:
        raise OptionError("it is not UTF-8, UTF-16 or Windows text; pass ", Option("encoding"))
    return data


def _read_head(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's offset in bytes and its cells, up to a row that cannot be parsed."""
    offset = 0

    def read_lines() -> Iterator[str]:
        nonlocal offset
        for line in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""):
            offset += len(line.encode())
            yield line

    row_offset = 0
    with suppress(csv.Error):
        for cells in csv.reader(read_lines(), delimiter=separator, skipinitialspace=True):
            yield row_offset, cells
            row_offset = offset


def _try_separator(data: bytes, separator: str, request: Request, wanted: Wanted) -> _Layout | None:
    skip = request.skiprows or 0
    head = list[tuple[int, list[str]]]()

    def read_rows() -> Iterator[list[str]]:  # lazily, since a wide table's rows are long
        for row in rows:
            head.append(row)
            yield row[1]

    rows = islice(_read_head(data, separator), skip, None)
    start = find_start(islice(read_rows(), HEAD_ROWS), request, wanted)
    if start is None:
        return None
    head += islice(rows, _ROWS_COMPARED)
    (offset, _), *below = head[start.row - skip :][: 1 + _ROWS_COMPARED]
    return _Layout(separator, start, offset, [len(cells) for _, cells in below if any(cells)])


def _find_layout(data: bytes, request: Request, wanted: Wanted) -> _Layout:
    """Return the separator that best splits the top of the file, and where the table starts."""

    def rank_layout(layout: _Layout) -> tuple[int, ...]:
        width = len(layout.start.headers)
        return layout.start.has_names, width > 1, layout.widths.count(width), width

    separators = [mark for mark in _SEPARATORS if data.find(mark.encode(), 0, _HEAD_BYTES) >= 0]
    layouts = [
        layout
        for mark in ([request.separator] if request.separator else separators or [","])
        if (layout := _try_separator(data, mark, request, wanted))
    ]
    if not layouts:
        raise ValueError(EMPTY)
    return max(layouts, key=rank_layout)


def _remove_padding(data: bytes, separator: str) -> bytes:
    """Remove the spaces before an opening quote, or before any cell if spaces separate them."""
    if separator != " " and f'{separator} "'.encode() not in data and b'  "' not in data:
        return data
    before_cell = rf"(?:^|(?<={re.escape(separator)})) +" + ("" if separator == " " else '(?=")')
    return re.sub(f'(?m)("[^"]*")|{before_cell}'.encode(), rb"\1", data)


def _parse_table(data: bytes, layout: _Layout, types: list[pa.DataType]) -> pd.DataFrame:
    """Return the cells from the first row of the table on, with row numbers as the index."""
    separator, first_row = layout.separator, layout.start.row + 1
    skipped_rows, invalid_rows = list[int](), list[pyarrow.csv.InvalidRow]()

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        # The header may end in separators that the other rows lack.
        is_header = row.number == 1 and row.actual_columns > row.expected_columns
        if is_header or not row.text.replace(separator, "").strip():
            skipped_rows.append(row.number - 1)
            return "skip"
        invalid_rows.append(row)
        return "error"

    names = [str(position) for position in range(len(types))]
    last_row = separator.join([f'"{_LAST_CELL}"'] * len(types))
    text = b"".join([memoryview(data)[layout.offset :], b"\n", last_row.encode()])
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(_remove_padding(text, separator)),
            # Only a single thread numbers the rows.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types, strict=True))),
        )
    except pa.ArrowInvalid:
        if not invalid_rows:
            raise ValueError("a row is longer than 16 MB, or a quote is never closed") from None
        row = invalid_rows[0]
        if _LAST_CELL in row.text:
            raise _describe_open_quote(first_row + row.number - 1) from None
        raise OptionError(
            f"row {first_row + row.number - 1} has {row.actual_columns} "
            f"cell{'s' * (row.actual_columns != 1)}, and row {first_row} "
            f"has {row.expected_columns}: {row.text!r:.60}. Correct or remove that row. If row "
            f"{first_row} does not start the table, pass ",
            Option("skiprows"),
            " or ",
            Option("separator"),
        ) from None
    rows = pd.RangeIndex(first_row, first_row + len(table) + len(skipped_rows)).delete(skipped_rows)
    if table.column(len(types) - 1)[-1].as_py() != _LAST_CELL:
        raise _describe_open_quote(rows[-1])
    # The added line break makes an empty row where the file ends in one of its own.
    row_count = len(table) - 1 - data.endswith(b"\n")
    return _convert_table(table.slice(0, row_count)).set_axis(rows[:row_count])


def _describe_open_quote(row_number: int) -> ValueError:
    return ValueError(f"row {row_number} has a quote that is never closed")


def _convert_table(table: pa.Table) -> pd.DataFrame:
    """Return categories for the dictionary columns, and one block of objects for all others."""
    is_key = np.array([pa.types.is_dictionary(kind) for kind in table.schema.types])
    (others,) = np.nonzero(~is_key)
    chunks = [chunk for position in others.tolist() for chunk in table.column(position).chunks]
    encoded = pa.chunked_array(chunks, pa.string()).dictionary_encode().combine_chunks()
    texts = encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]
    cells = pd.DataFrame(texts.reshape(others.size, len(table)).T, None, others, object, copy=False)
    for position in np.flatnonzero(is_key).tolist():
        cells.insert(position, position, table.column(position).to_pandas())
    return cells


def read_delimited(data: bytes, request: Request, wanted: Wanted, keys: Sequence[Name]) -> Table:
    """Read every cell as text. The ``keys`` repeat from row to row, and are read as categories."""
    data = _convert_to_utf8(data, request)
    layout = _find_layout(data, request, wanted)
    headers, has_header = layout.start.headers, request.header is not False
    if has_header and layout.widths and not any(headers[max(layout.widths) :]):
        headers = headers[: max(layout.widths)]
    types = [pa.string()] * len(headers)
    for position in {position for name in keys for position in matching(name, headers)}:
        types[position] = pa.dictionary(pa.int32(), pa.string())
    cells = _parse_table(data, layout, types)
    return Table(cells.loc[layout.start.row + 1 + has_header :], headers, layout.separator)
