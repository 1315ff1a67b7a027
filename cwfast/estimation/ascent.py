"""Newton's method with a line search, on the surfaces of many groups at once."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.field_means import LAST_STEP, NEGLIGIBLE_STEP
from cwfast._kernels.inference.newton_steps import depth, newton_steps
from cwfast._kernels.numeric.bracket import MAX_STEPS, out_of_steps
from cwfast._support.roots import Equations, find_roots
from cwfast.estimation.surface import Local, Place, Surface

_LONGEST = 1e3  # of a line search, in steps
_NEWTON_TRIALS = 40  # before `find_roots_with_inexact_slopes` switches to bisection
_LEVEL = 1e-18  # the gain per ballot below which a slope towards infinity has levelled off
_NEAR_LIMIT = 0.01  # a gain that is not worth following beyond the reach
# Steps without a gain to show. Moving a rare well's weight by a factor of N takes ln N of them.
_PATIENCE = 60


class Summit(NamedTuple):
    """Where the climb ended. If the likelihood levels off, that is far out along ``drift``."""

    point: Floats
    local: Local
    drift: Floats  # the next step, in units of the smooth scale


class Step(NamedTuple):
    """Newton's, with what it means for the log-likelihood."""

    change: Floats  # in each parameter
    gain: Floats
    least_gain: Floats  # that of a step that only undoes the point's rounding
    noise: Floats  # the error of the value


def dot(a: Floats, b: Floats) -> Floats:
    """Sum a product over the parameters, which are the last axis but one."""
    return (a * b).sum(axis=-2)


def bit_mask(parameters: Sequence[int]) -> int:
    return sum(1 << j for j in parameters)


def newton_step(surface: Surface, place: Place, groups: Ints, free: Sequence[int]) -> Step:
    arrays = map(np.ascontiguousarray, (place.point, *place.local))
    change, gains = np.empty(place.point.shape), np.empty((3, groups.size))
    lean, count = surface.lean[groups], surface.ballots.count[groups]
    newton_steps(*arrays, lean, count, surface.error, bit_mask(free), change, gains)
    return Step(change, *gains)


def find_roots_with_inexact_slopes(
    equations: Equations, start: Floats, low: ArrayLike = -np.inf
) -> Floats:
    """Call `find_roots`, and bisect where Newton's method has not converged in `_NEWTON_TRIALS`.

    A slope that is half of the true one makes it alternate between the ends of its bracket.
    """
    trials = itertools.count()

    def evaluate(x: Floats, indices: Ints) -> tuple[Floats, Floats, Floats]:
        value, slope, scale = equations(x, indices)
        return value, slope if next(trials) < _NEWTON_TRIALS else slope * np.nan, scale

    return find_roots(evaluate, start, low)


