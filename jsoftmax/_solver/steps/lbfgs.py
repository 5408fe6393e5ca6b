"""The step for a smooth objective: preconditioned L-BFGS (Liu and Nocedal 1989), by jaxopt.

This is the only file that imports jaxopt.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsoftmax._objective.objective import Point
from jsoftmax._solver.preconditioners.base import Factor
from jsoftmax._solver.steps.line_search import Oracle, wolfe_search
from jsoftmax._solver.steps.quiet_import import import_quietly

Memory = Any  # jaxopt's LbfgsState

_HISTORY = 6  # pairs; the preconditioner is rebuilt before more would pay
_LEAST_GAMMA = 0.05  # below, the preconditioner is far out, and a wall may stand beyond any trial
_FASTEST_FALL = 10  # of the decrease from one step to the next, as far as a guess assumes


@functools.cache
def load() -> Any:
    """jaxopt, whose import takes a quarter of a second and warns that it is not maintained."""
    return import_quietly("jaxopt")


def _solver(function: Callable[[Array], Any]) -> Any:
    options = {"stepsize": 1.0, "history_size": _HISTORY, "implicit_diff": False, "jit": False}
    return load().LBFGS(function, value_and_grad=True, has_aux=True, **options)


def init(matrix: Factor, gradient: Array) -> Memory:
    gradient = matrix.rmatvec(gradient)
    zero = jnp.zeros((), gradient.dtype)
    memory = _solver(lambda _: ((zero, None), gradient)).init_state(jnp.zeros_like(gradient))
    # A weakly typed leaf would turn strong after one step, and compile everything again.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), memory)


def step(
    at: Oracle, matrix: Factor, memory: Memory, start: Point, moving: Array
) -> tuple[Memory, Point, Array, Array]:
    """jaxopt's line searches copy the data for each lane under `vmap`, so jaxopt takes a unit step
    from the origin and our search runs as its objective. A curvature pair means the same at any
    length, so the change of gradient is scaled to that unit step."""

    def at_unit_step(u: Array) -> tuple[tuple[Array, Any], Array]:
        extrapolate = memory.gamma > _LEAST_GAMMA
        point, length, decrease = wolfe_search(at, start, matrix.matvec(u), moving, extrapolate)
        gradient = matrix.rmatvec(point.gradient)
        change = jnp.where(length > 0, (gradient - memory.grad) / length, 0)
        return (memory.value, (gradient, point, decrease)), memory.grad + change

    _, new = _solver(at_unit_step).update(jnp.zeros_like(memory.grad), memory)
    gradient, point, decrease = new.aux
    guess = jnp.maximum(jnp.where(moving, decrease / _FASTEST_FALL, 0), (gradient**2).sum() / 2)
    return new._replace(grad=gradient, aux=None), point, decrease, guess
