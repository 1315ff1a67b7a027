"""Newton's method on one likelihood of many parameters, which may have no finite maximum."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._support.roots import find_roots
from cwfast.estimation.joint.joint_likelihood import Iterate
from cwfast.estimation.joint.structure import largest

_MOST_TRIALS = 60  # along one line
_SETTLED = 1e-6  # standard errors; after one more step the error is the square of that
_NEGLIGIBLE_STEP = 1e-9  # standard errors; a final step this short is not taken
_LEVELLING = 1e-6  # below this gain, a step that stays long is running off to infinity
_LONG = 0.02  # any such step changes the odds of a single vote by more than this
# So many steps of so small a gain, which hardly falls, follow a bending valley to infinity.
_PATIENCE, _CRAWL = 20, 0.05
_FLAT = 1e-14  # of the largest eigenvalue

Surface = Callable[[Floats], Iterate]
Outcome = Literal["converged", "unbounded", "flat", "astray", "unfinished"]


class Ascent(NamedTuple):
    point: Iterate
    outcome: Outcome
    root: Floats  # times its transpose, the inverse of the information
    loose: Floats  # columns: the way in which the estimate runs off, or those that are flat


def _decompose_information(information: Floats) -> tuple[Floats, Floats]:
    """Return `Ascent.root`, and as columns the directions of zero or negative curvature.

    The eigenvalues are taken on the scale that gives the matrix a unit diagonal.
    """
    size = abs(information.diagonal())
    scale = np.where(size > 1e-100, size, 1.0) ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, np.newaxis])
    vectors, threshold = scale[:, np.newaxis] * vectors, _FLAT * max(values[-1], 1.0)
    return vectors / np.sqrt(np.maximum(abs(values), threshold)), vectors[:, values <= threshold]


def _take_final_step(surface: Surface, point: Iterate, root: Floats) -> Ascent:
    """Refine a point whose score is 0 within tolerance, if Newton's step reduces that score.

    At large N the step is mostly rounding error. It can cross into parameters at which another
    mode dominates, and the log-likelihood is lower by millions.
    """
    distances = point.score.dot(root)
    if (distance := largest(distances)) > _NEGLIGIBLE_STEP:
        trial = surface(point.vector + root.dot(distances))
        if trial.value >= point.value - point.rounding:
            trial_root, flat_directions = _decompose_information(trial.information)
            if not flat_directions.size and largest(trial.score.dot(trial_root)) < distance:
                point, root = trial, trial_root
    return Ascent(point, "converged", root, root[:, :0])


def _along(surface: Surface, start: Iterate, step: Floats) -> Iterate:
    """Go along a step until the slope has lost half of its size.

    At large N the likelihood has a sharp ridge wherever two wells are equally likely. Halving the
    step would hop from side to side of it, and this lands on it.
    """
    step = step * min(1.0, (2 + largest(start.vector) / 2) / largest(step))
    first_slope, best, trials = start.score.dot(step), start, 0

    def descent(length: float) -> tuple[float, float]:
        """Return how the surface falls and bends there, with a fall of 0 where that will do."""
        nonlocal best, trials
        found, trials = surface(start.vector + length * step), trials + 1
        slope, is_high = found.score.dot(step), found.value >= start.value - found.rounding
        is_flat = abs(slope) <= first_slope / 2
        if is_high and (is_flat or slope > 0):
            best = found
        if (is_high and is_flat) or (best is found and length >= 4) or trials >= _MOST_TRIALS:
            return 0.0, 1.0
        if slope >= 0 and not is_high:  # past a trough, so bisect
            return 1.0, 0.0
        bend = max(float(step @ found.information @ step), slope / length)  # at most doubles it
        return -slope, bend

    def equations(lengths: Floats, _: Ints) -> tuple[Floats, Floats, Floats]:
        fall, bend = descent(lengths[0])
        return np.array([fall]), np.array([bend]), np.zeros(1)

    fall, bend = descent(1.0)
    if fall:  # the whole step will not do
        low, high = (0.0, 1.0) if fall > 0 else (1.0, np.inf)
        length = 1 - fall / bend if bend > 0 else 0.5
        find_roots(equations, np.array([length if length > 0 else 0.5]), low, high)
    return best


def maximise(
    surface: Surface, point: Iterate, steps: Iterable[int], is_astray: Callable[[Floats], bool]
) -> Ascent:
    """Climb from a point. Where the surface is not concave, its curvature is taken by size."""
    last_gain, slow_steps, crawled = np.inf, 0, 0
    for _ in steps:
        root, flat_directions = _decompose_information(point.information)
        distances = point.score.dot(root)  # to the top along each direction, in standard errors
        # The score has about the value's rounding, and that of the parameters adds to it.
        noise = point.rounding * abs(root).sum(axis=0)
        noise += 1e-15 * abs(point.vector).dot(abs(point.information.dot(root)))
        clear = distances * (abs(distances) > noise)
        step, gain = root.dot(distances), float(distances.dot(distances))
        if largest(clear) <= _SETTLED:
            if flat_directions.size:
                return Ascent(point, "flat", root, flat_directions)
            if largest(step) > _LONG:
                return Ascent(point, "flat", root, step[:, np.newaxis])
            return _take_final_step(surface, point, root)
        # Near a finite maximum the gain falls ever faster. Towards infinity it falls by e a step.
        slow_steps = slow_steps + 1 if largest(step) > _LONG and gain > last_gain / 10 else 0
        if gain <= _LEVELLING and slow_steps >= 3:
            return Ascent(point, "unbounded", root, np.column_stack([step, flat_directions]))
        step = root.dot(clear)  # noise in one direction would hide the others' slope
        crawled = crawled + 1 if last_gain / 2 < gain < _CRAWL else 0
        last_gain, before, point = gain, point, _along(surface, point, step)
        if is_astray(point.vector) or crawled >= _PATIENCE:
            return Ascent(point, "astray", root, root[:, :0])
        if point is before:
            break
    return Ascent(point, "unfinished", root, root[:, :0])
