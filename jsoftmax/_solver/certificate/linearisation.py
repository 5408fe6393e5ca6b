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

        cone = jnp.where(pinned & ~system.absent[:, None], penalty.normal_cone(theta), 0)
        still = slots.gather(loose | (cone != 0).any(axis=0)) & system.live

        def multipliers() -> Array:
            fixed = system.gradient(slots.gather(slope), slots.gather(subgradient + radius * signs))
            found = system.multipliers(factor, matmul(factor, fixed), still)
            return slots.scatter(found, len(radius))

        forces = when(system.rows.careful, multipliers, -(slope + subgradient + radius * signs))
        walls = forces.clip(*cone)  # the bounds' share
        wanted = jnp.where(loose, (forces - walls) / radius, signs)
        dual, tilt = _balanced(penalty, wanted, loose, pinned, system.absent, sums / radius)
        sums = jnp.where(radius > 0, radius * tilt, sums)
        if penalty.bounded:
            leaning = split | (walls != 0).any(axis=0)
            dual = jnp.where(leaning, wanted, dual)
            rest = (subgradient + radius * penalty.project(dual) * pinned).sum(axis=0)
            shared = (pinned | system.absent[:, None]).all(axis=0)
            walls, left = _walls_balanced(walls, cone, rest, shared)
            sums = jnp.where(leaning, left, sums)
        return cls(
            slots.gather(subgradient + radius * penalty.project(dual) + walls),
            slots.gather(sums),
            lam * penalty.fenchel_young_gap(jnp.where(involved, theta, 0), dual)
            + penalty.slackness(theta, walls),
            wanted,
        )


def _walls_balanced(walls: Array, cone: Array, rest: Array, shared: Array) -> tuple[Array, Array]:
    """The bounds' multipliers, and what each column then sums to with the `rest` of the penalty.

    In a column that all classes share, one of them makes that zero. If none can, there are none.
    """
    changed = walls - (rest + walls.sum(axis=0))
    able = (cone != 0).any(axis=0) & (changed == changed.clip(*cone))
    chosen = jnp.arange(len(walls))[:, None] == jnp.where(able, abs(changed), -1).argmax(axis=0)
    balanced = able.any(axis=0) & (walls != 0).any(axis=0)
    evened = jnp.where(balanced, jnp.where(chosen, changed, walls), 0)
    return jnp.where(shared, evened, walls), jnp.where(balanced, 0, rest)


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
