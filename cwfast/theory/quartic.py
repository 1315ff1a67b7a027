"""The limit law of the critical window, with density ∝ exp(c·x²/2 + d·x - x⁴/12)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import logsumexp

from cwfast._kernels.compile import Floats, Ints
from cwfast._support.roots import find_roots

_POINTS, _WEIGHTS = leggauss(16)
_MODE_EDGES = np.arange(-12, 13)  # widths from a mode, past which the density is below 1e-30 of it
_CENTRAL_EDGES = np.arange(-8, 8.1, 0.5)
_TAIL_EDGES = np.append(0.0, 2.0 ** np.arange(1, 11))  # in the density's local decay lengths
_MIN_TABULATED_CDF = 1e-5  # below this, the fixed panels do not keep the cdf's relative accuracy
_CHUNK_SIZE = 256  # points whose panels are held at once


def compute_nodes(edges: Floats) -> tuple[Floats, Floats]:
    """Return Gauss-Legendre nodes and weights, with a row for each panel between ``edges``."""
    half_widths = np.diff(edges)[..., np.newaxis] / 2
    return edges[..., :-1, np.newaxis] + half_widths * (1 + _POINTS), half_widths * _WEIGHTS


def map_chunks(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """Apply a function of a column of points to an array of any shape, in bounded memory."""
    chunks = np.split(np.reshape(x, (-1, 1)), range(_CHUNK_SIZE, np.size(x), _CHUNK_SIZE))
    return np.concatenate([function(chunk) for chunk in chunks]).reshape(np.shape(x))


def find_modes(c: float, d: Floats) -> tuple[Floats, Floats]:
    """Return the least and the greatest real root of x³/3 - c·x - d, to full relative accuracy."""
    unit = 2 * math.sqrt(abs(c))
    with np.errstate(all="ignore"):
        ratio = 12 * abs(d) / np.float64(unit) ** 3
        if c < 0:
            main = other = unit * np.sinh(np.arcsinh(ratio) / 3)
        else:
            angle = np.arccos(ratio) / 3
            main = unit * np.where(ratio < 1, np.cos(angle), np.cosh(np.arccosh(ratio) / 3))
            other = np.where(ratio < 1, unit * np.cos(angle + 2 * np.pi / 3), main)
        main, other = (np.where(ratio < 1e30, root, np.cbrt(3 * abs(d))) for root in (main, other))
    return np.where(d < 0, -main, other), np.where(d < 0, -other, main)


def compute_mode_width(c: float, mode: Floats | float) -> Floats:
    """Return the standard deviation that a mode's curvature implies, but at most 1."""
    return 1 / np.sqrt(np.maximum(mode * mode - c, 1.0))


class CriticalLimit(ABC):
    """A distribution with at most two modes. Its upper tail is the lower one of its mirror image.

    Attributes
    ----------
    edges : numpy.ndarray
        Increasing points that cover both modes, at most a mode's width apart where there is mass.
    """

    edges: Floats

    @abstractmethod
    def logpdf(self, x: Floats) -> Floats: ...

    @abstractmethod
    def logcdf(self, x: Floats) -> Floats:
        """Return ln P(X <= x), however far x is in the lower tail."""

    @abstractmethod
    def cdf(self, x: Floats) -> Floats:
        """Return P(X <= x), with an absolute error of about 1e-15."""

    @abstractmethod
    def moment(self, order: int) -> float: ...

    @cached_property
    def _cdf_at_edges(self) -> Floats:
        return self.cdf(self.edges)

    @cached_property
    def likely_edges(self) -> list[float]:
        """The ends of the panels whose mass is more than rounding."""
        (likely,) = (np.diff(self._cdf_at_edges) > 1e-15).nonzero()
        return list(self.edges[np.union1d(likely, likely + 1)].tolist())

    def ppf(self, q: Floats) -> Floats:
        """Solve for quantiles in logarithms, so that a tiny ``q`` keeps its digits."""
        log_q = np.log(q)
        mode_width = np.diff(self.edges)[np.diff(self._cdf_at_edges).argmax()]

        def equations(x: Floats, indices: Ints) -> tuple[Floats, Floats, Floats]:
            log_cdf = self.logcdf(x)
            slope = np.exp(self.logpdf(x) - log_cdf)
            return log_cdf - log_q[indices], slope, np.minimum(1 / slope, mode_width)

        return find_roots(equations, np.interp(q, self._cdf_at_edges, self.edges))


