"""`solve`: the whole fit as one pure function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jsoftmax._model.status import Status
from jsoftmax._objective.design import Dense
from jsoftmax._objective.functions import (
    Params,
    as_matrix,
    keep_wide_labels,
    row_terms,
    stack,
    unstack,
)
from jsoftmax._solver import loop, state
from jsoftmax._solver.certificate.slopes import objective_range
from jsoftmax._solver.control import when
from jsoftmax._solver.float64 import with_float64
from jsoftmax._solver.implicit import optimum_tangent
from jsoftmax._solver.newton import loop as newton
from jsoftmax._solver.planning.plan import NewtonPlan, make_plan, newton_plan
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.preconditioners.curvature import Preconditioner
from jsoftmax._solver.problem import Terms, prepare
from jsoftmax._validation.defaults import MAX_ITER, OBJECTIVE_FLOOR, TOL
from jsoftmax._validation.settings import penalty_kind

_Newton = Literal["none", "proof", "steps"]
_NEWTON_PARAMETERS = 3200  # under `jit`, their memory is set aside whether it is used or not
_PATIENCE = 500  # iterations, before Newton's method takes over


class Solution(NamedTuple):
    """What `solve` returns. `status` holds a `Status` code, and `gap` a proven bound."""

    theta: Params
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]
    n_iter: Int[Array, ""]
    gap: Float[Array, ""]


class _Stages(NamedTuple):
    """What one compiled program does."""

    main: bool = True  # without the main loop, it begins at `init`
    newton: _Newton = "steps"  # for what is then unproven
    unpenalised: tuple[int, int] = (0, 0)  # the fewest and the most features that may be
    support: int | None = None  # the most non-zeros of a class under an L1 penalty, if known


class _Job(NamedTuple):
    shape: Shape
    stages: _Stages


@keep_wide_labels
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
    standardize: bool = False,
    init: Params | ArrayLike | None = None,
    tol: ArrayLike = TOL,
    max_iter: ArrayLike = MAX_ITER,
) -> Solution:
    """Minimise `loss` to a gap of `tol`, for parameters in the precision of `X` (at least float32).

    The arguments are those of `fit`, but `y` holds labels in 0…n_classes−1, or probabilities.
    Works under `jit` and `vmap`. With `l1_ratio=0` it works under `grad` too, with respect to
    `X`, `lam`, `sample_weight`, `offset`, `penalty_factor` and probabilities in `y`. Bad values
    cannot raise under `jit`: they give NaN parameters and the status `INVALID`.
    """
    data = X, y, lam, fit_intercept, sample_weight, offset, penalty_factor, standardize, tol
    run = partial(_solve, *data, n_classes=n_classes, l1_ratio=l1_ratio, group=group)
    unpenalised = _count_unpenalised(X, lam, penalty_factor)
    if any(map(_is_traced, jax.tree.leaves((data, init, max_iter)))):
        return run(init, max_iter, _Stages(unpenalised=unpenalised))

    # Most fits need no more than the main loop. Where that can be seen, no more is compiled.
    solution = run(init, max_iter, _Stages(newton="none"))
    if _is_traced(solution.status):  # by a `jit` that has all the arguments as constants
        return run(init, max_iter, _Stages(unpenalised=unpenalised))
    order: tuple[_Newton, ...] = ("steps",) if unpenalised[1] else ("proof", "steps")
    for stage in order:
        if int(solution.status) != Status.PRECISION:
            break
        support = int(np.count_nonzero(solution.theta.coef, axis=1).max()) if l1_ratio else None
        stages = _Stages(False, stage, unpenalised, support and 8 * -(-support // 8))
        more = run(solution.theta, np.asarray(max_iter, np.int32) - solution.n_iter, stages)
        if not np.isfinite(more.gap):  # there are too many classes for it
            break
        solution = more._replace(n_iter=solution.n_iter + more.n_iter)
    return solution


def _count_unpenalised(X: Any, lam: Any, factors: Any) -> tuple[int, int]:
    """The fewest and the most features that may have no penalty."""
    d = np.shape(X)[-1] if np.ndim(X) else 0
    if not any(map(_is_traced, jax.tree.leaves(lam))) and not np.all(lam):
        return d, d
    if any(map(_is_traced, jax.tree.leaves(factors))):
        return 0, d
    zeros = 0 if factors is None else int(np.size(factors) - np.count_nonzero(factors))
    return zeros, d if _is_traced(lam) else zeros


def _is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


@partial(jax.jit, static_argnames=("n_classes", "l1_ratio", "group", "stages"))
def _solve(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    fit_intercept: bool,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    penalty_factor: ArrayLike | None,
    standardize: bool,
    tol: ArrayLike,
    init: Params | ArrayLike | None,
    max_iter: ArrayLike,
    stages: _Stages,
    *,
    n_classes: int,
    l1_ratio: float,
    group: bool,
) -> Solution:
    X = as_matrix(X)
    if n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}")
    if jnp.ndim(lam):
        raise ValueError(f"lam must be one number, not of shape {jnp.shape(lam)}; vmap over it")
    start = None if init is None else stack(init, X.shape[1]).astype(X.dtype)
    if start is not None and len(start) != n_classes:
        raise ValueError(f"init has {len(start)} classes, but n_classes is {n_classes}")
    n, d = X.shape
    factors = jnp.asarray(jnp.ones(d) if penalty_factor is None else penalty_factor, X.dtype)
    if factors.shape != (d,):
        raise ValueError(f"penalty_factor must have shape {(d,)}, not {factors.shape}")
    shape = Shape(n, d, n_classes, None, penalty_kind(l1_ratio, group), penalty_factor is None)
    shape = shape._replace(processor="cpu" if jax.default_backend() == "cpu" else "gpu")
    flags = jnp.asarray(fit_intercept), jnp.asarray(standardize), jnp.asarray(l1_ratio, X.dtype)
    terms = Terms(*row_terms(X, y, sample_weight, offset, n_classes), *flags, factors)
    lam = jnp.asarray(lam, X.dtype)
    lam = jnp.where((lam < 0) | (factors < 0).any(), jnp.nan, lam)
    limits = state.Limits(jnp.asarray(tol, X.dtype), jnp.asarray(max_iter, jnp.int32))

    job = _Job(shape, stages)
    theta, value, status, n_iter, gap = _optimum(job, X, lam, terms, start, limits)
    return Solution(unstack(theta), value, status == int(Status.CONVERGED), status, n_iter, gap)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _optimum(
    job: _Job, X: Array, lam: Array, terms: Terms, init: Array | None, limits: state.Limits
) -> Any:
    return _in_turn_on_a_cpu(partial(_minimise, job))(X, lam, terms, init, limits)


def _in_turn_on_a_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap`, let a CPU solve lanes with an `X` of their own one after another.

    Such lanes have no product to share, and alone each stays in the cache and waits for no other.
    """
    in_turn, chosen = sequential_vmap(function), custom_vmap(function)

    @chosen.def_vmap
    def _(size: int, batched: Any, *args: Any) -> Any:
        axes = tuple(jax.tree.map(lambda mapped: 0 if mapped else None, batched))
        apart = batched[0] and jax.default_backend() == "cpu"
        result = jax.vmap(in_turn if apart else function, axes)(*args)
        return result, jax.tree.map(lambda _: True, result)

    return chosen


