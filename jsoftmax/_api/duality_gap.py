"""`duality_gap`: a proven bound for coefficients from anywhere."""

from typing import Any

import numpy as np
from jax.sharding import Mesh

from jsoftmax._api.arguments import agreed_settings, as_parameters
from jsoftmax._model.model import Model, stacked
from jsoftmax._objective.functions import Params
from jsoftmax._runtime.compilation import job
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._runtime.working_set import make_fitter
from jsoftmax._validation.defaults import MAX_ITER, OBJECTIVE_FLOOR
from jsoftmax._validation.labels import ClassWeight
from jsoftmax.io import ProcessGroup

_TOL = 1e-8  # of the dual point, and so about the most by which the bound is too high


@job()
def duality_gap(
    theta: Model | Params | np.ndarray,
    X: Any,
    y: Any,
    lam: float,
    *,
    fit_intercept: bool | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    classes: Any = None,
    offset: Any = None,
    l1_ratio: float | None = None,
    group: bool | None = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    standardize: bool | None = None,
    mesh: Mesh | None = None,
    memory: float | str | None = None,
) -> float:
    """A proven bound on the gap `(f − f*) / max(f*, 0.01)` of these parameters, in float64.

    The dual point comes from a fit of the same problem, so the bound is tight however far `theta`
    is from the optimum, and takes as long as that fit.

    Args:
        theta: A `Model`, `Params`, or (K, d) coefficients, in the order of the sorted labels.
        fit_intercept: Whether `f*` may use an intercept. By default, if `theta` has one.
        l1_ratio: By default a `Model`'s own, and otherwise 0. Likewise `group`, `standardize`,
            `penalty_factor` and `bounds`.

    The other arguments are those of `fit`.
    """
    processes, own = ProcessGroup(mesh), theta if isinstance(theta, Model) else None
    if fit_intercept is None:
        # A model from an old file, or made by hand, does not say.
        declared = own.fit_intercept or own.intercept.any() if own else isinstance(theta, Params)
        fit_intercept = bool(declared)
    l1_ratio = (own.l1_ratio if own else 0.0) if l1_ratio is None else l1_ratio
    group = bool(own and own.group and l1_ratio) if group is None else group
    standardize = bool(own and own.standardize) if standardize is None else standardize
    if own:
        penalty_factor = own.penalty_factor if penalty_factor is None else penalty_factor
        bounds = own.bounds if bounds is None else bounds
    lams, settings = agreed_settings(
        processes, lam, fit_intercept, standardize, l1_ratio, group, _TOL, MAX_ITER, memory
    )
    schema = own.schema if own else None
    data = TrainingSet.checked(
        X,
        y,
        sample_weight,
        class_weight,
        classes,
        offset,
        penalty_factor,
        bounds,
        schema,
        processes,
    )
    with processes.together():
        given = as_parameters(theta, data, "theta")
        if not fit_intercept and given[:, -1].any():
            raise ValueError("theta has an intercept, but fit_intercept is False")
    processes.agree(theta=given.sum())
    if data.bounds is not None and (given[:, :-1].clip(*data.bounds) != given[:, :-1]).any():
        return np.inf

    fitter = make_fitter(DeviceData(data, settings, lams, add_classes=False), data.weights())
    (best,) = fitter.fit(lams, None, lambda _: None)
    assert best.gap is not None
    low, high = fitter.objective_range(stacked(best), lams[0])
    least = max(0, low - best.gap * max(high, OBJECTIVE_FLOOR))
    gap = (fitter.objective_range(given, lams[0])[1] - least) / max(least, OBJECTIVE_FLOOR)
    return float(gap) if np.isfinite(gap) else np.inf
