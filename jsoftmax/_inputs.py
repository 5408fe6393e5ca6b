"""Checks and conversions of what users pass to the host functions."""

from __future__ import annotations

import numbers
from decimal import Decimal
from typing import Any

import numpy as np

_REAL = (numbers.Real, np.bool_, Decimal)


def as_features(X: Any, name: str = "X") -> tuple[np.ndarray, tuple[str, ...] | None]:
    """A numeric matrix, not copied if it is one already, and its column names if it has any."""
    if hasattr(X, "toarray"):
        raise TypeError(f"{name} is sparse, which is not supported; pass {name}.toarray()")
    columns = tuple(getattr(X, "columns", ()))
    names = columns if columns and all(isinstance(column, str) for column in columns) else None
    matrix = as_array(X, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must have shape (rows, features), not {matrix.shape}; "
            f"reshape it, for example with {name}.reshape(len({name}), -1)"
        )
    return as_numbers(matrix, name, names), names


def as_array(values: Any, name: str) -> np.ndarray:
    """A NumPy view of an array, frame, series, list or CPU tensor."""
    if hasattr(values, "detach"):  # PyTorch; NumPy has no bfloat16
        values = values.detach()
        values = values.float() if str(values.dtype) == "torch.bfloat16" else values
        values = values.numpy()
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has a masked value at {_place(values.mask, None)}")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def as_numbers(array: np.ndarray, name: str, names: tuple[str, ...] | None = None) -> np.ndarray:
    """The array if its type is a real one; otherwise in float64, if all its values are real."""
    if np.can_cast(array.dtype, np.longdouble):
        return array
    if array.dtype != object:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if all(issubclass(kind, _REAL) for kind in set(map(type, array.flat))):
        return array.astype(np.float64)
    bad = ~np.vectorize(lambda value: isinstance(value, _REAL), otypes=[bool])(array)
    raise ValueError(f"{name} has {array[bad][0]!r}, not a number, at {_place(bad, names)}")


def check_finite(
    array: np.ndarray, name: str, names: tuple[str, ...] | None = None, first_row: int = 0
) -> None:
    """Name the first NaN or infinity, if there is one."""
    if array.dtype.kind in "biu":
        return
    rows = max(1, 2**20 // max(1, array[:1].size))
    for start in range(0, len(array), rows):
        block = array[start : start + rows]
        if not np.isfinite(block).all():
            bad = ~np.isfinite(block)
            what = "NaN" if np.isnan(block[bad][0]) else "infinity"
            raise ValueError(f"{name} has {what} at {_place(bad, names, first_row + start)}")


def as_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """One weight for each row, in float64: finite, not negative and not all zero."""
    if weights is None:
        return np.ones(n_rows)
    array = as_numbers(as_array(weights, name), name).astype(np.float64)
    if array.shape != (n_rows,):
        raise ValueError(f"there are {n_rows} rows, but {name} has shape {array.shape}")
    check_finite(array, name)
    if (array < 0).any():
        raise ValueError(f"{name} is negative at {_place(array < 0, None)}")
    if not array.any():
        raise ValueError(f"{name} is zero for all rows; at least one weight must be positive")
    return array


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
