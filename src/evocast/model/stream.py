"""Forecasts one row at a time, at a cost that does not grow with the series."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np

from evocast.data.inputs import filled
from evocast.data.names import listing, positions
from evocast.errors import InputError, suggestion
from evocast.model.model import Model, Stepper

_EPOCH = datetime(1970, 1, 1)


class Bounded(NamedTuple):
    """Each is [horizon, targets]."""

    forecast: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Stream:
    """A model's state in one series. `inputs` and `targets` name the entries of a row and of a forecast."""

    def __init__(self, model: Model, level: float | None = None) -> None:
        self.inputs, self.targets = model.inputs.names, list(model.targets)
        self._model, self._stepper = model, Stepper(model)
        self._factors = None if level is None else model.intervals.at(level)
        self._keys: Sequence[Any] = model.inputs.columns
        """How the latest row spelt the columns."""
        self._known = [model.inputs.columns.index(name) for name in model.inputs.known if model.inputs.horizon]
        self._held = np.full(len(self._known), np.nan)
        self._row = np.full((1, model.inputs.count), np.nan)
        self._stepper.advance(self._row)  # loads the kernels, so that the first row does not wait for them
        self.reset()

    def reset(self) -> None:
        """Begin a new series."""
        self._stepper.reset()
        self._held.fill(np.nan)

    def step(self, row: Any, future: Any = None) -> Any:
        """The forecast [horizon, targets] after this row; with a level, a `Bounded`. A refused row changes nothing.

        `row` is a mapping from column names, a pandas row, or a sequence in the order of `inputs`. None or NaN is a
        missing value. `future` gives the coming values of the known columns, as a mapping from their names, a frame
        or an array [row, known]. Past its end, the last values are held.
        """
        if future is not None and not self._known:
            raise InputError("`future` gives the coming values of known columns, and this model reads none.")
        if hasattr(row, "keys") or hasattr(row, "_asdict"):
            self._take_named(row if isinstance(row, Mapping) else _as_mapping(row, self._model), future)
        else:
            self._take_listed(row, future)
        if self._known:
            now = self._row[0, self._known]
            np.copyto(self._held, now, where=np.isfinite(now))
        values, widths, _ = self._stepper.advance(self._row)
        if self._factors is None:
            return values[0]
        forecast, half = values[0], self._factors * widths
        return Bounded(forecast, forecast - half, forecast + half)

    def _take_named(self, row: Mapping[Any, Any], future: Any) -> None:
        inputs = self._model.inputs
        try:
            values = [row[key] for key in self._keys]
        except KeyError:
            self._keys = _keys(inputs.columns, row, "The row")
            values = [row[key] for key in self._keys]
        _fill(self._row[0, : len(values)], values, inputs.columns)
        if self._known:
            self._take_future(future)
        if inputs.cycles:
            waves = inputs.waves(np.array(_wall_seconds(row, self._model)))
            self._row[0, -len(waves) :] = waves

    def _take_listed(self, row: Any, future: Any) -> None:
        if isinstance(row, str | bytes | set) or not hasattr(row, "__len__") or getattr(row, "ndim", 1) != 1:
            raise InputError(f"A row is a mapping from names, or one sequence of numbers, not {type(row).__name__}.")
        if len(row) != len(self.inputs):
            raise InputError(
                f"The row has {len(row):,} values, and the model has {len(self.inputs):,} inputs: "
                f"{listing(self.inputs)}. Give one for each, or a mapping from the columns' names."
            )
        if future is not None:
            raise InputError("A row in the order of `inputs` holds the coming values already. Leave out `future`.")
        _fill(self._row[0], row, self.inputs)

    def _take_future(self, future: Any) -> None:
        inputs = self._model.inputs
        known = np.full((2 + inputs.horizon, len(self._known)), np.nan)
        known[0], known[1] = self._held, self._row[0, self._known]
        for at, coming in enumerate([] if future is None else _columns(future, inputs.known)):
            values = coming[: inputs.horizon]
            _fill(known[2 : 2 + len(values), at], values, [inputs.known[at]] * len(values))
        ahead = filled(np.where(np.isfinite(known), known, np.nan))[2:]
        self._row[0, len(inputs.columns) : len(inputs.columns) + ahead.size] = ahead.T.ravel()


