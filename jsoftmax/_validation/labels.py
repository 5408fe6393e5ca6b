"""Labels of any kind, as codes in 0…K−1, and the weights of classes."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from jsoftmax._validation.arrays import (
    as_array,
    as_non_negative,
    as_probabilities,
    as_weights,
    check_finite,
)
from jsoftmax.io import ProcessGroup
from jsoftmax.io._labels import counted, listing, places_by_value
from jsoftmax.io._tables.frames import is_frame

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None

# Labels are taken for measurements or identifiers past both limits: a number of distinct values,
# and a share of the rows. Fractions are suspect sooner than whole numbers or text.
_MOST_FRACTIONS = 20, 1 / 4
_MOST_CLASSES = 5000, 1 / 2
_NOTHING = "None", "nan", "<NA>", "NaT"  # how the objects that stand for no value print


def as_labels(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """One label for each row: all numbers, all booleans or all text, and none missing."""
    labels = _as_array(y, name)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} must hold one label per row, but has shape {labels.shape}")
    if len(labels) != n_rows:
        raise ValueError(
            f"there are {n_rows} rows of features, but {name} has {len(labels)} labels"
        )
    if labels.dtype.kind in "OT":
        labels = _from_objects(labels.tolist(), name)
    if labels.dtype.kind == "f":
        check_finite(labels, name)
    elif labels.dtype.kind not in "biuUSO":
        raise TypeError(f"{name} must hold numbers, booleans or text, not {labels.dtype}")
    return labels


def without_missing(X: Any, y: Any, weights: Any) -> tuple[Any, Any, np.ndarray]:
    """Labels and weights, and the mask of the rows of a frame `X` that have a label.

    The others get some label and no weight, so that all else about the rows stays in step.
    """
    labelled = np.ones(len(X) if is_frame(X) else 0, bool)
    labels = _as_array(y, "y") if labelled.size else labelled
    if labels.shape not in (labelled.shape, (len(labelled), 1)) or labels.dtype.kind not in "fO":
        return y, weights, labelled
    labels = labels.ravel()
    if labels.dtype.kind == "f":
        labelled = ~np.isnan(labels)
    elif set(map(type, labels)) == {str}:
        labelled = labels != ""
    else:
        labelled = np.array(
            [bool(v) if isinstance(v, str) else str(v) not in _NOTHING for v in labels]
        )
    if labelled.all():
        return y, weights, labelled
    if not labelled.any():
        raise ValueError("no row has a label in y")
    labels = np.where(labelled, labels, labels[labelled][:1])
    if "int" in str(getattr(y, "dtype", getattr(y, "type", ""))).lower():  # floats only for NaN
        labels = labels.astype(np.int64)
    return labels, as_weights(weights, len(labels)) * labelled, labelled


def held_out_labels(X: Any, y: Any, weights: Any) -> tuple[Any, Any]:
    """The same for rows that are scored, with a warning that counts those left out."""
    y, weights, labelled = without_missing(X, y, weights)
    if count := int((~labelled).sum()):
        warnings.warn(f"left out {counted(count, 'row')} without a label", stacklevel=3)
    return y, weights


def _as_array(y: Any, name: str) -> np.ndarray:
    # As objects, because NumPy would turn a list of numbers and text into text without a word.
    return np.array(y, dtype=object) if isinstance(y, list | tuple) else as_array(y, name)


def as_soft_labels(y: Any, n_rows: int, name: str = "y") -> np.ndarray | None:
    """The checked (n, K) probabilities, if `y` is a matrix of several columns."""
    listed = isinstance(y, list | tuple) and len(y) > 0
    row_shape: Any = np.shape(y[0]) if listed else getattr(y, "shape", ())[1:]
    if len(row_shape) != 1 or row_shape[0] < 2:
        return None
    return as_probabilities(as_array(y, name), n_rows, name)


def _from_objects(labels: list[Any], name: str) -> np.ndarray:
    kinds = set(map(type, labels))
    if all(issubclass(kind, str) for kind in kinds):
        return np.array(labels)
    if all(issubclass(kind, numbers.Integral) for kind in kinds):
        array = np.array(labels)  # floats, if they fit no one integer type
        return np.array(labels, dtype=object) if array.dtype.kind == "f" else array
    if kinds == {bytes} or all(issubclass(kind, numbers.Real | np.bool_) for kind in kinds):
        return np.array(labels)
    usual = str if any(issubclass(kind, str) for kind in kinds) else numbers.Real
    row = next(row for row, label in enumerate(labels) if not isinstance(label, usual))
    raise ValueError(
        f"{name} has {labels[row]!r} at row {row}; labels must be all text or all numbers, "
        "with none missing"
    )


def check_classes(classes: np.ndarray, n_rows: int) -> None:
    """Refuse too few classes, or so many that the labels cannot be meant as classes."""
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}, among the rows with weight; "
            "at least two are needed"
        )
    fractions = classes.dtype.kind == "f" and (classes % 1).any()
    count, share = _MOST_FRACTIONS if fractions else _MOST_CLASSES
    if len(classes) > max(count, share * n_rows):
        raise ValueError(
            f"y has {len(classes)} distinct values in {n_rows} rows: it looks continuous, "
            "or like identifiers, but labels must be classes"
        )


def name_columns(classes: Any, count: int) -> np.ndarray:
    """The labels of the columns of probabilities."""
    if classes is None:
        return np.arange(count)
    if len(classes) != count:
        raise ValueError(f"y has {count} columns of probabilities, for {len(classes)} classes")
    classes = as_labels(classes, count, "classes")
    if not np.array_equal(classes, np.unique(classes)):
        raise ValueError("classes must be distinct and sorted, with the columns of y in that order")
    return classes


def encode(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's place among the sorted `classes`, or a negative code of its own.

    A label that is no class as written matches the one class that spells the same number.
    """
    codes, unknown = np.zeros(len(labels), np.int32), np.ones(len(labels), bool)
    if (labels.dtype.kind in "US") == (classes.dtype.kind in "US"):
        codes[:] = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
        unknown = classes[codes] != labels
    if unknown.any():
        others, which = np.unique(labels[unknown], return_inverse=True)
        found = np.array(places_by_value(others, classes))
        codes[unknown] = np.where(found < 0, -1 - np.arange(len(found)), found)[which]
    return codes


