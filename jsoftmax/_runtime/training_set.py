"""The checked training data that `fit` and `sweep` share."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from jsoftmax._runtime.resident import as_resident
from jsoftmax._validation import arrays, features
from jsoftmax._validation import labels as _labels
from jsoftmax._validation.labels import ClassWeight
from jsoftmax.io import ProcessGroup, Schema
from jsoftmax.io._tables import frames


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows with their targets and weights. `X` is the caller's array or CSR matrix.

    With several processes these are one's own rows, but `classes` and `n_rows` are those of all.
    """

    X: Any
    codes: np.ndarray  # of the labels, or of the likeliest classes
    soft: np.ndarray | None  # the (n, K) probabilities, if those were given
    classes: np.ndarray
    sample_weight: np.ndarray
    class_weight: ClassWeight
    offset: np.ndarray | None
    penalty_factor: np.ndarray
    bounds: np.ndarray | None  # (2, K, d)
    schema: Schema
    processes: ProcessGroup
    n_rows: int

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
        bounds: Any,
        schema: Schema | None,
        processes: ProcessGroup,
    ) -> Self:
        """Check and convert the arguments of `fit`. A large `X` is not scanned: the solver's first
        pass notices NaN, and `check_features` then finds it."""
        X, y, sample_weight, offset = map(processes.own_rows, (X, y, sample_weight, offset))
        with processes.together():
            y, sample_weight, labelled = _labels.without_missing(X, y, sample_weight)
        processes.agree(frame=frames.is_frame(X))
        given = schema
        if schema is None and frames.is_frame(X) and all(X.shape):
            X, schema = frames.learn_frame(X, labelled, processes)
        with processes.together():
            X = _as_training_features(X, schema)
            n, d = X.shape
            soft, weights = _labels.as_soft_labels(y, n), arrays.as_weights(sample_weight, n)
            if _is_quick_to_scan(X, processes):
                arrays.check_finite(X, "X")
            if soft is not None:
                classes = _labels.name_columns(classes, soft.shape[1])
                labels = classes[soft.argmax(axis=1)]
            elif classes is None:
                labels = _labels.as_labels(y, n)
            else:
                raise ValueError("classes names the columns of probabilities, but y holds labels")
        processes.agree(features=d, dtype=X.dtype, sparse=arrays.is_sparse(X))
        processes.agree(classes=classes, offset=offset is not None)
        n_rows = int(processes.sum(n))
        if soft is None:
            classes = processes.union(labels if weights.all() else labels[weights > 0])
            _labels.check_classes(classes, n_rows)
        if isinstance(class_weight, Mapping):
            known = processes.union(labels) if soft is None else classes
            class_weight = _labels.weights_by_class(class_weight, known)
        with processes.together():
            codes = np.maximum(_labels.encode(labels, classes), 0)  # unknown labels have no weight
            if offset is not None:
                offset = arrays.as_table(offset, "offset", (n, len(classes)), signed=True)
            schema = given or replace(
                schema or Schema(d), integer_labels=classes.dtype.kind in "iu"
            )
            schema = schema.with_classes(classes.tolist())
            factors = features.as_factors(penalty_factor, schema)
            box = features.as_bounds(bounds, schema, len(classes))
        digest = None if penalty_factor is None else zlib.crc32(np.ascontiguousarray(factors).data)
        digests = {
            "penalty_factor": digest,
            "bounds": None if box is None else zlib.crc32(box.data),
        }
        processes.agree(schema=schema, class_weight=class_weight, **digests)
        rest = class_weight, offset, factors, box, schema, processes, n_rows
        return cls(X, codes, soft, classes, weights, *rest)

    @property
    def scanned(self) -> bool:
        """Whether `X` is known to be finite."""
        return _is_quick_to_scan(self.X, self.processes)

    def check_features(self) -> None:
        """Name the first NaN or infinity in `X`, if there is one."""
        with self.processes.together():
            arrays.check_finite(self.X, "X", self.schema.feature_names)

    def sample(self, index: np.ndarray) -> Any:
        """A few rows of `X` on the host, finite and in float64."""
        sparse, rows = arrays.is_sparse(self.X), self.X[index]
        rows = rows.astype(np.float64) if sparse else np.asarray(rows, np.float64)
        finite = np.isfinite(rows.data if sparse else rows).all()
        if self.processes.max(not finite):
            self.check_features()
        return rows

    def class_totals(self, weights: np.ndarray) -> np.ndarray:
        """How much of these row weights falls to each class, on all processes."""
        if self.soft is None:
            return self.processes.sum(np.bincount(self.codes, weights, len(self.classes)))
        return self.processes.sum(weights @ self.soft)

    def weights(self, copies: np.ndarray | int = 1) -> np.ndarray:
        """The rows' weights in the objective, summing to one, with each taken `copies` times."""
        weights = self.sample_weight / self.processes.max(self.sample_weight.max()) * copies
        if self.class_weight is not None:
            totals = self.class_totals(weights)
            factors = _labels.class_factors(self.class_weight, self.classes, totals)
            weights *= factors[self.codes] if self.soft is None else self.soft @ factors
        if not (total := self.processes.sum(weights.sum())):
            raise ValueError("no training row has any weight left after class_weight")
        return weights / total


def _is_quick_to_scan(X: Any, processes: ProcessGroup) -> bool:
    return not processes.several and (arrays.is_sparse(X) or X.size <= arrays.SMALL_ELEMENTS)


def _as_training_features(X: Any, schema: Schema | None) -> Any:
    if frames.is_frame(X) and schema and {*(schema.columns or [None])} <= {*frames.column_names(X)}:
        X = frames.encode_frame(X, schema)
    resident = as_resident(X)
    X = arrays.as_features(X) if resident is None else resident
    n, d = X.shape
    if not n or not d:
        raise ValueError(f"X has no {'columns' if n else 'rows'}: its shape is {X.shape}")
    if schema is not None and schema.n_features != d:
        raise ValueError(f"X has {d} features, but the schema {schema.n_features}")
    return X
