"""The checked training data and settings that `fit` and `sweep` share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from jsoftmax import _inputs, _labels
from jsoftmax._labels import ClassWeight
from jsoftmax.io import Schema


def penalty_kind(l1_ratio: float, group: bool) -> Literal["l2", "l1", "group"]:
    """The kind of penalty that these settings stand for."""
    if _inputs.as_non_negative(l1_ratio, "l1_ratio") > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, but is {l1_ratio}")
    if group and not l1_ratio:
        raise ValueError("group replaces the L1 part of the penalty, so l1_ratio must be above 0")
    return "group" if group else "l1" if l1_ratio else "l2"


@dataclass(frozen=True)
class Settings:
    """What to fit, apart from λ, and how closely."""

    fit_intercept: bool
    standardize: bool
    l1_ratio: float
    group: bool
    tol: float
    max_iter: int

    def __post_init__(self) -> None:
        _inputs.as_non_negative(self.tol, "tol")
        _inputs.as_count(self.max_iter, "max_iter")
        for name in "fit_intercept", "standardize", "group":
            if getattr(self, name) not in (True, False):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        penalty_kind(self.l1_ratio, self.group)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows with their targets and weights. `X` is the caller's array or CSR matrix."""

    X: Any
    codes: np.ndarray  # of the labels, or of the likeliest classes
    soft: np.ndarray | None  # the (n, K) probabilities, if those were given
    classes: np.ndarray
    sample_weight: np.ndarray
    class_weight: ClassWeight
    offset: np.ndarray | None
    penalty_factor: np.ndarray
    schema: Schema

    @classmethod
    def checked(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        class_weight: ClassWeight,
        classes: Any,
        offset: Any,
        penalty_factor: Any,
        schema: Schema | None,
    ) -> Self:
        """Check and convert the arguments of `fit`."""
        X, names = _inputs.as_features(X)
        n, d = X.shape
        if not n or not d:
            raise ValueError(f"X has no {'columns' if n else 'rows'}: its shape is {X.shape}")
        if names and len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has more than one column named {repeated!r}")
        if schema is not None and schema.n_features != d:
            raise ValueError(f"X has {d} features, but the schema {schema.n_features}")

        soft, weights = _labels.as_soft_labels(y, n), _inputs.as_weights(sample_weight, n)
        _inputs.check_finite(X, "X", names)
        if soft is not None:
            classes = _labels.name_columns(classes, soft.shape[1])
            labels = classes[soft.argmax(axis=1)]
        elif classes is None:
            labels = _labels.as_labels(y, n)
            classes = _labels.find_classes(labels, weights)
        else:
            raise ValueError("classes names the columns of probabilities, but y holds labels")
        if isinstance(class_weight, Mapping):
            class_weight = _labels.weights_by_class(
                class_weight, labels if soft is None else classes
            )
        for count, name, most in (n, "rows", 31), (d, "features", 29):
            if count * len(classes) > 2**most:
                raise ValueError(
                    f"{count} {name} times {len(classes)} classes is more than 2^{most}"
                )
        codes = np.maximum(_labels.encode(labels, classes), 0)  # unknown labels have no weight
        if offset is not None:
            offset = _inputs.as_table(offset, "offset", (n, len(classes)), signed=True)
        schema = schema or Schema(d, names, integer_labels=classes.dtype.kind in "iu")
        factors = _as_factors(penalty_factor, schema)
        return cls(X, codes, soft, classes, weights, class_weight, offset, factors, schema)

    def class_totals(self, weights: np.ndarray) -> np.ndarray:
        """How much of these row weights falls to each class."""
        if self.soft is None:
            return np.bincount(self.codes, weights, len(self.classes))
        return weights @ self.soft

    def weights(self, copies: np.ndarray | int = 1) -> np.ndarray:
        """The rows' weights in the objective, summing to one, with each taken `copies` times."""
        weights = self.sample_weight / self.sample_weight.max() * copies
        if self.class_weight is not None:
            factors = _labels.class_factors(
                self.class_weight, self.classes, self.class_totals(weights)
            )
            weights *= factors[self.codes] if self.soft is None else self.soft @ factors
        if not weights.any():
            raise ValueError("no training row has any weight left after class_weight")
        return weights / weights.sum()


def _as_factors(penalty_factor: Any, schema: Schema) -> np.ndarray:
    if penalty_factor is None:
        return np.ones(schema.n_features)
    if isinstance(penalty_factor, Mapping):
        names = schema.feature_names or range(schema.n_features)
        for name in set(penalty_factor) - set(names):
            raise ValueError(f"penalty_factor names {name!r}, which is not a feature")
        penalty_factor = [penalty_factor.get(name, 1) for name in names]
    return _inputs.as_table(penalty_factor, "penalty_factor", (schema.n_features,), signed=False)
