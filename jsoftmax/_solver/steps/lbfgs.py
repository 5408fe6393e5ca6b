"""One step of jaxopt's L-BFGS with our own line search. The only file that imports jaxopt."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jsoftmax._solver.steps.quiet_import import import_quietly

Memory = Any  # jaxopt's LbfgsState
Found = TypeVar("Found")

_HISTORY = 6


@functools.cache
def load() -> Any:
    """jaxopt, whose import takes a quarter of a second and warns that it is not maintained."""
    return import_quietly("jaxopt")


def _solver(function: Callable[[Array], Any]) -> Any:
    return load().LBFGS(
        function,
        value_and_grad=True,
        has_aux=True,
        stepsize=1.0,
        history_size=_HISTORY,
        implicit_diff=False,
        jit=False,
    )


def empty_memory(gradient: Array) -> Memory:
    """The memory of a solver that has seen only this gradient."""
    zero = jnp.zeros((), gradient.dtype)
    memory = _solver(lambda _: ((zero, None), gradient)).init_state(jnp.zeros_like(gradient))
    # A weakly typed leaf would turn strong after one step, and compile everything again.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), memory)


def step(
    memory: Memory, search: Callable[[Array], tuple[Array, Array, Found]]
) -> tuple[Memory, Found]:
    """Take one step. `search(direction)` returns a step length, the gradient there, and a result.

    jaxopt's line searches copy the data for each lane under `vmap`, so jaxopt takes a unit step
    from the origin and `search` runs as its objective. A curvature pair means the same at any
    length, so the change of gradient is scaled to that unit step.
    """

    def at_unit_step(direction: Array) -> tuple[tuple[Array, tuple[Array, Found]], Array]:
        length, gradient, found = search(direction)
        change = jnp.where(length > 0, (gradient - memory.grad) / length, 0)
        return (memory.value, (gradient, found)), memory.grad + change

    _, new = _solver(at_unit_step).update(jnp.zeros_like(memory.grad), memory)
    gradient, found = new.aux
    return new._replace(grad=gradient, aux=None), found
