"""How large the deviance may be inside each kind of interval, and the p-values that match."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, fdtrc, ndtri, stdtrit

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference.cuts import Cuts


def cuts_for(kind: str, level: float, freedom: Floats | float) -> Cuts:
    """``freedom`` is that of the dispersion. Without any, a robust cut is NaN."""
    tail = (1 - level) / 2
    normal, chernoff = float(ndtri(tail)) ** 2, -2 * math.log(tail)
    if kind != "robust":
        return Cuts(
            chernoff if kind == "guaranteed" else normal,
            normal if kind == "wald" else chernoff,
            0.0,
        )
    if isinstance(freedom, float):
        return Cuts(normal, chernoff, float(stdtrit(freedom, tail)) ** 2)
    distinct, index = np.unique(freedom, return_inverse=True)
    return Cuts(normal, chernoff, stdtrit(distinct, tail)[index] ** 2)


def pvalue_of(
    deviance: Floats, kind: str, dispersion: Floats, freedom: Floats, at_bound: NDArray[np.bool_]
) -> Floats:
    """Invert `cuts_for`: return 1 less the level at which the cut is this deviance."""
    normal, chernoff = chdtrc(1, deviance), np.minimum(2 * np.exp(-deviance / 2), 1.0)
    model = np.where((at_bound & (kind != "wald")) | (kind == "guaranteed"), chernoff, normal)
    if kind != "robust":
        return model
    with np.errstate(all="ignore"):
        own = np.where(dispersion == 0, 0.0, fdtrc(1, freedom, deviance / dispersion))
    return np.where(freedom > 0, np.maximum(model, own), np.nan)
