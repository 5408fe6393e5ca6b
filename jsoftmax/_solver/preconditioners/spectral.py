"""One Kronecker factor that all classes share: for many classes or features."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.kernels import matmul, sum_classes
from jsoftmax._solver.preconditioners.base import Curvature, Preconditioner
from jsoftmax._solver.preconditioners.low_rank import DiagonalPlusLowRank
from jsoftmax._solver.problem import DAMPING
from jsoftmax._solver.sampling import Sample

_GOLDEN = 0.618034  # its multiples spread evenly between whole numbers


class Spectral(Preconditioner):
    """The leading eigenvectors of the rows' spread about their classes' centres."""

    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        return DiagonalPlusLowRank.blank(n_classes, width, self.rank, dtype)

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        design, mass = at.pool.problem.objective.design, at.centres.mass + DAMPING
        basis, values = self._eigenpairs(self._deviations(at), design.layout.total)
        info = jnp.finfo(values.dtype)
        values = jnp.maximum(values, info.eps**1.5 * values.max() + info.tiny**0.5)

        scales = (mass * values + at.lam) ** -0.5
        rest = scales.max(axis=1, keepdims=True)
        across = jnp.hstack([jnp.broadcast_to(rest, (len(mass), len(basis))), mass**-0.5])
        basis = jnp.pad(basis, ((0, 1), (0, 0)))
        factor = DiagonalPlusLowRank.of(basis, scales - rest, across, at.centres, design.scale[-1])
        resolved = info.eps * values.max() < values.min() + at.lam / mass.max()
        return factor, resolved | (values.dtype == jnp.float64)

    def footprint(self, n_classes: int, width: int) -> int:
        return width * (4 * self.sample + 8 * self.rank)

    def _deviations(self, at: Curvature) -> Float[Array, "m d"]:
        """Weighted rows, each less the centre of a class drawn in proportion to its curvature."""
        problem, curvature = at.pool.problem, at.pool.curvature
        design = problem.objective.design
        pooled = sum_classes(curvature) / (at.centres.mass + DAMPING).sum()
        size = -(-self.sample // design.layout.devices)
        index, stands_for = Sample.of(pooled * problem.leverage, size).draw(0, size)
        ends = jnp.cumsum(curvature[:, index], axis=0)
        owners = (ends < ends[-1] * (jnp.arange(size, dtype=ends.dtype) * _GOLDEN % 1)).sum(axis=0)
        rows = (design.rows(index) - at.centres.means[owners])[:, :-1]
        return rows * jnp.sqrt(pooled[index] * stands_for)[:, None]

    def _eigenpairs(self, rows: Float[Array, "m d"], total: Any) -> tuple[Array, Array]:
        """Of `rowsᵀ rows`, by one subspace iteration (Halko, Martinsson and Tropp 2011)."""
        size, d = rows.shape
        basis = jnp.eye(d, self.rank, dtype=rows.dtype)
        if self.rank < d:
            groups = jnp.pad(rows, ((0, -size % self.rank), (0, 0))).reshape(-1, self.rank, d)
            basis = jnp.linalg.qr(total(groups.sum(axis=0)).T)[0]
            basis = jnp.linalg.qr(total(matmul(rows.T, matmul(rows, basis))))[0]
            rows = matmul(rows, basis)
        rotation = jnp.linalg.eigh(total(matmul(rows.T, rows)))[1]
        # Measured anew, because eigh finds small eigenvalues only to the rounding of the largest.
        return matmul(basis, rotation), total((matmul(rows, rotation) ** 2).sum(axis=0))
