"""`SoftmaxClassifier`: one fit at a given strength."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

import jsoftmax as js
from jsoftmax.sklearn._attributes import as_parameters
from jsoftmax.sklearn._base import Estimator, Rows, warn_unconverged
from jsoftmax.sklearn._conventions import as_alphas, as_l1_ratios, setting


@dataclass(eq=False, repr=False)
class SoftmaxClassifier(Estimator):
    """The model of `sklearn.linear_model.LogisticRegression`, fitted by `jsoftmax.fit`.

    Args:
        C: The inverse strength of the penalty; `np.inf` for none.
        alpha: The strength, `1 / C`. Set only one of the two.
        l1_ratio: The share of the L1 penalty.
        group: As in `jsoftmax.fit`, like `penalty_factor`, `memory` and `mesh`.
        bounds: `(lower, upper)` on the entries of `coef_`, in the forms that `jsoftmax.fit` takes.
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

    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 1.0
    l1_ratio: float | None = 0.0
    warm_start: bool = False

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
        warn_unconverged([model])
        self._keep(model, rows.classes)
        self.n_iter_ = np.array([model.n_iter], np.int32)
        return self

    def _start(self, rows: Rows) -> js.Params | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        start: Any = as_parameters(self.coef_, self.intercept_)
        return js.Params(*start) if start[0].shape == (len(rows.classes), rows.X.shape[1]) else None
