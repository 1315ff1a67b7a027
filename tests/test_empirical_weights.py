"""Weights fitted to the ballots, against plain least squares and the exact optimum."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

import cwfast as cw

pytestmark = pytest.mark.bounds

SIZES = np.array([40, 101, 300, 12])


def shocked(ballots, rng, copies=1):
    """Return groups that share a bias on each ballot, and one that goes against it."""
    shock = np.random.default_rng(rng).normal(0, 0.15, (ballots, 1)) * [1, 1, 1, -3]
    return cw.CurieWeiss(0.3, SIZES, shock).sample_margins(1, rng=rng)[0].repeat(copies, axis=0)


@pytest.mark.parametrize("ties", ["coin", "no"])
def test_they_are_the_least_squares_weights_from_0_up(ties):
    margins, sizes = shocked(700, 1), SIZES * [1, 2, 1, 1]
    found = cw.empirical_weights(cw.Sample.from_margins(margins, SIZES), sizes, ties=ties, rng=1)
    # Every way in which the coins can fall, each as a ballot of its own.
    coins = np.array(list(np.ndindex(2, 2, 2, 2)))[:, np.newaxis] * 2.0 * (ties == "coin") - 1
    votes = np.where(margins == 0, coins, np.sign(margins)).reshape(-1, 4)
    popular = np.tile(margins @ (sizes / SIZES), 16)
    want = lsq_linear(votes, popular, (0, np.inf), "bvls")
    assert want.x[3] == 0
    np.testing.assert_allclose(found.weight, want.x, rtol=1e-9, atol=1e-9)
    assert found.deficit == pytest.approx(np.mean(want.fun**2))
    assert found.deficit < found.held_out_deficit < 1.05 * found.deficit
    assert found.best_rule == "empirical"


def test_ten_ballots_are_each_held_out_alone():
    margins = cw.CurieWeiss(1.1, [41, 101]).sample_margins(10, rng=2)
    found = cw.empirical_weights(cw.Sample.from_margins(margins, [41, 101]), rules={"mine": [1, 4]})
    votes, popular, gaps = np.sign(margins), margins.sum(axis=1), []
    for held in np.eye(10, dtype=bool):
        fitted = lsq_linear(votes[~held], popular[~held], (0, np.inf), "bvls").x
        council = votes @ [1, 4]
        scale = council[~held] @ popular[~held] / (council[~held] @ council[~held])
        gaps.append(popular[held] - [votes[held][0] @ fitted, scale * council[held][0]])
    assert [found.rules["empirical"], found.rules["mine"]] == pytest.approx(
        np.mean(np.square(gaps), axis=0)
    )


@pytest.mark.slow
def test_the_intervals_cover_the_true_optimum():
    model, hits = cw.CurieWeiss([0.5, 0.9, 1.2], [901, 301, 51]), []
    for margins in model.sample_margins(60 * 80, rng=3).reshape(80, 60, 3):
        found = cw.empirical_weights(
            cw.Sample.from_margins(margins, model.population), level=0.9, rng=1
        )
        hits.append((found.low <= model.abs_moment(1)) & (model.abs_moment(1) <= found.high))
    assert 0.84 < np.mean(hits) < 0.97  # three standard errors about 0.9


def test_clusters_undo_repeated_ballots():
    once = cw.empirical_weights(cw.Sample.from_margins(shocked(90, 4), SIZES), rng=1)
    repeated = cw.Sample.from_margins(shocked(90, 4, copies=9), SIZES)
    clustered = cw.empirical_weights(repeated, cluster=np.arange(90).repeat(9), rng=1)
    plain = cw.empirical_weights(repeated, rng=1)
    assert clustered.held_out_deficit == pytest.approx(once.held_out_deficit)
    np.testing.assert_allclose(
        (clustered.high - clustered.low)[:3], (once.high - once.low)[:3], rtol=0.1
    )
    np.testing.assert_allclose(
        (plain.high - plain.low)[:3], (once.high - once.low)[:3] / 3, rtol=0.25
    )


def test_delegates_who_always_agree_get_a_reason_and_no_noise():
    a, b, c = cw.CurieWeiss(2.0, [101, 301, 51]).sample_margins(80, rng=5).T
    margins = pd.DataFrame({"a": a, "b": abs(b) * np.sign(a), "c": c})
    found = cw.empirical_weights(cw.Sample.from_margins(margins, [101, 301, 51]), rng=1)
    assert "delegates of a, b always agree" in found.note
    assert found.weight == pytest.approx(abs(margins).mean(), rel=0.03)
    assert np.isnan(found.low).tolist() == [True, True, False]


def test_too_few_ballots_get_a_reason_and_missed_ones_are_counted():
    margins = shocked(30, 6).astype(float)
    margins[:7, 1] = np.nan
    found = cw.empirical_weights(cw.Sample.from_margins(margins, SIZES), rng=1)
    assert (found.ballots, found.incomplete) == (23, 7)
    assert "some group missed are left out (7)" in " ".join(found.summary().split())
    few = cw.empirical_weights(cw.Sample.from_margins(margins[:15], SIZES))
    assert np.isnan([*few.weight, *few.share, few.held_out_deficit]).all()
    assert "too few ballots on which every group voted: 8, and 4 groups need 12" in few.note
    with pytest.raises(ValueError, match="N varied by ballot in group 0; pass population="):
        cw.empirical_weights(cw.Sample.from_counts([[3, 1], [1, 1]], [[1, 2], [4, 2]], "voters"))
