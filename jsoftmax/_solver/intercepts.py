"""Moves of the intercepts alone, which make a proof tighter and need no pass over `X`."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jsoftmax._objective.design import matmul
from jsoftmax._solver.preconditioners.subsample import Seen
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.steps.line_search import Point

_TURNS = 24
_LONGEST = 0.1  # up to here a Newton step surely gains
_NO_CHANCE = 1e-30


def polished(problem: Problem, point: Point, seen: Seen) -> Float[Array, "K d+1"]:
    """After a Newton step by conjugate gradients, with the Hessian of the rows that are `seen`."""
    objective, on = seen.problem.objective, problem.objective.design.scale[-1] > 0
    roots = objective.proba(seen.error) * jnp.sqrt(objective.weights)
    same, present = jnp.eye(len(roots), dtype=bool), ~problem.absent
    edges = objective.design.layout.total(matmul(roots, roots.T))
    edges = jnp.where(present & present[:, None] & ~same, edges, 0)
    degrees = edges.sum(axis=1)
    scale = jnp.where((degrees > 0) & (jnp.arange(len(edges)) != degrees.argmax()), 1 / degrees, 0)

    def turn(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        step, residual, direction = carry
        product, square = degrees * direction - matmul(edges, direction), residual**2 @ scale
        length = jnp.nan_to_num(square / (direction * product).sum(), posinf=0)
        residual -= length * product
        again = jnp.nan_to_num(residual**2 @ scale / square, posinf=0)
        return step + length * direction, residual, scale * residual + again * direction

    slope = point.gradient[:, -1]
    step = lax.fori_loop(0, min(len(slope) - 1, _TURNS), turn, (0 * slope, -slope, -scale * slope))[
        0
    ]
    step = jnp.where(on & (abs(step).max() < _LONGEST), step, 0)
    return without_absent(problem, point).at[:, -1].add(step)


def without_absent(problem: Problem, point: Point) -> Float[Array, "K d+1"]:
    """With next to no chance for a class that has no rows. Its slope is the chance that it has."""
    fall = jnp.log(jnp.fmax(point.gradient[:, -1], _NO_CHANCE) / _NO_CHANCE)
    return point.theta.at[:, -1].add(jnp.where(problem.absent, -fall, 0))
