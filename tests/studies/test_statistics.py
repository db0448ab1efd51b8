import math
import statistics

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evocast.studies.statistics import analysed, deviations, holm


def table(**targets):
    lines = [
        {"setting": setting, "target": target, "error": float(error), "weights": 10 + at * at, "cells": 4 - at}
        for target, settings in targets.items()
        for setting, errors in settings.items()
        for at, error in enumerate(errors)
    ]
    return pl.DataFrame(lines).with_columns(baseline=9.0, seconds=1.0, cells_gru=2)


def test_the_ranking_is_in_sample_deviations_averaged_over_targets():
    # The averages are 2, 4, 6 (mean 4, deviation 2) on x, and 30, 10, 20 (mean 20, deviation 10) on y.
    found = analysed(table(x={"a": [1, 3], "b": [2, 6], "c": [3, 9]}, y={"a": [30], "b": [10], "c": [20]}))
    assert found.summary.select("best", "average", "worst").rows()[:3] == [(1, 2, 3), (2, 4, 6), (3, 6, 9)]
    assert found.summary["average_deviations"].to_list() == pytest.approx([-1, 0, 1, 1, -1, 0])
    assert found.ranking["setting"].to_list() == ["b", "a", "c"]
    for case in ("best", "average", "worst"):
        assert found.ranking[case].to_list() == pytest.approx([-0.5, 0, 0.5])


def test_the_talks_own_deviations_are_a_fixed_point():
    """They would not be with the population deviation, which is 5% smaller for eleven settings."""
    flame = [-0.92312, -0.90534, -0.71602, -0.71451, -0.46836, -0.42565, -0.10578, 0.31264, 0.31964, 1.5708, 2.0557]
    assert deviations(0.002 + 1e-4 * np.array(flame)) == pytest.approx(flame, abs=1e-4)


def test_equal_and_diverged_settings_are_ranked():
    assert deviations(np.array([0.1, 0.1, 0.1])).tolist() == [0, 0, 0]
    found = analysed(table(x={"a": [1, math.inf], "b": [2, 3], "c": [4, 5]}))
    assert found.ranking["setting"].to_list() == ["b", "c", "a"]
    assert found.summary["average"][0] == math.inf
    assert found.tests["p"].is_finite().all()


def test_rank_sums_match_the_normal_formula():
    tests = analysed(table(x={"a": [6, 8, 10, 11, 12], "b": [1, 2, 3, 4, 5], "c": [4.5, 7, 9, 13, 14]})).tests
    # The lower side's ranks add up to 15, 27 and 16; chance gives 27.5 with a variance of 5 × 5 × 11 ÷ 12.
    z = [(total - 27.5) / math.sqrt(275 / 12) for total in (15, 27, 16)]
    p = [math.erfc(-each / math.sqrt(2)) for each in z]
    assert tests.select("setting", "other").rows() == [("b", "a"), ("a", "c"), ("b", "c")]
    assert tests["statistic"].to_list() == pytest.approx(z)
    assert tests["p"].to_list() == pytest.approx(p)
    assert tests["p_holm"].to_list() == pytest.approx([3 * p[0], p[1], 2 * p[2]])
    assert tests["significant"].to_list() == [True, False, True]


@given(st.lists(st.floats(0, 1), max_size=8), st.floats(0.001, 0.9))
def test_corrected_chances_reject_what_holms_procedure_does(chances, level):
    rejected = 0
    while rejected < len(chances) and sorted(chances)[rejected] * (len(chances) - rejected) <= level:
        rejected += 1
    assert sorted(np.array(chances)[holm(chances) <= level]) == sorted(chances)[:rejected]


def test_correlations_match_the_standard_library():
    results = table(x={"a": [5, 3, 4, 1], "b": [2, 2, 7, 8]})
    found = analysed(results).correlations
    assert set(found["measure"]) == {"weights", "cells"}  # a count that never varies has none
    for _, setting, measure, runs, r in found.rows():
        own = results if setting is None else results.filter(setting=setting)
        assert (runs, r) == (len(own), pytest.approx(statistics.correlation(list(own[measure]), list(own["error"]))))
