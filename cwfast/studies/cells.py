"""The cells of a study: a grid over some axes, or the rows of a table."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cwfast._support import checks
from cwfast.data.arrow import convert_arrow
from cwfast.models.repeated_samples import MAX_BALLOTS

MAX_CELLS = 10**6
AXES = ("beta", "population", "observed", "ballots", "field", "null")


@dataclasses.dataclass(frozen=True)
class Cell:
    """One case of a study. A column of its own is an attribute too, and ``cell["any column"]``.

    Attributes
    ----------
    beta, population, observed, ballots, field, null
        As in `cwfast.study`.
    """

    beta: Any
    population: Any
    observed: Any
    ballots: int
    field: float = 0.0
    null: float | None = None
    _extra: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name) if name in AXES else self._extra[name]

    def __getattr__(self, name: str) -> Any:
        extra = vars(self).get("_extra", {})
        if name not in extra:
            raise AttributeError(
                f"the cell has no column {name!r}, only {', '.join([*AXES, *extra])}"
            )
        return extra[name]

    def _asdict(self) -> dict[str, Any]:
        """Return the columns, less a field of 0 and those that are missing."""
        own = {name: value for name in AXES if (value := getattr(self, name)) is not None}
        if not self.field:
            del own["field"]
        return own | dict(self._extra)

    def __str__(self) -> str:
        return _describe(self._asdict())


def _describe(row: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {checks.show(value):.40}" for name, value in row.items() if value is not None
    )


def _real(value: Any, name: str) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if (array := checks.finite(value, name)).ndim:
        raise ValueError(f"{name} must be one number, got {value!r:.60}")
    return float(array)


def check_cell(row: Mapping[str, Any], has_truth: bool) -> Cell:
    """With a true model, which has its own sizes, only ``ballots`` is needed."""
    beta, population, observed, ballots, field, null = map(row.get, AXES)
    try:
        for name in ("ballots",) if has_truth else ("beta", "population", "ballots"):
            if row.get(name) is None:
                raise ValueError(f"{name} is missing")
        if population is not None:
            population = checks.count(population, "population", 2, checks.MAX_POPULATION)
        if observed is not None:
            observed = checks.count(observed, "observed", 2, population or checks.MAX_POPULATION)
        return Cell(
            None if beta is None else _real(beta, "beta"),
            population,
            observed or population,
            checks.count(ballots, "ballots", 1, MAX_BALLOTS),
            0.0 if field is None else _real(field, "field"),
            None if null is None else _real(null, "null"),
            {name: value for name, value in row.items() if name not in AXES},
        )
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error}, in the cell {_describe(row)}") from None


def _axis(values: Any, name: str) -> list[float]:
    array = checks.numbers(values, name)
    if array.ndim > 1 or not array.size:
        raise ValueError(f"{name} must be a number or a list of them, got shape {array.shape}")
    return array.ravel().tolist()


def _rows(table: Any) -> list[dict[str, Any]]:
    """Return a table's rows, without the blanks in the columns that a study reads."""
    table = convert_arrow(table)
    if hasattr(table, "columns"):
        if len(set(table.columns)) < len(table.columns):
            raise ValueError(f"cells has two columns with one name: {list(table.columns)!r:.80}")
        table = (table.reset_index() if any(table.index.names) else table).to_dict("records")
    rows = list(table) if isinstance(table, Iterable) else []
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise ValueError(
            f"cells must be a DataFrame or a list of dicts, with a row or more; got {table!r:.60}"
        )
    for name in {name for row in rows for name in row}:
        if not isinstance(name, str) or (name not in AXES and name.strip().lower() in AXES):
            raise ValueError(
                f"cells has the column {name!r}; a name is text, and these are written exactly "
                f"so: {', '.join(AXES)}"
            )
    return [
        {name: value for name, value in row.items() if not (name in AXES and _is_blank(value))}
        for row in rows
    ]


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def check_cells(table: Any, axes: Mapping[str, Any], has_truth: bool) -> tuple[Cell, ...]:
    """Cross each row of the table, if there is one, with the grid of the axes that are given."""
    grid = {name: _axis(axes[name], name) for name in AXES if axes[name] is not None}
    rows = [{}] if table is None else _rows(table)
    if twice := [name for name in grid if any(name in row for row in rows)]:
        raise ValueError(f"{twice[0]} is given both as an argument and as a column of cells")
    if (size := len(rows) * math.prod(map(len, grid.values()))) > MAX_CELLS:
        raise ValueError(f"the grid has {size:,} cells, past the limit of {MAX_CELLS:,}")
    return tuple(
        check_cell(row | dict(zip(grid, values, strict=True)), has_truth)
        for row in rows
        for values in itertools.product(*grid.values())
    )
