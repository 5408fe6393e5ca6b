"""The step for a smooth objective: L-BFGS in the changed variables `θ = θ₀ + P u`."""

from __future__ import annotations

from typing import Protocol

import jax.numpy as jnp
from jax import Array

from jsoftmax._objective.penalties import Penalty
from jsoftmax._solver.steps import lbfgs
from jsoftmax._solver.steps.line_search import Evaluate, Point, search


class Change(Protocol):
    """`P`, with `P Pᵀ` close to the inverse Hessian."""

    def push(self, u: Array) -> Array: ...

    def pull(self, gradient: Array) -> Array: ...


def empty_memory(change: Change, gradient: Array) -> lbfgs.Memory:
    return lbfgs.empty_memory(change.pull(gradient))


def step(
    at: Evaluate,
    penalty: Penalty,
    lam: Array,
    change: Change,
    memory: lbfgs.Memory,
    start: Point,
    moving: Array,
) -> tuple[lbfgs.Memory, Point, Array, Array]:
    """Take one step. Returns the new memory and point, its gain, and a guess at the next gain."""
    # Where the preconditioner is far out, a steep wall may stand just beyond any trial.
    bold = memory.gamma > 0.05

    def along(direction: Array) -> tuple[Array, Array, tuple[Point, Array]]:
        point, length, gain = search(at, start, change.push(direction), moving, bold)
        return length, change.pull(point.gradient), (point, gain)

    memory, (point, gain) = lbfgs.step(memory, along)
    return (
        memory,
        point,
        gain,
        jnp.maximum(jnp.where(moving, gain / 10, 0), (memory.grad**2).sum() / 2),
    )
