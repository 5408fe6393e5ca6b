"""Each class's curvature as a centre of its own, and a spread about that centre.

The rows on which a class is in bound lie together, far from the origin. Along their mean the
curvature stands far above what a diagonal, or a matrix that all classes share, can describe.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.design import Design
from jsoftmax._objective.kernels import matmul, sum_classes, sum_rows


class Centres(NamedTuple):
    """Sums over the rows, weighted by each class's curvature."""

    mass: Float[Array, "K 1"]
    sums: Float[Array, "K d+1"]

    @classmethod
    def of(cls, block: Design, curvature: Float[Array, "K n"]) -> Self:
        return cls(sum_rows(curvature)[:, None], block.rmatmul(curvature))

    @property
    def means(self) -> Float[Array, "K d+1"]:
        """With zeros in the intercept's column."""
        return jnp.where(self.mass > 0, self.sums / self.mass, 0).at[:, -1].set(0)


class DiagonalPlusLowRank(NamedTuple):
    """For each class, `P = D (I − a bᵀ)`.

    `D` undoes the spread: it scales each feature by `across`, and by `along` more in the directions
    of a basis, if there is one. The second factor undoes the centre.
    """

    basis: Float[Array, "d+1 r"]
    along: Float[Array, "K r"]
    across: Float[Array, "K d+1"]
    a: Float[Array, "K d+1"]
    b: Float[Array, "K d+1"]

    @classmethod
    def blank(cls, n_classes: int, width: int, rank: int, dtype: jnp.dtype) -> Self:
        shapes = (width, rank), (n_classes, rank), *[(n_classes, width)] * 3
        return cls(*(jnp.zeros(shape, dtype) for shape in shapes))

    @classmethod
    def of(cls, basis: Array, along: Array, across: Array, centres: Centres, ones: Array) -> Self:
        """An intercept, if the column of `ones` is on, takes up the centre. Without one, steps
        along the centre are shortened."""
        b = cls(basis, along, across, across, across)._scaled(centres.means) * centres.mass**0.5
        root = jnp.sqrt(1 + (b**2).sum(axis=1, keepdims=True))
        last = jnp.arange(b.shape[1]) == b.shape[1] - 1
        return cls(basis, along, across, jnp.where(ones > 0, last, b / (root * (root + 1))), b)

    def matvec(self, u: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        step = self._scaled(u - self.a * (self.b * u).sum(axis=1, keepdims=True))
        return step - sum_classes(step) / len(step)

    def rmatvec(self, gradient: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        u = self._scaled(gradient)
        return u - self.b * (self.a * u).sum(axis=1, keepdims=True)

    def _scaled(self, u: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        if not self.along.size:
            return u * self.across
        return u * self.across + matmul(matmul(u, self.basis) * self.along, self.basis.T)
