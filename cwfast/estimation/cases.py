"""The models that a theoretical question is asked about."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast.models.parameters import Parameters


class Cases(NamedTuple):
    """Curie-Weiss laws at zero field, as flat arrays, each full length or one element long."""

    beta: Floats
    population: Floats
    observed: Floats
    shape: tuple[int, ...]
    is_subset: bool
    workers: int | None

    @classmethod
    def of(cls, law: Parameters, workers: int | None, **points: Floats) -> "Cases":
        """Broadcast a model with the points at which it is asked about."""
        shape = checks.common_shape(model=np.broadcast_to(0.0, law.shape), **points)
        beta, population, _, observed = law.flat(shape)
        return cls(beta, population, observed, shape, law.is_subset, workers)

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.beta, self.population, self.observed

    @property
    def is_single(self) -> bool:
        return self.beta.size == self.population.size == self.observed.size == 1

    def full_length(self, values: ArrayLike) -> Floats:
        return np.broadcast_to(values, self.shape).ravel()

    def result(self, values: Floats) -> Any:
        return checks.shaped(values, self.shape)
