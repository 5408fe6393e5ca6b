"""The derivative of the optimum, by the implicit function theorem.

At the optimum `∇f(θ, p) = 0` whatever the inputs `p`, so `H · dθ = −∂ₚ∇f · dp`. That system is
solved by conjugate gradients in the solver's own changed variables. JAX transposes it for `grad`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsoftmax._design import column_moments
from jsoftmax._objective import Objective
from jsoftmax._solver.line_search import Point
from jsoftmax._solver.plan import make_plan
from jsoftmax._solver.preconditioner import Preconditioner
from jsoftmax._solver.problem import prepare

_MOST_ITERATIONS = 2000


def optimum_tangent(
    optimum: Array,
    inputs: Sequence[Array],
    tangents: Sequence[Array | None],
    y: Array,
    fit_intercept: Array,
    standardize: Array,
) -> tuple[Array, Array]:
    """How the optimum and its objective move when `X`, the weights and λ move by `tangents`."""
    X, weights, lam = lax.stop_gradient(tuple(inputs))
    plan = make_plan(X.shape[0], X.shape[1], len(optimum), allow_span=False)
    problem, _ = prepare(X, y, weights, fit_intercept, standardize, in_span=False)
    # A constant column comes to life as soon as `X` moves, so it is switched back on.
    design = problem.objective.design
    scale = jnp.where(design.scale[:-1] > 0, design.scale[:-1], 1)
    design = design._replace(scale=design.scale.at[:-1].set(scale))
    problem = problem._replace(objective=problem.objective._replace(design=design))
    theta = design.from_original(optimum)

    def evaluate(theta: Array, X: Array, weights: Array, lam: Array) -> Point:
        # The coordinates stand still, so a change of the columns' variances moves the penalty.
        variance = column_moments(X, weights)[1]
        penalty = jnp.pad(jnp.where(standardize & (variance > 0), variance * scale**2, 1), (0, 1))
        return Point.at(Objective(design._replace(X=X), y, weights), theta, lam * penalty)

    def at_moved(moved: dict[int, Array]) -> Point:
        return evaluate(theta, *(moved.get(i, value) for i, value in enumerate(inputs)))

    moving = {i: tangent for i, tangent in enumerate(tangents) if tangent is not None}
    point, change = jax.jvp(at_moved, [{i: inputs[i] for i in moving}], [moving])
    _, hessian = jax.linearize(lambda theta: evaluate(theta, *inputs).gradient, theta)

    blank = Preconditioner.blank(plan, problem)
    matrix = blank.rebuilt(plan, problem, lax.stop_gradient(point.error), lam, jnp.int32(4)).matrix
    tol = float(jnp.finfo(X.dtype).eps) ** 0.6

    def invert(product: Callable[[Array], Array], vector: Array) -> Array:
        return jax.scipy.sparse.linalg.cg(product, vector, tol=tol, maxiter=_MOST_ITERATIONS)[0]

    u = lax.custom_linear_solve(
        lambda u: matrix.pull(hessian(matrix.push(u))),
        matrix.pull(-change.gradient),
        invert,
        symmetric=True,
    )
    return design.to_original(matrix.push(u)), change.value
