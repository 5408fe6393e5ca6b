"""The exact Newton system in some of the parameters, accurate on nearly equal columns too.

Each class has m slots, for columns of its own choosing. Two changes of variables keep the system's
factor accurate. Each class's features are whitened before the Hessian is summed, as in CholeskyQR2
(Fukaya, Nakatsukasa, Yanagisawa and Yamamoto 2014). And where all classes have the same column,
one's slot stands for moving them all together, which the loss cannot feel.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.objective import Objective
from jsoftmax._solver.certificate.duality import RowTerms
from jsoftmax._solver.certificate.rows import Rows
from jsoftmax._solver.cholesky import whiten
from jsoftmax._solver.control import when

_MOST_LOST = 1e-3  # of the Hessian to rounding, before it is summed a second time


class Slots(NamedTuple):
    """The parameters that take part."""

    columns: Int[Array, "K m"]
    used: Bool[Array, "K m"]
    common: Bool[Array, "K m"]  # stands for all classes
    curved: Bool[Array, "K m"]  # has a feature of its own

    @classmethod
    def of(
        cls, urgency: Float[Array, "K d+1"], m: int, absent: Array, leader: Array, held: Array
    ) -> Self:
        """Each class's m most urgent columns, of those with any urgency, unless `held`."""
        K, width = urgency.shape
        everything = jnp.broadcast_to(jnp.arange(width), urgency.shape)
        columns = everything if m == width else lax.top_k(urgency, m)[1]
        used = jnp.take_along_axis((urgency > 0) & ~held, columns, axis=1)
        slots = cls(columns, used, used, used)
        shared = (slots.scatter(used, width) | absent[:, None]).all(axis=0)
        common = used & shared[columns] & (jnp.arange(K) == leader)[:, None]
        return cls(columns, used, common, used & ~common & ~absent[:, None])

    def gather(self, values: Array) -> Float[Array, "K m"]:
        """From a value for each column, or for each parameter."""
        values = jnp.broadcast_to(values, (len(self.used), values.shape[-1]))
        picked = jnp.take_along_axis(values, self.columns, axis=1)
        return jnp.where(self.used, picked, jnp.zeros_like(picked))

    def scatter(self, values: Array, width: int) -> Float[Array, "K d+1"]:
        """The inverse of `gather`, with zeros elsewhere."""
        zeros = jnp.zeros((len(values), width), values.dtype)
        values = jnp.where(self.used, values, zeros[0, 0])
        return zeros.at[jnp.arange(len(values))[:, None], self.columns].set(values)

    def features(self, features: Float[Array, "d+1 n"]) -> Float[Array, "K m n"]:
        every = self.columns.shape[1] == len(features)
        return jnp.where(self.curved[..., None], features if every else features[self.columns], 0)

    def column_sums(self, values: Float[Array, "K m x"]) -> Float[Array, "K m x"]:
        """For each slot, the sum over the used slots of its column."""
        columns = self.columns.ravel()
        first = (columns[:, None] == columns).argmax(axis=1)
        flat = jnp.where(self.used[..., None], values, 0).reshape(len(first), -1)
        return jnp.zeros_like(flat).at[first].add(flat)[first].reshape(values.shape)


class Chunk(NamedTuple):
    """Some rows, as the system sees them."""

    weights: Float[Array, " n"]
    proba: Float[Array, "K n"]
    curvature: Float[Array, "K n"]
    features: Float[Array, "d+1 n"]
    whitened: Float[Array, "K m n"]  # the features of each class's slots


