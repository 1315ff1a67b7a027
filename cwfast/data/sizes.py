"""The sizes at which to weigh a sample's groups, where its ballots can tell."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cwfast._kernels.compile import Ints
from cwfast._support import checks
from cwfast._support.advice import Option, OptionError
from cwfast.data.labels import places
from cwfast.data.sample import ATTENDANCE, ONLY_VOTERS, Sample

_DATE_FORMATS = (
    "ISO8601",
    *(f"{first}{mark}%Y" for mark in "./-" for first in (f"%d{mark}%m", f"%m{mark}%d")),
    *(form.replace("%b", month) for form in ("%d %b %Y", "%b %d, %Y") for month in ("%b", "%B")),
    "%d-%b-%Y",
)
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%Hh%M")
_FORMATS = (
    *_DATE_FORMATS,
    *_TIME_FORMATS,
    *(f"{date} {time}" for date in _DATE_FORMATS[1:] for time in _TIME_FORMATS),
)


class Sizes(NamedTuple):
    values: Ints  # 0 for a group that is to have no weight
    basis: str  # where they come from, in words


def _is_latest(labels: pd.Index) -> Any:
    """Mark the latest labels on some reading as numbers, dates or times; or else all."""
    texts = labels.astype(str)
    readings = [pd.to_numeric(texts, errors="coerce")]
    if readings[0].hasnans:
        parse = partial(pd.to_datetime, errors="coerce", utc=True)
        formats = [form for form in _FORMATS if not parse(texts[:1], format=form).hasnans]
        readings = [parse(texts, format=form) for form in formats]
    latest = [reading == reading.max() for reading in readings if not reading.hasnans]
    return np.any(latest, axis=0) if latest else np.ones(len(labels), bool)


def _latest_ballots(sample: Sample, voted: Ints) -> Ints:
    """Return those of the ``voted`` ballots that could be the latest, going by their labels."""
    labels = sample.ballot_labels
    for level in range(0 if sample._labels is None else labels.nlevels):
        voted = voted[_is_latest(labels.get_level_values(level)[voted])]
        if labels.get_level_values(level)[voted].nunique() > 1:
            break  # a later level, such as a number within the day, cannot settle this one
    return voted


def _ambiguous(cause: str, latest: str) -> OptionError:
    return OptionError(
        f"the groups' sizes are unclear: {cause}. Give them with ",
        Option("size"),
        " or ",
        Option("size_file"),
        ", or pass ",
        Option("size", "largest"),
        " for each group's largest N, or ",
        Option("size", "latest"),
        f" for its N on {latest}",
    )


def group_sizes(
    sample: Sample, size: Any = None, changes: Mapping[Any, float] | None = None
) -> Sizes:
    """Return one ``size`` for all, the "largest" or the "latest"; by default the latest, if clear.

    ``changes`` replaces the sizes of some groups, or of all.
    """
    labels, changes = sample.groups or (), changes or {}
    is_changed = np.array([label in changes for label in labels or [None]])
    if changes and not labels:
        raise ValueError("size is given by group, but there are no groups")
    if not is_changed.all():  # or else a misspelt group would keep its N
        places(labels, changes, "the file", "group")
    values = np.zeros(is_changed.size)
    values[is_changed] = [changes[label] for label in labels if label in changes]
    basis = "the sizes given"
    if size is not None and not isinstance(size, str):
        values[~is_changed] = size
    elif not is_changed.all():
        values[~is_changed], own_basis = _find_sizes(sample, size, ~is_changed)
        basis = f"{basis}, and otherwise {own_basis}" if changes else own_basis
    if not values.any():
        raise OptionError(Option("size"), " leaves no group to weigh")
    return Sizes(checks.sizes(values, "size", 0).astype(np.int64), basis)


def _find_sizes(sample: Sample, size: str | None, is_needed: NDArray[np.bool_]) -> Sizes:
    """Return the sizes that the ballots show, for the groups that ``is_needed`` marks."""
    _, all_observed, all_voters = np.broadcast_arrays(*sample._rows)
    observed, voters = all_observed[:, is_needed], all_voters[:, is_needed]
    if size is not None and checks.choice(size, "size", ("latest", "largest")) == "largest":
        return Sizes(voters.max(axis=0), "each group's largest N")

    voted = np.flatnonzero(all_observed.any(axis=1))
    candidates = _latest_ballots(sample, voted)
    last, is_steady = candidates[-1], (voters[voted] == voters[voted[0]]).all()
    labels = sample.ballot_labels[[last]].to_frame()
    label = " / ".join(labels.astype(str).iloc[0])
    ballot = f"ballot {label}" if sample._labels is not None else f"ballot number {last + 1}"
    ballot += ", the latest" if len(candidates) == 1 else ", the last one listed"
    if size is None:
        if sample.population_rule in (ATTENDANCE, ONLY_VOTERS) and (
            len(voted) == 1 or not is_steady
        ):
            raise _ambiguous("N counts only those who took part in a ballot", ballot)
        if (voters[candidates] != voters[last]).any():
            raise _ambiguous("N varies, and the ballots' labels do not say which is latest", ballot)
        # With one N for all ballots, nothing tells a group that has gone from one that stayed away.
        silent = (observed[last] == 0) & (voters[last] > 0) & observed.any(axis=0)
        if is_steady and silent.any():
            group = (sample.groups or ())[np.flatnonzero(is_needed)[silent.argmax()]]
            raise _ambiguous(f"{group!r} cast no vote at the end, and may have gone", ballot)
        if is_steady and len(candidates) > 1:
            return Sizes(voters[last], "the N that each group has on every ballot")
    return Sizes(voters[last], f"each group's N on {ballot}")
