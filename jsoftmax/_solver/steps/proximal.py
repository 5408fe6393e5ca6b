"""The step for a penalty with a kink: a proximal quasi-Newton step, which lands on exact zeros.

The loss is replaced by a quadratic model, the estimated Hessian with a BFGS update for each step
since. The model plus the true penalty is minimised without touching `X`, over all features.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._objective.design import matmul
from jsoftmax._objective.objective import sum_classes
from jsoftmax._objective.penalties import Penalty
from jsoftmax._solver.preconditioners.hessian import Hessian
from jsoftmax._solver.steps.line_search import Evaluate, Point, backtrack

_MOST_INNER = 4096
_PAIRS, _FEW_PAIRS = 12, 4  # the second where the updates cost more than the estimate itself


class Memory(NamedTuple):
    """The BFGS updates: the model gains `v vᵀ` for even rows `v` and loses it for odd ones."""

    updates: Float[Array, "2*pairs K*(d+1)"]
    pairs: Int[Array, ""]
    gamma: Float[Array, ""]  # the length of the last step


def empty_memory(hessian: Hessian, gradient: Array) -> Memory:
    pairs = _FEW_PAIRS if hessian.blocks is None else _PAIRS
    updates = jnp.zeros((2 * pairs, gradient.size), gradient.dtype)
    return Memory(updates, jnp.int32(0), jnp.ones((), gradient.dtype))


def step(
    at: Evaluate,
    penalty: Penalty,
    lam: Array,
    hessian: Hessian,
    memory: Memory,
    start: Point,
    moving: Array,
) -> tuple[Memory, Point, Array, Array]:
    """Take one step. Returns the new memory and point, its gain, and a guess at the next gain."""
    best = _minimise_model(penalty, lam, hessian, memory.updates, start, moving)
    point, length, gain = backtrack(at, penalty, lam, start, best.step, best.gain, moving)

    change = point.gradient - start.gradient
    seen, foreseen = (best.step * change).sum() * length, (best.step * best.product).sum()
    usable = (seen > 1e-6 * length**2 * foreseen) & (foreseen > 0)
    pair = jnp.stack([change / jnp.sqrt(seen), best.product / jnp.sqrt(foreseen)]).reshape(2, -1)
    # Each update builds on those before it, so a full memory is emptied, not rotated.
    full = 2 * memory.pairs == len(memory.updates)
    updates = lax.dynamic_update_slice_in_dim(
        memory.updates, jnp.where(usable, pair, 0), 2 * memory.pairs, 0
    )
    memory = Memory(jnp.where(full, 0, updates), jnp.where(full, 0, memory.pairs + 1), length)
    # A shortened step stops short of its zeros, and must not be the last.
    next_gain = jnp.where(length == 1, gain / 2, jnp.inf)
    return memory, point, gain, next_gain


class _Iterate(NamedTuple):
    step: Float[Array, "K d+1"]
    product: Float[Array, "K d+1"]  # with the model's Hessian
    gain: Float[Array, ""]


class _Inner(NamedTuple):
    best: _Iterate
    before: _Iterate
    momentum: Float[Array, ""]
    stiffness: Float[Array, ""]  # the model's curvature, in units of its diagonal
    turns: Int[Array, ""]
    mark: Float[Array, ""]  # the gain when `turns` was last a power of two
    done: Bool[Array, ""]


def _minimise_model(
    penalty: Penalty, lam: Array, hessian: Hessian, updates: Array, point: Point, moving: Array
) -> _Iterate:
    """Accelerated proximal gradient, until doubling the turns has added little to the gain."""
    ridge = lam * penalty.l2
    # The loss's gradient sums to zero over the classes. What rounding adds would gain without end.
    gradient = point.gradient - hessian.shares * sum_classes(point.gradient - ridge * point.theta)
    diagonal = hessian.diagonal + ridge
    if penalty.kind == "group":  # a group shrinks as one
        diagonal = jnp.where(penalty.l1 > 0, diagonal.max(axis=0), diagonal)

    def times(step: Array) -> Array:
        product = hessian.times(step) + ridge * step
        along = matmul(updates, step.ravel()) * (1 - 2 * (jnp.arange(len(updates)) % 2)).astype(
            step.dtype
        )
        return product + matmul(along, updates).reshape(step.shape)

    def turn(inner: _Inner) -> _Inner:
        best, share = inner.best, inner.momentum / (inner.momentum + 3)
        ahead, ahead_product = (
            x + share * (x - old) for x, old in zip(best[:2], inner.before[:2], strict=True)
        )
        length = 1 / (inner.stiffness * diagonal)
        step = penalty.shrink(
            point.theta, ahead - length * (gradient + ahead_product), lam * length
        )
        product = times(step)
        gain = -(step * (gradient + product / 2)).sum() - lam * penalty.growth(point.theta, step)

        moved = step - ahead
        met = (moved * (product - ahead_product)).sum() / (moved**2 * diagonal).sum()
        too_long, better = met > inner.stiffness, gain > best.gain
        turns = inner.turns + 1
        doubled = turns & (turns - 1) == 0
        best = jax.tree.map(
            lambda new, old: jnp.where(better, new, old), _Iterate(step, product, gain), best
        )
        level = (turns >= (8 if hessian.blocks is None else 16)) & ~(best.gain > 1.15 * inner.mark)
        return _Inner(
            best=best,
            before=inner.best,
            momentum=jnp.where(better, inner.momentum + 1, 0),
            stiffness=jnp.where(too_long, 1.3 * met, jnp.where(better, 0.95, 1) * inner.stiffness),
            turns=turns,
            mark=jnp.where(doubled, best.gain, inner.mark),
            done=doubled & (level | (turns >= _MOST_INNER)),
        )

    zero = jnp.zeros_like(point.value)
    origin = _Iterate(jnp.zeros_like(point.theta), jnp.zeros_like(point.theta), zero)
    first = _Inner(origin, origin, zero, zero + 1, jnp.int32(0), zero, ~moving)
    return lax.while_loop(lambda inner: ~inner.done, turn, first).best
