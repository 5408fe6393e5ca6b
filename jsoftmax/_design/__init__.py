"""The design matrix: the only part of the solver that touches `X`.

Everything else sees the features `[X − shift, 1] · scale`, which are never formed. Parameters are
one (K, d + 1) matrix whose last column is the intercept, and logits are (K, n): a row per class.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jsoftmax._design.dense import Dense, matmul
from jsoftmax._design.sparse import Sparse

__all__ = ["Dense", "Design", "Matrix", "Sparse", "matmul"]

Matrix = Dense | Sparse


class Design(NamedTuple):
    """A matrix with an implicit shift, scale and column of ones.

    A zero in `scale` switches a column off. That is how a fit goes without an intercept.
    """

    X: Matrix
    shift: Float[Array, " d"]
    scale: Float[Array, " d+1"]

    @classmethod
    def plain(cls, X: Float[Array, "n d"]) -> Design:
        """The features `[X, 1]`."""
        return cls(Dense(X), jnp.zeros(X.shape[1], X.dtype), jnp.ones(X.shape[1] + 1, X.dtype))

    def to_original(self, theta: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """The parameters that give the same logits on `[X, 1]`."""
        theta = theta * self.scale
        return theta.at[:, -1].add(-matmul(theta[:, :-1], self.shift))

    def from_original(self, theta: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """The inverse of `to_original`; columns that are switched off get zeros."""
        theta = theta.at[:, -1].add(matmul(theta[:, :-1], self.shift))
        return jnp.where(self.scale > 0, theta / self.scale, 0)

    def logits(self, theta: Float[Array, "K d+1"]) -> Float[Array, "K n"]:
        """`theta @ features.T`."""
        theta = self.to_original(theta)
        return self.X.times(theta[:, :-1]) + theta[:, -1:]

    def pull_back(self, residual: Float[Array, "K n"]) -> Float[Array, "K d+1"]:
        """`residual @ features`: the transpose of `logits`."""
        total = residual.sum(axis=1, keepdims=True)
        centred = self.X.sums(residual) - total * self.shift
        return jnp.concatenate([centred, total], axis=1) * self.scale

    def rows(self, index: Int[Array, " m"]) -> Float[Array, "m d+1"]:
        """A few rows of the features, in ascending order, written out."""
        centred = self.X.take(index) - self.shift
        return jnp.pad(centred, ((0, 0), (0, 1)), constant_values=1) * self.scale

    def square_sums(self, weights: Float[Array, "K n"]) -> Float[Array, "K d+1"]:
        """`weights @ features²`."""
        total = weights.sum(axis=1, keepdims=True)
        return jnp.hstack([self.X.square_sums(weights, self.shift), total]) * self.scale**2
