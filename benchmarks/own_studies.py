"""Studies with a user's estimator, of subsets by maximum likelihood, and of many small cells."""

from functools import partial

import numpy as np

import cwfast as cw

from . import rivals
from .races import Entry, race
from .release import run_in_release

target = partial(race, "targets")
BLOCK = 2**16  # margins that the rival holds at a time


def gaussian(margins, population):
    return 1 - population * margins.shape[1] / np.einsum("ij,ij->i", margins, margins)


def rival_study(urn, beta, population, ballots, replicates):
    lattice, sums = rivals.Lattice(population), np.zeros(4)
    window = rivals.likely(pmf := lattice.pmf(beta))
    sampler = urn(pmf[window], random_state=np.random.default_rng(1))
    margins = lattice.signed_margins[window].astype(float)
    for _ in range(replicates * ballots // BLOCK):
        errors = gaussian(margins.take(sampler.rvs((BLOCK // ballots, ballots))), population) - beta
        squares = errors * errors
        sums += errors.sum(), squares.sum(), squares @ errors, squares @ squares
    return sums


@target("study of {:g} replicates with a NumPy estimator", {10**4: None, 10**6: 2.5}, rivals.URNS)
def _(replicates):
    def ours():
        method = lambda batch: gaussian(batch.margins, 1000)  # noqa: E731
        return cw.study(0.5, 1000, 100, methods=method, replicates=replicates, workers=1).to_frame()

    done = replicates * 100 // BLOCK * (BLOCK // 100)
    return Entry(ours, replicates), *(
        Entry(partial(rival_study, urn, 0.5, 1000, 100, replicates), done)
        for urn in rivals.URNS.values()
    )


SURVEYS = [
    (0.5, 1000, 100, 100),
    (1.5, 10**6, 1000, 100),
    (1.2, 100, 20, 2000),
    (1.0, 10**12, 10**9, 30),
]


def _both(line, ours, theirs):
    """Race a line against the release, each with its own number of ``items``."""
    return (
        Entry(partial(exec, line.format(items=ours), {"cw": cw, "np": np}), ours),
        Entry(partial(run_in_release, line.format(items=theirs)), theirs),
    )


@target(
    "study by mle, β = {:g}, N = {:g}, K = {:g}, n = {}",
    dict.fromkeys(SURVEYS, 30),
    ["cwfast 0.1.0"],
)
def _(beta, n, k, ballots):
    line = f"cw.study({beta}, {n}, {ballots}, observed={k}, methods=['mle'], workers=1"
    return _both(line + ", replicates={items})", 20_000, 2000)


@target("a study's cell of {} replicates", {1: 5, 1000: None}, ["cwfast 0.1.0"])
def _(replicates):
    line = f"cw.study(np.linspace(0, 2, {{items}}), 1000, 16, replicates={replicates}, workers=1)"
    return _both(line, 1000, 200)
