"""`fit`: from arrays and labels of any kind to a `Model`."""

import os
import warnings
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jsoftmax._api.arguments import agreed_settings, as_parameters
from jsoftmax._api.progress import progress_bar, share_done
from jsoftmax._model.model import Model, continued, stacked
from jsoftmax._model.status import ConvergenceWarning
from jsoftmax._objective.functions import Params
from jsoftmax._runtime.compilation import job
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.runner import Progress
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._runtime.working_set import make_fitter
from jsoftmax._selection.checkpoint import Checkpoint, Record
from jsoftmax._validation.defaults import LAM, MAX_ITER, TOL
from jsoftmax._validation.labels import ClassWeight
from jsoftmax.io import ProcessGroup, Schema, counted


@job()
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
    bounds: Any = None,
    standardize: bool = False,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    init: Model | Params | np.ndarray | None = None,
    schema: Schema | None = None,
    mesh: Mesh | None = None,
    memory: float | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    warn: bool = True,
) -> Model:
    """Minimise the weighted mean cross-entropy plus a penalty, by default `lam · ‖coef‖² / 2`.

    Args:
        X: The (n, d) features, of any real type and scale: an array, frame, tensor, memory map
            or SciPy sparse matrix.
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
        bounds: `(lower, upper)` on the entries of `coef`. Each is None, a number, d or (K, d)
            numbers, or a mapping from some features' names to a number or K numbers.
        standardize: Penalise as if each column had unit variance. The coefficients come back in
            the original units. Convergence does not need it.
        tol: The gap to prove: `(f − f*) / max(f*, 0.01)`.
        max_iter: The most iterations to run.
        init: A `Model`, `Params` or (K, d) array to start from.
        schema: The `schema` of the `Dataset` that `X` came from, for the model to keep.
        mesh: Devices to share out the rows. If it spans several processes, each passes its own
            rows, and all get the same model.
        memory: The most that the fit may add on each device, in bytes or as text such as "8 GB".
            By default, 80% of what is free.
        checkpoint: A folder in which the fit keeps its progress, and from which it resumes.
        progress: Show a progress bar if standard error is a terminal.
        warn: False leaves it to the caller to look at the model's `status`.

    Warns:
        ConvergenceWarning: If the fit has not converged. The message gives the remedy.
    """
    processes = ProcessGroup(mesh)
    lams, settings = agreed_settings(
        processes, lam, fit_intercept, standardize, l1_ratio, group, tol, max_iter, memory
    )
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
        start = None if init is None else as_parameters(init, data, "init")[None]
    processes.agree(init=None if start is None else start.sum(), checkpoint=checkpoint is not None)
    on_device = DeviceData(data, settings, lams)
    store = None if checkpoint is None else Checkpoint(checkpoint, on_device, lam=lams)
    model = _minimise(on_device, start, store, progress and processes.first)
    if warn and not model.converged:
        message = f"not converged after {counted(model.n_iter, 'iteration')}: {model.message}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return model


def _minimise(
    on_device: DeviceData, start: np.ndarray | None, store: Checkpoint | None, progress: bool
) -> Model:
    history, settings = np.empty(0), on_device.settings
    for (saved,), finished in store.records if store else ():
        if finished:
            return saved
        start, history = stacked(saved)[None], saved.history

    with progress_bar("fit", progress) as show:

        def report(now: Progress) -> None:
            note = f"iteration {len(history) + now.n_iter}, gap about {now.gap:.0e}"
            show(share_done(now.gap, settings.tol), note)
            if store:
                store.write("fit", Record([continued(now.models()[0], history)], False))

        fitter = make_fitter(on_device, on_device.rows.weights())
        left = max(1, settings.max_iter - len(history))
        (model,) = fitter.fit(on_device.lams, start, report, left)
    model = continued(model, history)
    if store:
        store.write("fit", Record([model], True))
    return model
