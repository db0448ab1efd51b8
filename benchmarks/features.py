"""Every feature on data of awkward shapes, in seconds, from Python and as a whole process.

usage: python benchmarks/features.py [SHAPE...] [--strategy graph stack fixed] [--python-only] [--time 3]
`fit`, `compare` and `resume` are given --time, so what counts is how they keep to it, and how many candidates they try.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import polars as pl
from sensors import sensors

import evocast
import evocast.report

SHAPES: dict[str, tuple[Callable[[], pl.DataFrame], dict]] = {
    "200-rows": (lambda: sensors(200, 5), {}),
    "2m-rows": (lambda: sensors(2_000_000, 8, series=20), {}),
    "2000-series": (lambda: sensors(200_000, 5, series=2_000), {}),
    "long-series": (lambda: sensors(2_000_000, 2, clock=True), {}),
    "500-inputs": (lambda: sensors(10_000, 500), {}),
    "217-targets": (lambda: sensors(5_000, 217), {"target": "c*"}),
    "horizon-96": (lambda: sensors(30_000, 7), {"horizon": 96}),
}
EVOCAST = [sys.executable, "-m", "evocast"]
Ways = tuple[Callable[[], object], list | None]
"""A feature as a call, and as the arguments of the command."""


def timed(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def command(arguments: list) -> None:
    subprocess.run([*EVOCAST, *map(str, arguments)], check=True, capture_output=True)


def killed(arguments: list, out: Path) -> None:
    """Leave the folder of a run that was killed as it began."""
    with subprocess.Popen([*EVOCAST, *map(str, arguments), "--out", out], stderr=subprocess.DEVNULL) as process:
        while not (out / "checkpoint.zip").exists():
            time.sleep(0.01)
        process.kill()


class Bench:
    def __init__(self, shape: str, folder: Path, seconds: float, commands: bool) -> None:
        self.shape, self.folder, self.commands, self.frame = shape, folder, commands, SHAPES[shape][0]()
        self.options = {"target": "c0", "time": seconds, "seed": 1} | SHAPES[shape][1]
        self.frame.write_csv(path := folder / "data.csv")
        self.path, self.fit = path, ["fit", path, *(f"--{key}={value}" for key, value in self.options.items())]

    def cell(self, call: Callable[[], object], arguments: list | None) -> str:
        return f"{timed(call):.2f}" + (f" / {timed(command, arguments):.1f}" if self.commands and arguments else "")

    def with_a_model(self, strategy: str) -> list[str]:
        frame, path, run, out = self.frame, self.path, self.folder / strategy, self.folder / "out"
        forecaster, reports = evocast.Forecaster(**self.options, strategy=strategy, out=run), []
        write = evocast.report.write_report
        with mock.patch("evocast.report.write_report", lambda *given: reports.append(timed(write, *given))):
            fit = self.cell(lambda: forecaster.fit(frame), [*self.fit, "--strategy", strategy, "--out", f"{run}2"])
        features: list[Ways] = [
            (lambda: forecaster.predict(frame), ["predict", run, path]),
            (lambda: forecaster.backtest(frame), ["backtest", run, path, "--out", out]),
            (lambda: forecaster.evaluate(frame), ["evaluate", run, path]),
            (lambda: forecaster.export(out, "c"), ["export", run, "--format=c", "--out", out]),
            (lambda: forecaster.export(out, "onnx"), ["export", run, "--format=onnx", "--out", out]),
        ]
        cells, summary, step = [self.cell(*ways) for ways in features], forecaster.summary_, forecaster.stream().step
        micros = timed(list, map(step, frame[:200].to_dicts())) / 200 * 1e6
        sizes = f"{summary.candidates:,}", f"{summary.weights:,}"
        return [self.shape, strategy, *sizes, fit, f"{reports[0]:.2f}", *cells, f"{micros:.0f}"]

    def without_a_model(self) -> list[str]:
        folder, options = self.folder, dict(self.options)
        target, ranked = options.pop("target"), {"samples": 10, "horizon": options.get("horizon", 1)}
        study = {"files": str(self.path), "targets": [[target]], "folds": 1, "repeats": 2} | options
        (toml := folder / "study.toml").write_text("".join(f"{k} = {v!r}\n" for k, v in study.items()) + "[settings.a]")
        killed(self.fit, folder / "stopped")
        shutil.copytree(folder / "stopped", folder / "stopped2")
        features: list[Ways] = [
            (
                lambda: evocast.rank(self.frame, target, ["10:20"], **ranked),
                [
                    "rank",
                    self.path,
                    "--target",
                    target,
                    "--architecture=10:20",
                    *(f"--{k}={v}" for k, v in ranked.items()),
                ],
            ),
            (lambda: evocast.compare(toml, folder / "study"), ["compare", toml, "--out", folder / "study2"]),
            (lambda: evocast.resume(folder / "stopped"), ["resume", folder / "stopped2"]),
        ]
        return [self.shape, *(self.cell(*ways) for ways in features)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--strategy", nargs="+", default=["graph", "stack", "fixed"])
    parser.add_argument("--python-only", action="store_true")
    parser.add_argument("--time", type=float, default=3.0)
    given, others = parser.parse_args(), []
    for strategy in given.strategy:
        evocast.Forecaster("c0", strategy=strategy, candidates=2, epochs=1).fit(sensors(200, 2))
    print(
        "| Shape | Strategy | Candidates | Weights | `fit` | Its report | `predict` | `backtest` | `evaluate`", end=" "
    )
    print("| C | ONNX | `step`, µs |")
    for shape in given.shapes:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(shape, Path(folder), given.time, not given.python_only)
            for strategy in given.strategy:
                print("|", " | ".join(bench.with_a_model(strategy)), "|", flush=True)
            others.append(bench.without_a_model())
    print("\n| Shape | `rank` | `compare` | `resume` |", *(f"| {' | '.join(cells)} |" for cells in others), sep="\n")


if __name__ == "__main__":
    main()
