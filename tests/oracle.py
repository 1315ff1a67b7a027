"""Slow and plain versions of the law in mpmath, sharing no code or method with the package."""

import itertools
from functools import cache

import mpmath as mp
import numpy as np

mp.mp.dps = 90


def log_binomial(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def log_weight(beta, n, field, s):
    s = mp.mpf(s)
    return log_binomial(n, (n + s) / 2) + mp.mpf(beta) * s * s / (2 * n) + mp.mpf(field) * s


@cache
def _counts(n):
    counts = [mp.mpf(1)]
    for yes in range(n):
        counts.append(counts[-1] * (n - yes) / (yes + 1))
    return counts


def weights(beta, n, field=0.0):
    """Return {margin: weight} over the whole lattice."""
    beta, field = mp.mpf(beta), mp.mpf(field)
    margins = range(-n, n + 1, 2)
    return {
        s: count * mp.exp(beta * s * s / (2 * n) + field * s)
        for s, count in zip(margins, _counts(n), strict=True)
    }


def pmf(beta, n, field=0.0, seen=None):
    """Return {margin: probability}; for a subset, as a mixture of hypergeometric laws."""
    whole = weights(beta, n, field)
    total = mp.fsum(whole.values())
    if seen in (None, n):
        return {s: w / total for s, w in whole.items()}
    return {s: w / total for s, w in _mix(whole, n, seen).items()}


def _mix(whole, n, seen):
    each = [w / count for w, count in zip(whole.values(), _counts(n), strict=True)]
    rest = _counts(n - seen)
    return {
        2 * yes - seen: count * mp.fdot(rest, each[yes : yes + n - seen + 1])
        for yes, count in enumerate(_counts(seen))
    }


def mean(law, function):
    return mp.fsum(p * function(mp.mpf(s)) for s, p in law.items())


def correlation(beta, n, field, k):
    law = pmf(beta, n, field, k)
    return mp.fsum(p * (-1) ** ((k - s) // 2) for s, p in law.items())


def fisher_information(beta, n, field=0.0, seen=None):
    whole = pmf(beta, n, field)
    centre = mean(whole, lambda s: s * s)
    if seen in (None, n):
        return mean(whole, lambda s: (s * s - centre) ** 2) / (4 * n * n)
    part = _mix(whole, n, seen)
    moved = _mix({s: p * (s * s - centre) / (2 * n) for s, p in whole.items()}, n, seen)
    return mp.fsum(moved[s] ** 2 / part[s] for s in part)


def configurations(beta, n, field=0.0):
    """Return all 2^n vote vectors and their probabilities."""
    votes = np.array(list(itertools.product((-1, 1), repeat=n)))
    margin = votes.sum(axis=1)
    energy = beta * margin**2 / (2 * n) + field * margin
    weight = np.exp(energy - energy.max())
    return votes, weight / weight.sum()


def _peaks(beta, n, field):
    """Return the roots of the mean-field equation that can be reached from x = ±1."""
    roots = []
    for start in (1, -1):
        low, high = mp.mpf(0), mp.mpf(abs(beta) + abs(field) + 1)
        if beta > 1 and start * field < 0:
            low = mp.acosh(mp.sqrt(beta))
        for _ in range(200):
            y = (low + high) / 2
            low, high = (low, y) if y > beta * mp.tanh(y) + start * field else (y, high)
        roots.append(start * mp.tanh(y))
    return roots


@cache
def _gauss(points=24):
    return mp.gauss_quadrature(points, "legendre")


def wide_nodes(beta, n, field=0.0):
    """Return {real margin: weight} by Gauss-Legendre, for a law that spans many margins.

    The integral equals the lattice sum of a smooth function, by Poisson summation.
    """
    spans = []
    for x in _peaks(mp.mpf(beta), n, mp.mpf(field)):
        peak, ends = log_weight(beta, n, field, n * x), []
        for direction in (-1, 1):
            reach = mp.mpf(16)
            while log_weight(beta, n, field, n * x + direction * reach) > peak - 90:
                reach *= 1.25
                if direction * x < 0 and reach > abs(n * x):
                    reach = abs(n * x)
                    break
            ends.append(n * x + direction * reach)
        spans.append(ends)
    (a, b), (c, d) = sorted(spans)
    spans = [(a, 0), (0, max(b, d))] if b >= c else [(a, b), (c, d)]
    nodes = {}
    for low, high in spans:
        half = (high - low) / 16
        for panel in range(8):
            for x, w in zip(*_gauss(), strict=True):
                s = low + half * (2 * panel + 1 + x)
                nodes[s] = w * half / 2 * mp.exp(log_weight(beta, n, field, s))
    return nodes


def wide_pmf(beta, n, field=0.0):
    nodes = wide_nodes(beta, n, field)
    total = mp.fsum(nodes.values())
    return {s: w / total for s, w in nodes.items()}


def hypergeometric(n, s, seen, margin):
    """Return P(Σ = margin | S = s), for real s."""
    yes, seen_yes = (n + mp.mpf(s)) / 2, (seen + margin) // 2
    both = log_binomial(yes, seen_yes) + log_binomial(n - yes, seen - seen_yes)
    return mp.exp(both - log_binomial(n, seen))


def wide_log_sf(beta, n, field, s):
    """Return ln P(S > s) for a margin at or past the last peak, by Euler-Maclaurin."""
    first = log_weight(beta, n, field, s + 2)

    def term(steps):
        return mp.exp(log_weight(beta, n, field, s + 2 + 2 * steps) - first)

    reach = mp.mpf(16)
    while term(reach) > 1e-30:
        reach *= 1.5
    half = reach / 16
    points = [(half * (2 * k + 1 + x), w) for k in range(8) for x, w in zip(*_gauss(), strict=True)]
    total = half * mp.fsum(w * term(x) for x, w in points) + mp.mpf(1) / 2
    total -= mp.fsum(
        mp.bernoulli(2 * r) / mp.factorial(2 * r) * mp.diff(term, 0, 2 * r - 1) for r in (1, 2, 3)
    )
    return first + mp.log(total / mp.fsum(wide_nodes(beta, n, field).values()))
