"""The checks of shape and serial dependence: their figures, their size and their power."""

import numpy as np
import pytest
from scipy import special, stats

import cwfast as cw
from cwfast.estimation import fit_scores
from cwfast.estimation.joint import joint_scores

pytestmark = pytest.mark.bounds

SHAPE, SERIAL = "another shape", "consecutive ones"
ALL_CLEAR = "no sign that the model is wrong"


def fit_margins(margins, population, observed=None, **options):
    return cw.fit(cw.Sample.from_margins(margins, population, observed=observed), **options)


def get_summary(fit):
    return " ".join(fit.summary().split())


def compute_pmf(beta, population, field, observed):
    """Return the probability of each number of yes votes among ``observed``, by direct sums."""
    yes = np.arange(population + 1)
    margins = 2.0 * yes - population
    log_weights = beta * margins**2 / (2 * population) + field * margins
    pmf = special.softmax(log_weights + np.log(special.comb(population, yes)))
    return stats.hypergeom.pmf(np.arange(observed + 1)[:, None], population, yes, observed) @ pmf


def compute_figures(margins, observed, pmfs, is_signed):
    """Return χ² and both autocorrelations, from each ballot's overlap with the eight cells."""
    edges, overlaps = np.linspace(0, 1, 9), []
    for margin, count in zip(margins, observed, strict=True):
        values = 2 * np.arange(count + 1) - count
        values, value = (values, margin) if is_signed else (abs(values), abs(margin))
        low, high = pmfs[count][values < value].sum(), pmfs[count][values <= value].sum()
        overlaps.append(np.diff(edges.clip(low, high)) / (high - low))
    overlaps = np.array(overlaps)
    second = overlaps @ [1, 1, 0, 0, 0, 0, 1, 1] if is_signed else np.sign(margins)
    series = [scores - scores.mean() for scores in (overlaps @ np.arange(8), second)]
    return stats.chisquare(overlaps.sum(axis=0))[0], [x[1:] @ x[:-1] / (x @ x) for x in series]


def assert_figures(row, expected):
    assert row.shape_chi2 == pytest.approx(expected[0], rel=1e-6)
    assert min(abs(row.autocorrelation - np.array(expected[1]))) < 1e-8


@pytest.mark.parametrize("field", ["zero", "constant"])
@pytest.mark.parametrize("path", ["sorted", "absences", "kernel", "kernel with gaps"])
def test_figures_match_direct_sums(path, field, monkeypatch):
    rng, population = np.random.default_rng(1), 90
    observed = np.full((700, 2), 80)
    if path == "absences":
        observed -= rng.integers(3, size=observed.shape)
    model = cw.CurieWeiss([0.6, 1.1], population, 0.01 * (field != "zero"), observed=observed)
    margins = model.sample_margins(1, rng=rng)[0]
    if path in ("absences", "kernel with gaps"):
        observed[rng.random(observed.shape) < 0.1] = observed[:300, 1] = 0
    if path.startswith("kernel"):
        monkeypatch.setattr(fit_scores, "_MIN_TABLE_SIZE", 0)
        monkeypatch.setattr(fit_scores, "_test_sorted_ballots", None)
    sizes = observed if observed.min() < 80 else 80
    fit = fit_margins(margins * (observed > 0), population, sizes, field=field)
    for group, row in fit.check().iterrows():
        is_used = observed[:, group] > 0
        counts = observed[is_used, group]
        pmfs = {k: compute_pmf(fit.beta[group], population, fit.field[group], k) for k in {*counts}}
        assert_figures(row, compute_figures(margins[is_used, group], counts, pmfs, field != "zero"))


@pytest.mark.parametrize("field", ["zero", "constant"])
def test_coupled_figures_match_the_joint_lattice(field):
    sizes = np.array([20, 31])
    model = cw.CoupledGroups([[0.8, 0.4], [0.4, 0.6]], sizes, 0.03 * (field != "zero"))
    margins = model.sample_margins(300, rng=2).astype(int)
    fit = cw.fit_coupled(cw.Sample.from_margins(margins, sizes), field=field)
    yes = np.stack(np.meshgrid(*map(np.arange, sizes + 1), indexing="ij"), axis=-1)
    scaled = (2 * yes - sizes) / np.sqrt(sizes)
    log_weights = np.einsum("abi,ij,abj->ab", scaled, fit.coupling, scaled) / 2
    log_weights += (2 * yes - sizes) @ fit.field + np.log(special.comb(sizes, yes)).sum(axis=-1)
    for group, row in fit.check().iterrows():
        pmfs = {sizes[group]: special.softmax(log_weights).sum(axis=1 - group)}
        counts = [sizes[group]] * 300
        assert_figures(row, compute_figures(margins[:, group], counts, pmfs, field != "zero"))


