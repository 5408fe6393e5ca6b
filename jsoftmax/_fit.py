"""`fit`: from arrays and labels of any kind to a `Model`."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from jsoftmax._defaults import LAM, MAX_ITER, TOL
from jsoftmax._host.placement import Placed
from jsoftmax._host.working_set import make_fitter
from jsoftmax._inputs import as_array, as_non_negative, as_numbers, check_finite
from jsoftmax._labels import ClassWeight
from jsoftmax._model import Model
from jsoftmax._progress import progress_bar
from jsoftmax._pure import Params
from jsoftmax._status import ConvergenceWarning
from jsoftmax._training import Settings, TrainingSet
from jsoftmax.io import Schema


def fit(
    X: Any,
    y: Any,
    lam: float = LAM,
    *,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    classes: Any = None,
    offset: Any = None,
    l1_ratio: float = 0.0,
    group: bool = False,
    penalty_factor: Any = None,
    standardize: bool = False,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    init: Model | Params | np.ndarray | None = None,
    schema: Schema | None = None,
    progress: bool = False,
) -> Model:
    """Minimise the weighted mean cross-entropy plus a penalty, by default `lam · ‖coef‖² / 2`.

    Args:
        X: The (n, d) features, of any real type and scale: an array, frame, CPU tensor or
            SciPy sparse matrix.
        y: The n labels: numbers, booleans or text. Or (n, K) probabilities.
        lam: The strength of the penalty.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        sample_weight: A weight for each row. Only their ratios matter.
        class_weight: "balanced", or a mapping from labels to factors on their rows' weights.
        classes: If `y` holds probabilities, the sorted labels of its columns; by default 0…K−1.
        offset: An (n, K) array that is added to the logits.
        l1_ratio: The share r of the penalty `r ‖coef‖₁ + (1 − r) ‖coef‖² / 2`.
        group: Put the sum of the columns' lengths in place of `‖coef‖₁`, so that a feature is
            dropped for all classes at once.
        penalty_factor: A factor on each feature's penalty, zero included: d numbers, or a mapping
            from some of the features' names.
        standardize: Penalise as if each column had unit variance. The coefficients come back in
            the original units. Convergence does not need it.
        tol: The gap to reach: `(f − f*) / max(f*, 0.01)`.
        max_iter: The most iterations to run.
        init: A `Model`, `Params` or (K, d) array to start from.
        schema: The `schema` of the `Dataset` that `X` came from, for the model to keep.
        progress: Show a progress bar if standard error is a terminal.

    Warns:
        ConvergenceWarning: If the fit has not converged. The message gives the remedy.
    """
    lams = np.array([as_non_negative(lam, "lam")])
    settings = Settings(fit_intercept, standardize, l1_ratio, group, tol, max_iter)
    data = TrainingSet.checked(
        X, y, sample_weight, class_weight, classes, offset, penalty_factor, schema
    )
    start = None if init is None else _as_start(init, data)[None]

    with progress_bar("fit", progress) as show:

        def report(n_iter: int, gap: float) -> None:
            share = math.log(gap if 1e-16 < gap < 1 else 1) / math.log(min(max(tol, 1e-16), 0.1))
            show(share, f"iteration {n_iter}, gap below {gap:.0e}")

        placed = Placed(data, settings, lams)
        (model,), _ = make_fitter(data, settings, placed, data.weights()).fit(lams, start, report)
    if not model.converged:
        message = f"not converged after {model.n_iter} iterations: {model.status.message}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return model


def _as_start(init: Model | Params | np.ndarray, data: TrainingSet) -> np.ndarray:
    if isinstance(init, Model) and not np.array_equal(init.classes, data.classes):
        raise ValueError("init is a model of other classes than those in y")
    K, d = len(data.classes), data.X.shape[1]
    parts = (init.coef, init.intercept) if isinstance(init, Model | Params) else (init, np.zeros(K))
    coef, intercept = (as_numbers(as_array(part, "init"), "init") for part in parts)
    if (coef.shape, intercept.shape) != ((K, d), (K,)):
        raise ValueError(
            f"init must have coefficients of shape {(K, d)} and an intercept of shape {(K,)}, "
            f"not {coef.shape} and {intercept.shape}"
        )
    start = np.column_stack([coef, intercept]).astype(np.float64)
    check_finite(start, "init")
    return start
