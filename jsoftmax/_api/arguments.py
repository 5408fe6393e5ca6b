"""The checks of arguments that `fit` and `duality_gap` share."""

from typing import Any

import numpy as np

from jsoftmax._model.model import Model
from jsoftmax._objective.functions import Params
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._validation.arrays import as_array, as_non_negative, as_numbers, check_finite
from jsoftmax._validation.settings import Settings
from jsoftmax.io import ProcessGroup


def agreed_settings(processes: ProcessGroup, lam: float, *fields: Any) -> tuple[Any, Settings]:
    """λ as a grid of one, and the `Settings` of these fields: checked, and alike on all hosts."""
    with processes.together():
        lams, settings = np.array([as_non_negative(lam, "lam")]), Settings(*fields)
    processes.agree(lam=lams[0], **vars(settings))
    return lams, settings


def as_parameters(theta: Model | Params | np.ndarray, data: TrainingSet, name: str) -> np.ndarray:
    """The checked (K, d + 1) parameters that the argument `name` gives."""
    if isinstance(theta, Model) and not np.array_equal(theta.classes, data.classes):
        raise ValueError(f"{name} is a model of other classes than those in y")
    K, d = len(data.classes), data.X.shape[1]
    parts = (
        (theta.coef, theta.intercept) if isinstance(theta, Model | Params) else (theta, np.zeros(K))
    )
    coef, intercept = (as_numbers(as_array(part, name), name) for part in parts)
    if (coef.shape, intercept.shape) != ((K, d), (K,)):
        raise ValueError(
            f"{name} must have coefficients of shape {(K, d)} and an intercept of shape {(K,)}, "
            f"not {coef.shape} and {intercept.shape}"
        )
    parameters = np.column_stack([coef, intercept]).astype(np.float64)
    check_finite(parameters, name)
    return parameters
