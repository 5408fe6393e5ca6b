"""`sweep`: fit many λ, score them on held-out rows, and choose one."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from jax.sharding import Mesh

from jsoftmax._api.convergence_warning import warn_unconverged
from jsoftmax._api.progress import progress_bar
from jsoftmax._model.status import Status
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.job import job
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._runtime.working_set import make_fitter
from jsoftmax._selection import grid
from jsoftmax._selection.checkpoint import Checkpoint
from jsoftmax._selection.folds import hold_out, make_folds
from jsoftmax._selection.result import SweepResult
from jsoftmax._selection.scoring import Scorer, as_validation_set
from jsoftmax._selection.search import Search
from jsoftmax._validation.arrays import as_count
from jsoftmax._validation.defaults import MAX_ITER, TOL
from jsoftmax._validation.labels import ClassWeight
from jsoftmax._validation.process_group import ProcessGroup
from jsoftmax._validation.settings import Settings
from jsoftmax.io import Schema


@job()
def sweep(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    cv: Any = None,
    validation: Any = None,
    groups: Any = None,
    metric: str | Callable[..., float] = "log_loss",
    greater_is_better: bool | None = None,
    rule: Literal["best", "one_se"] = "best",
    seed: int = 0,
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
    width: int | None = None,
    schema: Schema | None = None,
    mesh: Mesh | None = None,
    memory: float | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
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
        metric: "log_loss", "accuracy", "balanced_accuracy", "macro_f1", "top_5" for any k, or
            a function `metric(y, proba, sample_weight=w)`.
        greater_is_better: For a function. By default true, unless its name ends in loss or error.
        rule: "best", or "one_se" for the largest λ within one standard error of the best.
        seed: Of the random folds.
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
        scorer = Scorer.of(metric, greater_is_better, processes)
        if rule not in ("best", "one_se"):
            raise ValueError(f"rule must be 'best' or 'one_se', not {rule!r}")
        if cv is not None and validation is not None:
            raise ValueError("give cv or validation, not both")
        if groups is not None and cv is None and not isinstance(validation, numbers.Real):
            raise ValueError("groups need cv, or a fraction as validation")
        given = None if lams is None else grid.as_grid(lams)
        width = None if width is None else as_count(width, "width")
    data = TrainingSet.checked(
        X, y, sample_weight, class_weight, classes, offset, penalty_factor, schema, processes
    )
    with processes.together():
        folds = [] if cv is None else make_folds(data, cv, groups, seed)
        if isinstance(validation, numbers.Real):
            folds, validation = hold_out(data, float(validation), groups, seed), None
    processes.agree(
        lams=None if given is None else given.tolist(),
        folds=len(folds),
        validation=validation is not None,
        metric=scorer.name,
        width=width,
        checkpoint=checkpoint is not None,
        **vars(settings),
    )
    held_out = None if validation is None else as_validation_set(validation, data)

    scored = bool(folds or held_out)
    first = grid.default_grid(data, standardize, 2.5 if scored else 4.5) if given is None else given
    placed = DeviceData(data, settings, first, 1 + len(folds))
    if given is None and l1_ratio:
        top = make_fitter(placed, data.weights()).lambda_max()
        first = grid.sparse_grid(top, 2 if scored else 3)
    first = np.unique(first)[::-1]
    lanes = min(width or grid.default_width(first, placed), len(first))
    task = {"lams": given, "cv": folds, "validation": held_out, "metric": scorer.name}
    store = None if checkpoint is None else Checkpoint(checkpoint, data, settings, **task)
    search = Search(data, settings, placed, scorer, folds, held_out, lanes, store)

    with progress_bar("sweep", progress and processes.first) as show:

        def run(lams: np.ndarray) -> SweepResult:
            lams = search.resume(lams)
            total = len(search.entries) + len(lams)
            for start in range(0, len(lams), lanes):
                done = len(search.entries) / total, f"λ {lams[start]:.3g}"
                search.add_wave(lams[start : start + lanes], lambda *_, d=done: show(*d))
                if callback:
                    callback(_result(search, given, rule))
            return _result(search, given, "best")

        result = run(first)
        if given is None and scored:
            while len(more := grid.extension(result.lams, _losses(result))):
                result = run(more)
            result = run(grid.refinement(result.lams, _losses(result)))

    _warn_of_failures(result)
    if given is not None and scored:
        _warn_of_edge(result)
    return _result(search, given, rule)


def _result(search: Search, given: np.ndarray | None, rule: str) -> SweepResult:
    order = sorted(search.entries, reverse=True) if given is None else given.tolist()
    lams = [lam for lam in order if lam in search.entries]
    entries = [search.entries[lam] for lam in lams]
    scored = bool(entries[0].scores)
    return SweepResult(
        lams=np.array(lams),
        models=[entry.model for entry in entries],
        statuses=[entry.status for entry in entries],
        metric=search.scorer.name,
        greater_is_better=search.scorer.greater_is_better,
        fold_scores=np.array([entry.scores for entry in entries]).T if scored else None,
        train_scores=np.mean([entry.train_scores for entry in entries], axis=1) if scored else None,
        score_errors=np.array([entry.error for entry in entries]) if scored else None,
        rule=rule,
    )


def _losses(result: SweepResult) -> np.ndarray:
    assert result.scores is not None
    return -result.scores if result.greater_is_better else result.scores


def _warn_of_failures(result: SweepResult) -> None:
    for status in sorted(set(result.statuses) - {Status.CONVERGED}):
        lams = ", ".join(f"{lam:.3g}" for lam in result.lams[np.equal(result.statuses, status)])
        messages = [model.message for model in result.models if model.status == status]
        warn_unconverged(
            f"not converged at lam {lams}: {[*messages, status.message][0]}", stacklevel=4
        )


def _warn_of_edge(result: SweepResult) -> None:
    losses = _losses(result)
    tied = result.lams[losses == losses.min()]
    for edge, word in (result.lams.min(), "smaller"), (result.lams.max(), "larger"):
        if (tied == edge).all() and edge > 0 and np.ptp(result.lams):
            advice = f"add {word} values, or leave the grid out"
            warnings.warn(
                f"the best lam, {edge:.3g}, is at the edge of the grid; {advice}", stacklevel=4
            )
