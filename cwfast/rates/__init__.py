"""Large deviations: rate functions, finite-sample bounds, and the rare probabilities themselves.

The models must have zero field. Every function broadcasts. A subset's law needs its ``method``
named, as "moment", "pair" or "asymptotic"; ``bands`` and ``alpha`` are those of `cwfast.fit`.
"""

from cwfast.rates.bounds import (
    ballots_needed,
    bound,
    deviation_bound,
    range_bound,
    set_bound,
    weight_bound,
)
from cwfast.rates.classical import free_energy, margin
from cwfast.rates.functions import cumulant, delta, estimator, statistic, weight
from cwfast.rates.importance import Probability, probability

__all__ = [
    "Probability",
    "ballots_needed",
    "bound",
    "cumulant",
    "delta",
    "deviation_bound",
    "estimator",
    "free_energy",
    "margin",
    "probability",
    "range_bound",
    "set_bound",
    "statistic",
    "weight",
    "weight_bound",
]
