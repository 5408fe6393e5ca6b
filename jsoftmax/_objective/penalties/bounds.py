"""Bounds on the coefficients, beside any penalty.

The steps project onto them. The proofs take them by Lagrange multipliers: where the objective
pushes a coefficient against its bound, the bound pushes back, and what is left is the proof
without bounds (Boyd and Vandenberghe 2004, section 5.1).
"""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jsoftmax._objective.penalties.group_lasso import GroupLasso
from jsoftmax._objective.penalties.lasso import Lasso

_ROUNDINGS = 8  # by which a coefficient may miss its bound, and still be on it


class Bounded(Lasso):
    """The elastic net in a box. With no L1 part it is the ridge."""

    box: Float[Array, "2 K d+1"]  # the lower and the upper bounds
    bounded = True

    def limits(self) -> Float[Array, "2 K d+1"]:
        return self.box

    def centred(self, n_classes: int) -> Array:
        return super().centred(n_classes) & self.without_bounds()

    def prox(self, theta: Array, step: Array, length: Array) -> Array:
        """In one dimension, the nearest point to the proximal point without bounds."""
        return super().prox(theta, step, length).clip(*(self.box - theta))

    def normal_cone(self, theta: Array) -> Array:
        on_lower, on_upper = _is_on(theta, self.box, theta.dtype)
        cone = jnp.where(on_lower, -jnp.inf, 0), jnp.where(on_upper, jnp.inf, 0)
        return jnp.stack(cone, dtype=theta.dtype)

    def slackness(self, theta: Array, multipliers: Array) -> Array:
        """A bound is rounded as it is scaled, and a coefficient as it is put on the bound."""
        apart = abs(theta - jnp.where(multipliers < 0, self.box[0], self.box[1]))
        apart += jnp.finfo(theta.dtype).eps * abs(theta)
        return jnp.where(multipliers != 0, abs(multipliers) * apart, 0).sum()


class BoundedGroups(Bounded, GroupLasso):
    def prox(self, theta: Array, step: Array, length: Array) -> Array:
        """The proximal point is `clip(c · end)`, for the `c` at which that is `c / (1 − c)` times
        the threshold long. Its length over `c` never rises, so bisection finds it."""
        end, threshold = theta + step, jnp.broadcast_to(length * self.l1, theta.shape).max(axis=0)

        def halve(turn: Array, low: Array) -> Array:
            c = low + 0.5 ** (turn + 1).astype(low.dtype)
            return jnp.where(
                (1 - c) * self.norms((c * end).clip(*self.box))[0] > c * threshold, c, low
            )

        c = lax.fori_loop(0, jnp.finfo(end.dtype).nmant, halve, jnp.zeros_like(threshold))
        step = jnp.where(threshold > 0, jnp.where(c > 0, step - (1 - c) * end, -theta), step)
        return step.clip(*(self.box - theta))


def snapped(theta: Array, box: Array, dtype: jnp.dtype) -> Array:
    """Within the `box`, and exactly on each bound that it is on in the precision `dtype`."""
    on_lower, on_upper = _is_on(theta, box, dtype)
    return jnp.where(on_lower, box[0], jnp.where(on_upper, box[1], theta))


def _is_on(theta: Array, box: Array, dtype: jnp.dtype) -> tuple[Bool[Array, "K d+1"], ...]:
    near = _ROUNDINGS * jnp.finfo(dtype).eps / 2 * abs(theta)
    return theta - near <= box[0], theta + near >= box[1]
