"""Real ranks under a real mpiexec."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from clusters import EVOCAST, finish, mpiexec, other_version, start, told, until
from making import command, driven

FIT = ("fit", "data.csv", "--target", "y", "--seed", 3, "--candidates", 70, "--epochs", 30)
ON_MPI = ("--out", "run", "--cluster", "mpi")
OFTEN_SAVED = "import evocast.runs.run as r; r.CHECKPOINT_SECONDS = 0.02; from evocast.cli import main; main()"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    driven(1500).write_csv("data.csv")


def under_way(count, *arguments, beyond):
    """The launcher and its ranks, once the run has saved more candidates than `beyond`."""
    process = start(*mpiexec(count), sys.executable, "-c", OFTEN_SAVED, *arguments)
    until(lambda: told("run") > beyond or process.poll() is not None)
    found = [each for each in psutil.Process(process.pid).children(recursive=True) if "PMI_RANK" in each.environ()]
    return process, sorted(found, key=lambda rank: rank.environ()["PMI_RANK"])


def test_a_run_survives_sigterm_and_a_dead_rank_and_ends_with_the_model_of_threads():
    assert command(*FIT, "--out", "threads", "--workers", 2).exit_code == 0

    process, ranks = under_way(3, *FIT, *ON_MPI, beyond=10)
    for rank in reversed(ranks):
        os.kill(rank.pid, signal.SIGTERM)
    status, output, errors = finish(process)
    assert status == 75 and errors.count("evocast resume run") == 1, output + errors
    assert Path("run/model.evocast").exists()

    process, ranks = under_way(2, "resume", "run", "--cluster", "mpi", beyond=told("run") + 5)
    ranks[1].kill()
    assert finish(process)[0] not in (0, 75)
    until(lambda: not ranks[0].is_running() or ranks[0].status() == psutil.STATUS_ZOMBIE)

    assert told("run") < 70 and command("resume", "run", "--workers", 1).exit_code == 0
    assert Path("run/model.evocast").read_bytes() == Path("threads/model.evocast").read_bytes()


SCRIPT = """
from clusters import Probe
from evocast.search.workers import workers_for
for use in range(2):
    with workers_for("mpi", None) as workers:
        from evocast.search.contract import Timer
        data, timer = bytes(2**20), Timer(0.0, None)
        answers = [future.result() for future in [workers.submit(Probe(0.01), data, timer) for _ in range(20)]]
        print(workers.count, len({(each["pid"], each["copy"]) for each in answers}), flush=True)
        endless = [workers.submit(Probe(1000), data, timer) for _ in range(4)]
        1 / (1 - use)
"""


def test_ranks_serve_twice_and_a_fault_in_the_master_ends_them_in_mid_job():
    status, output, errors = finish(start(*mpiexec(2), sys.executable, "-c", SCRIPT, path=[Path(__file__).parents[1]]))
    assert (status, output.split()) == (1, ["1"] * 4) and errors.count("Traceback") == 1, errors


def test_a_single_rank_is_refused():
    status, _, errors = finish(start(*mpiexec(1), *EVOCAST, *FIT, *ON_MPI))
    assert status == 2 and "single rank" in errors and not Path("run").exists()


def test_a_rank_with_another_version_is_refused_once(tmp_path):
    fit = (*EVOCAST, *FIT, *ON_MPI)
    other = (":", "-n", 1, "env", f"PYTHONPATH={other_version(tmp_path)}{os.pathsep}{os.getenv('PYTHONPATH', '')}")
    status, _, errors = finish(start(*mpiexec(1), *fit, *other, *fit))
    assert status == 2 and errors.count("rank 1 has evocast version 9.9") == 1 and "Traceback" not in errors


def test_a_mistake_in_a_file_that_only_the_master_has_ends_every_rank(tmp_path):
    Path("elsewhere").mkdir()
    Path("run").mkdir()
    Path("run/checkpoint.zip").write_text("damaged")
    resume = (*EVOCAST, "resume", "run", "--cluster", "mpi")
    status, _, errors = finish(start(*mpiexec(1), *resume, ":", "-n", 1, "-wdir", tmp_path / "elsewhere", *resume), 60)
    assert status == 2 and errors.count("is damaged") == 1
