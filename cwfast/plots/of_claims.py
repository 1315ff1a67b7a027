"""A picture of the validation suite."""

from typing import TYPE_CHECKING

from cwfast.plots.axes import GUIDE, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cwfast.validation import Validation

_INCHES_PER_CLAIM = 0.15


def validation(result: "Validation", *, ax: "Axes | None" = None) -> "Axes":
    """Draw how much of its allowance each claim uses, a named row for each. Past 1 it fails.

    A figure that holds nothing else is made tall enough for the names.
    """
    frame, ax = result.to_frame(), axes_or_new(ax)
    gap = (frame.measured - frame.theory).abs().fillna(0.0) / frame.error
    used = (
        gap.where(frame.relation == "=", frame.measured / frame.theory).fillna(0.0).clip(1e-3, 1e3)
    )
    is_new = frame.form != "corrected"  # which shares the row of its misprint
    rows = is_new.cumsum() - 1
    for form, some in used.groupby(frame.form, sort=False):
        ax.plot(some, rows[some.index], "x" if form == "printed" else "o", markersize=4, label=form)
    ax.axvline(1.0, **GUIDE)
    names = (frame.source + ": " + frame.claim)[is_new]
    ax.set_yticks(range(len(names)), names, fontsize=7, parse_math=False)
    ax.set(
        xscale="log",
        ylim=(len(names), -1),
        xlabel="error over that allowed, or value over its bound",
    )
    ax.grid(axis="y", color="0.92")
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    if len(ax.figure.axes) == 1 and hasattr(ax.figure, "set_size_inches"):
        ax.figure.set_size_inches(10, 1 + _INCHES_PER_CLAIM * len(names))
    return ax
