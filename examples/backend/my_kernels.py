"""The code under test."""

import numpy as np


def kron(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.kron(x, y)


def tile(x: np.ndarray, *, expand_times: list[int]) -> np.ndarray:
    if not 1 <= x.ndim <= 8 or len(expand_times) != x.ndim or min(expand_times) < 0:
        raise ValueError(f"cannot tile shape {x.shape} by {expand_times}")
    return np.tile(x, expand_times)