def require_a_match(matched: bool, unseen: Sequence[Any], classes: np.ndarray, name: str) -> None:
    """Refuse to score rows of which none has `matched` a class: any model would score zero."""
    if not matched:
        raise ValueError(f"no label in {name} matches a class: {_spellings(unseen, classes)}")


def warn_of_unseen(unseen: Sequence[Any], classes: np.ndarray, name: str) -> None:
    """Report the labels that match no class, if there are any."""
    if len(unseen):
        problem = f"labels in {name} that match no class count as errors"
        warnings.warn(f"{problem}: {_spellings(unseen, classes)}", stacklevel=3)


def check_matches(
    targets: Targets, weights: np.ndarray, classes: np.ndarray, name: str, processes: ProcessGroup
) -> None:
    """Report the rows with weight, of all processes, whose labels match no class."""
    weighty, known = weights > 0, targets.codes >= 0
    unseen = processes.union(targets.labels[weighty & ~known]).tolist()
    require_a_match(processes.max((weighty & known).any()), unseen, classes, name)
    warn_of_unseen(unseen, classes, name)


def _spellings(unseen: Sequence[Any], classes: np.ndarray) -> str:
    return f"found {listing(unseen, 5)}, but the classes are {listing(classes.tolist(), 5)}"


class Targets(NamedTuple):
    """Labels to score against. For probabilities, the labels are the likeliest classes."""

    labels: np.ndarray
    codes: np.ndarray
    soft: np.ndarray | None

    def take(self, rows: np.ndarray | slice) -> Targets:
        soft = None if self.soft is None else self.soft[rows]
        return Targets(self.labels[rows], self.codes[rows], soft)


def as_targets(y: Any, n_rows: int, classes: np.ndarray, name: str = "y") -> Targets:
    """Checked labels or probabilities, to score a model of these classes and spelt as they are."""
    soft = as_soft_labels(y, n_rows, name)
    if soft is not None and soft.shape[1] != len(classes):
        raise ValueError(
            f"{name} has {soft.shape[1]} columns, but there are {len(classes)} classes"
        )
    labels = as_labels(y, n_rows, name) if soft is None else classes[soft.argmax(axis=1)]
    codes = encode(labels, classes)
    known, matches = codes >= 0, classes[np.maximum(codes, 0)]
    return Targets(matches if known.all() else np.where(known, matches, labels), codes, soft)


def weights_by_class(class_weight: Mapping[Any, float], labels: np.ndarray) -> dict[Any, float]:
    """A checked copy of a mapping from labels, which must be among these, to weights."""
    known = set(labels.tolist())
    for label in class_weight:
        if label not in known:
            raise ValueError(f"class_weight names {label!r}, which is not a label in y")
    return {key: as_non_negative(w, f"class_weight[{key!r}]") for key, w in class_weight.items()}


def class_factors(class_weight: ClassWeight, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The factor on each class's rows, given their total weights. "balanced" evens those out."""
    if isinstance(class_weight, Mapping):
        return np.array([class_weight.get(label, 1.0) for label in classes.tolist()])
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
    raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