def _search_line(
    surface: Surface, point: Floats, local: Local, groups: Ints, step: Floats, noise: Floats
) -> None:
    """Move ``point`` and ``local`` along a step, until the slope has lost half of its size."""
    start, height = point.copy(), local.value.copy()
    step = step / np.maximum((abs(step) / surface.longest_step(point)).max(axis=0), 1.0)
    direction = surface.framed(step, groups)
    first_slope = dot(direction, local.score)

    def equations(length: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        trial, along = start[:, which] + length * step[:, which], direction[:, which]
        found = surface.at(trial, groups[which])
        slope, curvature = dot(along, found.score), dot(along, dot(found.information, along))
        is_high = found.value >= height[which] - noise[which]
        is_flat = (abs(slope) <= first_slope[which] / 2) | (first_slope[which] <= noise[which])
        kept = is_high & (is_flat | (slope > 0))
        point[:, which[kept]] = trial[:, kept]
        local.put(which[kept], found.take(kept))
        is_idle = (length > 1) & (found.value <= height[which] + noise[which])
        is_done = (is_high & (is_flat | is_idle)) | (length < 1e-30) | (kept & (length > _LONGEST))
        overshot = ~is_high & ~(slope < 0)  # past a trough, so bisect
        if surface.error:  # in the depths a quadrature's curvature is no guide
            overshot |= ~is_high & (depth(found.value, surface.ballots.count[groups[which]]) > 0)
        fall = np.where(is_done, 0.0, np.where(overshot, 1.0, -slope))
        return fall, np.where(overshot, np.nan, curvature), 0 * length

    find_roots_with_inexact_slopes(equations, np.ones(groups.size), 0.0)


def _take_final_steps(
    surface: Surface, summit: Summit, groups: Ints, indices: Ints, step: Floats, noise: Floats
) -> None:
    """Move ``summit`` by ``step`` at ``indices``, unless the value falls by more than ``noise``."""
    trial = summit.point[:, indices] + step
    local = surface.at(trial, groups[indices])
    is_accepted = local.value >= summit.local.value[indices] - noise
    summit.point[:, indices[is_accepted]] = trial[:, is_accepted]
    summit.local.put(indices[is_accepted], local.take(is_accepted))


def _highest(summits: Sequence[Summit]) -> Summit:
    best = summits[0]
    for other in summits[1:]:
        higher: NDArray[np.bool_] = ~(other.local.value <= best.local.value + 1e-9)
        higher &= ~np.isnan(other.local.value)
        best.point[:, higher] = other.point[:, higher]
        best.drift[:, higher] = other.drift[:, higher]
        best.local.put(higher, other.local.take(higher))
    return best


def climb(surface: Surface, starts: Sequence[Place], groups: Ints, free: Sequence[int]) -> Summit:
    """Maximise over the ``free`` parameters, from the highest of some starts, which it uses up.

    A small gain does not end the climb: a well of weight 1/N sets the variance of S, although it
    hardly changes the likelihood.

    With every parameter free the result is an estimate, and is a point that has been evaluated.
    A profile saves that evaluation, and predicts the gain of a final step of at most `LAST_STEP`.
    """
    summit = _highest([Summit(*start, np.zeros(start.point.shape)) for start in starts])
    points, locals_, drift = summit
    active, idle = np.arange(groups.size), np.zeros(groups.size)
    last_size, highest = np.full(groups.size, np.inf), locals_.value.copy()
    point, local = points, locals_
    held = [index for index in range(len(points)) if index not in free]
    for _ in range(MAX_STEPS):
        where = slice(None) if active.size == groups.size else active
        chosen = groups[where]
        step, gain, least_gain, noise = newton_step(surface, Place(point, local), chosen, free)
        with np.errstate(all="ignore"):
            drift[:, where] = relative = step / surface.scale(point, chosen)
        size = abs(relative).max(axis=0)
        is_last = size <= LAST_STEP
        if held:
            points[:, where] = point + np.where(is_last, step, 0.0)
            locals_.value[where] = local.value + np.where(is_last, gain, 0.0)
        elif (final := (is_last & (size > NEGLIGIBLE_STEP)).nonzero()[0]).size:
            _take_final_steps(surface, summit, groups, active[final], step[:, final], noise[final])
        if is_last.all():
            return summit
        is_level = gain <= least_gain + _LEVEL * surface.ballots.count[chosen]
        is_level &= size > last_size / 2
        is_level |= (point[0] > surface.far(0, 1, chosen)) & (step[0] > 0)
        # A held field h competes with β down to about -N·|h|. Below that, gains are rounding error.
        held_bound = surface.ballots.population[chosen] * abs(point[held]).sum(axis=0)
        is_level |= (point[0] < -10 * (surface.reach[chosen] + held_bound)) & (step[0] < 0)
        if surface.has_ridge:
            is_level |= (point[0] <= -surface.reach[chosen]) & (step[0] < 0) & (gain < _NEAR_LIMIT)
        (going,) = (~is_last & ~is_level & (idle < _PATIENCE) & np.isfinite(size)).nonzero()
        if not going.size:
            return summit
        active, point, local = active[going], point[:, going], local.take(going)
        _search_line(surface, point, local, groups[active], step[:, going], noise[going])
        # Winning back what rounding let it lose is no gain, or a climb could go round in circles.
        has_gained = local.value > highest[active] + noise[going]
        highest[active] = np.fmax(highest[active], local.value)
        is_stuck = (point == points[:, active]).all(axis=0)
        idle = np.where(is_stuck, _PATIENCE, np.where(has_gained, 0, idle[going] + 1))
        last_size = size[going]
        points[:, active] = point
        locals_.put(active, local)
    out_of_steps()
    return summit


def highest_summit(surface: Surface) -> Summit:
    """Maximise over all parameters, from each of the surface's starts."""
    return _highest(
        [climb(surface, [x], surface.groups, range(len(x.point))) for x in surface.starts()]
    )
