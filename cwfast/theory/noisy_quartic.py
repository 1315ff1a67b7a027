"""The limit law of a subset in the critical window: `Quartic` plus an independent normal term."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy.special import log_ndtr, logsumexp

from cwfast._kernels.compile import Floats
from cwfast._kernels.numeric.elementary import HALF_LN_2PI
from cwfast.theory.quartic import (
    CriticalLimit,
    Quartic,
    compute_mode_width,
    compute_nodes,
    find_modes,
    map_chunks,
)

# Panel edges about a mode of the integrand, in its widths.
_LOCAL_EDGES = np.array(
    [-40.0, -20.0, -12.0, -8.0, -5.0, -2.5, 0.0, 2.5, 5.0, 8.0, 12.0, 20.0, 40.0]
)


class NoisyQuartic(CriticalLimit):
    """The law of Y = X + ``noise``·Z, with X from ``quartic`` and Z standard normal.

    Each value is one integral over x, of the density of X times the normal density or cdf.
    """

    def __init__(self, quartic: Quartic, noise: float) -> None:
        self._quartic, self._noise = quartic, noise
        self.edges = quartic.compute_edges(noise)

    def _integrate(self, log_kernel: Callable[[Floats], Floats], y: Floats) -> Floats:
        """Return ln E exp(log_kernel((y - X)/noise)) for each y of a column."""
        quartic, noise = self._quartic, self._noise
        # Given Y = y, X has a quartic density again, whose modes hold the mass of a far tail.
        conditional_c = quartic.c - noise**-2
        modes = find_modes(conditional_c, quartic.d + y * noise**-2)
        origin = modes[0]  # of the nodes: x itself would be too coarse for a narrow kernel
        runs = [
            quartic.edges - origin,
            (y - origin) + noise * _LOCAL_EDGES,
            (y - origin) + quartic.compute_tail_offsets(y),
            *((m - origin) + compute_mode_width(conditional_c, m) * _LOCAL_EDGES for m in modes),
        ]
        offsets, weights = compute_nodes(np.sort(np.hstack(runs)))
        origin, y = origin[..., np.newaxis], y[..., np.newaxis]
        with np.errstate(over="ignore"):
            kernel = log_kernel(((y - origin) - offsets) / noise)
            return logsumexp(quartic.logpdf(origin + offsets) + kernel, axis=(1, 2), b=weights)

    def logpdf(self, x: Floats) -> Floats:
        integrate = partial(self._integrate, lambda z: -0.5 * z * z)
        return map_chunks(integrate, x) - (HALF_LN_2PI + math.log(self._noise))

    def logcdf(self, x: Floats) -> Floats:
        inside = np.minimum(x, self.edges[-1])  # the cdf is 1 to rounding from there
        return np.minimum(map_chunks(partial(self._integrate, log_ndtr), inside), 0.0)

    def cdf(self, x: Floats) -> Floats:
        return np.exp(self.logcdf(x))

    def moment(self, order: int) -> float:
        return sum(
            math.comb(order, power)
            * math.prod(range(1, power, 2))
            * self._noise**power
            * self._quartic.moment(order - power)
            for power in range(0, order + 1, 2)
        )


@lru_cache(maxsize=64)
def get_critical_limit(c: float, d: float, noise: float = 0.0) -> CriticalLimit:
    """Return the limit law in the critical window. ``noise`` is 0 if K = N."""
    quartic = Quartic(c, d)
    return NoisyQuartic(quartic, noise) if noise else quartic
