"""How far a point is from the optimum, estimated so as to err on the safe side."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jsoftmax._solver.line_search import Point
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.stand_ins import Seen

OBJECTIVE_FLOOR = 0.01  # below this objective, the gap is absolute


def relative(excess: Array, point: Point) -> Float[Array, ""]:
    """An excess over the optimum, as a gap."""
    return excess / jnp.maximum(point.value, OBJECTIVE_FLOOR)


def estimate_gap(
    problem: Problem, lam: Array, point: Point, gain: Array, slack: Array, effort: Array
) -> Float[Array, ""]:
    """The gap, given what one step gains and how far the preconditioner may overstate curvature.

    A fit that has needed much `effort`, in iterations, has many small gains still to come, so the
    gain is multiplied up with it. Two bounds hold whatever the preconditioner misses: the
    objective is λ-strongly convex in the coefficients, and it is not negative.
    """
    to_come = jnp.where(gain > 0, gain * slack * (6 + effort.astype(gain.dtype) / 4), 0)
    # An objective near zero is a sum of exponential tails, which a quadratic describes badly.
    to_come *= jnp.clip(OBJECTIVE_FLOOR / point.value, 1, 10)
    to_come = jnp.where(jnp.isinf(slack), jnp.inf, to_come)
    radius = jnp.sqrt(problem.mean_square[:-1].sum())
    coef, intercept = point.gradient[:, :-1], point.gradient[:, -1]
    slope = jnp.linalg.norm(coef) + radius * jnp.linalg.norm(intercept)
    # The bound leaves out the intercept's own share, which `gain` covers.
    convexity = lam * problem.objective.penalty.convexity
    convex = jnp.where(convexity > 0, slope**2 / (2 * convexity) + 2 * gain, jnp.inf)
    return relative(jnp.minimum(jnp.minimum(to_come, convex), point.value), point)


def rounding_gap(seen: Seen, point: Point) -> Float[Array, ""]:
    """The gap that rounding the logits opens. Features far from zero make it large."""
    design = seen.problem.objective.design
    sizes = seen.problem.mean_square + (jnp.pad(design.shift, (0, 1)) * design.scale) ** 2
    noise = jnp.finfo(sizes.dtype).eps ** 2 * (point.theta**2 * sizes).sum(axis=1)
    return relative((seen.problem.objective.total(seen.curvature) * noise).sum(), point)


def separated(seen: Seen, point: Point, tol: Array) -> Bool[Array, ""]:
    """Whether some class has been split from all the others, with next to no loss left."""
    objective = seen.problem.objective
    all_right = objective.total(jnp.where(abs(seen.error) < 0.5, 0, objective.weights)) == 0
    left = relative(objective.total(seen.curvature), point)
    return (all_right & (seen.problem.shares > 0) & (left <= 100 * tol)).any()
