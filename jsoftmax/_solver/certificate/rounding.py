"""What the proofs allow for rounding.

The model is that of Higham and Mary, "A new approach to probabilistic rounding error analysis"
(2019): single roundings are independent, so a sum whose terms each pass through at most N of them
errs in proportion to √N, and to the sum of the terms' magnitudes.
"""

import math

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.design import Design

_MOST_ADDITIONS = 2**20  # in a row, for any sum over a block or over the blocks
_PER_TERM = 16  # roundings that a term has met before it is added, the stored `X`'s among them


def unit(dtype: jnp.dtype) -> float:
    """The largest relative error of one rounding."""
    return float(jnp.finfo(dtype).eps) / 2


def of_sum(additions: int, dtype: jnp.dtype) -> float:
    """The error of a sum, over the sum of its terms' magnitudes."""
    return unit(dtype) * math.sqrt(additions + _PER_TERM)


def of_value(dtype: jnp.dtype) -> float:
    """The same for the objective, and generously: it only scales a gap."""
    return of_sum(_MOST_ADDITIONS, dtype)


def of_gradient(design: Design, n: int, n_classes: int) -> float:
    """The same for `Design.rmatmul_pairwise`. Its terms all but cancel, so no partial sum is over
    half of their magnitudes."""
    return of_sum(design.additions(n, n_classes), design.scale.dtype) / 2


def of_logit(width: int, dtype: jnp.dtype) -> float:
    """The same for a logit, whose terms cancel too."""
    return of_sum(width, dtype) / 2


def of_probabilities(error: Array, curvature: Array, sizes: Array, weights: Array) -> Array:
    """Two bounds on what an `error` in each logit does: the χ² divergence that it causes, and the
    first-order change of the loss. It may have made the `curvature` too small."""
    curvature += jnp.finfo(error.dtype).tiny * weights
    curvature = jnp.fmin(curvature * jnp.exp(4 * error), weights)
    return jnp.stack([(curvature * error**2).sum(), (sizes * error).sum()])


def of_origin(design: Design, relative: float | Array) -> Float[Array, " d+1"]:
    """What a column's distance from zero adds to that error, per unit of the residuals' magnitudes.

    A dense row is centred before it is summed, so only its storage rounds that distance.
    """
    error = unit(design.scale.dtype) * abs(design.shift)
    if design.is_sparse:
        error += 2 * relative * abs(design.shift - design.X.base)
    return jnp.pad(error, (0, 1)) * design.scale


def of_factor(lost: Array) -> Array:
    """How much longer a whitened vector may truly be, if rounding may have overstated the matrix by
    the `lost` of `whiten`. NaN if there is no telling: a power of −½ would give 0 at infinity."""
    return 1 / jnp.sqrt(1 - 4 * lost)
