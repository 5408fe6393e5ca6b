"""A factor from Cholesky factors."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.kernels import matmul


class Factored(NamedTuple):
    """`P`, as directions in the space of classes and a triangular factor for each group of them."""

    directions: Float[Array, "F K"]
    factors: Float[Array, "groups m m"]

    def matvec(self, u: Float[Array, "F d+1"]) -> Float[Array, "K d+1"]:
        step = matmul(u.reshape(len(self.factors), 1, -1), self.factors).reshape(u.shape)
        return matmul((self.directions - self.directions.mean(axis=1, keepdims=True)).T, step)

    def rmatvec(self, gradient: Float[Array, "K d+1"]) -> Float[Array, "F d+1"]:
        u = matmul(self.directions, gradient)
        return matmul(self.factors, u.reshape(len(self.factors), -1, 1)).reshape(u.shape)


def is_resolved(lost: Array) -> Array:
    """Whether `whiten` lost no direction. float64 counts as enough: there is nothing better."""
    return (lost < 0.5) | (lost.dtype == jnp.float64)
