"""How often the checks flag a group that follows the model: ``python -m benchmarks.false_alarms``.

Arguments select the models by name. Each line is one simulated setting.
"""

import itertools
import sys
from collections import Counter

import numpy as np

import cwfast as cw

POPULATIONS = (3, 10, 101, 10**12)
PATTERNS = ("complete", "absences", "varying N")


def draw_sizes(pattern, population, shape, rng):
    """Return N and K. Both drift over the ballots, which must not look like serial dependence."""
    drift = np.linspace(0, 1, shape[0])[:, np.newaxis]
    sizes = np.full(shape, population)
    if pattern == "varying N":
        sizes = sizes * (1 + np.rint(3 * drift).astype(int))
    if pattern == "absences":
        return sizes, rng.binomial(np.minimum(sizes, 30), 0.95 - 0.5 * drift)
    return sizes, sizes


def check_independent_groups(setting, group_count, rng, **options):
    beta, population, ballot_count, pattern = setting
    sizes, observed = draw_sizes(pattern, population, (ballot_count, group_count), rng)
    field = 0.3 / (population if beta > 1 else population**0.5) * ("field" in options)
    spread = 0.4 * (options.get("field") == "random")
    model = cw.RandomField(beta, sizes, field, spread, observed=observed.clip(1))
    margins = model.sample_margins(1, rng=rng)[0] * (observed > 0)
    return cw.fit(cw.Sample.from_margins(margins, sizes, observed=observed), **options).check()


def check_clustered_groups(setting, group_count, rng):
    return check_independent_groups(setting, group_count, rng, cluster=np.arange(setting[2]) // 4)


def check_coupled_groups(setting, group_count, rng):
    beta, population, ballot_count, pattern = setting
    sizes, observed = draw_sizes(pattern, population, (ballot_count, group_count), rng)
    field = rng.choice(["zero", "constant"])
    coupling = (beta - 0.2) * np.eye(group_count) + 0.2
    margins = np.empty(sizes.shape, np.int64)
    for size in np.unique(sizes):
        rows = sizes[:, 0] == size
        model = cw.CoupledGroups(coupling, size, 0.3 / size * (field == "constant"))
        margins[rows] = model.sample_margins(rows.sum(), rng=rng)
    if pattern == "absences":
        yes = (sizes + margins) // 2
        if population < 10**9:  # NumPy's limit
            margins = 2 * rng.hypergeometric(yes, sizes - yes, observed) - observed
        else:
            margins = 2 * rng.binomial(observed, yes / sizes) - observed
    fit = cw.fit_coupled(cw.Sample.from_margins(margins, sizes, observed=observed), field=field)
    return fit.check() if fit.converged else None


def bind_options(**options):
    return lambda *arguments: check_independent_groups(*arguments, **options)


BETAS, FEW_BETAS = (-2.0, 0.5, 1.0, 1.5, 4.0), (-2.0, 0.5, 1.0, 1.5)
FEW_POPULATIONS = (3, 101, 10**12)
# The check, the values of β, N and the ballots, the groups in a sample, and the samples.
MODELS = {
    "plain": (bind_options(), BETAS, POPULATIONS, (2, 16, 60, 300), 500, 1),
    "long": (bind_options(), FEW_BETAS, FEW_POPULATIONS, (3000,), 50, 1),
    "council": (bind_options(), FEW_BETAS, FEW_POPULATIONS, (60,), 3, 40),
    "pair": (bind_options(method="pair"), BETAS, FEW_POPULATIONS, (16, 300), 500, 1),
    "moment": (bind_options(method="moment"), BETAS, FEW_POPULATIONS, (16, 100), 200, 1),
    "clusters": (check_clustered_groups, BETAS, FEW_POPULATIONS, (16, 200), 200, 1),
    "constant": (bind_options(field="constant"), BETAS, FEW_POPULATIONS, (5, 16, 200), 150, 1),
    "random": (bind_options(field="random"), (0.0, 1.3), FEW_POPULATIONS, (16, 100), 12, 1),
    "coupled": (check_coupled_groups, (-1.0, 0.5, 1.3), (3, 101, 10**11), (16, 200), 2, 15),
}


def main():
    for name in sys.argv[1:] or MODELS:
        rng = np.random.default_rng(1)
        check, *axes, group_count, sample_count = MODELS[name]
        for setting in itertools.product(*axes, PATTERNS[:1] if name == "pair" else PATTERNS):
            tables = [check(setting, group_count, rng) for _ in range(sample_count)]
            misfits = [text for table in tables if table is not None for text in table.misfit]
            reasons = Counter(reason for text in misfits if text for reason in text.split(", "))
            flagged = sum(map(bool, misfits))
            print(name, *setting, flagged, len(misfits), dict(reasons), sep="\t", flush=True)


if __name__ == "__main__":
    main()
