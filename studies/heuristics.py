"""Sampling against short training as the search's heuristic: Tables VII and IX of Camero, Toutouh and Alba (2019).

Each also runs as a random search of as many candidates, and persistence is the baseline. Writes a study's folder, and
in it table.csv, for each of OUT/sine and OUT/waste.
"""

import argparse
from pathlib import Path
from typing import Any

import polars as pl
from sine import SINE

import evocast
from evocast.data.writing import write_csv

SHARED = {"folds": 1, "held_out": 0.2, "repeats": 30, "metric": "mae", "strategy": "stack", "preset": "paper"}
TABLE_X = {"min_width": 10, "max_width": 300, "max_layers": 8, "max_step": 15, "final_epochs": 1000}
WASTE = {"files": "waste/rubbish-2013.csv", "targets": [["C-*"]], "scaling": "minmax", "head": "sigmoid"}
# Each problem's study, and its epochs of short training.
PROBLEMS = {"sine": ({"files": SINE, "targets": ["y"]}, 1), "waste": (WASTE | TABLE_X | {"truncation": [0, 1]}, 10)}


def study_of(problem: str, candidates: int) -> dict[str, Any]:
    own, epochs = PROBLEMS[problem]
    evolved = {"sampling": {"heuristic": "sampling"}, "training": {"heuristic": "training", "epochs": epochs}}
    # The first generation is drawn at random, so a search with no other is a random search.
    random = {f"random, by {name}": options | {"population": candidates} for name, options in evolved.items()}
    return SHARED | own | {"candidates": candidates, "settings": evolved | random}


def table_of(results: pl.DataFrame) -> pl.DataFrame:
    """The paper's statistics of each of its columns."""
    parts = pl.col("network").str.split(":")
    runs = results.select(
        "setting",
        mae="error",
        persistence_mae="baseline",
        cells="cells",
        look_back=parts.list.first().cast(int, strict=False),
        layers=parts.list.last().str.split(",").list.len(),
        minutes=pl.col("seconds") / 60,
    )
    value = pl.col("value")
    groups = runs.unpivot(index="setting", variable_name="measure").group_by("measure", "setting", maintain_order=True)
    return groups.agg(mean=value.mean(), median=value.median(), max=value.max(), min=value.min(), sd=value.std())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", choices=list(PROBLEMS))
    parser.add_argument("--candidates", type=int, default=100)
    for name in ("repeats", "samples", "final-epochs", "max-width", "max-layers", "seed", "workers", "cluster"):
        parser.add_argument(f"--{name}", help="overrides the study's")
    overrides = vars(parser.parse_args())
    out, only, candidates = (overrides.pop(name) for name in ("out", "only", "candidates"))
    for problem in [only] if only else PROBLEMS:
        comparison = evocast.compare(study_of(problem, candidates), out / problem, progress=True, **overrides)
        write_csv(table := table_of(comparison.results), out / problem / "table.csv")
        with pl.Config(tbl_rows=-1):
            print(problem, table, comparison.tests, sep="\n")


if __name__ == "__main__":
    main()
