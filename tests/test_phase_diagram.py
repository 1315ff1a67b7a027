"""Every method of every model along the spinodal, the coexistence line and the critical window.

Small populations are compared with sums over the whole lattice. Large ones are compared with
mpmath, and must satisfy identities between independent methods. Tolerances are those of
docs/numerics.md and docs/random-field.md. ``CWFAST_SEED_FACTOR=20`` runs 20 times as many seeds.
"""

import os

import joint_oracle
import lattice_oracle
import mpmath as mp
import numpy as np
import oracle
import pytest
import spread_oracle
from phase_diagram import REGIONS, draw_margins, draw_observed, draw_point
from scipy import stats
from scipy.special import logsumexp

import cwfast as cw

pytestmark = pytest.mark.bounds

ARGUMENT_ERROR = 4 * 2.0**-52  # relative: the manual allows four units in the last place
SIGNIFICANCE_LEVEL = 1e-7  # of one test of draws, of which there are hundreds
LOG_TOLERANCE = 1e-10
SEED_FACTOR = int(os.environ.get("CWFAST_SEED_FACTOR", "1"))


def parametrize_regions(seed_count):
    """Give a test its ``region``, and a generator ``rng`` for each of ``seed_count`` seeds."""
    cases = [(region, seed) for region in REGIONS for seed in range(seed_count * SEED_FACTOR)]
    return pytest.mark.parametrize(("region", "seed"), cases)


@pytest.fixture
def rng(region, seed):
    return np.random.default_rng([REGIONS.index(region), seed])


def assert_logs_close(actual, expected, tolerance=LOG_TOLERANCE):
    assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance)


def check_probabilities(model, log_pmf, margins, tolerance):
    """Compare single margins, which take the direct route, and the whole lattice, a table."""
    lattice = np.arange(-model.observed, model.observed + 1.0, 2)
    log_cdf, log_sf = lattice_oracle.compute_log_tails(log_pmf)
    indices = lattice.searchsorted(margins)
    for name, expected in {"pmf": log_pmf, "cdf": log_cdf, "sf": log_sf}.items():
        log_method, method = getattr(model, "log" + name), getattr(model, name)
        assert_logs_close([log_method(s) for s in margins], expected[indices], tolerance)
        np.testing.assert_allclose(log_method(lattice), expected, rtol=tolerance, atol=tolerance)
        is_representable = expected > -600
        np.testing.assert_allclose(
            np.log(method(lattice[is_representable])),
            expected[is_representable],
            rtol=tolerance,
            atol=tolerance,
        )
    for probability in (1e-200, 1e-9, 0.03, 0.41):
        level = np.log(probability)
        assert model.ppf(probability) == lattice[np.argmax(log_cdf >= level)]
        assert model.isf(probability) == lattice[np.argmax(log_sf <= level)]
    assert model.support() == (lattice[0], lattice[-1])


def check_moments(model, log_pmf, tolerance):
    observed, pmf = model.observed, np.exp(log_pmf.astype(np.longdouble))
    margins = np.arange(-observed, observed + 1, 2, dtype=np.longdouble)
    pmf /= pmf.sum()

    def check_mean(actual, terms, absolute_error=0.0):
        """A mean of terms that cancel is compared on the scale of their absolute values."""
        assert abs(actual - pmf @ terms) <= tolerance * (pmf @ abs(terms)) + absolute_error

    for order in (1, 2, 3, 4, 7, 8):
        check_mean(model.moment(order), margins**order)
        check_mean(model.abs_moment(order), abs(margins) ** order)
    assert_logs_close(model.abs_moment(64, log=True), float(np.log(pmf @ margins**64)), tolerance)
    deviations = margins - margins[pmf.argmax()]
    deviations -= pmf @ deviations
    check_mean(model.mean(), margins)
    check_mean(model.var(), deviations**2)
    check_mean(model.std() ** 2, deviations**2)
    check_mean(model.magnitude().mean, abs(margins))
    check_mean(model.entropy(), -log_pmf, 1e-15)
    check_mean(model.expect(lambda s: s % 4 + 1), margins % 4 + 1)
    check_mean(model.expect(np.abs, smooth=True), abs(margins))
    if observed >= 2:
        check_mean(model.correlation(2), (margins**2 - observed) / (observed * (observed - 1)))


