"""What a study asks for, checked before any work starts."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from cwfast._kernels.compile import Ints, Words
from cwfast._support import checks
from cwfast.estimation import KINDS
from cwfast.estimation.methods import METHODS, look_up
from cwfast.estimation.methods.base import Bands, MeanSquareMethod, Method
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.interface import Model
from cwfast.models.repeated_samples import has_sample_plan
from cwfast.studies.cells import Cell
from cwfast.studies.figures import COLUMNS

Function = Callable[[Any], Any]
Truth = Callable[[Any], Model]
Targets = tuple[float | None, ...]


@dataclasses.dataclass(frozen=True)
class Settings:
    """What all cells share."""

    methods: tuple[str, ...]  # the names of the rows
    built_in: tuple[str | None, ...]  # the method behind each; None for a user's function
    replicates: int
    level: float
    kind: str
    bands: Bands
    keep: bool
    key: tuple[int, int]

    @cached_property
    def key_words(self) -> Words:
        return np.array(self.key, np.uint64)

    @cached_property
    def looked_up(self) -> dict[int, Method]:
        """The built-in methods, by their place."""
        return {m: look_up(name, bands=self.bands) for m, name in enumerate(self.built_in) if name}

    @cached_property
    def _mean_square_methods(self) -> list[dict[int, MeanSquareMethod]]:
        return [
            {
                index: function_of_t
                for index, method in self.looked_up.items()
                if (function_of_t := method.through_mean_square(is_subset))
            }
            for is_subset in (False, True)
        ]

    def get_mean_square_methods(self, is_subset: bool) -> dict[int, MeanSquareMethod]:
        """Return the built-in methods that depend on T alone, by their index."""
        return self._mean_square_methods[is_subset]

    def rows(self, groups: int) -> list[tuple[int, int | None]]:
        """Return the method and group of a cell's rows. A built-in method has one per group."""
        return [
            (m, group)
            for m, name in enumerate(self.built_in)
            for group in (range(groups) if name and groups else [None])
        ]


@dataclasses.dataclass(frozen=True)
class Design:
    cells: tuple[Cell, ...]
    settings: Settings
    groups: tuple[int, ...]  # the length of each cell's axis of groups; 0 if it has none
    has_truth: bool
    truths: tuple[Model, ...] | None  # None also for a study that was loaded without its truth
    targets: tuple[Targets, ...] | None = None  # None where they are the cells' ``beta``

    def get_targets(self, stream: int) -> Targets:
        """Return the β against which each of a cell's groups is judged."""
        if self.targets is None:
            return (self.cells[stream].beta,) * max(self.groups[stream], 1)
        return self.targets[stream]

    def has_targets_of(self, other: "Design") -> bool:
        """Tell whether two designs of the same cells have the same targets, to rounding."""
        if self.targets == other.targets:
            return True
        first, second = (
            np.array(
                [beta for stream in range(len(self.cells)) for beta in design.get_targets(stream)],
                float,
            )
            for design in (self, other)
        )
        return np.allclose(first, second, rtol=1e-10, atol=0, equal_nan=True)

    def get_row_targets(self, stream: int) -> list[float | None]:
        """Return the target of each of a cell's rows.

        A function's row has the one that all groups share, or else the cell's ``beta``.
        """
        targets = self.get_targets(stream)
        shared = targets[0] if len(set(targets)) == 1 else self.cells[stream].beta
        rows = self.settings.rows(self.groups[stream])
        return [shared if group is None else targets[group] for _, group in rows]

    def get_parameters(self, stream: int) -> Any:
        """Return a cell's truth, or the cell itself, whose attributes are a `CurieWeiss`'s."""
        return self.cells[stream] if self.truths is None else self.truths[stream]

    def is_subset(self, stream: int) -> bool:
        """Tell whether a cell of one group has unseen votes."""
        parameters = self.get_parameters(stream)
        return bool(parameters.observed < parameters.population)

    def can_tabulate(self, stream: int) -> bool:
        """Tell whether a cell's truth suits a `TabulatedJob`, whatever the methods."""
        if self.truths is None:
            return True
        truth = self.truths[stream]
        return (
            has_sample_plan(truth)
            and truth.observed >= 2
            and math.isfinite(truth.beta)
            and self.get_targets(stream)[0] is not None
        )

    def get_tabulated_methods(self, stream: int) -> Mapping[int, Method]:
        """Return the methods of a cell that a `TabulatedJob` applies, by their index."""
        if not self.can_tabulate(stream):
            return {}
        return self.settings.get_mean_square_methods(self.is_subset(stream))

    def is_tabulated(self, stream: int) -> bool:
        """Tell whether a `TabulatedJob` applies all of a cell's methods."""
        return len(self.get_tabulated_methods(stream)) == len(self.settings.methods)

    def model(self, stream: int) -> Model:
        """Return the model that a cell draws from."""
        if self.truths is not None:
            return self.truths[stream]
        if self.has_truth:
            raise ValueError("this study drew from a truth; pass the same truth= to load_study")
        cell = self.cells[stream]
        observed = cell.observed if cell.observed < cell.population else None
        return CurieWeiss(cell.beta, cell.population, cell.field, observed=observed)

    @cached_property
    def first_rows(self) -> Ints:
        """Where each cell's rows start in the result, and then their number."""
        counts = {groups: len(self.settings.rows(groups)) for groups in set(self.groups)}
        return np.array([0, *map(counts.__getitem__, self.groups)]).cumsum()


