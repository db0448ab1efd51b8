"""Small problems for the tests of stack search."""

import numpy as np

from evocast.data.series import Dataset, Layout, Series
from evocast.runs.task import build_task
from evocast.settings import resolve


def sine(rows=300):
    return np.sin(2 * np.pi * np.arange(rows) / 10)


def dataset(**columns):
    values = np.column_stack(list(columns.values())).astype(float)
    return Dataset((Series("series", "test", tuple(columns), values),), Layout(columns=tuple(columns)))


def posed(data, **options):
    """The problem and the settings."""
    settings = resolve({"target": "y*", "strategy": "stack", "seed": 1, "workers": 1} | options)
    return build_task(data, settings).problem, settings
