"""Seeded parameters on the curves of the phase diagram where the distribution changes its shape."""

from typing import NamedTuple

import numpy as np

REGIONS = ("spinodal", "coexistence", "critical_window")


class Point(NamedTuple):
    beta: float
    population: int
    field: float


def compute_spinodal_field(beta):
    """Return the |h| at which the metastable mode disappears."""
    magnetization = np.sqrt(1 - 1 / beta)
    return beta * magnetization - np.arctanh(magnetization)


def draw_point(region, rng, min_population, max_population):
    """Draw a log-uniform N, and then β and h within the region's width at that N."""
    population = round(np.exp(rng.uniform(np.log(min_population), np.log(max_population))))
    sign = rng.choice([-1.0, 1.0])
    if region == "critical_window":
        beta = 1 + rng.choice([0, 1, 1, 1]) * rng.uniform(-6, 12) / population**0.5
        field = rng.choice([0, 1, 1]) * 10 ** rng.uniform(-3, 1) / population**0.75
        return Point(float(beta), population, float(sign * field))
    # From the edge of the critical window to a unanimous main mode.
    beta = 1 + np.exp(rng.uniform(np.log(3 / population**0.5), np.log(2)))
    if rng.random() < 0.5:
        beta = rng.uniform(1.1, 2 + np.log(population) / 2)
    if region == "spinodal":
        field = compute_spinodal_field(beta) + rng.normal(0, 5) * population ** (-2 / 3)
    else:
        field = rng.choice([0, 1, 1, 1]) * 10 ** rng.uniform(-2, 1.7) / population
    return Point(float(beta), population, float(sign * field))


def draw_observed(rng, population):
    """Draw a K that is small, a fraction of N, or all but N."""
    small_count = round(np.exp(rng.uniform(0, np.log(population / 2))))
    return int(rng.choice([small_count, rng.integers(1, population), population - small_count]))


def draw_margins(beta, observed, rng):
    """Draw margins near a tie, near unanimity, near both inflection points, and anywhere."""
    inflection = np.sqrt(max(1 - 1 / beta, 0.0)) if beta > 0 else 0.0
    centres = observed * np.array([0, 0, -1, 1, *[-inflection, inflection] * 3])
    distances = rng.normal(size=centres.size) * observed ** rng.uniform(0.3, 0.75, centres.size)
    margins = np.concatenate([centres + distances, rng.uniform(-observed, observed, 3)])
    return observed - 2 * np.rint((observed - margins.clip(-observed, observed)) / 2)