def _name_of(method: Any) -> str:
    if isinstance(method, str):
        return str(method)
    return (
        _name_of(method.func)
        if isinstance(method, partial)
        else getattr(method, "__name__", type(method).__name__)
    )


def check_methods(methods: Any) -> dict[str, str | Function]:
    """Return the methods by the names of their rows."""
    if isinstance(methods, Mapping):
        named = [(str(name), method) for name, method in methods.items()]
    else:
        listed = methods if np.iterable(methods) and not isinstance(methods, str) else [methods]
        named = [(_name_of(method), method) for method in listed]
    if not named or len(dict(named)) < len(named):
        raise ValueError(
            f"methods must name one or more different methods, got {[name for name, _ in named]}; "
            "a mapping gives them names of your own"
        )
    return {
        name: method if callable(method) else str(checks.choice(method, "each of methods", METHODS))
        for name, method in named
    }


def check_settings(
    methods: Mapping[str, str | Function],
    replicates: int,
    level: float,
    kind: str,
    bands: Bands,
    keep: bool,
    key: Words,
) -> Settings:
    return Settings(
        methods=tuple(methods),
        built_in=tuple(method if isinstance(method, str) else None for method in methods.values()),
        replicates=checks.count(replicates, "replicates", 1, 10**13),
        level=checks.level(level),
        kind=checks.choice(kind, "kind", KINDS),
        bands=look_up("mle", bands=bands).bands,
        keep=bool(keep),
        key=(int(key[0]), int(key[1])),
    )


def true_model(truth: Truth, cell: Cell) -> Model:
    """Return a cell's true model, restricted to the votes that the cell sees."""
    try:
        model = truth(cell)
        if not isinstance(model, Model) or len(model.shape) > 1:
            raise TypeError(
                f"it must give a model of one group or a row of groups, not {model!r:.80}"
            )
        if cell.observed != cell.population and np.any(model.observed > cell.observed):
            return model.subset(np.minimum(model.observed, cell.observed))
    except Exception as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"truth failed in the cell {cell}: {type(error).__name__}: {error}") from error
    return model


def check_design(cells: tuple[Cell, ...], settings: Settings, truth: Truth | None) -> Design:
    if taken := {name for cell in cells for name in cell._extra} & COLUMNS:
        raise ValueError(f"cells has the column {min(taken)!r}, which the result needs; rename it")
    if truth is not None and not callable(truth):
        raise TypeError(f"truth must be a function from a cell to a model, got {truth!r:.80}")
    truths = None if truth is None else tuple(true_model(truth, cell) for cell in cells)
    groups = tuple(sum(model.shape) for model in truths) if truths else (0,) * len(cells)
    targets = None
    if truths:
        from cwfast.studies.targets import find_targets  # it imports every model

        targets = tuple(map(find_targets, truths, (cell.beta for cell in cells)))
    design = Design(cells, settings, groups, truth is not None, truths, targets)
    if settings.kind == "guaranteed" and settings.looked_up:
        for cell, sizes in zip(cells, truths or cells, strict=True):
            if np.any(sizes.observed < sizes.population):  # type: ignore[attr-defined]
                raise ValueError(
                    f"kind='guaranteed' holds only where all votes are seen, in the cell {cell}"
                )
    if settings.keep:
        estimates = int(design.first_rows[-1]) * settings.replicates
        checks.fits_in_memory(8 * estimates, f"keeping {estimates:,} estimates")
    return design
