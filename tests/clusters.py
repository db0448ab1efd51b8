"""Real MPI ranks and Dask processes on loopback, for tests and benchmarks."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent
EVOCAST = (sys.executable, "-m", "evocast")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
MPI_ON_LOOPBACK = {
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "MPICH_INTERFACE_HOSTNAME": "127.0.0.1",
}


def start(*command, path=(), **options):
    """`path` names folders to import from. Output is kept for `communicate`, unless `options` send it elsewhere."""
    folders = [*map(str, path), *filter(None, [os.getenv("PYTHONPATH")])]
    environment = os.environ | MPI_ON_LOOPBACK | {"PYTHONPATH": os.pathsep.join(folders)}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(list(map(str, command)), env=environment, text=True, **options)


def finish(process, seconds=180):
    """Its exit status, output and errors. One that hangs is ended."""
    try:
        output, errors = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        process.terminate()
        process.kill()
        raise
    return process.returncode, output, errors


def mpiexec(ranks):
    return BIN / "mpiexec", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-n", ranks


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def told(folder):
    """How many candidates a run has saved so far."""
    history = Path(folder, "history.csv")
    return max(history.read_bytes().count(b"\n") - 1, 0) if history.exists() else 0


class Dask(contextlib.ExitStack):
    """A scheduler, and the workers started for it. Each works in `folder`, so none finds the master's files."""

    def __init__(self, folder, path=()):
        super().__init__()
        self.folder, self.path, file = folder, path, Path(folder, "scheduler.json")
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        self.address = json.loads(until(lambda: file.exists() and file.read_text().endswith("}") and file.read_text()))[
            "address"
        ]

    def worker(self, *path):
        return self._start("worker", self.address, "--nthreads", 1, "--no-nanny", "--local-directory", ".", path=path)

    def _start(self, *arguments, path=()):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = start(BIN / "dask", *arguments, *LOOPBACK, path=(*path, *self.path), cwd=self.folder, **quiet)
        self.callback(process.wait)
        self.callback(process.kill)
        return process


def other_version(folder):
    """A folder that, first on the path, makes evocast's version 9.9."""
    (record := Path(folder, "other/evocast-9.9.dist-info")).mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: evocast\nVersion: 9.9\n")
    return record.parent


class Probe:
    """A job that waits until its timer is over, for some seconds at most, and says where and on what it ran."""

    def __init__(self, seconds=0.0):
        self.seconds = seconds

    def run(self, data, timer):
        deadline = time.monotonic() + self.seconds
        while time.monotonic() < deadline and not timer.over():
            time.sleep(0.005)
        return {"pid": os.getpid(), "copy": id(data), "data": data, "over": timer.over(), "spent": timer.spent()}
