"""The design matrix: the only code that touches `X`.

Everything else sees the features `[X − shift, 1] · scale`, which are never formed. Parameters are
one (K, d + 1) matrix whose last column is the intercept, and logits are (K, n): a row per class.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

Total = TypeVar("Total")

_BLOCK_ELEMENTS = 2**16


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


def square_norms(
    X: Float[Array, "n d"], centre: Float[Array, " d"], scales: Float[Array, "m d"]
) -> Float[Array, "m n"]:
    """The squared length of each row of `(X − centre) · scale`, for each of the scales."""

    def write(norms: Array, block: Array, start: Array, _: Array) -> Array:
        values = matmul(scales**2, ((block - centre) ** 2).T)
        return lax.dynamic_update_slice_in_dim(norms, values, start, axis=1)

    return _fold_blocks(X, write, jnp.zeros((len(scales), len(X)), centre.dtype))


def column_moments(
    X: Float[Array, "n d"], weights: Float[Array, " n"]
) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
    """Each column's mean and variance under weights that sum to one.

    A column that is constant on the weighted rows has exactly that mean, and a variance of zero.
    """
    mean, pivot = matmul(weights, X), X[jnp.argmax(weights)]

    def add(
        sums: tuple[Array, Array], block: Array, start: Array, new: Array
    ) -> tuple[Array, Array]:
        w = jnp.where(new, lax.dynamic_slice_in_dim(weights, start, len(block)), 0)[None]
        return sums[0] + matmul(w, (block - mean) ** 2), sums[1] + matmul(w, abs(block - pivot))

    (variance,), (spread,) = _fold_blocks(X, add, (jnp.zeros_like(mean)[None],) * 2)
    return jnp.where(spread == 0, pivot, mean), jnp.where(spread == 0, 0, variance)


def _fold_blocks(
    X: Array, add: Callable[[Total, Array, Array, Array], Total], total: Total
) -> Total:
    """Fold `add(total, block, start, new)` over blocks of rows, so no temporary is as large as `X`.

    The last block is moved back to fit, and `new` marks the rows that it does not repeat.
    """
    n, d = X.shape
    size = min(n, max(16, _BLOCK_ELEMENTS // d))

    def step(i: Array, total: Total) -> Total:
        start = jnp.minimum(i * size, n - size)
        new = start + jnp.arange(size) >= i * size
        return add(total, lax.dynamic_slice_in_dim(X, start, size), start, new)

    return lax.fori_loop(0, -(-n // size), step, total)
