"""Chi-square tests of draws against a law."""

import numpy as np
from scipy import stats

LEVEL = 1e-4
_TAILS = np.array([1e-5, 1e-4, 1e-3])


def margin_pvalue(law, draws):
    """Bin by the law's quantiles, with bins of their own for the far tails."""
    draws = np.ravel(draws)
    edges = np.unique(law.ppf(np.concatenate([_TAILS, np.linspace(0.01, 0.99, 50), 1 - _TAILS])))
    edges = edges[np.minimum(law.cdf(edges), law.sf(edges)) * draws.size > 5]
    expected = np.diff(law.cdf(edges), prepend=0, append=1) * draws.size
    counts = np.bincount(np.searchsorted(edges, draws), minlength=expected.size)
    return stats.chisquare(counts, expected).pvalue


def configuration_numbers(votes):
    """Number rows of votes in the order of `oracle.configurations`."""
    return (votes > 0) @ 2 ** np.arange(votes.shape[-1])[::-1]


def configuration_pvalue(votes, chances):
    counts, expected = (
        np.bincount(configuration_numbers(votes), minlength=chances.size),
        chances * len(votes),
    )
    rare = expected < 5
    if rare.any():
        counts, expected = (np.append(a[~rare], a[rare].sum()) for a in (counts, expected))
    return stats.chisquare(counts, expected).pvalue
