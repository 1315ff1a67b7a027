"""The fit with a field, and the scalar calls."""

from functools import partial

import numba
import numpy as np
from scipy.special import gammaln

import cwfast as cw

from .races import Entry, race

target = partial(race, "targets")
GROUPS, BALLOTS = 10_000, 100


def ballots(n):
    """Groups in every regime, some with a bias that is strong and some with one of order 1/N."""
    rng = np.random.default_rng(1)
    beta = rng.uniform(0, 2, GROUPS)
    field = rng.uniform(-1, 1, GROUPS) * np.where(rng.random(GROUPS) < 0.5, 0.1, 1 / n)
    return cw.CurieWeiss(beta, n, field).sample_margins(BALLOTS, rng=rng)


def our_fits(n):
    sample = cw.Sample.from_margins(ballots(n), n)
    return Entry(partial(cw.fit, sample, field="constant", workers=1), GROUPS)


def mean_field_start(mean, square, n):
    """Invert the large-N law: that of one well, or of two where one would be metastable."""
    m, root, variance = abs(mean) / n, np.sqrt(square), square - mean**2
    beta = 1 / (1 - m * m) - n / variance
    field, between = np.arctanh(m) - beta * m, np.arctanh(abs(mean) / root) / root
    cold = np.arctanh(root / n) * n / root
    is_one = field > between
    return np.c_[np.where(is_one, beta, cold), np.sign(mean) * np.where(is_one, field, between)]


def newton_on_the_lattice(margins, n, chunk=64):
    """Return (β, h) and their standard errors. Chunks fit the cache; finished groups stop."""
    yes = np.arange(n + 1.0)
    s = 2 * yes - n
    q = s * s / (2 * n)
    exponent = np.array([q, s, -gammaln(yes + 1) - gammaln(n - yes + 1)])
    powers = np.array([np.ones(n + 1), q, s, q * q, q * s, s * s]).T
    mean, square = margins.mean(axis=0), np.einsum("ij,ij->j", margins, margins) / len(margins)
    point, errors = (
        np.c_[mean_field_start(mean, square, n), np.ones(mean.size)],
        np.empty((mean.size, 2)),
    )
    active = np.arange(mean.size)
    while active.size:
        sums = np.empty((active.size, 6))
        for first in range(0, active.size, chunk):
            weight = point[active[first : first + chunk]] @ exponent
            weight -= weight.max(axis=1, keepdims=True)
            np.maximum(weight, -700, out=weight)  # exp is slow where it underflows
            sums[first : first + chunk] = np.exp(weight, out=weight) @ powers
        eq, es, qq, qs, ss = sums.T[1:] / sums[:, 0]
        qq, qs, ss = qq - eq * eq, qs - eq * es, ss - es * es
        u, v, determinant = square[active] / (2 * n) - eq, mean[active] - es, qq * ss - qs * qs
        step = np.array([ss * u - qs * v, qq * v - qs * u]) / determinant
        size = np.sqrt(abs(step[0] * u + step[1] * v))
        step /= np.maximum(size, 1)
        # A step may not raise the weight of the other well by more than e².
        h = point[active, 1]
        room = np.maximum(abs(h) - 8 / n, 0) / 2 + 1 / n
        step /= np.maximum(-step[1] * np.sign(h) / room, 1)
        point[active, :2] += step.T
        errors[active] = np.sqrt(np.array([ss, qq]) / determinant / len(margins)).T
        active = active[size > 1e-8]
    return point[:, :2], errors


@target("β and a field for 1e4 groups of 100 ballots, N = 1000", {(): 30}, ["NumPy Newton"])
def _():
    return our_fits(1000), Entry(partial(newton_on_the_lattice, ballots(1000), 1000), GROUPS)


@target("β and a field for 1e4 groups of 100 ballots, N = 1e12", {(): 1 / 3}, ["ours at N = 1000"])
def _():
    return our_fits(10**12), our_fits(1000)


def in_a_loop(function):
    @numba.njit
    def loop(beta, n, field):
        out = np.empty(len(beta))
        for i in range(len(beta)):
            out[i] = function(beta[i], n[i], field[i])
        return out

    return loop


@numba.njit
def log_chance_of_a_tie(beta, n, field):
    return cw.scalar.logpmf(0, beta, n, field)


@numba.njit
def draw_each(generator, beta, n, field):
    out = np.empty(len(beta), np.int64)
    for i in range(len(beta)):
        out[i] = cw.scalar.draw_margin(generator, beta[i], n[i], field[i])
    return out


@numba.njit
def invert(square, n, field):
    return cw.scalar.solve_beta(square, n)


@numba.njit
def magnetize(beta, n, field):
    return cw.scalar.magnetization(beta, field)


NAMES = (
    "log_partition",
    "mean_square",
    "mean",
    "logpmf",
    "magnetization",
    "solve_beta",
    "draw_margin",
)


@target("scalar.{} in a compiled loop", dict.fromkeys(NAMES, 1 / 1.5), ["our array call"])
def _(name):
    """Each element has a law of its own, as in a loop that needs the scalar calls."""
    rng = np.random.default_rng(1)
    beta, n = rng.uniform(0, 2, 50_000), 2.0 * rng.integers(450, 550, 50_000)
    field = rng.uniform(-0.1, 0.1, beta.size)
    model, square = cw.CurieWeiss(beta, n, field), cw.CurieWeiss(beta, n).moment(2)
    loop, first, array_call = {
        "log_partition": (in_a_loop(cw.scalar.log_partition), beta, model.log_partition),
        "mean_square": (in_a_loop(cw.scalar.mean_square), beta, partial(model.moment, 2)),
        "mean": (in_a_loop(cw.scalar.mean), beta, partial(model.moment, 1)),
        "logpmf": (in_a_loop(log_chance_of_a_tie), beta, partial(model.logpmf, 0)),
        "magnetization": (in_a_loop(magnetize), beta, partial(cw.magnetization, beta, field)),
        "solve_beta": (in_a_loop(invert), square, partial(cw.solve_beta, square, n)),
        "draw_margin": (partial(draw_each, rng), beta, partial(model.sample_margins, 1, rng=rng)),
    }[name]
    return partial(loop, first, n, field), partial(array_call, workers=1)
