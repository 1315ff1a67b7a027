"""Pictures of a study."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from cwfast._support import checks
from cwfast.plots.axes import GUIDE, axes_or_new, escape_text, escape_unprintable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from cwfast.studies.study_result import StudyResult

_SYMBOLS = {"beta": "β", "population": "N", "observed": "K", "ballots": "n", "field": "h"}
_STYLES = [
    {"marker": marker, "color": f"C{colour}"} for marker, colour in product("os^Dv*", range(10))
]


def _table(
    result: "StudyResult", rows: int | Sequence[int] | None, *needed: str
) -> tuple["pd.DataFrame", list[str]]:
    """Return the selected rows of a study, and the columns that say what each row is."""
    frame = result.to_frame()
    for name in needed:
        checks.choice(name, "a column to draw", list(frame.columns))
    if rows is not None:
        if not np.size(rows):
            raise ValueError("rows must select at least one row of the study")
        frame = frame.iloc[np.ravel(rows)]
    return frame, list(frame.columns[: frame.columns.get_loc("replicates")])


def _words(row: Any, names: Sequence[str]) -> str:
    parts = [
        str(row[name]) if name == "method" else f"{_SYMBOLS.get(name, name)} = {_short(row[name])}"
        for name in names
    ]
    return escape_text(", ".join(parts))


def _short(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, int | float | np.number) else str(value)


def _lines(
    frame: "pd.DataFrame", given: list[str], x: str
) -> Iterator[tuple["pd.DataFrame", dict[str, Any]]]:
    """Yield the rows of each line against x, with its label and style.

    A column that follows x, as K does along K = √N, does not cut a line into points.
    """
    text = frame[list(dict.fromkeys([*given, x]))].map(str)

    def count(*columns: str) -> int:
        return len(text.drop_duplicates(list(columns)))

    names = ["method", *(name for name in given if name not in (x, "method"))]
    for name in sorted(names[1:], key=lambda name: (name != "observed", -count(name))):
        others = [other for other in names if other != name]
        adds_nothing = count(*others) == count(*names) or count(x, *names) == count(*names)
        if count(x, *others) == count(x, *names) and (adds_nothing or name == "observed"):
            names = others
    lines = frame.groupby([text[name] for name in names], sort=False)
    for (_, rows), style in zip(lines, cycle(_STYLES)):
        yield (
            rows.sort_values(x, kind="stable"),
            style | {"label": _words(rows.iloc[0], names), "markersize": 4},
        )


def _finish(ax: "Axes", handles: list[Any], cases: "pd.DataFrame", x: str, y: str) -> "Axes":
    shared = [name for name in cases if name != "method" and cases[name].map(str).nunique() == 1]
    ax.set_title(_words(cases.iloc[0], shared), fontsize="medium")
    ax.set_xlabel(escape_unprintable(x), parse_math=False)
    ax.set_ylabel(escape_unprintable(y), parse_math=False)
    size = "small" if len(handles) <= 12 else "xx-small"
    labels = [handle.get_label() for handle in handles]
    ax.legend(handles, labels, frameon=False, fontsize=size, ncols=1 + len(handles) // 21)
    return ax


def convergence(
    result: "StudyResult",
    x: str = "ballots",
    y: str = "rmse",
    *,
    rows: int | Sequence[int] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a column of a study against another, with its Monte Carlo error.

    There is a labelled line for each method and case among ``rows``, by default all. With ``rmse``
    or ``sd``, a dashed line is theory's sd.
    """
    frame, given = _table(result, rows, x, y)
    if frame[y].dtype.kind not in "biuf":
        raise ValueError(f"y must name a numeric column, and {y!r} has dtype {frame[y].dtype}")
    is_categorical = any(isinstance(value, str | tuple | list) for value in frame[x])
    if is_categorical:
        frame = frame.assign(**{x: [str(value) for value in frame[x]]})
    ax, handles = axes_or_new(ax), []
    for line, style in _lines(frame, given, x):
        if missing := int((~np.isfinite(line[y])).sum()):
            style["label"] += f" ({missing} of {len(line)} without a value)"
        x_values = line[x].map(escape_text) if is_categorical else line[x]
        handles.append(ax.errorbar(x_values, line[y], line.get(f"{y}_se"), linewidth=1, **style))
        if y in ("rmse", "sd") and line.theory_sd.notna().any():
            ax.plot(x_values, line.theory_sd, "_--", linewidth=0.8, color=style["color"])
    for column, scale in ((x, ax.set_xscale), (y, ax.set_yscale)):
        values = frame[column].dropna()
        if (
            values.dtype.kind in "iuf"
            and len(values)
            and values.min() > 0
            and (
                column in ("ballots", "population", "observed", "rmse", "sd")
                or values.max() > 100 * values.min()
            )
        ):
            scale("log")
    return _finish(ax, handles, frame[given], x, "root mean squared error" if y == "rmse" else y)


def power(
    result: "StudyResult",
    x: str = "beta",
    *,
    rows: int | Sequence[int] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each test's rate of rejection against a column, and the size that it should have."""
    if "rejection" not in result.to_frame():
        raise ValueError("a power curve needs tests: run the study with null=")
    ax = convergence(result, x, "rejection", rows=rows, ax=ax)
    ax.axhline(1 - result._design.settings.level, **GUIDE)
    ax.set(yscale="linear", ylim=(0, 1.02), ylabel="rate of rejection")
    return ax


def qq(
    result: "StudyResult", *, rows: int | Sequence[int] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw a study's finite estimates against normal quantiles.

    They are standardised by the theory, or by their own mean and sd where there is none. The study
    must have been run with ``keep=True``. ``rows`` are by default all.
    """
    if result.estimates is None:
        raise ValueError("a QQ plot needs the single estimates: run the study with keep=True")
    (frame, given), ax, handles = _table(result, rows), axes_or_new(ax), []
    for line, style in _lines(frame, given, "replicates"):
        for index, row in line.iterrows():
            finite = result.estimates[index][np.isfinite(result.estimates[index])]
            shares, values = np.empty((2, 0))
            if finite.size and np.ptp(finite):
                edge = 2 / (finite.size + 4)
                shares = np.unique(
                    np.clip(1 / (1 + np.exp(np.linspace(-8, 8, 81))), edge, 1 - edge)
                )
                centre, spread = (
                    (row["limit"], row.theory_sd)
                    if np.isfinite(row.theory_sd)
                    else (finite.mean(), finite.std())
                )
                values = (np.quantile(finite, shares) - centre) / spread
            else:
                style["label"] += " (no spread of finite estimates)"
            handles += ax.plot(ndtri(shares), values, linestyle="", **style)
    ax.axline((0, 0), slope=1, **GUIDE)
    return _finish(ax, handles, frame[given], "normal quantile", "standardised estimate")
