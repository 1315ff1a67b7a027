"""The critical limits as SciPy distributions, which are slow to import and so stand apart."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rv_continuous

from cwfast._kernels.compile import Floats
from cwfast.theory.noisy_quartic import get_critical_limit
from cwfast.theory.quartic import CriticalLimit

_LOG_HALF = np.log(0.5)
_MAX_X = 1e200  # from here on every log density overflows to -inf, and inf itself would give NaN


class _ShapeInfo(NamedTuple):
    """What `scipy.stats.make_distribution` and `scipy.stats.fit` read about a shape parameter."""

    name: str
    endpoints: tuple[float, float] = (-np.inf, np.inf)
    inclusive: tuple[bool, bool] = (False, False)
    integrality: bool = False

    @property
    def domain(self) -> tuple[float, float]:
        return self.endpoints


def _by_shape(function: Callable[[CriticalLimit, Floats], Any], x: Any, *shape: Any) -> Floats:
    """Apply ``function`` to the points of each distinct (c, d, noise)."""
    x, *shape_arrays = np.broadcast_arrays(np.asarray(x, float).clip(-_MAX_X, _MAX_X), *shape)
    values = np.full(x.shape, np.nan)
    for parameters in set(zip(*(array.flat for array in shape_arrays), strict=True)):
        is_selected = np.logical_and.reduce(list(map(np.equal, shape_arrays, parameters)))
        if is_selected.any():  # a NaN equals nothing
            limit = get_critical_limit(*map(float, parameters))
            values[is_selected] = function(limit, x[is_selected])
    return values


def _integrate_lower_tail(x: Any, *shape: Any) -> Floats:
    return _by_shape(lambda limit, x: limit.logcdf(x), x, *shape)


class CriticalWindow(rv_continuous):  # type: ignore[misc]
    """The density ∝ exp(c·x²/2 + d·x - x⁴/12). The methods also serve `CriticalSubset`."""

    def _shape_info(self) -> list[_ShapeInfo]:
        return [_ShapeInfo("c"), _ShapeInfo("d")]

    def _argcheck(self, c: Any, d: Any, noise: Any = 0.0) -> Any:
        return np.isfinite(c) & np.isfinite(d) & np.isfinite(noise) & (noise >= 0)

    def _logpdf(self, x: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        return _by_shape(lambda limit, x: limit.logpdf(x), x, c, d, noise)

    def _pdf(self, x: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        return np.exp(self._logpdf(x, c, d, noise))

    def _logcdf(self, x: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        """Integrate the smaller tail, from which the larger one keeps its digits."""
        x, c, d, noise = np.broadcast_arrays(x, c, d, noise)
        log_cdf = _integrate_lower_tail(x, c, d, noise)
        is_upper = log_cdf > _LOG_HALF
        log_sf = _integrate_lower_tail(*(array[is_upper] for array in (-x, c, -d, noise)))
        log_cdf[is_upper] = np.log1p(-np.exp(log_sf))
        return log_cdf

    def _logsf(self, x: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        return self._logcdf(-x, c, -d, noise)

    def _cdf(self, x: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        return np.exp(_integrate_lower_tail(x, c, d, noise))

    def _sf(self, x: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        return self._cdf(-x, c, -d, noise)

    def _ppf(self, q: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        sign, tail = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)
        is_inner = tail > 0
        x = _by_shape(CriticalLimit.ppf, np.where(is_inner, tail, 0.5), c, sign * d, noise)
        return sign * np.where(is_inner, x, -np.inf)

    def _isf(self, q: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        return -self._ppf(q, c, -d, noise)

    def _munp(self, n: Any, c: Any, d: Any, noise: Any = 0.0) -> Floats:
        return _by_shape(lambda limit, _: limit.moment(int(n)), 0.0, c, d, noise)


class CriticalSubset(CriticalWindow):
    """The law of X + noise·Z, with X from `CriticalWindow` and Z standard normal."""

    def _shape_info(self) -> list[_ShapeInfo]:
        return [*super()._shape_info(), _ShapeInfo("noise", (0.0, np.inf), (True, False))]

    def _rvs(self, c: Any, d: Any, noise: Any, size: Any = None, random_state: Any = None) -> Any:
        uniform, normal = random_state.uniform(size=size), random_state.standard_normal(size)
        return self._ppf(uniform, c, d) + noise * normal


critical_window = CriticalWindow(name="critical_window", shapes="c, d")
critical_subset = CriticalSubset(name="critical_subset", shapes="c, d, noise")
