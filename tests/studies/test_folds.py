import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from evocast import InputError
from evocast.data.series import Dataset, Layout, Series
from evocast.studies.folds import cut_folds, taken


def dataset(lengths, starts=None):
    """Each value names its own row: 1000 times the series, plus the position."""
    series = []
    for at, length in enumerate(lengths):
        times = None if starts is None else (starts[at] + np.arange(length)).astype("M8[us]")
        series.append(Series(str(at), "", ("y",), 1000.0 * at + np.arange(length)[:, None], times))
    return Dataset(tuple(series), Layout())


def rows(data, parts):
    return [value for series in taken(data, parts).series for value in series.values[:, 0].tolist()]


@given(
    st.lists(st.integers(20, 200), min_size=1, max_size=12),
    st.none() | st.integers(1, 6),
    st.sampled_from([None, "series", "time"]),
    st.sampled_from([None, 0.1, 0.3, 1, 2]),
)
def test_folds_never_overlap(lengths, count, split, held_out):
    data = dataset(lengths)
    try:
        folds = cut_folds(data, count, split, held_out)
    except InputError:
        assume(False)
    assert len(folds) == (count or len(folds))
    tested = [value for fold in folds for value in rows(data, fold.test)]
    assert len(tested) == len(set(tested))
    for fold in folds:
        training, test = (set(rows(data, parts)) for parts in fold)
        assert training and test and training.isdisjoint(test)
        assert all(one.stop <= other.start for one in fold.training for other in fold.test if one[0] == other[0])


@given(st.lists(st.tuples(st.integers(20, 99), st.integers(0, 150)), min_size=1, max_size=5), st.integers(1, 6))
def test_a_rolling_fold_learns_only_from_earlier_times_in_any_series(shapes, count):
    data = dataset(*zip(*shapes, strict=True))
    for fold in cut_folds(data, count, "time"):
        training, test = (np.concatenate([each.times for each in taken(data, parts).series]) for parts in fold)
        assert training.max() < test.min()


def test_whole_series_are_held_out_in_turn():
    held = [[part.series for part in fold.test] for fold in cut_folds(dataset([30] * 7), 3)]
    assert held == [[0, 1], [2, 3], [4, 5, 6]]
    assert cut_folds(dataset([30] * 12), 2, held_out=2) == cut_folds(dataset([30] * 12), 6)[:2]


def test_one_series_rolls_forward():
    assert cut_folds(dataset([100]), 2) == [(((0, 0, 60),), ((0, 60, 80),)), (((0, 0, 80),), ((0, 80, 100),))]
    assert cut_folds(dataset([259]), 1, held_out=0.2) == [(((0, 0, 207),), ((0, 207, 259),))]


@pytest.mark.parametrize(
    ("lengths", "options"), [([50] * 3, (4,)), ([50], (2, "series")), ([50], (2, None, 0.5)), ([50], (1, None, 2.5))]
)
def test_impossible_folds_are_refused(lengths, options):
    with pytest.raises(InputError, match="held_out"):
        cut_folds(dataset(lengths), *options)
