"""A random field by plain sums over every margin, on an even grid of fields."""

import numpy as np
from scipy.special import gammaln, logsumexp
from scipy.stats import hypergeom


def log_pmf(beta, n, field, spread, observed=None):
    """Return ln P of each number of yes votes."""
    yes = np.arange(n + 1.0)
    margins = 2 * yes - n
    own = beta * margins**2 / (2 * n) - gammaln(yes + 1) - gammaln(n - yes + 1)
    # Z has its zeros at least 1/N from the real fields, and 1/√N in one well.
    step = min(0.3, (0.3 / n if beta > 0.5 else 0.15 / n**0.5) / max(spread, 1e-9))
    reach = 14 + min(2 * n * spread, (abs(field) + abs(beta) + 6) / max(spread, 1e-9))
    z, total = step * np.arange(-(reach // step), reach // step), np.full(n + 1, -np.inf)
    for some in np.array_split(z, z.size // 500 + 1):
        levels = own + np.outer(field + spread * some, margins)
        levels -= logsumexp(levels, axis=1, keepdims=True) + some[:, np.newaxis] ** 2 / 2
        total = np.logaddexp(total, logsumexp(levels, axis=0))
    total += np.log(step / np.sqrt(2 * np.pi))
    if observed in (None, n):
        return total
    seen = np.arange(observed + 1)[:, np.newaxis]
    return logsumexp(total + hypergeom.logpmf(seen, n, yes, observed), axis=1)


def log_likelihood(point, sample):
    beta, field, spread = point
    ballots = np.column_stack(np.broadcast_arrays(sample.population, sample.observed))
    margins, total = np.asarray(sample.margins, int), 0.0
    for n, k in np.unique(ballots, axis=0):
        chosen = np.broadcast_to((ballots == (n, k)).all(axis=1), margins.shape)
        total += log_pmf(beta, n, field, abs(spread), k)[(margins[chosen] + k) // 2].sum()
    return total