def test_rounding_beta_among_many_groups_hardly_changes_chi2():
    margins = cw.CurieWeiss(np.linspace(0.2, 1.4, 3000), [31, 40] * 1500).sample_margins(60, rng=3)
    together = fit_margins(margins, [31, 40] * 1500).check().shape_chi2[::30]
    apart = fit_margins(margins[:, ::30], 31).check().shape_chi2
    # A shift d of 1/32 standard errors moves √χ² by about d, which is 0.17 in a χ² of 7.
    assert np.abs(together.to_numpy() - apart).mean() < 0.17


@pytest.mark.parametrize(
    ("beta", "population", "field"),
    [
        (-2, 10, "zero"),
        (1, 101, "zero"),
        (4, 30, "zero"),
        (1.5, 10**14, "zero"),
        (1, 9, "constant"),
    ],
)
def test_false_alarms_are_at_most_2_percent_where_n_drifts(beta, population, field):
    sizes = np.repeat([1, 2, 4], 20)[:, np.newaxis] * np.full(2100, population)
    margins = cw.CurieWeiss(beta, sizes).sample_margins(1, rng=4)[0]
    assert (fit_margins(margins, sizes, field=field).check().misfit != "").mean() <= 0.02


def test_biased_groups_that_grow_together_are_not_called_dependent():
    sizes = np.repeat([11, 161], 200)[:, np.newaxis] * np.ones(3, int)
    margins = cw.CurieWeiss(2.5, sizes, 0.015).sample_margins(1, rng=14)[0]
    assert stats.pearsonr(*(margins / sizes).T[:2]).pvalue < 1e-3
    check = fit_margins(margins, sizes, field="constant").check()
    assert not check.misfit.str.contains("another group").any()


def test_a_flat_likelihood_is_not_called_over_dispersed():
    observed = np.array([28, 26, 21, 16, 14])[:, np.newaxis] * np.ones(200, int)
    margins = cw.CurieWeiss(0.5, 101, 0.03, observed=observed).sample_margins(1, rng=15)[0]
    assert (
        fit_margins(margins, 101, observed, field="constant").check().misfit != ""
    ).mean() <= 0.02


def draw_without_close_ballots(population, rng):
    """Return margins of independent voters, less those within half a standard deviation of 0."""
    margins = cw.CurieWeiss(0.0, population).sample_margins(1, rng=rng)[0]
    return np.where(abs(margins) < 0.5 * np.sqrt(population), np.nan, margins)


