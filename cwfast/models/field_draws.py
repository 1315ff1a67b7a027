"""Exact draws in a random field: from a grid of fields if they are many, or else one by one."""

import math
from functools import cached_property

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast.models import sampling
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.mixed_draws import MixtureSampler, is_listed
from cwfast.models.single_draws import draw_singly

_DEPTH = 39.0  # the grid's relative error is below 2·exp(-39), and it leaves out less than that
_REACH = math.sqrt(2 * _DEPTH)  # of the grid, in spreads
_SET_UP = 2000  # single draws that take as long; as fixed as the streams
_MOST_FIELDS = 2**18  # over all groups


def grid_step(law: CurieWeiss, spread: Floats) -> Floats:
    """Return a step, in spreads, at which the trapezoidal rule gives every probability exactly.

    Moving the integral by i·t bounds its error by 2·M·exp(-2πt/step), where M is the most that the
    integrand grows. By Lee and Yang's theorem the zeros ±iθ of Z(h) are imaginary. Their sums of
    θ⁻² and θ⁻⁴ follow from the moments at zero field, and keep ln M below t²·stiffness/2 + ½ up to
    0.8 of the way to the first. For β < 0, the bound at β = 0 holds.
    """
    plain = CurieWeiss(np.maximum(law.beta, 0.0), law.population)
    second, fourth = plain.moment(2, workers=1), plain.moment(4, workers=1)
    over_zero = (((3 + 1e-12) * second**2 - fourth) / 12) ** 0.25
    stiffness = 1 + spread**2 * second
    t = 1 / np.maximum(spread * over_zero / 0.8, np.sqrt(stiffness / (2 * _DEPTH)))
    return np.ravel(2 * np.pi * t / (_DEPTH + 0.5 + t * t * stiffness / 2))


class FieldSampler:
    """Draws of a ``law`` whose field has a ``spread``. It keeps its tables between calls."""

    def __init__(self, law: CurieWeiss, spread: Floats) -> None:
        self._law, self._spread = law, spread

    @cached_property
    def _steps(self) -> Floats:
        return grid_step(self._law, self._spread)

    def _repays_grids(self, ballots: int) -> bool:
        if ballots < _SET_UP or not is_listed(self._law._parameters, ballots):
            return False
        fields = 2 * _REACH / self._steps
        draws_per_field = max(math.sqrt(np.max(self._law.population)) / 10, 2)
        return bool(fields.sum() <= _MOST_FIELDS and fields.mean() * draws_per_field <= ballots)

    @cached_property
    def _mixtures(self) -> list[MixtureSampler]:
        def on_grid(law: CurieWeiss, spread: float, step: float) -> MixtureSampler:
            reach = math.ceil(_REACH / step)
            z = step * np.arange(-reach, reach + 1)
            laws = CurieWeiss(law.beta, law.population, law.field + spread * z)
            chances = np.exp(-z * z / 2)
            return MixtureSampler(laws._parameters, chances / chances.sum())

        laws = map(self._law.element, range(self._steps.size)) if self._law.shape else [self._law]
        return list(map(on_grid, laws, self._spread.flat, self._steps))

    def draw(self, out: Ints, rng: np.random.Generator, workers: int | None) -> None:
        """Fill margins of shape (ballots, groups)."""
        if not self._repays_grids(len(out)):
            key = sampling.new_key(rng)
            draw_singly(self._law._parameters, self._spread.ravel(), key, out, workers)
            return
        column = out if out.shape[1] == 1 else np.empty((len(out), 1), np.int64)
        for g, mixture in enumerate(self._mixtures):
            mixture.draw(column, rng, workers)
            if column is not out:
                out[:, g] = column[:, 0]
