"""Direct sums over every margin in extended precision, for up to a few million voters."""

import numpy as np
from scipy.special import logsumexp


def compute_log_weights(coupling, population, field):
    """Return ln C(N, yes) + coupling·S²/2 + field·S by the number of yes votes, less its maximum.

    The increments are accumulated outwards from the mode, so that no large sum is subtracted.
    """
    margins = np.arange(-population, population, 2, dtype=np.longdouble)
    increments = np.log((population - margins) / (population + margins + 2))
    increments += 2 * (coupling * (margins + 1) + field)
    mode = np.append(0, increments.cumsum()).argmax()
    below, above = increments[:mode][::-1].cumsum()[::-1], increments[mode:].cumsum()
    return np.concatenate([-below, [0], above])


def compute_log_pmf(beta, population, field, observed=None):
    """Return ln P by the number of yes votes. A subset costs K·(N - K) operations."""
    log_weights = compute_log_weights(np.longdouble(beta) / population, population, field)
    log_pmf = log_weights - np.log(np.exp(log_weights.astype(float)).sum())
    return thin_log_pmf(log_pmf, population if observed is None else observed)


def thin_log_pmf(log_pmf, observed, yes_counts=None):
    """Return the log probabilities of ``yes_counts`` among ``observed`` votes, or of all."""
    population = len(log_pmf) - 1
    yes_counts = np.arange(observed + 1) if yes_counts is None else yes_counts
    if observed == population:
        return log_pmf[yes_counts].astype(float)
    log_factorials = np.append(
        0, np.log(np.arange(1, population + 1, dtype=np.longdouble)).cumsum()
    )

    def compute_log_binomials(size):
        return log_factorials[size] - log_factorials[: size + 1] - log_factorials[size::-1]

    per_configuration = log_pmf - compute_log_binomials(population)
    seen, unseen = compute_log_binomials(observed), compute_log_binomials(population - observed)
    terms = np.lib.stride_tricks.sliding_window_view(per_configuration, len(unseen))[yes_counts]
    return logsumexp((terms + unseen + seen[yes_counts, np.newaxis]).astype(float), axis=1)


def compute_log_tails(log_pmf):
    """Return ln P(S <= s) and ln P(S > s) at each margin."""
    terms = log_pmf.astype(np.longdouble)
    log_cdf = np.logaddexp.accumulate(terms)
    log_sf = np.append(np.logaddexp.accumulate(terms[::-1])[-2::-1], -np.inf)
    return log_cdf.astype(float), log_sf.astype(float)
