"""Check the model and the method that a rate is asked about."""

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast.estimation.cases import Cases
from cwfast.estimation.methods import METHODS, look_up
from cwfast.estimation.methods.base import Bands, MeanSquareMethod
from cwfast.models.curie_weiss import CurieWeiss, require_curie_weiss


def check_cases(model: CurieWeiss, workers: int | None, **points: Floats) -> Cases:
    law = require_curie_weiss(model, "a rate", subset=True)
    if law.is_subset:
        checks.require(
            np.isfinite(law.beta), "a subset's rates need a finite beta, got {b}", b=law.beta
        )
    return Cases.of(law, workers, **points)


def check_method(
    cases: Cases, name: str | None, bands: Bands, alpha: ArrayLike | None
) -> MeanSquareMethod:
    """Only a function of T has a rate here. By default it is maximum likelihood."""
    method = look_up("mle" if name is None else name, bands=bands, alpha=alpha).through_mean_square(
        cases.is_subset
    )
    if method is None:
        *others, last = (
            repr(each) for each in METHODS if look_up(each).through_mean_square(cases.is_subset)
        )
        law = "a subset's law" if cases.is_subset else "a rate"
        raise ValueError(f"{law} needs method={', '.join(others)} or {last}, got method={name!r}")
    checks.require(
        cases.observed >= 2, "an estimator needs 2 votes on a ballot, got {k}", k=cases.observed
    )
    return method
