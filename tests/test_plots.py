"""Each plot draws the figures that it names, on the Axes that it is given."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import cwfast as cw
from cwfast import plots

MARGINS = np.column_stack(
    [cw.CurieWeiss([0.5, 1.4], 51).sample_margins(80, rng=1), np.full(80, 51)]
)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


@pytest.fixture
def fitted():
    return cw.fit(cw.Sample.from_margins(MARGINS, 51, groups=["a", r"$\oops$", "c"]))


def test_margin_law_is_a_density(ax):
    assert (
        plots.margin_law(cw.CurieWeiss([0.5, 1.5, 1.1], [100, 10**15, 5000], [0, 0, 1e-4]), ax=ax)
        is ax
    )
    for line in ax.lines[::2]:
        assert np.trapezoid(*line.get_data()[::-1]) == pytest.approx(1, abs=1e-3)
    assert ax.lines[1].get_xdata()[ax.lines[1].get_ydata().argmax()] ** 2 == pytest.approx(
        cw.magnetization(1.5) ** 2
    )


def test_fit_shows_every_ballot(ax, fitted):
    plots.fit(fitted, group=r"$\oops$", ax=ax)
    *bars, model = ax.patches
    assert sum(bar.get_height() for bar in bars) == 80
    assert model.get_data().values.sum() == pytest.approx(80, abs=0.1)


def test_forest(ax, fitted):
    assert fitted.plot(ax) is ax
    assert ax.lines[0].get_xdata().tolist() == fitted.beta[:2].tolist()
    assert ax.lines[1].get_ydata().tolist() == [2]


def test_weights(ax, fitted):
    plots.weights(fitted.weights(), ax=ax)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(
        sorted(100 * fitted.weights().share)[::-1]
    )


def test_measured_tails_lie_above_the_rate(ax):
    model = cw.CurieWeiss(1.4, 200)
    y, measured = plots.rates(model, [50], rng=1, ax=ax).lines[1].get_data()
    assert (abs(measured - cw.rates.estimator(y, model) - 0.05) < 0.05).all()


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_convergence_and_qq(ax):
    result = cw.study(1.4, 200, [400, 100], replicates=5000, keep=True, rng=1)
    measured, *_, theory = plots.convergence(result, ax=ax).lines
    assert measured.get_ydata().tolist() == result.to_frame().rmse[::-1].tolist()
    assert theory.get_ydata().tolist() == result.to_frame().theory_sd[::-1].tolist()
    ax.clear()
    x, y = plots.qq(result, rows=[0], ax=ax).lines[0].get_data()
    assert np.median(abs(x - y)) < 0.1
    with pytest.raises(ValueError, match="keep=True"):
        plots.qq(cw.study(1.4, 200, 10))


def test_convergence_along_a_curve_of_cells(ax):
    cells = [
        {"beta": beta, "population": n * n, "observed": n, "ballots": 5 * n}
        for beta, sizes in ((1.5, (20, 10, 40)), (2.0, (15, 30)))
        for n in sizes
    ]
    result = cw.study(cells=cells, methods={"_$x^$": "moment"}, replicates=50, rng=1)
    first, second = plots.convergence(result, "population", ax=ax).containers
    assert labels(ax) == [r"_\$x^\$, β = 1.5", r"_\$x^\$, β = 2"]
    assert first[0].get_xdata().tolist() == [100, 400, 1600]
    assert second[0].get_xdata().tolist() == [225, 900]


def test_no_line_is_dropped(ax):
    result = cw.study(np.linspace(0, 1, 13), 100, [20, 10**6], methods="pair", replicates=20, rng=1)
    plots.convergence(result, ax=ax)
    assert len(set(labels(ax))) == 13
    assert labels(ax)[-1] == "pair, β = 1 (2 of 2 without a value)"


def test_a_power_curve(ax):
    result = cw.study([0.0, 0.4, 0.8], 100, 30, null=0, replicates=300, rng=1)
    (curve,) = plots.power(result, ax=ax).containers
    assert curve[0].get_ydata().tolist() == result.to_frame().rejection.tolist()
    with pytest.raises(ValueError, match="null="):
        plots.power(cw.study(1.4, 200, 10))


def test_rates_accepts_a_single_number_of_ballots(ax):
    plots.rates(cw.CurieWeiss(1.4, 200), 20, rng=1, ax=ax)
    assert labels(ax) == ["rate J", "measured, 20 ballots"]
    with pytest.raises(ValueError, match="ballots must be a whole number"):
        plots.rates(cw.CurieWeiss(1.4, 200), 20.5, ax=ax)


@pytest.mark.parametrize("plot", [plots.convergence, plots.power, plots.qq])
def test_study_plots_accept_a_single_row(plot, ax):
    result = cw.study([0.0, 0.5], 100, 30, null=0, replicates=50, keep=True, rng=1)
    assert plot(result, rows=1, ax=ax).get_title().startswith("β = 0.5,")
    assert len(labels(ax)) == 1
    with pytest.raises(ValueError, match="rows must select at least one row"):
        plot(result, rows=[], ax=ax)


def test_convergence_rejects_a_text_column_as_y(ax):
    with pytest.raises(ValueError, match="y must name a numeric column, and 'method'"):
        plots.convergence(cw.study(0.5, 100, 30, replicates=50), y="method", ax=ax)


LABEL = "_$\\oops$ \\$ <&\x00\x1b\uffff"
RENDERED_LABEL = r"_$\oops$ \$ <&\x00\x1b\uffff"


def count_rendered_labels(ax):
    """Count the occurrences of the label in the figure's SVG, which must be well-formed."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(buffer, format="svg")
    return "".join(ElementTree.fromstring(buffer.getvalue()).itertext()).count(RENDERED_LABEL)