class System(NamedTuple):
    """The loss's Hessian on some rows, which is no greater than that on all. M is K·m."""

    rows: Rows
    theta: Float[Array, "K d+1"]
    absent: Bool[Array, " K"]
    slots: Slots
    live: Bool[Array, "K m"]  # has any curvature, of the loss or of the penalty
    basis: Float[Array, "K m m"]
    hessian: Float[Array, "M M"]  # in the changed variables

    @classmethod
    def of(cls, rows: Rows, theta: Array, absent: Array, slots: Slots, ridge: Array) -> Self:
        (K, m), total = slots.used.shape, rows.total
        same = jnp.eye(m, dtype=bool)

        def gram(features: Array, curvature: Array) -> Array:
            return matmul(features * curvature[:, None], features.mT)

        def add_grams(grams: Array, block: Objective, features: Array) -> Array:
            curvature = RowTerms.of(block, theta).curvature
            return grams + gram(slots.features(features), curvature)

        zeros = jnp.zeros((K, m, m), theta.dtype)
        diagonal = jnp.where(slots.curved, ridge, 1)[:, None]
        grams = total(rows.reduce(add_grams, zeros)) + jnp.where(same, diagonal, 0)
        own = slots.used & ~slots.common
        basis = jnp.where(own[:, None] & own[..., None], jax.vmap(whiten)(grams)[0], 0)

        live = slots.curved | (slots.used & (ridge > 0))
        hessian = jnp.zeros((K * m, K * m), theta.dtype)
        system = cls(rows, theta, absent, slots, live, basis, hessian)

        def add(sums: tuple[Array, Array], chunk: Chunk) -> tuple[Array, Array]:
            roots = chunk.proba * jnp.sqrt(chunk.weights)
            scaled = (chunk.whitened * roots[:, None]).reshape(K * m, -1)
            within = gram(chunk.whitened, chunk.curvature)
            return sums[0] + within, sums[1] + matmul(scaled, scaled.T)

        within, between = total(system.reduce(add, (zeros, system.hessian)))
        one_class = jnp.eye(K, dtype=bool)[:, None, :, None]
        hessian = jnp.where(one_class, within[:, :, None], -between.reshape(K, m, K, m))
        return system._replace(hessian=hessian.reshape(K * m, -1))

    def rmatvec(self, gradients: Float[Array, "K m x"], sums: Array | None = None) -> Array:
        """Gradients in the changed variables, given their `sums` over each column if known."""
        sums = self.slots.column_sums(gradients) if sums is None else sums
        pulled = jnp.where(self.slots.common[..., None], sums, matmul(self.basis, gradients))
        return jnp.where(self.live[..., None], pulled, 0).reshape(len(self.hessian), -1)

    def gradient(
        self, slope: Array, subgradient: Array, sums: Array | None = None
    ) -> Float[Array, "M 1"]:
        """`rmatvec` for the loss's `slope`, whose sums are zero, plus a penalty's."""
        sums = self.slots.column_sums(subgradient[..., None]) if sums is None else sums[..., None]
        return self.rmatvec((slope + subgradient)[..., None], sums)

    def matvec(self, steps: Float[Array, "M x"]) -> Float[Array, "K m x"]:
        """The transpose of `rmatvec`."""
        steps = jnp.where(self.live[..., None], steps.reshape(*self.live.shape, -1), 0)
        together = self.slots.column_sums(jnp.where(self.slots.common[..., None], steps, 0))
        return matmul(self.basis.mT, steps) + jnp.where(self.slots.used[..., None], together, 0)

    def multipliers(
        self, factor: Array, gradient: Float[Array, "M 1"], held: Bool[Array, "K m"]
    ) -> Float[Array, "K m"]:
        """The Lagrange multipliers that keep the `held` slots still, for a gradient times `factor`.

        They are the forces left after a Newton step in the others. On a steep column, the force
        before that step is all rounding.
        """

        order = jnp.argsort(~held.ravel())
        first, same = held.ravel()[order], jnp.eye(held.size, dtype=factor.dtype)
        forces = self.matvec(factor.T).reshape(factor.shape)[order].T * first
        triangle = jnp.linalg.qr(jnp.hstack([forces, -gradient]), mode="r")
        square, target = jnp.where(first, triangle[:, :-1], same), triangle[:, -1:] * first[:, None]
        found = lax.linalg.triangular_solve(square, target, left_side=True)
        return same[0].at[order].set(found[:, 0]).reshape(held.shape)

    def reduce[Carry](self, visit: Callable[[Carry, Chunk], Carry], first: Carry) -> Carry:
        """`visit(carry, chunk)` for this device's rows."""

        def on_block(carry: Carry, block: Objective, features: Array) -> Carry:
            # Fewer classes on a row have less curvature, so they too give a lower bound.
            mass = block.weights * RowTerms.of(block, self.theta).proba
            mass = jnp.where(mass > self.rows.least, mass, 0)
            top = jnp.arange(len(mass))[:, None] == mass.argmax(axis=0)
            weights = mass.sum(axis=0)
            proba = jnp.where(weights > 0, mass / weights, top)
            others = jnp.where(top, jnp.where(top, 0, proba).sum(axis=0), 1 - proba)
            whitened = matmul(self.basis, self.slots.features(features))
            return visit(carry, Chunk(weights, proba, mass * others, features, whitened))

        return self.rows.reduce(on_block, first)

    def factor(self, stiffness: Float[Array, "M M"]) -> tuple[Float[Array, "M M"], Array]:
        """As `whiten`, for the Hessian plus a penalty's, which is given in the slots."""
        shape, live = (*self.live.shape, -1), self.live.ravel()
        penalty = self.rmatvec(self.rmatvec(stiffness.reshape(shape)).T.reshape(shape))

        def whitened(matrix: Array) -> tuple[Array, Array]:
            matrix = jnp.where(live & live[:, None], matrix, jnp.eye(len(live), dtype=bool))
            factor, lost = whiten(matrix)
            return factor, jnp.where((jnp.diag(matrix) > 0).all(), lost, jnp.inf)

        if self.rows.careful is False:
            return whitened(self.hessian + penalty)

        def turn(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            turns, old, _ = carry  # a loop, so that both turns share one piece of compiled code
            matrix = when(turns > 0, lambda: self._whitened(old, penalty), self.hessian + penalty)
            new, lost = whitened(matrix)
            return turns + 1, when(turns > 0, lambda: matmul(new, old), new), lost

        def wanted(carry: tuple[Array, Array, Array]) -> Array:
            return (carry[0] == 0) | ((carry[0] == 1) & (carry[2] > _MOST_LOST) & self.rows.careful)

        return lax.while_loop(wanted, turn, (jnp.int32(0), penalty, penalty[0, 0]))[1:]

    def _whitened(self, factor: Array, penalty: Array) -> Float[Array, "M M"]:
        """`factor @ (hessian + penalty) @ factor.T`, summed anew from rows that `factor` has met.

        It costs K times as much, and resolves what a huge row hides by tying classes together.
        """
        blocks = factor.T.reshape(*self.live.shape, -1)

        def add(total: Array, chunk: Chunk) -> Array:
            mean = matmul(factor, (chunk.whitened * chunk.proba[:, None]).reshape(len(factor), -1))

            def add_class(k: Array, total: Array) -> Array:
                apart = matmul(blocks[k].T, chunk.whitened[k]) - mean
                return total + matmul(apart * chunk.weights * chunk.proba[k], apart.T)

            return lax.fori_loop(0, len(blocks), add_class, total)

        loss = self.rows.total(self.reduce(add, jnp.zeros_like(factor)))
        return loss + matmul(matmul(factor, penalty), factor.T)
