"""Means of any function under any law of one margin, from its log probabilities alone.

The margins that matter are cut into *panels*, which are runs of neighbouring numbers of yes votes.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats

MOST_MARGINS = 10**7
LEAST_LOG_PMF = -700.0  # near the smallest float
LEAST_PMF = math.exp(LEAST_LOG_PMF)
MIN_PROBED_LOG_PMF = 2 * LEAST_LOG_PMF  # below it, no finite value gives a term above 1e-300
_POINTS = 32
SHORT = 512  # in a longer panel, `_PLACES` round to different margins
_PLACES = np.sin(np.linspace(0.0, np.pi / 2, _POINTS)) ** 2  # Chebyshev's, from 0 to 1
FALL_PER_PANEL = 24.0
TOLERANCE = 1e-14  # for each panel, as a share of the mean absolute term
_MARGINS_AT_A_TIME = 2**18
_PANEL_CHUNK_SIZE = 1024  # each has a matrix of `_POINTS` rows and columns
_SAMPLED_PANEL_COUNT = 64

LogPmf = Callable[[Floats], Floats]
Term = Callable[[Floats], Floats]  # a function of margins


class Probes(NamedTuple):
    """Margins in ascending order, among them a sample of those that a sum leaves out."""

    margins: Floats
    log_pmf: Floats


class Sum(NamedTuple):
    total: float
    absolute_total: float  # of the terms' absolute values; approximate
    probes: Probes | None


class Panels(NamedTuple):
    first: Floats  # margin
    length: Floats

    @classmethod
    def cover_support(cls, observed: int, peaks: Floats) -> "Panels":
        """Return panels that hold every margin, and begin at the ``peaks``."""
        edges = np.unique(np.concatenate([[-observed, observed + 2.0], peaks]))
        return cls(edges[:-1], np.diff(edges) / 2)

    def where(self, chosen: NDArray[np.bool_] | slice) -> "Panels":
        return Panels(self.first[chosen], self.length[chosen])

    def split(self, parts: int) -> "Panels":
        edges = np.floor(self.length[:, np.newaxis] * np.linspace(0, 1, parts + 1))
        first = self.first[:, np.newaxis] + 2 * edges[:, :-1]
        return Panels(first.ravel(), np.diff(edges).ravel())

    def steps(self) -> Floats:
        """Return a row of points for each panel, counted from its first. Both ends are there."""
        return np.rint((self.length[:, np.newaxis] - 1) * _PLACES)

    def points(self) -> Floats:
        return self.first[:, np.newaxis] + 2 * self.steps()

    def iterate_margins(self) -> Iterator[Floats]:
        """Yield every margin, in chunks."""
        ends, count = self.length.cumsum(), int(self.length.sum())
        for start in range(0, count, _MARGINS_AT_A_TIME):
            index = np.arange(start, min(start + _MARGINS_AT_A_TIME, count), dtype=float)
            panel = ends.searchsorted(index, "right")
            yield self.first[panel] + 2 * (index - (ends - self.length)[panel])


def _likely_panels(logpmf: LogPmf, observed: int, peaks: Floats) -> tuple[Panels, Probes]:
    """Cover the margins that matter. Between two ``peaks``, none is likelier than the ends."""
    panels, kept, probes = Panels.cover_support(observed, peaks), [], []
    while panels.first.size:
        levels = np.maximum(logpmf(points := panels.points()), MIN_PROBED_LOG_PMF)
        matters = levels.max(axis=1) > LEAST_LOG_PMF
        steep = (np.ptp(levels, axis=1) > FALL_PER_PANEL) & (panels.length > SHORT)
        kept.append(panels.where(matters & ~steep))
        is_probe = (levels.min(axis=1) <= LEAST_LOG_PMF) & ~(matters & steep)
        probes.append((points[is_probe].ravel(), levels[is_probe].ravel()))
        panels = panels.where(matters & steep).split(8)
    margins, log_pmf = np.concatenate(probes, axis=1)
    margins, indices = np.unique(margins, return_index=True)
    return Panels(*np.concatenate(kept, axis=1)), Probes(margins, log_pmf[indices])


def _terms(logpmf: LogPmf, term: Term | None, margins: Floats) -> Floats:
    """Weigh the term by the probability. It is not asked about margins that cannot occur."""
    levels, values = logpmf(margins), np.zeros(margins.shape)
    likely = levels > LEAST_LOG_PMF
    if likely.any():
        terms = term(margins[likely]) if term else -levels[likely]
        values[likely] = np.exp(levels[likely]) * terms
    return values


def _sum_every_margin(compute_terms: Term, panels: Panels) -> Floats:
    """Return the sum of the terms, and that of their absolute values."""
    totals = np.zeros(2)
    for terms in map(compute_terms, panels.iterate_margins()):
        totals += terms.sum(), abs(terms).sum()
    return totals


def _series(panels: Panels, values: Floats) -> Floats:
    """Expand values in Gram's polynomials, of which all but the first sum to 0 over a panel."""
    length = panels.length[:, np.newaxis]
    x = (2 * panels.steps() + 1 - length) / length
    basis = [np.ones_like(x), x]
    for k in range(1, _POINTS - 1):
        before = k * (1 - (k / length) ** 2) * basis[k - 1]
        basis.append(((2 * k + 1) * x * basis[k] - before) / (k + 1))
    return np.asarray(np.linalg.solve(np.stack(basis, -1), values[..., np.newaxis])[..., 0], float)


