"""What both estimators share: checking the data, calling the solver, and predicting."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_array, check_scalar, compute_class_weight
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

import jsoftmax as js
from jsoftmax.sklearn._attributes import as_classes, as_parameters, is_fit, labelled, unfitted
from jsoftmax.sklearn._conventions import as_lams, from_sklearn_bounds, to_sklearn_rows

# The default `tol` of `jsoftmax.fit`. The estimators' can only tighten it, since scikit-learn's
# bounds a gradient, and is far looser.
_GAP = 1e-6
_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False}  # the core looks for NaN


class Rows(NamedTuple):
    """Checked training data."""

    X: Any
    codes: np.ndarray
    classes: np.ndarray
    sample_weight: np.ndarray | None
    weights: np.ndarray | None  # in the objective: times the weights of the classes
    offset: np.ndarray | None
    soft_labels: np.ndarray | None

    @property
    def y(self) -> np.ndarray:
        return self.codes if self.soft_labels is None else self.soft_labels


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(ClassifierMixin, BaseEstimator):
    """Predicts from `coef_`, `intercept_` and `classes_`, which may be changed or set by hand."""

    penalty: str | None = "auto"
    group: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    fit_intercept: bool = True
    class_weight: Any = None
    tol: float = _GAP
    max_iter: int | None = None
    memory: float | str | None = None
    mesh: Any = None
    verbose: int = 0
    solver: str = "auto"
    dual: bool = False
    intercept_scaling: float = 1.0
    n_jobs: int | None = None
    random_state: Any = None

    # These two are cast, since an annotation would make them arguments.
    _model = cast(js.Model | None, None)  # of the classes' codes, as the fit left it
    _offset = cast(np.ndarray | None, None)  # of the held-out rows, while a fold is scored

    @property
    def model_(self) -> js.Model:
        """The fit as a `jsoftmax.Model`, for `jsoftmax.save`, `evaluate` and the plots.

        With coefficients that are not those of a fit, it has no `gap` and is not `converged`.
        """
        model = self._current()
        if self._model and is_fit(self._model, model.coef, model.intercept):
            model = self._model
        return labelled(model, self.classes_, tuple(getattr(self, "feature_names_in_", ())) or None)

    def decision_function(self, X: Any) -> np.ndarray:
        """The (n, K) logits or, for two classes, the (n,) log-odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row."""
        model = self._current()
        codes = model.predict(self._features(X, model), offset=self._offset)
        return as_classes(self.classes_, model)[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The (n, K) probabilities, with columns in the order of `classes_`."""
        model = self._current()
        return model.predict_proba(self._features(X, model), offset=self._offset)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of the probabilities, finite even where those round to zero."""
        logits = self._logits(X)
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def __getstate__(self) -> dict[str, Any]:
        """Devices belong to one process, so a pickle or a copy has no mesh."""
        return super().__getstate__() | {"mesh": None}

    def __sklearn_clone__(self) -> Self:
        """A mesh cannot be copied, so clones share it."""
        twin = BaseEstimator.__sklearn_clone__(copy.copy(self) if self.mesh is not None else self)
        twin.mesh = self.mesh
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _current(self) -> js.Model:
        """The model of the classes' codes that the attributes describe now."""
        if not (hasattr(self, "coef_") and hasattr(self, "intercept_")):
            check_is_fitted(self, ["coef_", "intercept_"])
        return unfitted(*as_parameters(self.coef_, self.intercept_), self._model)

    def _logits(self, X: Any) -> np.ndarray:
        model = self._current()
        return model.decision_function(self._features(X, model), offset=self._offset)

    def _features(self, X: Any, model: js.Model) -> Any:
        """`X`, checked. A plain matrix skips the checks, which cost more than a row does."""
        plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.size
        if plain and X.shape[1:] == model.coef.shape[1:] and not hasattr(self, "feature_names_in_"):
            return X
        return validate_data(self, X, reset=False, **_CHECKS)

    def _rows(self, X: Any, y: Any, sample_weight: Any, offset: Any, soft_labels: Any) -> Rows:
        X, y = validate_data(self, X, y, **_CHECKS)
        encoder = LabelEncoder()
        codes, classes = encoder.fit_transform(y), encoder.classes_
        if (kind := type_of_target(classes, "y", raise_unknown=True)) == "continuous":
            raise ValueError(f"Unknown label type: {kind}; y must hold classes")
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
        given = weights = None if sample_weight is None else _as_weights(sample_weight, len(y))
        if self.class_weight is not None:
            weights = np.ones(len(y)) if given is None else given
            with np.errstate(divide="ignore"):  # "balanced", for a class without weight
                factors = compute_class_weight(
                    self.class_weight, classes=classes, y=y, sample_weight=weights
                )
            weights = weights * np.where(weights > 0, factors[codes], 0)
            if not (np.isfinite(weights).all() and weights.min() >= 0):
                raise ValueError(f"class_weight must be finite and not negative, not {factors}")
        offset = _as_table(offset, "offset", (len(y), len(classes)))
        soft_labels = _as_table(soft_labels, "soft_labels", (len(y), len(classes)))
        return Rows(X, codes, classes, given, weights, offset, soft_labels)

    def _arguments(
        self, rows: Rows, alphas: np.ndarray, l1_ratio: float, summed: bool = False
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The λ beside the mean or the `summed` loss, and the keywords of `fit` or `sweep`."""
        if self.solver == "liblinear" and self.fit_intercept:
            raise ValueError(
                "solver='liblinear' penalises the intercept, which is another model; "
                "leave solver out"
            )
        if getattr(self.mesh, "is_multi_process", False):
            raise ValueError("mesh spans several processes, which only jsoftmax.fit and sweep take")
        options = {
            "fit_intercept": self.fit_intercept,
            "tol": min(check_scalar(self.tol, "tol", Real, min_val=0), _GAP),
            "penalty_factor": self.penalty_factor,
            "bounds": from_sklearn_bounds(self.bounds, len(rows.classes), self._names()),
            "offset": rows.offset,
            "memory": self.memory,
            "mesh": self.mesh,
            "progress": bool(self.verbose),
            "warn": False,
        }
        if self.max_iter is not None:
            options["max_iter"] = self.max_iter

        totals = np.bincount(rows.codes, rows.weights, len(rows.classes))
        if not totals.any():
            raise ValueError("all training rows have a weight of zero")
        if rows.soft_labels is not None:
            options["sample_weight"] = rows.weights
        elif rows.weights is not None:
            # A class without weight stays in the model only if it is class_weight that says so.
            options["sample_weight"] = np.where(totals[rows.codes], rows.weights, totals.max())
            options["class_weight"] = dict.fromkeys(np.flatnonzero(totals == 0).tolist(), 0) or None

        alphas = alphas * (self.penalty is not None)
        total = 1.0 if summed else float(totals.sum())
        lams, l1_ratio = as_lams(alphas, float(l1_ratio), total, len(totals))
        group = self.group and l1_ratio > 0 and len(totals) > 2  # one row has no groups but entries
        return lams, options | {"l1_ratio": l1_ratio, "group": group}

    def _names(self) -> list[str] | int:
        """Of the features; or their number, if they have none."""
        return list(getattr(self, "feature_names_in_", [])) or self.n_features_in_

    def _solve(self, rows: Rows, alpha: np.ndarray, l1_ratio: float, init: Any) -> js.Model:
        (lam,), options = self._arguments(rows, alpha.reshape(1), l1_ratio)
        return js.fit(rows.X, rows.y, lam, init=init, **options)

    def _keep(self, model: js.Model, classes: np.ndarray) -> None:
        """Set the fitted attributes from a model of the classes' codes."""
        self._model, self.classes_, self.n_features_in_ = model, classes, model.coef.shape[1]
        self.coef_ = to_sklearn_rows(model.coef).copy()  # so that a change in place shows
        self.intercept_ = to_sklearn_rows(model.intercept).copy()


def warn_unconverged(models: Iterable[js.Model]) -> None:
    """Issue scikit-learn's warning for the caller of `fit`, once for each way that fits failed."""
    failed = [model for model in models if not model.converged]
    for message in dict.fromkeys(model.message for model in failed):
        lams = ", ".join(dict.fromkeys(f"{m.lam:.3g}" for m in failed if m.message == message))
        text = f"not converged at lam {lams}: {message} (lam grows with alpha, which is 1 / C)"
        warnings.warn(text, ConvergenceWarning, stacklevel=3)


def _as_weights(weights: Any, n_rows: int) -> np.ndarray:
    """As in scikit-learn, one number stands for the weight of every row."""
    weights = np.full(n_rows, weights) if isinstance(weights, Real) else weights
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor zero for all rows")
    return _as_table(weights, "sample_weight", (n_rows,))


def _as_table(values: Any, name: str, shape: tuple[int, ...]) -> Any:
    if values is not None and np.shape(values) != shape:
        raise ValueError(f"{name} must have shape {shape}, not {np.shape(values)}")
    return None if values is None else np.asarray(values)
