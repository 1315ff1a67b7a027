"""Pictures of a fit, and of its weights."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cwfast.estimation import symbol_of
from cwfast.plots.axes import GUIDE, axes_or_new, escape_unprintable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cwfast._kernels.compile import Floats
    from cwfast.council.estimated import Weights
    from cwfast.estimation.fit_result import Fit
    from cwfast.estimation.model_choice import FieldComparison
    from cwfast.models.interface import MarginLaw

_MOST_ROWS = 60
_WIDEST_GAP = 3.0  # between two wells, in their widths, before they are laid on each other
_TALLEST_PEAK = 3.0  # of the model, over that of the ballots


def _bins(law: "MarginLaw", margins: "Floats") -> tuple["Floats", bool]:
    """Return the edges of bins that hold equally many possible margins, and if they are for |S|."""
    no = law.cdf(0)
    sides = [(start, size) for start, size in ((0, no), (no, 1 - no)) if size > 0.001]
    wells = law.ppf([start + size * np.array([0.001, 0.1, 0.9, 0.999]) for start, size in sides])
    ends = np.append(margins, wells)
    is_folded = ends.min() < 0 < ends.max() and abs(ends).min() > _WIDEST_GAP / 2 * np.ptp(
        abs(ends)
    )
    if is_folded:
        ends = abs(ends)
    elif law.is_symmetric:
        ends = np.append(ends, -ends)
    spread = max((wells[:, 2] - wells[:, 1]).min(), 4 * abs(margins).std())
    step = 2 * np.ceil(
        max(spread / np.clip(4 * np.sqrt(margins.size), 12, 50), (np.ptp(ends) + 1) / 600)
    )
    edges = step * np.arange(ends.min() // step - 1, ends.max() // step + 3)
    return (law.observed + 1) % 2 + edges, bool(is_folded)


def fit(result: "Fit", *, group: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw one group's margins, by default the first's, and its law at the median K and N.

    Two narrow wells, as a large cohesive group has, are laid on each other to show their shape.
    """
    if group is not None and group not in result.labels:
        raise ValueError(f"group={group!r} is not one of the fit's groups")
    column = 0 if group is None else result.labels.index(group)
    sample, solution = result.sample, result._solution
    beta = solution["beta"].fitted[column]
    if np.isnan(beta):
        raise ValueError(f"there is no estimate to draw: {np.ravel(result.note)[column]}")
    margins, seen, voters = (
        np.reshape(a, (sample.ballots, -1))[:, column]
        for a in (sample.margins, sample.observed, sample.population)
    )
    used = seen >= 2
    observed, population = (int(np.quantile(a[used], 0.5, method="lower")) for a in (seen, voters))
    law = solution.fitted_law(column, population, observed)
    shares = margins[used] / seen[used]
    edges, is_folded = _bins(law, shares * observed)
    expected = np.diff(law.cdf(edges))
    ballots, model = f"{shares.size:,} ballots", "model"
    if is_folded:
        expected -= np.diff(law.cdf(-edges))
        ballots += f", {(shares > 0).mean():.0%} yes"
        model += f", {law.sf(0):.0%} yes"
    values = [f"{name} = {solution[name].estimate[column]:.5g}" for name in result._others]
    beta = solution["beta"].estimate[column] if values else beta
    model += ("\n" if values else ", ") + ", ".join([f"β = {beta:.5g}", *values])
    ax, expected = axes_or_new(ax), expected * shares.size
    shown, bins = abs(shares) if is_folded else shares, edges / observed
    tallest = np.max(ax.hist(shown, bins.tolist(), color="0.78", label=ballots)[0])
    if expected.max() > _TALLEST_PEAK * tallest:  # it would flatten the ballots
        model += f"\n(its peak, {expected.max():,.0f} ballots, is cut off)"
    else:
        tallest = max(tallest, expected.max())
    ax.stairs(expected, bins, linewidth=1.8, label=model)
    ax.set(xlabel=f"{'size of the ' * is_folded}margin per vote", ylabel="ballots")
    ax.set_ylim(0, 1.45 * tallest)  # with room for the legend
    ax.locator_params(axis="x", nbins=6)
    if result.groups is not None:
        ax.set_title(escape_unprintable(result.labels[column]), parse_math=False)
    ax.legend(loc="upper left", framealpha=0.9, edgecolor="none")
    return ax


def _label_rows(ax: "Axes", labels: Sequence[Any]) -> None:
    ax.set_yticks(
        range(len(labels)),
        list(map(escape_unprintable, labels)),
        parse_math=False,
        fontsize=min(10, 240 / len(labels)),
    )
    ax.set_ylim(len(labels) - 0.4, -0.6)


def forest(
    result: "Fit",
    *,
    level: float = 0.95,
    kind: str = "robust",
    parameter: str = "beta",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the first 60 groups' estimates and intervals. An arrow marks an infinite estimate."""
    found, guide = result._solution[parameter], 1.0 if parameter == "beta" else 0.0
    values = np.vstack([found.estimate, found.interval(level, kind)]).T[:_MOST_ROWS]
    estimate, finite = values[:, 0], np.append(values[np.isfinite(values)], guide)
    pad = 0.08 * (np.ptp(finite) or 1.0)
    left, right = finite.min() - pad, finite.max() + pad
    shown, low, high = np.clip(values, left, right).T
    ax, rows = axes_or_new(ax), np.arange(len(values))
    ax.hlines(rows, low, high)
    for marker, chosen in (
        ("o", np.isfinite(estimate)),
        (">", estimate == np.inf),
        ("<", estimate == -np.inf),
    ):
        ax.plot(shown[chosen], rows[chosen], marker, color="C0", clip_on=False)
    ax.axvline(guide, **GUIDE)
    _label_rows(ax, result.labels[:_MOST_ROWS])
    name = symbol_of(parameter)
    ax.set(xlabel=f"{name}, with its {100 * level:g}% {kind} interval", xlim=(left, right))
    return ax


def aic_gaps(comparison: "FieldComparison", *, ax: "Axes | None" = None) -> "Axes":
    """Draw how far each model's AIC is above the best, for the first 60 groups."""
    ax, frame = axes_or_new(ax), comparison.to_frame()
    for kind, marker in zip(comparison.fits, "x+o", strict=True):
        gaps = frame.aic_gap[frame.model == kind].head(_MOST_ROWS)
        ax.plot(gaps, range(len(gaps)), marker, label=f"{kind} field", clip_on=False)
    ax.set_xscale("symlog", linthresh=1.0)
    ax.set(xlabel="AIC above the best model's", xlim=(0, None))
    _label_rows(ax, comparison.fits["zero"].labels[:_MOST_ROWS])
    ax.legend()
    return ax


def weights(estimates: "Weights", *, ax: "Axes | None" = None) -> "Axes":
    """Draw the 60 largest shares of the weight, with their intervals."""
    frame = estimates.to_frame().sort_values("share", ascending=False).head(_MOST_ROWS)
    ax, rows = axes_or_new(ax), np.arange(len(frame))
    ax.barh(rows, 100 * frame.share, color="C0", alpha=0.6)
    ax.hlines(rows, 100 * frame.share_low, 100 * frame.share_high, color="0.15")
    _label_rows(ax, frame.group.tolist())
    ax.set_xlabel("share of the optimal weight (%)")
    return ax
