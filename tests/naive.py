"""Plain O(N·K) versions of the law in floats, from SciPy's binomial and hypergeometric terms."""

from functools import cache, reduce

import numpy as np
from scipy import stats
from scipy.special import softmax


@cache
def _terms(n, seen):
    yes = np.arange(n + 1)
    given = (
        stats.hypergeom.pmf(np.arange(seen + 1), n, yes[:, np.newaxis], seen)
        if seen < n
        else np.eye(n + 1)
    )
    return stats.binom.logpmf(yes, n, 0.5), (2.0 * yes - n) ** 2 / (2 * n), given


def subset_pmf(beta, n, seen):
    """Return the probabilities of 0 to ``seen`` yes votes."""
    entropy, energy, given = _terms(int(n), int(seen))
    return softmax(entropy + beta * energy) @ given


def squares(seen):
    return np.arange(-seen, seen + 1, 2.0) ** 2


def log_likelihood(sample, beta):
    """Return each ballot's log probability."""
    ballots = zip(sample.margins, sample.population, sample.observed, strict=True)
    return np.log([subset_pmf(beta, n, k)[int(s + k) // 2] for s, n, k in ballots])


def law_of_t(beta, n, seen, ballots):
    """Return every value of the mean square over some ballots, and its probability."""
    one = np.bincount(squares(seen).astype(int), subset_pmf(beta, n, seen))
    total = reduce(np.convolve, [one] * ballots)
    return np.flatnonzero(total) / ballots, total[total > 0]