def check_draws(draws, log_pmf):
    """Apply a chi-square test, in bins of about 2% of the probability."""
    observed, pmf = len(log_pmf) - 1, np.exp(log_pmf)
    yes_counts = ((np.ravel(draws) + observed) // 2).astype(int)
    assert log_pmf[yes_counts].min() > -35
    bins = np.minimum(50 * (pmf.cumsum() - pmf / 2), 49).astype(int)
    expected = np.bincount(bins, pmf, 50) * yes_counts.size
    counts = np.bincount(bins[yes_counts], minlength=50)
    is_frequent = expected > 10
    statistic = ((counts - expected)[is_frequent] ** 2 / expected[is_frequent]).sum()
    assert stats.chi2.sf(statistic, is_frequent.sum()) > SIGNIFICANCE_LEVEL


def check_against_lattice(model, log_pmf, beta, rng, tolerance):
    margins = draw_margins(beta, model.observed, rng)
    check_probabilities(model, log_pmf, margins, max(tolerance, LOG_TOLERANCE))
    check_moments(model, log_pmf, tolerance)
    for draw_count in (1000, 40_000):  # the sampling table's resolution depends on the count
        check_draws(model.sample_margins(draw_count, rng=rng), log_pmf)
    if model.observed <= 5000:
        check_draws(model.sample_votes(1000, rng=rng).sum(axis=1), log_pmf)


def compute_moment_tolerance(population):
    """Add the effect of `ARGUMENT_ERROR` in β on a moment of order 8, at its largest."""
    return 1e-12 + 8 * ARGUMENT_ERROR * population**0.5


@parametrize_regions(6)
def test_all_votes_against_the_lattice(region, rng):
    beta, population, field = draw_point(region, rng, 300, 60_000)
    model = cw.CurieWeiss(beta, population, field)
    log_pmf = lattice_oracle.compute_log_pmf(beta, population, field)
    tolerance = compute_moment_tolerance(population)
    check_against_lattice(model, log_pmf, beta, rng, tolerance)

    mode = 2 * int(log_pmf.argmax()) - population
    log_partition = oracle.log_weight(beta, population, field, mode) - log_pmf.max()
    assert model.log_partition() == pytest.approx(float(log_partition), rel=1e-14, abs=0)
    pmf, margins = np.exp(log_pmf), np.arange(-population, population + 1.0, 2)
    energies = (margins - mode) * (margins + mode) / (2 * population)
    information = pmf @ (energies - pmf @ energies) ** 2
    assert model.fisher_information() == pytest.approx(information, rel=tolerance, abs=0)

    observed_count = population // 3
    observed_yes = int(rng.integers(observed_count + 1))
    rest = model.given(observed_count, 2 * observed_yes - observed_count)
    unobserved_yes = int(rest.ppf(0.3) + rest.population) // 2
    total_yes = observed_yes + unobserved_yes
    log_joint = log_pmf[total_yes] + mp.log(
        oracle.hypergeometric(
            population,
            2 * total_yes - population,
            observed_count,
            2 * observed_yes - observed_count,
        )
    )
    log_observed = lattice_oracle.thin_log_pmf(log_pmf, observed_count, [observed_yes])[0]
    log_rest = rest.logpmf(2 * unobserved_yes - rest.population)
    assert_logs_close(log_observed + log_rest, float(log_joint))


@parametrize_regions(2)
def test_tails_of_a_million_votes_against_the_lattice(region, rng):
    beta, population, field = draw_point(region, rng, 200_000, 10**6)
    model, margins = cw.CurieWeiss(beta, population, field), draw_margins(beta, population, rng)
    log_pmf = lattice_oracle.compute_log_pmf(beta, population, field)
    for margin in margins:
        end = int(margin + population) // 2 + 1
        assert_logs_close(model.logcdf(margin), logsumexp(log_pmf[:end]))
        assert_logs_close(model.logsf(margin), logsumexp(np.append(log_pmf[end:], -np.inf)))


@parametrize_regions(5)
def test_subsets_against_the_lattice(region, rng):
    beta, population, field = draw_point(region, rng, 300, 3000)
    observed = draw_observed(rng, population)
    model = cw.CurieWeiss(beta, population, field).subset(observed)
    log_pmf = lattice_oracle.compute_log_pmf(beta, population, field, observed)
    check_against_lattice(model, log_pmf, beta, rng, compute_moment_tolerance(population))


@parametrize_regions(2)
def test_information_and_correlations_of_subsets_against_mpmath(region, rng):
    beta, population, field = draw_point(region, rng, 60, 400)
    observed = max(draw_observed(rng, population), 4)
    model = cw.CurieWeiss(beta, population, field).subset(observed)
    information = oracle.fisher_information(beta, population, field, observed)
    assert model.fisher_information() == pytest.approx(float(information), rel=1e-12, abs=0)
    for order in (3, 4):
        correlation = float(oracle.correlation(beta, population, field, order))
        assert model.correlation(order) == pytest.approx(correlation, rel=1e-12, abs=1e-60)


def check_draws_at_quantiles(draws, model, quantiles):
    assert model.logpmf([draws.min(), draws.max()]).min() > -60
    for quantile in quantiles:
        below_count = np.count_nonzero(draws <= quantile)
        pvalue = stats.binomtest(below_count, draws.size, model.cdf(quantile)).pvalue
        assert pvalue > SIGNIFICANCE_LEVEL


def check_tail_identities(model, beta, rng, tolerance):
    """Compare methods that take different routes, at a size at which no lattice can be listed."""
    probabilities = np.array([1e-12, 0.02, 0.3, 0.8])
    quantiles = np.array([model.ppf(probability) for probability in probabilities], float)
    assert (model.cdf(quantiles - 2) <= probabilities * (1 + tolerance)).all()
    assert (model.cdf(quantiles) >= probabilities * (1 - tolerance)).all()
    margins = np.unique([*quantiles, *draw_margins(beta, model.observed, rng)])
    log_pmf, log_cdf, log_sf = model.logpmf(margins), model.logcdf(margins), model.logsf(margins)
    assert np.isfinite([log_pmf, log_cdf]).all()
    assert_logs_close(np.logaddexp(log_cdf, log_sf), 0.0, tolerance)
    assert_logs_close(np.logaddexp(model.logcdf(margins - 2), log_pmf), log_cdf, tolerance)
    assert_logs_close(np.logaddexp(log_sf, log_pmf), model.logsf(margins - 2), tolerance)
    assert (log_cdf[:-1] <= log_cdf[1:] * (1 - tolerance) + tolerance).all()
    assert (log_sf[1:] <= log_sf[:-1] * (1 - tolerance) + tolerance).all()
    check_draws_at_quantiles(model.sample_margins(2000, rng=rng), model, quantiles[1:])


def check_moment_identities(model, tolerance):
    for order in (0, 1, 2, 5):
        expected = model.expect(lambda s, order=order: abs(s) ** order, smooth=True)
        assert model.abs_moment(order) == pytest.approx(expected, rel=tolerance, abs=0)
    median = model.ppf(0.5)
    shift = model.expect(lambda s: s - median, smooth=True)
    variance = model.expect(lambda s: ((s - median) - shift) ** 2, smooth=True)
    assert model.mean() == pytest.approx(median + shift, abs=tolerance * model.abs_moment(1))
    # Two routes may round β differently, which moves a mode by that fraction of its margin.
    variance_tolerance = tolerance + ARGUMENT_ERROR * model.population**0.5
    assert model.var() == pytest.approx(variance, rel=variance_tolerance, abs=0)


@parametrize_regions(12)
@pytest.mark.parametrize("is_subset", [False, True])
def test_identities_of_large_populations(region, rng, is_subset):
    beta, population, field = draw_point(region, rng, 10**5, 10**15)
    observed = draw_observed(rng, population) if is_subset else population
    whole = cw.CurieWeiss(beta, population, field)
    model = whole.subset(observed)
    check_tail_identities(model, beta, rng, LOG_TOLERANCE)
    check_moment_identities(model, LOG_TOLERANCE)
    entropy = model.expect(lambda s: -model.logpmf(s), smooth=True)
    assert model.entropy() == pytest.approx(entropy, rel=LOG_TOLERANCE, abs=1e-15)
    assert 0 <= model.fisher_information() <= whole.fisher_information() * (1 + LOG_TOLERANCE)


@parametrize_regions(10)
def test_log_probabilities_of_large_populations_against_mpmath(region, rng):
    beta, population, field = draw_point(region, rng, 10**6, 10**15)
    model = cw.CurieWeiss(beta, population, field)
    reference = int(model.ppf(0.6))
    log_unit = oracle.log_weight(beta, population, field, reference) - model.logpmf(reference)
    assert model.log_partition() == pytest.approx(float(log_unit), rel=1e-14, abs=0)
    for margin in map(int, draw_margins(beta, population, rng)):
        expected = float(oracle.log_weight(beta, population, field, margin) - log_unit)
        sensitivity = abs(beta * (margin**2 - reference**2) / (2 * population))
        sensitivity += abs(field * (margin - reference))
        allowed_error = LOG_TOLERANCE * max(1, -expected) + ARGUMENT_ERROR * sensitivity
        assert abs(model.logpmf(margin) - expected) <= allowed_error


@parametrize_regions(2)
@pytest.mark.parametrize("rule", ["metropolis", "glauber"])
@pytest.mark.parametrize("track", ["margin", "votes"])
def test_chains_preserve_the_distribution(region, rng, rule, track):
    """Chains start from exact draws, so their last states are independent exact draws too."""
    beta, population, field = draw_point(region, rng, 30, 3000)
    model = cw.CurieWeiss(beta, population, field)
    chain = cw.metropolis(model, 2, chains=1500, rule=rule, track=track, rng=rng)
    check_draws(chain.margins[:, -1], lattice_oracle.compute_log_pmf(beta, population, field))
    if track == "votes":
        np.testing.assert_array_equal(chain.votes.sum(axis=-1), chain.margins)


@parametrize_regions(4)
def test_draws_of_many_groups(region, rng):
    """A few ballots of many groups are drawn without a sampling table."""
    beta, population, field = draw_point(region, rng, 300, 10**15)
    draws = cw.CurieWeiss(np.full(5000, beta), population, field).sample_margins(2, rng=rng)
    model = cw.CurieWeiss(beta, population, field)
    check_draws_at_quantiles(draws, model, model.ppf([0.02, 0.3, 0.6, 0.98]))


def draw_components(region, rng, min_population, max_population):
    """Draw three laws of one N, and their probabilities."""
    population = draw_point(region, rng, min_population, max_population).population
    beta, _, field = np.transpose([draw_point(region, rng, population, population) for _ in "abc"])
    return cw.CurieWeiss(beta, population, field), rng.dirichlet(np.ones(3))


@parametrize_regions(2)
@pytest.mark.parametrize("is_subset", [False, True])
def test_mixtures_against_the_lattice(region, rng, is_subset):
    components, probabilities = draw_components(region, rng, 300, 3000 if is_subset else 30_000)
    population = int(components.population[0])
    observed = draw_observed(rng, population) if is_subset else population
    log_pmfs = [
        lattice_oracle.compute_log_pmf(beta, population, field)
        for beta, field in zip(components.beta, components.field, strict=True)
    ]
    log_pmf = logsumexp(log_pmfs, axis=0, b=probabilities[:, np.newaxis])
    model = cw.Mixture(components, probabilities).subset(observed)
    log_pmf = lattice_oracle.thin_log_pmf(log_pmf, observed)
    tolerance = compute_moment_tolerance(population)
    check_against_lattice(model, log_pmf, components.beta[0], rng, tolerance)


@parametrize_regions(2)
@pytest.mark.parametrize("is_subset", [False, True])
def test_identities_of_large_mixtures(region, rng, is_subset):
    components, probabilities = draw_components(region, rng, 10**5, 10**15)
    model = cw.Mixture(components, probabilities)
    if is_subset:
        model = model.subset(draw_observed(rng, model.population))
    check_tail_identities(model, components.beta[0], rng, LOG_TOLERANCE)
    check_moment_identities(model, LOG_TOLERANCE)


def draw_spread(rng, population):
    """Draw a spread from well inside a mode's response to the field to well beyond it."""
    return population ** rng.uniform(-1.1, -0.4)


@parametrize_regions(1)
@pytest.mark.parametrize("is_subset", [False, True])
def test_random_fields_against_the_lattice(region, rng, is_subset):
    beta, population, field = draw_point(region, rng, 100, 400)
    spread = draw_spread(rng, population)
    observed = draw_observed(rng, population) if is_subset else population
    model = cw.RandomField(beta, population, field, spread).subset(observed)
    log_pmf = spread_oracle.log_pmf(beta, population, field, spread, observed)
    check_against_lattice(model, log_pmf, beta, rng, 1e-9)


@parametrize_regions(1)
@pytest.mark.parametrize("is_subset", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_identities_of_large_random_fields(region, rng, is_subset):
    beta, population, field = draw_point(region, rng, 10**4, 10**12)
    observed = draw_observed(rng, population) if is_subset else population
    model = cw.RandomField(beta, population, field, draw_spread(rng, population)).subset(observed)
    tolerance = 2e-9  # each side of an identity has an error of 1e-9
    check_tail_identities(model, beta, rng, tolerance)
    check_moment_identities(model, tolerance)


def check_joint_distribution(model, table, rng):
    indices = rng.integers(len(table.margins), size=20)
    assert_logs_close(model.logpmf(table.margins[indices]), table.log_pmf[indices])
    assert model.pmf(table.margins[table.log_pmf.argmax()]) == pytest.approx(
        table.pmf.max(), rel=1e-9, abs=0
    )
    scale = np.sqrt(table.cov().diagonal())
    np.testing.assert_allclose(model.mean() / scale, table.mean() / scale, rtol=1e-10, atol=1e-10)
    unit = np.outer(scale, scale)
    np.testing.assert_allclose(model.cov() / unit, table.cov() / unit, rtol=0, atol=1e-10)
    np.testing.assert_allclose(model.std(), scale, rtol=1e-10)
    for order in (1, 4):
        expected = table.pmf @ abs(table.margins) ** order
        np.testing.assert_allclose(model.abs_moment(order), expected, rtol=1e-10)
    draws = model.sample_margins(20_000, rng=rng)
    for index in range(2):
        check_draws(draws[:, index], table.group(index)[1])


@parametrize_regions(2)
def test_mixtures_of_two_groups_against_the_lattice(region, rng):
    first, probabilities = draw_components(region, rng, 30, 150)
    second, _ = draw_components(region, rng, 30, 150)
    beta, population, field = (
        np.column_stack([getattr(first, name), getattr(second, name)])
        for name in ("beta", "population", "field")
    )
    model = cw.Mixture(cw.CurieWeiss(beta, population, field), probabilities)
    table = joint_oracle.mixed(beta, population[0], field, probabilities)
    check_joint_distribution(model, table, rng)
    check_against_lattice(model.group(1), table.group(1)[1], beta[0, 1], rng, 1e-10)


def split_population(point, rng):
    """Return the coupling and the sizes of two groups that together are one Curie-Weiss group."""
    first_size = round(point.population * rng.uniform(0.2, 0.8))
    sizes = np.array([first_size, point.population - first_size])
    shares = np.sqrt(sizes / point.population)
    return point.beta * np.outer(shares, shares), sizes


@parametrize_regions(2)
@pytest.mark.parametrize("is_subset", [False, True])
def test_coupled_groups_against_the_lattice(region, rng, is_subset):
    point = draw_point(region, rng, 60, 200)
    coupling, sizes = split_population(point, rng)
    coupling += np.diag(rng.normal(0, 1 / point.population**0.5, 2))
    model = cw.CoupledGroups(coupling, sizes, point.field)
    table = joint_oracle.coupled(coupling, sizes, point.field)
    assert model.log_partition() == pytest.approx(table.log_partition, rel=1e-10, abs=0)
    if is_subset:
        observed = [draw_observed(rng, size) for size in sizes]
        model, table = model.subset(observed), table.subset(observed)
    check_joint_distribution(model, table, rng)
    check_against_lattice(model.group(0), table.group(0)[1], point.beta, rng, 1e-10)


@parametrize_regions(1)
def test_a_large_coupled_group_is_a_subset_of_their_union(region, rng):
    point = draw_point(region, rng, 10**4, 10**9)
    coupling, sizes = split_population(point, rng)
    model, union = cw.CoupledGroups(coupling, sizes, point.field), cw.CurieWeiss(*point)
    group, subset = model.group(0), union.subset(sizes[0])
    tolerance = LOG_TOLERANCE + 8 * ARGUMENT_ERROR * point.population**0.5
    assert model.log_partition() == pytest.approx(union.log_partition(), rel=1e-10, abs=0)
    assert model.cov().sum() == pytest.approx(union.var(), rel=tolerance, abs=0)
    margins = np.append(draw_margins(point.beta, sizes[0], rng), subset.ppf([0.1, 0.7]))
    for name in ("logpmf", "logcdf", "logsf"):
        assert_logs_close(getattr(group, name)(margins), getattr(subset, name)(margins), tolerance)
    for name, *arguments in (["var"], ["abs_moment", 3], ["entropy"], ["correlation", 2]):
        expected = getattr(subset, name)(*arguments)
        assert getattr(group, name)(*arguments) == pytest.approx(expected, rel=tolerance, abs=1e-15)
    assert abs(group.ppf(0.3) - subset.ppf(0.3)) <= 2
    draws = model.sample_margins(2000, rng=rng).sum(axis=1)
    check_draws_at_quantiles(draws, union, union.ppf([0.02, 0.3, 0.6, 0.98]))
