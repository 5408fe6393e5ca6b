"""The step for a smooth objective: L-BFGS in the changed variables `θ = θ₀ + P u`."""

from __future__ import annotations

from typing import Protocol

import jax.numpy as jnp
from jax import Array

from jsoftmax._objective import Objective
from jsoftmax._solver import lbfgs
from jsoftmax._solver.line_search import Point, search


class Change(Protocol):
    """`P`, with `P Pᵀ` close to the inverse Hessian."""

    def push(self, u: Array) -> Array: ...

    def pull(self, gradient: Array) -> Array: ...


def empty_memory(change: Change, gradient: Array) -> lbfgs.Memory:
    return lbfgs.empty_memory(change.pull(gradient))


def foreseen_gain(objective: Objective, lam: Array, change: Change, point: Point) -> Array:
    """What a step from `point` should gain."""
    return (change.pull(point.gradient) ** 2).sum() / 2


def step(
    objective: Objective,
    lam: Array,
    change: Change,
    memory: lbfgs.Memory,
    start: Point,
    wanted: Array,
) -> tuple[lbfgs.Memory, Point, Array, Array]:
    """Take one step. Returns the new memory and point, its gain, and a bound on the next gain."""

    def along(direction: Array) -> tuple[Array, Array, tuple[Point, Array]]:
        point, length, gain = search(objective, lam, start, change.push(direction), wanted)
        return length, change.pull(point.gradient), (point, gain)

    memory, (point, gain) = lbfgs.step(memory, along)
    return memory, point, gain, jnp.maximum(gain / 10, (memory.grad**2).sum() / 2)