def _as_mapping(row: Any, model: Model) -> dict[Any, Any]:
    """A named tuple or a pandas row. Where a frame's index is its clock, a row's label is its time."""
    if hasattr(row, "columns"):
        raise InputError("`step` takes one row, not a frame. Call it for each row, or use `backtest`.")
    named = row._asdict() if hasattr(row, "_asdict") else dict(zip(row.keys(), row, strict=True))
    label = named.get("Index") if hasattr(row, "_asdict") else getattr(row, "name", None)
    return {_time_columns(model)[0]: label} | named if isinstance(label, date) else named


def _keys(names: Sequence[str], given: Any, what: str) -> list[Any]:
    """The key in `given` that stands for each name."""
    keys = list(given)
    spelt = list(map(str, keys))
    found = positions(names, spelt)
    if absent := [name for name, at in zip(names, found, strict=True) if at is None]:
        hint = suggestion(absent[0], set(spelt) - set(names))
        raise InputError(f"{what} has no column {listing(absent)}.{hint} Give None for a value that is missing.")
    return [keys[at] for at in found if at is not None]


def _fill(out: np.ndarray, values: Any, names: Sequence[str]) -> None:
    try:
        out[:] = values
    except (TypeError, ValueError):
        out[:] = [_number(value, name) for value, name in zip(values, names, strict=True)]


def _number(value: Any, name: str) -> float:
    if value is None or str(value).strip() in ("", "<NA>"):  # an empty cell, or pandas' NA
        return np.nan
    try:
        return float(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name!r} is {value!r}. Give a number, or None for a value that is missing.") from error


def _columns(future: Any, known: Sequence[str]) -> list[np.ndarray]:
    """The coming values of each known column."""
    if isinstance(future, list | tuple) and future and isinstance(future[0], Mapping):
        future = {key: [row.get(key) for row in future] for key in future[0]}
    if isinstance(future, Mapping) or hasattr(future, "columns"):
        keys = _keys(known, getattr(future, "columns", future), "`future`")
        return [np.array(future[key], object).ravel() for key in keys]
    table = np.array(future, object)
    if table.size and table.shape[1:] != (len(known),) and (table.ndim > 1 or len(known) > 1):
        raise InputError(f"`future` needs a row for each coming step, with a value of {listing(known)} in each.")
    return list(table.reshape(-1, len(known)).T)


def _time_columns(model: Model) -> tuple[str, ...]:
    return model.layout.time_columns or ("time",)


def _wall_seconds(row: Mapping[Any, Any], model: Model) -> float:
    """The row's time as it is written, in seconds since 1970."""
    names, uses = _time_columns(model), f"This model uses the {' and '.join(model.inputs.cycles)}, and the row"
    times = [row[key] for key in (names if all(name in row for name in names) else _keys(names, row, uses))]
    if len(times) == 1:
        with contextlib.suppress(ValueError):
            time = times[0] if isinstance(times[0], datetime) else datetime.fromisoformat(str(times[0]))
            if time == time:  # pandas' NaT is a datetime
                return (time.replace(tzinfo=None) - _EPOCH).total_seconds()
    return _read_seconds(dict(zip(names, times, strict=True)), model, uses)


def _read_seconds(times: dict[str, Any], model: Model, uses: str) -> float:
    """Any other form of time is read as the model reads a table."""
    import polars as pl

    from evocast.data.reading import read

    frame = pl.DataFrame({name: [str(time)] for name, time in times.items()} | {model.inputs.columns[0]: [0.0]})
    refusal = InputError(f"{uses}'s time cannot be read: {listing([str(time) for time in times.values()])}.")
    try:
        local = read(frame, layout=model.layout).series[0].local
    except InputError as error:
        raise refusal from error
    if local is None or not len(local):
        raise refusal
    return float(local.view(np.int64)[0] / 1e6)
