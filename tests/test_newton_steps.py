"""The compiled steps and ridges, against NumPy's linear algebra in plain coordinates."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cwfast._kernels.inference.newton_steps import newton_steps, ridges
from cwfast.estimation.ascent import bit_mask

pytestmark = pytest.mark.bounds

CHOICES = [(n, free) for n in (2, 3) for k in range(n + 1) for free in combinations(range(n), k)]


@pytest.mark.parametrize(("size", "free"), CHOICES)
def test_steps_and_ridges_solve_the_free_equations(size, free):
    rng, free = np.random.default_rng(size), list(free)
    root, score, frame = rng.normal(size=(size, 9)), rng.normal(size=size), np.eye(size)
    frame[1, 0] = 0.7
    information, lean, one = root @ root.T, frame[1, :1], np.ones(1)
    plain = frame.T @ information @ frame

    def solved(vector):
        result = np.zeros(size)
        result[free] = np.linalg.solve(plain[np.ix_(free, free)], vector[free])
        return result

    local = score[:, None].copy(), information[..., None].copy()
    step, gains = np.empty((size, 1)), np.empty((3, 1))
    newton_steps(np.ones((size, 1)), one, *local, lean, one, 0.0, bit_mask(free), step, gains)
    expected = solved(frame.T @ score)
    assert_allclose(step[:, 0], expected, rtol=1e-12)
    assert_allclose(gains[0], expected @ plain @ expected / 2, rtol=1e-12)

    for index in set(range(size)) - set(free):
        (tangent, direction), efficient = np.empty((2, size, 1)), np.empty((2, 1))
        ridges(*local, lean, index, bit_mask(free), tangent, direction, efficient)
        along = np.eye(size)[index] - solved(plain[index])
        assert_allclose(tangent[:, 0], along, rtol=1e-12)
        assert_allclose(efficient[:, 0], [score @ frame @ along, along @ plain @ along], rtol=1e-12)
