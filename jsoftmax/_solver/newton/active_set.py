"""A Newton step that stops each coefficient at zero, as L1 and groups need, or at its bound."""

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
    fixed: Bool[Array, "K m"]
    stop: Float[Array, "K m"]  # where: zero, or a bound


def walk(
    root: Float[Array, "M M"],
    ahead: Float[Array, " M"],
    coef: Float[Array, "K m"],
    signs: Float[Array, "K m"],
    zero: Bool[Array, "K m"],
    group: bool,
    whole: Array,
    box: Float[Array, "2 K m"] | None,
) -> Float[Array, "K m"]:
    """Walk towards the Newton step `root @ ahead`, where `root @ root.T` is the inverse Hessian.

    A coefficient that would turn against its sign is held at zero, as are those marked `zero`, and
    the walk goes on towards the best step that is left: the inner loop of Lawson and Hanson's
    non-negative least squares (1974). A group is held at zero `whole`, or only along its signs.
    One that would leave the `box` is held on its bound.
    """

    def radial(values: Array) -> Array:
        parts = signs * values
        return jnp.broadcast_to(parts.sum(axis=0), parts.shape) if group else parts

    def rest(now: _Walk) -> Array:
        return matmul(now.root, now.ahead).reshape(coef.shape)

    def shares(now: _Walk) -> Array:
        left, rate = jnp.maximum(radial(coef + now.step), 0), radial(rest(now))
        return jnp.where((rate < 0) & ~now.stopped, left / -rate, jnp.inf)

    def to_bounds(now: _Walk) -> tuple[Array, Array]:
        """The share of the way at which each coefficient meets a bound, and that bound."""
        if box is None:
            return jnp.full_like(coef, jnp.inf), now.stop
        rate = rest(now)
        bound = jnp.where(rate < 0, box[0], box[1])
        share = jnp.maximum((bound - coef - now.step) / rate, 0)
        return jnp.where((rate != 0) & ~now.fixed, share, jnp.inf), bound

    def turn(now: _Walk) -> _Walk:
        waiting, to_zero, (to_bound, bound) = now.pending.any(), shares(now), to_bounds(now)
        reach = jnp.minimum(to_zero, to_bound)
        share = jnp.where(waiting, 0, reach.min())
        bounded = ~waiting & (to_bound.min() < to_zero.min())
        slot = jnp.where(
            waiting, now.pending.argmax(), jnp.where(bounded, to_bound, to_zero).argmin()
        )
        entry = (jnp.arange(coef.size) == slot).reshape(coef.shape)
        met = (entry.any(axis=0) if group else entry) & ~waiting & ~bounded
        singly = waiting | bounded | whole | (not group)
        normal, stop = (
            jnp.where(singly, entry, met * signs),
            jnp.where(entry & bounded, bound, now.stop),
        )
        normal *= ~now.fixed | now.pending | ~singly
        held = (entry & bounded) | (met & singly & ~now.fixed)

        step = now.step + share * rest(now)
        axis = matmul(normal.ravel(), now.root)
        dual = jnp.where(axis.any(), axis / (axis**2).sum(), 0)
        step -= (
            matmul(now.root, dual).reshape(coef.shape)
            * (normal * (coef + step - stop * singly)).sum()
        )
        return _Walk(
            step,
            (1 - share) * (now.ahead - axis * (dual * now.ahead).sum()),
            now.root - jnp.outer(matmul(now.root, dual), axis),
            now.stopped | met | (held & (not group)),
            (now.pending | held) & ~entry,
            now.fixed | held,
            stop,
        )

    def is_blocked(now: _Walk) -> Array:
        return now.pending.any() | (jnp.minimum(shares(now), to_bounds(now)[0]).min() < 1)

    nothing = jnp.zeros_like(coef)
    end = lax.while_loop(is_blocked, turn, _Walk(nothing, ahead, root, zero, zero, zero, nothing))
    return jnp.where(end.fixed, end.stop - coef, end.step + rest(end))
