import numpy as np
import polars as pl
import pytest
from making import driven

import evocast
from evocast.networks.genome import blank
from evocast.runs import model_file
from evocast.runs.task import build_task
from evocast.search.contract import Timer
from evocast.search.graph.training import Training, recipe_for
from evocast.settings import resolve


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    evocast.Forecaster("y", candidates=30, seed=0, out=folder).fit(driven())
    return folder


def start(old, data, target="y"):
    task = build_task(data, resolve({"target": target}), model_file.load(old))
    forecaster = evocast.Forecaster()
    forecaster._model = task.model(task.start)
    return forecaster


def test_on_the_same_columns_the_old_model_enters_unchanged(old):
    later = (driven(seed=1) * 2).select("y", "noise", "u")
    assert start(old, later).backtest(later).equals(evocast.load(old).backtest(later))
    retrained = evocast.Forecaster("y", candidates=12, seed=0, from_=old).fit(later)
    assert retrained.summary_.inputs == ["u", "noise", "y"]
    assert retrained.history_[0].operator == "transfer"
    assert "The old model has MSE" in retrained.summary_.lines()[1]


def test_added_columns_leave_the_kept_weights_unchanged_at_the_start(old):
    wider = driven(seed=1).rename({"u": "U"}).with_columns(extra=pl.col("noise").shift(1), z=pl.col("y") * 2)
    made = start(old, wider, ["z", "y"]).backtest(wider).filter(target="y")["forecast"]
    np.testing.assert_allclose(made, evocast.load(old).backtest(wider)["forecast"], atol=1e-5)


def test_a_search_goes_on_without_a_removed_input(old):
    forecaster = evocast.Forecaster("y", candidates=12, seed=0, **{"from": old}).fit(driven(seed=1).drop("noise"))
    line = forecaster.evaluate(driven(seed=2)).row(0, named=True)
    assert line["mse"] < 0.1 * line["persistence_mse"]


def test_calmer_data_than_the_old_scaling_expects_is_regularised_as_a_fresh_start_is(old):
    walk = driven(seed=1).with_columns(y=50 + 0.05 * pl.col("noise").shift(-1, fill_value=0).cum_sum().reverse())
    settings, decays = resolve({"target": "y"}), []
    for model in (model_file.load(old), None):
        problem = build_task(walk, settings, model).problem
        nothing = blank(problem.inputs, problem.outputs)
        given = recipe_for(settings), np.random.default_rng(0), Timer(0.0, None), problem.score(nothing).fitness
        decays.append(Training(problem, nothing, *given).pace.decay)
    assert decays[0] == pytest.approx(decays[1], rel=0.05)


def test_another_machine_is_scaled_afresh(old):
    other = driven().with_columns(pl.all() * 10 + 1000).with_columns(extra=pl.col("noise").shift(1))
    line = start(old, other).evaluate(other).row(0, named=True)
    assert line["mse"] < 0.1 * line["persistence_mse"]
