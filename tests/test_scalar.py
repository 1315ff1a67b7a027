"""`cw.scalar` inside users' compiled loops, and the magnetization in a field."""

import mpmath as mp
import numba
import numpy as np
import oracle
import pytest
from scipy import stats

import cwfast as cw

CASES = [(0.5, 7, 0.3), (1.5, 40, -0.02), (-3.0, 301, 1.0), (1.0, 400, 0.0)]


@pytest.mark.parametrize(
    ("beta", "field"),
    [
        *[(0.5, 0.3), (1.5, -0.2), (1.0, 1e-30), (1 + 1e-9, 1e-14), (0.999, 1e-200), (3.0, 1e-300)],
        *[(0.0, 2.0), (-1e6, 1e6), (-1e15, 1e15), (-40.0, -3.0), (30.0, 1.0), (1 - 1e-12, 1e-20)],
    ],
)
def test_the_magnetization_solves_its_equation(beta, field):
    low, high = mp.mpf("1e-250"), mp.mpf(1)
    for _ in range(200):  # bisection on the logarithm
        m = mp.sqrt(low * high)
        low, high = (m, high) if mp.tanh(beta * m + abs(field)) > m else (low, m)
    expected = np.copysign(float(m), field)
    assert cw.magnetization(beta, field) == pytest.approx(expected, rel=2e-15, abs=0)


def test_the_magnetization_broadcasts_and_has_its_limits():
    found = cw.magnetization([[-np.inf], [1.5], [np.inf]], [-0.1, 0.0])
    np.testing.assert_array_equal(found[[0, 2]], [[0, 0], [-1, 1]])
    assert found[1, 1] == cw.magnetization(1.5)
    with pytest.raises(ValueError, match="field must be a number"):
        cw.magnetization(1.0, np.nan)
    with pytest.raises(ValueError, match=r"beta \(2,\), field \(3,\)"):
        cw.magnetization([1, 2], [1, 2, 3])


def test_a_call_in_a_compiled_loop():
    @numba.njit
    def mean_squares(beta, n, field):
        return [cw.scalar.mean_square(beta[i], n[i], field[i]) for i in range(len(beta))]

    beta, n, field = map(np.array, zip(*CASES, strict=True))
    expected = [float(oracle.mean(oracle.pmf(*case), lambda s: s * s)) for case in CASES]
    np.testing.assert_allclose(mean_squares(beta, n, field), expected, rtol=1e-13)
    for name, bad in [("beta", (beta * np.nan, n, field)), ("population", (beta, n * 0, field))]:
        with pytest.raises(ValueError, match=name):
            mean_squares(*bad)
    with pytest.raises(ValueError, match="field"):
        mean_squares(beta, n, field + np.inf)


