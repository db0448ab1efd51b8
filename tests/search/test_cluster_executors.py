"""Executors that a user passes, and what every engine shares."""

import multiprocessing
import os
import pickle
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from clusters import Probe, finish, start
from making import command, driven

from evocast import Forecaster, InputError
from evocast.networks import cells
from evocast.search.cluster import serving
from evocast.search.contract import Timer
from evocast.search.workers import workers_for


class Pool(ProcessPoolExecutor):
    parcels = 0

    def submit(self, function, /, *arguments):
        self.parcels += function is serving.serve and arguments[-1] is not None
        return super().submit(function, *arguments)


@pytest.fixture(scope="module")
def pool():
    with Pool(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize(
    "options", [{"candidates": 60, "unit": 3}, {"strategy": "stack", "candidates": 4, "final_epochs": 1}]
)
def test_a_spawned_pool_gives_the_forecasts_of_threads_and_stays_open(pool, options):
    data, options = driven(300), {"seed": 2, "workers": 2, "fallback": False} | options
    on_pool, on_threads = (Forecaster("y", cluster=cluster, **options).fit(data) for cluster in (pool, None))
    assert on_pool.backtest(data).equals(on_threads.backtest(data))
    assert [line.fitness for line in on_pool.history_] == [line.fitness for line in on_threads.history_]
    assert pool.submit(abs, -1).result() == 1


def test_any_job_shares_its_own_data_which_goes_out_about_once_a_worker(pool):
    sets, timer, pool.parcels = [np.arange(3.0), np.arange(4.0)], Timer(0.0, None), 0
    sets[1].flags.writeable = False
    with workers_for(pool, 2) as workers:
        answers = [future.result() for future in [workers.submit(Probe(0.01), sets[i % 2], timer) for i in range(60)]]
    assert [(len(a["data"]), a["data"].flags.writeable) for a in answers] == [(3, True), (4, False)] * 30
    assert len({(a["pid"], a["copy"]) for a in answers}) <= 4 and pool.parcels <= 10


def test_a_fault_in_a_job_comes_back_with_its_traceback(pool):
    with workers_for(pool, 2) as workers, pytest.raises(TypeError) as caught:
        workers.submit(Probe("a while"), None, Timer(0.0, None)).result()
    assert "clusters.py" in str(caught.value.__cause__)


def test_a_worker_with_other_cells_is_refused(pool, monkeypatch):
    monkeypatch.setitem(cells.CELLS, "gru", cells.CELLS["mgu"])
    with pytest.raises(InputError, match="other cell definitions"):
        Forecaster("y", cluster=pool, workers=2).fit(driven())


def test_a_pool_that_loses_a_process_says_so(pool):
    with workers_for(pool, 2) as workers, pytest.raises(InputError, match="a worker died"):
        timer = Timer(0.0, None)
        pid = workers.submit(Probe(), None, timer).result()["pid"]
        pending = workers.submit(Probe(30), None, timer)
        os.kill(pid, 9)
        pending.result()


def test_a_worker_whose_clock_is_an_hour_ahead_keeps_to_the_masters():
    now = time.time() - 3600
    order = serving.Order(pickle.dumps(Probe()), "skewed", "skewed", now - 100, now + 300, now)
    with workers_for(None, 1):
        answer = pickle.loads(serving.serve(str, order, pickle.dumps((None, None))))
    assert answer["spent"] == pytest.approx(0.25, abs=0.1)


def test_a_users_threads_are_left_open():
    with ThreadPoolExecutor(2) as executor:
        assert Forecaster("y", cluster=executor, workers=2, candidates=3).fit(driven()).summary_.candidates == 3
        assert executor.submit(abs, -1).result() == 1
        with pytest.raises(InputError, match="how many workers"):
            Forecaster("y", cluster=executor).fit(driven())


@pytest.mark.parametrize(
    ("cluster", "message"),
    [("slurm", "tcp://HOST:8786"), ("", "Give mpi"), ("mpi", '".[mpi]"'), ("tcp://127.0.0.1:1", '".[dask]"')],
)
def test_a_wrong_cluster_or_a_missing_extra_is_explained(tmp_path, monkeypatch, cluster, message):
    for module in ("mpi4py", "distributed"):
        monkeypatch.setitem(sys.modules, module, None)
    result = command("fit", "data.csv", "--target", "y", "--out", tmp_path / "run", "--cluster", cluster)
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "run").exists()


BLAS = """
import os, sys, numpy, threadpoolctl
from evocast.search.workers import workers_for
threads = lambda: [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
threadpoolctl.threadpool_limits(3)
environment = dict(os.environ)
with workers_for(None, 2):
    assert "numba" not in sys.modules and "scipy" not in sys.modules
    with workers_for(None, 2):
        import scipy.linalg
    assert set(threads()) == {1}, threads()
assert set(threads()) == {3} and environment == os.environ, threads()
"""


def test_blas_has_one_thread_in_libraries_loaded_later_too_and_only_for_the_run():
    status, _, errors = finish(start(sys.executable, "-c", BLAS))
    assert status == 0, errors


def test_a_slow_worker_does_not_hold_up_an_unseeded_run():
    class OneSlowJob(ThreadPoolExecutor):
        def submit(self, run, /, *arguments):
            if run.__self__.id == 39:
                last_begun.set()
            return super().submit(lambda: (run.__self__.id != 3 or last_begun.wait(20)) and run(*arguments))

    last_begun = threading.Event()
    with OneSlowJob(2) as executor:
        history = Forecaster("y", cluster=executor, workers=2, candidates=40, epochs=1).fit(driven()).history_
    assert [line.id for line in history].index(3) > 30
