"""Pictures of coupled groups."""

from typing import TYPE_CHECKING

import numpy as np

from cwfast.plots.axes import axes_or_new, escape_unprintable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cwfast.estimation.joint import CoupledFit
    from cwfast.models.coupled import CoupledGroups

_MOST_WITH_FIGURES = 6
_MOST_LABELS = 30


def coupling(source: "CoupledFit | CoupledGroups", *, ax: "Axes | None" = None) -> "Axes":
    """Draw the matrix J of a model or of a fit. A few groups also get their figures."""
    if not hasattr(source, "coupling"):
        raise TypeError(f"coupling needs a CoupledGroups or a CoupledFit, got {source!r:.80}")
    matrix, errors = source.coupling, getattr(source, "coupling_stderr", None)
    count, ax = len(matrix), axes_or_new(ax)
    # Among many groups each link is small, and the diagonal would wash them all out.
    scaled = np.isfinite(matrix) & ((count <= _MOST_WITH_FIGURES) | ~np.eye(count, dtype=bool))
    limit = abs(matrix[scaled]).max(initial=0.0) or 1.0
    image = ax.imshow(matrix.clip(-limit, limit), cmap="RdBu_r", vmin=-limit, vmax=limit)
    is_clipped = (abs(matrix) > limit).any()
    ax.figure.colorbar(image, ax=ax, label="coupling J", extend="both" if is_clipped else "neither")
    ticks = range(0, count, -(-count // _MOST_LABELS))
    labels = [escape_unprintable(getattr(source, "groups", range(count))[tick]) for tick in ticks]
    ax.set_xticks(ticks, labels, parse_math=False, rotation=90 * (count > _MOST_WITH_FIGURES))
    ax.set_yticks(ticks, labels, parse_math=False)
    for (i, j), value in np.ndenumerate(matrix) if count <= _MOST_WITH_FIGURES else ():
        text = f"{value:.3g}" + ("" if errors is None else f"\n± {errors[i, j]:.2g}")
        colour = "white" if abs(value) > 0.6 * limit else "black"
        ax.text(j, i, text, ha="center", va="center", color=colour)
    return ax
