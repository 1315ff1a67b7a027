"""The other results of the maximum-likelihood paper (ML), most of them by exact calculation."""

import itertools
import math
from functools import partial, reduce

import numpy as np

from cwfast import rates, theory
from cwfast._kernels.compile import Floats
from cwfast.council.optimal import democracy_deficit, optimal_weights
from cwfast.data.sample import Sample
from cwfast.estimation.fitting import fit
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.inversion import solve_beta
from cwfast.validation import claims
from cwfast.validation.claims import (
    Bench,
    Bound,
    Case,
    Claim,
    Finding,
    exactly,
    law_of_mean_square,
    mean_of,
    plain_rate,
    variance_of,
)

CLAIMS: list[Claim] = []
claim, bound = partial(claims.claim, CLAIMS), partial(claims.bound_claim, CLAIMS)

_WEIGHED = Case(1.2, 101, 101, 10**8, "mle")


@claim("ML Prop. 5", "samples with one mean square give one estimate")
def _(bench: Bench) -> Finding:
    return exactly(*fit(Sample.from_margins([[1, 5], [-7, 5]], 9)).beta)


@claim("ML Prop. 8", "E S² determines β")
def _(bench: Bench) -> Finding:
    return exactly(1.25, solve_beta(CurieWeiss(1.25, 10**9).moment(2), 10**9))


@claim("ML Remark 15", "3 voters can split most evenly in 2·C(3, 2) ways")
def _(bench: Bench) -> Finding:
    ways = sum(abs(sum(votes)) == 1 for votes in itertools.product((-1, 1), repeat=3))
    return exactly(2 * math.comb(3, 2), ways, math.comb(3, 2))


@claim("ML Prop. 20", "E S² has the slope Var S²/(2N)")
def _(bench: Bench) -> Finding:
    slope = 2 * 101 * CurieWeiss(0.9, 101).fisher_information()
    rise = np.diff(CurieWeiss([0.9 - 1e-6, 0.9 + 1e-6], 101).moment(2)).item()
    return Finding(slope, rise / 2e-6, 1e-7 * slope)


def _out_of_range(model: CurieWeiss, ballots: int) -> float:
    t, chance = law_of_mean_square(model, ballots)
    return chance[(t < model.population) | (t >= model.population**2)].sum()


def _plain_delta(model: CurieWeiss) -> float:
    return min(plain_rate(model, model.population), -math.log(2 * model.pmf(model.population)))


@bound("ML Prop. 27", "P(estimate outside [0, inf)) is at most 2·exp(-nδ)")
def _() -> Bound:
    model = CurieWeiss(0.8, 9)
    return Bound(
        rates.range_bound(model, 20),
        2 * math.exp(-20 * _plain_delta(model)),
        _out_of_range(model, 20),
    )


@bound("ML Prop. 9", "that in either of two groups is at most the sum of their bounds")
def _() -> Bound:
    group, council = CurieWeiss(1.0, 3), CurieWeiss(1.0, [3, 3])
    one, printed = _out_of_range(group, 20), 4 * math.exp(-20 * rates.delta(council).sum())
    stated = 4 * math.exp(-20 * _plain_delta(group))
    return Bound(rates.range_bound(council, 20, joint=True), stated, one * (2 - one), printed)


@bound("ML Thm 10.3", "P(estimate in a closed set) is at most 2·exp(-n·inf J)")
def _() -> Bound:
    model = CurieWeiss(0.5, 10)
    t, chance = law_of_mean_square(model, 30)
    stated = 2 * math.exp(-30 * plain_rate(model, CurieWeiss(1.0, 10).moment(2)))
    return Bound(
        rates.bound(1.0, np.inf, model, 30), stated, chance[solve_beta(t, 10) >= 1.0].sum()
    )


@bound("ML Thm 10.3", "P(estimate is 0.6 or more from β) is at most 2·exp(-n·inf J)")
def _() -> Bound:
    model = CurieWeiss(0.5, 10)
    t, chance = law_of_mean_square(model, 60)
    rate = min(plain_rate(model, end) for end in CurieWeiss([-0.1, 1.1], 10).moment(2))
    exact = chance[abs(solve_beta(t, 10) - 0.5) >= 0.6].sum()
    return Bound(rates.deviation_bound(0.6, model, 60), 2 * math.exp(-60 * rate), exact)


