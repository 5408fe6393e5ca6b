"""The Hessian's diagonal: for wide sparse data, and for penalties that rule out a rotation."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective import sum_classes
from jsoftmax._solver.problem import Problem


class Diagonal(NamedTuple):
    """A diagonal `P`."""

    scales: Float[Array, "K d+1"]

    @classmethod
    def at(cls, problem: Problem, error: Array, lam: Array) -> Diagonal:
        objective = problem.objective
        diagonal = objective.design.square_sums(objective.curvature(error)) + problem.ridge(lam)
        return cls(jnp.where(diagonal > 0, diagonal**-0.5, 0))

    def push(self, u: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """`P u`."""
        step = self.pull(u)
        return step - sum_classes(step) / len(step)

    def pull(self, gradient: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """`Pᵀ g`, for a gradient that sums to zero over the classes."""
        return self.scales * gradient
