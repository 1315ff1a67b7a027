"""Kolmogorov's distance between the exact law of the margin and its limit."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from cwfast._kernels.compile import Floats
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.theory.limit_laws import Limits, limits_of
from cwfast.theory.noisy_quartic import get_critical_limit

_WHOLE_LATTICE = 6000  # voters, up to whom every likely margin is looked at
_MOST_MARGINS = 5000  # under a normal limit of all votes, that cost less than a search
_NORMAL_SPAN = (-6.5, 6.5)  # sds; the rest, 4e-11, is nothing beside a step of so few margins
_NORMAL_GRID = [-8.5, -6, -4.5, *np.arange(-3.6, 3.7, 0.4).tolist(), 4.5, 6, 8.5]
_AND_NEXT = np.array([[0.0], [2.0]])
_FLAT = 1e-7  # relatively, between a summit and its neighbours
_WIDE = 1e6  # N(1 - m²), from which rounding in the centre would show
_FAST_ROUNDS = 4  # of parabolas alone, after which the brackets are also halved


def _centre(law: CurieWeiss, limit: Limits) -> tuple[float, float]:
    """Return K·m as a whole number and the rest, for a field that is not negative.

    At N = 1e12 the distance is 1e-7, and rounding moves both K·m and the law's own peak by 1e-10 of
    a standard deviation. So m is read from the slope of that law, and the two move as one.
    """
    n, k, m = law.population, law.observed, abs(limit.m)
    base, rest = (n, -n * limit.gap / (1 + m)) if m > 0.5 else (0, n * m)
    if m and n * limit.gap > _WIDE:
        stiffness = 1 / limit.gap - law.beta if m > 0.5 else m * m / limit.gap + (1 - law.beta)
        base = n - 2 * round((n - base - rest) / 2)
        step, share = 2 * round(math.sqrt(n / stiffness) / 16), base / (n + 1)
        if 0 < step < 1e-3 * n * min(limit.gap, 1.0):
            below, above = CurieWeiss(law.beta, n, law.field).logpmf(
                np.array([base - step, base + step])
            )
            # The lattice's entropy has N + 1 where the limit's has N, and a cubic term.
            slope = (above - below) / (2 * step) + share * step**2 / (3 * (n * limit.gap) ** 2)
            rest = (n * slope - share / limit.gap) / stiffness
        else:
            base, rest = 0, n * m
    whole, remainder = divmod(base * k, n)
    return whole, (remainder + rest * k) / n


class _Gaps:
    """Between the exact cdf at a margin, and the limit's there and at the next."""

    def __init__(self, law: CurieWeiss, limit: Limits) -> None:
        self._law, self._limit = law, limit
        self._base, self._rest = (0.0, 0.0) if limit.is_quartic else _centre(law, limit)
        shape = float(limit.c), abs(float(limit.d)), float(limit.noise)
        self._quartic = get_critical_limit(*shape) if limit.is_quartic else None
        self._unit = limit.scale * (1.0 if limit.is_quartic else math.sqrt(limit.variance))
        # Below the least margin the exact function is 0. A symmetric law repeats itself below 0.
        k = law.observed
        self.lowest = k % 2 - 2 if law.is_symmetric else -k - 2

    def _limit_cdf(self, s: Floats) -> Floats:
        x = ((s - self._base) - self._rest) / self._unit
        return ndtr(x) if self._quartic is None else self._quartic.cdf(x)

    def _folded(self, exact: Floats, s: Floats) -> Floats:
        return np.maximum(2 * exact - 1, 0.0) * (s >= 0) if self._limit.is_folded else exact

    def at(self, margins: list[float]) -> Iterator[tuple[float, float]]:
        s = np.array(margins)
        exact, limit = self._folded(self._law.cdf(s), s), self._limit_cdf(s + _AND_NEXT)
        return zip((exact - limit[0]).tolist(), (limit[1] - exact).tolist(), strict=True)

    def greatest(self, first: float, last: float) -> float:
        """Look at every margin of a range."""
        law, lattice = self._law, np.arange(first, last + 3, 2.0)
        s, limit = lattice[:-1], self._limit_cdf(lattice)
        terms = law.pmf(s, workers=1)
        if first > self.lowest:
            terms[0] = law.cdf(first)
        elif law.is_symmetric:
            terms[0] = 0.5 if first % 2 else (1 - terms[1]) / 2
        exact = self._folded(terms.cumsum(), s)
        return max((exact - limit[:-1]).max(), (limit[1:] - exact).max())

    def on_lattice(self, points: Iterable[float]) -> set[float]:
        k, lowest = self._law.observed, self.lowest
        nearest = (k - 2 * round((k - s) / 2) for s in points)
        return {float(lowest if s < lowest else k if s > k else s) for s in nearest}

    def grid(self, normal: Sequence[float]) -> list[float]:
        """Return rising margins that span the limit law. Beyond them the gaps only shrink."""
        x = normal if self._quartic is None else self._quartic.likely_edges
        centre, unit = float(self._base + self._rest), float(self._unit)
        points = [centre + unit * each for each in x]
        # A limit law that is narrower than a step has gaps on both sides of its one margin.
        return sorted(self.on_lattice([points[0] - 2, *points[1:]]))


