"""A model run over data: forecast tables and evaluations."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evocast.data.inputs import silent_rows
from evocast.data.names import listing
from evocast.data.series import Dataset, Series
from evocast.data.split import Role, Span
from evocast.errors import InputError
from evocast.model.metrics import SUMS, Evaluation, error_sums
from evocast.model.model import Forecasts, Model, Stepper

LINES_AT_ONCE = 2**20

log = logging.getLogger("evocast")


class Piece(NamedTuple):
    """Forecasts from consecutive rows of one series."""

    series: Series
    origins: np.ndarray
    forecasts: Forecasts
    actual: np.ndarray | None = None
    """[row, step, target]."""


def predict(model: Model, data: Dataset, level: float | None = None, future: Dataset | None = None) -> pl.DataFrame:
    stepper, pieces = Stepper(model), []
    used = np.array(model.inputs.columns)[model.used_inputs()[: len(model.inputs.columns)]].tolist()
    stale: dict[str, str] = {}
    for series, coming in zip(data.series, _futures(model, data, future), strict=True):
        for _, forecasts in stepper.through(model.inputs.rows(series, coming)):
            latest = Forecasts(*(array[-1:].copy() for array in forecasts))
        if len(series.values):
            pieces.append(Piece(series, np.array([len(series.values) - 1]), latest))
            silent = zip(used, silent_rows(series.take(used)), strict=True)
            stale |= {name: f"{series.name}, {rows:,} rows" for name, rows in silent if rows and name not in stale}
    if stale:
        where = next(iter(stale.values()))
        log.warning(
            f"Stale, with no value in the latest rows ({where}): {listing(list(stale))}. The last value is used."
        )
    return table(model, pieces, level)


def backtest(model: Model, data: Dataset, level: float | None = None, since: Any = None) -> Iterator[pl.DataFrame]:
    """The table in parts, so that one too large for memory can still be written."""
    for series in data.series:
        series.take(model.inputs.columns)  # a missing column is reported before anything is written
    waiting: list[Piece] = []
    lines = 0
    for piece in pieces_of(model, data, since):
        if lines >= LINES_AT_ONCE:
            yield table(model, waiting, level)
            waiting, lines = [], 0
        waiting.append(piece)
        lines += piece.forecasts.values.size
    yield table(model, waiting, level)


def evaluate(model: Model, data: Dataset, level: float | None = None, since: Any = None) -> Evaluation:
    factors = None if level is None else model.intervals.at(level)
    total, by_series = np.zeros((len(SUMS), *model.preparation.scale.shape)), {}
    for series in data.series:
        series.take(model.targets)
        by_series[series.name] = np.zeros(len(SUMS))
    for series, _, forecasts, actual in pieces_of(model, data, since):
        half_widths = None if factors is None else factors * forecasts.widths[:, None]
        sums = error_sums(forecasts.values - actual, baseline(model, forecasts) - actual, half_widths)
        total += sums
        by_series[series.name] += sums.sum(axis=(1, 2))
    if not total[0].any():
        raise InputError("There is nothing to score: no row is followed by a value of the target.")
    return Evaluation(model.targets, model.steps, level, total, by_series)


def baseline(model: Model, forecasts: Forecasts) -> np.ndarray:
    """The baseline's forecasts, to broadcast against [row, step, target]."""
    return forecasts.last[:, None] if model.inputs.horizon else model.preparation.centre


def pieces_of(model: Model, data: Dataset, since: Any = None) -> Iterator[Piece]:
    """The forecasts from every row at or after `since`, with what then happened."""
    stepper, steps, clock = Stepper(model), model.steps, model.layout.clock
    if since is not None and clock is None:
        raise InputError("--since needs a clock, and this model was fitted without one.")
    for series in data.series:
        skip = 0 if since is None or clock is None else clock.first_row_since(series, since)
        whole, actual = Span(0, len(series.values), Role.HOLDOUT), _actual(model, series)
        for first, forecasts in stepper.through(model.inputs.rows(series)):
            origins = np.arange(max(first, skip), first + len(forecasts.values))
            if len(origins):
                kept = Forecasts(*(array[-len(origins) :] for array in forecasts))
                yield Piece(series, origins, kept, whole.ahead(actual, steps, origins))


