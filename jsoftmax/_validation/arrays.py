"""Checks and conversions of what users pass to the host functions."""

import math
import numbers
import sys
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np

SMALL_ELEMENTS = 2**22  # an `X` up to this size is freely copied and scanned
_SCAN_ELEMENTS = 2**20  # at a time, so that a scan takes no memory in proportion to `X`
_REAL = (numbers.Real, np.bool_, Decimal)


def as_features(X: Any, name: str = "X") -> Any:
    """A numeric array or canonical CSR matrix, not copied if it is one already."""
    if is_sparse(X):
        return _as_csr(X, name)
    matrix = as_array(X, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must have shape (rows, features), not {matrix.shape}; "
            f"reshape it, for example with {name}.reshape(len({name}), -1)"
        )
    return as_numbers(matrix, name)


def is_sparse(X: Any) -> bool:
    """Whether this is one of SciPy's sparse matrices or arrays."""
    return hasattr(X, "tocsr") and hasattr(X, "nnz")


def _as_csr(X: Any, name: str) -> Any:
    from scipy.sparse import csr_array

    if X.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), not {X.shape}")
    X = csr_array(X)
    as_numbers(X.data, name)
    X.check_format()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X if X.dtype.kind == "f" else X.astype(np.float64)


def as_array(values: Any, name: str) -> np.ndarray:
    """A NumPy view of an array, frame, series, list or tensor."""
    if hasattr(values, "detach"):  # PyTorch; NumPy has no bfloat16
        values = values.detach().cpu()
        if str(values.dtype) == "torch.bfloat16":
            from ml_dtypes import bfloat16

            return values.view(sys.modules["torch"].int16).numpy().view(bfloat16)
        values = values.numpy()
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has a masked value at {_place(values.mask, None)}")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def as_numbers(array: np.ndarray, name: str) -> np.ndarray:
    """The array if its type is a real one; otherwise in float64, if all its values are real."""
    if np.can_cast(array.dtype, np.longdouble):
        return array
    if array.dtype != object:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if all(issubclass(kind, _REAL) for kind in set(map(type, array.flat))):
        return array.astype(np.float64)
    bad = ~np.vectorize(lambda value: isinstance(value, _REAL), otypes=[bool])(array)
    raise ValueError(f"{name} has {array[bad][0]!r}, not a number, at {_place(bad, None)}")


def check_finite(
    array: Any, name: str, names: tuple[str, ...] | None = None, first_row: int = 0
) -> None:
    """Name the first NaN or infinity, if there is one."""
    if getattr(array.dtype, "kind", None) in ("b", "i", "u"):
        return
    if is_sparse(array):
        for entry in np.flatnonzero(~np.isfinite(array.data))[:1]:
            row = int(np.searchsorted(array.indptr, entry, side="right")) - 1
            check_finite(array[[row]].toarray(), name, names, first_row + row)
        return
    rows = max(1, _SCAN_ELEMENTS // max(1, math.prod(array.shape[1:])))
    for start in range(0, len(array), rows):
        block = as_array(array[start : start + rows], name)
        if not np.isfinite(block).all():
            bad = ~np.isfinite(block)
            what = "NaN" if np.isnan(block[bad][0]) else "infinity"
            raise ValueError(f"{name} has {what} at {_place(bad, names, first_row + start)}")


def refuse_rows(X: Any, first_row: int) -> NoReturn:
    """Say why these rows have logits that are not finite."""
    check_finite(X, "X", first_row=first_row)
    raise ValueError(f"X has values too large to predict from, at or after row {first_row}")


def as_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """One weight for each row, in float64: finite, not negative and not all zero."""
    if weights is None:
        return np.ones(n_rows)
    array = as_table(weights, name, (n_rows,), signed=False)
    if not array.any():
        raise ValueError(f"{name} is zero for all rows; at least one weight must be positive")
    return array


def as_table(values: Any, name: str, shape: tuple[int, ...], *, signed: bool) -> np.ndarray:
    """Finite numbers in float64 and of this shape."""
    array = as_numbers(as_array(values, name), name).astype(np.float64, copy=False)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    check_finite(array, name)
    if not signed and (array < 0).any():
        raise ValueError(f"{name} is negative at {_place(array < 0, None)}")
    return array


def as_probabilities(y: np.ndarray, n_rows: int, name: str = "y") -> np.ndarray:
    """Rows that are not negative and sum to one, to the precision of their type."""
    table = as_table(y, name, (n_rows, y.shape[1]), signed=False)
    totals = table.sum(axis=1, keepdims=True)
    for row in np.flatnonzero(abs(totals - 1) > sum_tolerance(y.dtype))[:1]:
        raise ValueError(
            f"{name} has several columns, so it must hold probabilities, "
            f"but row {row} sums to {totals[row, 0]:.6g}"
        )
    return table / totals


def sum_tolerance(dtype: np.dtype) -> float:
    """How far rounding may take a sum of probabilities from one."""
    return 1e-2 if dtype.itemsize == 2 else 1e-4


def as_non_negative(value: Any, name: str) -> float:
    """A finite number that is not negative."""
    if np.ndim(value) or not np.can_cast(np.asarray(value).dtype, np.longdouble):
        raise TypeError(f"{name} must be one number, not {value!r}")
    if not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be finite and not negative, but is {value}")
    return float(value)


def as_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return int(value)


def _place(bad: np.ndarray, names: tuple[str, ...] | None, first_row: int = 0) -> str:
    row, *column = np.unravel_index(bad.argmax(), bad.shape)
    place = f"row {first_row + row}"
    if column:
        place += f", column {repr(names[column[0]]) if names else column[0]}"
    return place
