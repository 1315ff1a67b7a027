"""A column of cells, as numbers into its distinct values."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cwfast._kernels.compile import Ints

Mask = NDArray[np.bool_]
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


class UnreadableCell(ValueError):
    """Stands in a table for a cell that has no value. It is raised if its column is used."""


def text(value: Any) -> str:
    """Return a cell as a text file would have it, so that every format has the same labels."""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float | Decimal) and float(value).is_integer():
        return str(int(value))
    return str(value)


def plain(name: Any) -> str:
    """Return a header or label as it is compared: whatever its case, spacing and last full stop."""
    return " ".join(unicodedata.normalize("NFKC", text(name)).split()).casefold().removesuffix(".")


def normalize_key(label: Any) -> str:
    """Return `text`, with composed accents and with ASCII for full-width characters."""
    spelled = text(label)
    if spelled.isascii():
        return spelled
    return unicodedata.normalize("NFC", spelled.translate(_FULL_WIDTH_TO_ASCII))


def normalize_group_label(label: Any) -> str:
    """Return `plain`, without spaces beside punctuation or invisible marks, and with one dash."""
    visible = re.sub("[\u00ad\u200b\u200e\u200f\u2060\ufeff]", "", plain(label))
    return re.sub(r" ?([^\w ]) ?", r"\1", re.sub("[\u2010-\u2015]", "-", visible))


def objects(values: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(values, object)


def _tidy(value: Any) -> Any:
    if isinstance(value, UnreadableCell):
        raise value
    return value.strip() if isinstance(value, str) else value


class Column(NamedTuple):
    """The values are in order of first appearance, without stray spaces. An empty cell is ''."""

    number: Ints  # of each row's value
    values: NDArray[Any]
    header: str = ""

    @classmethod
    def of(cls, cells: Any, header: str = "") -> "Column":
        number, found = pd.factorize(cells, use_na_sentinel=False)
        values = np.where(pd.isna(found), "", objects(map(_tidy, found.tolist())))
        return cls(number, values, header)

    def merged(self, key: Callable[[Any], Any]) -> "Column":
        """Make one of the values that have the same key. The first stands for the others."""
        number, distinct = pd.factorize(objects(map(key, self.values)))
        if len(distinct) == len(self.values):
            return self
        return Column(number[self.number], self.values[first_rows(number)], self.header)

    def take(self, rows: Ints | Mask) -> "Column":
        number, used = pd.factorize(self.number[rows])
        return Column(number, self.values[used], self.header)

    def marks(self, holds: Callable[[Any], Any]) -> Mask:
        """Return for each row whether something holds of its value."""
        return np.array([bool(holds(value)) for value in self.values], bool)[self.number]

    @property
    def is_empty(self) -> Mask:
        return np.asarray(self.values == "")[self.number]

    @property
    def labels(self) -> NDArray[Any]:
        """The values, as integers if all are written just as integers are."""
        texts = list(map(text, self.values))
        if all(re.fullmatch(r"0|[1-9][0-9]{0,17}", each) for each in texts):
            return objects(map(int, texts))
        return self.values

    def first_row(self, value: int) -> int:
        return int(np.argmax(self.number == value))


def joint(columns: Sequence[Column], rows: int) -> Ints:
    """Number the distinct combinations of some columns' values, as they first appear."""
    number = columns[0].number if columns else np.zeros(rows, np.int64)
    for column in columns[1:]:
        if len(column.values) > 1:
            number = pd.factorize(number * len(column.values) + column.number)[0]
    return number


def first_rows(number: Ints) -> Ints:
    """Return the row in which each number first stands, if they appear in order from 0."""
    highest = np.maximum.accumulate(number)
    return highest.searchsorted(np.arange(highest[-1] + 1))
