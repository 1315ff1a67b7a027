"""What a caller says about a table, and what the reader has to say in return."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cwfast._support.advice import Option, OptionError
from cwfast.data.coding import Codes
from cwfast.data.reading.table import Name, Names, Table, as_list


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of `read_votes`, each None where it is not given."""

    voters: str | None = None
    group: Any = None
    ballot: Names | None = None
    voter: Names | None = None
    choice: Name | None = None
    yes: Names | None = None
    no: Names | None = None
    count: Name | None = None
    candidate: Names | None = None
    where: Mapping[Name, Any] | None = None
    uncontested: str | None = None
    part: Names | None = None
    ignore: Names | None = None
    cluster: Name | None = None
    population: Any = None
    population_per: Names | None = None
    codes: Codes | None = None
    totals: str | None = None
    ungrouped: str | None = None
    thousands: str | None = None
    header: bool | None = None
    skiprows: int | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    # For the sample's summary.
    dropped: list[str] = dataclasses.field(default_factory=list, init=False)
    notes: list[str] = dataclasses.field(default_factory=list, init=False)

    def named(self, option: str, table: Table) -> Any:
        """Return the column that an option names, by default the one called after it, or None."""
        value = getattr(self, option)
        return option if value is None and table.has(option) else value

    def needed(self, option: str) -> list[Name]:
        """Return the columns of an option that a layout cannot do without."""
        return as_list(getattr(self, option)) or [option]

    def has_population(self, word: str) -> bool:
        return isinstance(self.population, str) and self.population == word

    def drop(self, count: Any, what: str) -> None:
        if count:
            self.dropped.append(f"{what} ({count:,})")

    def check_header(self, table: Table, looks_like_votes: bool) -> None:
        if looks_like_votes and self.header is None and not table.is_frame:
            raise OptionError(
                "the first row holds votes, not names; pass ",
                Option("header", False),
                ", or ",
                Option("header", True),
                " if it is a header",
            )
