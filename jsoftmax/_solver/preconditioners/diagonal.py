"""A diagonal spread: for easy fits, wide sparse data, and penalties that rule out a rotation."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jsoftmax._solver.preconditioners.centred import Centred, Centres
from jsoftmax._solver.preconditioners.subsample import Seen


def diagonal(seen: Seen, centres: Centres, lam: Array) -> Centred:
    """Each class's own variance of each feature."""
    design = seen.problem.objective.design
    squares = design.square_sums(seen.curvature)
    spread = jnp.maximum(squares - centres.mass * centres.means**2, 1e-3 * squares)
    spread += seen.problem.ridge(lam)
    across = jnp.where(spread > 0, spread**-0.5, 0)
    return Centred.of(across.T[:, :0], across[:, :0], across, centres, design.scale[-1])
