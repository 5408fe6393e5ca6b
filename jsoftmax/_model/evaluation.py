"""`evaluate`: a model's scores on labelled rows, summed up block by block."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from jsoftmax._model.metrics import ClassCounts, Metric, softmax
from jsoftmax._model.model import Model, as_model_features, logit_blocks
from jsoftmax._model.report import format_report
from jsoftmax._model.roc import Ranking, macro
from jsoftmax._validation.arrays import as_count, as_weights
from jsoftmax._validation.labels import as_targets, held_out_labels, require_a_match, warn_of_unseen

_CALIBRATION_BINS = 15
_ACCURACIES = "accuracy", "balanced_accuracy", "top_k_accuracy"
_SCORES = *_ACCURACIES, "macro_f1", "roc_auc", "log_loss", "calibration_error"
_LISTED = 10  # pairs or classes


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Weighted sums over rows, from which the scores follow. Evaluations add up with `+`.

    One in which no label matches a class may be added to others, but asking for its scores raises.

    Attributes:
        classes: The model's labels.
        k: The k of `top_k_accuracy`.
        n_rows: The number of rows.
        confusion: The (K, K) weight of each true class (row) and predicted class (column).
        unseen: The same for labels that the model has never seen, by (label, predicted column).
        calibration: The weight, confidence and hits in each of 15 equal bins of confidence.
        sums: The summed loss, and the weight of the rows whose label is in the top k.
        ranking: What `roc_auc` needs of the rows' probabilities.
    """

    classes: np.ndarray
    k: int
    n_rows: int
    confusion: np.ndarray
    unseen: Counter[tuple[Any, int]]
    calibration: np.ndarray
    sums: np.ndarray
    ranking: Ranking

    def __add__(self, other: Evaluation) -> Evaluation:
        if self.k != other.k or not np.array_equal(self.classes, other.classes):
            raise ValueError("only evaluations of the same classes and k add up")
        added = "n_rows", "confusion", "unseen", "calibration", "sums", "ranking"
        sums = (getattr(self, name) + getattr(other, name) for name in added)
        return Evaluation(self.classes, self.k, *sums)

    @property
    def accuracy(self) -> float:
        return self._by_class()[1].accuracy

    @property
    def balanced_accuracy(self) -> float:
        return self._by_class()[1].balanced_accuracy

    @property
    def macro_f1(self) -> float:
        return self._by_class()[1].macro_f1

    @property
    def roc_auc(self) -> float:
        """The mean ROC AUC of each label that occurs against the rest; NaN if only one does."""
        return macro(self._areas()[0])

    @property
    def roc_auc_error(self) -> float:
        """The most that `roc_auc` can be off: zero up to ten million rows times classes."""
        return macro(self._areas()[1])

    @property
    def top_k_accuracy(self) -> float:
        return self._mean(self.sums[1])

    @property
    def log_loss(self) -> float:
        return self._mean(self.sums[0])

    @property
    def calibration_error(self) -> float:
        """The mean distance between confidence and accuracy, over the bins."""
        return self._mean(abs(self.calibration[1] - self.calibration[2]).sum())

    def check_labels(self, name: str = "y") -> None:
        """Warn of labels in the data `name` that match no class, or raise if none matches."""
        self._require_a_match(name)
        warn_of_unseen(self._unseen_labels(), self.classes, name)

    def most_confused(self, n: int = _LISTED) -> list[dict[str, Any]]:
        """The `n` heaviest errors: `label`, `predicted`, `weight`, and `share` of the label's."""
        labels, table = self._table()
        support = table.sum(axis=1)
        np.fill_diagonal(table, 0)
        rows, columns = table.nonzero()
        order = np.argsort(-table[rows, columns], stable=True)[: as_count(n, "n")]
        return [
            {"label": labels[i], "predicted": labels[j]}
            | {"weight": float(table[i, j]), "share": float(table[i, j] / support[i])}
            for i, j in zip(rows[order], columns[order], strict=True)
        ]

    def worst_classes(self, n: int = _LISTED) -> list[dict[str, Any]]:
        """The `n` rows of the table per class with the least F1, of labels with rows and errors."""
        flawed = (row for row in self._per_class() if row["support"] and row["f1"] < 1)
        return sorted(flawed, key=lambda row: (row["f1"], -row["support"]))[: as_count(n, "n")]

    def to_dict(self) -> dict[str, Any]:
        """The scores and the tables as plain values, with None where undefined."""
        return {
            "n_rows": self.n_rows,
            "k": self.k,
            **{name: _plain(getattr(self, name)) for name in (*_SCORES, "roc_auc_error")},
            "most_confused": self.most_confused(),
            "worst_classes": self.worst_classes(),
            "per_class": self._per_class(),
        }

    def __repr__(self) -> str:
        return format_report(self.to_dict(), _SCORES)

    def _per_class(self) -> list[dict[str, Any]]:
        labels, counts = self._by_class()
        rates = {name: getattr(counts, name) for name in ("precision", "recall", "f1")}
        columns = {"support": counts.actual, **rates, "roc_auc": self._areas()[0]}
        return [
            {"label": label} | {name: _plain(values[i]) for name, values in columns.items()}
            for i, label in enumerate(labels)
        ]

    def _areas(self) -> np.ndarray:
        return self.ranking.areas_of(self._by_class()[1].actual)

    def _unseen_labels(self) -> list[Any]:
        """Sorted, though one block may hold numbers and another text."""
        labels = {label for label, _ in self.unseen}
        return sorted(labels, key=lambda label: (isinstance(label, str), label))

    def _require_a_match(self, name: str = "the data") -> None:
        require_a_match(bool(self.confusion.any()), self._unseen_labels(), self.classes, name)

    def _mean(self, total: float) -> float:
        self._require_a_match()
        return float(total / self.calibration[0].sum())

    def _by_class(self) -> tuple[list[Any], ClassCounts]:
        labels, table = self._table()
        return labels, ClassCounts(table.sum(axis=1), table.sum(axis=0), table.diagonal())

    def _table(self) -> tuple[list[Any], np.ndarray]:
        """The classes and then the unseen labels, and a new confusion matrix of them all."""
        self._require_a_match()
        new = self._unseen_labels()
        table = np.pad(self.confusion, (0, len(new)))
        row = {label: len(self.classes) + i for i, label in enumerate(new)}
        for (label, column), weight in self.unseen.items():
            table[row[label], column] = weight
        return self.classes.tolist() + new, table


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def evaluate(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    k: int | None = None,
    warn: bool = True,
) -> Evaluation:
    """Score a model. Labels that match no class count as errors, with a warning.

    `k`, for top-k accuracy, is by default 5, or less than the number of classes. If `y` holds
    probabilities, the log-loss uses them and the other scores use their likeliest classes.
    For one block of many, set `warn=False`, and call `check_labels` on the sum.
    """
    y, sample_weight = held_out_labels(X, y, sample_weight)
    X, K = as_model_features(X, model.schema), len(model.classes)
    if not (n := X.shape[0]):
        raise ValueError("X has no rows to score")
    k = min(5, K - 1) if k is None else as_count(k, "k")
    targets, all_weights = as_targets(y, n, model.classes), as_weights(sample_weight, n)

    confusion, sums, ranking = np.zeros((K, K)), np.zeros(2), Ranking(K)
    calibration = np.zeros((3, _CALIBRATION_BINS))
    unseen: Counter[tuple[Any, int]] = Counter()
    for rows, logits in logit_blocks(model, X, offset):
        (labels, codes, soft), weights = targets.take(rows), all_weights[rows]
        if not weights.any():
            continue
        known, guesses, proba = codes >= 0, logits.argmax(axis=0), softmax(logits)
        np.add.at(confusion, (codes[known], guesses[known]), weights[known])
        for i in np.flatnonzero(~known & (weights > 0)):
            unseen[labels[i : i + 1].tolist()[0], guesses[i]] += weights[i]
        confidence = proba.max(axis=0)
        bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        for total, values in zip(calibration, (1, confidence, guesses == codes), strict=True):
            total += np.bincount(bins, weights * values, _CALIBRATION_BINS)
        metrics, table = (Metric("log_loss"), Metric(f"top_{k}")), None if soft is None else soft.T
        sums += [weights @ metric.facts(codes, table, proba) for metric in metrics]
        ranking += Ranking.of(proba, codes, weights)
    evaluation = Evaluation(model.classes, k, n, confusion, unseen, calibration, sums, ranking)
    if warn:
        warn_of_unseen(evaluation._unseen_labels(), model.classes, "y")
    return evaluation
