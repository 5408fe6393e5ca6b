"""The main loop and Newton's method, one after the other in one program."""

from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from jsoftmax._model.status import Status
from jsoftmax._objective.design import Dense
from jsoftmax._solver import loop
from jsoftmax._solver.certificate.slopes import objective_range
from jsoftmax._solver.control import when
from jsoftmax._solver.float64 import with_float64
from jsoftmax._solver.newton import loop as newton
from jsoftmax._solver.planning.newton_plan import SOLVE_NEWTON_PARAMETERS, NewtonPlan, newton_plan
from jsoftmax._solver.planning.plan import make_plan
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.prepare import prepare
from jsoftmax._solver.problem import Terms
from jsoftmax._solver.rebuilding import Built
from jsoftmax._solver.state import Limits, cold_theta
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR

_PATIENCE = 500  # iterations, before Newton's method takes over
_ENDLESS = 2**30
_UNPROVEN = int(Status.PRECISION)


class Stages(NamedTuple):
    """What one compiled program does."""

    main: bool  # without the main loop, it begins at `init`
    newton: Literal["none", "proof", "steps"]  # for what is then unproven
    unpenalised: tuple[int, int] = (0, 0)  # the fewest and the most features that may be
    support: int | None = None  # the most non-zeros of a class under an L1 penalty, if known


class Inputs(NamedTuple):
    X: Array
    lam: Array
    terms: Terms
    limits: Limits


class Found(NamedTuple):
    theta: Array  # of the caller's columns
    value: Array
    status: Array
    n_iter: Array
    gap: Array


def minimise(shape: Shape, stages: Stages, inputs: Inputs, init: Any) -> Found:
    inf = jnp.full_like(inputs.lam, jnp.inf)
    found = Found(init, inf, jnp.int32(_UNPROVEN), jnp.int32(0), inf)
    if stages.main:
        found = _by_main_loop(shape, inputs, init)
    if stages.newton == "none":
        return found
    # Few lanes need it, and each needs a Hessian's memory.
    return sequential_vmap(partial(_finish, shape, stages))(inputs, found)


def _by_main_loop(shape: Shape, inputs: Inputs, init: Array | None) -> Found:
    plan, (X, lam, terms, limits) = make_plan(shape), inputs
    problem = prepare(plan, Dense(X), terms)
    theta = cold_theta(problem) if init is None else problem.coordinates.from_original(init)
    first, blank = loop.start(plan, problem, lam, theta), Built.blank(plan, problem)
    whole = shape.n_classes * (shape.d + 1) <= SOLVE_NEWTON_PARAMETERS
    patience = limits._replace(max_iter=limits.max_iter.clip(max=_PATIENCE if whole else None))
    end, _ = loop.advance(plan, problem, patience, first, blank, jnp.int32(_ENDLESS))
    early = (end.status == int(Status.MAX_ITER)) & (end.n_iter < limits.max_iter)
    theta = problem.coordinates.to_original(end.point.theta)
    theta = jnp.where(end.status == int(Status.INVALID), jnp.nan, theta)
    status = jnp.where(early, _UNPROVEN, end.status)
    return Found(theta, end.point.value, status, end.n_iter, end.gap)


def _finish(shape: Shape, stages: Stages, inputs: Inputs, found: Found) -> Found:
    """What was `found`, after Newton's method if it is unproven."""
    allowance, free = SOLVE_NEWTON_PARAMETERS**2, (inputs.lam * inputs.terms.factors == 0).sum()
    few, many = (newton_plan(shape, n, stages.support, allowance) for n in stages.unpenalised)
    for plan in filter(None, dict.fromkeys([few, many] if many and many.tree else [many])):
        if stages.newton == "proof":
            run = partial(_by_newton, shape, plan._replace(steps=False), inputs.X.dtype)
        else:
            run = partial(with_float64, partial(_by_newton, shape, plan, jnp.float64))
        suits = free > 0 if plan.tree else free < plan.columns
        found = when((found.status == _UNPROVEN) & suits, partial(run, inputs, found), found)
    return found


def _by_newton(shape: Shape, plan: NewtonPlan, dtype: Any, inputs: Inputs, found: Found) -> Found:
    """Go on from what was `found`, in this precision. The results have that of `X`."""
    X, limits, widened = inputs.X, inputs.limits, dtype != inputs.X.dtype
    lam, terms, theta = jax.tree.map(
        lambda x: x.astype(dtype) if x.dtype == X.dtype else x,
        (inputs.lam, inputs.terms, found.theta),
    )
    terms = terms._replace(weights=terms.weights / terms.weights.sum())
    main = make_plan(shape._replace(span=False, working_type=not widened))
    problem = prepare(main, Dense(X), terms)
    # Half of the gap is kept for rounding the parameters.
    left = Limits(limits.target.astype(dtype) / (1 + widened), limits.max_iter - found.n_iter)
    turns = jnp.int32(_ENDLESS if plan.steps else newton.PROOF_TURNS)
    end = newton.advance(plan, problem, left, newton.start(problem, lam, theta), turns)
    best, value, gap = newton.original(problem, end.point.theta), end.point.value, end.gap
    if widened:
        bits = jnp.finfo(X.dtype)
        best = lax.reduce_precision(best, bits.nexp, bits.nmant)
        least = (value - gap * jnp.maximum(value, OBJECTIVE_FLOOR)).clip(0)
        value = objective_range(problem, lam, best)[1]
        gap = (1 + float(bits.eps)) * (value - least) / jnp.maximum(least, OBJECTIVE_FLOOR)
    proven = (gap <= limits.tol) & (limits.tol >= limits.target)
    ended = (end.status > int(Status.CONVERGED)) & (end.status != int(Status.INVALID))
    ended |= (end.status == int(Status.CONVERGED)) & proven
    status = jnp.where(ended, end.status, _UNPROVEN)
    best, value, gap = (part.astype(X.dtype) for part in (best, value, gap))
    return Found(best, value, status, found.n_iter + end.n_iter, gap)
