"""Rows of zeros that round a small data set up, so that similar ones share a compilation."""

from __future__ import annotations

from typing import Any

import numpy as np

from jsoftmax._inputs import SMALL_ELEMENTS
from jsoftmax.io._memory import aligned_empty

_MOST_DOUBLED_ROWS = 4096
_CHEAP_WORK = 2**26


def padded_rows(n: int, d: int, n_classes: int) -> int:
    """A power of two where twice the rows cost little; else within an eighth, or as it is."""
    if n * d > SMALL_ELEMENTS:
        return n
    octave = max(128, 1 << (n - 1).bit_length())
    wide = d > 1.25 * n and octave > 512  # the work then grows with the cube of the rows
    if octave <= _MOST_DOUBLED_ROWS and octave * d * n_classes <= _CHEAP_WORK and not wide:
        return octave
    step = max(8, octave // 16)
    return -(-n // step) * step


def pad(values: np.ndarray, rows: int, dtype: Any) -> Any:
    """An aligned copy in `dtype`, with rows of zeros added."""
    padded = aligned_empty((rows, *values.shape[1:]), dtype)
    with np.errstate(over="ignore"):  # the solver notices, and float64 takes over
        padded[: len(values)] = values
    padded[len(values) :] = 0
    return padded
