"""The tails of a margin under a random field.

P(S > s | h) rises with h, so the ends of a panel of fields bound its share of the integral. Panels
on which it hardly changes need only the normal law; the rest are split until they are smooth.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import log_ndtr

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.field_panels import FAR_FROM_CORNER, lobatto
from cwfast._kernels.law.tails import log_tails
from cwfast._kernels.numeric.bracket import out_of_steps
from cwfast._kernels.numeric.elementary import HALF_LN_2PI
from cwfast._support import blocks

_PLACES, _WEIGHTS = lobatto(25)
_TO_LAST_TERMS = np.linalg.inv(legendre.legvander(_PLACES, 24))[-3:].T
_CUTS = [0, 9, 15, 24]  # the nodes at which a panel is split
_EDGES = np.array([-8.0, -4.0, 0.0, 4.0, 8.0])  # in standard deviations
_TOLERANCE = 3e-9  # of a series' last terms; the rule's error is far less
_NEGLIGIBLE = 27.0  # in the log of a share
_MOST_PANELS = 20_000  # for one tail
_AT_A_TIME = 1024


class Questions(NamedTuple):
    """Flat arrays of one length."""

    beta: Floats
    population: Floats
    field: Floats
    observed: Floats
    spread: Floats
    margin: Floats

    def take(self, chosen: Ints | slice) -> "Questions":
        return Questions._make(values[chosen] for values in self)


def _step(asked: Questions) -> tuple[Floats, Floats]:
    """Return the field about which a large group's margin passes the given one, and the width."""
    beta, n, _, k, _, margin = asked
    beta = beta.clip(-1e30, 1e30)
    share = (margin + 1) / (k + 1)
    field = np.sign(share) * np.maximum(np.arctanh(abs(share)) - beta * abs(share), 0.0)
    gap = 1 - share**2
    stiffness = abs(1 / gap - beta) + n**-0.5
    width = np.sqrt(stiffness * (1 / n + stiffness * gap * (1 / k - 1 / n)))
    return field, np.where((beta > 1) & (field == 0), 1 / n, width)


def _log_mass(low: Floats, high: Floats, width: Floats) -> Floats:
    """Return the log of a standard normal probability, also of a far or a narrow range."""
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    narrow = np.log(width) - (low + high) ** 2 / 8 - HALF_LN_2PI
    return np.where(width * (1 + abs(low)) < 1e-5, narrow, near + np.log(-np.expm1(far - near)))


def _log_sums(levels: Floats, owner: Ints, size: int) -> Floats:
    total = np.full(size, -np.inf)
    np.logaddexp.at(total, owner, levels)
    return total


def _integrate(asked: Questions, workers: int | None) -> Floats:
    """Return ln P(S > margin), over panels in t = (h - origin)/spread."""
    spread, size = asked.spread, asked.spread.size
    origin = np.where(abs(asked.field) < FAR_FROM_CORNER * spread, 0.0, asked.field)
    mean = (asked.field - origin) / spread

    def levels(owner: Ints, places: Floats) -> Floats:
        beta, n, _, k, sd, margin = asked.take(owner.repeat(places.shape[1]))
        field = origin[owner].repeat(places.shape[1]) + sd * places.ravel()
        found = blocks.fill(log_tails, beta, n, field, k, margin, workers=workers)
        return np.maximum(found.above, -1e300).reshape(places.shape)

    step, width = _step(asked)
    step, width = ((step - origin) / spread).clip(-1e100, 1e100), (width / spread).clip(0, 1e100)
    edges = np.column_stack(
        [(step + np.outer(_EDGES, width)).T, np.add.outer(mean, _EDGES), -origin / spread]
    )
    edges = np.sort(edges.clip(-1e100, 1e100), axis=1)
    edges = np.column_stack([edges, np.maximum(edges[:, -1], mean) * 2 - mean + 30])
    ends = levels(np.arange(size), edges)
    owner = np.arange(size).repeat(edges.shape[1] - 1)
    total = np.full(size, -np.inf)
    while True:
        low, high, least, most = (a.ravel() for x in (edges, ends) for a in (x[:, :-1], x[:, 1:]))
        mass = _log_mass(low - mean[owner], high - mean[owner], high - low)
        floor = np.logaddexp(total, _log_sums(least + mass, owner, size))
        is_open = most + mass + np.log(-np.expm1(least - most)) > floor[owner] - _NEGLIGIBLE
        flat = np.logaddexp(least, most) - np.log(2) + mass
        total = np.logaddexp(total, _log_sums(flat[~is_open], owner[~is_open], size))
        if not is_open.any():
            return total
        owner, low, high, least, most = (a[is_open] for a in (owner, low, high, least, most))
        if np.bincount(owner).max() > _MOST_PANELS:
            out_of_steps()
        half = (high - low) / 2
        edges = low[:, np.newaxis] + np.outer(half, 1 + _PLACES)
        ends = np.column_stack([least, levels(owner, edges[:, 1:-1]), most])
        heights = ends - (edges - mean[owner, np.newaxis]) ** 2 / 2 - HALF_LN_2PI
        top, highest = heights.max(axis=1), np.full(size, -np.inf)
        values = np.exp(heights - top[:, np.newaxis])
        area, error = values @ _WEIGHTS, abs(values @ _TO_LAST_TERMS).max(axis=1)
        unit = top + np.log(half)
        is_near = error < 1e-3 * area
        floor = np.maximum(floor, _log_sums((unit + np.log(area))[is_near], owner[is_near], size))
        np.maximum.at(highest, owner, top)
        # Rounding moves the field, by a share of the distance over which the tail changes.
        moved = abs(origin[owner] / spread[owner] + low) + abs(asked.beta[owner]).clip(
            0, 1e30
        ) / spread[owner] * (asked.beta[owner] < 0)
        noise = 1e-14 * abs(top) + 1e-15 * moved * np.minimum(most - least, 30) / half
        is_done = (error <= noise * area) | (
            np.log(error) + unit < floor[owner] + np.log(_TOLERANCE)
        )
        is_done |= top < highest[owner] - 3 * _NEGLIGIBLE
        total = np.logaddexp(total, _log_sums((unit + np.log(area))[is_done], owner[is_done], size))
        edges[:, -1] = high
        edges, ends = edges[~is_done][:, _CUTS], ends[~is_done][:, _CUTS]
        owner = owner[~is_done].repeat(len(_CUTS) - 1)


def log_upper_tails(asked: Questions, workers: int | None) -> Floats:
    """Return ln P(S > margin), for a positive spread and a margin that can occur and be passed."""
    # Integrate the smaller tail, from which the other keeps its digits.
    is_large = _step(asked)[0] < asked.field
    asked = asked._replace(
        field=np.where(is_large, -asked.field, asked.field),
        margin=np.where(is_large, -asked.margin - 2, asked.margin),
    )
    starts = range(0, asked.margin.size, _AT_A_TIME)
    with np.errstate(all="ignore"):
        found = np.concatenate(
            [_integrate(asked.take(slice(i, i + _AT_A_TIME)), workers) for i in starts]
        )
        found = np.where(found < -1e299, -np.inf, np.minimum(found, 0.0))
        return np.where(is_large, np.log1p(-np.exp(found)), found)
