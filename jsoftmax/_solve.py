"""`solve`: the whole fit as one pure function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jsoftmax._defaults import MAX_ITER, TOL
from jsoftmax._design import Dense
from jsoftmax._pure import Params, as_matrix, keep_wide_labels, row_terms, stack, unstack
from jsoftmax._settings import penalty_kind
from jsoftmax._solver import loop, newton, state
from jsoftmax._solver.control import select
from jsoftmax._solver.implicit import optimum_tangent
from jsoftmax._solver.plan import make_plan, newton_plan
from jsoftmax._solver.preconditioner import Preconditioner
from jsoftmax._solver.problem import Terms, prepare
from jsoftmax._solver.shape import Shape
from jsoftmax._status import Status

_NEWTON_ALLOWANCE = 3200**2  # its memory is set aside whether it runs or not


class Solution(NamedTuple):
    """What `solve` returns. `status` holds a `Status` code, and `gap` a proven bound."""

    theta: Params
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]
    n_iter: Int[Array, ""]
    gap: Float[Array, ""]


class _Job(NamedTuple):
    """The static choices."""

    shape: Shape
    newton: bool  # Newton's method takes over what the main loop cannot prove
    unpenalised: bool  # a feature may be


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
    """Minimise `loss` to a gap of `tol`, in the precision of `X` (at least float32).

    The arguments are those of `fit`, but `y` holds labels in 0…n_classes−1, or probabilities.
    Works under `jit` and `vmap`. With `l1_ratio=0` it works under `grad` too, with respect to
    `X`, `lam`, `sample_weight`, `offset`, `penalty_factor` and probabilities in `y`. Bad values
    cannot raise under `jit`: they give NaN parameters and the status `INVALID`.
    """
    numbers = X, y, lam, fit_intercept, sample_weight, offset, penalty_factor, standardize, init
    run = partial(
        _solve, *numbers, tol, max_iter, n_classes=n_classes, l1_ratio=l1_ratio, group=group
    )
    known = not any(map(_is_traced, jax.tree.leaves((lam, penalty_factor))))
    unpenalised = not (
        known and np.all(lam) and np.all(1 if penalty_factor is None else penalty_factor)
    )
    # Most fits never need Newton's method. Where that can be seen, it is not compiled.
    if not unpenalised and not any(map(_is_traced, jax.tree.leaves(numbers))):
        solution = run(newton=False, unpenalised=False)
        if not _is_traced(solution.status) and int(solution.status) != Status.PRECISION:
            return solution
    return run(newton=True, unpenalised=unpenalised)


def _is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


@partial(jax.jit, static_argnames=("n_classes", "l1_ratio", "group", "newton", "unpenalised"))
def _solve(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    fit_intercept: bool,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    penalty_factor: ArrayLike | None,
    standardize: bool,
    init: Params | ArrayLike | None,
    tol: ArrayLike,
    max_iter: ArrayLike,
    *,
    n_classes: int,
    l1_ratio: float,
    group: bool,
    newton: bool,
    unpenalised: bool,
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

    job = _Job(shape, newton, unpenalised)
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
    plan = make_plan(job.shape)
    problem, coordinates = prepare(plan, Dense(X), terms)
    theta = state.cold_theta(problem) if init is None else coordinates.from_original(init)
    first, blank = state.new_state(plan, problem, lam, theta), Preconditioner.blank(plan, problem)
    end, _ = loop.advance(plan, problem, limits, first, blank, jnp.int32(2**31 - 1))
    theta = coordinates.to_original(end.point.theta)
    theta = jnp.where(end.status == int(Status.INVALID), jnp.nan, theta)
    found = theta, end.point.value, end.status, end.n_iter, end.gap
    last_plan = newton_plan(job.shape, job.shape.d + 1, job.unpenalised, _NEWTON_ALLOWANCE)
    if not (job.newton and last_plan):
        return found

    if plan.in_span:
        problem = prepare(make_plan(job.shape._replace(span=False)), Dense(X), terms)[0]
    wanted = end.status == int(Status.PRECISION)
    limits = limits._replace(max_iter=limits.max_iter - end.n_iter)
    last = newton.start(problem, lam, theta, wanted)
    last = newton.advance(last_plan, problem, limits, last, jnp.int32(2**31 - 1))
    theta = newton.original(problem, last.point.theta)
    finished = theta, last.point.value, last.status, end.n_iter + last.n_iter, last.gap
    return select(wanted & (last.status != int(Status.INVALID)), finished, found)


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
