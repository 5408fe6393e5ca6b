"""Weighted scores of probabilities against labels.

`codes` are the labels' places among the classes, and `proba` has a row per class. A negative code
is a label that the model has never seen, and counts as an error. A score is found in three stages,
so that it needs neither all probabilities nor all rows in one place: a fact about each row, in
NumPy or in JAX; totals of those, which add up over parts of the rows; and the score of the totals.
The ROC AUC alone has no such totals: `roc` ranks the rows' probabilities.
"""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn: a loss of 36
_BY_CLASS = "accuracy", "balanced_accuracy", "macro_f1"  # the scores of `ClassCounts`
_NAMES = "log_loss", *_BY_CLASS, "roc_auc"


@dataclass(frozen=True)
class Metric:
    """One of the named scores, or "proba". Its facts, and the ROC AUC's, are the probabilities."""

    name: str

    @classmethod
    def named(cls, name: str) -> Self:
        """The metric of this name; `top_5` and the like for top-k accuracy."""
        key = name.lower().replace("-", "_")
        if top := re.fullmatch(r"top_?([1-9]\d*)", key):
            return cls(f"top_{top[1]}")
        if key not in _NAMES:
            raise ValueError(
                f"unknown metric {name!r}; choose from {', '.join(_NAMES)} or top_5 for top-k"
            )
        return cls(key)

    @property
    def by_class(self) -> bool:
        """Whether the facts are the predicted classes, which logits show as well as `proba`."""
        return self.name in _BY_CLASS

    def facts(self, codes: Any, soft: Any, proba: Any) -> Any:
        """Each row's loss, hit or guess. Only the log-loss uses (K, n) `soft` labels."""
        xp = proba.__array_namespace__()
        if self.name in ("proba", "roc_auc"):
            return proba
        if self.by_class:
            return proba.argmax(axis=0)
        own = xp.take_along_axis(proba, xp.maximum(codes, 0)[None], axis=0)[0] * (codes >= 0)
        if self.name == "log_loss":
            losses = -xp.log(xp.maximum(own if soft is None else proba, _LEAST_PROBABILITY))
            return losses if soft is None else (losses * soft).sum(axis=0)
        earlier = xp.arange(len(proba))[:, None] < codes  # ties go to the first class
        rank = ((proba > own) | ((proba == own) & earlier)).sum(axis=0)
        return (rank < min(len(proba), int(self.name.removeprefix("top_")))) & (codes >= 0)

    def totals(
        self, facts: np.ndarray, codes: np.ndarray, weights: np.ndarray, labels: int
    ) -> np.ndarray:
        """`labels` counts the classes and the unseen labels."""
        if not self.by_class:
            return np.array([(weights * facts).sum(), weights.sum()])
        places = np.where(codes < 0, labels + codes, codes)
        pairs = (places, weights), (facts, weights), (facts, weights * (facts == codes))
        return np.array([np.bincount(place, weight, labels) for place, weight in pairs])

    def score(self, totals: np.ndarray) -> float:
        if self.by_class:
            return getattr(ClassCounts(*totals), self.name)
        return float(totals[0] / totals[1])


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn logits with a row per class into probabilities, in place."""
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


class ClassCounts(NamedTuple):
    """The weight of each class's rows, predictions and hits. Unseen labels follow the classes."""

    actual: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray

    @property
    def recall(self) -> np.ndarray:
        return _share(self.hits, self.actual)

    @property
    def precision(self) -> np.ndarray:
        return _share(self.hits, self.predicted)

    @property
    def f1(self) -> np.ndarray:
        return _share(2 * self.hits, self.actual + self.predicted)

    @property
    def accuracy(self) -> float:
        return float(self.hits.sum() / self.actual.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the labels that occur."""
        return float(np.nanmean(self.recall))

    @property
    def macro_f1(self) -> float:
        """The mean F1 score of the labels that occur or are predicted."""
        return float(np.nanmean(self.f1))


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and NaN where the whole is nothing."""
    return part / np.where(whole > 0, whole, np.nan)
