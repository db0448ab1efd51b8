"""Stack search on the paper's sine, sin(2πt) at ten samples a second for 100 s, with the last fifth held out.

usage: stack_sine.py [OPTION=VALUE...], such as preset=paper or seed=2
"""

import sys

import numpy as np
import polars as pl

import evocast

LEARNT = 800

if __name__ == "__main__":
    options = {"strategy": "stack", "seed": "1"} | dict(word.split("=") for word in sys.argv[1:])
    sine = np.sin(2 * np.pi * np.arange(1001) / 10)
    forecaster = evocast.Forecaster("y", **options).fit(pl.DataFrame({"y": sine[:LEARNT]}))
    forecasts = forecaster.backtest(pl.DataFrame({"y": sine}))["forecast"].to_numpy()
    print(*forecaster.summary_.lines(), sep="\n")
    print(f"Test MAE {np.abs(forecasts[LEARNT - 1 : -1] - sine[LEARNT:]).mean():.2g}", end=", ")
    print("from", getattr(forecaster.model_.network, "architecture", "persistence"))
