"""Finding rows that two sets of series have in common, whatever the files are called."""

from collections.abc import Sequence

import numpy as np

from evocast.data.series import Series

WINDOW = 24


def first_shared_row(these: Sequence[Series], those: Sequence[Series], columns: list[str]) -> tuple[Series, int] | None:
    """A series of `these` and a row where it repeats some of `those`.

    With clocks, equal times and values are enough. Without, it takes a run of rows that vary and that `those` hold
    only once, since idle machines and periodic signals repeat themselves honestly.
    """
    timed = all(series.times is not None for series in (*these, *those))
    window = max(
        1, min(3 if timed else WINDOW, *(len(series.values) for series in these if len(series.values) > 4), 99)
    )
    theirs = np.sort(np.concatenate([_windows(series, columns, timed, window)[0] for series in those]))
    for series in these:
        ours, varied = _windows(series, columns, timed, window)
        copies = np.searchsorted(theirs, ours, "right") - np.searchsorted(theirs, ours)
        if len(shared := np.flatnonzero(varied & ((copies > 0) if timed else (copies == 1)))):
            return series, int(shared[0])
    return None


def _windows(series: Series, columns: list[str], timed: bool, window: int) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each run of `window` rows, and whether most of its rows differ from the one before."""
    rows = np.zeros(len(series.values), np.uint64)
    for column in series.take(columns).T:
        rows = _mixed(rows, (np.nan_to_num(column, nan=1e300) + 0.0).view(np.uint64))
    count = max(len(rows) - window + 1, 0)
    changes = np.cumsum(np.append(0, rows[1:] != rows[:-1]))
    if timed and series.times is not None:
        rows = _mixed(rows, series.times.view(np.uint64))
    hashes = np.zeros(count, np.uint64)
    for offset in range(window):
        hashes = _mixed(hashes, rows[offset : offset + count])
    return hashes, changes[window - 1 : window - 1 + count] - changes[:count] >= window // 2


def _mixed(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    hashes = (hashes ^ more) * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ hashes >> np.uint64(29)
