"""The fit with a random field, the choice between fields, and both from the command line."""

import io

import numpy as np
import pandas as pd
import pytest
import spread_oracle
from numpy.testing import assert_allclose
from scipy import optimize, stats

import cwfast as cw
from cwfast._support import progress
from cwfast.cli import main

pytestmark = pytest.mark.bounds

NAMES = "beta", "field", "spread"


def draw(beta, n, field, spread, ballots, rng=1, observed=None):
    law = cw.RandomField(beta, n, field, spread, observed=observed)
    return cw.Sample.from_margins(law.sample_margins(ballots, rng=rng), n, observed=observed)


@pytest.fixture(scope="module")
def chamber():
    """Small, with absences and an N that varies."""
    n = np.tile([11, 12, 12], 100)
    seen = n - np.tile([0, 0, 2], 100)
    margins = cw.RandomField(0.9, n, 0.3, 1.0, observed=seen).sample_margins(1, rng=3)[0]
    return cw.fit(cw.Sample.from_margins(margins, n, observed=seen), field="random")


def test_the_estimate_and_its_information(chamber):
    point = np.array([getattr(chamber, name) for name in NAMES])
    steps = 1e-3 * np.eye(3)

    def at(change):
        return spread_oracle.log_likelihood(point + change, chamber.sample)

    assert chamber.log_likelihood == pytest.approx(at(0), abs=1e-8)
    assert_allclose([(at(a / 50) - at(-a / 50)) / 4e-5 for a in steps], 0, atol=1e-5)
    hessian = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for a in steps] for b in steps]
    assert_allclose(chamber.model_covariance, np.linalg.inv(hessian) * -4e-6, rtol=2e-3)
    assert chamber.aic == 6 - 2 * chamber.log_likelihood


@pytest.mark.parametrize("index", range(3), ids=NAMES)
def test_an_interval_ends_where_the_profile_falls_to_the_cut(chamber, index):
    others = np.delete([getattr(chamber, name) for name in NAMES], index)
    for end in chamber.conf_int(kind="likelihood", parameter=NAMES[index]):
        best = optimize.minimize(
            lambda x, end=end: (
                -spread_oracle.log_likelihood(np.insert(x, index, end), chamber.sample)
            ),
            others,
            tol=1e-3,
        )
        assert 2 * (chamber.log_likelihood + best.fun) == pytest.approx(
            stats.chi2.isf(0.05, 1), 1e-4
        )
        found = chamber.test(**{NAMES[index]: end}, kind="likelihood")
        assert found.pvalue == pytest.approx(0.05, rel=1e-5)


def test_the_model_its_check_and_its_weights(chamber):
    model = chamber.model(population=101)
    assert model == cw.RandomField(chamber.beta, 101, chamber.field, chamber.spread)
    weights = chamber.weights(population=101)
    assert weights.weight == pytest.approx(model.abs_moment(1))  # that of a lone group
    assert weights.low < weights.weight - weights.stderr < weights.weight < weights.high
    assert "no sign that the model is wrong" in chamber.summary()


@pytest.mark.parametrize("n", [10**6, 10**12])
def test_a_large_group_has_the_estimate_of_the_large_n_form(n):
    sample = draw(0.5, n, 0.1, 0.5, 200)
    x = sample.margins / n

    def loss(beta):
        return (
            x.size * np.log((np.arctanh(x) - beta * x).std()) - np.log(1 / (1 - x * x) - beta).sum()
        )

    beta = optimize.minimize_scalar(loss, bounds=(-5, 1), options={"xatol": 1e-9}).x
    fields, fit = np.arctanh(x) - beta * x, cw.fit(sample, field="random")
    assert_allclose(
        [fit.beta, fit.field, fit.spread], [beta, fields.mean(), fields.std()], atol=1e-4
    )
    assert fit.conf_int()[0] < 0.5 < fit.conf_int()[1]


@pytest.mark.parametrize(
    "truth",
    [(1.5, 10**12, 0, 0), (1.0, 4 * 10**9, 0, 1), (0.5, 10**12, 0.1, 0), (0.95, 10**11, 0, 2e-6)],
)
def test_vast_groups_at_a_wall_and_on_a_level_ridge(truth):
    sample = draw(*truth, 30)
    fit = cw.fit(sample, field="random")
    low, high = fit.conf_int(0.99)
    assert low < truth[0] < high < 2
    assert fit.log_likelihood > cw.fit(sample, field="constant").log_likelihood - 1e-6


