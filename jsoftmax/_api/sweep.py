"""`sweep`: fit many λ, score them on held-out rows, and choose one."""

import numbers
import os
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from jax.sharding import Mesh

from jsoftmax._api.progress import progress_bar
from jsoftmax._model.status import ConvergenceWarning, Status
from jsoftmax._runtime.compilation import job
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._runtime.working_set import make_fitter
from jsoftmax._selection import grid
from jsoftmax._selection.checkpoint import Checkpoint
from jsoftmax._selection.folds import check_coverage, hold_out, make_folds
from jsoftmax._selection.path import Path
from jsoftmax._selection.result import SweepResult, as_losses
from jsoftmax._selection.scoring import Scorer, as_validation_set
from jsoftmax._selection.search import Search
from jsoftmax._validation.arrays import as_count
from jsoftmax._validation.defaults import MAX_ITER, TOL
from jsoftmax._validation.labels import ClassWeight
from jsoftmax._validation.settings import Settings
from jsoftmax.io import ProcessGroup, Schema


@job()
def sweep(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    cv: Any = None,
    validation: Any = None,
    groups: Any = None,
    metric: str | Callable[..., float] | None = "log_loss",
    greater_is_better: bool | None = None,
    rule: Literal["best", "one_se"] = "best",
    seed: int = 0,
    summed: bool = False,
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
    width: int | None = None,
    schema: Schema | None = None,
    mesh: Mesh | None = None,
    memory: float | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    warn: bool = True,
    callback: Callable[[SweepResult], None] | None = None,
) -> SweepResult:
    """Fit each λ as `fit` would and, with `cv` or `validation`, choose the best.

    Args:
        lams: The λ, in any order. By default a grid is chosen from the data and, if there are
            scores, extended and refined around the best.
        cv: A number of stratified folds, a scikit-learn splitter, or (train, held-out) row pairs.
        validation: `(X, y)`, optionally followed by weights and an offset; or a fraction of the
            rows to hold out.
        groups: A group for each row. No group is split between training and held-out rows.
        metric: "log_loss", "accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "top_5" for
            any k, or a function `metric(y, proba, sample_weight=w)`. None fits the folds of `cv`
            alone, and returns their `fold_models` for the caller to score.
        greater_is_better: For a function. By default true, unless its name ends in loss or error.
        rule: "best", or "one_se" for the largest λ within one standard error of the best.
        seed: Of the random folds.
        summed: Whether `lams` stand beside the weighted sum of the losses, as scikit-learn's
            `1 / C` does. Each model's `lam` is then divided by the weight of its own rows.
        width: How many λ to solve at once with `vmap`. By default it suits the device.
        callback: Given the result so far, whenever more λ are finished.

    The other arguments are those of `fit`.

    Warns:
        ConvergenceWarning: If any fit has not converged.
        UserWarning: If the best of the given λ is the smallest or the largest.
    """
    processes = ProcessGroup(mesh)
    with processes.together():
        settings = Settings(fit_intercept, standardize, l1_ratio, group, tol, max_iter, memory)
        scorer = None if metric is None else Scorer.of(metric, greater_is_better, processes)
        if metric is None and cv is None:
            raise ValueError("metric=None fits the folds alone, so it needs cv")
        if summed and lams is None:
            raise ValueError("summed=True needs lams")
        if rule not in ("best", "one_se"):
            raise ValueError(f"rule must be 'best' or 'one_se', not {rule!r}")
        if cv is not None and validation is not None:
            raise ValueError("give cv or validation, not both")
        if groups is not None and cv is None and not isinstance(validation, numbers.Real):
            raise ValueError("groups need cv, or a fraction as validation")
        given = None if lams is None else grid.as_grid(lams)
        width = None if width is None else as_count(width, "width")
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
        folds = [] if cv is None else make_folds(data, cv, groups, seed, bool(scorer))
        if isinstance(validation, numbers.Real):
            folds, validation = hold_out(data, float(validation), groups, seed), None
    task: dict[str, Any] = {"metric": scorer and scorer.name, "summed": summed}
    processes.agree(
        lams=None if given is None else given.tolist(),
        folds=len(folds),
        validation=validation is not None,
        width=width,
        checkpoint=checkpoint is not None,
        **task,
        **vars(settings),
    )
    held_out = None if validation is None else as_validation_set(validation, data)

    scored = bool(scorer and (folds or held_out))
    paths = [Path(data, fold, summed) for fold in ([None, *folds] if scorer else folds)]
    first = grid.default_grid(data, standardize, scored) if given is None else given
    on_device = DeviceData(data, settings, first / max(path.divisor for path in paths), len(paths))
    if given is None and l1_ratio:
        top = make_fitter(on_device, data.weights()).lambda_max()
        first = grid.sparse_grid(top, scored)
    first = np.unique(first)[::-1]
    lanes = min(width or grid.default_width(first, on_device), len(first))
    task |= {"lams": given, "cv": folds, "validation": held_out}
    store = None if checkpoint is None else Checkpoint(checkpoint, on_device, **task)
    if scored:
        check_coverage(folds, data)
    search = Search(on_device, paths, scorer, held_out, lanes, store)

    with progress_bar("sweep", progress and processes.first) as show:

        def run(lams: np.ndarray) -> SweepResult:
            for _ in search.run(lams, show):
                if callback:
                    callback(search.result(given, rule))
            return search.result(given, rule)

        result = run(first)
        if given is None and scored:
            while len(more := grid.extension(result.lams, as_losses(result))):
                result = run(more)
            result = run(grid.refinement(result.lams, as_losses(result)))

    if warn:
        _warn_of_failures(result)
        if given is not None and scored:
            _warn_of_edge(result)
    return result


def _warn_of_failures(result: SweepResult) -> None:
    for status in sorted(set(result.statuses) - {Status.CONVERGED}):
        lams = ", ".join(f"{lam:.3g}" for lam in result.lams[np.equal(result.statuses, status)])
        messages = [model.message for model in result.models if model.status == status]
        message = f"not converged at lam {lams}: {[*messages, status.message][0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _warn_of_edge(result: SweepResult) -> None:
    losses = as_losses(result)
    tied = result.lams[losses == losses.min()]
    for edge, word in (result.lams.min(), "smaller"), (result.lams.max(), "larger"):
        if (tied == edge).all() and edge > 0 and np.ptp(result.lams):
            advice = f"add {word} values, or leave the grid out"
            problem = f"the best lam, {edge:.3g}, is at the edge of the grid"
            warnings.warn(f"{problem}; {advice}", stacklevel=4)
