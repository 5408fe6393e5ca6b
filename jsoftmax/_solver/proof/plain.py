"""The proof that takes one pass: the dual point is `P`, after a Newton step on the intercepts.

That step is never taken. Its length is enough to bound what it would do to the rest of `V`.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._design import matmul
from jsoftmax._objective import Objective
from jsoftmax._solver.cholesky import whiten
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.proof import rounding
from jsoftmax._solver.proof.duality import Doubt, Residuals, as_gap, conjugate_gap, survey


class Bound(NamedTuple):
    """What a proof has shown."""

    value: Float[Array, ""]
    gap: Float[Array, ""]
    floor: Float[Array, ""]  # the gap that rounding alone would leave


def plain_bound(problem: Problem, lam: Array, theta: Float[Array, "K d+1"]) -> Bound:
    """Bound the gap of `theta`. Where a feature has no penalty, that bound is only `f* ≥ 0`."""
    design, penalty = problem.objective.design, problem.objective.penalty
    (K, width), dtype, intercept = theta.shape, theta.dtype, design.scale[-1]
    relative = rounding.of_gradient(design, len(problem.leverage), K) + problem.distortion
    shift = jnp.pad(design.shift, (0, 1)) * design.scale
    origin = jnp.sqrt((shift**2 * penalty.lightness).sum())
    far = rounding.of_origin(design, relative)
    coef = jnp.sqrt((theta**2 / penalty.lightness)[:, :-1].sum(axis=1, keepdims=True))

    def visit(block: Objective, seen: Residuals, square_norms: Array) -> tuple[tuple, None]:
        square_norms *= 2 - intercept
        norms = jnp.sqrt(square_norms)
        terms = coef * (norms + 2 * origin) + abs(theta[:, -1:]) + 1
        terms += 0 if block.offset is None else abs(block.offset)
        error = (rounding.of_sum(width, dtype) + problem.distortion) * terms
        return (
            matmul(seen.proba * block.weights, seen.proba.T),
            matmul(seen.sizes, jnp.stack([jnp.ones_like(norms), norms, square_norms], axis=1)),
            seen.misplacement(block, error),
        ), None

    found = survey(problem, lam, theta, visit, problem.square_norms)
    edges, (mass, reach, trace), misplaced = found.sums[0], found.sums[1].T, found.sums[2]
    lengths = _intercept_step(edges, found.slope[:, -1], relative * mass, problem.absent)
    step, noise = (jnp.where(intercept > 0, length, 0) for length in lengths)

    spread = jnp.sqrt((2 - intercept) * problem.mean_square)
    features = (jnp.arange(width) < width - 1) & (design.scale > 0)

    def gap(theta: Array, slope: Array, step: Array, leak: Array) -> Array:
        each = jnp.sqrt(2 * mass[:, None]) * (relative * spread + far)
        jointly = jnp.linalg.norm(
            relative * reach + jnp.sqrt((far**2 * penalty.lightness).sum()) * mass
        )
        jointly += step * jnp.sqrt(2 * trace.max())  # Cauchy–Schwarz, in the Hessian's norm
        doubt = Doubt(each + step * spread / 2, jointly / jnp.sqrt(lam * penalty.convexity))
        rest = conjugate_gap(penalty, lam, theta, found.value, slope, doubt, features)
        return as_gap(
            leak + (step + jnp.sqrt(misplaced[0])) ** 2 + rest, found.value, misplaced.sum()
        )

    at_best = -lam * (penalty.l2 * theta + penalty.l1 * penalty.signs(theta))
    return Bound(
        found.value,
        gap(theta, found.slope, step + noise, found.leak),
        gap(theta, at_best, noise, jnp.zeros_like(lam)),
    )


def _intercept_step(edges: Array, slope: Array, error: Array, absent: Array) -> tuple[Array, Array]:
    """Bounds on the χ length of the step that zeroes `slope`, and on what its `error` adds.

    The Hessian is the Laplacian of the `edges` between classes; the most curved class stays still.
    The lengths are infinite unless the step surely leaves all probabilities positive.
    """
    same = jnp.eye(len(edges), dtype=bool)
    edges = jnp.where(same, 0, edges)
    degrees = edges.sum(axis=1)
    moving = ~absent & (jnp.arange(len(edges)) != degrees.argmax())
    laplacian = jnp.where(same, degrees, -edges)
    factor, lost = whiten(jnp.where(moving & moving[:, None], laplacian, same))
    factor = jnp.where(moving, factor, 0)
    variances, whitened = (factor**2).sum(axis=0), matmul(factor, slope)
    trust = (1 - 4 * lost) ** -0.5
    step = trust * jnp.linalg.norm(whitened)
    noise = trust * jnp.sqrt((variances * error**2).sum())
    unsure = trust * (noise + (trust - 1 / trust) * step) * jnp.sqrt(variances)
    reach = 2 * (abs(matmul(whitened, factor)) + unsure).max()
    valid = (reach < 1) & ((degrees > 0) | ~moving).all()
    return jnp.where(valid, step, jnp.inf), jnp.where(jnp.isfinite(noise), noise, jnp.inf)
