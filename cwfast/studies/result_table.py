"""A study's table. Its columns are gathered as arrays, since each step in pandas is slow."""

from typing import Any

import numpy as np
import pandas as pd

from cwfast import theory
from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.study import tallies as tallied
from cwfast.studies import figures
from cwfast.studies.cells import AXES
from cwfast.studies.collection import RowTallies
from cwfast.studies.design import Design

Columns = dict[str, Any]


def _cell_columns(design: Design) -> Columns:
    """Return the axes that any cell has, and then the cells' own columns."""
    streams = np.arange(len(design.cells)).repeat(np.diff(design.first_rows))
    columns: Columns = {}
    for name in AXES:
        values = [getattr(cell, name) for cell in design.cells]
        absent = 0.0 if name == "field" else None
        if values.count(absent) < len(values):
            columns[name] = np.array(values, float if None in values else None)[streams]
    if any(cell._extra for cell in design.cells):
        own = pd.DataFrame([dict(cell._extra) for cell in design.cells])
        columns.update(own.take(streams).reset_index(drop=True).items())
    return columns


def _list_targets(design: Design, cells: Columns) -> Floats:
    if design.targets is None:
        return np.full(design.first_rows[-1], cells.get("beta", np.nan))
    return np.concatenate(
        [np.array(design.get_row_targets(stream), float) for stream in range(len(design.cells))]
    )


def _theory(design: Design, cells: Columns, places: Ints) -> tuple[Floats, Floats]:
    """Return each row's limit and large-sample standard deviation, or NaN if theory has none."""
    limit, variance = np.full((2, places.size), np.nan)
    for place, method in ({} if design.has_truth else design.settings.looked_up).items():
        if (chosen := (places == place) & (cells.get("field", 0) == 0)).any():
            laws = [cells[name][chosen] for name in ("beta", "population", "observed")]
            options: dict[str, Any] = {"method": method.name, "bands": method.bands}
            limit[chosen] = theory.limit(*laws, **options)
            variance[chosen] = theory.variance(*laws, **options)
    return limit, np.sqrt(variance / cells["ballots"])


def _shares(design: Design, cells: Columns, places: Ints, tallies: RowTallies) -> Columns:
    counts, total, settings = tallies.errors.T, tallies.replicates.astype(float), design.settings
    is_built_in = np.array([name is not None for name in settings.built_in])[places]
    no_interval = is_built_in & (cells["ballots"] == 1) & (settings.kind == "robust")
    no_test = no_interval | (is_built_in & np.isnan(cells.get("null", np.nan)))
    covered = np.where(no_interval, np.nan, counts[tallied.COVERED])
    rejected = np.where(no_test, np.nan, counts[tallied.REJECTED])
    columns = figures.share("coverage", covered, total)
    if "null" in cells or not np.isnan(rejected[total > 0]).all():
        columns |= figures.share("rejection", rejected, total)
    columns |= figures.share("infinite", counts[tallied.PLUS] + counts[tallied.MINUS], total)
    return columns | figures.share("undefined", counts[tallied.UNDEFINED], total)


def table_of(design: Design, tallies: RowTallies, estimates: Floats | None) -> pd.DataFrame:
    """Return what `StudyResult.to_frame` describes."""
    settings, columns = design.settings, _cell_columns(design)
    rows = {groups: settings.rows(groups) for groups in set(design.groups)}
    methods, groups = zip(*(row for groups in design.groups for row in rows[groups]), strict=True)
    places = np.array(methods)
    columns["method"] = [settings.methods[place] for place in methods]
    if any(design.groups):
        columns["group"] = pd.array(groups, "Int64")
    limit, theory_sd = _theory(design, columns, places)
    columns |= {
        "replicates": tallies.replicates,
        "target": _list_targets(design, columns),
        "limit": limit,
    }
    with np.errstate(all="ignore"):
        moments = figures.moments(tallies.errors.T)
        columns |= {name: moments.pop(name) for name in ("bias", "bias_se", "sd", "sd_se")}
        columns |= {"theory_sd": theory_sd, **moments}
        if estimates is not None:
            columns |= figures.quantiles(estimates)
        columns |= _shares(design, columns, places, tallies)
        for name, own in tallies.statistics.items():
            mean, error = figures.mean_and_error(own.T)
            if name == "target":  # a function's own, in the rows that tallied one
                columns[name] = np.where(own[:, : tallied.COVERED].any(axis=1), mean, columns[name])
            else:
                columns |= {name: mean, f"{name}_se": error}
    for name in ("bias", "bias_se", "rmse", "rmse_se"):
        columns[name] = np.where(np.isfinite(columns["target"]), columns[name], np.nan)
    return pd.DataFrame(columns)
