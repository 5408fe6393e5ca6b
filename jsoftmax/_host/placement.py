"""Getting `X` to the device: in which precision, with how many rows, and with at most one copy."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jsoftmax._design import Dense, Matrix, Sparse
from jsoftmax._inputs import is_sparse
from jsoftmax._solver.plan import Shape
from jsoftmax._training import Settings, TrainingSet, penalty_kind
from jsoftmax.io._memory import ALIGNMENT, aligned_empty

_SMALL_ELEMENTS = 2**19  # up to here, float64 costs little and spares a second compilation
_MOST_PADDED_ELEMENTS = 2**22
_CHEAP_WORK = 2**22


def needs_float64(X: Any, tol: float, lams: np.ndarray) -> bool:
    """Whether to skip float32. A fit that float32 fails later moves to float64 by itself."""
    positive = lams[lams > 0]
    if (
        X.shape[0] * X.shape[1] <= _SMALL_ELEMENTS
        or tol < 2e-7
        or (abs(np.log10(positive)) > 15).any()
    ):
        return True
    if is_sparse(X):  # its columns far from zero are stored as differences, and so are safe
        return bool((abs(np.log10(abs(X.data[X.data != 0]))) > 10).any())
    rows = X[:: -(-len(X) // 256)].astype(np.float64)
    low, high = rows.min(axis=0), rows.max(axis=0)
    size = np.maximum(-low, high)
    if (abs(np.log10(size[size > 0])) > 10).any():
        return True
    # Rounding would flatten a column that varies little around a large value, unseen by the fit.
    narrow = np.flatnonzero(high - low < 1e-3 * size)
    return any(0 < np.ptp(X[:, j].astype(np.float64)) < 1e-3 * size[j] for j in narrow)


def padded_rows(n: int, d: int, n_classes: int) -> int:
    """Round a small row count up, so that similar data sets share one compilation."""
    if n * d > _MOST_PADDED_ELEMENTS:
        return n
    octave = max(128, 1 << (n - 1).bit_length())
    if octave * (d + 100) * n_classes <= _CHEAP_WORK and d < n + 128:
        return octave
    step = max(8, octave // 16)
    return -(-n // step) * step


def pad(values: np.ndarray, rows: int, dtype: type) -> np.ndarray:
    """An aligned copy in `dtype`, with rows of zeros added."""
    padded = aligned_empty((rows, *values.shape[1:]), dtype)
    padded[: len(values)] = values
    padded[len(values) :] = 0
    return padded


class Placed:
    """`X` on the device, shared by all the fits of one call."""

    def __init__(self, data: TrainingSet, settings: Settings, lams: np.ndarray) -> None:
        X, K = data.X, len(data.classes)
        self.shape = Shape(
            n=padded_rows(X.shape[0], X.shape[1], K),
            d=X.shape[1],
            n_classes=K,
            stored=1 << int(X.nnz).bit_length() if is_sparse(X) else None,
            penalty=penalty_kind(settings.l1_ratio, settings.group),
            even=bool((data.penalty_factor == 1).all()),
        )
        self.first_dtype = np.float64 if needs_float64(X, settings.tol, lams) else np.float32
        self._source = X
        self._copies: dict[type, Matrix] = {}

    def get(self, dtype: type) -> Matrix:
        """`X` in this precision."""
        if dtype not in self._copies:
            with np.errstate(over="ignore"):  # the solver notices, and float64 takes over
                self._copies[dtype] = _place(self._source, self.shape.n, dtype)
        return self._copies[dtype]


def _place(X: Any, rows: int, dtype: type) -> Matrix:
    if is_sparse(X):
        return Sparse.of(X, rows, dtype)
    # A CPU shares the memory of an aligned array.
    ready = X.dtype == dtype and X.flags.c_contiguous and X.ctypes.data % ALIGNMENT == 0
    return Dense(jax.device_put(X if ready and rows == len(X) else pad(X, rows, dtype)))
