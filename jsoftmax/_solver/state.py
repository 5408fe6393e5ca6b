"""A fit under way, for one λ or for several lanes of λ."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.curvature import Preconditioner
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.steps import proximal, smooth
from jsoftmax._solver.steps.line_search import Point

STALE, DESCENDING, UNPROVEN, FINISHED = -1, -2, -3, -4
MOST_STEPS = 64  # that the host may ask of one `advance` and still see every objective
# The plain bound over its forecast, with the intercepts polished on all rows. On a sample it is
# more, the more classes share that sample.
_OPTIMISM = 2
_OPTIMISM_PER_CLASS = 0.2


class Limits(NamedTuple):
    """When to stop."""

    tol: Float[Array, ""]
    max_iter: Int[Array, ""]

    @property
    def target(self) -> Array:
        """The gap to work towards: `tol`, or the smallest that this precision can vouch for."""
        return jnp.maximum(self.tol, jnp.finfo(self.tol.dtype).eps)


class State(NamedTuple):
    """One fit under way. With several λ, every field has a leading axis of lanes."""

    lam: Float[Array, ""]
    point: Point
    memory: Any  # of past steps, in the form that the method keeps
    status: Int[Array, ""]  # a `Status`, or a phase
    gap: Float[Array, ""]  # as last proven
    forecast: Float[Array, ""]  # of the gap that the plain proof would find
    optimism: Float[Array, ""]  # the factor by which that has been too low
    ahead: Float[Array, ""]  # the gap that the next step is likely to close
    stuck: Bool[Array, ""]  # the last step gained nothing
    values: Float[Array, " MOST_STEPS"]  # the objective after the latest iterations, as a ring
    n_iter: Int[Array, ""]
    age: Int[Array, ""]  # iterations since the memory was emptied
    first_gain: Float[Array, ""]  # of the first of those
    rebuilds: Int[Array, ""]  # of the preconditioner
    failures: Int[Array, ""]  # of the proof


def new_state(plan: Plan, problem: Problem, lam: Array, theta: Array) -> State:
    """A fit that begins at `theta`, in the solver's coordinates. The loop evaluates it."""

    optimism = 10 + _OPTIMISM_PER_CLASS * plan.n_classes if plan.watch else _OPTIMISM

    def one(lam: Array, theta: Array) -> State:
        shape = plan.n_classes, len(problem.leverage)
        error = None if plan.watch else jnp.zeros(shape, theta.dtype)
        zero, inf = jnp.int32(0), jnp.full_like(lam, jnp.inf)
        memory = jax.eval_shape(
            method(plan).empty_memory, Preconditioner.blank(plan, problem).matrix, theta
        )
        return State(
            lam=lam,
            point=Point(theta, inf, jnp.zeros_like(theta), error),
            memory=jax.tree.map(jnp.zeros_like, memory)._replace(gamma=jnp.ones_like(lam)),
            status=jnp.int32(DESCENDING),
            gap=inf,
            forecast=inf,
            optimism=jnp.full_like(lam, optimism),
            ahead=inf,
            stuck=jnp.bool_(False),
            values=jnp.zeros(MOST_STEPS, theta.dtype),
            n_iter=zero,
            age=zero,
            first_gain=inf,
            rebuilds=zero,
            failures=zero,
        )

    return each_lane(one, lam)(lam, theta)


def cold_theta(problem: Problem) -> Float[Array, "K d+1"]:
    """Zero coefficients, with the intercepts that are best for them."""
    prior = jnp.log(problem.shares + 1e-12)
    intercept = (prior - prior.mean()) * problem.objective.design.scale[-1]
    return jnp.pad(intercept[:, None], ((0, 0), (len(problem.mean_square) - 1, 0)))


def next_phase(status: Any) -> Any:
    """The phase to run next for these lanes, or `FINISHED`."""
    return (status - (status >= 0) * (status - FINISHED)).max()


def method(plan: Plan) -> ModuleType:
    """The module whose `empty_memory` and `step` suit the penalty."""
    return smooth if plan.penalty == "l2" else proximal


def each_lane(function: Callable[..., Any], lam: Array) -> Callable[..., Any]:
    """`function`, mapped over the lanes if `lam` has any."""
    return jax.vmap(function) if lam.ndim else function
