"""The penalty per unit of λ: `Σⱼ l2ⱼ ‖Wⱼ‖² / 2 + l1ⱼ ‖Wⱼ‖`, over the columns `Wⱼ` of `θ`.

The second norm is the sum of absolute values, or the Euclidean length for the group penalty. The
intercept's column has zero weights.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

Kind = Literal["l2", "l1", "group"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Penalty:
    """The weights of the two norms on each column."""

    l2: Float[Array, " d+1"]
    l1: Float[Array, " d+1"]
    kind: Kind = field(metadata={"static": True})

    @classmethod
    def of(cls, factors: Float[Array, " d"], l1_ratio: ArrayLike = 0, kind: Kind = "l2") -> Penalty:
        factors = jnp.pad(factors, (0, 1))
        return cls(factors * (1 - l1_ratio), factors * l1_ratio, kind)

    @property
    def convexity(self) -> Float[Array, ""]:
        """The least curvature along any feature."""
        return self.l2[:-1].min()

    @property
    def lightness(self) -> Float[Array, " d+1"]:
        """The least penalty of any feature over each one's; ones if a feature has none."""
        factors = self.l2 + self.l1
        return jnp.where(factors[:-1].min() * factors > 0, factors[:-1].min() / factors, 1)

    def value(self, theta: Float[Array, "K d+1"]) -> Float[Array, ""]:
        smooth = (self.l2 * theta**2).sum() / 2
        return smooth if self.kind == "l2" else smooth + (self.l1 * self.sizes(theta)).sum()

    def sizes(self, theta: Float[Array, "K d+1"]) -> Array:
        """The size of each entry or, for the group penalty, of each column."""
        return jnp.linalg.norm(theta, axis=0, keepdims=True) if self.kind == "group" else abs(theta)

    def signs(self, theta: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """`theta` over its sizes, or zero."""
        sizes = self.sizes(theta)
        return jnp.where(sizes > 0, theta / sizes, 0)

    def project(self, dual: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """The nearest point with no size above one."""
        return dual / jnp.maximum(self.sizes(dual), 1)

    def slack(self, theta: Array, dual: Array) -> Float[Array, ""]:
        """The second norm less its linearisation by `project(dual)`, with no cancellation."""
        apart = self.sizes(self.signs(theta) - self.project(dual)) ** 2
        inside = 1 - jnp.minimum(self.sizes(dual), 1) ** 2
        return (self.l1 * self.sizes(theta) * (apart + inside)).sum() / 2

    def growth(self, theta: Array, step: Array) -> Float[Array, ""]:
        """How much `step` adds to the second norm, exact however short the step is."""
        squares = step * (2 * theta + step)
        if self.kind == "group":
            squares = squares.sum(axis=0)
        both = self.sizes(theta) + self.sizes(theta + step)
        return (self.l1 * squares / jnp.where(both > 0, both, 1)).sum()

    def shrink(self, theta: Array, step: Array, length: Array) -> Array:
        """`step`, changed to end at the proximal point of `length` times the second norm."""
        end, by = theta + step, length * self.l1
        sizes = self.sizes(end)
        return jnp.where(sizes > by, step - by * (end / sizes), -theta)

    def centred(self, n_classes: int) -> Bool[Array, " d+1"]:
        """The columns that sum to zero over the classes at an optimum. L1 prefers the median."""
        return (self.l1 == 0) | (self.kind != "l1" or n_classes == 2)
