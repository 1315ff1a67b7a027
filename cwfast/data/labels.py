"""Labelled inputs are matched by label, or refused. What has no labels is numbered from 0."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from cwfast.data.arrow import convert_arrow

Labels = tuple[Hashable, ...]


def is_labelled(values: Any) -> bool:
    """Tell a mapping, Series or DataFrame from an array, without importing pandas."""
    return hasattr(values, "keys")


def places(given: Iterable[Any], wanted: Iterable[Any], name: str, what: str) -> list[int]:
    """Return where each of the ``wanted`` labels stands among those ``given`` by an input."""
    given, wanted = list(given), list(wanted)
    if given == wanted:  # then even labels that repeat are clear
        return list(range(len(given)))
    found: dict[Any, int] = {}
    for place, label in enumerate(given):
        if found.setdefault(label, place) != place:
            raise ValueError(f"{name} has two entries for the {what} {label!r}")
    for label in wanted:
        if label not in found:
            raise ValueError(
                f"{name} has no entry for the {what} {label!r}; its labels are {given!r:.80}, "
                "and only a list or an array is taken in order"
            )
    return [found[label] for label in wanted]


def entries(values: Any, wanted: Iterable[Any], name: str, what: str) -> list[Any]:
    """Return the entries of a mapping or Series, or a DataFrame's columns, for some labels."""
    found = [entry for _, entry in values.items()]
    return [found[place] for place in places(values.keys(), wanted, name, what)]


def by_label(sizes: Any, name: str, labels: Labels | None) -> Any:
    """Put a mapping, a Series or the columns of a DataFrame into the groups' order."""
    sizes = convert_arrow(sizes)
    if not is_labelled(sizes):
        return sizes
    if labels is None:
        raise ValueError(f"{name} is given by group, but there are no groups")
    return np.transpose(entries(sizes, labels, name, "group"))


def by_ballot(values: Any, name: str, labels: Any) -> Any:
    """Put a mapping, or the rows of a Series or DataFrame, into the order of ballots' labels."""
    if isinstance(values, Mapping):
        return entries(values, labels, name, "ballot")
    if not is_labelled(values) or values.index.equals(labels):
        return values
    return values.iloc[places(values.index, labels, name, "ballot")]
