"""Exact samplers, by seeded chi-square tests that must also notice a slightly wrong β."""

import numpy as np
import oracle
import pytest
from goodness import LEVEL, configuration_pvalue, margin_pvalue
from scipy import stats

import cwfast as cw
from cwfast._kernels.compile import OutWords, Words, kernel
from cwfast._kernels.random import binomial, draws, streams

pytestmark = pytest.mark.bounds

LAWS = {
    "tiny": cw.CurieWeiss(0.3, 2),
    "table": cw.CurieWeiss(0.5, 1000),
    "odd, two wells": cw.CurieWeiss(1.3, 1001),
    "two sides": cw.CurieWeiss(1.5, 400, -0.004),
    "one side": cw.CurieWeiss(-3.0, 10**5, 0.3),
    "near unanimity": cw.CurieWeiss(15.0, 10**15),
    "envelope": cw.CurieWeiss(1.0, 10**15),
    "envelope, two sides": cw.CurieWeiss(1 + 2e-6, 10**12 + 1, -1e-9),
    "envelope, far wells": cw.CurieWeiss(1.5, 10**13),
    "survey": cw.CurieWeiss(1.5, 10**12).subset(1000),
    "survey in a field": cw.CurieWeiss(1.1, 500, 0.003).subset(21),
    "wide survey": cw.CurieWeiss(0.9, 10**15).subset(4 * 10**14),
}


@pytest.mark.parametrize("name", LAWS)
def test_margins_follow_the_law_and_not_a_nearby_one(name):
    model, count = LAWS[name], 4 * 10**6
    margins = model.sample_margins(count, rng=1)
    assert margin_pvalue(model, margins) > LEVEL
    nudge = 25 / np.sqrt(count * model.fisher_information())
    wrong = cw.CurieWeiss(model.beta + nudge, model.population, model.field).subset(model.observed)
    assert margin_pvalue(wrong, margins) < 1e-9


@pytest.mark.parametrize("name", ["table", "envelope", "envelope, two sides"])
def test_few_draws_of_many_groups(name):
    model = LAWS[name]
    many = cw.CurieWeiss(np.full(20_000, model.beta), model.population, model.field)
    assert margin_pvalue(model, many.sample_margins(100, rng=2)) > LEVEL


def test_every_single_margin_of_a_coarse_envelope():
    """With few draws the bins are wide, so the wedges and the tie at zero carry real weight."""
    model = cw.CurieWeiss(0.5, 40_000)
    margins = (
        cw.CurieWeiss(np.full(40_000, 0.5), 40_000).sample_margins(250, rng=3, dtype=int).ravel()
    )
    expected = model.pmf(np.arange(-600, 601, 2)) * margins.size
    counts = np.bincount(margins[abs(margins) <= 600] // 2 + 300)
    assert stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), counts.size) > LEVEL
    assert abs(counts[300] - expected[300]) < 4 * np.sqrt(expected[300])


@pytest.mark.parametrize("name", ["envelope", "envelope, far wells", "wide survey"])
def test_the_low_bits_of_a_huge_margin_are_uniform(name):
    yes = (LAWS[name].sample_margins(10**6, rng=4, dtype=int) + LAWS[name].observed) // 2
    assert stats.chisquare(np.bincount(yes % 4096)).pvalue > LEVEL


@pytest.mark.parametrize("lag", [1, streams.LANES, draws.BLOCK])
def test_lanes_blocks_and_groups_are_independent(lag):
    coins = (cw.CurieWeiss([0.0, 0.0], 3).sample_margins(10**6, rng=5, dtype=int) + 3) // 2
    for first, second in ((coins[lag:, 0], coins[:-lag, 0]), (coins[:, 0], coins[:, 1])):
        assert stats.chi2_contingency(np.bincount(4 * first + second).reshape(4, 4)).pvalue > LEVEL


@pytest.mark.parametrize(("beta", "n", "field"), [(0.0, 1, 0.4), (1.2, 6, 0.1), (-2.0, 9, 0.0)])
def test_votes_over_all_configurations(beta, n, field):
    votes = cw.CurieWeiss(beta, n, field).sample_votes(400_000, rng=6)
    assert configuration_pvalue(votes, oracle.configurations(beta, n, field)[1]) > LEVEL
    assert (
        configuration_pvalue(votes, oracle.configurations(beta + 0.05, n, field + 0.02)[1]) < 1e-9
    )


