"""What both estimators share: checking the data, calling the solver, and predicting."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_scalar, compute_class_weight
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

import jsoftmax as js
from jsoftmax._api.convergence_warning import collecting
from jsoftmax._validation.defaults import TOL
from jsoftmax.sklearn._attributes import as_classes, as_parameters, is_fit, labelled, unfitted
from jsoftmax.sklearn._conventions import as_lams, to_sklearn_rows

GAP = TOL  # `tol` can only tighten it: scikit-learn's bounds a gradient, and is far looser

_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False}  # the core looks for NaN


class Rows(NamedTuple):
    """Checked training data."""

    X: Any
    codes: np.ndarray
    classes: np.ndarray
    sample_weight: np.ndarray | None
    weights: np.ndarray | None  # in the objective: times the weights of the classes
    offset: np.ndarray | None = None
    soft_labels: np.ndarray | None = None

    @property
    def y(self) -> np.ndarray:
        return self.codes if self.soft_labels is None else self.soft_labels


class Estimator(ClassifierMixin, BaseEstimator):
    """Predicts from `coef_`, `intercept_` and `classes_`, which may be changed or set by hand."""

    _model: js.Model | None = None  # of the classes' codes, as the fit left it
    _offset: np.ndarray | None = None  # of the held-out rows, while a fold is scored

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
        rows = self._weighted_rows(X, y, sample_weight)
        shape, tables = (len(rows.codes), len(rows.classes)), {}
        for name, table in ("offset", offset), ("soft_labels", soft_labels):
            tables[name] = None if table is None else np.asarray(table)
            if table is not None and np.shape(table) != shape:
                raise ValueError(f"{name} must have shape {shape}, not {np.shape(table)}")
        return rows._replace(offset=tables["offset"], soft_labels=tables["soft_labels"])

    def _weighted_rows(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        X, y = validate_data(self, X, y, **_CHECKS)
        encoder = LabelEncoder()
        codes, classes = encoder.fit_transform(y), encoder.classes_
        if (kind := type_of_target(classes, "y", raise_unknown=True)) == "continuous":
            raise ValueError(f"Unknown label type: {kind}; y must hold classes")
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
        if sample_weight is None and self.class_weight is None:
            return Rows(X, codes, classes, None, None)
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        given = None if sample_weight is None else weights
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):  # "balanced", for a class without weight
                factors = compute_class_weight(
                    self.class_weight, classes=classes, y=y, sample_weight=weights
                )
            weights = weights * np.where(weights > 0, factors[codes], 0)
            if not (np.isfinite(weights).all() and weights.min() >= 0):
                raise ValueError(f"class_weight must be finite and not negative, not {factors}")
        return Rows(X, codes, classes, given, weights)

    def _arguments(
        self, rows: Rows, alphas: np.ndarray, l1_ratio: float
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The λ, and the keywords of `jsoftmax.fit` or `jsoftmax.sweep`."""
        if self.solver == "liblinear" and self.fit_intercept:
            raise ValueError(
                "solver='liblinear' penalises the intercept, which is another model; "
                "leave solver out"
            )
        options = {
            "fit_intercept": self.fit_intercept,
            "tol": min(check_scalar(self.tol, "tol", Real, min_val=0), GAP),
            "penalty_factor": self.penalty_factor,
            "offset": rows.offset,
            "progress": bool(self.verbose),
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
        lams, l1_ratio = as_lams(alphas, float(l1_ratio), float(totals.sum()), len(totals))
        group = self.group and l1_ratio > 0 and len(totals) > 2  # one row has no groups but entries
        return lams, options | {"l1_ratio": l1_ratio, "group": group}

    def _solve(self, rows: Rows, alpha: np.ndarray, l1_ratio: float, init: Any) -> js.Model:
        (lam,), options = self._arguments(rows, alpha.reshape(1), l1_ratio)
        with sklearn_warnings():
            return js.fit(rows.X, rows.y, lam, init=init, **options)

    def _keep(self, model: js.Model, classes: np.ndarray) -> None:
        """Set the fitted attributes from a model of the classes' codes."""
        self._model, self.classes_, self.n_features_in_ = model, classes, model.coef.shape[1]
        self.coef_ = to_sklearn_rows(model.coef).copy()  # so that a change in place shows
        self.intercept_ = to_sklearn_rows(model.intercept).copy()


@contextmanager
def sklearn_warnings() -> Iterator[None]:
    """Issue the solver's convergence warnings as scikit-learn's."""
    with collecting() as messages:
        yield
    for message in messages:
        advice = "(lam grows with alpha, which is 1 / C)"
        warnings.warn(f"{message} {advice}", ConvergenceWarning, stacklevel=5)
