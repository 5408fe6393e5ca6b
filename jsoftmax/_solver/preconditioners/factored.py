"""Preconditioners from Cholesky factors: of the whole Hessian, or of a block per class."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jsoftmax._objective.design import matmul
from jsoftmax._objective.objective import sum_classes
from jsoftmax._solver.cholesky import whiten
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.problem import DAMPING, Problem
from jsoftmax._solver.sampling import sampled_gram, sampled_hessian


class Factored(NamedTuple):
    """`P`, as directions in the space of classes and a triangular factor for each group of them."""

    directions: Float[Array, "F K"]
    factors: Float[Array, "groups m m"]

    @classmethod
    def blank(cls, plan: Plan, width: int, dtype: jnp.dtype) -> Factored:
        count = plan.n_classes - 1 if plan.form.kind == "full" else plan.form.rank
        size = count * width // plan.form.rank
        return cls(
            jnp.zeros((count, plan.n_classes), dtype),
            jnp.zeros((plan.form.rank, size, size), dtype),
        )

    @property
    def n_rows(self) -> int:
        """Of `u`."""
        return len(self.directions)

    def push(self, u: Float[Array, "F d+1"]) -> Float[Array, "K d+1"]:
        """`P u`."""
        step = matmul(u.reshape(len(self.factors), 1, -1), self.factors).reshape(u.shape)
        return matmul((self.directions - self.directions.mean(axis=1, keepdims=True)).T, step)

    def pull(self, gradient: Float[Array, "K d+1"]) -> Float[Array, "F d+1"]:
        """`Pᵀ g`, for a gradient that sums to zero over the classes, as all of ours do."""
        u = matmul(self.directions, gradient)
        return matmul(self.factors, u.reshape(len(self.factors), -1, 1)).reshape(u.shape)


def full(
    plan: Plan, problem: Problem, error: Array, lam: Array, size: Array
) -> tuple[Factored, Array]:
    """The whole Hessian, from `size` rows, with the most curved class held still.

    Returns the preconditioner and whether rounding has left all of the curvature in sight.
    """
    objective, K, width = problem.objective, plan.n_classes, len(problem.mean_square)
    same = jnp.eye(K, dtype=error.dtype)[:, None, :, None]
    ridge = jnp.diag(problem.ridge(lam))[None, :, None, :]
    hessian = sampled_hessian(plan, problem, error, size) + (same - 1 / K) * ridge

    still = jnp.argmax(objective.total(objective.curvature(error)))
    moving = jnp.arange(K - 1) + (jnp.arange(K - 1) >= still)
    factor, lost = whiten(hessian[moving][:, :, moving].reshape((K - 1) * width, -1))
    return Factored(same[moving, 0, :, 0], factor[None]), _resolved(lost)


def blocks(
    plan: Plan, problem: Problem, error: Array, lam: Array, size: Array, alike: Array, old: Factored
) -> tuple[Factored, Array]:
    """A block per direction, each from its own `size` rows, written over `old`.

    If the classes are `alike`, as at a cold start, one block serves all directions.
    """
    convexity = lam * problem.objective.penalty.convexity
    directions, curvatures = _directions(plan, problem, error)
    # That one block is for the way ahead, on which the curvature falls several times over.
    curvatures = jnp.where(alike, sum_classes(curvatures) / (8 * len(curvatures)), curvatures)
    lengths = (directions**2).sum(axis=1) - directions.sum(axis=1) ** 2 / plan.n_classes

    def build(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # The trace over λ bounds the number of directions in which the rows outweigh the ridge.
        needed = 4 * problem.objective.total(curvatures[i] * problem.square_norms) / convexity
        gram = sampled_gram(plan, problem, curvatures[i], jnp.fmin(size, 256 + needed))
        factor, lost = whiten(gram + jnp.diag(lengths[i] * problem.ridge(lam)))
        return carry[0].at[i].set(factor), jnp.maximum(carry[1], lost)

    built = jnp.where(alike, 1, plan.form.rank)
    factors, lost = lax.fori_loop(0, built, build, (old.factors, jnp.zeros_like(lam)))
    factors = lax.fori_loop(built, plan.form.rank, lambda i, f: f.at[i].set(f[0]), factors)
    return Factored(directions, factors), ~alike & _resolved(lost)


def _directions(plan: Plan, problem: Problem, error: Array) -> tuple[Array, Array]:
    """Directions among the classes, and each row's curvature along them.

    There is one for each class. But a cluster of classes that are confused only with each other
    can move together almost for free, which no single class's block can see. The lowest
    eigenvectors of the confusion graph's Laplacian add those moves.
    """
    K, weights = plan.n_classes, problem.objective.weights
    identity = jnp.eye(K, dtype=error.dtype)
    curvature = problem.objective.curvature(error)
    if K == 2:
        return identity[:1], curvature[:1]

    proba = problem.objective.proba(error)
    edges = plan.layout.total(matmul(proba * weights, proba.T)) * (1 - identity)
    root = jnp.sqrt(edges.sum(axis=1) + DAMPING)
    constant = jnp.outer(root, root) / (root**2).sum()  # sent to the top of the spectrum
    _, vectors = jnp.linalg.eigh(identity - edges / jnp.outer(root, root) + 2 * constant)
    extra = plan.form.rank - K
    clusters = vectors[:, :extra].T / root
    clusters /= jnp.linalg.norm(clusters, axis=1, keepdims=True)

    eps = jnp.finfo(error.dtype).eps
    # Taken about the label's own entry, the variance is exact for rows that are almost certain.
    targets = problem.objective.targets(K)
    mean, own = matmul(clusters, error), matmul(clusters, targets)
    spread = matmul(clusters**2, targets) - own**2 if problem.objective.y.ndim == 2 else 0
    variance = weights * (spread + matmul(clusters**2, error) - 2 * own * mean - mean**2)
    variance = jnp.maximum(variance, 0) + 100 * eps * matmul(clusters**2, curvature)
    return jnp.vstack([identity, clusters]), jnp.vstack([curvature, variance])


def _resolved(lost: Array) -> Array:
    """float64 counts as enough, since there is nothing better to turn to."""
    return (lost < 0.5) | (lost.dtype == jnp.float64)
