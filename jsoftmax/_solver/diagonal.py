"""A diagonal spread: for wide sparse data, and for penalties that rule out a rotation."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jsoftmax._solver.centred import Centred
from jsoftmax._solver.stand_ins import Seen


def diagonal(seen: Seen, lam: Array) -> Centred:
    """Each class's own variance of each feature."""
    design, curvature = seen.problem.objective.design, seen.curvature
    centres, squares = seen.centres(), design.square_sums(curvature)
    spread = jnp.maximum(squares - centres.mass * centres.means**2, 1e-3 * squares)
    spread += seen.problem.ridge(lam)
    across = jnp.where(spread > 0, spread**-0.5, 0)
    return Centred.of(across.T[:, :0], across[:, :0], across, centres, design.scale[-1])
