"""Pictures of a model."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cwfast import rates as large_deviations
from cwfast import theory
from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast._support.checks import Seed
from cwfast.models.curie_weiss import CurieWeiss, require_curie_weiss
from cwfast.models.interface import MarginLaw, require_model
from cwfast.models.sampling import generator
from cwfast.plots.axes import MOST_CURVES, axes_or_new, escape_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _likely_margins(law: MarginLaw) -> Floats:
    """Return margins that trace each peak finely, however narrow it is."""
    quantiles = law.ppf(np.concatenate([[1e-5, 1 - 1e-5], np.arange(1, 40, 2) / 40])).astype(float)
    ends = quantiles[:2]
    inner = abs(law.ppf([0.5 - 1e-5, 0.5 + 1e-5]) if law.is_symmetric else ends).min()
    reach = abs(ends).max()
    sizes = np.concatenate([np.linspace(0, reach, 150), np.linspace(inner, reach, 150)])
    margins = np.concatenate([-sizes, sizes, quantiles])
    return np.unique(law.observed - 2 * np.rint((law.observed - margins) / 2))


def _draw_scaled(law: Any, window: bool, ax: "Axes") -> str:
    """Draw a law on the scale of its limit, beside that limit. Return the name of the scale."""
    limit, seen = theory.limit_law(law, window), law.observed
    lowest, highest = limit.distribution.ppf([1e-5, 1 - 1e-5])
    x = np.linspace(lowest, highest, 401)
    margins = np.unique(seen - 2 * np.rint((seen - limit.centre - limit.scale * x) / 2))
    margins = margins[margins >= 0] if limit.folded else margins
    density = law.pmf(margins) * limit.scale / 2 * (1 + limit.folded * (margins > 0))
    marker = "." if margins.size <= 50 else ""
    (line,) = ax.plot(
        (margins - limit.centre) / limit.scale, density, marker=marker, label=escape_text(law.label)
    )
    ax.plot(x, limit.distribution.pdf(x), "--", color=line.get_color(), linewidth=1)
    return "scaled size of the margin" if limit.folded else "scaled margin"


def margin_law(
    model: MarginLaw, *, scaled: bool = False, window: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """Draw the density of the margin per vote, for the model's first ten groups.

    With ``scaled`` the margin is centred and scaled as in `cwfast.theory.limit_law`, and a dashed
    line is that limit. ``window`` does the same for the critical window.
    """
    require_model(model, MarginLaw, "margin_law")
    ax, names = axes_or_new(ax), {}
    for law in map(model.element, range(min(math.prod(model.shape), MOST_CURVES))):
        if scaled or window:
            names[_draw_scaled(law, window, ax)] = True
        else:
            margins, seen = _likely_margins(law), law.observed
            ax.plot(
                margins / seen,
                law.pmf(margins) * seen / 2,
                marker="." if seen <= 50 else "",
                label=escape_text(law.label),
            )
    ax.set(
        xlabel=", or ".join(names) + "; limits are dashed" if names else "margin per vote",
        ylabel="density",
        ylim=(0, None),
    )
    ax.legend(frameon=False)
    return ax


def rates(
    model: CurieWeiss,
    ballots: int | Sequence[int] = (10, 100),
    *,
    method: str | None = None,
    rng: Seed = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one group's rate J, and -ln P(estimate beyond y)/n for each n of ``ballots``."""
    if require_curie_weiss(model, "rates", subset=True).shape:
        raise ValueError(f"model must be one group, got shape {model.shape}")
    counts = [checks.count(count, "ballots") for count in np.ravel(ballots).tolist()]
    case, randomness = (model.beta, model.population, model.observed), generator(rng)
    centre = theory.limit(*case, method=method or "mle")
    spread = np.sqrt(theory.variance(*case, method=method or "mle"))
    checks.require(
        np.isfinite(centre + spread), "the estimator has no finite limit at beta={b}", b=model.beta
    )
    reach = min(2 * spread, max(abs(centre - 1), model.population**-0.5))
    y, points = centre + reach * np.linspace(-1, 1, 101), centre + reach * np.linspace(-1, 1, 12)
    ax = axes_or_new(ax)
    ax.plot(y, large_deviations.estimator(y, model, method=method), color="0.15", label="rate J")
    low = np.where(points < centre, -np.inf, points)
    high = np.where(points < centre, points, np.inf)
    for count in counts:
        tails = large_deviations.probability(
            low, high, model, count, method=method, relative_error=0.05, rng=randomness
        )
        ax.plot(
            points,
            -tails.log_estimate / count,
            "o",
            markersize=4,
            label=f"measured, {count:,} ballots",
        )
    ax.set(
        xlabel="estimate y",
        ylabel="-ln P / ballots",
        title=escape_text(model.label),
        ylim=(0, None),
    )
    ax.legend(frameon=False)
    return ax