def _minimise(
    job: _Job, X: Array, lam: Array, terms: Terms, init: Array | None, limits: state.Limits
) -> tuple[Array, ...]:
    """The parameters, objective, status, iterations and gap."""
    inf = jnp.full_like(lam, jnp.inf)
    found: Any = init, inf, jnp.int32(Status.PRECISION), jnp.int32(0), inf
    if job.stages.main:
        plan = make_plan(job.shape)
        problem, coordinates = prepare(plan, Dense(X), terms)
        theta = state.cold_theta(problem) if init is None else coordinates.from_original(init)
        first, blank = (
            state.new_state(plan, problem, lam, theta),
            Preconditioner.blank(plan, problem),
        )
        whole = job.shape.n_classes * (job.shape.d + 1) <= _NEWTON_PARAMETERS
        patience = limits._replace(max_iter=limits.max_iter.clip(max=_PATIENCE if whole else None))
        end, _ = loop.advance(plan, problem, patience, first, blank, jnp.int32(2**31 - 1))
        early = (end.status == int(Status.MAX_ITER)) & (end.n_iter < limits.max_iter)
        end = end._replace(status=jnp.where(early, int(Status.PRECISION), end.status))
        theta = coordinates.to_original(end.point.theta)
        theta = jnp.where(end.status == int(Status.INVALID), jnp.nan, theta)
        found = theta, end.point.value, end.status, end.n_iter, end.gap
    if job.stages.newton == "none":
        return found
    # Few lanes need it, and each needs a Hessian's memory.
    return sequential_vmap(partial(_finish, job))(X, lam, terms, limits, found)


