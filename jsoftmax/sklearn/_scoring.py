"""Scoring the models of a fold with a scikit-learn scorer."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

import jsoftmax as js
from jsoftmax.sklearn._base import Rows
from jsoftmax.sklearn._classifier import SoftmaxClassifier
from jsoftmax.sklearn._conventions import SINCE_1_10


def _evaluated(estimator: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> js.Evaluation:
    return js.evaluate(estimator.model_, X, y, sample_weight, offset=estimator._offset)


def _accuracy(estimator: Any, X: Any, y: np.ndarray, sample_weight: Any = None) -> float:
    return estimator.model_.score(X, y, sample_weight, offset=estimator._offset)


# On small data, scikit-learn's scorers take longer over their checks than the fits do.
_OWN = {
    "accuracy": _accuracy,
    "neg_log_loss": lambda *args, **weights: -_evaluated(*args, **weights).log_loss,
}


def fold_scorer(scoring: Any, n_classes: int) -> Any:
    """The scorer, told of all classes if it can be, since a fold may hold out none of one."""
    if scoring is None or (isinstance(scoring, str) and scoring in _OWN):
        return _OWN[scoring or "accuracy"]
    scorer = copy.copy(get_scorer(scoring))
    function = getattr(scorer, "_score_func", None)
    if function and "labels" in inspect.signature(function).parameters:
        scorer._kwargs = {"labels": np.arange(n_classes)} | scorer._kwargs
    return scorer


def fold_scores(models: np.ndarray, scorer: Any, rows: Rows, held_out: Any) -> list[float]:
    """Each model's score on the held-out rows. The scorer sees the codes of the classes."""
    X, codes = rows.X[held_out], rows.codes[held_out]
    weights = rows.weights if SINCE_1_10 else rows.sample_weight  # as scikit-learn does
    options = weighted(None if weights is None else weights[held_out])
    estimator, scores = SoftmaxClassifier(), []
    estimator._offset = None if rows.offset is None else rows.offset[held_out]
    for model in models:
        estimator._keep(model, model.classes)
        scores.append(scorer(estimator, X, codes, **options))
    return scores


def weighted(weights: Any) -> dict[str, Any]:
    """Keywords for a scorer, which need not take weights unless there are some."""
    return {} if weights is None else {"sample_weight": weights}