def test_a_ridge_leaves_beta_unbounded_and_the_summary_says_why():
    fit = cw.fit(draw([0.5] * 4, 1001, 0.0, 0.05, 100), field="random")
    low, high = fit.conf_int()
    assert (low == -np.inf).all()
    assert ((high > 0.9) & (high < 1)).all()
    assert (fit.stderr > 0.2).all()
    assert (fit.conf_int(parameter="spread")[0] == 0).all()
    assert "cannot tell β from the spread" in fit.summary()
    assert_allclose(fit.model().std(), fit.sample.margins.std(axis=0), rtol=0.01)


@pytest.mark.parametrize(
    ("margins", "reason"),
    [
        ([9, 9], "unanimous on every ballot"),
        ([9, -9], "unanimous on every ballot"),
        ([3], "one ballot cannot tell β from the field"),
        *(
            (margins, "the likelihood keeps rising as β falls")
            for margins in ([1, -1, 1], [3, 3], [9, 7, 9])
        ),
        ([3, 7], None),  # a finite estimate
    ],
)
def test_ballots_that_say_little(margins, reason):
    sample = cw.Sample.from_margins(margins, 9)
    fit = cw.fit(sample, field="random")
    assert fit.log_likelihood > cw.fit(sample, field="constant").log_likelihood - 1e-8
    assert fit.conf_int(kind="likelihood")[0] == -np.inf
    assert np.isnan(fit.beta) == (abs(sample.margins) == 9).all()
    assert np.isfinite(fit.beta) == (reason is None) == (fit.note == "")
    if reason is not None:
        assert reason in fit.note
        assert reason in " ".join(fit.summary().split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "truth", [(0.5, 1001, 0.05), (0.9, 59, 1.3), (0.5, 1001, 0), (1.5, 101, 0)]
)
def test_coverage(truth):
    beta, n, spread = truth
    result = cw.study(
        beta, n, 100, replicates=500, methods=["random"], rng=1,
        truth=lambda cell: cw.RandomField(cell.beta, cell.population, spread=spread),
    )  # fmt: skip
    assert result.to_frame().coverage.item() >= 0.93


def test_a_study_can_draw_from_it_and_fit_it():
    result = cw.study(
        0.9, 21, 200, replicates=20, methods=["mle", "random"], rng=1,
        truth=lambda cell: cw.RandomField(cell.beta, cell.population, spread=0.8),
    )  # fmt: skip
    plain, random = result.to_frame().coverage
    assert plain == 0
    assert random >= 0.8


def test_only_a_random_field_has_a_spread(chamber):
    plain = cw.fit(chamber.sample)
    assert plain.spread == plain.spread_stderr == 0
    with pytest.raises(ValueError, match="field='random'"):
        plain.conf_int(parameter="spread")
    with pytest.raises(ValueError, match="spread must not be negative"):
        chamber.test(spread=-1)


@pytest.mark.parametrize("is_watched", [False, True])
def test_progress_shows_only_to_someone_who_watches(monkeypatch, capsys, is_watched):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "is_watched", lambda: is_watched)
    sample = draw([0.5, 0.9], 11, 0.0, 1.0, 2500)
    together = cw.fit(sample, field="random")
    assert ("Fit" in capsys.readouterr().err) == is_watched
    alone = cw.fit(cw.Sample.from_margins(sample.margins[:, 1], 11), field="random")
    assert together.beta[1] == alone.beta


def test_each_kind_of_field_wins_on_its_own_ballots():
    margins = draw(0.8, 31, [0.0, 0.1, 0.1], [0.0, 0.0, 0.5], 200).margins
    sample = cw.Sample.from_margins(np.vstack([margins, margins * [-1, 1, 1]]), 31)
    comparison = cw.compare_fields(sample)
    assert comparison.best.tolist() == ["zero", "constant", "random"]
    frame = comparison.to_frame()
    assert frame.model[frame.best].tolist() == frame.model[frame.aic_gap == 0].tolist()
    assert_allclose(frame.aic[frame.model == "constant"], cw.fit(sample, field="constant").aic)


def test_a_summary_that_finds_over_dispersion_names_the_comparison():
    fits = cw.compare_fields(draw(0.0, 101, 0.0, 1.0, 200)).fits
    names_it = ["--field compare" in " ".join(fit.summary().split()) for fit in fits.values()]
    assert names_it == [True, True, False]


