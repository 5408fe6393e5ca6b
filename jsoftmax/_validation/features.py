"""Arguments that have a value for each feature: penalty factors and bounds."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jsoftmax._validation import arrays
from jsoftmax.io import Schema

_SIDES, _ENDLESS = ("the lower bound", "the upper bound"), (-np.inf, np.inf)


def as_factors(penalty_factor: Any, schema: Schema) -> np.ndarray:
    """The default takes no memory, since a sparse `X` may yet be refused as far too wide."""
    d = schema.n_features
    if penalty_factor is None:
        return np.broadcast_to(1.0, d)
    if not isinstance(penalty_factor, Mapping):
        return arrays.as_table(penalty_factor, "penalty_factor", (d,), signed=False)
    factors = np.ones(d)
    for key, places, factor in _by_feature(penalty_factor, schema, "penalty_factor"):
        factors[places] = arrays.as_non_negative(factor, f"penalty_factor[{key!r}]")
    return factors


def as_bounds(bounds: Any, schema: Schema, n_classes: int) -> np.ndarray | None:
    """The (2, K, d) lower and upper bounds, or None if none is finite."""
    if bounds is None:
        return None
    box = np.empty((2, n_classes, schema.n_features))
    for side, given, name, endless in zip(box, as_pair(bounds), _SIDES, _ENDLESS, strict=True):
        side[:] = endless
        if isinstance(given, Mapping):
            for key, places, value in _by_feature(given, schema, name):
                side[:, places] = _spread(value, (n_classes,), f"{name}[{key!r}]")[:, None]
        elif given is not None:
            side[:] = _spread(given, side.shape, name)
    possible = (box[0] <= box[1]) & (box[0] < np.inf) & (box[1] > -np.inf)
    for k, j in np.argwhere(~possible)[:1]:
        feature = repr(names[j]) if (names := schema.feature_names) else j
        raise ValueError(
            f"no coefficient lies between the bounds {box[0, k, j]} and {box[1, k, j]} of feature "
            f"{feature}"
        )
    return box if np.isfinite(box).any() else None


def as_pair(bounds: Any) -> tuple[Any, Any]:
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise TypeError("bounds must be a pair (lower, upper), of which either may be None")
    return bounds[0], bounds[1]


def _spread(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = arrays.as_numbers(arrays.as_array(values, name), name)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, which does not fit {shape}") from None


def _by_feature(values: Mapping, schema: Schema, name: str) -> Iterator[tuple[Any, Any, Any]]:
    """Each key, its features and its value. A key is a feature, or a column that gave several."""
    places = schema.spans | {key: [place] for place, key in enumerate(schema.feature_names or ())}
    for key, value in values.items():
        if str(key) in places:
            yield key, places[str(key)], value
        elif not places and isinstance(key, numbers.Integral) and 0 <= int(key) < schema.n_features:
            yield key, [int(key)], value
        else:
            raise ValueError(f"{name} names {key!r}, which is not a feature")
