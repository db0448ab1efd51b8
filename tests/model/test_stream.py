import copy
import pickle
from datetime import timedelta, timezone

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from export_models import KINDS, assert_matches, backtested, case

from evocast.errors import InputError
from evocast.model.stream import Stream

EXACT = 1e-9


def frame_of(data):
    series = data.series[0]
    frame = pd.DataFrame(series.values, columns=series.columns)
    return frame if series.times is None else frame.assign(when=series.times)


def streamed(model, rows, futures=None):
    stream = Stream(model)
    return np.array([[stream.step(row, futures and futures(at)) for at, row in enumerate(rows)]])


@pytest.mark.parametrize("kind", KINDS)
def test_rows_in_the_order_of_inputs_match_backtest(kind):
    model, data = case(kind)
    stream = Stream(model, 90)
    made = [stream.step(row) for row in model.inputs.rows(data.series[0])]
    assert made[0]._fields == ("forecast", "lower", "upper")
    assert_matches(np.swapaxes(made, 0, 1), model, data, 90, EXACT)


@pytest.mark.parametrize(
    "rows_of",
    [
        lambda frame: frame.to_dict("records"),
        lambda frame: pl.from_pandas(frame).iter_rows(named=True),
        lambda frame: (
            frame.iloc[:, ::-1].rename(columns=lambda x: f" {x.upper().replace('_', ' ')}").to_dict("records")
        ),
        lambda frame: (row for _, row in frame.iloc[:, ::-1].assign(remark="text").iterrows()),
        lambda frame: (row for _, row in frame.convert_dtypes().iterrows()),
        lambda frame: frame.iloc[:, ::-1].itertuples(),
        lambda frame: frame.astype(str).fillna("").to_dict("records"),
        lambda frame: frame.to_numpy().tolist(),
    ],
    ids=["dicts", "None", "other spellings", "pandas rows", "pandas NA", "named tuples", "text", "lists"],
)
def test_each_form_of_row_gives_the_same(rows_of):
    model, data = case("every cell")
    assert_matches(streamed(model, rows_of(frame_of(data))), model, data, None, EXACT)


@pytest.mark.parametrize(
    "form",
    [
        lambda coming: coming,
        lambda coming: coming.to_dict("list"),
        lambda coming: coming.to_dict("records"),
        lambda coming: pl.from_pandas(coming),
        lambda coming: coming[["fuel_valve", "air_ratio"]].to_numpy(),
    ],
    ids=["pandas", "columns", "rows", "polars", "array"],
)
def test_known_columns_and_the_calendar_match_backtest(form):
    model, data = case("known and calendar")
    frame = frame_of(data)
    assert model.inputs.cycles
    made = streamed(model, frame.to_dict("records"), lambda at: form(frame[at + 1 : at + 6]))
    assert_matches(made, model, data, None, EXACT)


def test_a_mapping_may_name_the_derived_inputs_too():
    model, data = case("known and calendar")
    rows = [dict(zip(Stream(model).inputs, row, strict=True)) for row in model.inputs.rows(data.series[0])[:20]]
    assert np.allclose(streamed(model, rows), backtested(model, data)[:, :20], rtol=EXACT)


def test_without_a_future_the_last_values_are_held():
    model, data = case("known and calendar")
    frame = frame_of(data)
    rows, held = frame.to_dict("records"), frame[list(model.inputs.known)].ffill().to_numpy()
    assert np.array_equal(streamed(model, rows), streamed(model, rows, lambda at: held[[at] * 3]))


@pytest.mark.parametrize(
    "rows_of",
    [
        lambda frame: frame.assign(when=frame.when.astype(str)).to_dict("records"),
        lambda frame: frame.assign(when=frame.when.dt.strftime("%d/%m/%Y %H:%M")).to_dict("records"),
        lambda frame: frame.assign(when=frame.when.dt.tz_localize(timezone(timedelta(hours=2)))).to_dict("records"),
        lambda frame: [row | {"when": row["when"].to_numpy()} for row in frame.to_dict("records")],
        lambda frame: [row for _, row in frame.set_index("when").iterrows()],
    ],
    ids=["ISO", "day first", "offset", "NumPy", "index"],
)
def test_each_form_of_time_gives_the_same(rows_of):
    model, data = case("known and calendar")
    model = msgspec.structs.replace(model, layout=msgspec.structs.replace(model.layout, date_order="dmy"))
    frame = frame_of(data)[:30]
    assert np.array_equal(streamed(model, rows_of(frame)), streamed(model, frame.to_dict("records")))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda row: [{key.replace("water", "watr"): x for key, x in row.items()}],
            "no column 'water_flow'.*watr_flow",
        ),
        (lambda row: [row | {"air_ratio": "high"}], "'air_ratio' is 'high'"),
        (lambda row: [{key: x for key, x in row.items() if key != "when"}], "time of day.*no column 'when'"),
        (lambda row: [row | {"when": "soon"}], "time cannot be read: 'soon'"),
        (lambda row: [row | {"when": pd.NaT}], "time cannot be read"),
        (lambda row: [[1.0, 2.0]], "has 2 values"),
        (lambda row: [pd.DataFrame([row])], "not a frame"),
        (lambda row: [3.0], "not float"),
        (lambda row: [row, {"fuel_valve": [1.0]}], "`future` has no column 'air_ratio'"),
        (lambda row: [row, [1.0, 2.0, 3.0]], "a row for each coming step"),
    ],
)
def test_a_refused_row_names_the_cause_and_changes_nothing(spoil, message):
    model, data = case("known and calendar")
    rows, stream = frame_of(data)[:20].to_dict("records"), Stream(model)
    for row in rows[:-1]:
        stream.step(row)
    with pytest.raises(InputError, match=message):
        stream.step(*spoil(rows[5]))
    assert np.array_equal(stream.step(rows[-1]), streamed(model, rows)[0, -1])


@pytest.mark.parametrize("kind", ["every cell", "stack"])
def test_a_stream_can_be_copied_pickled_and_reset(kind):
    model, data = case(kind)
    rows, exact, stream = data.series[0].values, backtested(model, data)[0], Stream(model)
    for row in rows[:50]:
        stream.step(row)
    for each in (copy.deepcopy(stream), pickle.loads(pickle.dumps(stream)), stream):
        assert np.allclose([each.step(row) for row in rows[50:70]], exact[50:70], rtol=EXACT)
    stream.reset()
    assert np.allclose([stream.step(row) for row in rows[:20]], exact[:20], rtol=EXACT)
