"""Unpenalised columns that others repeat, such as the last of a one-hot set beside an intercept."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from jsoftmax._objective.objective import Objective
from jsoftmax._solver.certificate import rounding
from jsoftmax._solver.certificate.rows import Rows

_ROUNDINGS = 32  # a column this close to a combination of others counts as that combination


def redundant(rows: Rows, unpenalised: Bool[Array, " d+1"], most: int) -> Bool[Array, " d+1"]:
    """Those among the `most` first unpenalised columns that the rest of them span.

    By QR with column pivoting (Businger and Golub 1965). Each row is scaled to length one, so that
    a row of huge values cannot hide what the others show.
    """
    dtype, design = rows.objective.weights.dtype, rows.objective.design
    design = design._replace(shift=0 * design.shift)  # the stored values are what was rounded
    rows = rows._replace(objective=rows.objective._replace(design=design))
    chosen, columns = lax.top_k(unpenalised.astype(dtype), most)

    def reduced(matrix: Array) -> Array:
        return jnp.linalg.qr(matrix, mode="r")

    def add(triangle: Array, _: Objective, features: Array) -> Array:
        return reduced(jnp.vstack([triangle, _unit_columns(features[columns] * chosen[:, None]).T]))

    triangle = rows.reduce(add, jnp.zeros((most, most), dtype))
    triangle = _unit_columns(design.layout.stacked(triangle))
    triangle *= 1 + (columns == len(unpenalised) - 1)  # the intercept goes first: centring needs it
    _, triangle, order = lax.linalg.qr(triangle, pivoting=True, full_matrices=False)
    spanned = abs(jnp.diag(triangle)) <= _ROUNDINGS * rounding.unit(dtype)
    return jnp.zeros_like(unpenalised).at[columns[order]].set(spanned) & unpenalised


def _unit_columns(matrix: Array) -> Array:
    lengths = jnp.linalg.norm(matrix, axis=0)
    return matrix / jnp.where(lengths > 0, lengths, 1)
