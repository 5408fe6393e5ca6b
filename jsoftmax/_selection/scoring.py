"""Scores of a fit on the rows that it was trained on, and on rows that it has not seen."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jsoftmax._model.metrics import Metric, softmax
from jsoftmax._model.model import Model, as_model_features, logit_blocks
from jsoftmax._model.roc import Ranking, macro
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._validation.arrays import as_table, as_weights, check_finite, is_sparse
from jsoftmax._validation.labels import Targets, as_targets, check_matches, held_out_labels
from jsoftmax.io import ProcessGroup

_JACKKNIFE_GROUPS = 10  # each costs one more score of the held-out rows


class Rows(NamedTuple):
    """The labels and weights of some rows to score."""

    targets: Targets
    weights: np.ndarray
    n_labels: int  # the classes, and any labels that training has not seen

    def take(self, index: np.ndarray) -> Rows:
        return Rows(self.targets.take(index), self.weights[index], self.n_labels)

    def support(self) -> np.ndarray:
        """The weight of each label's rows. Unseen labels follow the classes."""
        return np.bincount(self.targets.codes % self.n_labels, self.weights, self.n_labels)


class ValidationSet(NamedTuple):
    """Rows from outside the training set."""

    X: Any
    rows: Rows
    offset: np.ndarray | None

    def facts(self, metric: Metric, model: Model) -> np.ndarray:
        """`metric.facts` of these rows."""
        parts = []
        for span, logits in logit_blocks(model, self.X, self.offset):
            _, codes, soft = self.rows.targets.take(span)
            values = logits if metric.by_class else softmax(logits)
            parts.append(metric.facts(codes, None if soft is None else soft.T, values))
        return np.concatenate(parts, axis=-1)


class Scorer(NamedTuple):
    """A named metric, or the user's function of labels, probabilities and weights."""

    name: str
    greater_is_better: bool
    metric: Metric
    processes: ProcessGroup
    function: Callable[..., float] | None = None

    @classmethod
    def of(cls, metric: Any, greater_is_better: bool | None, processes: ProcessGroup) -> Scorer:
        if isinstance(metric, str):
            if greater_is_better is not None:
                raise ValueError("greater_is_better applies only to a metric that is a function")
            named = Metric.named(metric)
            if named.name == "roc_auc" and processes.several:
                raise ValueError(
                    "roc_auc cannot rank the rows of several processes; choose another metric"
                )
            return cls(named.name, named.name != "log_loss", named, processes)
        if not callable(metric):
            raise TypeError(f"metric must be a name or a function, not {metric!r}")
        if processes.several:
            raise ValueError("a function cannot score the rows of several processes; name a metric")
        name = getattr(metric, "__name__", "score").strip("<>")
        if greater_is_better is None:  # by scikit-learn's rule for naming its metrics
            greater_is_better = not name.endswith(("loss", "error"))
        return cls(name, greater_is_better, Metric("proba"), processes, metric)

    def rows_of(self, data: TrainingSet) -> Rows:
        """The training rows. Only a function needs their soft labels, which each fold copies."""
        soft = data.soft if self.function else None
        targets = Targets(data.classes[data.codes], data.codes, soft)
        return Rows(targets, data.sample_weight, len(data.classes))

    def can_score(self, rows: Rows) -> bool:
        """Whether these rows have a score. The ROC AUC needs two labels."""
        return self.metric.name != "roc_auc" or bool(np.count_nonzero(rows.support()) > 1)

    def require_a_score(self, rows: Rows, name: str) -> None:
        """Raise unless the rows of this `name` can be scored."""
        if not self.can_score(rows):
            raise ValueError(
                f"{self.name} is undefined, since {name} all have the same label; "
                "put two classes on each side of every split, or choose another metric"
            )

    def score(self, rows: Rows, facts: np.ndarray) -> float:
        """The score of these rows, with those of the other processes, given `metric.facts`."""
        labels, codes, soft = rows.targets
        if self.metric.name == "roc_auc":
            return macro(Ranking.of(facts, codes, rows.weights).areas_of(rows.support())[0])
        if self.function is None:
            totals = self.metric.totals(facts, codes, rows.weights, rows.n_labels)
            return self.metric.score(self.processes.sum(totals))
        y = labels if soft is None else soft
        score = float(self.function(y, facts.T, sample_weight=rows.weights))
        if not np.isfinite(score):
            raise ValueError(f"the metric {self.name} returned {score}")
        return score

    def standard_error(self, rows: Rows, facts: np.ndarray) -> float:
        """That of `score`, by the grouped jackknife: one random tenth is left out at a time."""
        used = np.random.default_rng(0).permutation(np.flatnonzero(rows.weights))
        groups, scores = min(_JACKKNIFE_GROUPS, self.processes.max(len(used))), []
        if groups < 2:
            return 0.0
        for group in range(groups):
            rest = rows._replace(weights=rows.weights.copy())
            rest.weights[used[group::groups]] = 0
            if self.can_score(rest):
                scores.append(self.score(rest, facts))
        return float(np.std(scores) * np.sqrt(groups - 1)) if scores else 0.0


def as_validation_set(validation: Any, data: TrainingSet) -> ValidationSet:
    """Check `(X, y)`, `(X, y, sample_weight)` or `(X, y, sample_weight, offset)`."""
    processes, K = data.processes, len(data.classes)
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3, 4):
        raise TypeError("validation must be a fraction, or (X, y) with optional weights and offset")
    X, y, weights, offset = map(processes.own_rows, (*validation, None, None)[:4])
    with processes.together():
        y, weights = held_out_labels(X, y, weights)
        X = as_model_features(X, data.schema, "the validation X")
        if not (n := X.shape[0]):
            raise ValueError("the validation X has no rows")
        check_finite(X, "the validation X")
        if offset is not None:
            offset = as_table(offset, "the validation offset", (n, K), signed=True)
        elif data.offset is not None:
            raise ValueError("training has an offset, so the validation rows need one too")
        targets = as_targets(y, n, data.classes, "the validation y")
        weights = as_weights(weights, n, "the validation sample_weight")
    if _is_a_copy(X, targets, weights, processes):
        weights = np.zeros(n)  # counted again, the rows would shrink the standard error
    check_matches(targets, weights, data.classes, "the validation data", processes)
    new = targets.codes < 0
    unseen = processes.union(targets.labels[new])
    targets.codes[new] = -1 - np.searchsorted(unseen, targets.labels[new])
    return ValidationSet(X, Rows(targets, weights, K + len(unseen)), offset)


def _is_a_copy(X: Any, targets: Targets, weights: np.ndarray, processes: ProcessGroup) -> bool:
    """Whether an earlier process was given the same rows, and so scores them."""
    if not processes.several:
        return False
    parts = [X.data, X.indices, X.indptr] if is_sparse(X) else [X]
    arrays = map(np.ascontiguousarray, [*parts, targets.codes, weights])
    marks = np.array(processes.gather([zlib.crc32(a.view(np.uint8).data) for a in arrays])).tolist()
    number = jax.process_index()
    return marks[number] in marks[:number]
