"""One seeded fit of coal on two threads, two MPI workers and two Dask workers, through the command.

usage: cluster_engines.py DATA_FOLDER [--candidates 300]     throughput, and whether the forecasts are the same
       cluster_engines.py DATA_FOLDER --kills 10             kill one of the two Dask workers in each of ten runs
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path
from subprocess import Popen
from typing import Any

import polars as pl
from cluster_master import TARGET, coal

import evocast

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from clusters import EVOCAST, Dask, finish, mpiexec, start, told, until


class Fits:
    def __init__(self, data: Path, folder: Path, candidates: int) -> None:
        self.data, self.folder, self.candidates = data, folder, candidates

    def start(self, name: str, *options: Any, launcher: tuple[Any, ...] = ()) -> Popen[str]:
        budget = "--seed", 1, "--candidates", self.candidates, "--workers", 2, "--out", self.folder / name
        return start(*launcher, *EVOCAST, "fit", *coal(self.data), "--target", TARGET, *budget, *options)

    def history(self, name: str, process: Popen[str]) -> pl.DataFrame:
        status, _, errors = finish(process)
        if status:
            raise SystemExit(f"{name} ended with status {status}:\n{errors}")
        return pl.read_csv(self.folder / name / "history.csv")

    def as_on_threads(self, name: str) -> bool:
        test = self.data / "coal/burner_10.csv"
        return (
            evocast.load(self.folder / name).backtest(test).equals(evocast.load(self.folder / "threads").backtest(test))
        )


def throughput(fits: Fits) -> None:
    rates: dict[str, float] = {}

    def timed(name: str, *options: Any, launcher: tuple[Any, ...] = ()) -> None:
        began = time.monotonic()
        seconds = fits.history(name, fits.start(name, *options, launcher=launcher))["seconds"]
        whole, rates[name] = time.monotonic() - began, (len(seconds) - 1) / (seconds[-1] - seconds[0])
        print(
            f"{name:8} {rates[name]:5.1f} candidates a second, {rates[name] / rates['threads']:4.0%} of threads; "
            f"whole command {whole:.1f} s; same forecasts: {fits.as_on_threads(name)}"
        )

    timed("threads")
    timed("mpi", "--cluster", "mpi", launcher=mpiexec(3))
    with Dask(fits.folder) as dask:
        dask.worker(), dask.worker()
        timed("dask", "--cluster", dask.address)


def kills(fits: Fits, runs: int) -> None:
    fits.history("threads", fits.start("threads"))
    with Dask(fits.folder) as dask:
        workers = [dask.worker()]
        for run in range(runs):
            workers.append(dask.worker())
            process = fits.start(name := f"killed-{run}", "--cluster", dask.address)
            until(lambda: told(fits.folder / name) > 1 or process.poll() is not None)  # noqa: B023
            time.sleep(random.uniform(0, 0.3))
            workers.pop(random.randrange(2)).kill()
            saved = told(fits.folder / name)
            ids = fits.history(name, process)["id"].sort().to_list()
            print(
                f"run {run + 1}: killed with {saved} of {fits.candidates} candidates saved; "
                f"each there once: {ids == list(range(fits.candidates))}; same forecasts: {fits.as_on_threads(name)}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--candidates", type=int, default=300)
    parser.add_argument("--kills", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fits = Fits(given.data.absolute(), Path(folder), given.candidates)
        kills(fits, given.kills) if given.kills else throughput(fits)


if __name__ == "__main__":
    main()