def test_float32_arguments_are_computed_in_float64():
    expected = float(oracle.mean(oracle.pmf(1.5, 1000, 0.125), lambda s: s * s))
    actual = cw.scalar.mean_square(*np.array([1.5, 1000, 0.125], np.float32))
    assert actual == pytest.approx(expected, rel=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(("beta", "n", "field"), CASES)
def test_each_function_against_plain_sums(beta, n, field):
    law, total = oracle.pmf(beta, n, field), mp.fsum(oracle.weights(beta, n, field).values())
    square = float(oracle.mean(oracle.pmf(beta, n), lambda s: s * s))
    for found, expected in [
        (cw.scalar.log_partition(beta, n, field), mp.log(total)),
        (cw.scalar.mean(beta, n, field), oracle.mean(law, lambda s: s)),
        (cw.scalar.logpmf(4 - n, beta, n, field), mp.log(law[4 - n])),
        (cw.scalar.logpmf(n - 1, beta, n, field), -np.inf),
        (cw.scalar.solve_beta(square, n), beta),
        (cw.scalar.magnetization(beta, field), cw.magnetization(beta, field)),
    ]:
        assert found == pytest.approx(float(expected), rel=1e-12)
    with pytest.raises(ValueError, match="mean_square"):
        cw.scalar.solve_beta(n * n + 1.0, n)


def test_an_error_in_prange_leaves_no_output_unwritten(python):
    """In a process of its own, since Numba drops an exception only on a first call."""
    code = """
        import math, warnings
        import numba, numpy as np, cwfast as cw
        from cwfast._kernels.compile import helper
        from cwfast._kernels.numeric.bracket import out_of_steps

        @helper
        def fail_at_field_1(beta, field):
            if field == 1.0:
                out_of_steps()
            return beta

        cw.scalar.biased_magnetization = fail_at_field_1

        @numba.njit
        def call_indirectly(beta, field):
            return cw.scalar.magnetization(beta, field=field)

        @numba.njit(parallel=True)
        def fill(beta, field):
            out = np.full(len(beta), -7.0)
            for i in numba.prange(len(beta)):
                out[i] = call_indirectly(beta[i], field[i])
            return out

        for index in range(8):  # on the calling thread, and on the other
            for beta_value, field_value, message in [
                (math.nan, 0.0, "ValueError: beta must be a number"),
                (0.5, 1.0, "ArithmeticError"),
            ]:
                beta, field, expected = np.arange(8.0), np.zeros(8), np.arange(8.0)
                beta[index], field[index], expected[index] = beta_value, field_value, math.nan
                with warnings.catch_warnings(record=True, action="always") as caught:
                    np.testing.assert_array_equal(fill(beta, field), expected)
                (warning,) = caught
                assert warning.category is RuntimeWarning and message in str(warning.message)

        import sys
        sys.unraisablehook = lambda report: print(report.exc_type.__name__)
        with warnings.catch_warnings(action="error"):
            np.testing.assert_array_equal(fill(beta, field), expected)
        try:
            call_indirectly(0.5, 1.0)
        except ArithmeticError:
            print("raised")
    """
    assert python(code, NUMBA_NUM_THREADS=2).split() == ["RuntimeWarning", "raised"]


@pytest.mark.slow
def test_prange_and_the_users_own_cache(python):
    """In a process of its own, since Numba's threads must not outlive a test."""
    code = """
        import numba, numpy as np, cwfast as cw

        @numba.njit(parallel=True, cache=True)
        def table(beta, n, generators):
            out = np.zeros((len(beta), 2))
            for i in numba.prange(len(beta)):
                out[i, 0] = cw.scalar.mean_square(beta[i], n, 0.01)
                out[i, 1] = cw.scalar.draw_margin(generators[np.int64(i)], beta[i], n, 0.01)
            return out

        beta, generators = np.linspace(-1, 3, 200), np.random.default_rng(1).spawn(200)
        model = cw.CurieWeiss(beta, 10**15, 0.01)
        squares, margins = table(beta, 10**15, numba.typed.List(generators)).T
        np.testing.assert_allclose(squares, model.moment(2), rtol=1e-13)
        np.testing.assert_allclose(margins**2, squares, rtol=1e-4)
        beta[[0, -2]] = squares[[0, -2]] = np.nan  # on each thread
        found = table(beta, 10**15, numba.typed.List(generators))
        np.testing.assert_array_equal(found[:, 0], squares)
        assert found[0, 1] == found[-2, 1] == -(2**63)
        print(len(table.stats.cache_hits))
    """
    assert [python(code, NUMBA_NUM_THREADS=2) for _ in range(2)] == ["0\n", "1\n"]


@numba.njit
def draws(generator, beta, n, field, count):
    return np.array([cw.scalar.draw_margin(generator, beta, n, field) for _ in range(count)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("beta", "n", "field"),
    [
        *CASES,
        *[(0.0, 200, 0.0), (-9.0, 1000, 0.01), (1.5, 10**15, 5e-16), (1.0, 10**12, -1e-9)],
        *[(np.inf, 5, 0.1), (-np.inf, 5, -0.3), (0.0, 1, 0.2)],
    ],
)
def test_draws_follow_the_law(beta, n, field):
    count, model = 200_000, cw.CurieWeiss(beta, n, field)
    margins = draws(np.random.default_rng(1), beta, n, field, count)
    edges = np.unique(model.ppf(np.r_[1e-4, 1e-3, np.arange(1, 60) / 60, 0.999, 0.9999]))
    expected = count * np.diff(model.cdf(edges), prepend=0, append=1)
    found = np.bincount(edges.searchsorted(margins), minlength=expected.size)
    assert ((margins - n) % 2 == 0).all()
    assert not found[expected == 0].any()
    assert stats.chisquare(found[expected > 0], expected[expected > 0]).pvalue > 1e-3