@pytest.mark.parametrize(
    ("population", "options"),
    [
        (200, {}),
        (200, {"method": "moment"}),
        (200, {"field": "constant"}),
        (200, {"field": "random"}),
        (10**15, {}),
        (10**15, {"field": "constant"}),
    ],
)
def test_missing_close_ballots_are_a_misfit(population, options):
    sizes = population - np.arange(600) % 3 * (population // 10)
    fit = fit_margins(draw_without_close_ballots(sizes, 5), sizes, **options)
    assert SHAPE in fit.check().misfit[0]
    assert SHAPE in get_summary(fit)
    assert ALL_CLEAR not in get_summary(fit)


@pytest.mark.parametrize("options", [{}, {"method": "pair"}, {"field": "constant"}])
@pytest.mark.parametrize("key", [np.abs, np.sign])
def test_order_alone_decides_serial_dependence(key, options):
    margins = cw.CurieWeiss(1.4, 101).sample_margins(200, rng=6)
    assert ALL_CLEAR in get_summary(fit_margins(margins, 101, **options))
    blocks = margins.reshape(-1, 20)
    ordered = np.take_along_axis(blocks, key(blocks).argsort(kind="stable"), 1).ravel()
    fit = fit_margins(ordered, 101, **options)
    assert fit.check().misfit[0] == "consecutive ones depend on each other"
    assert "cluster=" in get_summary(fit)


def test_coupled_fit_has_both_checks(monkeypatch):
    margins = cw.CoupledGroups([[0.3, 0.2], [0.2, 0.3]], 10**9).sample_margins(600, rng=7)

    def fit_jointly(rows):
        return cw.fit_coupled(cw.Sample.from_margins(rows, 10**9))

    assert ALL_CLEAR in get_summary(fit_jointly(margins))
    assert SERIAL in get_summary(fit_jointly(margins[margins[:, 0].argsort()]))
    misfit = fit_jointly(margins[abs(margins[:, 0]) > 20_000]).check().misfit
    assert misfit.str.contains(SHAPE).tolist() == [True, False]
    monkeypatch.setattr(joint_scores, "_MAX_MODEL_TERMS", 1)
    assert fit_jointly(margins).check().untested.str.contains("shape").all()
    assert ALL_CLEAR not in get_summary(fit_jointly(margins))


def test_coupled_check_is_calibrated_where_the_field_has_many_nodes():
    margins = cw.CoupledGroups([[0.5, 0.5], [0.5, 0.5]], 10**10).sample_margins(400, rng=8)
    check = cw.fit_coupled(cw.Sample.from_margins(margins, 10**10)).check()
    assert (check.shape_chi2 < stats.chi2.isf(0.001, 7)).all()


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_repeats_within_clusters_change_neither_check(is_interleaved):
    margins = cw.CurieWeiss(np.full(40, 0.8), 501).sample_margins(80, rng=9)
    clusters = np.tile(np.arange(80), 5) if is_interleaved else np.arange(80).repeat(5)
    expected = fit_margins(margins, 501).check()
    clustered = fit_margins(margins[clusters], 501, cluster=clusters).check()
    np.testing.assert_allclose(clustered.shape_chi2, expected.shape_chi2 * 79 / 80, rtol=1e-6)
    assert not clustered.misfit.str.contains(f"{SHAPE}|{SERIAL}").any()
    assert fit_margins(margins[clusters], 501).check().misfit.str.contains(SHAPE).mean() > 0.5


def test_dependence_between_clusters_is_found():
    margins = np.sort(cw.CurieWeiss(0.8, 501).sample_margins(200, rng=10))
    assert SERIAL in fit_margins(margins, 501, cluster=np.arange(200) // 4).check().misfit[0]


def test_two_adjacent_rare_ballots_are_no_serial_dependence():
    margins = 15 * np.random.default_rng(11).choice([-1, 1], 500)
    margins[[70, 71]] = 13
    assert fit_margins(margins, 15).check().misfit[0] == ""


def test_identical_groups_are_dependent_wherever_they_stand():
    margins = cw.CurieWeiss(np.full(700, 0.5), 101).sample_margins(40, rng=12)
    margins[:, 620:] = margins[:, [620]]
    is_dependent = fit_margins(margins, 101).check().misfit.str.contains("another group")
    assert is_dependent[620:].all()
    assert is_dependent[:620].mean() <= 0.02


def test_what_was_not_tested_is_marked():
    margins = cw.CurieWeiss(np.full(2001, 0.5), 101).sample_margins(120, rng=13)
    many = fit_margins(margins, 101)
    assert many.check().untested.str.contains("other groups not tested").all()
    assert "Only the first 500 groups were compared" in get_summary(many)
    assert (fit_margins(margins[:, :3], 101).check().untested == "").all()
    assert fit_margins(margins[:12, 0], 101).check().untested[0] == "too few ballots"
    assert fit_margins([7, -7, -7] * 9, 7).check().untested[0] == "ballots too much alike"


@pytest.mark.parametrize("field", ["zero", "constant", "random"])
def test_a_group_with_absences_is_not_called_unanimous(field):
    margins = np.array([[6, 12], [-7, -12], [5, 12], [-6, 12]])
    sample = cw.Sample.from_margins(margins, 12, observed=abs(margins), groups=["half", "full"])
    fit = cw.fit(sample, field=field)
    assert fit.note[0].startswith("those who voted agreed on every ballot")
    assert fit.note[1].startswith("unanimous on every ballot")
    assert "Unseen votes: 24; 50% of those of half. Those who voted" in get_summary(fit)
    assert "50% of those of half" in get_summary(
        cw.fit_coupled(
            cw.Sample.from_margins(
                np.tile(margins, (2, 1)),
                12,
                observed=np.tile(abs(margins), (2, 1)),
                groups=sample.groups,
            )
        )
    )
