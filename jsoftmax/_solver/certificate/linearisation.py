"""A norm is at least its linearisation by any point of the dual ball. This finds a good point."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.penalties import Penalty
from jsoftmax._solver.certificate.newton_system import System
from jsoftmax._solver.control import when


class Linearisation(NamedTuple):
    """Of the penalty, in the slots of a Newton system."""

    subgradient: Float[Array, "K m"]  # its gradient
    sums: Float[Array, "K m"]  # of that over each slot's column, exactly zero where they balance
    slack: Float[Array, ""]  # by which it lies below the penalty
    dual: Float[Array, "K d+1"]  # the signs or, at zero, the loss's pull over the L1 penalty's

    @classmethod
    def of(
        cls,
        penalty: Penalty,
        lam: Array,
        slope: Array,
        system: System,
        factor: Array,
        dust: Array,
        held: Array,
    ) -> Self:
        """A coefficient whose penalty is at most `dust` counts as zero. One that a bound has `held`
        has no slot, but keeps its share of its group's sign."""
        slots, theta, radius = system.slots, system.theta, lam * penalty.l1
        pinned = slots.scatter(slots.used, len(radius))
        subgradient = jnp.where(pinned, lam * penalty.l2 * theta, 0)
        sums = subgradient.sum(axis=0)
        if penalty.smooth:
            return cls(
                slots.gather(subgradient), slots.gather(sums), jnp.zeros_like(lam), 0 * theta
            )

        involved = pinned | (held & pinned.any(axis=0)) if penalty.grouped else pinned
        split = (involved & ~pinned).any(axis=0)
        loose = pinned & (radius > 0) & (radius * penalty.norms(theta) <= dust)
        loose &= ~(involved & ~pinned & (theta != 0)).any(axis=0)
        signs = jnp.where(involved & (radius > 0) & ~loose, penalty.signs(theta), 0)

        def multipliers() -> Array:
            fixed = system.gradient(slots.gather(slope), slots.gather(subgradient + radius * signs))
            found = system.multipliers(factor, matmul(factor, fixed), slots.gather(loose))
            return slots.scatter(found, len(radius))

        wanted = jnp.where(loose, when(system.rows.careful, multipliers, -slope) / radius, signs)
        dual, tilt = _balanced(penalty, wanted, loose, pinned, system.absent, sums / radius)
        if penalty.bounded:  # the bounds restore the balance of a split group
            dual = jnp.where(split, wanted, dual)
            tilt = jnp.where(
                split, sums / radius + (penalty.project(dual) * pinned).sum(axis=0), tilt
            )
        return cls(
            slots.gather(subgradient + radius * penalty.project(dual)),
            slots.gather(jnp.where(radius > 0, radius * tilt, sums)),
            lam * penalty.fenchel_young_gap(jnp.where(involved, theta, 0), dual),
            wanted,
        )


def _balanced(
    penalty: Penalty, wanted: Array, loose: Array, pinned: Array, absent: Array, ridge: Array
) -> tuple[Array, Array]:
    """`V` sums to zero over the classes, so the penalty's pull should too. Returns the point of the
    dual ball, changed to that end where a `loose` entry allows, and what each column then sums to.
    `ridge` is that part's sum, in the same units."""
    present = ~absent[:, None]
    if penalty.grouped:
        wanted = jnp.where(present, wanted, 0)
        mean = wanted.sum(axis=0) / present.sum(dtype=wanted.dtype)
        return jnp.where(present, wanted - mean, 0), ridge
    shared, wanted = (pinned | ~present).all(axis=0), penalty.project(wanted)
    loosest = jnp.where(present & loose, abs(wanted), jnp.inf).argmin(axis=0)
    loosest = shared & loose & (jnp.arange(len(wanted))[:, None] == loosest)
    balance = -jnp.where(loosest, 0, wanted).sum(axis=0) - ridge
    nearest = jnp.where(loosest.any(axis=0), balance.clip(-1, 1), 0)
    return jnp.where(loosest, nearest, wanted), nearest - balance
