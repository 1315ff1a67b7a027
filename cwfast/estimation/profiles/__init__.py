"""A profile is all that a method must say about one parameter of some groups.

Standard errors, intervals, tests and coverage follow from it in `estimation.inference`.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats


class Profile(Protocol):
    """Arrays have an entry per group. The estimate sets a sum of residuals over ballots to 0.

    A profile may also have ``near_bound``: where the χ² approximation fails although the estimate
    and its dispersion are finite. Without it, that is `at_bound`.
    """

    estimate: Floats
    model_stderr: Floats
    fitted: Floats  # the parameter of the exact model behind the estimate; never NaN
    model_spread: Floats  # the variance of the sum of the residuals under that model
    spread: Floats  # the sum of their squared deviations
    at_bound: NDArray[np.bool_]  # where no χ² approximation applies

    def residuals(self) -> Floats:
        """Return the residuals, of shape (ballots, groups), with 0 for a ballot not used."""

    def deviance(self, value: Floats) -> Floats:
        """Return twice the log-likelihood ratio against the estimate, or what stands for it.

        It never falls as the value moves away from the estimate.
        """

    def interval(self, cut: Floats) -> tuple[Floats, Floats]:
        """Return the ends of the values whose `deviance` is at most ``cut``."""


class Scores(NamedTuple):
    """The likelihood of each group at a given value of the parameter."""

    total: Floats
    information: Floats  # the variance of the total under the model
    residuals: Floats  # each ballot's score less their mean, as in `Profile.residuals`


class LikelihoodProfile(Profile, Protocol):
    """The profile of a true likelihood, on which groups can be compared."""

    def scores(self, value: Floats) -> Scores: ...
