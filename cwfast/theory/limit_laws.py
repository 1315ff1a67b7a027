"""The laws that the scaled margin tends to as N grows (Ellis and Newman)."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from cwfast._support import checks
from cwfast._support.records import Record
from cwfast.models.curie_weiss import CurieWeiss, require_curie_weiss
from cwfast.models.mean_field import magnetization


class Limits(NamedTuple):
    """Arrays of the model's shape. Normal laws have a ``variance``; the others c, d and noise."""

    m: Any
    gap: Any  # 1 - m²
    scale: Any
    is_folded: Any
    is_quartic: Any
    variance: Any
    c: Any
    d: Any
    noise: Any  # the standard deviation that sampling K of the N votes adds, over ``scale``


def _either(holds: Any, first: Any, second: Any) -> Any:
    """`numpy.where` for scalars, at a tenth of its cost."""
    return np.float64(first if holds else second)


def limits_of(model: CurieWeiss, window: bool, user: str) -> Limits:
    law = require_curie_weiss(model, user, subset=True, field=True)
    beta, n, h, k = np.broadcast_arrays(*law.arrays) if law.shape else (x[()] for x in law.arrays)
    where: Any = np.where if law.shape else _either
    checks.require(np.isfinite(beta), user + " needs a finite beta, got {b}", b=beta)
    is_quartic = bool(window) | ((beta == 1) & (h == 0))
    m = where(is_quartic, 0.0, magnetization(beta, h))
    with np.errstate(all="ignore"):
        gap = where(abs(m) < 0.5, (1 - m) * (1 + m), np.cosh(beta * m + h) ** -2.0)
        whole = gap / where(abs(m) < 0.5, (1 - beta) + beta * m * m, 1 - beta * gap)
        variance = where(k < n, gap + k / n * (whole - gap), whole)
    message = "at beta={b} and field={h} the limit law is too narrow for a float"
    checks.require(is_quartic | (variance > 0), message, b=beta, h=h)
    scale = where(is_quartic, k * n**-0.25, np.sqrt(k))
    return Limits(
        m,
        gap,
        scale,
        ~is_quartic & (beta > 1) & (h == 0),
        is_quartic,
        variance,
        (beta - 1) * np.sqrt(n),
        h * n**0.75,
        np.sqrt(k * ((n - k) / n)) / scale,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class LimitLaw(Record):
    """(S - ``centre``)/``scale`` tends to ``distribution``, with |S| for S if ``folded``.

    Attributes
    ----------
    centre, scale : float or numpy.ndarray
    folded : bool or numpy.ndarray
        True above β = 1 at zero field, where S has two wells.
    distribution : a frozen distribution of scipy.stats
    """

    centre: Any
    scale: Any
    folded: Any
    _shape_of_law: Any = dataclasses.field(repr=False)
    distribution: Any = dataclasses.field(compare=False, repr=False)


def limit_law(model: CurieWeiss, window: bool = False) -> LimitLaw:
    """Return the law that a model's margin tends to as N grows, with K/N fixed for a subset.

    It is normal, except at β = 1 and h = 0, where the density of S/N^(3/4) is ∝ exp(-x⁴/12).
    There a subset adds an independent normal term, which dominates unless K ≫ √N.

    Parameters
    ----------
    model : CurieWeiss
    window : bool, optional
        Take the limit in the critical window instead, with c = (β - 1)√N and d = h·N^(3/4) fixed.
        The density is then ∝ exp(c·x²/2 + d·x - x⁴/12).

    Examples
    --------
    >>> law = cw.theory.limit_law(cw.CurieWeiss(0.5, 10_000))
    >>> print(law.centre, law.scale, f"{law.distribution.var():.6f}")
    0.0 100.0 2.000000
    """
    from scipy import stats

    from cwfast.theory.window_distribution import critical_subset, critical_window

    found = limits_of(model, window, "limit_law")
    shape: tuple[Any, ...]
    if not (window or found.is_quartic.any()):
        shape, distribution = (found.variance,), stats.norm(0.0, np.sqrt(found.variance))
    elif found.is_quartic.all() and found.noise.any():
        shape = found.c, found.d, found.noise
        distribution = critical_subset(*shape)
    elif found.is_quartic.all():
        shape, distribution = (found.c, found.d), critical_window(found.c, found.d)
    else:
        raise ValueError(
            "the model has groups at and away from β = 1, with limits of two kinds; ask for each"
        )
    return LimitLaw(model.observed * found.m, found.scale, found.is_folded, shape, distribution)
