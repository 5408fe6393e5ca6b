"""Scoring the models of a fold with a scikit-learn scorer."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils.validation import _check_method_params

import jsoftmax as js
from jsoftmax.sklearn._base import Rows
from jsoftmax.sklearn._classifier import SoftmaxClassifier

# On small data, scikit-learn's scorers take longer over their checks than the fits do.
_OWN = {
    "accuracy": js.Model.score,
    "neg_log_loss": lambda *args, **options: -js.evaluate(*args, **options).log_loss,
}


def fold_scorer(scoring: Any, classes: np.ndarray) -> Any:
    """The name of one of our own scorers, or scikit-learn's, with defaults that suit the classes.

    It is told of all classes if it can be, since a fold may hold out none of one. Of two classes
    the second is the positive one, unless the scorer names another.
    """
    if isinstance(scoring, str) and scoring in _OWN:
        return scoring
    scorer = copy.copy(get_scorer(scoring))
    if function := getattr(scorer, "_score_func", None):
        options = list(inspect.signature(function).parameters.values())[2:]  # after the two arrays
        defaults = {option.name: option.default for option in options}
        added = {"labels": classes} if "labels" in defaults else {}
        binary = len(classes) == 2 and scorer._kwargs.get("average", "binary") == "binary"
        if binary and defaults.get("pos_label", "absent") in (1, None):
            added["pos_label"] = classes[1]
        scorer._kwargs = added | scorer._kwargs
    return scorer


def fold_scores(
    models: np.ndarray, scorer: Any, rows: Rows, held_out: Any, metadata: dict[str, Any]
) -> list[float]:
    """Each model's score on the held-out rows. `metadata` is for the scorer, and of all rows."""
    X, codes = rows.X[held_out], rows.codes[held_out]
    offset = None if rows.offset is None else rows.offset[held_out]
    options = _check_method_params(rows.X, metadata, held_out)
    if isinstance(scorer, str):
        own: Any = _OWN[scorer]
        return [own(model, X, codes, offset=offset, **options) for model in models]
    estimator, labels, scores = SoftmaxClassifier(), rows.classes[codes], []
    estimator._offset = offset
    for model in models:
        estimator._keep(model, rows.classes)
        scores.append(scorer(estimator, X, labels, **options))
    return scores
