"""A penalty per unit of λ: `Σⱼ l2ⱼ ‖Wⱼ‖² / 2 + l1ⱼ ‖Wⱼ‖`, over the columns `Wⱼ` of `θ`.

That is the elastic net (Zou and Hastie 2005). Its nonsmooth part is a sum of Euclidean lengths of
blocks of coefficients, and a subclass says what the blocks are. The intercept's weights are zero.
"""

from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float


class Hold(NamedTuple):
    """What the bounds do to the loss's gradient."""

    slope: Float[Array, "K d+1"]  # with their multipliers added
    margin: Float[Array, "K d+1"]  # the error in the gradient that a multiplier can take up
    slack: Float[Array, ""]  # what the multipliers cost the proof


@dataclass(frozen=True, eq=False)
class Penalty:
    """The weights of the two parts on each column. By default each coefficient is a block."""

    l2: Float[Array, " d+1"]
    l1: Float[Array, " d+1"]
    smooth: ClassVar[bool] = False  # `l1` is zero
    grouped: ClassVar[bool] = False  # a block is a whole column
    bounded: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        names = [field.name for field in fields(dataclass(cls, frozen=True, eq=False))]
        jax.tree_util.register_dataclass(cls, names, [])

    @classmethod
    def of(cls, factors: Float[Array, " d"], l1_ratio: ArrayLike = 0, *more: Array) -> Self:
        factors = jnp.pad(factors, (0, 1))
        return cls(factors * (1 - l1_ratio), factors * l1_ratio, *more)

    # What a subclass may change.

    def value(self, theta: Float[Array, "K d+1"]) -> Float[Array, ""]:
        return (self.l2 * theta**2).sum() / 2 + (self.l1 * self.norms(theta)).sum()

    def norms(self, theta: Float[Array, "K d+1"]) -> Array:
        """The length of each block."""
        return abs(theta)

    def block_sums(self, values: Float[Array, "K d+1"]) -> Array:
        return values

    def prox_metric(self, diagonal: Float[Array, "K d+1"]) -> Array:
        """The least diagonal above this one whose inverse `prox` can take as its `length`."""
        return diagonal

    def centred(self, n_classes: int) -> Bool[Array, " d+1"]:
        """The columns that sum to zero over the classes at an optimum."""
        return jnp.ones_like(self.l1, bool)

    def limits(self) -> Float[Array, "2 ... d+1"]:
        """The lower and the upper bounds."""
        return jnp.stack([jnp.full_like(self.l1, end)[None] for end in (-jnp.inf, jnp.inf)])

    def normal_cone(self, theta: Array) -> Float[Array, "2 K d+1"]:
        """The least and the greatest multiplier that a bound can have here."""
        return jnp.zeros((2, *theta.shape), theta.dtype)

    def slackness(self, theta: Array, multipliers: Array) -> Float[Array, ""]:
        """What such multipliers add to a duality gap."""
        return jnp.zeros((), theta.dtype)

    # What follows from those.

    def hold(self, theta: Array, slope: Array, lam: Array) -> Hold:
        """Let the bounds take all of the objective's gradient that they can."""
        balance, cone = (
            -lam * (self.l2 * theta + self.l1 * self.signs(theta)),
            self.normal_cone(theta),
        )
        multipliers = (balance - slope).clip(*cone)
        margin = jnp.where(jnp.isinf(cone).all(axis=0), jnp.inf, abs(multipliers))
        slope = jnp.where(multipliers != 0, balance, slope)
        return Hold(slope, margin, self.slackness(theta, multipliers))

    def without_bounds(self) -> Bool[Array, " d+1"]:
        return jnp.isinf(self.limits()).all(axis=(0, 1))

    def prox(self, theta: Array, step: Array, length: Array) -> Array:
        """`step`, changed to end at the proximal point of `length` times the nonsmooth part.

        This is soft thresholding. As a step, it stays exact however small it is beside `theta`.
        """
        end, threshold = theta + step, length * self.l1
        norms = self.norms(end)
        return jnp.where(norms > threshold, step - threshold * (end / norms), -theta)

    def increase(self, theta: Array, step: Array) -> Float[Array, ""]:
        """How much `step` adds to the nonsmooth part, exact however short the step is."""
        squares = self.block_sums(step * (2 * theta + step))
        both = self.norms(theta) + self.norms(theta + step)
        return (self.l1 * squares / jnp.where(both > 0, both, 1)).sum()

    def signs(self, theta: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """Each block over its length, or zero."""
        norms = self.norms(theta)
        return jnp.where(norms > 0, theta / norms, 0)

    def project(self, dual: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """The nearest point of the dual norm's unit ball."""
        return dual / jnp.maximum(self.norms(dual), 1)

    def fenchel_young_gap(self, theta: Array, dual: Array) -> Float[Array, ""]:
        """The nonsmooth part less its linearisation by `project(dual)`, with no cancellation."""
        apart = self.norms(self.signs(theta) - self.project(dual)) ** 2
        inside = 1 - jnp.minimum(self.norms(dual), 1) ** 2
        return (self.l1 * self.norms(theta) * (apart + inside)).sum() / 2

    @property
    def convexity(self) -> Float[Array, ""]:
        """The modulus of strong convexity: the least curvature along any feature."""
        return self.l2[:-1].min()

    @property
    def inverse_factors(self) -> Float[Array, " d+1"]:
        """The least penalty of any feature over each one's; ones if a feature has none."""
        factors = self.l2 + self.l1
        return jnp.where(factors[:-1].min() * factors > 0, factors[:-1].min() / factors, 1)
