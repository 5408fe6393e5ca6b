"""Block Jacobi: a block `Xᵀ diag(w pₖ (1 − pₖ)) X` for each class, from its own sample of rows."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jsoftmax._objective.kernels import matmul, sum_classes
from jsoftmax._solver.cholesky import whiten
from jsoftmax._solver.preconditioners.base import Curvature, Preconditioner
from jsoftmax._solver.preconditioners.factored import Factored, is_resolved
from jsoftmax._solver.preconditioners.hessian import Hessian
from jsoftmax._solver.problem import DAMPING, Problem
from jsoftmax._solver.sampling import CHUNK, sampled_gram

_ALIKE = 1e-5  # the spread of the probabilities up to which all rows count as the same
_FALL = 8  # of the curvature on the way from a cold start, which the first block anticipates
_ROWS_PER_DIRECTION, _LEAST_ROWS = 4, 256  # of a sample, where the ridge decides most directions
_ROUNDINGS = 100  # by which a variance is raised, so that it stays positive


class Blocks(Preconditioner):
    """The blocks' inverse Cholesky factors, and some more for clusters of classes."""

    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        shapes = (self.rank, n_classes), (self.rank, width, width)
        return Factored(*(jnp.zeros(shape, dtype) for shape in shapes))

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        (problem, residual), objective = at.pool, at.pool.problem.objective
        directions, curvatures = _directions(problem, residual, self.rank)
        lengths = (directions**2).sum(axis=1) - directions.sum(axis=1) ** 2 / len(residual)
        # At a cold start, one block serves all directions.
        proba = objective.proba(residual)
        spread = objective.design.layout.largest(abs(proba - proba[:, :1]).max())
        alike = (at.rebuilds == 0) & (spread < _ALIKE) & (self.rank > 1)
        curvatures = jnp.where(alike, sum_classes(curvatures) / (_FALL * self.rank), curvatures)

        def add(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            # The trace over λ bounds the number of directions in which the rows outweigh the ridge.
            trace = objective.total(curvatures[i] * problem.square_norms)
            needed = _ROWS_PER_DIRECTION * trace / (at.lam * objective.penalty.convexity)
            size = jnp.fmin(at.sample_size(self.sample), _LEAST_ROWS + needed)
            gram = sampled_gram(problem, curvatures[i], size, self.sample)
            factor, lost = whiten(gram + jnp.diag(lengths[i] * problem.ridge(at.lam)))
            return carry[0].at[i].set(factor), jnp.maximum(carry[1], lost)

        built = jnp.where(alike, 1, self.rank)
        factors, lost = lax.fori_loop(0, built, add, (old.factors, jnp.zeros_like(at.lam)))
        factors = lax.fori_loop(built, self.rank, lambda i, f: f.at[i].set(f[0]), factors)
        return Factored(directions, factors), ~alike & is_resolved(lost)

    def footprint(self, n_classes: int, width: int) -> int:
        return width * ((self.rank + 10) * width + 3 * min(self.sample, CHUNK)) + 6 * n_classes**2

    @property
    def pool(self) -> int:
        return 2 * self.rank * self.sample  # room for a doubling


class BlockHessian(Blocks):
    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        return Hessian.blank(n_classes, width, dtype, n_classes)

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        problem, curvature, size = at.pool.problem, at.pool.curvature, at.sample_size(self.sample)

        def add(k: Array, blocks: Array) -> Array:
            return blocks.at[k].set(sampled_gram(problem, curvature[k], size, self.sample))

        blocks = lax.fori_loop(0, len(curvature), add, old.blocks)
        return Hessian.of(problem, jnp.diagonal(blocks, 0, 1, 2), blocks=blocks), jnp.bool_(True)


def _directions(problem: Problem, residual: Array, count: int) -> tuple[Array, Array]:
    """`count` directions among the classes, and each row's curvature along them.

    There is one for each class. But a cluster of classes that are confused only with each other
    can move together almost for free, which no single class's block can see. The lowest
    eigenvectors of the confusion graph's Laplacian add those moves, as in spectral clustering.
    """
    K, weights = len(residual), problem.objective.weights
    identity = jnp.eye(K, dtype=residual.dtype)
    curvature = problem.objective.curvature(residual)
    if K == 2:
        return identity[:1], curvature[:1]

    proba = problem.objective.proba(residual)
    edges = problem.objective.design.layout.total(matmul(proba * weights, proba.T)) * (1 - identity)
    root = jnp.sqrt(edges.sum(axis=1) + DAMPING)
    constant = jnp.outer(root, root) / (root**2).sum()  # sent to the top of the spectrum
    _, vectors = jnp.linalg.eigh(identity - edges / jnp.outer(root, root) + 2 * constant)
    clusters = vectors[:, : count - K].T / root
    clusters /= jnp.linalg.norm(clusters, axis=1, keepdims=True)

    eps = jnp.finfo(residual.dtype).eps
    # Taken about the label's own entry, the variance is exact for rows that are almost certain.
    targets = problem.objective.targets(K)
    mean, own = matmul(clusters, residual), matmul(clusters, targets)
    spread = matmul(clusters**2, targets) - own**2 if problem.objective.y.ndim == 2 else 0
    variance = weights * (spread + matmul(clusters**2, residual) - 2 * own * mean - mean**2)
    variance = jnp.maximum(variance, 0) + _ROUNDINGS * eps * matmul(clusters**2, curvature)
    return jnp.vstack([identity, clusters]), jnp.vstack([curvature, variance])
