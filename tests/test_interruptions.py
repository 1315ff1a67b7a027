"""Ctrl-C, and workers that would run other code."""

import sys

import pytest

import cwfast as cw

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Processor time after the signal is the work that a call insists on, however busy the machine is.
INTERRUPT = """
        import os, signal, threading, time
        import numpy as np
        import cwfast as cw

        def press_ctrl_c(at):
            while time.process_time() < at:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        def work_after_ctrl_c(call, after=0.3):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            start = time.process_time()
            threading.Thread(target=press_ctrl_c, args=[start + after]).start()
            try:
                call()
            except KeyboardInterrupt:
                time.sleep(0.2)
                return time.process_time() - start - after
"""


def test_ctrl_c_stops_long_calls_and_leaves_nothing_running(python):
    code = """
        model = cw.CurieWeiss(1.2, 1000)
        calls = [
            lambda n: cw.metropolis(model, 10, steps=n),
            lambda n: cw.metropolis(model, 10, steps=n, track="votes"),
            lambda n: cw.CurieWeiss(np.ones(min(n, 10**6)), 10**9).subset(10**6).sample_margins(1),
            lambda n: cw.study(1.2, 1000, 100, replicates=n, workers=2),
            lambda n: cw.study(1.2, 10**12, min(n, 10**9), workers=1),
            lambda n: cw.study(1.2, 10**12, min(n, 10**9), workers=2),
            lambda n: cw.study(1.2, 1000, 100, observed=100, replicates=n, workers=2),
            lambda n: cw.study(1.0, 10**12, min(n, 10**7), observed=10**9, replicates=n, workers=2),
        ]
        for call in calls:
            call(100)
            print(work_after_ctrl_c(lambda: call(2 * 10**9)))
    """
    assert max(map(float, python(INTERRUPT + code).split())) < 0.5


@pytest.mark.filterwarnings("ignore")  # Dask's own, about ports
def test_dask_workers_are_checked_and_released(tmp_path, monkeypatch):
    from distributed import Client

    def set_version(version):
        cw.__version__ = version

    with Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        study = {
            "beta": 1,
            "population": 50,
            "ballots": 9,
            "rng": 1,
            "methods": lambda b: b.margins[:, 0],
        }
        assert cw.study(**study, executor=client) == cw.study(**study)

        def interrupt(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:  # one request for each block took seconds
            patch.setattr("cwfast.studies.collection.Collection.add", interrupt)
            patch.setattr(client, "cancel", pytest.fail)
            with pytest.raises(KeyboardInterrupt):
                cw.study(1.2, 1000, 100, replicates=10**12, executor=client)
        assert cw.study(**study, executor=client) == cw.study(**study)

        with monkeypatch.context() as patch:
            patch.setattr("cwfast.studies.executors.kernel_digest", lambda: "edited")
            with pytest.raises(RuntimeError, match="with other kernels"):
                cw.study(**study, executor=client)
        client.run(set_version, "0.0.1")
        with pytest.raises(RuntimeError, match=f"has cwfast 0.0.1.*has {cw.__version__}"):
            cw.study(**study, executor=client, checkpoint=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["study.json"]
