"""With NUMBA_DISABLE_JIT=1 the kernels run as plain Python, and give what compiled code gives."""

import os
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import cwfast as cw

BETAS = np.array([-np.inf, -3.0, 0.0, 0.7, 1.0, 1.6, 30.0, 1e300, np.inf])
SIZES = np.array([1, 2, 37, 10**6, 10**15])[:, None]


def laws():
    for field in (0.0, -0.01):
        model = cw.CurieWeiss(BETAS, SIZES, field)
        yield from (model.moment(2), model.moment(3), model.abs_moment(1), model.log_partition())
        yield from (model.logpmf(SIZES % 2), model.cdf(1), model.sf(SIZES // 2))
        yield model.correlation(1), model.fisher_information()
    model = cw.CurieWeiss(1.2, 301, 0.001)
    yield from (model.correlation(4), model.ppf(0.3), model.ppf(np.linspace(0, 1, 500)))
    yield model.cdf(np.arange(-400, 400)), model.pmf(np.arange(-400, 400))
    yield from (cw.magnetization(BETAS), cw.CurieWeiss(np.linspace(0, 2, 30_000), 9).moment(2))


def subsets():
    for population in (30, 10**9):
        survey = cw.CurieWeiss([-2.0, 0.5, 1.5, np.inf], population).subset(11)
        yield from (survey.pmf(3), survey.cdf(-1), survey.ppf(0.2), survey.moment(4))
        yield from (survey.abs_moment(1), survey.fisher_information())


def draws():
    model = cw.CurieWeiss([0.5, 1.0, 1.5], [10, 10**12, 300], [0, 0, -0.01])
    yield model.sample_margins(300, rng=1)
    yield cw.CurieWeiss(1.2, 50).sample_margins(70, rng=1)
    yield cw.CurieWeiss(1.2, 500).subset(20).sample_margins(50, rng=1)
    yield cw.CurieWeiss(1.2, [9, 500]).sample_votes(5, rng=1)
    for track in ("margin", "votes"):
        for rule in ("metropolis", "glauber"):
            model = cw.CurieWeiss([-1.0, 1.2], 9, 0.1)
            yield cw.metropolis(model, 6, chains=2, track=track, rule=rule, rng=1).margins


def fits():
    votes = cw.CurieWeiss(1.1, 12).sample_votes(25, rng=1)
    absent = np.where(np.arange(votes.size).reshape(votes.shape) % 7, votes, np.nan)
    for table in (votes, np.asfortranarray(votes), absent, np.ones((3, 5))):
        fit = cw.fit(cw.Sample.from_votes(table))
        yield fit.beta, fit.stderr, *fit.conf_int()
    sample = cw.Sample.from_margins([[2, -30], [4, 28], [0, 32], [-6, 36]], [40, 40])
    for method in ("moment", "pair", "asymptotic"):
        yield cw.fit(sample, method=method).beta
    yield cw.fit(sample).weights().weight


def files():
    rows = [(b, v, "yes" if (b * v) % 3 else "no") for b in range(6) for v in range(7)]
    table = pd.DataFrame(rows, columns=["ballot", "voter", "choice"])
    yield cw.read_votes(table).margins


def rates():
    for model in (cw.CurieWeiss(0.8, 20), cw.CurieWeiss(0.8, 20).subset(6)):
        yield cw.rates.statistic([0.0, 9.0, 36.0, 1e4], model)
        yield cw.rates.cumulant([-np.inf, -0.1, 0.0, 0.01], model)
    yield cw.rates.weight([0.0, 3.0, 20.0], cw.CurieWeiss(0.8, 20))


def studies():
    for ballots in (5, 10**6):
        yield cw.study(1.2, 20, ballots, replicates=70, keep=True, rng=1).estimates


PARTS = [laws, subsets, draws, fits, files, rates, studies]


def results(part):
    return np.concatenate([np.ravel(value).astype(float) for value in part()])


@pytest.mark.parametrize(
    "parts", [[draws, fits], pytest.param(PARTS, marks=pytest.mark.slow)], ids=["some", "all"]
)
def test_plain_python_gives_the_compiled_results(parts, python, tmp_path):
    code = f"""
        import pickle, warnings
        import test_interpreted as cases

        warnings.simplefilter("error", RuntimeWarning)
        found = [cases.results(getattr(cases, name)) for name in {[p.__name__ for p in parts]}]
        pickle.dump(found, open("found", "wb"))
    """
    python(
        code, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path, PYTHONPATH=os.pathsep.join(sys.path)
    )
    assert not list(tmp_path.rglob("*.nbc"))
    for part, found in zip(parts, pickle.loads((tmp_path / "found").read_bytes()), strict=True):
        # Only fused multiply-adds and the order of sums differ.
        atol = 1e-300 if part in (laws, subsets) else 1e-12  # tail probabilities are tiny
        np.testing.assert_allclose(found, results(part), rtol=1e-10, atol=atol)


def test_a_debugger_sees_the_lines_of_a_kernel(python):
    code = """
        import sys
        import cwfast as cw

        magnetization, seen = cw.magnetization, set()
        sys.settrace(lambda frame, *_: seen.add(frame.f_code.co_filename.rpartition("law")[2][1:]))
        print(magnetization(1.5).round(9), "peaks.py" in seen)
    """
    assert python(code, NUMBA_DISABLE_JIT=1).split() == ["0.858559637", "True"]