@pytest.mark.parametrize(
    ("plot", "expected_count"),
    [
        (lambda sample, ax: plots.fit(cw.fit(sample), ax=ax), 1),
        (lambda sample, ax: plots.forest(cw.fit(sample), ax=ax), 1),
        (lambda sample, ax: plots.weights(cw.fit(sample).weights(), ax=ax), 1),
        (lambda sample, ax: cw.compare_fields(sample).plot(ax), 1),
        (lambda sample, ax: plots.coupling(cw.fit_coupled(sample), ax=ax), 2),
    ],
    ids=["fit", "forest", "weights", "aic_gaps", "coupling"],
)
def test_group_labels_are_rendered_literally(plot, expected_count, ax):
    plot(cw.Sample.from_margins(MARGINS[:, :2], 51, groups=[LABEL, "b"]), ax)
    assert count_rendered_labels(ax) == expected_count


@pytest.mark.parametrize(
    ("plot", "options", "expected_count"),
    [
        (plots.convergence, {"x": LABEL}, 4),  # axis label, tick, legend, title
        (plots.convergence, {"x": "method", "rows": 0}, 5),  # tick, legend, three in the title
        (plots.power, {"x": LABEL}, 4),
        (plots.qq, {"rows": 0}, 4),
    ],
)
def test_cell_values_are_rendered_literally(plot, options, expected_count, ax):
    cells = [{LABEL: value, "shared": LABEL} for value in (LABEL, 3, None)]
    result = cw.study(
        0.5, 100, 30, null=0, cells=cells, methods={LABEL: "mle"}, replicates=50, keep=True, rng=1
    )
    plot(result, **options, ax=ax)
    assert count_rendered_labels(ax) == expected_count


@pytest.mark.parametrize("options", [{}, {"scaled": True}])
def test_model_labels_are_rendered_literally(options, ax, monkeypatch):
    monkeypatch.setattr(cw.CurieWeiss, "label", f"model {LABEL}")
    plots.margin_law(cw.CurieWeiss(0.5, 100), **options, ax=ax)
    assert count_rendered_labels(ax) == 1
