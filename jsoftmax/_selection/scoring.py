"""Scores of a fit on the rows that it was trained on, and on rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jsoftmax._inputs import as_table, as_weights, check_finite
from jsoftmax._labels import Targets, as_targets
from jsoftmax._metrics import Metric, named_metric, softmax
from jsoftmax._model import as_model_features
from jsoftmax._training import TrainingSet

_JACKKNIFE_GROUPS = 10


class Rows(NamedTuple):
    """The labels and weights of some rows to score."""

    targets: Targets
    weights: np.ndarray

    @classmethod
    def of(cls, data: TrainingSet, index: np.ndarray) -> Rows:
        """These rows of the training set."""
        targets = Targets(data.classes[data.codes], data.codes, data.soft)
        return cls(targets.take(index), data.sample_weight[index])


class ValidationSet(NamedTuple):
    """Rows from outside the training set."""

    X: Any
    rows: Rows
    offset: np.ndarray | None


class Scorer(NamedTuple):
    """A named metric, or the user's function of labels, probabilities and weights."""

    metric: Metric
    function: Callable[..., float] | None = None

    @classmethod
    def of(cls, metric: str | Callable[..., float], greater_is_better: bool | None) -> Scorer:
        if isinstance(metric, str):
            if greater_is_better is not None:
                raise ValueError("greater_is_better applies only to a metric that is a function")
            return cls(named_metric(metric))
        if not callable(metric):
            raise TypeError(f"metric must be a name or a function, not {metric!r}")
        name = getattr(metric, "__name__", "score").strip("<>")
        if greater_is_better is None:  # by scikit-learn's rule for naming its metrics
            greater_is_better = not name.endswith(("loss", "error"))
        return cls(Metric(name, metric, greater_is_better), metric)

    def score(self, rows: Rows, logits: np.ndarray) -> float:
        """The score of logits with a row per class."""
        return self._score(rows, softmax(logits.astype(np.float64)))

    def standard_error(self, rows: Rows, logits: np.ndarray) -> float:
        """That of `score`, by leaving out one random tenth of the rows at a time."""
        used = np.random.default_rng(0).permutation(np.flatnonzero(rows.weights))
        groups = min(_JACKKNIFE_GROUPS, len(used))
        if groups < 2:
            return 0.0
        proba, scores = softmax(logits.astype(np.float64)), []
        for group in range(groups):
            weights = rows.weights.copy()
            weights[used[group::groups]] = 0
            scores.append(self._score(rows._replace(weights=weights), proba))
        return float(np.std(scores) * np.sqrt(groups - 1))

    def _score(self, rows: Rows, proba: np.ndarray) -> float:
        labels, codes, soft = rows.targets
        if self.function is None:
            y = soft if soft is not None and self.metric.name == "log_loss" else codes
            return self.metric.score(y, proba, rows.weights)
        y = labels if soft is None else soft
        score = float(self.function(y, proba.T, sample_weight=rows.weights))
        if not np.isfinite(score):
            raise ValueError(f"the metric {self.metric.name} returned {score}")
        return score


def as_validation_set(validation: Any, data: TrainingSet) -> ValidationSet:
    """Check `(X, y)`, `(X, y, sample_weight)` or `(X, y, sample_weight, offset)`."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3, 4):
        raise TypeError("validation must be a fraction, or (X, y) with optional weights and offset")
    X, y, weights, offset = (*validation, None, None)[:4]
    X = as_model_features(X, data.schema, "the validation X")
    if not (n := X.shape[0]):
        raise ValueError("the validation X has no rows")
    check_finite(X, "the validation X")
    if offset is not None:
        offset = as_table(offset, "the validation offset", (n, len(data.classes)), signed=True)
    elif data.offset is not None:
        raise ValueError("training has an offset, so the validation rows need one too")
    targets = as_targets(y, n, data.classes, "the validation y")
    weights = as_weights(weights, n, "the validation sample_weight")
    return ValidationSet(X, Rows(targets, weights), offset)
