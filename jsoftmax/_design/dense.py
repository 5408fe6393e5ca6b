"""Products with a dense matrix."""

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


class Dense(NamedTuple):
    """A dense `X`. No method makes a temporary of its size."""

    X: Float[Array, "n d"]

    def times(self, coef: Float[Array, "K d"]) -> Float[Array, "K n"]:
        """`coef @ X.T`."""
        return matmul(coef, self.X.T)

    def sums(self, weights: Float[Array, "K n"]) -> Float[Array, "K d"]:
        """`weights @ X`."""
        return matmul(weights, self.X)

    def take(self, index: Int[Array, " m"]) -> Float[Array, "m d"]:
        """`X[index]`."""
        return self.X.at[index].get(mode="clip")

    def square_times(self, coef: Float[Array, "m d"], centre: Array) -> Float[Array, "m n"]:
        """`coef @ ((X − centre)²).T`."""

        def write(result: Array, block: Array, start: Array, _: Array) -> Array:
            values = matmul(coef, ((block - centre) ** 2).T)
            return lax.dynamic_update_slice_in_dim(result, values, start, axis=1)

        return self._fold(write, jnp.zeros((len(coef), len(self.X)), coef.dtype))

    def square_sums(self, weights: Float[Array, "K n"], centre: Array) -> Float[Array, "K d"]:
        """`weights @ (X − centre)²`."""
        return self._sums_of(weights, lambda block: (block - centre) ** 2)[0]

    def moments(self, weights: Float[Array, " n"]) -> tuple[Array, Array]:
        """Each column's mean and variance under weights that sum to one.

        A column that is constant on the weighted rows has exactly that mean, and no variance.
        """
        mean, pivot = matmul(weights, self.X), self.X[jnp.argmax(weights)]
        (variance,), (spread,) = self._sums_of(
            weights[None], lambda block: (block - mean) ** 2, lambda block: abs(block - pivot)
        )
        return jnp.where(spread == 0, pivot, mean), jnp.where(spread == 0, 0, variance)

    def _sums_of(self, weights: Array, *functions: Callable[[Array], Array]) -> list[Array]:
        def add(sums: list[Array], block: Array, start: Array, new: Array) -> list[Array]:
            w = jnp.where(new, lax.dynamic_slice_in_dim(weights, start, len(block), axis=1), 0)
            return [total + matmul(w, f(block)) for total, f in zip(sums, functions, strict=True)]

        zeros = jnp.zeros((len(weights), self.X.shape[1]), weights.dtype)
        return self._fold(add, [zeros] * len(functions))

    def _fold(self, add: Callable[[Total, Array, Array, Array], Total], total: Total) -> Total:
        """Fold `add(total, block, start, new)` over cache-sized blocks of rows.

        The last block is moved back to fit, and `new` marks the rows that it does not repeat.
        """
        n, d = self.X.shape
        size = min(n, max(16, _BLOCK_ELEMENTS // d))

        def step(i: Array, total: Total) -> Total:
            start = jnp.minimum(i * size, n - size)
            new = start + jnp.arange(size) >= i * size
            return add(total, lax.dynamic_slice_in_dim(self.X, start, size), start, new)

        return lax.fori_loop(0, -(-n // size), step, total)
