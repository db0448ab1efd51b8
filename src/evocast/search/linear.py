"""Ridge regression on a sample of the rows: a good first genome, and a quick test of whether anything can be learnt."""

from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from evocast.data.split import Role
from evocast.search.problem import Problem

SAMPLE_CELLS = 3_000_000
MOST_INPUTS = 400
PENALTIES = np.logspace(-7, 2, 10)
FOLDS = 6


class Sample(NamedTuple):
    features: np.ndarray
    """[row, input], in time order within each series."""
    wanted: np.ndarray
    """[row, output]; 0 where missing."""


def sample(problem: Problem, role: Role) -> Sample:
    def make() -> Sample:
        most = min(max(2_000, SAMPLE_CELLS // (problem.inputs + problem.outputs)), 60_000)
        every, stretches = max(1, problem.rows(role) // most), problem.around(role)
        # Preparing rows costs time too, so of many stretches, or of many copies, only some are read.
        skip = max(1, min(every, len(stretches) // (24 if problem.preparation.copies == 1 else 4)))
        copies = min(every // skip, 1 + problem.preparation.copies // 16)
        skip_rows, features, wanted = max(1, every // (skip * copies)), [], []
        for stretch in islice(problem.examples(stretches[::skip]), 0, None, copies):
            for span in (span for span in stretch.spans if span.role == role):
                origins = np.asarray(span.origins(problem.steps)[::skip_rows], int)
                values = stretch.wanted(span, problem.steps, origins)
                counts = ~np.isnan(values).all(axis=1)
                features.append(stretch.features[origins[counts]])
                wanted.append(np.clip(np.nan_to_num(values[counts]), -50, 50))
        return Sample(np.vstack(features).astype(float), np.vstack(wanted))

    return problem.once(("linear sample", role), make)


def relevance(rows: Sample) -> np.ndarray:
    """[input, output]: the size of their correlation, up to a factor for each output."""
    centred = rows.features - rows.features.mean(axis=0)
    return np.abs(centred.T @ rows.wanted) / (np.linalg.norm(centred, axis=0)[:, None] + 1e-9)


def ridge(training: Sample, validation: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Weights [input, output] and biases [output], with the penalty that does best on `validation`."""
    x_mean, y_mean, x = training.features.mean(axis=0), training.wanted.mean(axis=0), training.features
    values, vectors = np.linalg.eigh(x.T @ x / len(x) - np.outer(x_mean, x_mean))
    projected = vectors.T @ (x.T @ training.wanted / len(x) - np.outer(x_mean, y_mean))
    fits = [vectors @ (projected / (np.maximum(values, 0) + penalty)[:, None]) for penalty in PENALTIES]
    centred = validation.features - x_mean
    weights = min(fits, key=lambda fit: float(np.square(centred @ fit + y_mean - validation.wanted).sum()))
    return weights, y_mean - x_mean @ weights


def gains_ahead(problem: Problem) -> np.ndarray:
    """For later training rows, how much less squared error than the zero network a fit to earlier ones makes."""
    rows, gains = sample(problem, Role.TRAINING), [np.zeros(0)]
    edges = np.linspace(0, len(rows.features), FOLDS + 1).astype(int)
    for known, until in pairwise(edges[2:]):
        if (middle := known * 3 // 4) < 4:
            continue
        chosen = np.argsort(-relevance(Sample(rows.features[:known], rows.wanted[:known])).sum(axis=1))[:MOST_INPUTS]
        x, y = rows.features[:until, chosen], rows.wanted
        weights, biases = ridge(Sample(x[:middle], y[:middle]), Sample(x[middle:known], y[middle:known]))
        later = y[known:until]
        gains.append((np.square(later) - np.square(x[known:] @ weights + biases - later)).sum(axis=1))
    return np.concatenate(gains)