def test_advice_and_counts_in_a_summary():
    one = cw.fit(cw.Sample.from_margins([3], 9))
    assert "kind='likelihood'" in one.summary()
    assert "kind='likelihood'" not in one.summary(kind="likelihood")
    late = cw.fit(cw.Sample.from_counts([6, 7, 0, 0, 1], [3, 2, 0, 0, 0], population="voters"))
    assert "fewer than two votes of a group (1)" in late.summary()


@pytest.fixture
def command(tmp_path, capsys):
    margins = cw.CoupledGroups([[0.5, 0.4], [0.4, 0.5]], 20).sample_margins(150, rng=1)
    rows = [
        (i, g, 10 + s // 2, 10 - s // 2)
        for i, row in enumerate(margins)
        for g, s in zip("ab", row, strict=True)
    ]
    path = tmp_path / "counts.csv"
    pd.DataFrame(rows, columns=["ballot", "group", "yes", "no"]).to_csv(path, index=False)

    def run(options, status=0):
        assert main(["fit", str(path), "--population", "20", *options.split()]) == status
        found = capsys.readouterr()
        return pd.read_csv(io.StringIO(found.out)) if "csv" in options else found.out + found.err

    return run, cw.Sample.from_margins(margins, 20)


def test_fields_from_the_command_line(command):
    run, sample = command
    comparison = cw.compare_fields(sample)
    assert_allclose(run("--field compare --format csv").aic, comparison.to_frame().aic)
    assert_allclose(run("--field random --format csv").spread, comparison.fits["random"].spread)
    assert "does best for" in run("--field compare")
    assert "--method" in run("--field compare --method moment", 1)


def test_coupled_groups_from_the_command_line(command):
    run, sample = command
    for options, settings in {
        "": {},
        "--field constant --factors 1": {"field": "constant", "factors": 1},
    }.items():
        expected = cw.fit_coupled(sample, **settings).to_frame().estimate
        assert_allclose(run(f"--coupled {options} --format csv").estimate, expected)
    assert "--factors needs --coupled" in run("--factors 1", 1)
    assert "zero or constant" in run("--coupled --field random", 1)


@pytest.mark.parametrize("field", ["zero", "constant", "random"])
def test_plots_are_readable_at_a_million_voters(field):
    figure = pytest.importorskip("matplotlib.figure")
    for sample in (draw(1.5, 10**6, 0.0, 0.0, 200), draw(0.0, 10**6, 0.1, 0.5, 200)):
        ax = cw.fit(sample, field=field).plot(figure.Figure().subplots())
        heights = np.array([bar.get_height() for bar in ax.containers[0]])
        assert heights.sum() == 200
        assert (heights > 0).mean() > 0.4
        assert heights.max() > 0.4 * ax.get_ylim()[1]


def test_the_plot_of_a_comparison(chamber):
    figure = pytest.importorskip("matplotlib.figure")
    comparison = cw.compare_fields(chamber.sample)
    ax = comparison.plot(figure.Figure().subplots())
    assert [line.get_xdata()[0] for line in ax.lines] == comparison.to_frame().aic_gap.tolist()


@pytest.mark.parametrize("field", ["zero", "constant", "random"])
@pytest.mark.parametrize("has_lone_voter", [True, False])
def test_rules_are_compared_with_a_caveat_unless_the_model_holds(
    field, has_lone_voter, tmp_path, capsys
):
    sizes = np.array([31, 51, 1][: 2 + has_lone_voter])
    yes = (sizes + cw.RandomField(0.3, sizes, spread=0.8).sample_margins(100, rng=1)) // 2
    rows = [f"{b},{g},{y},{sizes[g] - y},{sizes[g]}" for (b, g), y in np.ndenumerate(yes)]
    (path := tmp_path / "votes.csv").write_text(
        "\n".join(["ballot,group,yes,no,population", *rows])
    )
    assert main(["weights", str(path), "--field", field, "--compare"]) == 0
    output = capsys.readouterr().out
    table = output[output.index("realised_deficit") :].splitlines()[1:5]
    assert np.isfinite([np.array(row.split()[-5:], float) for row in table]).all()
    # Only the random field fits these ballots, and a lone voter's cannot be checked.
    assert ("the best only if the model holds" in output) == (field != "random" or has_lone_voter)
