"""The methods of estimation, by name. To add one, write a `base.Method` and list it here."""

import dataclasses
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from cwfast._support.advice import Option, OptionError

if TYPE_CHECKING:
    from cwfast.estimation.methods.base import Method

# Each loads when it is asked for, so that the command line can list them without Numba.
METHODS = {
    "mle": "maximum_likelihood:MaximumLikelihood",
    "moment": "moment:Moment",
    "pair": "banded:Pair",
    "asymptotic": "banded:Asymptotic",
    "field": "constant_field:ConstantField",
}
# The method that maximises the likelihood, for each kind of field.
FIELDS = {"zero": "mle", "constant": "field"}


@cache
def _class_of(name: str) -> "type[Method]":
    return resolve_name(f"{__name__}.{METHODS[name]}")


def _takes(name: str, setting: str) -> bool:
    return any(field.name == setting for field in dataclasses.fields(_class_of(name)))


def with_field(method: str, field: str) -> str:
    """Return the name of the method that `fit` is asked for by these two arguments."""
    if not isinstance(field, str) or field not in FIELDS:
        raise ValueError(f"field must be one of {', '.join(map(repr, FIELDS))}, got {field!r}")
    if field == "zero":
        return method
    if not isinstance(method, str) or method not in ("mle", FIELDS[field]):
        raise OptionError(
            Option("field", field),
            " needs ",
            Option("method", "mle"),
            ": ",
            Option("method", method),
            " has no such field",
        )
    return FIELDS[field]


def look_up(name: str, **settings: Any) -> "Method":
    """Return a method with its settings, checked. A setting of None is left at its default."""
    if not isinstance(name, str) or name not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, got {name!r}")
    given = {setting: value for setting, value in settings.items() if value is not None}
    for setting in given:
        if not _takes(name, setting):
            first, *others = (other for other in METHODS if _takes(other, setting))
            rest = "".join(f" or {other!r}" for other in others)
            raise OptionError(
                f"{setting} belongs to ", Option("method", first), f"{rest}, not {name!r}"
            )
    return _class_of(name)(name, **given)
