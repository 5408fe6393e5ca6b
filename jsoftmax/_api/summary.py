"""`summary`: what a model says, and how surely."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from jsoftmax._model.inference import estimates
from jsoftmax._model.inference.estimates import Estimates, Rows
from jsoftmax._model.inference.terms import Terms
from jsoftmax._model.model import Model, as_model_features, stacked
from jsoftmax._model.status import Status
from jsoftmax._model.summary import Summary
from jsoftmax._validation import arrays, labels
from jsoftmax._validation.labels import ClassWeight
from jsoftmax.io._labels import listing, places_by_value

_MOST_PARAMETERS = 4096  # a Hessian of 128 MiB
_MOST_WORK = 2e12  # rows times parameters squared: about a minute for each Hessian

_MEANING = (
    "A coefficient is the change in the log-odds for one unit of its feature, all else equal."
)
_KINDS = {
    "information": "Standard errors are from the Fisher information, with Wald's tests.",
    "sandwich": "Standard errors are sandwich (HC0) errors, which hold if the model is wrong.",
    "posterior": "With an L2 penalty, the intervals are those of the Laplace posterior under the "
    "penalty's Gaussian prior. They are no confidence intervals, so there are no p-values.",
}
_WEIGHTS = {
    "counts": "A row's weight is the number of observations that it stands for.",
    "sampling": "Weights are sampling weights: only ratios count, and there is no likelihood.",
}


def summary(
    model: Model,
    X: Any = None,
    y: Any = None,
    reference: Any = None,
    *,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    offset: Any = None,
    weights_are: Literal["counts", "sampling"] | None = None,
    sandwich: bool = False,
    level: float = 0.95,
    feature_names: Sequence[str] | None = None,
) -> Summary:
    """Log-odds against a reference class, with standard errors where those are valid.

    Args:
        X, y: The rows that the model was fitted to. Without them, only effects are shown.
        reference: The class that the others stand against; by default the first.
        sample_weight, class_weight, offset: As they were given to `fit`.
        weights_are: "counts" of observations, the default for whole numbers; or "sampling"
            weights, the default for any others, which always get sandwich errors.
        sandwich: Give errors that hold even if the model is wrong.
        level: The share that an interval is to cover.
        feature_names: For a model of a plain array.
    """
    if not isinstance(model, Model):
        raise TypeError(f"summary takes a Model first, not a {type(model).__name__}")
    if (X is None) != (y is None):
        raise ValueError("give both X and y, or neither")
    if not 0 < arrays.as_non_negative(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, not at {level}")
    if weights_are not in (None, *_WEIGHTS):
        raise ValueError(f"weights_are must be 'counts' or 'sampling', not {weights_are!r}")
    order, penalised = _reference_first(model.classes, reference), estimates.ridge_of(model).any()
    has_intercept = model.intercept.any() if model.fit_intercept is None else model.fit_intercept
    terms = Terms.of(model.schema, bool(has_intercept), feature_names)
    std = np.ones(model.coef.shape[1]) if model.std is None else model.std
    against = listing([terms.names[span[0]] for span in terms.levels])
    notes = [_MEANING + (against and f" Categories stand against {against}.")]
    make = partial(
        Summary,
        reference=model.classes.tolist()[order[0]],
        classes=model.classes[order[1:]],
        features=tuple(terms.names[j] for j in terms.shown),
        std=np.append(std, 0)[terms.shown],
        level=float(level),
    )

    def effects(why: str) -> Summary:
        coef = terms.contrasts(stacked(model)[order[1:]] - stacked(model)[order[0]])
        if model.status not in (Status.CONVERGED, Status.UNFITTED):
            notes.append(f"The fit has not converged: {model.message}.")
        coef *= np.nan if model.status == Status.SEPARABLE else 1
        return make(kind="effects", coef=coef, notes=(*notes, f"Effects only: {why}."))

    if penalised and model.l1_ratio:
        return effects("an L1 penalty chooses the terms, so no usual standard error is valid")
    if model.bounds is not None:
        return effects("no usual standard error is valid for a fit with bounds")
    if X is None:
        return effects("standard errors need the training rows")
    _check_size(model, np.shape(X)[0] if hasattr(X, "shape") else len(X))
    if labels.as_soft_labels(y, len(y)) is not None:
        return effects("probabilities as labels have no likelihood")
    if penalised and sandwich:
        raise ValueError("sandwich errors need a fit without a penalty: lam=0")
    rows, weighting = _checked_rows(model, X, y, sample_weight, class_weight, offset, weights_are)
    if penalised and weighting == "sampling":
        return effects("a posterior needs weights that are counts")

    meat = rows.weights**2 if weighting == "sampling" else rows.weights if sandwich else None
    found = estimates.estimate(model, rows, terms, order, meat)
    kind: Any = "posterior" if penalised else "information" if meat is None else "sandwich"
    scores: dict[str, Any] = {"n_rows": round(rows.weights.sum())}
    if weighting != "sampling":
        scores["log_likelihood"] = found.log_likelihood
        if not (penalised or found.unbounded.any()):
            scores |= estimates.likelihood_scores(found, rows, len(order), bool(has_intercept))
    notes += filter(None, [_KINDS[kind], _WEIGHTS.get(weighting or "")])
    notes += _faults(found, terms, model.classes[order[1:]].tolist())
    return make(kind=kind, coef=found.coef, covariance=found.covariance, notes=(*notes,), **scores)


def _reference_first(classes: np.ndarray, reference: Any) -> np.ndarray:
    known = classes.tolist()
    first = 0 if reference is None else known.index(reference) if reference in known else -1
    if first < 0 and (first := places_by_value([reference], known)[0]) < 0:
        raise ValueError(f"reference is {reference!r}, but the classes are {listing(known)}")
    return np.array([first, *(k for k in range(len(known)) if k != first)])


def _check_size(model: Model, n: int) -> None:
    size = (len(model.classes) - 1) * (model.coef.shape[1] + 1)
    if size > _MOST_PARAMETERS or n * size**2 > _MOST_WORK:
        raise ValueError(
            f"standard errors are limited to {_MOST_PARAMETERS:,} parameters, and to "
            f"{_MOST_WORK:.0e} for the rows times their square, but there are {size:,} parameters "
            f"and {n:,} rows; for effects alone, leave the data out"
        )


def _checked_rows(
    model: Model,
    X: Any,
    y: Any,
    weights: Any,
    class_weight: ClassWeight,
    offset: Any,
    weighting: str | None,
) -> tuple[Rows, str | None]:
    """The rows, and what their weights are, if they have any."""
    weighted = weights is not None or class_weight is not None
    y, weights, _ = labels.without_missing(X, y, weights)
    X = as_model_features(X, model.schema)
    X, (n, _), K = (
        X if arrays.is_sparse(X) else arrays.as_array(X, "X"),
        X.shape,
        len(model.classes),
    )
    targets, weights = labels.as_targets(y, n, model.classes), arrays.as_weights(weights, n)
    for row in np.flatnonzero((targets.codes < 0) & (weights > 0))[:1]:
        raise ValueError(f"y has {targets.labels.tolist()[row]!r} at row {row}, which is no class")
    codes = np.maximum(targets.codes, 0)
    if class_weight is not None:
        if isinstance(class_weight, Mapping):
            class_weight = labels.weights_by_class(class_weight, model.classes)
        totals = np.bincount(codes, weights, K)
        weights = weights * labels.class_factors(class_weight, model.classes, totals)[codes]
    counts = class_weight is None and not (weights % 1).any()
    weighting = (weighting or ("counts" if counts else "sampling")) if weighted else None
    if weighting == "sampling":
        weights = weights / weights[weights > 0].mean()
    offset = None if offset is None else arrays.as_table(offset, "offset", (n, K), signed=True)
    return Rows(X, codes, weights, offset), weighting


def _faults(found: Estimates, terms: Terms, classes: list[Any]) -> Iterator[str]:
    """A note for each reason why some terms have no estimate."""
    if constant := [terms.names[j] for j, others in found.aliased.items() if not others]:
        yield f"Collinear, and left out: the constant {listing(constant)}."
    for j, others in found.aliased.items():
        if names := listing([terms.names[i] for i in others]):
            yield f"Collinear, and left out: {terms.names[j]!r}. Its effect is in that of {names}."
    for label, row in zip(classes, found.unbounded, strict=True):
        if names := listing([terms.names[terms.shown[j]] for j in np.flatnonzero(row)]):
            yield f"Separated, so without a finite estimate for class {label!r}: {names}."
