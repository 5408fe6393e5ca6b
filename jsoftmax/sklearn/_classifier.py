"""`SoftmaxClassifier`: one fit at a given strength."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

import jsoftmax as js
from jsoftmax.sklearn._attributes import as_parameters
from jsoftmax.sklearn._base import GAP, Estimator, Rows
from jsoftmax.sklearn._conventions import as_alphas, as_l1_ratios, setting


class SoftmaxClassifier(Estimator):
    """The model of `sklearn.linear_model.LogisticRegression`, fitted by `jsoftmax.fit`.

    Args:
        C: The inverse strength of the penalty; `np.inf` for none.
        alpha: The strength, `1 / C`. Set only one of the two.
        l1_ratio: The share of the L1 penalty.
        group: As in `jsoftmax.fit`, like `penalty_factor`.
        penalty: "l2", "l1" or None, which override `l1_ratio`, or "elasticnet".
        tol: The gap to reach, if below 1e-6. A larger value has no effect.
        max_iter: The most iterations to run; by default as many as `jsoftmax.fit` does.
        warm_start: Start from `coef_` and `intercept_`, if they have the right shape.
        verbose: Show a progress bar if standard error is a terminal.
        solver: Has no effect, nor have `dual`, `intercept_scaling`, `n_jobs` and `random_state`.
            "liblinear" with an intercept is refused, because it would penalise that.

    Attributes:
        coef_: The (K, d) coefficients; (1, d) for two classes.
        intercept_: The (K,) intercepts; (1,) for two classes.
        classes_: The sorted labels.
        n_iter_: The number of iterations, in an array of shape (1,).
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        group: bool = False,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = GAP,
        max_iter: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        solver: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.group = group
        self.penalty_factor = penalty_factor
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose
        self.solver = solver
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        soft_labels: Any = None,
    ) -> Self:
        """Fit the model. As in scikit-learn, a weight of 2 counts as two copies of a row.

        `offset` is added to the logits, and `soft_labels` are probabilities to fit in place of `y`.
        Both are (n, K), with columns in the order of `classes_`.
        """
        from_C, alpha = as_alphas(setting(self.C, 1), "C", 0), as_alphas(self.alpha, "alpha", 0)
        if from_C != 1 and alpha != 1:
            raise ValueError("set C or alpha, not both")
        (l1_ratio,) = as_l1_ratios(self.l1_ratio, "l1_ratio", 0, self.penalty)
        rows = self._rows(X, y, sample_weight, offset, soft_labels)
        model = self._solve(rows, from_C * alpha, l1_ratio, self._start(rows))
        self._keep(model, rows.classes)
        self.n_iter_ = np.array([model.n_iter], np.int32)
        return self

    def _start(self, rows: Rows) -> js.Params | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        start: Any = as_parameters(self.coef_, self.intercept_)
        return js.Params(*start) if start[0].shape == (len(rows.classes), rows.X.shape[1]) else None
