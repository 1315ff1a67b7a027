"""Council weights against direct minimisation over all configurations."""

import itertools

import mpmath as mp
import numpy as np
import oracle
import pytest

import cwfast as cw

pytestmark = pytest.mark.bounds

COUNCILS = [
    ([0.0, 0.0], [2, 2], 0.0),
    ([1.5, -1.0, 0.4], [4, 2, 3], 0.0),
    ([-6.0, 2.0, 0.0], [2, 6, 2], 0.0),
    ([0.7], [4], 0.0),
    ([1.5, -1.0, 0.4], [4, 2, 3], [0.3, -0.8, 0.0]),
    ([0.7], [4], -0.5),
]


def outcomes(betas, sizes, fields, ties):
    """Return the popular margin, the delegates' votes and the probability of every outcome."""
    groups = []
    for beta, n, field in np.broadcast(betas, sizes, fields):
        votes, chance = oracle.configurations(beta, n, field)
        coins = [1, -1] if ties == "coin" else [-1, -1]
        groups.append(
            [
                (s, np.sign(s) or coin, p / 2)
                for s, p in zip(votes.sum(axis=1), chance, strict=True)
                for coin in coins
            ]
        )
    margin, delegate, chance = np.array(list(itertools.product(*groups))).transpose(2, 0, 1)
    return margin.sum(axis=1), delegate, chance.prod(axis=1)


@pytest.mark.parametrize("ties", ["coin", "no"])
@pytest.mark.parametrize(("betas", "sizes", "fields"), COUNCILS)
def test_weights_deficits_and_the_comparison(betas, sizes, fields, ties):
    model = cw.CurieWeiss(betas, sizes, fields)
    popular, delegates, chance = outcomes(betas, sizes, fields, ties)

    def least_squares(columns):
        return np.linalg.lstsq(columns * chance[:, np.newaxis] ** 0.5, popular * chance**0.5)[0]

    np.testing.assert_allclose(
        cw.optimal_weights(model, ties=ties), least_squares(delegates), rtol=1e-10
    )
    comparison = cw.compare_weights(model, ties=ties, rng=1)
    for row, shape in zip(
        comparison.to_frame().itertuples(), [None, *np.power(sizes, [[0], [0.5], [1]])], strict=True
    ):
        weights = comparison.weights[row.rule]
        if shape is not None:
            np.testing.assert_allclose(
                weights, shape * least_squares(delegates @ shape[:, np.newaxis])
            )
        council = delegates @ weights
        assert (
            row.deficit
            == cw.democracy_deficit(model, weights, ties=ties)
            == pytest.approx(chance @ (popular - council) ** 2)
        )
        decision = np.where(abs(council) < 1e-12, 0 if ties == "coin" else -1, np.sign(council))
        exact = chance @ ((popular != 0) * (1 - np.sign(popular) * decision) / 2)
        assert abs(row.contradiction - exact) <= 4 * row.contradiction_se


@pytest.mark.parametrize("ties", ["coin", "no"])
@pytest.mark.parametrize("fields", [[0.9, 0.0, 0.01], [1.0, -0.9, 0.1], [3.0, 3.001, 3.0]])
def test_delegates_who_nearly_always_vote_one_way(fields, ties):
    betas, sizes = [0.5, 0.5, 1.2], [400, 400, 301]

    def vote(s):
        return mp.sign(s) or (0 if ties == "coin" else -1)

    with mp.workdps(900):  # a delegate dissents with a chance as small as 1e-500
        laws = [oracle.pmf(*group) for group in zip(betas, sizes, fields, strict=True)]
        lean, mean, size, square = (
            mp.matrix([oracle.mean(law, function) for law in laws])
            for function in (vote, lambda s: s, abs, lambda s: s * s)
        )
        products = lean * lean.T + mp.diag([1 - x * x for x in lean])
        target = mp.matrix([size[i] + lean[i] * (sum(mean) - mean[i]) for i in range(3)])
        want = mp.lu_solve(products, target)
        least = sum(square) + sum(mean) ** 2 - mp.fdot(mean, mean) - mp.fdot(want, target)
    model = cw.CurieWeiss(betas, sizes, fields)
    weights = cw.optimal_weights(model, ties=ties)
    np.testing.assert_allclose(weights, [float(w) for w in want], rtol=1e-11)
    assert cw.democracy_deficit(model, weights, ties=ties) == pytest.approx(float(least), rel=1e-11)


def test_a_huge_group_that_leans():
    model = cw.CurieWeiss(0.0, 10**15, [0.3, 0.0])
    weights = cw.optimal_weights(model)
    np.testing.assert_allclose(weights, [1e15 * np.tanh(0.3), np.sqrt(2e15 / np.pi)], rtol=1e-12)
    want = 1e15 * (1 / np.cosh(0.3) ** 2 + 1 - 2 / np.pi)
    assert cw.democracy_deficit(model, weights) == pytest.approx(want, rel=1e-12)


