"""A preconditioner for many classes or features: one eigenbasis that all classes share."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jsoftmax._objective.design import matmul
from jsoftmax._objective.objective import sum_classes
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.centred import Centred, Centres
from jsoftmax._solver.preconditioners.subsample import Seen
from jsoftmax._solver.problem import DAMPING
from jsoftmax._solver.sampling import Sample

_GOLDEN = 0.618034  # its multiples spread evenly between whole numbers


def spectral(plan: Plan, seen: Seen, centres: Centres, lam: Array) -> tuple[Centred, Array]:
    """The leading eigenvectors of the spread that the classes share, from a sample of rows.

    Returns the preconditioner and whether rounding has left all of the curvature in sight.
    """
    problem, curvature, mass = seen.problem, seen.curvature, centres.mass + DAMPING
    design = problem.objective.design
    pooled = sum_classes(curvature) / mass.sum()
    total, size = plan.layout.total, -(-plan.form.sample // plan.layout.devices)
    index, stands_for = Sample.of(pooled * problem.leverage, size).draw(0, size)
    # Each drawn row is measured from the centre of one class, in proportion to its curvature there.
    ends = jnp.cumsum(curvature[:, index], axis=0)
    owners = (ends < ends[-1] * (jnp.arange(size, dtype=ends.dtype) * _GOLDEN % 1)).sum(axis=0)
    rows = (design.rows(index) - centres.means[owners])[:, :-1]
    weighted = rows * jnp.sqrt(pooled[index] * stands_for)[:, None]

    d = rows.shape[1]
    basis = jnp.eye(d, plan.form.rank, dtype=rows.dtype)
    if plan.form.rank < d:  # one step of subspace iteration, started from sums of the rows
        groups = jnp.pad(weighted, ((0, -size % plan.form.rank), (0, 0))).reshape(
            -1, plan.form.rank, d
        )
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
    basis = jnp.pad(matmul(basis, rotation), ((0, 1), (0, 0)))
    across = jnp.hstack([jnp.broadcast_to(rest, (len(mass), d)), mass**-0.5])
    preconditioner = Centred.of(basis, scales - rest, across, centres, design.scale[-1])
    resolved = (eps * values.max() < values.min() + lam / mass.max()) | (rows.dtype == jnp.float64)
    return preconditioner, resolved
