"""Errors in the data's units."""

import numpy as np


def losses(misses: np.ndarray, loss: str) -> np.ndarray:
    return np.abs(misses) if loss == "mae" else np.square(misses)
