"""Errors that name an option, so that each interface can spell it in its own way."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """An option by its name in Python, with a value if the message has one in mind."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"{self.name}=" + ("" if self.value is None else repr(self.value))


class OptionError(ValueError):
    """A message in pieces, each of them text or an `Option`. The text is never rewritten."""

    def __init__(self, *pieces: str | Option) -> None:
        super().__init__(*pieces)

    def spelled(self, spell: Callable[[Option], str]) -> str:
        return "".join(piece if isinstance(piece, str) else spell(piece) for piece in self.args)

    def __str__(self) -> str:
        return self.spelled(str)
