"""The compiled pieces that the host calls. Each is compiled once for a plan and a precision."""

from __future__ import annotations

from functools import partial

import jax.numpy as jnp
from jax import Array

from jsoftmax._design import Matrix
from jsoftmax._host.compiler import compiled
from jsoftmax._solver import loop
from jsoftmax._solver import problem as problems
from jsoftmax._solver.line_search import Point
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.preconditioner import Preconditioner
from jsoftmax._solver.problem import Coordinates, Problem, Terms
from jsoftmax._solver.state import State, cold_theta, each_lane, new_state

advance = compiled(loop.advance, static_argnames="plan", donate_argnames=("state", "pre"))


def prepare(plan: Plan, X: Matrix, terms: Terms) -> tuple[Problem, Coordinates, Preconditioner]:
    """The problem, its coordinates and a blank preconditioner."""
    problem, coordinates, blank = _prepare(plan, X, terms)
    return problem if plan.in_span else problem.with_design(X=X), coordinates, blank


@partial(compiled, static_argnames="plan")
def _prepare(plan: Plan, X: Matrix, terms: Terms) -> tuple[Problem, Coordinates, Preconditioner]:
    problem, coordinates = problems.prepare(plan, X, terms)
    blank = Preconditioner.blank(plan, problem)
    # A compiled function returns copies, so `X` is left out here and put back by the caller.
    return problem if plan.in_span else problem.with_design(X=None), coordinates, blank


@partial(compiled, static_argnames="plan")
def start(plan: Plan, problem: Problem, coordinates: Coordinates, lam: Array, init: Array) -> State:
    """Begin at `init`, which is in float64 and the original units. NaN stands for a cold start."""
    theta = each_lane(coordinates.from_original, lam)(init).astype(lam.dtype)
    theta = jnp.where(jnp.isfinite(theta).all(), theta, cold_theta(plan, problem))
    return new_state(plan, problem, lam, theta)


@compiled
def finish(problem: Problem, coordinates: Coordinates, state: State) -> tuple[Array, Array]:
    """The parameters in the original units, and their objective, both worked out in float64."""

    def one(theta: Array, logits: Array, lam: Array) -> tuple[Array, Array]:
        theta, logits = theta.astype(jnp.float64), logits.astype(jnp.float64)
        return coordinates.to_original(theta), problem.objective.value(theta, logits, lam)[0]

    return each_lane(one, state.lam)(state.point.theta, state.point.logits, state.lam)


@compiled
def pulls(problem: Problem, coordinates: Coordinates, theta: Array) -> Array:
    """The size of the loss's gradient along each feature, over the weight of its penalty."""
    theta = coordinates.from_original(theta).astype(problem.variance.dtype)
    gradient = Point.at(problem.objective, theta, jnp.zeros((), theta.dtype)).gradient
    penalty = problem.objective.penalty
    return jnp.where(penalty.l1 > 0, penalty.sizes(gradient).max(axis=0) / penalty.l1, 0)[:-1]
