"""Markov chains: their one-step kernel, their law and their traps."""

import pickle

import numpy as np
import oracle
import pytest
from goodness import LEVEL, configuration_numbers, configuration_pvalue, margin_pvalue
from scipy import stats

import cwfast as cw

pytestmark = pytest.mark.bounds

TRACKS = pytest.mark.parametrize("track", ["margin", "votes"])
RULES = pytest.mark.parametrize("rule", ["metropolis", "glauber"])


def one_step_kernel(beta, n, field, rule):
    """Return the textbook transition matrix over all configurations, and their probabilities."""
    votes, chance = oracle.configurations(beta, n, field)
    ratio = chance / chance[:, np.newaxis]
    accept = np.minimum(ratio, 1) if rule == "metropolis" else ratio / (1 + ratio)
    matrix = accept * (votes @ votes.T == n - 2) / n
    return matrix + np.diag(1 - matrix.sum(axis=1)), chance, votes


@TRACKS
@RULES
@pytest.mark.parametrize(("beta", "field"), [(1.4, 0.2), (-1.5, -0.3), (0.0, 0.5)])
def test_the_one_step_kernel_is_the_textbook_one_and_in_detailed_balance(track, rule, beta, field):
    matrix, chance, votes = one_step_kernel(beta, 4, field, rule)
    chain = cw.metropolis(
        cw.CurieWeiss(beta, 4, field), 100_000, steps=1, rule=rule, track=track, plain=True, rng=1
    )
    flow, expected_rate = chance[:, np.newaxis] * matrix, 1 - chance @ np.diag(matrix)
    if track == "votes":
        states = configuration_numbers(chain.votes)
    else:
        states = (chain.margins.astype(int) + 4) // 2
        lump = np.eye(5)[(votes.sum(axis=1) + 4) // 2]
        flow = lump.T @ flow @ lump
    counts = np.zeros_like(flow)
    np.add.at(counts, (states[:, :-1], states[:, 1:]), 1)
    possible = flow > 1e-15
    assert not counts[~possible].any()
    expected = counts.sum(axis=1, keepdims=True) * flow / flow.sum(axis=1, keepdims=True)
    assert stats.chisquare(counts[possible], expected[possible], len(flow) - 1).pvalue > LEVEL
    assert (abs(counts - counts.T) <= 5 * np.sqrt(counts + counts.T)).all()
    assert chain.acceptance_rate == pytest.approx(expected_rate, abs=0.01)


@TRACKS
@RULES
@pytest.mark.parametrize(
    ("beta", "n", "field"), [(0.0, 10, 0.0), (1.0, 31, 0.0), (2.5, 40, 0.01), (-200.0, 12, 16.0)]
)
def test_default_chains_forget_their_start(track, rule, beta, n, field):
    model = cw.CurieWeiss(beta, n, field)
    last = cw.metropolis(
        model, 3, chains=20_000, steps=40 * n, rule=rule, track=track, start=n, rng=2
    ).margins[:, -1]
    assert margin_pvalue(model, last) > LEVEL
    assert margin_pvalue(cw.CurieWeiss(beta + 0.15, n, field + 0.08), last) < 1e-6


def test_the_votes_follow_the_law():
    chain = cw.metropolis(cw.CurieWeiss(1.2, 5, 0.1), 50_000, steps=100, track="votes", rng=3)
    assert (
        configuration_pvalue(chain.votes.reshape(-1, 5), oracle.configurations(1.2, 5, 0.1)[1])
        > LEVEL
    )


@TRACKS
def test_plain_dynamics_falls_into_both_traps_and_the_default_into_neither(track):
    def run(beta, **options):
        return cw.metropolis(
            cw.CurieWeiss(beta, 100), 400, track=track, start=100, rng=4, **options
        ).margins

    assert (run(2.0, plain=True) > 0).all()
    assert (run(0.0, plain=True) % 4 == 0).all()
    assert 0.4 < (run(2.0) > 0).mean() < 0.6
    assert 0.4 < (run(0.0) % 4 == 0).mean() < 0.6


def test_a_huge_population_moves_as_it_should():
    chain = cw.metropolis(
        cw.CurieWeiss(0.0, 10**15), 1, chains=5000, steps=10_000, start=0, plain=True, rng=5
    )
    assert stats.kstest(chain.margins.ravel() / 200, "norm").pvalue > LEVEL


@TRACKS
def test_groups_workers_and_continuing(track):
    model = cw.CurieWeiss([0.5, 1.5, np.inf], [10, 301, 4])
    first = cw.metropolis(model, 700, chains=5, track=track, rng=6, workers=1)
    assert first.margins.shape == (5, 700, 3)
    assert first.acceptance_rate[2] == 0
    np.testing.assert_array_equal(
        cw.metropolis(model, 700, chains=5, track=track, rng=6, workers=3).margins, first.margins
    )
    more = cw.metropolis(
        model, 1, steps=1, plain=True, track=track, start=pickle.loads(pickle.dumps(first))
    )
    assert (abs(more.margins[:, 0] - first.margins[:, -1]) <= 2).all()
    if track == "votes":
        np.testing.assert_array_equal(
            np.add.reduceat(first.votes, [0, 10, 311], axis=2, dtype=int), first.margins
        )
        assert ((more.votes[:, 0] != first.votes[:, -1]).sum(axis=1) <= 3).all()


def test_arviz_reads_a_chain():
    chain = cw.metropolis(cw.CurieWeiss(1.5, 100), 2000, rng=7)
    import arviz
    import matplotlib
    from matplotlib import pyplot

    assert arviz.summary(chain).loc["margins", "r_hat"] < 1.01
    assert arviz.ess(chain.margins) > 2000
    matplotlib.use("agg")
    data = arviz.convert_to_dataset(chain)
    arviz.plot_trace(data)
    np.testing.assert_array_equal(data["margins"].transpose("chain", "draw"), chain.margins)
    drawn = [line.get_ydata() for axes in pyplot.gcf().axes for line in axes.lines]
    pyplot.close("all")
    assert any(np.array_equal(line, chain.margins[3]) for line in drawn)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (cw.CurieWeiss(1, 10**15), {}, "updates, past the limit .*sample_margins"),
        (
            cw.CurieWeiss(1, 10**9),
            {"steps": 1, "track": "votes", "chains": 10**4},
            r"would take [\d,.]+ GB",
        ),
        (cw.CurieWeiss(1, 10).subset(3), {}, "not a subset"),
        (cw.CurieWeiss(1, 10), {"rule": "gibbs"}, "rule .* 'gibbs'"),
        (cw.CurieWeiss(1, 10), {"start": 3}, "start has the margin 3"),
        (cw.CurieWeiss(1, 10), {"start": [0, 0]}, r"start .* shape \(2,\)"),
        (cw.CurieWeiss(1, 10), {"steps": 0}, "steps .* 0"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        cw.metropolis(model, 10, **options)
