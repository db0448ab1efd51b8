"""The sine of Camero, Toutouh and Alba: sin(2πt), ten samples a second for 100 s."""

import numpy as np
import polars as pl

SINE = pl.DataFrame({"y": np.sin(2 * np.pi * np.arange(1001) / 10)})
