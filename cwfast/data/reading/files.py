"""From paths and DataFrames to a `Table`."""

import dataclasses
import io
import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cwfast._support.advice import Option, OptionError
from cwfast.data.arrow import convert_arrow
from cwfast.data.reading import archives
from cwfast.data.reading.column import Column, UnreadableCell, objects, plain
from cwfast.data.reading.delimited import read_delimited
from cwfast.data.reading.header import Wanted
from cwfast.data.reading.request import Request
from cwfast.data.reading.table import Name, Table, headers_of
from cwfast.data.reading.workbook import read_workbook

MAX_BYTES = 2 * 10**9
MAX_WORKBOOK_BYTES = 10**8
_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_NOT_READ = {
    "an older or binary Excel": ".xls .xlsb",
    "an OpenDocument": ".ods .odt",
    "a Numbers": ".numbers",
    "an SPSS": ".sav .zsav .por",
    "a SAS": ".sas7bdat .xpt",
    "an R": ".rds .rda .rdata",
    "a MATLAB": ".mat",
    "an HDF5": ".h5 .hdf5",
    "a pickle or NumPy": ".pkl .pickle .npy .npz",
    "a database": ".db .sqlite .mdb .accdb .dbf",
    "a PDF": ".pdf",
    "a Word": ".doc .docx",
    "an HTML or XML": ".htm .html .xml",
    "a 7-Zip or RAR": ".7z .rar",
    "a fixed-width roll call": ".ord",
}

type Source = str | os.PathLike[str] | pd.DataFrame  # or any table with Arrow's interface


def _from_frame(frame: pd.DataFrame, has_labels: bool = False) -> Table:
    """The levels of a named index become columns, after the others so that no position moves."""
    headers, cells = headers_of(frame.columns), frame.set_axis(range(frame.shape[1]), axis=1)
    for level, name in enumerate(headers_of(frame.index.names)):
        if name and name not in headers:
            cells[len(headers)] = frame.index.get_level_values(level)
            headers.append(name)
    added = tuple(range(frame.shape[1], len(headers)))
    return Table(
        cells, headers, is_frame=True, has_labels=has_labels or bool(added), index_columns=added
    )


def _read_stata(data: bytes) -> pd.DataFrame:
    with pd.read_stata(io.BytesIO(data), iterator=True) as reader:
        # pandas refuses two values with one label. Cells lose their trailing spaces later.
        for labels in reader.value_labels().values():
            occurrences = Counter[str]()
            for value, label in labels.items():
                labels[value] = label + " " * occurrences[label]
                occurrences[label] += 1
        return reader.read()


def _read_json(data: bytes, encoding: str | None, is_lines: bool) -> pd.DataFrame:
    """pandas' own reader turns keys such as "01" into numbers."""
    text = data.decode(encoding or json.detect_encoding(data))
    if not is_lines:
        return pd.DataFrame(json.loads(text), dtype=object)
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not JSON: {error.msg}") from None
    return pd.DataFrame(records, dtype=object)


def _read_parquet(source: Path | io.BytesIO) -> Table:
    return _from_frame(pd.read_parquet(source, dtype_backend="numpy_nullable"))


def _read_file(path: Path, request: Request, wanted: Wanted, keys: Sequence[Name]) -> Table:
    if path.is_dir():
        parts = [part for part in path.rglob("*") if part.suffix in _PARQUET and part.is_file()]
        if not parts:
            raise ValueError("it is a directory without Parquet files; name the files in it")
        archives.check_size(sum(part.stat().st_size for part in parts), MAX_BYTES)
        return _read_parquet(path)
    with ExitStack() as stack:
        stream, suffix = archives.open_contents(path, stack)
        for kind, suffixes in _NOT_READ.items():
            if suffix in suffixes.split():
                raise ValueError(f"it is {kind} file, which is not read; save it as .csv or .xlsx")
        limit = MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else MAX_BYTES
        data = archives.read_limited(stream, path.stat().st_size, limit)
    if suffix in _WORKBOOKS:
        return read_workbook(data, str(path), request, wanted)
    if suffix in _PARQUET:
        return _read_parquet(io.BytesIO(data))
    if suffix in (".feather", ".arrow"):
        return _from_frame(pd.read_feather(io.BytesIO(data), dtype_backend="numpy_nullable"))
    if suffix == ".dta":
        return _from_frame(_read_stata(data))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _from_frame(_read_json(data, request.encoding, suffix != ".json"))
    return read_delimited(data, request, wanted, keys)


def _load(source: Source, request: Request, wanted: Wanted, keys: Sequence[Name]) -> Table:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, has_labels=True).without_empty_rows()
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"votes are read from a path or a data frame, got {type(source).__name__}")
    try:
        return _read_file(Path(source).expanduser(), request, wanted, keys).without_empty_rows()
    except (UnreadableCell, ImportError, MemoryError):
        raise
    except OptionError as error:
        raise OptionError(f"{source}: ", *error.args) from None
    except UnicodeError as error:
        raise OptionError(f"{source}: {error}; pass the file's ", Option("encoding")) from None
    except Exception as error:  # a damaged file raises whatever its unpacker or parser does
        if isinstance(error, OSError) and error.filename:
            raise
        cause = error if isinstance(error, ValueError) else f"it cannot be read: {error}"
        raise ValueError(f"{source}: {cause}") from error


def load(
    sources: Source | Sequence[Source], request: Request, wanted: Wanted, keys: Sequence[Name] = ()
) -> dict[str, Table]:
    """Read one source or a list of them, and return each table under its name."""
    listed: list[Any] = list(sources) if isinstance(sources, list | tuple) else [sources]
    paths = Counter(Path(each).resolve() for each in listed if isinstance(each, str | os.PathLike))
    if not listed:
        raise ValueError("the list of files is empty")
    if paths and max(paths.values()) > 1:
        raise ValueError(f"{paths.most_common(1)[0][0]} is given twice")
    tables = {}
    for i, source in enumerate(map(convert_arrow, listed), 1):
        name = f"table {i}" if isinstance(source, pd.DataFrame) else str(source)
        table = _load(source, request, wanted, keys)
        files = Column(np.broadcast_to(0, len(table.cells)), objects([name]))
        tables[name] = dataclasses.replace(table, files=files) if len(listed) > 1 else table
    return tables


def stack(tables: dict[str, Table]) -> Table:
    """Put tables one below the other, by header. Several gain a column "file" of their names."""
    first, *others = tables.values()
    if not others:
        return first
    headers: dict[tuple[str, int], str] = {}
    frames = []
    for table in tables.values():
        spelled = list(map(plain, table.headers))
        columns = [(header, spelled[:i].count(header)) for i, header in enumerate(spelled)]
        headers = headers | dict(zip(columns, table.headers, strict=True)) | headers
        places = list(map(list(headers).index, columns))
        frames.append(pd.DataFrame(table.block(range(len(places))), table.index, places, object))
    for name, frame in zip(tables, frames, strict=True):
        for place, header in enumerate(headers.values()):
            if place not in frame:
                frame[place] = UnreadableCell(f"{name} has no column {header!r}")
    cells = pd.concat(frames)[list(range(len(headers)))]
    files = Column(np.repeat(range(len(frames)), list(map(len, frames))), objects(tables))
    if ("file", 0) not in headers:
        headers["file", 0] = "file"
        cells[cells.shape[1]] = files.values[files.number]
    separator = first.separator if all(t.separator == first.separator for t in others) else None
    return Table(cells, list(headers.values()), separator, files=files)
