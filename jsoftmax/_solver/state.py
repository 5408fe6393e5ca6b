"""A fit under way, for one λ or for several lanes of λ."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jsoftmax._objective.objective import Point
from jsoftmax._solver.problem import Problem

MOST_STEPS = 64  # that the host may ask of one `advance` and still see every objective
_NO_SHARE = 1e-12  # stands for that of a class without rows, whose logarithm must be finite


class Phase:
    """Of a fit that has no `Status` yet. Among lanes, the greatest comes first."""

    STALE, DESCENDING, UNPROVEN, FINISHED = -1, -2, -3, -4


class Limits(NamedTuple):
    """When to stop."""

    tol: Float[Array, ""]
    max_iter: Int[Array, ""]

    @property
    def target(self) -> Array:
        """The gap to work towards: `tol`, or the smallest that this precision can vouch for."""
        return jnp.maximum(self.tol, jnp.finfo(self.tol.dtype).eps)


class Outlook(NamedTuple):
    """Estimates that decide when to try the proof. They end no fit."""

    provable: Bool[Array, ""]  # by the plain bound: every feature has a penalty
    by_tree: Bool[Array, ""]  # the proof may be the one on a spanning tree
    forecast: Float[Array, ""]  # of the gap that the plain proof would find
    safety_factor: Float[Array, ""]  # by which that has been too low
    ahead: Float[Array, ""]  # the gap that the next step is likely to close
    stuck: Bool[Array, ""]  # the last step gained nothing
    failed_checks: Int[Array, ""]


class State(NamedTuple):
    """One fit under way. With several λ, every field has a leading axis of lanes."""

    lam: Float[Array, ""]
    point: Point
    memory: Any  # of past steps, in the form that the kind of step keeps
    status: Int[Array, ""]  # a `Status`, or a phase
    gap: Float[Array, ""]  # as last proven
    outlook: Outlook
    values: Float[Array, " MOST_STEPS"]  # the objective after the latest iterations, as a ring
    n_iter: Int[Array, ""]
    age: Int[Array, ""]  # iterations since the memory was emptied
    decreases: Float[Array, " 2"]  # of the objective, by the first and the last of those
    rebuilds: Int[Array, ""]  # of the preconditioner

    @property
    def phase(self) -> Array:
        """The one to run next for these lanes."""
        return jnp.where(self.status < 0, self.status, Phase.FINISHED).max()


def cold_theta(problem: Problem) -> Float[Array, "K d+1"]:
    """Zero coefficients, with the intercepts that are best for them."""
    prior = jnp.log(problem.shares + _NO_SHARE)
    intercept = (prior - prior.mean()) * problem.objective.design.scale[-1]
    return jnp.pad(intercept[:, None], ((0, 0), (len(problem.mean_square) - 1, 0)))


def each_lane(function: Callable[..., Any], lam: Array) -> Callable[..., Any]:
    """`function`, mapped over the lanes if `lam` has any."""
    return jax.vmap(function) if lam.ndim else function