def test_a_group_that_always_ties_cancels_the_bias():
    model = cw.CurieWeiss([-np.inf, 0.0], 2)
    assert cw.optimal_weights(model, ties="no") == pytest.approx([-2 / 3, 4 / 3])
    with pytest.warns(UserWarning, match="not unique"):
        weights = cw.optimal_weights(cw.CurieWeiss([-np.inf, -np.inf, 0.0], 2), ties="no")
    assert weights == pytest.approx([-1 / 3, -1 / 3, 4 / 3])


def test_the_deficit_of_huge_groups_does_not_cancel():
    law = oracle.wide_pmf(1.5, 10**15)
    variance = oracle.mean(law, lambda s: s * s) - oracle.mean(law, abs) ** 2
    model = cw.CurieWeiss([1.5, 1.5], 10**15)
    assert cw.democracy_deficit(model, cw.optimal_weights(model)) == pytest.approx(
        2 * float(variance), rel=1e-11
    )


def test_councils_broadcast():
    model = cw.CurieWeiss([[0.2], [1.4]], [4, 10, 7])
    weights = cw.optimal_weights(model, ties="no")
    np.testing.assert_allclose(
        weights[1], cw.optimal_weights(cw.CurieWeiss(1.4, [4, 10, 7]), ties="no")
    )
    assert cw.democracy_deficit(model, weights).shape == (2,)


@pytest.mark.parametrize("method", ["mle", "moment", "pair", "asymptotic"])
def test_estimated_weights_have_honest_errors(method):
    model = cw.CurieWeiss([0.5, 1.4, 0.2], [40_001, 301, 9001])
    found = [
        cw.fit(
            cw.Sample.from_margins(
                model.sample_margins(200, rng=seed), model.population[np.newaxis]
            ),
            method=method,
        ).weights()
        for seed in range(300)
    ]
    limits = cw.theory.limit(model.beta, model.population, method=method)
    truth = cw.optimal_weights(cw.CurieWeiss(limits, model.population))
    for prefix, name, want in (("", "weight", truth), ("share_", "share", truth / truth.sum())):
        value, stderr, low, high = (
            np.array([getattr(w, field) for w in found])
            for field in (name, f"{prefix}stderr", f"{prefix}low", f"{prefix}high")
        )
        np.testing.assert_allclose(stderr.mean(axis=0), value.std(axis=0), rtol=0.18)
        assert (((low <= want) & (want <= high)).mean(axis=0) > 0.91).all()


def test_the_weights_standard_error_is_theorem_50s():
    result = cw.fit(cw.Sample.from_margins([10, -12, 14, 10], 30))
    first, second, third, fourth = (result.model().abs_moment(k) for k in (1, 2, 3, 4))
    assert result.weights().stderr == pytest.approx(
        (third - first * second) / np.sqrt(4 * (fourth - second**2))
    )


def test_weights_of_groups_without_an_estimate():
    weights = cw.fit(
        cw.Sample.from_margins([[1, 1, 9], [1, -1, 9]], [1, 5, 9], observed=[1, 1, 9])
    ).weights()
    np.testing.assert_allclose(weights.weight, [1, np.nan, 9])
    np.testing.assert_allclose(weights.share, [0.1, np.nan, 0.9])


def test_real_ballots_reveal_dependence():
    model = cw.CurieWeiss([0.5, 1.2, 0.8], 101)
    margins = model.sample_margins(300, rng=2)
    free = cw.compare_weights(model, cw.Sample.from_margins(margins, 101), rng=3)
    assert free.independent
    realised = np.mean((margins.sum(axis=1) - np.sign(margins) @ free.weights["optimal"]) ** 2)
    assert free.to_frame().realised_deficit[0] == pytest.approx(realised)
    together = abs(margins) * np.sign(margins[:, :1])
    bound = cw.compare_weights(model, cw.Sample.from_margins(together, 101), rng=3)
    assert bound.correlation == pytest.approx(np.corrcoef(together.T)[np.triu_indices(3, 1)].mean())
    assert "not independent" in repr(bound)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: cw.democracy_deficit(m, [1, 2, 3]), "weights .* 2 groups, got 3"),
        (lambda m: cw.democracy_deficit(m, [1, np.nan]), "weights .* nan"),
        (lambda m: cw.optimal_weights(m, ties="yes"), "ties .* 'yes'"),
        (lambda m: cw.optimal_weights(m.subset(3)), "not a subset"),
        (lambda m: cw.compare_weights(m, cw.Sample.from_margins([1], 5)), "sample has 1 groups"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(cw.CurieWeiss(1.0, [5, 6]))
