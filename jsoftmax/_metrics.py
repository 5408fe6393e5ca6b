"""Weighted scores of probabilities against labels.

Each takes `codes`, the labels' places among the classes; `proba`, with a row per class; and the
rows' weights. A negative code is a label that the model has never seen, and counts as an error.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

Score = Callable[[np.ndarray, np.ndarray, np.ndarray], float]

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn: a loss of 36
CALIBRATION_BINS = 15


class Metric(NamedTuple):
    """A score, with its name and the direction in which it improves."""

    name: str
    score: Score
    greater_is_better: bool


def named_metric(name: str) -> Metric:
    """The metric of this name; `top_5` and the like for top-k accuracy."""
    key = name.lower().replace("-", "_")
    if top := re.fullmatch(r"top_?([1-9]\d*)", key):
        return Metric(f"top_{top[1]}", partial(top_k, k=int(top[1])), True)
    if key not in _NAMED:
        raise ValueError(
            f"unknown metric {name!r}; choose from {', '.join(_NAMED)} or top_5 for top-k"
        )
    return Metric(key, _NAMED[key], key != "log_loss")


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn logits with a row per class into probabilities, in place."""
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


def log_loss(codes: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> float:
    """The mean cross-entropy. This score alone also takes (n, K) probabilities for `codes`."""
    soft = codes.ndim == 2
    losses = -np.log(np.maximum(proba if soft else _of_label(codes, proba), _LEAST_PROBABILITY))
    return float(np.average((losses * codes.T).sum(axis=0) if soft else losses, weights=weights))


def accuracy(codes: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> float:
    """The share of rows whose most probable class is the label."""
    return float(np.average(proba.argmax(axis=0) == codes, weights=weights))


def top_k(codes: np.ndarray, proba: np.ndarray, weights: np.ndarray, k: int) -> float:
    """The share of rows whose label is among the k most probable. Ties go to the first class."""
    own = _of_label(codes, proba)
    earlier = np.arange(len(proba))[:, None] < codes
    rank = ((proba > own) | ((proba == own) & earlier)).sum(axis=0)
    return float(np.average((rank < k) & (codes >= 0), weights=weights))


def balanced_accuracy(codes: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> float:
    """The mean recall of the labels that occur."""
    return ClassCounts.of(codes, proba.argmax(axis=0), weights, len(proba)).balanced_accuracy


def macro_f1(codes: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> float:
    """The mean F1 score of the labels that occur or are predicted."""
    return ClassCounts.of(codes, proba.argmax(axis=0), weights, len(proba)).macro_f1


class ClassCounts(NamedTuple):
    """The weight of each class's rows, predictions and hits. Unseen labels follow the classes."""

    actual: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, guesses: np.ndarray, weights: np.ndarray, K: int) -> ClassCounts:
        actual = np.bincount(np.where(codes < 0, K - 1 - codes, codes), weights, K)
        hits = np.bincount(guesses, weights * (guesses == codes), len(actual))
        return cls(actual, np.bincount(guesses, weights, len(actual)), hits)

    @property
    def recall(self) -> np.ndarray:
        return share(self.hits, self.actual)

    @property
    def precision(self) -> np.ndarray:
        return share(self.hits, self.predicted)

    @property
    def f1(self) -> np.ndarray:
        return share(2 * self.hits, self.actual + self.predicted)

    @property
    def balanced_accuracy(self) -> float:
        return float(np.nanmean(self.recall))

    @property
    def macro_f1(self) -> float:
        return float(np.nanmean(self.f1))


def calibration_sums(codes: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight, confidence and hits that fall in each of the equal bins of confidence."""
    confidence, hit = proba.max(axis=0), proba.argmax(axis=0) == codes
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return np.array(
        [np.bincount(bins, weights * v, CALIBRATION_BINS) for v in (1, confidence, hit)]
    )


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and NaN where the whole is nothing."""
    return part / np.where(whole > 0, whole, np.nan)


def _of_label(codes: np.ndarray, proba: np.ndarray) -> np.ndarray:
    return np.where(codes >= 0, proba[np.maximum(codes, 0), np.arange(len(codes))], 0)


_NAMED: dict[str, Score] = {
    "log_loss": log_loss,
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "macro_f1": macro_f1,
}
