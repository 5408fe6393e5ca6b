"""A fitted model. It predicts with NumPy, so no number of rows needs compiling."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jsoftmax._model import accelerated
from jsoftmax._model.metrics import Metric, softmax
from jsoftmax._model.status import Status
from jsoftmax._validation import arrays
from jsoftmax._validation.labels import as_targets, check_matches, held_out_labels
from jsoftmax.io import ProcessGroup, Schema
from jsoftmax.io._tables.frames import encode_frame, is_frame

_BLOCK_ELEMENTS = 2**17  # 1 MB of float64, which stays in a core's cache
_LONG_BLOCK = 32  # times as many rows, where they need no widened copy
_FEW_ROWS = 256  # so many cost little to widen, and no block is shorter
_MOST_FLOAT32_LOGIT = 200  # up to here, float32 rounds a logit by about 1e-5
_MOST_FLOAT32_COEF = 1e30  # well short of overflow


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A softmax regression. To make one by hand, give `coef`, `intercept`, `classes` and `schema`.

    Attributes:
        coef: The (K, d) coefficients, in float64 and in the units of the original columns.
            Log-odds are differences of two rows: with two classes, each row is half of them.
        intercept: The (K,) intercepts. They sum to zero, and are all zero if none was fitted.
        classes: The K labels, sorted.
        lam: The strength of the penalty.
        l1_ratio: The share of the penalty that is L1.
        group: Whether that share is the group penalty instead.
        fit_intercept: Whether there are intercepts; None if the model's file does not say.
        standardize: Whether the penalty is that of columns with unit variance.
        penalty_factor: The d factors on the penalty, or None if all are one.
        bounds: The (K, d) lower and upper bounds on `coef`, or None.
        std: The weighted standard deviation of each feature in the training rows, or None.
        status: How the fit ended.
        n_iter: The number of iterations.
        objective: The objective at `coef` and `intercept`.
        gap: A proven bound on `(objective − f*) / max(f*, 0.01)`, where `f*` is the least
            objective; None if the model's file holds none.
        reason: What `status` leaves out, such as the feature that separates a class; or None.
        history: The objective after each iteration.
        schema: The columns that the model was fitted on.
    """

    coef: np.ndarray = field(repr=False)
    intercept: np.ndarray = field(repr=False)
    classes: np.ndarray = field(repr=False)
    lam: float = 0.0
    l1_ratio: float = 0.0
    group: bool = False
    fit_intercept: bool | None = field(default=None, repr=False)
    standardize: bool = field(default=False, repr=False)
    penalty_factor: np.ndarray | None = field(default=None, repr=False)
    bounds: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)
    std: np.ndarray | None = field(default=None, repr=False)
    status: Status = Status.UNFITTED
    n_iter: int = 0
    objective: float = np.nan
    gap: float | None = None
    reason: str | None = field(default=None, repr=False)
    history: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)
    schema: Schema = field(repr=False)

    @property
    def converged(self) -> bool:
        """Whether the fit is proven to be within `tol` of the optimum."""
        return self.status == Status.CONVERGED

    @property
    def message(self) -> str:
        """How the fit ended, and what to do about it."""
        return self.status.message + (f" ({self.reason})" if self.reason else "")

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The (n, K) logits."""
        X = as_model_features(X, self.schema)
        logits = np.empty((X.shape[0], len(self.classes)))
        for rows, block in logit_blocks(self, X, offset):
            logits[rows] = block.T
        return logits

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The (n, K) probabilities, with columns in the order of `classes`."""
        X = as_model_features(X, self.schema)
        proba = np.empty((X.shape[0], len(self.classes)))
        for rows, block in logit_blocks(self, X, offset):
            proba[rows] = softmax(block).T
        return proba

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The most probable label of each row."""
        return self.classes[self._predict_codes(X, offset)]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, mesh: Any = None
    ) -> float:
        """The weighted accuracy: with a `mesh`, over the rows of all its processes.

        Labels that match no class count as errors, with a warning; if none matches, it raises.
        """
        processes, accuracy = ProcessGroup(mesh), Metric("accuracy")
        with processes.together():
            y, sample_weight = held_out_labels(X, y, sample_weight)
            guesses = self._predict_codes(X, offset)
            if not (n := len(guesses)) and not processes.several:
                raise ValueError("X has no rows to score")
            targets, weights = as_targets(y, n, self.classes), arrays.as_weights(sample_weight, n)
        check_matches(targets, weights, self.classes, "y", processes)
        codes = np.maximum(targets.codes, -1)  # all unseen labels as one
        totals = accuracy.totals(guesses, codes, weights, len(self.classes) + 1)
        return accuracy.score(processes.sum(totals))

    def check_labels(
        self, y: Any, sample_weight: Any = None, *, name: str = "y", mesh: Any = None
    ) -> None:
        """Warn or raise as `score` would, about the data `name`, without predicting."""
        processes = ProcessGroup(mesh)
        with processes.together():
            targets = as_targets(y, len(y), self.classes, name)
            weights = arrays.as_weights(sample_weight, len(y), f"{name}'s weight")
        check_matches(targets, weights, self.classes, name, processes)

    def _predict_codes(self, X: Any, offset: Any) -> np.ndarray:
        X = as_model_features(X, self.schema)
        codes = np.empty(X.shape[0], np.intp)
        for rows, block in logit_blocks(self, X, offset, best=True):
            codes[rows] = block
        return codes


def stacked(model: Model) -> np.ndarray:
    """The (K, d + 1) parameters, with the intercept as the last column."""
    return np.column_stack([model.coef, model.intercept])


def continued(model: Model, history: np.ndarray) -> Model:
    """The model, with the iterations of an earlier stretch counted before its own."""
    history = np.append(history, model.history)
    return replace(model, history=history, n_iter=len(history))


def as_model_features(X: Any, schema: Schema, name: str = "X") -> Any:
    """`X` as the matrix that `schema` describes. A frame is encoded, by its columns' names."""
    if schema.columns and is_frame(X):
        X = encode_frame(X, schema, name)
    if not accelerated.is_accelerated(X):
        X = arrays.as_features(X, name)
    if X.shape[1] != schema.n_features:
        raise ValueError(f"{name} has {X.shape[1]} features, but the model {schema.n_features}")
    return X


