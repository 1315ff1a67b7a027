"""The law of a sum of independent whole numbers, with relative accuracy far into its tails."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from cwfast._kernels.compile import Floats, Ints

_DIRECT_UP_TO = 2e8  # additions
_DEEPEST = 690.0  # -ln of the least probability that is kept, about 1e-300
_STRIDE = 20.0  # the divergence between neighbouring tilts: for a normal law, 4.5 sds apart
_LEFT_OUT = 42.0  # -ln of a tilted law's mass outside its transform's window


class _Tilt(NamedTuple):
    """One term's law times exp(θ·value). Values are measured from the centre, a whole number."""

    theta: float
    centre: int
    cumulant: float  # ln E exp(θ·(value - centre))
    chances: Floats
    mean: float
    sd: float


def _tilt(values: Ints, logs: Floats, theta: float) -> _Tilt:
    centre = int(values[np.argmax(logs + theta * values)])
    weights = logs + theta * (values - centre)
    chances = np.exp(weights - weights.max())
    cumulant, chances = weights.max() + math.log(chances.sum()), chances / chances.sum()
    mean = chances @ (values - centre)
    return _Tilt(
        theta, centre, cumulant, chances, mean, math.sqrt(chances @ (values - centre - mean) ** 2)
    )


def _tilts(values: Ints, logs: Floats, count: int, direction: int) -> Iterator[_Tilt]:
    """Yield laws that move outward, until the sum is at an end or too rare to matter."""
    law, end = _tilt(values, logs, 0.0), -1 if direction > 0 else 0
    while (
        count * (law.theta * law.mean - law.cumulant) < _DEEPEST
        and count * (1 - law.chances[end]) > 0.1
    ):
        step = direction * min(math.sqrt(_STRIDE / count) / (law.sd + 1e-300), _STRIDE)
        while (
            count
            * step
            * (
                (new := _tilt(values, logs, law.theta + step)).centre
                - law.centre
                + new.mean
                - law.mean
            )
            > 1.2 * _STRIDE
        ):
            step *= 0.8
        yield (law := new)


def _window(values: Ints, logs: Floats, count: int, law: _Tilt) -> tuple[int, int]:
    """Return the least and the greatest sum that matter under a tilt, by Chernoff's bound."""
    offsets, ends = values - law.centre, []
    for side in (-1, 1):
        steps = side * 2.0 ** np.arange(-14, 4, 0.5) / max(law.sd, 1e-3)
        weights = logs - law.cumulant + (law.theta + steps[:, np.newaxis]) * offsets
        cumulants = np.logaddexp.reduce(weights, axis=1)
        ends.append(
            count * law.centre
            + side * math.ceil(((count * cumulants + _LEFT_OUT) / abs(steps)).min())
        )
    return max(ends[0], count * int(values[0])), min(ends[1], count * int(values[-1]))


def _by_transforms(values: Ints, logs: Floats, count: int) -> tuple[Ints, Floats]:
    """A transform is accurate only near its peak, so each stretch of sums takes its own tilt."""
    laws = [
        *list(_tilts(values, logs, count, -1))[::-1],
        _tilt(values, logs, 0.0),
        *_tilts(values, logs, count, 1),
    ]
    sums, chances, start = [], [], 0
    for law, following in zip(laws, [*laws[1:], None], strict=True):
        low, high = _window(values, logs, count, law)
        stop = high + 1
        if following is not None:  # where the two tilts raise a sum's probability equally
            gap = (
                following.cumulant
                - law.cumulant
                + following.theta * (following.centre - law.centre)
            )
            stop = count * law.centre + math.ceil(count * gap / (following.theta - law.theta))
        size = fft.next_fast_len(high - low + 1, real=True)
        transform = fft.rfft(np.bincount((values - law.centre) % size, law.chances, size))
        matters = transform.real**2 + transform.imag**2 > math.exp(-2 * _LEFT_OUT / count)
        powers = np.zeros_like(transform)
        powers[matters] = transform[matters] ** count
        tilted = fft.irfft(powers, size)
        offsets = np.arange(max(start, low), min(stop, high + 1)) - count * law.centre
        here = tilted.take(offsets, mode="wrap")
        is_real = here > 4e-16 * (count + 50) * tilted.max()  # the rest is rounding
        sums.append(offsets[is_real] + count * law.centre)
        chances.append(
            np.exp(np.log(here[is_real]) + (count * law.cumulant - law.theta * offsets[is_real]))
        )
        start = max(start, stop)
    return np.concatenate(sums), np.concatenate(chances)


def _directly(values: Ints, logs: Floats, count: int) -> tuple[Ints, Floats]:
    total = np.ones(1)
    for _ in range(count):
        before, total = total, np.zeros(total.size + values[-1])
        for value, chance in zip(values, np.exp(logs), strict=True):
            total[value : value + before.size] += chance * before
    return np.arange(total.size), total


def law_of_sum(values: Ints, logs: Floats, count: int) -> tuple[Ints, Floats]:
    """Return the sums of ``count`` terms and their probabilities, given a term's rising values."""
    possible = logs > -2 * _DEEPEST
    least, logs = int(values[possible][0]), logs[possible]
    values = values[possible] - least
    if count == 1 or values.size == 1:
        sums, chances = values, np.exp(logs)
    elif count * values.size * (count * float(values[-1]) / 2 + 2000) <= _DIRECT_UP_TO:
        sums, chances = _directly(values, logs, count)
    else:
        sums, chances = _by_transforms(values, logs, count)
    return sums[chances > 0] + count * least, chances[chances > 0]
