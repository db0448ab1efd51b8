"""The graph kernel on one core: beside the C++ `train_rnn`, and on genomes and data of several sizes.

usage: python benchmarks/graph_speed.py DATA [--peer PATH/TO/train_rnn] [--peer-epochs 30]
"""

import argparse
import csv
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from evocast.kernels.lanes import NATIVE
from evocast.networks.fixed import fixed_network, with_random_weights
from evocast.networks.genome import Genome, blank, edge_genes
from evocast.runs.task import build_task
from evocast.search.contract import Timer
from evocast.search.graph.training import Training, recipe_for
from evocast.search.problem import Problem
from evocast.settings import resolve

TARGET = "Main_Flm_Int"
PAPER = {"target": TARGET, "preset": "paper", "network": "lstm1", "epochs": 1}


def epochs(problem: Problem, genome: Genome, count: int) -> list[tuple[float, float]]:
    """The seconds of each epoch, with its pass over the validation rows, and the best validation MSE by then."""
    training = Training(problem, genome, recipe_for(resolve(PAPER)), np.random.default_rng(0), Timer(0.0, None), 1.0)
    lines = []
    for _ in range(count):
        began = time.perf_counter()
        training.run(1)
        lines.append((time.perf_counter() - began, training.best.error))
    return lines


def peer_epochs(program: Path, training: list[Path], validation: list[Path], count: int) -> list[tuple[float, float]]:
    """The same from the peer's own log. A recurrent depth of 0 gives it our network: 156 edges, none recurrent."""
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "training_filenames": training,
            "test_filenames": validation,
            "input_parameter_names": pl.read_csv(training[0], n_rows=1).columns,
            "output_parameter_names": [TARGET],
            "output_directory": [folder],
        }
        fixed = (
            "--time_offset 1 --rnn_type lstm --num_hidden_layers 1 --max_recurrent_depth 0 --stochastic "
            f"--bp_iterations {count} --weight_update adam --learning_rate 0.005 --log_filename log.csv "
            "--std_message_level none --file_message_level none"
        )
        given = [str(word) for name, values in options.items() for word in (f"--{name}", *values)]
        subprocess.run([program, *given, *fixed.split()], check=True, capture_output=True)
        rows = list(csv.reader(Path(folder, "log.csv").read_text().splitlines()))[1:]
    # Its first line also covers a set-up pass, so that epoch is given the median time.
    seconds = np.diff([float(row[1]) / 1000 for row in rows])
    return list(zip([np.median(seconds), *seconds], [float(row[4]) for row in rows], strict=True))


def seconds_to(lines: list[tuple[float, float]], error: float) -> float:
    return sum(seconds for seconds, _ in lines[: 1 + next(i for i, line in enumerate(lines) if line[1] <= error)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--peer-epochs", type=int, default=30)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    files = [arguments.data / f"coal/burner_{number}.csv" for number in range(12)]
    problem = build_task(files[:10], resolve(PAPER | {"validation": files[10:]})).problem
    ours = epochs(problem, fixed_network("lstm1", 12, 1, rng, "lstm-unbounded"), 201)[1:]
    epoch = np.median([seconds for seconds, _ in ours])
    print(f"{32 * NATIVE}-bit vectors. One epoch of lstm1 on coal: {epoch * 1e3:.2f} ms")
    if arguments.peer:
        theirs = peer_epochs(arguments.peer, files[:10], files[10:], arguments.peer_epochs)
        peer, error = np.median([seconds for seconds, _ in theirs]), max(theirs[-1][1], ours[-1][1])
        print(f"train_rnn: {peer * 1e3:.0f} ms, {peer / epoch:.0f} times as long")
        fresh = epochs(problem, fixed_network("lstm1", 12, 1, rng, "lstm-unbounded"), 400)
        times = seconds_to(fresh, error), seconds_to(theirs, error)
        print(f"To an MSE of {error:.3g}: {times[0]:.3f} s against {times[1]:.1f} s, {times[1] / times[0]:.0f} times")

    coal = [pl.read_csv(path) for path in files]
    genomes = {
        "linear": with_random_weights(blank(12, 1).with_genes(edges=edge_genes(np.arange(12), 12)), rng),
        **{name: fixed_network(name, 12, 1, rng, "lstm-unbounded") for name in ("ff1", "elman", "lstm1", "lstm2")},
    }
    print(f"\nms an epoch\n{'rows':>10}", *(f"{name} ({genome.weights})".rjust(14) for name, genome in genomes.items()))
    for frames in ([coal[0][:500]], coal[:1], coal, coal * 10):
        problem, rows = build_task(frames, resolve(PAPER)).problem, sum(map(len, frames))
        medians = [np.median([seconds for seconds, _ in epochs(problem, genome, 7)]) for genome in genomes.values()]
        print(f"{rows:10,}", *(f"{1e3 * median:14.3f}" for median in medians))


if __name__ == "__main__":
    main()
