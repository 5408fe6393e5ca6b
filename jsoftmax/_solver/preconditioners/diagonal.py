"""Jacobi, about each class's centre: for easy fits, wide sparse data, and uneven penalties."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jsoftmax._solver.preconditioners.base import Curvature, Preconditioner
from jsoftmax._solver.preconditioners.hessian import Hessian
from jsoftmax._solver.preconditioners.low_rank import DiagonalPlusLowRank

_LEAST_SPREAD = 1e-3  # of a column's squares, where taking out the centre would leave only rounding


class Diagonal(Preconditioner):
    """Each class's own variance of each feature."""

    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        return DiagonalPlusLowRank.blank(n_classes, width, 0, dtype)

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        # A variance is the difference of two sums, which must be over the same rows.
        design, centres = at.pool.problem.objective.design, at.pool_centres
        squares = design.square_rmatmul(at.pool.curvature)
        spread = jnp.maximum(squares - centres.mass * centres.means**2, _LEAST_SPREAD * squares)
        spread += at.pool.problem.ridge(at.lam)
        across = jnp.where(spread > 0, spread**-0.5, 0)
        factor = DiagonalPlusLowRank.of(old.basis, old.along, across, centres, design.scale[-1])
        return factor, jnp.bool_(True)


class DiagonalHessian(Diagonal):
    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        return Hessian.blank(n_classes, width, dtype, 0)

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        problem, (mass, sums) = at.pool.problem, at.pool_centres
        diagonal = problem.objective.design.square_rmatmul(at.pool.curvature)
        centres = jnp.where(mass > 0, (1 - _LEAST_SPREAD) * sums * mass**-0.5, 0)
        return Hessian.of(problem, diagonal, centres=centres), jnp.bool_(True)
