"""The fit of coupled groups against a published one, a plain likelihood, and its own promises."""

import os
import pickle
from functools import cache
from pathlib import Path

import joint_oracle
import numpy as np
import pytest
from scipy import stats

import cwfast as cw
from cwfast._support import progress
from cwfast.estimation.joint import continuation

pytestmark = pytest.mark.bounds

WEAK, CRITICAL, STRONG = [[0.5, 0.2], [0.2, 0.3]], [[0.6, 0.4], [0.4, 0.6]], [[1, 0.5], [0.5, 0.9]]
NEARLY_APART = [[1.5, 0.02], [0.02, 1.4]]


def ballots_of(model, count, rng=1, **options):
    margins = model.sample_margins(count, rng=rng)
    return cw.Sample.from_margins(margins, model.population, observed=model.observed, **options)


def test_altham_and_hankins_bacon_and_eggs():
    """Journal of Statistical Software 46(12), section 3.4: purchases on four shopping trips."""
    counts = np.array(
        [
            [254, 115, 42, 13, 6],
            [34, 29, 16, 6, 1],
            [8, 8, 3, 3, 1],
            [0, 0, 4, 1, 1],
            [1, 1, 1, 0, 0],
        ]
    ).ravel()
    cells = joint_oracle.lattice([4, 4])
    joint = cw.fit_coupled(
        cw.Sample.from_margins(cells.repeat(counts, axis=0), 4), field="constant"
    )
    # Their coefficients of x(4 - x) are -J_ii/2.
    scale = np.array([[-0.5, 1], [1, -0.5]])
    for found, printed in (
        (joint.coupling * scale, [[-0.5149, 0.3006], [0.3006, -0.3555]]),
        (joint.coupling_model_stderr * abs(scale), [[0.0627, 0.0598], [0.0598, 0.0406]]),
    ):
        np.testing.assert_allclose(found, printed, atol=5e-5)
    np.testing.assert_allclose(joint.field, [-0.525806, -0.223751], atol=1e-6)
    expected, seen = counts.sum() * joint.model().pmf(cells), counts > 0
    assert 2 * counts[seen] @ np.log(counts[seen] / expected[seen]) == pytest.approx(
        18.666, abs=5e-4
    )
    assert (joint.log_likelihood, joint.aic) == pytest.approx((-993.87696, 1997.75392), abs=1e-5)


def plain_log_likelihoods(sample, coupling, field):
    """Return each ballot's log probability, from the lattice."""

    @cache
    def table(voters, seen):
        return joint_oracle.coupled(coupling, np.array(voters), field).subset(np.array(seen))

    rows = zip(
        sample.margins, map(tuple, sample.population), map(tuple, sample.observed), strict=True
    )
    return np.array(
        [table(n, k).log_pmf[(table(n, k).margins == s).all(axis=1)][0] for s, n, k in rows]
    )


