"""A Newton step that stops each coefficient at zero, as an L1 or group penalty needs."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jsoftmax._objective.kernels import matmul


class _Walk(NamedTuple):
    step: Float[Array, "K m"]
    ahead: Float[Array, " M"]  # the rest of the way is `root @ ahead`
    root: Float[Array, "M M"]
    stopped: Bool[Array, "K m"]  # on its way to zero
    pending: Bool[Array, "K m"]  # is to be held at zero, but `root` does not say so yet
    zero: Bool[Array, "K m"]


def walk(
    root: Float[Array, "M M"],
    ahead: Float[Array, " M"],
    coef: Float[Array, "K m"],
    signs: Float[Array, "K m"],
    zero: Bool[Array, "K m"],
    group: bool,
    whole: Array,
) -> Float[Array, "K m"]:
    """Walk towards the Newton step `root @ ahead`, where `root @ root.T` is the inverse Hessian.

    A coefficient that would turn against its sign is held at zero, as are those marked `zero`, and
    the walk goes on towards the best step that is left: the inner loop of Lawson and Hanson's
    non-negative least squares (1974). A group is held at zero `whole`, or only along its signs.
    """

    def radial(values: Array) -> Array:
        parts = signs * values
        return jnp.broadcast_to(parts.sum(axis=0), parts.shape) if group else parts

    def rest(now: _Walk) -> Array:
        return matmul(now.root, now.ahead).reshape(coef.shape)

    def shares(now: _Walk) -> Array:
        left, rate = jnp.maximum(radial(coef + now.step), 0), radial(rest(now))
        return jnp.where((rate < 0) & ~now.stopped, left / -rate, jnp.inf)

    def turn(now: _Walk) -> _Walk:
        waiting, reach = now.pending.any(), shares(now)
        share = jnp.where(waiting, 0, reach.min())
        slot = jnp.where(waiting, now.pending.argmax(), reach.argmin())
        entry = (jnp.arange(coef.size) == slot).reshape(coef.shape)
        met = (entry.any(axis=0) if group else entry) & ~waiting
        singly = waiting | whole | (not group)
        normal = jnp.where(singly, entry, met * signs)

        step = now.step + share * rest(now)
        axis = matmul(normal.ravel(), now.root)
        dual = jnp.where(axis.any(), axis / (axis**2).sum(), 0)
        step -= matmul(now.root, dual).reshape(coef.shape) * (normal * (coef + step)).sum()
        return _Walk(
            step,
            (1 - share) * (now.ahead - axis * (dual * now.ahead).sum()),
            now.root - jnp.outer(matmul(now.root, dual), axis),
            now.stopped | met,
            (now.pending | (met & singly)) & ~entry,
            now.zero | (met & singly),
        )

    first = _Walk(jnp.zeros_like(coef), ahead, root, zero, zero, zero)
    end = lax.while_loop(lambda now: now.pending.any() | (shares(now).min() < 1), turn, first)
    return jnp.where(end.zero, -coef, end.step + rest(end))