def _sum_polynomials(panels: Panels, values: Floats) -> tuple[Floats, Floats]:
    """Return the sum over each panel of the polynomial through its ``values``, and its error."""
    totals, errors = np.empty((2, len(values)))
    for start in range(0, len(values), _PANEL_CHUNK_SIZE):
        chunk = slice(start, start + _PANEL_CHUNK_SIZE)
        series = _series(panels.where(chunk), values[chunk]) * panels.length[chunk, np.newaxis]
        totals[chunk], errors[chunk] = series[:, 0], abs(series[:, -4:]).max(axis=1)
    return totals, errors


def _is_unresolvable(compute_terms: Term, panels: Panels, tolerance: float) -> bool:
    """Tell whether most of a sample of ``panels`` stay rough when split as far as is allowed."""
    if panels.first.size < _PANEL_CHUNK_SIZE or panels.length.sum() <= 2 * MOST_MARGINS:
        return False
    sample = panels.where(slice(None, None, panels.first.size // _SAMPLED_PANEL_COUNT))
    part_count = max(MOST_MARGINS / (_POINTS * panels.first.size), 1.0)
    length = np.maximum(np.floor(sample.length / part_count), SHORT + 1)
    parts = Panels(sample.first, length).where(length <= sample.length)
    _, errors = _sum_polynomials(parts, compute_terms(parts.points()))
    return bool(2 * np.count_nonzero(errors > tolerance) > sample.first.size)


def sum_smooth(
    compute_terms: Term, panels: Panels, relative_tolerance: float
) -> tuple[float, float]:
    """Sum a polynomial through each panel's points, and split the panels where it fits badly.

    Return the sum, and an estimate of that of the absolute values.
    """
    total, absolute_total, tolerance, spent = 0.0, 0.0, None, 0.0
    while panels.first.size:
        short = panels.length <= SHORT
        spent += np.where(short, panels.length, _POINTS).sum()
        if spent > MOST_MARGINS or (
            tolerance and _is_unresolvable(compute_terms, panels, tolerance)
        ):
            raise ValueError(
                f"function is not smooth: {MOST_MARGINS:,} margins would not settle it"
            )
        short_total, short_absolute_total = _sum_every_margin(compute_terms, panels.where(short))
        total += short_total
        panels = panels.where(~short)
        values = compute_terms(panels.points())
        if not np.isfinite(values).all():
            return total + values.sum(), np.inf
        if tolerance is None:
            long_absolute_total = abs(values).mean(axis=1) @ panels.length
            tolerance = relative_tolerance * (abs(total) + long_absolute_total)
            absolute_total = short_absolute_total + long_absolute_total
        totals, errors = _sum_polynomials(panels, values)
        rough = errors > tolerance
        total += totals[~rough].sum()
        panels = panels.where(rough).split(4)
    return total, absolute_total


def require_margin_count(panels: Panels) -> None:
    """Refuse to sum more than `MOST_MARGINS` margins one by one."""
    if (count := panels.length.sum()) > MOST_MARGINS:
        raise ValueError(
            f"expect sums at most {MOST_MARGINS:,} margins, and {count:,.0f} matter here; "
            "pass smooth=True if the function changes smoothly from one margin to the next"
        )


def sum_table(term: Term, pmf: Floats, margins: Floats) -> tuple[float, float]:
    """Return the means of ``term`` and of its absolute value, from a table of the whole law."""
    likely = pmf > LEAST_PMF
    terms = pmf[likely] * term(margins[likely])
    return terms.sum(), abs(terms).sum()


def compute_mean(
    term: Term | None, logpmf: LogPmf, observed: int, peaks: Floats, smooth: bool
) -> Sum:
    """Return the mean of ``term``, or of -ln P if it is None, under a law of ``observed`` votes."""
    panels, probes = _likely_panels(logpmf, observed, peaks)
    compute_terms = partial(_terms, logpmf, term)
    if smooth:
        return Sum(*sum_smooth(compute_terms, panels, TOLERANCE), probes)
    require_margin_count(panels)
    total, absolute_total = _sum_every_margin(compute_terms, panels)
    return Sum(total, absolute_total, probes)