def test_absences_and_varying_sizes_against_the_plain_likelihood():
    """Few unseen votes are listed and many are integrated. A group may also miss a ballot."""
    truth, rows = cw.CoupledGroups([[0.9, 0.5], [0.5, 0.4]], [14, 11], [0.1, -0.2]), []
    for rng, (voters, seen) in enumerate(
        [([14, 11], [14, 11]), ([14, 11], [12, 10]), ([20, 9], [8, 3])]
    ):
        model = cw.CoupledGroups(truth.coupling, voters, truth.field, observed=seen)
        rows += [(s, voters, seen) for s in model.sample_margins(40, rng=rng)]
    rows += [([4, 0], [14, 11], [14, 0])] * 3
    margins, voters, seen = np.transpose(rows, (1, 0, 2))
    sample, days = cw.Sample.from_margins(margins, voters, observed=seen), np.arange(123) % 17
    joint = cw.fit_coupled(sample, field="constant")
    top, steps = np.append(joint.coupling[np.triu_indices(2)], joint.field), 1e-4 * np.eye(5)

    def each(v):
        return plain_log_likelihoods(sample, v[[[0, 1], [1, 2]]], v[3:])

    def in_order(coupling, field):
        return np.append(coupling[np.triu_indices(2)], field)

    ups, downs = (np.array([each(top + way * step) for step in steps]) for way in (1, -1))
    scores, value = (ups - downs).T / 2e-4, each(top).sum()
    both = [[each(top + a + b).sum() + each(top - a - b).sum() for a in steps] for b in steps]
    alone = (ups + downs).sum(axis=1)
    covariance = np.linalg.inv((np.add.outer(alone, alone) - both - 2 * value) / 2e-8)
    assert joint.log_likelihood == pytest.approx(value, rel=1e-12)
    assert abs(covariance @ scores.sum(axis=0)).max() < 1e-6
    model_stderr = np.sqrt(covariance.diagonal())
    found = in_order(joint.coupling_model_stderr, joint.field_model_stderr)
    np.testing.assert_allclose(found, model_stderr, rtol=1e-4)
    clustered = cw.fit_coupled(sample, field="constant", cluster=days)
    for result, units in ((joint, scores), (clustered, np.eye(17)[days].T @ scores)):
        sandwich = np.sqrt(((units @ covariance) ** 2).sum(axis=0))
        found = in_order(result.coupling_stderr, result.field_stderr)
        np.testing.assert_allclose(found, np.maximum(model_stderr, sandwich), rtol=1e-4)
    with pytest.raises(ValueError, match="N varied by ballot in group 0, from 14 to 20"):
        joint.model()
    assert joint.model(population={1: 5, 0: 7}).population.tolist() == [7, 5]
    unanimous = [
        joint.model(population=n).group(0).subset(k).pmf([k, -k]).sum()
        for n, k in (([14, 11], 14), ([14, 11], 12), ([20, 9], 8))
    ]
    expected = np.average(unanimous, weights=[43, 40, 40])
    assert joint.check().unanimous_expected[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("coupling", "population", "field", "rng"),
    [
        (WEAK, 10**12, 0.4, 0),
        (CRITICAL, 10**9, 0.0, 0),
        (STRONG, 10**12, 0.0, 0),
        (STRONG, 10**6, 3e-7, 0),  # two wells of unequal weight
        (STRONG, 10**6, 0.1, 8),  # against a wall: inversion gives a metastable well
        (NEARLY_APART, 10**6, 0.0, 5),  # here too
        ([[0.6, 0.3, -0.2], [0.3, 0.4, 0.25], [-0.2, 0.25, 0.9]], 500, 0.0, 0),
    ],
)
def test_the_fitted_moments_are_the_ballots(coupling, population, field, rng):
    truth = cw.CoupledGroups(coupling, population, field)
    sample = ballots_of(truth, 200, rng)
    joint = cw.fit_coupled(sample, field="constant" if field else "zero")
    model, margins = joint.model(), sample.margins.astype(float)
    mean = margins.mean(axis=0) * (field != 0)
    seen = (margins - mean).T @ (margins - mean) / 200
    # Across a narrow well too, where rounding at N = 1e12 leaves 1e-3.
    ratios = np.linalg.eigvals(np.linalg.solve(seen, model.cov()))
    np.testing.assert_allclose(ratios, 1, atol=1e-5 + 3e-15 * population)
    assert (abs(model.mean() - mean) <= 1e-6 * model.std()).all()
    assert joint.log_likelihood == pytest.approx(model.logpmf(margins).sum(), rel=1e-10)
    assert joint.log_likelihood > truth.logpmf(margins).sum()
    assert (abs(joint.coupling - coupling) < 4 * joint.coupling_stderr).all()
    frame = joint.to_frame()
    is_at_wall = (frame.stderr > 3 * frame.model_stderr).any()
    assert is_at_wall == (field == 0.1 or coupling is NEARLY_APART)


@pytest.mark.parametrize(
    ("factors", "strength", "population", "field"),
    [(1, 0.3, 7, 0.1), (1, 0.5, 10**6, 0.0), (2, 0.35, 100, 0.0)],
)
def test_factors_reach_a_maximum(factors, strength, population, field):
    loadings = strength * np.column_stack([np.ones(6), np.cos(np.arange(6))])[:, :factors]
    truth = cw.CoupledGroups.from_factors(np.linspace(0, 0.4, 6), loadings, population, field)
    sample = ballots_of(truth, 3000)
    joint = cw.fit_coupled(sample, factors=factors, field="constant" if field else "zero")
    model, margins = joint.model(), sample.margins.astype(float)
    gaps = (margins.T @ margins / 3000 - model.cov() - np.outer(*[model.mean()] * 2)) / population
    # The scores of the diagonal and of the loadings.
    tolerance = 1e-9 * model.moment(2).max() / population
    np.testing.assert_allclose(gaps.diagonal(), 0, atol=tolerance)
    np.testing.assert_allclose(gaps @ model._factors.loadings, 0, atol=tolerance)
    assert (abs(joint.coupling - truth.coupling) < 4 * joint.coupling_stderr).all()
    assert joint.aic / 2 + joint.log_likelihood == pytest.approx(
        [12, 17][factors - 1] + 6 * bool(field)
    )
    assert joint.test_independence().pvalue < 1e-10
    assert "no sign that the model is wrong" in joint.summary()