def _next_margins(s: list[float], gaps: Sequence[float], best: float, is_slow: bool) -> list[float]:
    """Return where to look around each summit that may still rise above the best."""
    points: list[float] = []
    last = len(s) - 1
    for i, height in enumerate(gaps):
        if height < gaps[a := i and i - 1] or height < gaps[b := i + (i < last)]:
            continue
        left, right, falls = s[i] - s[a], s[b] - s[i], (height - gaps[a], height - gaps[b])
        if left <= 2 and right <= 2:
            continue
        # Twice what a concave function could gain on either side, from its slope on the other.
        room = 2 * max(
            falls[0] * right / (left or right), falls[1] * left / (right or left), *falls
        )
        if height + room < best * (1 + _FLAT):
            continue
        weight = falls[0] * right + falls[1] * left
        vertex = (
            s[i] + (falls[0] * right**2 - falls[1] * left**2) / (2 * weight) if weight else s[i]
        )
        step = max((left + right) / 40, 2.0)
        points += [vertex - step, vertex, vertex + step]
        if is_slow or not weight:
            points += [s[i] - left / 2, s[i] + right / 2]
    return points


def _distance(law: CurieWeiss, limit: Limits) -> float:
    gaps = _Gaps(law, limit)
    is_small = law.observed <= _WHOLE_LATTICE
    if is_small or not (limit.is_quartic or law.observed < law.population):
        span = gaps.grid(_NORMAL_SPAN)
        first, last = span[0], min(span[-1] + 2, law.observed)
        if is_small or last - first <= 2 * _MOST_MARGINS:
            return gaps.greatest(first, last)
    found: dict[float, tuple[float, float]] = {}
    new, rounds = gaps.grid(_NORMAL_GRID), 0
    while new:
        found |= zip(new, gaps.at(new), strict=True)
        s, rounds = sorted(found), rounds + 1
        sides = list(zip(*map(found.__getitem__, s), strict=True))
        best = max(map(max, sides))
        for is_slow in (rounds > _FAST_ROUNDS, True):
            wanted = [point for side in sides for point in _next_margins(s, side, best, is_slow)]
            new = sorted(gaps.on_lattice(wanted) - found.keys())
            if new or not wanted:
                break
    return best


def distance(model: CurieWeiss, window: bool = False) -> Any:
    """Return Kolmogorov's distance of the scaled margin from its `limit_law`.

    It is the greatest gap between the two distribution functions, on either side of every margin.
    Its relative error is below 1e-6 up to N = 1e12, and its cost does not grow with N.

    Examples
    --------
    >>> sizes = np.array([1e4, 1e8, 1e12])
    >>> (cw.theory.distance(cw.CurieWeiss(0.5, sizes)) * np.sqrt(sizes)).round(4)
    array([0.2821, 0.2821, 0.2821])
    """
    limits, distances = limits_of(model, window, "distance"), np.empty(model.shape)
    for i in range(distances.size):
        law = model.element(i) if model.shape else model
        if law.field < 0:  # the mirror image is as far from its own limit
            law = CurieWeiss(law.beta, law.population, -law.field, observed=law.observed)
        limit = Limits._make(each.flat[i] for each in limits) if model.shape else limits
        distances.flat[i] = _distance(law, limit)
    return distances[()]
