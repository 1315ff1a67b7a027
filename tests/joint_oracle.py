"""The law of several groups by summing their whole lattice, in NumPy."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp


class Table(NamedTuple):
    margins: np.ndarray  # a row for each outcome
    log_pmf: np.ndarray
    log_partition: float

    @property
    def pmf(self):
        return np.exp(self.log_pmf)

    def mean(self):
        return self.pmf @ self.margins

    def cov(self):
        return np.cov(self.margins.T, aweights=self.pmf, ddof=0)

    def group(self, index):
        values = np.unique(self.margins[:, index])
        return values, np.array(
            [logsumexp(self.log_pmf[self.margins[:, index] == s]) for s in values]
        )

    def subset(self, observed):
        """Thin each group in turn by the hypergeometric law."""
        sizes = self.margins.max(axis=0).astype(int)
        levels = self.log_pmf.reshape(sizes + 1)
        for n, k in zip(sizes, observed, strict=True):
            thinning = stats.hypergeom.logpmf(np.arange(k + 1), n, np.arange(n + 1)[:, None], k)
            levels = logsumexp(np.moveaxis(levels, 0, -1)[..., None] + thinning, axis=-2)
        return Table(lattice(observed), levels.ravel(), self.log_partition)

    def council(self, ties):
        """Return E χχᵀ, E χS and E S², for the delegates' votes χ and the popular margin S."""
        votes = np.where(self.margins == 0, 0 if ties == "coin" else -1, np.sign(self.margins))
        products, popular = votes.T * self.pmf @ votes, self.margins.sum(axis=1)
        np.fill_diagonal(products, 1)
        return products, self.pmf * popular @ votes, self.pmf @ popular**2


def lattice(sizes):
    return 2.0 * np.indices(np.add(sizes, 1)).reshape(len(sizes), -1).T - sizes


def coupled(coupling, sizes, field=0.0):
    margins = lattice(sizes)
    yes, x = (margins + sizes) / 2, margins / np.sqrt(sizes)
    counts = gammaln(np.add(sizes, 1)) - gammaln(yes + 1) - gammaln(sizes - yes + 1)
    levels = (counts + x @ np.asarray(coupling, float) * x / 2 + margins * field).sum(axis=1)
    total = logsumexp(levels)
    return Table(margins, levels - total, total)


def mixed(betas, sizes, fields, chances):
    parts = [
        coupled(np.diag(beta), sizes, np.array(field)).log_pmf
        for beta, field in zip(betas, fields, strict=True)
    ]
    return Table(lattice(sizes), logsumexp(parts, axis=0, b=np.c_[chances]), np.nan)


def pvalue(table, draws):
    """Return the chi-square p-value of joint draws, with the rare outcomes pooled."""
    sizes = table.margins.max(axis=0).astype(int)
    cells = np.ravel_multi_index(tuple(((draws.astype(int) + sizes) // 2).T), sizes + 1)
    counts, expected = np.bincount(cells, minlength=table.pmf.size), table.pmf * len(draws)
    rare = expected < 5
    if rare.any():
        counts, expected = (np.append(a[~rare], a[rare].sum()) for a in (counts, expected))
    return stats.chisquare(counts, expected).pvalue