@pytest.mark.parametrize(
    ("beta", "n", "field"), [(0.5, 200, 0.0), (2.2, 1000, 0.01), (0.0, 9000, -0.4)]
)
def test_long_rows_of_votes_are_exchangeable(beta, n, field):
    model = cw.CurieWeiss(beta, n, field)
    votes = model.sample_votes(2 * 10**7 // n, rng=7)
    assert set(np.unique(votes)) == {-1, 1}
    assert margin_pvalue(model, votes.sum(axis=1)) > LEVEL
    for part in (votes[:, :50], votes[:, -50:], votes[:, :: n // 50]):
        assert margin_pvalue(model.subset(50), part.sum(axis=1)) > LEVEL


def test_votes_across_tiles_keep_their_groups():
    sizes = np.array([5, 2**21 + 3, 300, 2**20])
    model = cw.CurieWeiss([np.inf, -np.inf, np.inf, -np.inf], sizes)
    votes = model.sample_votes(40, rng=8)
    margins = np.add.reduceat(votes, sizes.cumsum() - sizes, axis=1, dtype=np.int64)
    assert (abs(margins) == [5, 1, 300, 0]).all()
    first_tile = votes[:, 5 : 2**20].sum(axis=1, dtype=np.int64) / np.sqrt(2**19)
    assert stats.kstest(first_tile, "norm").pvalue > LEVEL
    np.testing.assert_array_equal(
        model.sample_votes(40, rng=8, packed=True), np.packbits(votes > 0, axis=1)
    )


def test_a_subset_has_its_own_votes():
    votes = cw.CurieWeiss([1.5, 0.5], 10**15).subset([3, 10]).sample_votes(50_000, rng=9)
    assert votes.shape == (50_000, 13)
    assert margin_pvalue(cw.CurieWeiss(1.5, 10**15).subset(3), votes[:, :3].sum(axis=1)) > LEVEL


@pytest.mark.parametrize("method", ["sample_margins", "sample_votes"])
def test_seeds_workers_and_generators(method):
    draw = getattr(cw.CurieWeiss([0.5, 1.5], [7, 300]), method)
    count = 10**6 if method == "sample_margins" else 20_000
    np.testing.assert_array_equal(draw(count, rng=1, workers=1), draw(count, rng=1, workers=3))
    rng = np.random.default_rng(1)
    assert not np.array_equal(draw(50, rng=rng), draw(50, rng=rng))
    assert len(draw(0)) == 0
    with pytest.raises(ValueError, match=r"would take [\d,.]+ GB"):
        draw(10**13)
    with pytest.raises(ValueError, match="n must be at least 0, got -1"):
        draw(-1)


@kernel
def lane_words(key: Words, lane: int, state: OutWords, out: OutWords) -> None:
    lanes = streams.new_lanes(len(out))
    streams.seed_lanes(lanes, key, 3, 0, streams.LANES)
    state[0], state[1], state[2], state[3] = streams.load(lanes, lane)
    streams.refill(lanes, len(out))
    for i in range(len(out)):
        out[i] = lanes[streams.WORDS + i * streams.LANES + lane]


@pytest.mark.parametrize("lane", [0, 37, 63])
def test_each_lane_is_numpys_sfc64(lane):
    state, words, reference = np.empty(4, np.uint64), np.empty(100, np.uint64), np.random.SFC64()
    lane_words(np.array([2**63 + 1, 5], np.uint64), lane, state, words)
    reference.state = reference.state | {"state": {"state": state}}
    np.testing.assert_array_equal(words, reference.random_raw(100))


def test_the_streams_have_not_changed():
    """If this fails, raise STREAM_VERSION and keep the old streams for old checkpoints."""
    assert streams.STREAM_VERSION == 1
    assert cw.CurieWeiss([0.5, 1.0], [1000, 10**12]).sample_margins(2, rng=1).tolist() == [
        [4, -1178284968],
        [18, 799761124],
    ]


@kernel
def binomials(key: Words, trials: float, chance: float, out: OutWords) -> None:
    state = streams.seed(streams.key_of(key), 0, 0)
    for i in range(len(out)):
        out[i], state = binomial.binomial(trials, chance, state)


@pytest.mark.parametrize(
    ("trials", "chance"), [(5, 0.4), (21, 0.5), (1000, 0.009), (1000, 0.989), (10**9, 0.3)]
)
def test_binomial_draws(trials, chance):
    counts = np.empty(2 * 10**6, np.uint64)
    binomials(np.array([1, 2], np.uint64), trials, chance, counts)
    assert margin_pvalue(stats.binom(trials, chance), counts) > LEVEL
