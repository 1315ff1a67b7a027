"""Studies against `fit` on the same samples, against exact laws, and on every kind of executor."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from goodness import LEVEL, margin_pvalue
from naive import law_of_t
from scipy import stats

import cwfast as cw
from cwfast.studies import runner

pytestmark = pytest.mark.bounds

METHODS = ["mle", "moment", "pair", "asymptotic"]
GRID = {
    "beta": [0.5, 1.5],
    "population": 1000,
    "ballots": 100,
    "replicates": 150_000,
    "rng": 1,
    "keep": True,
}


@pytest.mark.parametrize("kind", ["robust", "likelihood", "wald"])
@pytest.mark.parametrize(
    ("beta", "n", "k", "ballots"),
    [
        (0.5, 101, 101, 16),
        (1.5, 100, 10, 16),
        (0.93, 1000, 500, 10),
        (1.12, 300, 300, 5),
        (4.0, 50, 50, 20),
        (-3.0, 7, 2, 5),
        (-5.0, 3, 3, 10),
        (1.0, 10**12, 10**12, 10),
        (1.5, 10**15, 10**6, 10),
        (1.3, 20, 20, 3000),
        (0.3, 10**8, 10**8, 17_001),
    ],
)
def test_each_replicate_is_what_fit_makes_of_its_replay(beta, n, k, ballots, kind):
    count = 150 if ballots < 100 else 20
    result = cw.study(
        beta,
        n,
        ballots,
        observed=k,
        null=1.05,
        methods=METHODS,
        replicates=count,
        kind=kind,
        keep=True,
        rng=1,
    )
    margins = np.transpose([result.replay(0, i).margins for i in range(count)])
    for row, estimates in zip(result.to_frame().itertuples(), result.estimates, strict=True):
        fitted = cw.fit(cw.Sample.from_margins(margins, n, observed=k), method=row.method)
        low, high = fitted.conf_int(kind=kind)
        np.testing.assert_allclose(estimates, fitted.beta, rtol=1e-12, atol=1e-13)
        assert row.rejection == (fitted.test(1.05, kind=kind).pvalue < 0.05).mean()
        assert row.coverage == ((low <= beta) & (beta <= high)).mean()
        assert (row.infinite, row.undefined) == (
            np.isinf(estimates).mean(),
            np.isnan(estimates).mean(),
        )
        errors = estimates[np.isfinite(estimates)] - beta
        if errors.size > 2 and np.ptp(errors) > 0:
            want = (
                errors.mean(),
                errors.std(ddof=1),
                np.sqrt(np.mean(errors**2)),
                stats.skew(errors),
                stats.kurtosis(errors),
            )
            assert (row.bias, row.sd, row.rmse, row.skewness, row.kurtosis) == pytest.approx(
                want, rel=1e-6, abs=1e-9
            )


@pytest.mark.parametrize("ballots", [9, 400], ids=["ballots", "histogram"])
def test_the_mean_square_has_its_exact_law(ballots):
    estimates = cw.study(0.8, 6, ballots, replicates=300_000, keep=True, rng=2).estimates[0]
    t, chance = law_of_t(0.8, 6, 6, ballots)
    law = stats.rv_discrete(values=(np.rint(t * ballots), chance / chance.sum()))
    assert margin_pvalue(law, np.rint(cw.CurieWeiss(estimates, 6).moment(2) * ballots)) > LEVEL


def test_monte_carlo_errors_match_the_scatter_between_runs():
    frames = pd.concat(
        cw.study(1.2, 50, 20, replicates=2000, rng=seed).to_frame() for seed in range(150)
    )
    for name in ("bias", "sd", "rmse", "coverage"):
        assert frames[name].std() == pytest.approx(frames[f"{name}_se"].mean(), rel=0.2)


def test_rows_and_printing():
    result = cw.study(
        [0.5, 1.5],
        100,
        [1, 20],
        observed=[2, 100],
        methods=["pair", "moment"],
        replicates=50,
        rng=3,
    )
    frame = pickle.loads(pickle.dumps(result)).to_frame()
    assert frame.method.tolist() == ["pair", "moment"] * 8
    assert frame.observed.tolist() == ([2] * 4 + [100] * 4) * 2
    assert frame.coverage.isna().tolist() == (frame.ballots == 1).tolist()
    assert frame.theory_sd[3] == pytest.approx(
        np.sqrt(cw.theory.variance(0.5, 100, 2, method="moment") / 20)
    )
    assert "coverage" in repr(result)
    assert result.estimates is None


def assert_same(first, second):
    np.testing.assert_array_equal(first._tallies.errors, second._tallies.errors)
    np.testing.assert_array_equal(first.estimates, second.estimates)


def test_workers_and_executors_never_change_a_result():
    alone = cw.study(**GRID, workers=1)
    assert_same(cw.study(**GRID, workers=3), alone)
    with ThreadPoolExecutor(5) as threads:
        assert_same(cw.study(**GRID, executor=threads), alone)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        assert_same(cw.study(**GRID, executor=processes), alone)
    np.testing.assert_array_equal(
        cw.study(**GRID | {"replicates": 77}).estimates, alone.estimates[:, :77]
    )


@pytest.mark.filterwarnings("ignore")  # Dask's own, about ports and the lost worker
def test_a_dask_cluster_survives_a_killed_worker(tmp_path):
    from distributed import Client, LocalCluster

    grid = GRID | {"replicates": 8 * 10**6, "keep": False}
    alone = cw.study(**grid)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        victim, finished = next(iter(client.run(os.getpid).values())), []

        def kill_once_started():
            deadline = time.monotonic() + 120
            while not any(tmp_path.glob("block-*")) and time.monotonic() < deadline:
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)
            finished.append(len(list(tmp_path.glob("block-*"))))

        killer = threading.Thread(target=kill_once_started)
        killer.start()
        assert_same(cw.study(**grid, executor=client, checkpoint=tmp_path), alone)
        killer.join()
    assert 0 < finished[0] < len(list(tmp_path.glob("block-*")))


def test_memory_does_not_grow_with_the_replicates():
    peaks = []
    for replicates in (10**5, 10**5, 5 * 10**6):
        tracemalloc.start()
        cw.study(0.5, 100, 5, replicates=replicates, workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("is_terminal", "quiet_for", "is_shown"),
    [(True, 0, True), (True, 600, False), (False, 0, False)],
)
def test_the_progress_bar(capsys, monkeypatch, is_terminal, quiet_for, is_shown):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(runner, "QUIET_SECONDS", quiet_for)
    cw.study(0.5, 10, 10)
    assert ("100%" in capsys.readouterr().err) == is_shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"observed": [10, 2000]},
            "observed .* 2000, in the cell beta 0.5, population 1000, observed 2000",
        ),
        ({"beta": [1, np.nan]}, "beta .* in the cell beta nan"),
        ({"ballots": 0}, "ballots .* 0, in the cell"),
        ({"population": 1}, "population .* 1, in the cell"),
        ({"observed": 5, "kind": "guaranteed"}, "all votes are seen, in the cell"),
        ({"methods": ["mle", "best"]}, "methods .* 'best'"),
        ({"replicates": 0}, "replicates .* 0"),
        ({"replicates": 10**12}, r"keeping .* GB"),
        ({"executor": 4}, "executor must be"),
        ({"device": "tpu"}, "device .* 'tpu'"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(change, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        cw.study(**GRID | change, checkpoint=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("beta", "n", "k", "ballots"),
    [
        (0.5, 1000, 2, 30),
        (0.8, 1000, 100, 100),
        (-20.0, 31, 25, 10),
        (2.5, 101, 60, 16),
        (0.0, 20_000, 19_800, 40),
        (1.0, 10**6, 10**4, 50),
        (0.9, 10**9, 10**4, 20),
        (1.5, 10**15, 10**12, 20),
        (1.2, 100, 20, 2000),
        (0.9, 10**6, 10**5, 4100),
    ],
)
def test_likelihood_studies_of_subsets_agree_with_fitting_one_sample(
    beta, n, k, ballots, monkeypatch
):
    """Many replicates share tables of the likelihood, and one sample is evaluated directly."""
    count = 300 if ballots < 4000 else 10
    result = cw.study(beta, n, ballots, observed=k, replicates=count, keep=True, rng=1)
    margins = np.transpose([result.replay(0, i).margins for i in range(count)])
    together = cw.fit(cw.Sample.from_margins(margins, n, observed=k))
    monkeypatch.setattr("cwfast.estimation.ballot_sums._MANY_BALLOTS", np.inf)
    apart = [cw.fit(cw.Sample.from_margins(some, n, observed=k)) for some in np.hsplit(margins, 10)]
    frame = pd.concat(each.to_frame() for each in apart)
    np.testing.assert_allclose(result.estimates[0], frame.beta, rtol=1e-9, atol=1e-9)
    for name in ("stderr", "dispersion", "low", "high"):
        np.testing.assert_allclose(together.to_frame()[name], frame[name], rtol=1e-7, atol=1e-9)
    assert result.to_frame().coverage[0] == ((frame.low <= beta) & (beta <= frame.high)).mean()


def test_a_replicate_that_is_drawn_in_parts_is_the_same(monkeypatch):
    whole = cw.study(0.7, 10**9, 100_001, replicates=3, keep=True, rng=1)
    monkeypatch.setattr("cwfast.models.repeated_samples._BALLOTS_PER_CALL", 2**14)
    assert cw.study(0.7, 10**9, 100_001, replicates=3, keep=True, rng=1) == whole
