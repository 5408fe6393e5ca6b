"""The design matrix: the only code that touches `X`.

Everything else sees the features `[X − shift, 1] · scale`, which are never formed. Parameters are
one (K, d + 1) matrix whose last column is the intercept, and logits are (K, n): a row per class.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` at full precision: a GPU's default, TF32, keeps only ten bits."""
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


class Design(NamedTuple):
    """A dense matrix with an implicit shift, scale and column of ones.

    A zero in `scale` switches a column off. That is how a fit goes without an intercept.
    """

    X: Float[Array, "n d"]
    shift: Float[Array, " d"]
    scale: Float[Array, " d+1"]

    @classmethod
    def plain(cls, X: Float[Array, "n d"]) -> Design:
        """The features `[X, 1]`."""
        return cls(X, jnp.zeros(X.shape[1], X.dtype), jnp.ones(X.shape[1] + 1, X.dtype))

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
        return matmul(theta[:, :-1], self.X.T) + theta[:, -1:]

    def pull_back(self, residual: Float[Array, "K n"]) -> Float[Array, "K d+1"]:
        """`residual @ features`: the transpose of `logits`."""
        total = residual.sum(axis=1, keepdims=True)
        centred = matmul(residual, self.X) - total * self.shift
        return jnp.concatenate([centred, total], axis=1) * self.scale

    def rows(self, index: Int[Array, " m"]) -> Float[Array, "m d+1"]:
        """A few rows of the features, written out."""
        centred = self.X.at[index].get(mode="clip") - self.shift
        return jnp.pad(centred, ((0, 0), (0, 1)), constant_values=1) * self.scale


def square_norms(X: Float[Array, "n d"], shift: Array, scale: Array) -> Float[Array, " n"]:
    """The squared length of each row of `(X − shift) · scale`."""
    # Multiplied out, because XLA writes to memory an `X − shift` that two sums have in common.
    return ((X * scale - shift * scale) ** 2).sum(axis=1)


def column_moments(
    X: Float[Array, "n d"], weights: Float[Array, " n"]
) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
    """Each column's mean and variance under weights that sum to one.

    A column that is constant on the weighted rows has exactly that mean, and a variance of zero.
    """
    pivot = X[jnp.argmax(weights)]
    constant = abs((X - pivot) * weights[:, None]).sum(axis=0) == 0
    mean = matmul(weights, X)
    return jnp.where(constant, pivot, mean), jnp.where(constant, 0, _variance(X, mean, weights))


@jax.custom_jvp
def _variance(X: Array, mean: Array, weights: Array) -> Array:
    # With the root inside the square XLA is ten times faster, but has no derivative at weight 0.
    return (((X - mean) * jnp.sqrt(weights)[:, None]) ** 2).sum(axis=0)


@_variance.defjvp
def _variance_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    return jax.jvp(lambda X, mean, w: matmul(w, (X - mean) ** 2), primals, tangents)
