"""What the entries of a voting table mean."""

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwfast._support.advice import Option, OptionError
from cwfast._support.checks import show

NO, ABSENT, YES, NONMEMBER = -1, 0, 1, 2
_MEANINGS = {"yes": YES, "no": NO, "absent": ABSENT, "nonmember": NONMEMBER}
_NAMES = {code: name for name, code in _MEANINGS.items()}
_USUAL: dict[Any, int] = {
    **dict.fromkeys([1.0, "y", "yes", "yea", "aye", "for", "ja", "oui", "true"], YES),
    **dict.fromkeys([-1.0, "n", "no", "nay", "against", "nein", "non", "false"], NO),
    **dict.fromkeys(
        ["", "?", "abstain", "abstained", "abstention", "absent", "not voting"], ABSENT
    ),
    **dict.fromkeys(["na", "n/a", "nan"], ABSENT),
}
_MOST_LISTED = 50  # more unknown codes than this are names or numbers, not votes

Codes = Mapping[Any, Any]


def canonical(value: Any) -> Any:
    """Make spellings that differ in case, spaces or type equal."""
    if isinstance(value, str):
        text = " ".join(value.split()).casefold().replace("\N{MINUS SIGN}", "-")
        try:
            number = float(text)
        except ValueError:
            return text
        return number if math.isfinite(number) else text
    if isinstance(value, int | float | Decimal | np.number | np.bool_):
        return "" if math.isnan(value) else float(value)
    return "" if value is None else value


def _declared(codes: Codes | None) -> dict[Any, int]:
    if codes is None:
        return {}
    if not isinstance(codes, Mapping):
        example = "codes={'+': 'yes', '-': 'no', 0: 'absent'}"
        raise TypeError(f"codes must map entries to their meanings, as in {example}; got {codes!r}")
    meanings: dict[Any, int] = {**_MEANINGS, 1.0: YES, -1.0: NO, "": ABSENT}
    if any(
        np.isscalar(meaning) and meanings.get(canonical(meaning)) == NO
        for meaning in codes.values()
    ):
        meanings[0.0] = ABSENT  # without a code for no, 0 might have been meant as one
    declared = {}
    for value, meaning in codes.items():
        key = canonical(meaning)
        if isinstance(meaning, bool | np.bool_):
            key = "yes" if meaning else "no"
        if isinstance(key, list | tuple | set) or key not in meanings:
            raise OptionError(
                Option("codes"),
                f" gives {show(value)} the meaning {show(meaning)}; "
                "a meaning is yes, no, absent or nonmember",
            )
        declared[canonical(value)] = meanings[key]
    return declared


def is_vote(value: Any, codes: Codes | None) -> bool:
    """Tell whether an entry could be a vote or an absence."""
    return canonical(value) in _USUAL | _declared(codes) | {0.0: NO}


def interpret(
    values: NDArray[Any],
    codes: Codes | None,
    locate: Callable[[int], str],
    advice: tuple[str | Option, ...] = (),
) -> tuple[NDArray[np.int8], dict[Any, int]]:
    """Return the meaning of each distinct entry of a table, and the codes that it used.

    ``locate(i)`` says where ``values[i]`` first stands, and ``advice`` ends an error's message.
    """
    known = _USUAL | _declared(codes)
    keys = [canonical(value) for value in values]
    if all(known.get(key, NO) != NO for key in keys if key != 0.0):
        known.setdefault(0.0, NO)  # nothing else means no, or could
    unknown: dict[Any, int] = {}
    for i, key in enumerate(keys):
        if key not in known:
            unknown.setdefault(key, i)
    if unknown:
        listed = [
            f"{show(values[i]):.60} at {locate(i)}" for i in [*unknown.values()][:_MOST_LISTED]
        ]
        if len(unknown) > len(listed):
            listed.append(f"and {len(unknown) - len(listed):,} more")
        raise OptionError(
            f"the votes have the unknown code{'s' * (len(unknown) > 1)} {'; '.join(listed)}. Pass ",
            Option("codes"),
            " to give each its meaning: yes, no, absent or nonmember",
            *advice,
        )
    return np.array([known[key] for key in keys], np.int8), {key: known[key] for key in keys}


def describe(meanings: Mapping[Any, int]) -> str:
    parts = []
    for meaning, name in _NAMES.items():
        spellings = [show(key) for key, value in meanings.items() if value == meaning and key != ""]
        if spellings:
            parts.append(f"{name} = {', '.join(sorted(spellings))}")
    return "; ".join([*parts, f"an empty entry is {_NAMES[meanings.get('', ABSENT)]}"])
