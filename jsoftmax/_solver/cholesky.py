"""The inverse Cholesky factor, built from matrix products.

One call to LAPACK would do, but it wakes the BLAS's own threads, which then spin against XLA's
and double the time of everything near it. LAPACK sees only panels too small to be threaded.
"""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jsoftmax._objective.kernels import matmul

_PANEL = 31  # OpenBLAS threads from 32 columns on
_MOST_FOR_PANELS = 256  # beyond, halving wastes fewer products
_JITTER_GROWTH = 16  # from one attempt to the next
_TWIN_WEIGHT = 20  # of the worst single column, so that it alone can count as a lost direction


def whiten(matrix: Float[Array, "m m"]) -> tuple[Float[Array, "m m"], Float[Array, ""]]:
    """`F` with `F · matrix · Fᵀ = I`, and the number of directions lost to rounding.

    The diagonal is raised by a few roundings, or as many as it takes to factor the matrix. A
    direction is lost if that, and not the matrix, decides its curvature.
    """
    diagonal = jnp.where(jnp.diag(matrix) > 0, jnp.diag(matrix), 1)
    identity = jnp.eye(len(matrix), dtype=bool)

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        jitter = _JITTER_GROWTH * carry[2]
        factor = _inverse_cholesky(jnp.where(identity, diagonal * (1 + jitter), matrix))
        # The sum counts directions. The maximum finds twin columns that rounding has parted.
        shares = jitter * diagonal * (factor**2).sum(axis=0)
        return factor, shares.sum() + _TWIN_WEIGHT * shares.max(), jitter

    nan, eps = jnp.array([jnp.nan, jnp.finfo(matrix.dtype).eps], matrix.dtype)
    first = jnp.zeros_like(matrix), nan, eps / 2
    return lax.while_loop(lambda now: ~jnp.isfinite(now[1]) & (now[2] < 1), attempt, first)[:2]


def _inverse_cholesky(matrix: Array) -> Array:
    size = len(matrix)
    if size <= _PANEL:
        return _by_lapack(matrix)
    parts = 1 << ((size - 1) // _MOST_FOR_PANELS).bit_length()
    panels = -(-size // (parts * _PANEL))
    width = -(-size // (parts * panels))
    padded = jnp.eye(parts * panels * width, dtype=matrix.dtype).at[:size, :size].set(matrix)
    return _by_halves(padded, panels, width)[:size, :size]


def _by_halves(matrix: Array, panels: int, width: int) -> Array:
    if len(matrix) == panels * width:
        return _by_panels(matrix, width)
    half = len(matrix) // 2

    def factor_half(i: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        # A loop, so that the two halves share one piece of compiled code.
        top = carry[1]

        def rest() -> tuple[Array, Array]:
            lower = matmul(matrix[half:, :half], top.T)
            return matrix[half:, half:] - matmul(lower, lower.T), lower

        part, lower = lax.cond(i == 0, lambda: (matrix[:half, :half], carry[2]), rest)
        return top, _by_halves(part, panels, width), lower

    zeros = jnp.zeros((half, half), matrix.dtype)
    top, bottom, lower = lax.fori_loop(0, 2, factor_half, (zeros, zeros, zeros))
    return jnp.block([[top, zeros], [-matmul(bottom, matmul(lower, top)), bottom]])


def _by_panels(matrix: Array, width: int) -> Array:
    def add_panel(i: Array, factor: Array) -> Array:
        rows = lax.dynamic_slice_in_dim(matrix, i * width, width)
        lower = matmul(rows, factor.T)
        corner = lax.dynamic_slice_in_dim(rows, i * width, width, axis=1) - matmul(lower, lower.T)
        corner = _by_lapack(corner)
        rows = -matmul(matmul(corner, lower), factor)
        rows = lax.dynamic_update_slice_in_dim(rows, corner, i * width, axis=1)
        return lax.dynamic_update_slice_in_dim(factor, rows, i * width, axis=0)

    return lax.fori_loop(0, len(matrix) // width, add_panel, jnp.zeros_like(matrix))


def _by_lapack(matrix: Array) -> Array:
    lower = lax.linalg.cholesky(matrix, symmetrize_input=False)
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)
