"""Scoring the models of a fold with a scikit-learn scorer."""

import copy
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import indexable

import jsoftmax as js
from jsoftmax.sklearn._base import Rows
from jsoftmax.sklearn._classifier import SoftmaxClassifier

# On small data, scikit-learn's scorers take longer over their checks than the fits do. The tests
# hold these two, its default and the usual choice, against them.
_OWN = {
    "accuracy": js.Model.score,
    "neg_log_loss": lambda *args, **options: -js.evaluate(*args, **options).log_loss,
}


def fold_scorer(scoring: Any, classes: np.ndarray) -> Any:
    """The name of one of our own scorers, or scikit-learn's, with defaults that suit the classes.

    It is told of all classes if it can be, since a fold may hold out none of one. Of two classes
    the second is the positive one, unless the scorer names another. A scorer shows its function
    and keywords in no public way, so one that lacks these two attributes is used as it is.
    """
    if isinstance(scoring, str) and scoring in _OWN:
        return scoring
    scorer = copy.copy(get_scorer(scoring))
    if (function := getattr(scorer, "_score_func", None)) and hasattr(scorer, "_kwargs"):
        options = list(inspect.signature(function).parameters.values())[2:]  # after the two arrays
        defaults = {option.name: option.default for option in options}
        added = {"labels": classes} if "labels" in defaults else {}
        binary = len(classes) == 2 and scorer._kwargs.get("average", "binary") == "binary"
        if binary and defaults.get("pos_label", "absent") in (1, None):
            added["pos_label"] = classes[1]
        scorer._kwargs = added | scorer._kwargs
    return scorer


def fold_scores(
    models: Iterable[js.Model], scorer: Any, rows: Rows, held_out: Any, metadata: dict[str, Any]
) -> list[float]:
    """Each model's score on the held-out rows. `metadata` is for the scorer, and of all rows."""
    X, codes = rows.X[held_out], rows.codes[held_out]
    offset = None if rows.offset is None else rows.offset[held_out]
    options = {name: _rows_of(value, held_out, len(rows.codes)) for name, value in metadata.items()}
    if isinstance(scorer, str):
        own: Any = _OWN[scorer]
        return [own(model, X, codes, offset=offset, **options) for model in models]
    estimator, labels, scores = SoftmaxClassifier(), rows.classes[codes], []
    estimator._offset = offset
    for model in models:
        estimator._keep(model, rows.classes)
        scores.append(scorer(estimator, X, labels, **options))
    return scores


def _rows_of(value: Any, index: Any, n_rows: int) -> Any:
    """These rows of metadata that has an entry for each row. Other metadata is passed on whole."""
    shape = getattr(value, "shape", (len(value),) if isinstance(value, list | tuple) else ())
    if tuple(shape[:1]) != (n_rows,):
        return value
    index, (value,) = np.arange(n_rows)[index], indexable(value)
    if isinstance(value, list | tuple):
        return [value[row] for row in index]
    return getattr(value, "iloc", value)[index]