@bound("ML Thm 10.3", "for three groups it is at most Q(3, n·inf J - 3 ln 2)")
def _() -> Bound:
    model, x = CurieWeiss(0.1, 2), 5 * 1.4 - 3 * math.log(2)
    t, chance = law_of_mean_square(model, 5)
    in_set = reduce(np.add.outer, [rates.statistic(t, model)] * 3) >= 1.4
    exact = reduce(np.multiply.outer, [chance] * 3)[in_set].sum()
    return Bound(
        rates.set_bound(1.4, 3, 5),
        math.exp(-x) * (1 + x + x * x / 2),
        exact,
        8 * math.exp(-5 * 1.4),
    )


@claim("ML Prop. 41", "T has the standard error √(Var S²/n)")
def _(bench: Bench) -> Finding:
    t, chance = law_of_mean_square(CurieWeiss(1.0, 10), 12)
    return exactly(
        theory.statistic_stderr(1.0, 10, ballots=12), math.sqrt(chance @ (t - chance @ t) ** 2)
    )


def _least_squares_weights(tie: float) -> Floats:
    """Minimise the deficit of two free pairs of voters over all their configurations."""
    margins = np.array(list(itertools.product((-1, 1), repeat=4))).reshape(-1, 2, 2).sum(axis=2)
    delegates = np.where(margins == 0, tie, np.sign(margins))
    products = delegates.T @ delegates
    np.fill_diagonal(products, len(margins))  # a tossed coin's square is 1, though its mean is 0
    return np.linalg.solve(products, delegates.T @ margins.sum(axis=1))


@claim("ML Prop. 45", "when a coin breaks ties, the optimal weight is E|S|")
def _(bench: Bench) -> Finding:
    return exactly(optimal_weights(CurieWeiss(0.0, [2, 2]))[0], _least_squares_weights(0.0)[0])


@claim("ML Prop. 45", "when ties vote no, the optimal weights give the least deficit")
def _(bench: Bench) -> Finding:
    council = CurieWeiss(0.0, [2, 2])
    candidates = [
        optimal_weights(council, ties="no"),
        _least_squares_weights(-1.0),
        council.abs_moment(1),
    ]
    return exactly(*democracy_deficit(council, candidates, ties="no"))


@claim("ML Prop. 47", "E|S| rises from 1 to N without ever falling")
def _(bench: Bench) -> Finding:
    return exactly(
        100.0,
        abs(
            np.diff(CurieWeiss([-np.inf, *np.linspace(-3, 4, 300), np.inf], 101).abs_moment(1))
        ).sum(),
    )


def _estimated_weights(bench: Bench) -> Floats:
    return CurieWeiss(bench.estimates(_WEIGHED), _WEIGHED.population).abs_moment(1)


@claim("ML Thm 50.1", "the estimated weight centres on E|S|")
def _(bench: Bench) -> Finding:
    return mean_of(_estimated_weights(bench), _WEIGHED.model.abs_moment(1))


@claim("ML Thm 50.2", "it has the variance Cov(|S|, S²)²/Var S²")
def _(bench: Bench) -> Finding:
    first, second, third, fourth = (_WEIGHED.model.abs_moment(k) for k in (1, 2, 3, 4))
    return variance_of(
        _estimated_weights(bench),
        _WEIGHED.ballots,
        (third - first * second) ** 2 / (fourth - second**2),
    )


@claim("ML Thm 50.2", "it is normal")
def _(bench: Bench) -> Finding:
    return claims.normality_of(_estimated_weights(bench))


@claim("ML Thm 50.3", "its tail falls at the rate H")
def _(bench: Bench) -> Finding:
    case = _WEIGHED._replace(ballots=200)
    rate = rates.weight(CurieWeiss(1.3, case.population).abs_moment(1), case.model)
    return Finding(rate, *bench.slope(case, 1.3))


@bound("ML Thm 50.3", "P(weight in a closed set) is at most 2·exp(-n·inf H)")
def _() -> Bound:
    model, edge = CurieWeiss(0.5, 10), CurieWeiss(-0.5, 10)
    t, chance = law_of_mean_square(model, 30)
    weights, most = CurieWeiss(solve_beta(t, 10), 10).abs_moment(1), edge.abs_moment(1)
    stated = 2 * math.exp(-30 * plain_rate(model, edge.moment(2)))
    return Bound(rates.weight_bound(0.0, most, model, 30), stated, chance[weights <= most].sum())
