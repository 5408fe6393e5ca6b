"""The checked training data and settings that `fit` and `sweep` share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jsoftmax._inputs import as_count, as_features, as_non_negative, as_weights, check_finite
from jsoftmax._labels import (
    ClassWeight,
    apply_class_weight,
    as_labels,
    encode,
    find_classes,
    weights_by_class,
)
from jsoftmax.io import Schema


@dataclass(frozen=True)
class Settings:
    """What to fit, apart from λ, and how closely."""

    fit_intercept: bool
    standardize: bool
    tol: float
    max_iter: int

    def __post_init__(self) -> None:
        as_non_negative(self.tol, "tol")
        as_count(self.max_iter, "max_iter")
        for name in "fit_intercept", "standardize":
            if getattr(self, name) not in (True, False):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows with their class codes and weights. `X` is the caller's array, in its own type."""

    X: np.ndarray
    codes: np.ndarray
    classes: np.ndarray
    sample_weight: np.ndarray
    class_weight: ClassWeight
    schema: Schema

    @classmethod
    def checked(
        cls, X: Any, y: Any, sample_weight: Any, class_weight: ClassWeight, schema: Schema | None
    ) -> Self:
        """Check and convert the arguments of `fit`."""
        X, names = as_features(X)
        if not X.size:
            raise ValueError(f"X has no {'columns' if len(X) else 'rows'}: its shape is {X.shape}")
        if names and len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has more than one column named {repeated!r}")
        if schema is not None and schema.n_features != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the schema {schema.n_features}")
        labels = as_labels(y, len(X))
        weights = as_weights(sample_weight, len(X))
        check_finite(X, "X", names)
        classes = find_classes(labels, weights)
        if isinstance(class_weight, Mapping):
            class_weight = weights_by_class(class_weight, labels)
        codes = np.maximum(encode(labels, classes), 0)  # unknown labels have no weight
        if schema is None:
            schema = Schema(X.shape[1], names, integer_labels=classes.dtype.kind in "iu")
        return cls(X, codes, classes, weights, class_weight, schema)

    def weights(self, copies: np.ndarray | int = 1) -> np.ndarray:
        """The rows' weights in the objective, summing to one, with each taken `copies` times."""
        weights = self.sample_weight / self.sample_weight.max() * copies
        weights = apply_class_weight(self.class_weight, self.classes, self.codes, weights)
        if not weights.any():
            raise ValueError("no training row has any weight left after class_weight")
        return weights / weights.sum()
