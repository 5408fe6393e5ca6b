"""`solve`: the whole fit as one pure function, which compiles no more than it needs."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jsoftmax._model.status import Status
from jsoftmax._objective import functions
from jsoftmax._objective.penalties import PENALTIES
from jsoftmax._runtime.compilation import compiled
from jsoftmax._runtime.devices import Devices
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.solve import Solution, solve_stages
from jsoftmax._solver.stages import Stages
from jsoftmax._validation.defaults import MAX_ITER, TOL
from jsoftmax._validation.features import as_pair
from jsoftmax._validation.settings import penalty_kind

_SUPPORT_STEP = 8  # a support is rounded up to a multiple of this, so that few programs compile


@functions.keep_wide_labels
def solve(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    n_classes: int,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    l1_ratio: float = 0.0,
    group: bool = False,
    penalty_factor: ArrayLike | None = None,
    bounds: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    standardize: bool = False,
    init: functions.Params | ArrayLike | None = None,
    tol: ArrayLike = TOL,
    max_iter: ArrayLike = MAX_ITER,
) -> Solution:
    """Minimise `loss` to a gap of `tol`, for parameters in the precision of `X` (at least float32).

    The arguments are those of `fit`, but `y` holds labels in 0…n_classes−1, or probabilities.
    Works under `jit` and `vmap`. Without L1 and bounds it works under `grad` too, with respect to
    `X`, `lam`, `sample_weight`, `offset`, `penalty_factor` and probabilities in `y`. Bad values
    cannot raise under `jit`: they give NaN parameters and the status `INVALID`.
    """
    if np.ndim(X) != 2:
        raise ValueError(f"X must have shape (n, d), not {np.shape(X)}")
    if n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}")
    penalty, (n, d) = PENALTIES[penalty_kind(l1_ratio, group, bounds is not None)], np.shape(X)
    devices = Devices(None, None)
    shape = Shape(n, d, n_classes, None, penalty, penalty_factor is None, devices.processor)
    bounds = None if bounds is None else as_pair(bounds)
    terms = fit_intercept, sample_weight, offset, l1_ratio, penalty_factor, bounds, standardize
    data = X, y, lam, *terms, tol
    unpenalised = _count_unpenalised(d, lam, penalty_factor)
    # A `jit` that has all the arguments as constants shows only in a new array.
    if _is_traced((data, init, max_iter)) or _is_traced(jax.device_put(np.int32(0))):
        return solve_stages(shape, Stages(True, "steps", unpenalised), *data, init, max_iter)
    # Most fits need no more than the main loop. Where that can be seen, no more is compiled.
    solution = _solve(devices, shape, Stages(True, "none"), *data, init, max_iter)
    order: Any = ("steps",) if unpenalised[1] else ("proof", "steps")
    for stage in order:
        if int(solution.status) != Status.PRECISION:
            break
        support = int(np.count_nonzero(solution.theta.coef, axis=1).max())
        support += -support % _SUPPORT_STEP
        stages = Stages(False, stage, unpenalised, support if l1_ratio else None)
        left = np.asarray(max_iter, np.int32) - solution.n_iter
        more = _solve(devices, shape, stages, *data, solution.theta, left)
        if not np.isfinite(float(more.gap)):  # there are too many classes for it
            break
        solution = more._replace(n_iter=solution.n_iter + more.n_iter)
    return solution


def _count_unpenalised(d: int, lam: Any, factors: Any) -> tuple[int, int]:
    """The fewest and the most features that may have no penalty."""
    if not _is_traced(lam) and not np.all(lam):
        return d, d
    if _is_traced(factors):
        return 0, d
    zeros = 0 if factors is None else int(np.size(factors) - np.count_nonzero(factors))
    return zeros, d if _is_traced(lam) else zeros


def _is_traced(values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


@partial(compiled, x64=False)
def _kept(plan: tuple[Shape, Stages], *arguments: Any) -> Solution:
    return solve_stages(*plan, *arguments)


def _solve(devices: Devices, shape: Shape, stages: Stages, *arguments: Any) -> Solution:
    """By a program that is kept, unless the arrays lie elsewhere than on the default device."""
    placed = (leaf.devices() for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array))
    if all(where == {*devices.local} for where in placed):
        return _kept(devices, (shape, stages), *arguments)
    return solve_stages(shape, stages, *arguments)
