"""The β at which E S² takes a given value."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats
from cwfast._kernels.law import inverse
from cwfast._support import blocks, checks
from cwfast._support.interpolation import TABULATE_FROM, tabulated


def solve_odds(odds: Floats, population: Floats, workers: int | None) -> Floats:
    """Return the β at which (E S² - N mod 2)/(N² - E S²) takes each of some flat values."""
    span = population**2 - population % 2
    with np.errstate(divide="ignore"):
        above, below = span / (1.0 + 1.0 / odds), span / (1.0 + odds)
    return blocks.fill(inverse.solve_betas, above, below, population, workers=workers)


def solve_parts(above: Floats, below: Floats, population: Floats, workers: int | None) -> Floats:
    """Return the β at which E S² has each given excess over N mod 2 and shortfall from N²."""
    if population.size == 1 and above.size >= TABULATE_FROM:
        with np.errstate(divide="ignore", over="ignore"):
            odds = above / below
        return tabulated(
            lambda x: solve_odds(x, population, workers), odds, floor=1.0, workers=workers
        )
    return blocks.fill(inverse.solve_betas, above, below, population, workers=workers)


def solve_beta(mean_square: ArrayLike, population: ArrayLike, *, workers: int | None = None) -> Any:
    """Return the β at which E S² equals ``mean_square``: the maximum-likelihood estimate.

    Parameters
    ----------
    mean_square : array_like
        From N mod 2, which gives -inf, to N², which gives inf.
    population : array_like
        The number of voters N, at least 2.
    workers : int, optional
        The number of threads; by default all usable cores.

    Examples
    --------
    >>> print(f"{cw.solve_beta(737438.9544219314, 1001):.12f}")
    1.500000000000
    """
    target = checks.reals(mean_square, "mean_square")
    voters = checks.sizes(population, "population", 2)
    shape = checks.common_shape(mean_square=target, population=voters)
    flat_voters, size = checks.flat(voters, shape), math.prod(shape)
    above, below = np.empty((2, size))
    if not inverse.split_mean_squares(checks.flat(target, shape), flat_voters, above, below):
        inside = (target >= voters % 2) & (target <= voters**2)
        message = "mean_square must be from N mod 2 to N², got {t} for population={n}"
        checks.require(inside, message, t=target, n=voters)
    return checks.shaped(solve_parts(above, below, flat_voters, workers), shape)