def logit_blocks(
    model: Model, X: Any, offset: Any = None, best: bool = False
) -> Iterator[tuple[slice, np.ndarray]]:
    """Float64 logits with a row per class, or only the `best` class of each row, for one
    cache-sized block of rows after another."""
    n, (K, d) = X.shape[0], model.coef.shape
    offset = None if offset is None else arrays.as_table(offset, "offset", (n, K), signed=True)
    if accelerated.is_accelerated(X):
        yield from accelerated.blocks(model.coef, model.intercept, X, offset, best)
        return
    quick = _quick_factor(X, model.coef)
    widened = quick is None and X.dtype != np.float64
    width = K if arrays.is_sparse(X) else max(K, d if widened else d // _LONG_BLOCK)
    size = max(_FEW_ROWS, _BLOCK_ELEMENTS // width)
    for start in range(0, n, size):
        rows = slice(start, start + size)
        with np.errstate(invalid="ignore", over="ignore"):
            logits = None if quick is None else (X[rows] @ quick).T
            if logits is None or (
                logits.itemsize < 8 and not abs(logits).max() < _MOST_FLOAT32_LOGIT
            ):
                logits = model.coef @ X[rows].astype(np.float64, copy=False).T
        if logits.itemsize == 8 and not np.isfinite(logits).all():  # NaN in `X` always shows here
            arrays.refuse_rows(X[rows], start)
        logits = np.add(logits, model.intercept[:, None], order="C")
        logits = logits if offset is None else logits + offset[rows].T
        yield rows, logits.argmax(axis=0) if best else logits


def _quick_factor(X: Any, coef: np.ndarray) -> np.ndarray | None:
    """`coef.T` in a form that these rows can be multiplied by as they are, if there is one.

    Many float32 rows stay in float32, unless large terms cancel, as they do far from zero.
    """
    if arrays.is_sparse(X):
        return np.ascontiguousarray(coef.T)
    if X.dtype != np.float32 or len(X) <= _FEW_ROWS:
        return None
    with np.errstate(invalid="ignore"):
        terms = abs(coef) @ abs(X[:: len(X) // 8]).T
    safe = terms.max() < _MOST_FLOAT32_LOGIT and abs(coef).max() < _MOST_FLOAT32_COEF
    return coef.T.astype(np.float32) if safe else None
