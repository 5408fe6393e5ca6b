"""`solve`: the whole fit as one pure function."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jsoftmax._defaults import MAX_ITER, TOL
from jsoftmax._pure import Params, as_matrix, keep_wide_labels, labels_and_weights, stack, unstack
from jsoftmax._solver import loop
from jsoftmax._solver.implicit import optimum_tangent
from jsoftmax._solver.plan import make_plan
from jsoftmax._solver.problem import prepare
from jsoftmax._status import Status


class Solution(NamedTuple):
    """What `solve` returns. `status` holds a `Status` code."""

    theta: Params
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]
    n_iter: Int[Array, ""]


class _Fixed(NamedTuple):
    """The arguments on which the optimum has no derivative."""

    y: Array
    fit_intercept: Array
    standardize: Array
    init: Array | None
    limits: loop.Limits


@keep_wide_labels
@partial(jax.jit, static_argnames="n_classes")
def solve(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    n_classes: int,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    init: Params | ArrayLike | None = None,
    tol: ArrayLike = TOL,
    max_iter: ArrayLike = MAX_ITER,
) -> Solution:
    """Minimise `loss` to a gap of `tol`, in the precision of `X` (at least float32).

    Works under `jit` and `vmap`, and under `grad` with respect to `X`, `lam` and `sample_weight`.
    `y` holds labels in 0…n_classes−1. Bad values cannot raise under `jit`: they give NaN
    parameters and the status `INVALID`.
    """
    X = as_matrix(X)
    if n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}")
    if jnp.ndim(lam):
        raise ValueError(f"lam must be one number, not of shape {jnp.shape(lam)}; vmap over it")
    start = None if init is None else stack(init, X.shape[1]).astype(X.dtype)
    if start is not None and len(start) != n_classes:
        raise ValueError(f"init has {len(start)} classes, but n_classes is {n_classes}")
    y, weights = labels_and_weights(X, y, sample_weight, n_classes)
    lam = jnp.asarray(lam, X.dtype)
    limits = loop.Limits(jnp.asarray(tol, X.dtype), jnp.asarray(max_iter, jnp.int32))
    fixed = _Fixed(y, jnp.asarray(fit_intercept), jnp.asarray(standardize), start, limits)

    lam = jnp.where(lam < 0, jnp.nan, lam)
    theta, value, status, n_iter = _optimum(n_classes, X, weights, lam, lax.stop_gradient(fixed))
    return Solution(unstack(theta), value, status == int(Status.CONVERGED), status, n_iter)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _optimum(
    n_classes: int, X: Array, weights: Array, lam: Array, fixed: _Fixed
) -> tuple[Array, Array, Array, Array]:
    plan = make_plan(X.shape[0], X.shape[1], n_classes)
    problem, coordinates = prepare(
        X, fixed.y, weights, fixed.fit_intercept, fixed.standardize, in_span=plan.in_span
    )
    if fixed.init is None:
        theta = loop.cold_theta(plan, problem)
    else:
        theta = coordinates.from_original(fixed.init)
    state = loop.minimise(plan, problem, fixed.limits, loop.start(plan, problem, lam, theta))
    theta = coordinates.to_original(state.point.theta)
    theta = jnp.where(state.status == int(Status.INVALID), jnp.nan, theta)
    return theta, state.point.value, state.status, state.n_iter


@partial(_optimum.defjvp, symbolic_zeros=True)
def _optimum_jvp(n_classes: int, primals: Any, tangents: Any) -> Any:
    *inputs, fixed = primals
    result = _optimum(n_classes, *inputs, fixed)
    moved = [None if isinstance(tangent, SymbolicZero) else tangent for tangent in tangents[:3]]
    theta_dot, value_dot = optimum_tangent(
        result[0], inputs, moved, fixed.y, fixed.fit_intercept, fixed.standardize
    )
    none = jax.custom_derivatives.zero_from_primal(result[2], symbolic_zeros=True)
    return result, (theta_dot, value_dot, none, none)
