"""Exact maximum likelihood of β and a field that is the same on every ballot."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats
from cwfast.estimation.ascent import highest_summit
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.cases import Cases
from cwfast.estimation.field_surfaces import FieldSurface, surfaces_of
from cwfast.estimation.methods.base import OTHER_KIND, Method, Notes, ProfiledGroups
from cwfast.estimation.profiles.several import SurfaceProfile
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.interface import MarginLaw

_WITHIN_REACH = 3.0  # standard errors


def allow_for_a_missed_well(profiles: list[Any], is_one_way: NDArray[np.bool_]) -> None:
    """Ballots that all end one way may have missed a second well, which a field near 0 would open.

    That is a count of 0 at the edge of its range, where the χ² cut covers too little.
    """
    field = profiles[1]
    may_have = is_one_way & (abs(field.estimate) < _WITHIN_REACH * field._curvature_stderr)
    for profile in profiles:
        profile.near_bound |= may_have


def _profiled(surface: FieldSurface) -> ProfiledGroups:
    summit = highest_summit(surface)
    estimates = surface.estimates(summit)
    beta, field = (SurfaceProfile(surface, summit, estimates, index) for index in range(2))
    allow_for_a_missed_well([beta, field], surface.least * surface.most > 0)
    return ProfiledGroups(surface.ballots, {"beta": beta, "field": field})


@dataclasses.dataclass(frozen=True)
class ConstantField(Method):
    title = "exact maximum likelihood with a constant field"
    parameters: ClassVar[tuple[str, ...]] = ("beta", "field")
    notes = Notes(
        undefined="{unanimous} the same way on every ballot, which an infinite field explains "
        "at any β",
        one_ballot="one ballot cannot tell β from the field" + OTHER_KIND,
        least="the margins vary as little as the model allows, or less",
    )

    def solve(self, ballots: Ballots) -> list[ProfiledGroups]:
        return [_profiled(surface) for surface in surfaces_of(ballots)]

    def variance(self, cases: Cases) -> Floats:
        """At zero field the two scores are uncorrelated, so fitting the field costs β nothing."""
        return super().likelihood.variance(cases)

    def model(self, values: Mapping[str, Any], population: Any, observed: Any) -> MarginLaw:
        return CurieWeiss(values["beta"], population, values["field"], observed=observed)

    @property
    def likelihood(self) -> Method:
        return self

    def regime_of_estimate(self, estimate: Floats) -> NDArray[np.str_]:
        return np.where(np.isnan(estimate), "unknown", self.regime(estimate))
