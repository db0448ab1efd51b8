"""Every feature on data of awkward shapes, in seconds, from Python and as a whole process.

usage: python benchmarks/features.py [SHAPE...] [--python-only] [--time 5]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import evocast


def sensors(rows: int, columns: int) -> pl.DataFrame:
    """Columns c0, c1, ... that wander, each pushed by the one after it."""
    pushes = np.random.default_rng(0).normal(size=(columns, rows))
    pushes[:-1, 1:] += pushes[1:, :-1]
    return pl.DataFrame(lfilter([1], [1, -0.9], pushes).round(3), [f"c{i}" for i in range(columns)], orient="col")


SHAPES: dict[str, tuple[Callable[[], pl.DataFrame], dict]] = {
    "200-rows": (lambda: sensors(200, 5), {}),
    "2m-rows": (lambda: sensors(2_000_000, 8), {}),
    "2000-series": (lambda: sensors(200_000, 5).with_columns(unique_id=pl.row_index() // 100), {}),
    "500-inputs": (lambda: sensors(10_000, 500), {}),
    "217-targets": (lambda: sensors(5_000, 217), {"target": "c*"}),
    "horizon-96": (lambda: sensors(30_000, 7), {"horizon": 96}),
}


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "evocast", *map(str, arguments)], check=True, capture_output=True)


def measure(name: str, folder: Path, seconds: float, commands: bool) -> None:
    frame, options = (
        SHAPES[name][0](),
        {"target": "c0", "time": seconds, "seed": 1, "overwrite": True} | SHAPES[name][1],
    )
    frame.write_csv(path := folder / "data.csv")
    flags = [f"--{key}={value}" for key, value in options.items() if key != "overwrite"] + ["--overwrite"]
    for strategy in ("graph", "stack", "fixed"):
        forecaster, run = evocast.Forecaster(**options, strategy=strategy, out=folder / strategy), folder / strategy
        rows = frame.drop("unique_id", strict=False)[:200].to_dicts()
        features = {
            "fit": (
                lambda f=forecaster: f.fit(frame),
                ["fit", path, *flags, "--strategy", strategy, "--out", f"{run}2"],
            ),
            "predict": (lambda f=forecaster: f.predict(frame), ["predict", run, path]),
            "backtest": (lambda f=forecaster: f.backtest(frame), ["backtest", run, path, "--out", folder / "out.csv"]),
            "evaluate": (lambda f=forecaster: f.evaluate(frame), ["evaluate", run, path]),
            "export": (
                lambda f=forecaster: f.export(folder / "m.h"),
                ["export", run, "--format=c", "--out", folder / "m.h"],
            ),
            "200 steps": (lambda f=forecaster, rows=rows: [*map(f.stream().step, rows)], None),
        }
        cells = []
        for call, arguments in features.values():
            cells.append(f"{timed(call):.2f}")
            if commands and arguments:
                cells[-1] += f" / {timed(lambda a=arguments: command(*a)):.1f}"
        summary = forecaster.summary_
        print(
            f"| {name} | {strategy} | {summary.candidates:,} | {summary.weights:,} |",
            " | ".join(cells),
            "|",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--python-only", action="store_true")
    parser.add_argument("--time", type=float, default=5.0)
    given = parser.parse_args()
    for strategy in ("graph", "stack"):
        evocast.Forecaster("c0", strategy=strategy, candidates=2).fit(sensors(200, 2)).backtest(sensors(200, 2))
    print("| Shape | Strategy | Candidates | Weights | fit | predict | backtest | evaluate | export | 200 steps |")
    for name in given.shapes:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder), given.time, not given.python_only)


if __name__ == "__main__":
    main()
