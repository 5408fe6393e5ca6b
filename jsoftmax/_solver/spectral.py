"""A preconditioner for shapes too large for a block per class: one eigenbasis for all classes."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._design import matmul
from jsoftmax._objective import sum_classes
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.problem import DAMPING, Problem
from jsoftmax._solver.sampling import Sample

# Each class has its own rows, and so its own flat directions, that a rough estimate cannot see.
ROUGH_SLACK = 300.0


class Spectral(NamedTuple):
    """A symmetric `P` that scales each class along the basis, and evenly across the rest."""

    basis: Float[Array, "d+1 r"]
    along: Float[Array, "K r"]  # over and above `across`
    across: Float[Array, "K d+1"]

    @classmethod
    def blank(cls, plan: Plan, width: int, dtype: jnp.dtype) -> Spectral:
        shapes = (width, plan.rank), (plan.n_classes, plan.rank), (plan.n_classes, width)
        return cls(*(jnp.zeros(shape, dtype) for shape in shapes))

    def push(self, u: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """`P u`."""
        step = self.pull(u)
        return step - sum_classes(step) / len(step)

    def pull(self, gradient: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """`Pᵀ g`, for a gradient that sums to zero over the classes."""
        along = matmul(matmul(gradient, self.basis) * self.along, self.basis.T)
        return along + gradient * self.across


def spectral(plan: Plan, problem: Problem, error: Array, lam: Array) -> tuple[Spectral, Array]:
    """The leading eigenvectors of the mean class's curvature, from a sample of rows.

    Returns the preconditioner and the factor by which it may overstate the curvature.
    """
    curvature = problem.objective.curvature(error)
    mass = problem.objective.total(curvature)[:, None] + DAMPING
    pooled = sum_classes(curvature) / mass.sum()
    total, size = plan.layout.total, -(-plan.sample // plan.layout.devices)
    index, stands_for = Sample.of(pooled * problem.leverage, size).draw(0, size)
    rows = problem.objective.design.rows(index)[:, :-1]
    weighted = rows * jnp.sqrt(pooled[index] * stands_for)[:, None]

    d = rows.shape[1]
    basis = jnp.eye(d, plan.rank, dtype=rows.dtype)
    if plan.rank < d:  # one step of subspace iteration, started from sums of the rows
        groups = jnp.pad(weighted, ((0, -size % plan.rank), (0, 0))).reshape(-1, plan.rank, d)
        basis = jnp.linalg.qr(total(groups.sum(axis=0)).T)[0]
        basis = jnp.linalg.qr(total(matmul(weighted.T, matmul(weighted, basis))))[0]
        weighted = matmul(weighted, basis)
    rotation = jnp.linalg.eigh(total(matmul(weighted.T, weighted)))[1]
    # Measured anew, because eigh finds small eigenvalues only to the rounding of the largest.
    values = total((matmul(weighted, rotation) ** 2).sum(axis=0))
    eps = jnp.finfo(rows.dtype).eps
    floor = eps**1.5 * values.max() + jnp.finfo(rows.dtype).tiny ** 0.5
    values = jnp.maximum(values, floor)

    scales = (mass * values + lam) ** -0.5
    rest = scales.max(axis=1, keepdims=True)
    preconditioner = Spectral(
        basis=jnp.pad(matmul(basis, rotation), ((0, 1), (0, 0))),
        along=scales - rest,
        across=jnp.hstack([jnp.broadcast_to(rest, (len(mass), d)), mass**-0.5]),
    )
    resolved = (eps * values.max() < values.min() + lam / mass.max()) | (rows.dtype == jnp.float64)
    return preconditioner, jnp.where(resolved, ROUGH_SLACK, jnp.inf).astype(rows.dtype)
