"""The speed targets of coupled groups, with set-up counted. The rivals sum the lattice."""

from functools import partial, reduce

import numpy as np
from scipy.special import gammaln
from scipy.stats.sampling import DiscreteAliasUrn, DiscreteGuideTable

import cwfast as cw

from .races import race

target = partial(race, "targets")
COUPLINGS = {
    ("weak", 2): [[0.5, 0.2], [0.2, 0.3]],
    ("critical", 2): [[0.6, 0.4], [0.4, 0.6]],
    ("strong", 2): [[1.0, 0.5], [0.5, 0.9]],
    ("weak", 3): [[0.5, 0.2, -0.1], [0.2, 0.3, 0.15], [-0.1, 0.15, 0.4]],
    ("strong", 3): [[1.0, 0.5, -0.1], [0.5, 0.9, 0.15], [-0.1, 0.15, 0.4]],
}


class JointLattice:
    """Every margin of groups of one size. Moments come from the table's own marginals."""

    def __init__(self, population):
        yes = np.arange(population + 1.0)
        self.x = (2 * yes - population) / np.sqrt(population)
        self.log_counts = gammaln(population + 1) - gammaln(yes + 1) - gammaln(population - yes + 1)

    def weights(self, coupling):
        """Return the weights over their largest, and the log of that."""
        terms = np.zeros(())
        for g, row in enumerate(np.array(coupling)):
            pull = reduce(np.add.outer, [link * self.x for link in row[:g]], np.zeros(()))
            grown = np.multiply.outer(pull, self.x)
            grown += self.log_counts + row[g] / 2 * self.x**2
            grown += terms[..., np.newaxis]
            terms = grown
        top = terms.max()
        terms -= top
        return np.exp(terms, out=terms), top

    def powers(self, coupling, order):
        """Return ln Z, and E Π x_i^k_i for every k up to ``order``."""
        sums, top = self.weights(coupling)
        columns = np.vander(self.x, order + 1, increasing=True)
        for _ in coupling:
            sums = np.tensordot(sums, columns, (0, 0))
        return top + np.log(sums.flat[0]), sums / sums.flat[0]

    def fit(self, x):
        """Damped Newton for two groups, from mean-field inversion."""
        exponents, halves = np.array([[2, 0], [1, 1], [0, 2]]), np.array([0.5, 1, 0.5])
        seen = halves * np.prod(x[:, np.newaxis] ** exponents, axis=2).mean(axis=0)

        def at(vector):
            log_z, means = self.powers(vector[[[0, 1], [1, 2]]], 4)
            first = halves * means[*exponents.T]
            second = np.outer(halves, halves) * means[*(exponents[:, None] + exponents).T]
            return vector @ seen - log_z, seen - first, second - np.outer(first, first)

        inverted = np.eye(2) - np.linalg.inv(x.T @ x / len(x))
        vector = inverted[np.triu_indices(2)]
        value, score, information = at(vector)
        while score @ (step := np.linalg.solve(information, score)) * len(x) > 1e-12:
            while (found := at(vector + step))[0] < value - 1e-12:
                step /= 2
            vector, (value, score, information) = vector + step, found
        return vector + step


def our_moments(coupling, population):
    groups = cw.CoupledGroups(coupling, population)
    return groups.log_partition(workers=1), groups.mean(workers=1), groups.cov(workers=1)


@target(
    "ln Z, mean and covariance, {} coupling of {} groups",
    dict.fromkeys(COUPLINGS, 30),
    ["NumPy lattice"],
)
def _(kind, groups):
    coupling, population = COUPLINGS[kind, groups], {2: 1000, 3: 200}[groups]
    return (
        partial(our_moments, coupling, population),
        lambda: JointLattice(population).powers(coupling, 2),
    )


@target(
    "those at N = 1e12, {} coupling of {} groups",
    {case: 1 / 5 for case in COUPLINGS if "critical" not in case},
    ["ours at N = 1e4"],
)
def _(kind, groups):
    return [partial(our_moments, COUPLINGS[kind, groups], n) for n in (10**12, 10**4)]


@target(
    "fit of two groups of 1000, {} coupling",
    dict.fromkeys(["weak", "critical", "strong"], 30),
    ["Newton on the lattice"],
)
def _(kind):
    margins = cw.CoupledGroups(COUPLINGS[kind, 2], 1000).sample_margins(200, rng=1)
    return (
        lambda: cw.fit_coupled(cw.Sample.from_margins(margins, 1000), workers=1),
        lambda: JointLattice(1000).fit(margins / np.sqrt(1000)),
    )


@target(
    "1e7 draws of two groups of 1000, {} coupling",
    dict.fromkeys(["weak", "strong"], 2),
    ["UNU.RAN alias", "UNU.RAN guide"],
)
def _(kind):
    coupling = COUPLINGS[kind, 2]

    def rival(method):
        table = JointLattice(1000).weights(coupling)[0].ravel()
        cells = method(table, random_state=np.random.default_rng(1)).rvs(10**7)
        margins = np.empty((10**7, 2), np.int64)
        np.divmod(cells, 1001, out=(margins[:, 0], margins[:, 1]))
        margins *= 2
        margins -= 1000
        return margins

    return (
        lambda: cw.CoupledGroups(coupling, 1000).sample_margins(10**7, rng=1, workers=1),
        partial(rival, DiscreteAliasUrn),
        partial(rival, DiscreteGuideTable),
    )


@target("weights of 27 groups with one factor", {(): 1 / 100}, ["ours for independent groups"])
def _():
    sizes, beta = np.geomspace(8e7, 5e5, 27).round(), np.linspace(0.2, 0.7, 27)
    return (
        lambda: cw.optimal_weights(cw.CoupledGroups.from_factors(beta, np.full(27, 0.1), sizes)),
        lambda: cw.optimal_weights(cw.CurieWeiss(beta, sizes)),
    )
