"""Call a user's function on batches, and check what it gives."""

from collections import namedtuple
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from cwfast._kernels.compile import Floats
from cwfast._kernels.study.tallies import witness_sums
from cwfast.data.arrow import convert_arrow
from cwfast.studies.batch import MOST_VOTES, Batch, TooManyVotes
from cwfast.studies.cells import AXES, Cell
from cwfast.studies.design import Function
from cwfast.studies.drawing import CellDraws
from cwfast.studies.figures import COLUMNS
from cwfast.studies.general import Answers
from cwfast.studies.outcomes import NOTHING
from cwfast.studies.schedule import cut

_ROUNDING = 1e-12  # in 1 - level, so that a p-value of exactly that much rejects


class UserMethod(NamedTuple):
    name: str
    function: Function
    target: float | None  # unless the function returns its own
    level: float


@cache
def _record(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields, rename=True)


def _for_numba(function: Any, batch: Batch) -> Any:
    """Return what a compiled function names of a batch. If it names nothing, the margins."""
    used = function.py_func.__code__.co_names
    parts = {name: getattr(batch, name) for name in ("margins", "votes", "rng") if name in used}
    if "cell" in used:
        columns = {name: batch.cell[name] for name in (*AXES, *batch.cell._extra) if name in used}
        parts["cell"] = _record("Cell", tuple(columns))(*columns.values())
    return _record("Batch", tuple(parts))(*parts.values()) if parts else batch.margins


def _column(values: Any, key: str, name: str, batch: Batch) -> Floats:
    is_masked = isinstance(values, np.ma.MaskedArray)
    array = np.ma.filled(values.astype(float), np.nan) if is_masked else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"method {name!r} must give numbers as its {key}, and gave {values!r:.60} on {batch}"
        )
    if array.shape != (len(batch),) and (array.ndim or key != "target"):
        raise ValueError(
            f"method {name!r} must give its {key} the shape ({len(batch)},), an entry for each "
            f"replicate, and gave {array.shape} on {batch}"
        )
    return np.full(len(batch), array, float)


def _sums(values: Floats) -> Floats:
    sums = np.zeros(5)
    witness_sums(values, sums)
    return sums


def _answers(given: Any, method: UserMethod, batch: Batch, is_first: bool) -> Answers:
    name = method.name
    given = convert_arrow(given)
    is_mapping = isinstance(given, Mapping) or hasattr(given, "columns")
    items = given.items() if is_mapping else [("estimate", given)]
    own = dict(sorted((str(key), _column(values, key, name, batch)) for key, values in items))
    sums = np.concatenate([NOTHING, *map(_sums, own.values())]) if is_first else NOTHING
    estimate, low, high, pvalue = (
        own.pop(key, None) for key in ("estimate", "low", "high", "pvalue")
    )
    for key in own.keys() - {"target"}:
        if {key, f"{key}_se"} & {*COLUMNS, *AXES, *batch.cell._extra} or f"{key}_se" in own:
            raise ValueError(
                f"method {name!r} gives {key!r}, whose name or _se is another column's"
            )
    target, null, covers, rejects = own.get("target", method.target), batch.cell.null, None, None
    if low is not None or high is not None:
        lows, highs = -np.inf if low is None else low, np.inf if high is None else high
        covers = None if target is None else np.logical_and(lows <= target, target <= highs)
        rejects = None if null is None else np.logical_or(null < lows, highs < null)
    if pvalue is not None:
        rejects = pvalue <= 1 - method.level + _ROUNDING
    return Answers(estimate, covers, rejects, own, sums)


def apply_function(
    method: UserMethod, draws: CellDraws, replicates: range, cell: Cell, is_first: bool
) -> Iterator[tuple[Batch, Answers]]:
    """Call it on one batch, or on the parts of that if it asks for more votes than one holds.

    The answers have their ``sums`` only on the first batch of a block.
    """
    batch = Batch(cell, draws, replicates)
    function = method.function
    try:
        given = function(_for_numba(function, batch) if is_jitted(function) else batch)
    except TooManyVotes:
        step = max(MOST_VOTES // draws.votes_per_replicate, 1)
        for part in cut(replicates.start, replicates.stop, step):
            yield from apply_function(method, draws, part, cell, is_first)
    except Exception as error:
        raise RuntimeError(
            f"method {method.name!r} raised {type(error).__name__} on {batch}: {error}"
        ) from error
    else:
        yield batch, _answers(given, method, batch, is_first)
