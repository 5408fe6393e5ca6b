"""The compiled pieces that the host calls. Each is compiled once for a plan and a precision."""

from __future__ import annotations

from functools import partial

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jsoftmax._host.compiler import compiled
from jsoftmax._solver import loop
from jsoftmax._solver import problem as problems
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.preconditioner import Preconditioner
from jsoftmax._solver.problem import Coordinates, Problem

refresh = compiled(loop.refresh, static_argnames="plan", donate_argnames=("state", "old"))
descend = compiled(loop.descend, static_argnames="plan", donate_argnames="state")
confirm = compiled(loop.confirm, donate_argnames="state")


def prepare(
    plan: Plan, X: Array, y: ArrayLike, weights: ArrayLike, fit_intercept: bool, standardize: bool
) -> tuple[Problem, Coordinates, Preconditioner]:
    """The problem, its coordinates and a blank preconditioner."""
    problem, coordinates, blank = _prepare(plan, X, y, weights, fit_intercept, standardize)
    return problem if plan.in_span else _with_rows(problem, X), coordinates, blank


@partial(compiled, static_argnames="plan")
def _prepare(plan: Plan, *args: Array) -> tuple[Problem, Coordinates, Preconditioner]:
    problem, coordinates = problems.prepare(*args, in_span=plan.in_span)
    blank = Preconditioner.blank(plan, problem)
    # A compiled function returns copies, so `X` is left out here and put back by the caller.
    return problem if plan.in_span else _with_rows(problem, args[0][:0]), coordinates, blank


def _with_rows(problem: Problem, X: Array) -> Problem:
    design = problem.objective.design._replace(X=X)
    return problem._replace(objective=problem.objective._replace(design=design))


@partial(compiled, static_argnames="plan")
def start(
    plan: Plan, problem: Problem, coordinates: Coordinates, lam: Array, init: Array
) -> loop.State:
    """Begin at `init`, which is in float64 and the original units. NaN stands for a cold start."""
    theta = loop.each_lane(coordinates.from_original, lam)(init).astype(lam.dtype)
    theta = jnp.where(jnp.isfinite(theta).all(), theta, loop.cold_theta(plan, problem))
    return loop.start(plan, problem, lam, theta)


@compiled
def finish(problem: Problem, coordinates: Coordinates, state: loop.State) -> tuple[Array, Array]:
    """The parameters in the original units, and their objective, both worked out in float64."""

    def one(theta: Array, logits: Array, lam: Array) -> tuple[Array, Array]:
        theta, logits = theta.astype(jnp.float64), logits.astype(jnp.float64)
        return coordinates.to_original(theta), problem.objective.value(theta, logits, lam)[0]

    return loop.each_lane(one, state.lam)(state.point.theta, state.point.logits, state.lam)
