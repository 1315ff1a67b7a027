"""The limit laws, the chains' times, and the central limit theorems at realistic sizes.

Nothing here is simulated. Each allowance is for the next term of the expansion.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import ndtr

from cwfast import rates, theory
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.validation import claims
from cwfast.validation.claims import Bench, Case, Claim, Finding

CLAIMS: list[Claim] = []
claim = partial(claims.claim, CLAIMS)

_SIZES = np.array([1296, 4 * 1296])


def _within(theory: float, measured: float, share: float) -> Finding:
    return Finding(theory, measured, share * abs(theory))


@claim("limit laws", "at β = 0.5 the distance from the normal law is 1/√(4πN)")
def _(bench: Bench) -> Finding:
    return _within(1 / math.sqrt(4 * math.pi * 5000), theory.distance(CurieWeiss(0.5, 5000)), 1e-3)


def _rate_of_distance(name: str, model: CurieWeiss, window: bool = False) -> Claim:
    def test(bench: Bench) -> Finding:
        small, large = theory.distance(model, window)
        return _within(-0.5, math.log(large / small, 4), 0.3)

    return Claim("limit laws", f"the distance from the limit falls like N^(-1/2) {name}", test)


@claim("chains", "Glauber's relaxation time at β = 0.5 tends to N/(1 - β)")
def _(bench: Bench) -> Finding:
    return _within(2e4, theory.relaxation_time(CurieWeiss(0.5, 10**4), "glauber"), 1e-3)


@claim("chains", "at β = 1 it grows like N^(3/2)")
def _(bench: Bench) -> Finding:
    small, large = theory.relaxation_time(CurieWeiss(1.0, [10**4, 4 * 10**4]), "glauber")
    return _within(1.5, math.log(large / small, 4), 0.01)


@claim("chains", "at β = 1.5 the time to leave a well grows like N·exp(N·barrier)")
def _(bench: Bench) -> Finding:
    sizes = np.array([10**4, 2 * 10**4])
    small, large = theory.hitting_time(
        CurieWeiss(1.5, sizes), sizes, 0, "glauber", log=True
    ) - np.log(sizes)
    return _within(rates.margin(0.0, 1.5), (large - small) / 10**4, 1e-5)


def _distance_from_normal(case: Case) -> float:
    law, settings = theory.estimator_law(case.model, case.ballots, case.method), case.settings
    sd = math.sqrt(theory.variance(**settings) / case.ballots)
    x = np.linspace(-3, 3, 601)
    return abs(law.cdf(theory.limit(**settings) + sd * x) - ndtr(x)).max()


def _central_limit(source: str, case: Case) -> Iterator[Claim]:
    def spread(bench: Bench) -> Finding:
        low, high = theory.estimator_law(case.model, case.ballots, case.method).ppf(ndtr([-1, 1]))
        return _within(
            math.sqrt(theory.variance(**case.settings) / case.ballots), (high - low) / 2, 0.05
        )

    def rate(bench: Bench) -> Finding:
        ratio = _distance_from_normal(
            case._replace(ballots=4 * case.ballots)
        ) / _distance_from_normal(case)
        return _within(-0.5, math.log(ratio, 4), 0.2)

    name = f"{case.method} at β = {case.beta:g}"
    yield Claim(source, f"{name} has the stated spread at n = {case.ballots}", spread)
    yield Claim(source, f"{name} nears its normal law like n^(-1/2)", rate)


CLAIMS += [
    _rate_of_distance("at β = 1", CurieWeiss(1.0, _SIZES)),
    _rate_of_distance("at β = 1.5", CurieWeiss(1.5, _SIZES)),
    _rate_of_distance("in a field", CurieWeiss(0.5, _SIZES, 0.3)),
    _rate_of_distance(
        "in the critical window", CurieWeiss(1 + 2 / _SIZES**0.5, _SIZES, 0.5 / _SIZES**0.75), True
    ),
    _rate_of_distance("for half of the votes", CurieWeiss(0.5, _SIZES, observed=_SIZES // 2)),
    *(
        each
        for beta in (0.5, 1.0, 1.5)
        for each in _central_limit("ML Thm 10.2", Case(beta, 31, 31, 100, "mle"))
    ),
    *_central_limit("SUB Thm 14", Case(1.5, 100, 20, 100, "pair")),
    *_central_limit("SUB Thm 19", Case(1.5, 100, 20, 100, "asymptotic")),
]
