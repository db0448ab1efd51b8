"""Simulated data of any shape."""

import numpy as np
import polars as pl
from scipy.signal import lfilter


def sensors(rows: int, columns: int, series: int = 1, clock: bool = False) -> pl.DataFrame:
    """Columns c0, c1, ... that wander, each pushed by the one after it."""
    pushes = np.random.default_rng(0).normal(size=(columns, rows))
    pushes[:-1, 1:] += pushes[1:, :-1]
    frame = pl.DataFrame(lfilter([1], [1, -0.9], pushes).round(3), [f"c{i}" for i in range(columns)], orient="col")
    if series > 1:
        frame = frame.with_columns(unique_id=np.arange(rows) * series // rows)
    if clock:
        frame = frame.with_columns(time=np.datetime64("2020-01-01", "us") + np.arange(rows) * np.timedelta64(1, "m"))
    return frame
