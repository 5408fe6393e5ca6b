"""The parts of the duality gap that do not depend on how the dual point is found.

For any probabilities `Q` whose `V = Σ wᵢ (Qᵢ − Yᵢ) xᵢᵀ` is zero in the unpenalised columns,

    f − f*  ≤  Σ wᵢ KL(Qᵢ ‖ Pᵢ)  +  g(W) + g*(−V) + ⟨V, W⟩

The divergence is bounded by χ², whose root obeys the triangle inequality. A class without rows has
no probability in `Q`, which takes a step whose χ² is at most twice what it has in `P`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jsoftmax._objective.objective import Objective, Point
from jsoftmax._objective.penalties import Penalty
from jsoftmax._solver.certificate import rounding
from jsoftmax._solver.problem import Problem
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR

_ROUNDINGS = 8  # of a residual, by which a probability near one is lowered


class RowTerms(NamedTuple):
    """One block of rows at `θ`."""

    losses: Float[Array, " n"]
    residual: Float[Array, "K n"]  # P − Y
    proba: Float[Array, "K n"]  # never above P by more than a share of it
    curvature: Float[Array, "K n"]  # w P (1 − P)
    sizes: Float[Array, "K n"]  # w |P − Y| before any cancellation; at least the curvature

    @classmethod
    def of(cls, block: Objective, theta: Array) -> Self:
        losses, residual = lax.optimization_barrier(block.losses(theta))  # to run `exp` only once
        targets = block.targets(len(theta))
        lowered = 1 - _ROUNDINGS * rounding.unit(residual.dtype)
        proba = jnp.maximum(residual + targets * lowered, 0)
        sizes = abs(residual) if block.y.ndim == 1 else residual + 2 * targets
        return cls(losses, residual, proba, block.curvature(residual), block.weights * sizes)


class Survey(NamedTuple):
    """The outcome of one pass over all rows."""

    value: Float[Array, ""]  # f
    slope: Float[Array, "K d+1"]  # V at Q = P: the gradient of the loss
    sums: Any
    rows: Any


Visit = Callable[..., tuple[Any, Any]]


def survey(problem: Problem, lam: Array, theta: Array, visit: Visit, *per_row: Array) -> Survey:
    """Evaluate anew, and call `visit(block, terms, *per_row)` on each block of rows."""

    def on_block(block: Objective, *per_row: Array) -> tuple[Any, Any]:
        seen = RowTerms.of(block, theta)
        sums, rows = visit(block, seen, *per_row)
        slope = block.design.rmatmul_pairwise(block.weights * seen.residual)
        return ((block.weights * seen.losses).sum(), slope, sums), rows

    (loss, slope, sums), rows = problem.objective.reduce_blocks(on_block, *per_row, squares=True)
    return Survey(loss + lam * problem.objective.penalty.value(theta), slope, sums, rows)


class ErrorBound(NamedTuple):
    """How far the dual point's `V` may be from the one that was computed."""

    each: Float[Array, "K d+1"]
    jointly: Float[Array, ""]  # the length of the differences over the roots of their ridges


def conjugate_gap(
    penalty: Penalty, lam: Array, at: Point, bound: ErrorBound, among: Array
) -> Float[Array, ""]:
    """A bound on `g(W) + g*(−V) + ⟨V, W⟩` over `among`; infinite if one of them is unpenalised."""
    theta, value, V, _ = at  # whose gradient is the loss's alone
    if penalty.bounded:
        V, margin, slack = penalty.hold(theta, V, lam)
        bound = bound._replace(each=jnp.maximum(bound.each - margin, 0))
        return slack + _without_bounds(penalty, lam, Point(theta, value, V), bound, among)
    return _without_bounds(penalty, lam, at, bound, among)


def _without_bounds(
    penalty: Penalty, lam: Array, at: Point, bound: ErrorBound, among: Array
) -> Float[Array, ""]:
    """With a ridge, the conjugate is smooth in `V`. Without, it is infinite outside a ball, unless
    one uses that the optimum's penalty is at most `f` (Dünner, Forte, Takáč and Jaggi 2016)."""
    theta, value, V, _ = at
    theta, V, each = (jnp.where(among, part, 0) for part in (theta, V, bound.each))
    ridge, radius = lam * penalty.l2, lam * penalty.l1
    nonsmooth, left = jnp.zeros_like(value), V + ridge * theta
    if not penalty.smooth:
        wanted = jnp.where(radius > 0, -V / radius, 0)
        nonsmooth, left = (
            lam * penalty.fenchel_young_gap(theta, wanted),
            left + radius * penalty.project(wanted),
        )
    squares = jnp.where(ridge > 0, (left**2).sum(axis=0) / ridge, jnp.inf)
    squares = jnp.where(jnp.atleast_2d(among).any(axis=0), squares, 0)
    smooth = (jnp.sqrt(nonsmooth + squares.sum() / 2) + bound.jointly / 2**0.5) ** 2
    if penalty.smooth:
        return smooth

    outside = penalty.norms(abs(V) + each) - radius
    most = jnp.where(among, jnp.where(radius > 0, outside / radius, jnp.inf), 0).max()
    rest = (ridge * theta / 2 + V + radius * penalty.project(wanted)) * theta + each * abs(theta)
    return jnp.fmin(smooth, nonsmooth + rest.sum() + value * jnp.maximum(most, 0))


def as_gap(excess: Array, value: Array, unsure: Array) -> Float[Array, ""]:
    """The gap, from a bound on `f − f*` that may be infinite or NaN, and from `f* ≥ 0`.

    `value` is `f`, give or take `unsure` and the rounding of its own sum.
    """
    slack = rounding.of_value(value.dtype)
    excess = jnp.fmin(excess, value + unsure) * (1 + slack)
    return excess / jnp.fmax(value * (1 - slack) - unsure - excess, OBJECTIVE_FLOOR)