def _finish(job: _Job, X: Array, lam: Array, terms: Terms, limits: state.Limits, found: Any) -> Any:
    """What `_minimise` has `found`, after Newton's method if it is unproven."""
    shape, stages = job
    few, many = (
        newton_plan(shape, count, stages.support, _NEWTON_PARAMETERS**2)
        for count in stages.unpenalised
    )
    for plan in dict.fromkeys([few, many] if many and many.tree else [many]):
        if not plan:
            continue
        if stages.newton == "proof":
            run = partial(_by_newton, shape, plan._replace(steps=False), X.dtype)
        else:
            run = partial(with_float64, partial(_by_newton, shape, plan, jnp.float64))
        free = (lam * terms.factors == 0).sum()
        wanted = (found[2] == int(Status.PRECISION)) & (
            free > 0 if plan.tree else free < plan.columns
        )
        found = when(wanted, partial(run, X, lam, terms, limits, found), found)
    return found


def _by_newton(
    shape: Shape,
    plan: NewtonPlan,
    dtype: Any,
    X: Array,
    lam: Array,
    terms: Terms,
    limits: state.Limits,
    found: Any,
) -> Any:
    """Go on from what was `found`, in this precision. The results have that of `X`."""
    target, widened = limits.target, dtype != X.dtype
    lam, terms, (theta, _, _, n_iter, _) = jax.tree.map(
        lambda x: x.astype(dtype) if x.dtype == X.dtype else x, (lam, terms, found)
    )
    terms = terms._replace(weights=terms.weights / terms.weights.sum())
    main = make_plan(shape._replace(span=False, working_type=not widened))
    problem = prepare(main, Dense(X), terms)[0]
    left = state.Limits(target.astype(dtype) / (1 + widened), limits.max_iter - n_iter)
    turns = jnp.int32(2**30 if plan.steps else 2)
    end = newton.advance(plan, problem, left, newton.start(problem, lam, theta), turns)
    ended = (end.status >= 0) & (end.status != int(Status.INVALID))
    status = jnp.where(ended, end.status, int(Status.PRECISION))
    best, value, gap = newton.original(problem, end.point.theta), end.point.value, end.gap
    if widened:  # the proof must hold for the parameters as they are returned
        bits = jnp.finfo(X.dtype)
        best = lax.reduce_precision(best, bits.nexp, bits.nmant)
        least = (value - gap * jnp.maximum(value, OBJECTIVE_FLOOR)).clip(0)
        value = objective_range(problem, lam, best)[1]
        gap = (1 + float(bits.eps)) * (value - least) / jnp.maximum(least, OBJECTIVE_FLOOR)
    short = (status == int(Status.CONVERGED)) & ~((gap <= limits.tol) & (limits.tol >= target))
    status = jnp.where(short, int(Status.PRECISION), status)
    best, value, gap = (part.astype(X.dtype) for part in (best, value, gap))
    return best, value, status, n_iter + end.n_iter, gap


@partial(_optimum.defjvp, symbolic_zeros=True)
def _optimum_jvp(job: _Job, primals: Any, tangents: Any) -> Any:
    if job.shape.penalty != "l2":
        raise ValueError("solve has a derivative only with l1_ratio=0")
    result = _optimum(job, *primals)
    inputs, moved = (
        {"X": X, "lam": lam, **terms._asdict()} for X, lam, terms, *_ in (primals, tangents)
    )
    moved = {name: t for name, t in moved.items() if not isinstance(t, SymbolicZero | None)}
    inputs = {name: inputs[name] for name in ("X", "lam", *moved)}
    dots = [zero_from_primal(part, symbolic_zeros=True) for part in result]
    if moved:
        dots[:2] = optimum_tangent(job.shape, result[0], inputs, moved, primals[2])
    return result, tuple(dots)
