"""Named columns of cells, with the place in the source that each came from."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cwfast._kernels.compile import Ints
from cwfast._support import blocks
from cwfast._support.advice import Option, OptionError
from cwfast.data.reading.column import Column, Mask, plain, text

Name = str | int  # a column's header, or its position from 0
Names = Name | Sequence[Name]

EMPTY = "the table is empty: it has no rows"


def as_list(names: Any) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def is_position(name: Name) -> bool:
    return re.fullmatch("0|[1-9][0-9]*", str(name)) is not None


def matching(name: Any, texts: Iterable[Any]) -> list[int]:
    """Find a name as it is written, or else in any case, or else as a pattern with * and ?."""
    texts = list(texts)
    wanted, spelled = plain(name), list(map(plain, texts))
    pattern = re.compile(re.escape(wanted).replace(r"\*", ".*").replace(r"\?", "."))
    return (
        [i for i, each in enumerate(texts) if each == name]
        or [i for i, each in enumerate(spelled) if each == wanted]
        or [i for i, each in enumerate(spelled) if pattern.fullmatch(each)]
    )


def headers_of(cells: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(cell) is True else text(cell).strip() for cell in cells]


@dataclasses.dataclass(frozen=True)
class Table:
    """``cells`` has the columns' positions as its labels, and the source's rows as its index."""

    cells: pd.DataFrame
    headers: list[str]
    separator: str | None = None
    is_frame: bool = False  # then the header is certain
    has_labels: bool = False  # whether the index holds the user's labels, and not row numbers
    index_columns: tuple[int, ...] = ()  # made from a frame's named index
    files: Column | None = None  # the file of each row of cells, if there are several
    rows: Ints | None = None  # those of the cells that are in use, if not all

    def __len__(self) -> int:
        return len(self.cells if self.rows is None else self.rows)

    def take(self, chosen: Ints | Mask) -> "Table":
        rows = (np.arange(len(self)) if self.rows is None else self.rows)[chosen]
        if not rows.size:
            raise ValueError(EMPTY)
        return dataclasses.replace(self, rows=rows)

    def _in_use(self, values: Any) -> Any:
        return values if self.rows is None else values.take(self.rows)

    def _number(self, position: int) -> Column:
        return Column.of(self._in_use(self.cells[position]), self.headers[position])

    @cached_property
    def _categories(self) -> dict[int, Column]:
        """The keys of a long file, which are all needed, and so are numbered side by side."""
        positions = [i for i, dtype in self.cells.dtypes.items() if dtype == "category"]
        return dict(zip(positions, blocks.map_blocks(self._number, positions, None), strict=True))

    def column(self, position: int) -> Column:
        is_key = self.cells[position].dtype == "category"
        return self._categories[position] if is_key else self._number(position)

    def block(self, positions: Sequence[int]) -> Any:
        """Return several columns' cells as they are, in one array."""
        return self._in_use(self.cells[list(positions)]).to_numpy(object)

    @property
    def index(self) -> pd.Index:
        return self._in_use(self.cells.index)

    def where(self, row: Any, header: str | None = None) -> str:
        row = row if self.rows is None else self.rows[row]
        place = f"row {self.cells.index[row]}"
        if self.files is not None:
            place += f" of {self.files.values[self.files.number[row]]}"
        return place if header is None else f"{place}, column {header!r}"

    def describe_header(self) -> tuple[str | Option, ...]:
        shown = ", ".join(map(repr, self.headers[:12])) + ", ..." * (len(self.headers) > 12)
        start = f"the header has {shown:.400}. If that is not the header, pass "
        return start, Option("skiprows"), ", ", Option("separator"), " or ", Option("sheet")

    def has(self, name: str) -> bool:
        return plain(name) in map(plain, self.headers)

    def positions(self, names: Names | None, option: str) -> list[int]:
        """Find the columns that an option names, by header, position or pattern."""
        positions = []
        for name in as_list(names):
            found = matching(name, self.headers)
            can_be_position = is_position(name) and int(name) < len(self.headers)
            if can_be_position and (isinstance(name, int) or not found):
                found = [int(name)]
            elif not found:
                raise OptionError(
                    Option(option, name), " names no column; ", *self.describe_header()
                )
            elif len(found) > 1 and self.has(str(name)) and option != "ignore":
                raise OptionError(
                    Option(option, name), f" is unclear: {len(found)} columns have that name"
                )
            positions += found
        return positions

    def position(self, name: Name, option: str) -> int:
        first, *others = self.positions(name, option)
        if others:
            raise OptionError(Option(option, name), " must name one column, and names several")
        return first

    def without_empty_rows(self) -> "Table":
        if self.cells.empty:
            raise ValueError(EMPTY)
        empty: Any = slice(None)
        for position in self.cells:
            cells = self.cells[position].iloc[empty]
            blanks = [cell for cell in cells.unique() if pd.isna(cell) or not str(cell).strip()]
            if not blanks:
                return self
            empty = np.arange(len(self))[empty][(cells.isin(blanks) | cells.isna()).to_numpy(bool)]
        return self.take(np.delete(np.arange(len(self)), empty))
