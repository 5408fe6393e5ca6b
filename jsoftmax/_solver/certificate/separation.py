"""Directions along which the objective falls for ever (Albert and Anderson 1984).

Along one, no row's class loses ground to another, and some row's gains. If some rows stay tied,
that is quasi-separation.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jsoftmax._objective.objective import Objective
from jsoftmax._solver.certificate import rounding
from jsoftmax._solver.certificate.rows import Rows
from jsoftmax._solver.certificate.slopes import Slopes
from jsoftmax._solver.problem import Problem

Cause = Int[Array, " 3"]  # a class; a feature; whether that feature is enough. −1 for no cause
NO_CAUSE = -1
_NOISE, _ROUGH_NOISE = 0.7, 0.4  # powers of the precision that a Newton step is accurate to
_CLEAR_LEAD = 100  # over what counts as a tie
_HORIZON = 40  # logits, beyond which a probability is lost in float64's rounding


def by_one_feature(rows: Rows, problem: Problem, unpenalised: Bool[Array, " d+1"]) -> Cause:
    """A feature with a threshold that has one class's rows on one side, and all others on the
    other, or on it. Without an intercept the threshold is zero. No rounding is involved."""
    design, K = problem.objective.design, len(problem.shares)
    if problem.objective.y.ndim == 2:
        return jnp.full(3, NO_CAUSE, jnp.int32)

    def add(tops: Array, block: Objective, features: Array) -> Array:
        both = jnp.stack([features.T, -features.T], axis=1)
        return tops.at[jnp.where(block.weights > 0, block.y, K)].max(both, mode="drop")

    nothing = jnp.full((K, 2, len(unpenalised)), -jnp.inf, design.scale.dtype)
    tops = design.layout.largest(rows.reduce(add, nothing))  # of each feature, and of its negative
    highest = jnp.arange(K)[:, None, None] == tops.argmax(axis=0)
    others = jnp.where(highest, jnp.where(highest, -jnp.inf, tops).max(axis=0), tops.max(axis=0))
    lowest = -tops[:, ::-1]
    splits = (others <= lowest) & (tops > -others[:, ::-1]) & (problem.shares > 0)[:, None, None]
    splits &= (design.scale[-1] > 0) | ((others <= 0) & (lowest >= 0))
    splits = (splits.any(axis=1) & unpenalised)[:, :-1]
    place = jnp.stack([*jnp.unravel_index(splits.argmax(), splits.shape), 1])
    return jnp.where(splits.any(), place, NO_CAUSE).astype(jnp.int32)


def along(
    at: Slopes, direction: Float[Array, "K d+1"], leader: Array, roughly: Array | bool
) -> Cause:
    """The class and feature that move most, if this is such a direction to within rounding.

    Its smallest entries are taken for noise, and more of them if `roughly`. A class may gain on a
    row where, from this point, it has no chance even after many such steps.
    """
    (problem, lam, theta), unit = at[:3], rounding.unit(direction.dtype)
    present, direction = ~problem.absent[:, None], direction * problem.unpenalised(lam)
    if problem.objective.penalty.bounded:  # no bound may stand in its way
        limits = problem.objective.penalty.limits()
        direction = direction.clip(*jnp.where(jnp.isinf(limits), limits, 0))
    direction = jnp.where(present, direction - direction[leader], 0)
    design = problem.objective.design
    moves = abs(direction) * jnp.sqrt(problem.mean_square)
    noise = jnp.where(roughly, unit**_ROUGH_NOISE, unit**_NOISE) * moves.max()
    direction = jnp.where(moves > noise, direction, 0)
    original, zero = design.to_original(direction), jnp.zeros_like(design.shift)
    largest = abs(original).max(axis=0, keepdims=True)

    def visit(block: Objective) -> tuple[Array, None]:
        logits, labelled = block.design.matmul(direction), block.targets(len(direction)) > 0
        terms = jnp.sqrt(block.design.X.square_matmul(largest[:, :-1] ** 2, zero)) + largest[:, -1:]
        leads = jnp.where(labelled, logits, jnp.inf).min(axis=0) - logits
        counted, tie = present & (block.weights > 0), unit**_NOISE * terms
        now = block.logits(theta)
        hopeless = (now.max(axis=0) - now + _HORIZON * leads > _HORIZON) & ~labelled
        found = jnp.stack([~(leads >= -tie) & ~hopeless, leads > _CLEAR_LEAD * tie]) & counted
        return found.sum(axis=(1, 2), dtype=direction.dtype), None

    (losers, winners), _ = problem.objective.reduce_blocks(visit, squares=True)
    moves = (abs(direction - direction.mean(axis=0)) * jnp.sqrt(problem.variance))[:, :-1]
    place = jnp.stack([*jnp.unravel_index(moves.argmax(), moves.shape), 0])
    return jnp.where((losers == 0) & (winners > 0), place, NO_CAUSE).astype(jnp.int32)
