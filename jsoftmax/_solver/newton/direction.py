"""The Newton step, from the system that the corrected proof has factored."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.kernels import matmul
from jsoftmax._solver.certificate.corrected import Corrected
from jsoftmax._solver.certificate.slopes import Slopes
from jsoftmax._solver.newton import active_set


def newton_direction(slopes: Slopes, found: Corrected, whole: Array) -> Float[Array, "K d+1"]:
    """`whole` is for `active_set.walk`."""
    (problem, lam, theta), system, slots = slopes[:3], found.system, found.system.slots
    penalty = problem.objective.penalty
    radius, factor, sizes = lam * penalty.l1, found.factor, penalty.norms(theta)
    # A coefficient at zero may leave it downhill, if the loss pulls harder than the penalty.
    excess = radius * (penalty.norms(found.dual) - 1)
    signs = jnp.where(sizes > 0, penalty.signs(theta), penalty.signs(found.dual)) * (radius > 0)
    subgradient = slots.gather(lam * penalty.l2 * theta + radius * signs)

    if penalty.grouped:  # a group's length is curved across its own direction
        length = jnp.where(sizes > 0, sizes, excess / slopes.squares.max(axis=0))
        bend = slots.gather(jnp.where((length > 0) & (radius > 0), radius / length, 0)).ravel()
        columns, along = slots.columns.ravel(), slots.gather(signs).ravel()
        across = bend * (columns[:, None] == columns) * jnp.outer(along, along)
        factor = system.factor(jnp.diag(found.ridge.ravel() + bend) - across)[0]
    ahead = -matmul(factor, system.gradient(slots.gather(slopes.slope), subgradient))
    if penalty.smooth:
        step = system.matvec(matmul(factor.T, ahead))[..., 0]
    else:
        root = system.matvec(factor.T).reshape(factor.shape)
        held = (sizes == 0) & (excess <= 0) & (radius > 0)
        coef, signs, held = map(slots.gather, (theta, signs, held))
        box = None
        if penalty.bounded:
            box = jnp.where(
                slots.used,
                jax.vmap(slots.gather)(penalty.limits()),
                jnp.array([[[-jnp.inf]], [[jnp.inf]]], theta.dtype),
            )
        step = active_set.walk(root, ahead[:, 0], coef, signs, held, penalty.grouped, whole, box)
    step = slots.scatter(step, theta.shape[1]).clip(*(penalty.limits() - theta))
    return jnp.where(jnp.isfinite(step).all(), step, 0)