class Quartic(CriticalLimit):
    """Gauss-Legendre panels, each at most as wide as the mode that it lies under."""

    def __init__(self, c: float, d: float) -> None:
        self.c, self.d = c, d
        low_mode, high_mode = map(float, find_modes(c, np.array(d)))
        self._modes, self._top = (low_mode, high_mode), max(-low_mode, high_mode)
        self.edges = self.compute_edges(0.0)
        self._nodes, weights = compute_nodes(self.edges)
        self._masses = weights * np.exp(self._log_weight(self._nodes))
        self._total = self._masses.sum()
        self._below = np.append(0.0, self._masses.sum(axis=1).cumsum())

    def compute_edges(self, noise: float) -> Floats:
        """Cover both modes, widened by a normal term of standard deviation ``noise``."""
        runs = [
            m + np.hypot(compute_mode_width(self.c, m), noise) * _MODE_EDGES for m in self._modes
        ]
        return np.unique(np.concatenate([*runs, math.hypot(1.0, noise) * _CENTRAL_EDGES]))

    def compute_tail_offsets(self, x: Floats) -> Floats:
        """Return panel edges below each x of a column, less x. The density may be steep there."""
        with np.errstate(over="ignore"):
            slope = abs(x * (self.c - x * x / 3) + self.d) + np.sqrt(abs(self.c - x * x))
        return -np.maximum(1 / (1 + slope), 1e-15 * abs(x)) * _TAIL_EDGES

    def _log_weight(self, x: Floats) -> Floats:
        """Expand about the main peak, so that nothing cancels in a distant well."""
        p, t, field = self._top, abs(x) - self._top, abs(self.d)
        slope = p * (self.c - p * p / 3) + field
        with np.errstate(over="ignore"):
            value = t * (slope + t * ((self.c - p * p) / 2 - t * (p / 3 + t / 12)))
            return value - 2 * np.maximum(-self.d * x, 0.0)

    def logpdf(self, x: Floats) -> Floats:
        return self._log_weight(x) - math.log(self._total)

    def cdf(self, x: Floats) -> Floats:
        inside = x.clip(self.edges[0], self.edges[-1])
        panel = self.edges[1:-1].searchsorted(inside)
        nodes, weights = compute_nodes(np.stack([self.edges[panel], inside], axis=-1))
        rest = (weights * np.exp(self._log_weight(nodes))).sum(axis=(-2, -1))
        return np.minimum((self._below[panel] + rest) / self._total, 1.0)

    def _integrate_log_tail(self, x: Floats) -> Floats:
        edges = np.hstack([np.minimum(self.edges, x), x + self.compute_tail_offsets(x)])
        nodes, weights = compute_nodes(np.sort(edges))
        return logsumexp(self.logpdf(nodes), axis=(1, 2), b=weights)

    def logcdf(self, x: Floats) -> Floats:
        cdf = self.cdf(x)
        log_cdf = np.log(np.maximum(cdf, _MIN_TABULATED_CDF))
        if (is_tail := cdf < _MIN_TABULATED_CDF).any():
            log_cdf[is_tail] = map_chunks(self._integrate_log_tail, x[is_tail])
        return log_cdf

    def moment(self, order: int) -> float:
        if order % 2 and not self.d:
            return 0.0
        return float((self._masses * self._nodes**order).sum() / self._total)
