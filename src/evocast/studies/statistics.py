"""What a table of runs shows. Targets are never pooled, except in the overall ranking."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

CASES = ("best", "average", "worst")
CELLS = "cells_"
"""Begins the name of each column of results.csv that counts one type of cell."""
SIGNIFICANT = 0.05


class Comparison(NamedTuple):
    """The tables of a study. Each is also a CSV file of the same name."""

    results: pl.DataFrame
    """A line for each run."""
    summary: pl.DataFrame
    """A line for each target and setting."""
    ranking: pl.DataFrame
    """A line for each setting, the best on average first."""
    tests: pl.DataFrame
    """A line for each target and pair of settings."""
    correlations: pl.DataFrame
    """A line for each target, setting and measure of size. Those with no setting are over them all."""

    def lines(self) -> list[str]:
        width, lines = max(len("setting"), *map(len, self.ranking["setting"])), []
        for target, own in by(self.summary, "target"):
            columns = [*CASES, "baseline", "weights", "seconds"]
            lines += [target, f"  {'setting':{width}}" + "".join(f" {name:>10}" for name in columns)]
            for row in own.sort("average", maintain_order=True).iter_rows(named=True):
                errors = "".join(f" {row[name]:10.4g}" for name in columns[:4])
                lines.append(f"  {row['setting']:{width}}{errors} {row['weights']:10,.0f} {row['seconds']:10.1f}")
        return lines


def analysed(results: pl.DataFrame) -> Comparison:
    summary = summarised(results)
    ranking = summary.group_by("setting", maintain_order=True).agg(
        pl.col(f"{case}_deviations").mean().alias(case) for case in CASES
    )
    ranking = ranking.sort("average", maintain_order=True)
    return Comparison(results, summary, ranking, rank_sum_tests(results), correlations(results))


def by(table: pl.DataFrame, column: str) -> Iterator[tuple[str, pl.DataFrame]]:
    return ((key[0], part) for key, part in table.group_by(column, maintain_order=True))


def summarised(results: pl.DataFrame) -> pl.DataFrame:
    error, parts = pl.col("error"), []
    for _, runs in by(results, "target"):
        own = runs.group_by("target", "setting", maintain_order=True).agg(
            runs=pl.len(),
            best=error.min(),
            average=error.mean(),
            worst=error.max(),
            median=error.median(),
            sd=error.std(),
            **{name: pl.col(name).mean() for name in ("baseline", "weights", "seconds")},
        )
        parts.append(own.with_columns(**{f"{case}_deviations": deviations(own[case].to_numpy()) for case in CASES}))
    return pl.concat(parts)


def deviations(values: np.ndarray) -> np.ndarray:
    """How many sample deviations each lies above the mean. An infinite one stays so, and does not move the others."""
    finite = values[np.isfinite(values)]
    if len(finite) < 2 or np.allclose(finite, finite[0], rtol=1e-12, atol=0):
        return np.where(np.isfinite(values), 0.0, np.inf)
    return np.where(np.isfinite(values), (values - finite.mean()) / finite.std(ddof=1), np.inf)


def holm(chances: Sequence[float]) -> np.ndarray:
    """p-values corrected so that the chance of any false finding among them is within the level chosen."""
    order, corrected = np.argsort(chances), np.empty(len(chances))
    corrected[order] = np.maximum.accumulate(np.asarray(chances)[order] * np.arange(len(chances), 0, -1))
    return np.minimum(corrected, 1.0)


def rank_sum_tests(results: pl.DataFrame) -> pl.DataFrame:
    """Two-sided. In each pair `setting` is the one whose errors rank lower."""
    from scipy.stats import ranksums

    lines = []
    for target, runs in by(results, "target"):
        errors, found = {name: own["error"].to_numpy() for name, own in by(runs, "setting")}, []
        for pair in combinations(errors, 2):
            statistic, chance = ranksums(*(errors[name] for name in pair))
            found.append((target, *(pair[::-1] if statistic > 0 else pair), -abs(statistic), chance))
        lines += [(*line, p) for line, p in zip(found, holm([line[-1] for line in found]), strict=True)]
    names = dict.fromkeys(("target", "setting", "other"), str) | dict.fromkeys(("statistic", "p", "p_holm"), float)
    return pl.DataFrame(lines, names, orient="row").with_columns(significant=pl.col("p_holm") < SIGNIFICANT)


def correlations(results: pl.DataFrame) -> pl.DataFrame:
    """Pearson's r of each measure with the error, where three runs or more vary in both."""
    measures, lines = ["weights", "cells", *(name for name in results.columns if name.startswith(CELLS))], []
    for target, runs in by(results.filter(pl.col("error").is_finite()), "target"):
        for setting, own in [(None, runs), *by(runs, "setting")]:
            for measure in measures:
                if len(own) > 2 and own[measure].n_unique() > 1 and own["error"].n_unique() > 1:
                    lines.append((target, setting, measure, len(own), np.corrcoef(own[measure], own["error"])[0, 1]))
    return pl.DataFrame(lines, {"target": str, "setting": str, "measure": str, "runs": int, "r": float}, orient="row")