def test_a_factor_that_cannot_give_the_links_runs_off():
    """One factor makes the product of a triangle's links positive, and here it is negative."""
    coupling = [[0.3, 0.25, 0.25], [0.25, 0.3, -0.05], [0.25, -0.05, 0.3]]
    joint = cw.fit_coupled(ballots_of(cw.CoupledGroups(coupling, 31), 3000), factors=1)
    assert not joint.converged
    assert "no finite maximum" in joint.summary()


def test_the_check_finds_a_link_that_one_factor_misses():
    loadings = np.column_stack([np.full(6, 0.25), [0.5, -0.5, 0, 0, 0, 0]])
    sample = ballots_of(cw.CoupledGroups.from_factors(0.2, loadings, 101), 3000)
    assert (
        "the factors miss their link with 1" in cw.fit_coupled(sample, factors=1).check().misfit[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize("population", [100, 10**6])
@pytest.mark.parametrize("coupling", [WEAK, CRITICAL, STRONG], ids=["weak", "critical", "strong"])
def test_coverage(coupling, population):
    truth = cw.CoupledGroups(coupling, population)
    ends = np.array([cw.fit_coupled(ballots_of(truth, 200, rng)).conf_int() for rng in range(1000)])
    assert (((ends[:, 0] <= coupling) & (coupling <= ends[:, 1])).mean(axis=0) >= 0.93).all()


@pytest.mark.slow
def test_coverage_next_to_a_well_that_no_ballot_fell_into():
    truth = cw.CoupledGroups(NEARLY_APART, 10**4)
    ends = np.array([cw.fit_coupled(ballots_of(truth, 200, rng)).conf_int() for rng in range(200)])
    covered = (ends[:, 0] <= truth.coupling) & (truth.coupling <= ends[:, 1])
    assert (covered.mean(axis=0) >= 0.93).all()


@pytest.mark.slow
def test_the_errors_of_weights_and_the_size_of_the_test():
    truth = cw.CoupledGroups(CRITICAL, [301, 101])
    found = [cw.fit_coupled(ballots_of(truth, 200, rng)).weights() for rng in range(200)]
    for name, error in (("weight", "stderr"), ("share", "share_stderr")):
        values, errors = (np.array([getattr(w, each) for w in found]) for each in (name, error))
        np.testing.assert_allclose(errors.mean(axis=0), values.std(axis=0), rtol=0.2)
    apart = cw.CoupledGroups(np.diag([0.5, 1.5]), 101)
    tests = [cw.fit_coupled(ballots_of(apart, 200, rng)).test_independence() for rng in range(400)]
    assert stats.kstest([test.statistic for test in tests], stats.chi2(1).cdf).pvalue > 1e-3
    assert np.mean([test.pvalue < 0.05 for test in tests]) < 0.07


def test_the_test_of_independence_is_against_the_separate_fits():
    sample = ballots_of(cw.CoupledGroups(np.diag([0.5, 1.2, 0.1]) + 0.05, [30, 41, 9]), 300)
    joint, apart = cw.fit_coupled(sample), cw.fit(sample)
    deviance = 2 * (joint.log_likelihood - apart.model().logpmf(sample.margins).sum())
    test = joint.test_independence(kind="wald")
    np.testing.assert_allclose(test.beta, apart.beta, rtol=1e-9)
    assert (test.statistic, test.freedom) == (pytest.approx(deviance), 3)
    assert test.pvalue == pytest.approx(stats.chi2.sf(deviance, 3))
    assert test.pvalue <= joint.test_independence().pvalue


def test_the_result_and_its_reports():
    margins = cw.CoupledGroups(WEAK, [51, 21], 0.2).sample_margins(300, rng=1)
    sample = cw.Sample.from_margins(
        np.insert(margins, 1, 1, axis=1), [51, 1, 21], groups=["<a>", "lone", "$b$"]
    )
    joint = cw.fit_coupled(sample)
    assert (joint.groups, joint.left_out, joint.converged) == (("<a>", "$b$"), ("lone",), True)
    assert pickle.loads(pickle.dumps(joint)) == joint != cw.fit_coupled(sample, field="constant")
    frame, (low, high) = joint.to_frame(0.9), joint.conf_int(0.9)
    assert frame.iloc[1][["group", "other", "low"]].tolist() == ["<a>", "$b$", low[0, 1]]
    wald = joint.conf_int(0.9, kind="wald")[1] - joint.coupling
    np.testing.assert_allclose(wald, stats.norm.isf(0.05) * joint.coupling_model_stderr)
    assert (high >= joint.coupling + wald - 1e-15).all()
    np.testing.assert_array_equal(joint.weights().weight, cw.optimal_weights(joint.model()))
    summary = joint.summary()
    assert all(
        words in summary for words in ("Left out: lone", "too many end in yes", "J[<a>, $b$]")
    )
    assert "<a>" not in summary._repr_html_()
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = joint.plot(figure.subplots())
    np.testing.assert_array_equal(ax.images[0].get_array(), joint.coupling)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["<a>", "$b$"]


@pytest.mark.parametrize("population", [5, 10**6 + 1])
@pytest.mark.parametrize("field", ["zero", "constant"])
def test_ballots_without_a_finite_maximum(population, field):
    free = cw.CurieWeiss(0.5, [population] * 2).sample_margins(50, rng=1)
    for first, infinite in (
        (population * np.sign(free[:, 0]), np.inf),
        (np.sign(free[:, 0]), -np.inf),
        (free[:, 1], -np.inf),
    ):
        sample = cw.Sample.from_margins(np.column_stack([first, free[:, 1]]), population)
        joint = cw.fit_coupled(sample, field=field)
        assert (joint.converged, joint.coupling[0, 0]) == (False, infinite)
        assert "no finite maximum" in joint.summary()
        with pytest.raises(ValueError, match="no finite maximum"):
            joint.weights()


def test_a_climb_that_runs_off_or_is_cut_short_says_so(monkeypatch):
    # On every ballot one group or the other is unanimous for yes.
    free = cw.CurieWeiss(0.0, 6).sample_margins(60, rng=1)
    margins = np.where(np.arange(60)[:, None] % 2 == [0, 1], 6, free[:, None])
    joint = cw.fit_coupled(cw.Sample.from_margins(margins, 6), field="constant")
    assert (joint.converged, joint.coupling[0, 1]) == (False, -np.inf)
    monkeypatch.setattr(continuation, "_LAST_STEPS", 1)
    joint = cw.fit_coupled(ballots_of(cw.CoupledGroups(WEAK, 5), 50))
    assert "has not converged" in joint.note
    assert np.isnan(joint.conf_int()).all()


def test_a_long_climb_has_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(continuation, "_QUICK_SECONDS", 0.0)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.0)
    monkeypatch.setattr(progress, "is_watched", lambda: True)
    assert cw.fit_coupled(ballots_of(cw.CoupledGroups(WEAK, 1000), 200)).converged
    shown = capsys.readouterr().err
    assert "fitting" in shown
    assert shown.endswith("\r")  # cleared, although the climb ended early


def test_a_star_of_links_is_beyond_one_factor():
    star = np.full((4, 4), -0.05)  # one factor cannot link three groups negatively
    star[0] = star[:, 0] = 0.3
    joint = cw.fit_coupled(ballots_of(cw.CoupledGroups(star, 2), 20_000), factors=1)
    assert not joint.converged
    assert "the loading of group 0 keeps growing" in joint.note


@pytest.mark.skipif("CWFAST_REFERENCE" not in os.environ, reason="CWFAST_REFERENCE is not set")
def test_the_senates_two_parties():
    folder = Path(os.environ["CWFAST_REFERENCE"], "data")
    sample = cw.read_votes(
        folder / "S111_votes.csv", layout="voteview", members=folder / "S111_members.csv"
    )
    joint = cw.fit_coupled(sample)
    assert (len(joint.groups), len(joint.left_out), joint.converged) == (2, 1, True)
    np.testing.assert_allclose(
        joint.test_independence().beta, [1.6487338741, 1.4787640007], rtol=1e-9
    )
    assert joint.conf_int()[1][0, 1] < 0
    assert "too many are unanimous" in joint.check().misfit[0]


def independent(groups, ballots=40, population=9):
    return ballots_of(cw.CurieWeiss(0.5, [population] * groups), ballots)


APART = np.where(np.arange(40)[:, None] % 2 == [0, 1], 3, np.nan)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cw.fit_coupled(np.zeros((9, 2))), "must be a Sample"),
        (lambda: cw.fit_coupled(independent(1)), "from 2 to 100 groups .* has 1"),
        (lambda: cw.fit_coupled(independent(2, 3)), "3 ballots are too few for 3 parameters"),
        (lambda: cw.fit_coupled(independent(5)), "at most 4 groups.*factors=1"),
        (lambda: cw.fit_coupled(independent(4), factors=2), "more loadings than"),
        (lambda: cw.fit_coupled(independent(9), factors=4), "factors .* 3, got 4"),
        (lambda: cw.fit_coupled(independent(2), field="random"), "field .* 'random'"),
        (lambda: cw.fit_coupled(independent(2, 9, 10**13)), "up to 1e12"),
        (lambda: cw.fit_coupled(cw.Sample.from_margins(APART, 5)), "never voted on the same"),
        (lambda: cw.fit_coupled(independent(2)).conf_int(kind="guaranteed"), "kind"),
        (lambda: cw.fit_coupled(independent(2)).conf_int(95), "level"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
