"""Products with a sparse matrix, in plain JAX.

The non-zeros of each row, and again of each column, are cut into runs of eight. A product gathers
and adds for a block of runs at a time, so its memory never grows with non-zeros times classes.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from jsoftmax._design.dense import matmul

_RUN = 8
_BLOCK_RUNS = 1024
_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Runs:
    """The lines (rows or columns) of a matrix. Runs are filled up with zeros."""

    places: Int[Array, "blocks runs 8"]
    values: Float[Array, "blocks runs 8"]
    owners: Int[Array, "blocks runs"]  # the line of each run, in order
    lines: int = field(metadata={"static": True})

    @classmethod
    def of(cls, matrix: Any, lines: int, dtype: type) -> _Runs:
        """From SciPy's CSR or CSC."""
        lengths = np.diff(matrix.indptr)
        runs = -(-lengths // _RUN)
        blocks = max(1, -(-int(runs.sum()) // _BLOCK_RUNS))
        step = 1 << max(0, blocks.bit_length() - 3)  # so that similar matrices share a program
        shape = -(-blocks // step) * step, _BLOCK_RUNS, _RUN
        places = np.zeros(shape, np.int32)
        values: np.ndarray = np.zeros(shape, dtype)
        owners = np.full(shape[:2], lines - 1, np.int32)
        gaps = (np.cumsum(runs) - runs) * _RUN - matrix.indptr[:-1]
        slots = np.repeat(gaps, lengths) + np.arange(matrix.nnz)
        places.reshape(-1)[slots], values.reshape(-1)[slots] = matrix.indices, matrix.data
        owners.reshape(-1)[: runs.sum()] = np.repeat(np.arange(len(runs)), runs)
        return cls(jax.device_put(places), jax.device_put(values), jax.device_put(owners), lines)

    def times(self, other: Float[Array, "K m"]) -> Float[Array, "K lines"]:
        table = lax.optimization_barrier(other.T)  # written out, so that a gather reads whole rows

        def add(total: Array, block: tuple[Array, Array, Array]) -> tuple[Array, None]:
            places, values, owners = block
            terms = (
                values[:, i, None] * table.at[places[:, i]].get(**_TRUSTED) for i in range(_RUN)
            )
            return total.at[owners].add(sum(terms), indices_are_sorted=True, **_TRUSTED), None

        zeros = jnp.zeros((self.lines, len(other)), other.dtype)
        return lax.scan(add, zeros, (self.places, self.values, self.owners))[0].T

    def squares(self, centres: Array) -> _Runs:
        """`(value − centre)² − centre²`, which is as sparse as the values."""
        return replace(self, values=self.values * (self.values - 2 * centres))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sparse:
    """A sparse `X`, with the methods of `Dense`.

    A column without zeros is stored less its first value, `base`. Only such a column can lie far
    from zero, where the sums of squares would cancel.
    """

    rows: _Runs
    columns: _Runs
    base: Float[Array, " d"]

    @classmethod
    def of(cls, X: Any, n_rows: int, dtype: type) -> Sparse:
        """From a canonical CSR matrix, with empty rows added to make `n_rows`."""
        n, d = X.shape
        base = X[[0]].toarray()[0] * (np.bincount(X.indices, minlength=d) == n)
        if base.any():
            X = type(X)((X.data - base[X.indices], X.indices, X.indptr), X.shape)
        rows, columns = _Runs.of(X, n_rows, dtype), _Runs.of(X.tocsc(), d, dtype)
        return cls(rows, columns, jax.device_put(base.astype(dtype)))

    def times(self, coef: Array) -> Array:
        return self.rows.times(coef) + matmul(coef, self.base)[:, None]

    def sums(self, weights: Array) -> Array:
        return self.columns.times(weights) + weights.sum(axis=1, keepdims=True) * self.base

    def take(self, index: Array) -> Array:
        """The rows at an ascending `index`."""
        first = jnp.full(self.rows.lines, len(index)).at[index].min(jnp.arange(len(index)))
        rows = jnp.tile(self.base, (len(index), 1))
        slots = first[self.rows.owners][..., None]
        return rows.at[slots, self.rows.places].add(self.rows.values, mode="drop")[first[index]]

    def square_times(self, coef: Array, centre: Array) -> Array:
        centre = centre - self.base
        varying = self.rows.squares(centre[self.rows.places]).times(coef)
        return jnp.maximum(varying + matmul(coef, centre**2)[:, None], 0)

    def square_sums(self, weights: Array, centre: Array) -> Array:
        centre = centre - self.base
        varying = self.columns.squares(centre[self.columns.owners][..., None]).times(weights)
        constant = weights.sum(axis=1, keepdims=True) * centre**2
        total = varying + constant
        return jnp.where(total > 16 * jnp.finfo(total.dtype).eps * constant, total, 0)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        mean = self.base + self.columns.times(weights[None])[0]
        return mean, self.square_sums(weights[None], mean)[0]
