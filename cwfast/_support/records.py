"""Equality and hashing by value, for frozen dataclasses that hold arrays."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np


def _canonical(value: Any) -> Hashable:
    """Return something hashable that is equal where the values are. NaN equals itself."""
    if isinstance(value, Record):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        return type(value), *(_canonical(getattr(value, f.name)) for f in fields if f.compare)
    if isinstance(value, Mapping):
        return _canonical(tuple(value.items()))
    if isinstance(value, tuple | list):
        return tuple(map(_canonical, value))
    if not isinstance(value, np.ndarray | float | np.floating):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "f":  # adding 0 turns -0 into 0
        return array.shape, np.where(np.isnan(array), np.nan, array + 0.0).tobytes()
    return array.shape, array.tobytes() if array.dtype.kind in "iub" else tuple(array.flat)


class Record:
    """The base of models and results. Declare them with ``frozen=True, eq=False``."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _canonical(self) == _canonical(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(_canonical(self))