def table(model: Model, pieces: list[Piece], level: float | None) -> pl.DataFrame:
    """A line for each origin, step and target."""
    if not pieces:
        raise InputError("There is no row to forecast from.")
    steps, targets, clock = model.steps, len(model.targets), model.layout.clock
    origins, each = np.concatenate([piece.origins for piece in pieces]), len(steps) * targets
    values = np.concatenate([piece.forecasts.values for piece in pieces])
    names = [piece.series.name for piece in pieces]
    columns = {
        "series": pl.Series(names).gather(np.repeat(np.arange(len(names)), [len(p.origins) * each for p in pieces])),
        "origin": np.repeat(origins, each),
        "step": np.tile(np.repeat(steps, targets), len(origins)),
        "target": pl.Series(model.targets).gather(np.tile(np.arange(targets), len(origins) * len(steps))),
        "forecast": values.ravel(),
    }
    if clock is not None and any(piece.series.times is not None for piece in pieces):
        times = _joined(clock.ahead(piece.series, piece.origins, steps) for piece in pieces)
        columns["time"] = times.gather(np.repeat(np.arange(len(times)), targets)) if targets > 1 else times
    if known := [piece.actual for piece in pieces if piece.actual is not None]:
        columns["actual"] = pl.Series(np.concatenate(known).ravel(), nan_to_null=True)
    frame = pl.DataFrame(columns)
    if level is not None:
        half = model.intervals.at(level) * np.concatenate([piece.forecasts.widths for piece in pieces])[:, None]
        frame = frame.with_columns(lower=(values - half).ravel(), upper=(values + half).ravel())
        if known:
            frame = frame.with_columns(outside=~pl.col("actual").is_between("lower", "upper"))
    return frame


def _joined(parts: Iterable[pl.Series]) -> pl.Series:
    """Times end to end, in the zone of the first: files may have been written at different offsets."""
    first, *rest = parts
    return pl.concat([first, *(part if part.dtype == first.dtype else part.cast(first.dtype) for part in rest)])


def _actual(model: Model, series: Series) -> np.ndarray:
    """[row, target]. A soft sensor's target may be absent."""
    if model.inputs.horizon:
        return series.take(model.targets)
    absent = np.full((len(series.values), 1), np.nan)
    return np.hstack([series.take([name]) if series.has(name) else absent for name in model.targets])


def _futures(model: Model, data: Dataset, future: Dataset | None) -> list[np.ndarray | None]:
    """The coming values of the known columns for each series: by its id in a long table, and otherwise in order."""
    known, horizon = model.inputs.known, model.inputs.horizon
    if future is None:
        if known and horizon:
            log.warning(f"No --future was given, so the last values of {listing(known)} are held.")
        return [None] * len(data.series)
    if not known:
        raise InputError("--future gives the coming values of --known columns, and this model has none.")
    by_name = {series.name: series for series in future.series}
    if all(series.name in by_name for series in data.series):
        matched = [by_name[series.name] for series in data.series]
    elif len(future.series) == 1 or (len(future.series) == len(data.series) and not future.layout.series_column):
        matched = list(future.series) * (len(data.series) // len(future.series))
    else:
        raise InputError(f"--future lacks rows for {listing([s.name for s in data.series if s.name not in by_name])}.")
    comings = []
    for series, coming in zip(data.series, matched, strict=True):
        values = coming.take(known)
        if series.times is not None and coming.times is not None and len(series.times):
            values = values[coming.times > series.times[-1]]
        if len(values) < horizon:
            raise InputError(f"--future has {len(values)} rows after the end of {series.name}; {horizon} are needed.")
        comings.append(values[:horizon])
    return [*comings]
