"""The law of T, the mean of Σ² over ballots.

A value of T is carried as its excess over K mod 2 and its shortfall from K², so that neither end of
its range loses digits. A small survey's T is all but K, so where that matters T - K is carried too.
Arrays are flat, and full length or one element long.
"""

from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference import mean_square as kernels
from cwfast._kernels.inference.mean_square import Moments
from cwfast._support import blocks
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.inversion import solve_parts

Parts = tuple[Floats, Floats]  # the excess and the shortfall of a value of T


class Point(NamedTuple):
    """A value of T."""

    excess: Floats
    shortfall: Floats
    surplus: Floats  # T - K

    @classmethod
    def of(cls, excess: Floats, shortfall: Floats, observed: Floats) -> "Point":
        return cls(excess, shortfall, excess - (observed - observed % 2))


def moments(
    beta: Floats, population: Floats, observed: Floats, workers: int | None = None
) -> Moments:
    return blocks.fill(kernels.statistic_moments, beta, population, observed, workers=workers)


def least_excess(population: Floats, observed: Floats) -> Floats:
    """Return the excess of E Σ² at β = -inf, where only the choice of the seen votes is random."""
    n, k = population, observed
    mean = (k * (n - k) + n % 2 * k * (k - 1) / n) / np.maximum(n - 1, 1)
    return (mean - k % 2) * (k < n)


def expected(
    beta: Floats, population: Floats, observed: Floats, workers: int | None = None
) -> Parts:
    """Return the excess and the shortfall of E Σ²."""
    law = moments(beta, population, observed, workers)
    return least_excess(population, observed) + law.rise, law.shortfall


def expected_point(
    beta: Floats, population: Floats, observed: Floats, workers: int | None = None
) -> Point:
    correlation = CurieWeiss(beta, population).correlation(2, workers=workers)
    return Point(
        *expected(beta, population, observed, workers), observed * (observed - 1) * correlation
    )


def matching_range(beta: Floats, mean: Parts) -> tuple[Parts, Parts]:
    """Return the least and the greatest T whose moment estimate is β, given E T there."""
    if beta.min() > -np.inf:
        return mean, mean
    return (np.where(beta > -np.inf, mean[0], 0.0), mean[1]), mean


def rise_of(excess: Floats, least: Floats) -> Floats:
    """Return how far an excess is above its expectation at β = -inf; 0 if only by rounding."""
    return np.where(excess > least * (1 + kernels.TIE), excess - least, 0.0)


def moment_estimate(
    excess: Floats,
    shortfall: Floats,
    population: Floats,
    observed: Floats,
    workers: int | None = None,
) -> Floats:
    """Return the β at which E Σ² is T."""
    pairs = population * (population - 1) / (observed * (observed - 1))
    rise = rise_of(excess, least_excess(population, observed))
    beta = solve_parts(pairs * rise, pairs * shortfall, population, workers)
    return np.where(excess == observed - observed % 2, 0.0, beta)  # lost in rounding if K ≪ N
