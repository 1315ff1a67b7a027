"""The fit with a random field, on ballots drawn to be like the Senate's and the Swiss cantons'."""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

import cwfast as cw

from .races import Entry, race

target = partial(race, "targets")
BALLOTS = 696
# β, field and spread of the 111th Senate's parties, their seats, and the share who are absent.
PARTIES = (0.92, 0.60, 1.30, 58, 0.03), (0.04, 0.34, 2.20, 41, 0.04)
STEPS = 0.02, 0.05  # the coarsest grids that keep each party's probabilities within 1e-9


def senate():
    """Absent members are left out of N. Absences come in clumps, so N has some 15 values."""
    rng = np.random.default_rng(1)
    beta, field, spread, seats, absent = np.transpose(PARTIES)
    voters = seats - np.minimum(rng.geometric(1 / (1 + seats * absent), (BALLOTS, 2)) - 1, 17)
    margins = cw.RandomField(beta, voters, field, spread).sample_margins(1, rng=rng)[0]
    return margins, voters.astype(np.int64)


def fit_on_a_grid(margins, voters, step):
    """Ballots with one N share a table over the field and the margin."""
    z = np.arange(-6.5, 6.5, step)
    weights = np.exp(-z * z / 2) * step / np.sqrt(2 * np.pi)
    tables = []
    for n in np.unique(voters):
        yes = np.arange(n + 1.0)
        counts = np.bincount((margins[voters == n] + n) // 2, minlength=n + 1)
        s = 2 * yes - n
        tables.append((s, s * s / (2 * n), -gammaln(yes + 1) - gammaln(n - yes + 1), counts))

    def loss(point):
        beta, field, spread = point
        fields, total = field + spread * z, 0.0
        for s, energy, entropy, counts in tables:
            levels = np.outer(fields, s) + (beta * energy + entropy)
            levels -= levels.max(axis=1, keepdims=True)
            terms = np.exp(np.maximum(levels, -700, out=levels), out=levels)
            total -= counts @ np.log((weights / terms.sum(axis=1)) @ terms)
        return total

    pulls = np.arctanh(margins / (voters + 1))
    return minimize(loss, [0.0, pulls.mean(), pulls.std()], method="L-BFGS-B", tol=1e-12).x


@target("fit, random field, the Senate's two parties", {(): 20}, ("NumPy grid",))
def two_parties():
    margins, voters = senate()
    sample = cw.Sample.from_margins(margins, voters)
    return (
        partial(cw.fit, sample, field="random", workers=1),
        lambda: list(map(fit_on_a_grid, margins.T, voters.T, STEPS)),
    )


@target("fit, random field, 26 cantons, per canton", {(): 1}, ("one at a time",))
def cantons():
    rng = np.random.default_rng(1)
    voters = np.rint(np.geomspace(5e3, 4e5, 26) * rng.uniform(0.3, 1.3, (684, 26))).astype(np.int64)
    margins = cw.RandomField(0.0, voters, 0.1, 0.5).sample_margins(1, rng=rng)[0]
    fit = partial(cw.fit, field="random", workers=1)
    each = [cw.Sample.from_margins(*pair) for pair in zip(margins.T, voters.T, strict=True)]
    return (
        Entry(partial(fit, cw.Sample.from_margins(margins, voters)), 26),
        Entry(lambda: list(map(fit, each)), 26),
    )
