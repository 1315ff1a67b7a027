"""What the margin and the estimators converge to, how fast, and how much data a precision takes.

The functions of ``beta`` and ``population`` broadcast, and are for zero field. ``observed`` is K,
by default all N votes. ``method``, ``bands`` and ``alpha`` are those of `cwfast.fit`.
"""

from cwfast.theory.chain_times import hitting_time, relaxation_time
from cwfast.theory.finite_sample import EstimatorLaw, estimator_law
from cwfast.theory.kolmogorov import distance
from cwfast.theory.large_n import (
    equivalence_bound,
    large_n_correlation,
    large_n_moment,
    large_n_variance,
    two_vote_variance,
)
from cwfast.theory.limit_laws import LimitLaw, limit_law
from cwfast.theory.limits import limit, statistic_stderr, variance
from cwfast.theory.planning import ballots_needed, observed_needed

__all__ = [
    "EstimatorLaw",
    "LimitLaw",
    "ballots_needed",
    "distance",
    "equivalence_bound",
    "estimator_law",
    "hitting_time",
    "large_n_correlation",
    "large_n_moment",
    "large_n_variance",
    "limit",
    "limit_law",
    "observed_needed",
    "relaxation_time",
    "statistic_stderr",
    "two_vote_variance",
    "variance",
]
