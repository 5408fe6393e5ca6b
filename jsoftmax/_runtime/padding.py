"""Rows of zeros that round a small data set up, so that similar ones share a compilation."""

from typing import Any

import numpy as np

from jsoftmax._validation.arrays import SMALL_ELEMENTS
from jsoftmax.io._memory import aligned_empty

_BUCKETS = 256, 512, 1024, 1536, 2304, 3456  # each adds under a millisecond to an iteration,
_CHEAP_WORK, _CHEAP_WIDTH = 2**26, 2048  # up to this n·d·K, and this d


def padded_rows(n: int, d: int, n_classes: int) -> int:
    """One of a few sizes where the extra rows cost little; else within an eighth, or as it is."""
    if n * d > SMALL_ELEMENTS:
        return n
    bucket = next((rows for rows in _BUCKETS if rows >= n), 0)
    if bucket and bucket * d * n_classes <= _CHEAP_WORK and d <= _CHEAP_WIDTH:
        return bucket
    step = max(8, (1 << (n - 1).bit_length()) // 16)
    return -(-n // step) * step


def pad(values: np.ndarray, rows: int, dtype: Any) -> Any:
    """An aligned copy in `dtype`, with rows of zeros added."""
    padded = aligned_empty((rows, *values.shape[1:]), dtype)
    with np.errstate(over="ignore"):  # the solver notices, and float64 takes over
        padded[: len(values)] = values
    padded[len(values) :] = 0
    return padded
