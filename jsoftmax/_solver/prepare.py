"""Makes a data set ready for the solver: centred, scaled, measured, and reduced if it is wide."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jsoftmax._objective.design import Design, Matrix
from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.objective import Objective
from jsoftmax._objective.penalties import Ridge
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.problem import Coordinates, Problem, Terms

_LEAST_LEVERAGE = 0.1  # a row at the mean still bears on the intercept


def prepare(plan: Plan, X: Matrix, terms: Terms) -> Problem:
    """Set up the problem.

    If the plan says so, the n rows are rotated into their own span, which holds the optimum and
    has n dimensions where `X` has d. Otherwise `X` is not copied.
    """
    weights, ones = terms.weights, jnp.ones_like(terms.factors, shape=len(terms.factors) + 1)
    layout = replace(plan.layout, quick=False)
    mean, variance = Design(X, 0 * ones[1:], ones, layout).moments(weights)
    std = jnp.sqrt(variance)
    shift = jnp.where(terms.fit_intercept, mean, 0)
    scale = jnp.where(terms.standardize & (variance > 0), variance**-0.5, 1)
    idle = terms.fit_intercept & (variance == 0)  # the intercept does their work
    intercept, box = jnp.full(1, terms.fit_intercept, weights.dtype), None
    if terms.bounds is None:
        penalty = plan.penalty.of(terms.factors, terms.l1_ratio)
    else:
        box = jnp.pad(terms.bounds, ((0, 0), (0, 0), (0, 1)), constant_values=jnp.inf)
        box = box.at[0, :, -1].set(-jnp.inf)
        penalty = plan.penalty.of(terms.factors, terms.l1_ratio, box / jnp.append(scale, 1))
        idle &= ((terms.bounds[0] <= 0) & (terms.bounds[1] >= 0)).all(axis=0)
    design = Design(X, shift, jnp.concatenate([jnp.where(idle, 0, scale), intercept]), layout)
    coordinates = Coordinates(design._replace(X=None), penalty.centred(plan.n_classes), None, box)

    distortion = jnp.zeros_like(ones[0])
    if plan.in_span:
        distortion += jnp.finfo(ones.dtype).eps * len(ones) ** 0.5
        rows = design.rows(jnp.arange(len(weights)))[:, :-1]
        span = jnp.linalg.qr(jnp.where(weights > 0, rows.T, 0))[0]
        design = Design.plain(matmul(rows, span))
        design = design._replace(scale=design.scale.at[-1:].set(intercept), layout=layout)
        coordinates, penalty = coordinates._replace(span=span), Ridge.of(jnp.ones_like(weights))
        mean, variance = design.moments(weights)

    objective = Objective(design, terms.y, weights, penalty, terms.offset)
    squares = design.scale[:-1] ** 2
    varying = (variance > 0).sum(dtype=weights.dtype)
    rarity = jnp.where(variance > 0, 1 / (variance * varying), 0)
    off_centre = (mean - design.shift) ** 2 * squares
    # Without an intercept, a row's square length is at most twice these two parts of it.
    inverse_factors = penalty.inverse_factors[:-1]

    def measure(block: Objective) -> tuple[Array, Array]:
        shares = matmul(block.targets(plan.n_classes), block.weights)
        metrics = jnp.stack([squares * inverse_factors, rarity])
        return shares, block.design.X.square_matmul(metrics, mean)

    shares, norms = objective.reduce_blocks(measure, squares=True)
    norms = jnp.where(weights > 0, norms, 0)
    return Problem(
        objective,
        coordinates,
        variance=jnp.concatenate([variance * squares, intercept]),
        mean_square=jnp.concatenate([variance * squares + off_centre, intercept]),
        square_norms=norms[0] + (off_centre * inverse_factors).sum(),
        leverage=norms[1] + _LEAST_LEVERAGE,
        shares=shares,
        distortion=distortion,
        std=std,
    )
