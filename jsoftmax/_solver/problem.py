"""What the solver knows of a data set."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jsoftmax._objective.design import Design
from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.objective import Objective
from jsoftmax._objective.penalties.bounds import snapped

# Curvature added along each unpenalised feature, as a share of its variance. It bounds the steps
# of a class that has run out of rows to fit.
DAMPING = 1e-13


class Terms(NamedTuple):
    """What defines a problem, apart from `X` and λ."""

    y: Array  # (n,) labels or (K, n) probabilities
    weights: Float[Array, " n"]  # summing to one; rows without weight have no say
    offset: Float[Array, "K n"] | None
    fit_intercept: Bool[Array, ""]
    standardize: Bool[Array, ""]
    l1_ratio: Float[Array, ""]
    factors: Float[Array, " d"]  # of the penalty
    bounds: Float[Array, "2 K d"] | None = None


class Coordinates(NamedTuple):
    """The map between the solver's parameters and those of the caller's columns."""

    columns: Design  # without its rows
    centred: Bool[Array, " d+1"]  # the columns that sum to zero over the classes
    span: Float[Array, "d n"] | None  # an orthonormal basis of the rows, for wide data
    box: Float[Array, "2 K d+1"] | None  # the caller's bounds

    def to_original(self, theta: Array) -> Array:
        if self.span is not None:
            theta = jnp.hstack([matmul(theta[:, :-1], self.span.T), theta[:, -1:]])
        columns = self.columns
        if self.box is not None:  # before the intercepts, which take up what that moves
            theta = snapped(theta * columns.scale, self.box, columns.scale.dtype)
            columns = columns._replace(scale=jnp.ones_like(columns.scale))
        return self._centre(columns.to_original(theta))

    def from_original(self, theta: Array) -> Array:
        theta = self.columns.from_original(self._centre(theta))
        if self.span is not None:
            theta = jnp.hstack([matmul(theta[:, :-1], self.span), theta[:, -1:]])
        return theta

    def _centre(self, theta: Array) -> Array:
        return theta - self.centred * theta.mean(axis=0)


class Problem(NamedTuple):
    """All that the solver needs to know about the data. Nothing here depends on λ."""

    objective: Objective
    coordinates: Coordinates
    variance: Float[Array, " d+1"]  # of each feature; for the column of ones, its scale
    mean_square: Float[Array, " d+1"]
    square_norms: Float[Array, " n"]  # of each row, by `Penalty.inverse_factors`; see `prepare`
    leverage: Float[Array, " n"]  # about 1 for most rows, and high for one with a rare feature
    shares: Float[Array, " K"]  # of each class in the weight
    distortion: Float[Array, ""]  # of the rows by their rotation, over their lengths
    std: Float[Array, " d"]  # of the caller's columns, for the model to keep

    @property
    def absent(self) -> Bool[Array, " K"]:
        """The classes without rows, if an intercept can take all probability from them."""
        return (self.shares == 0) & (self.objective.design.scale[-1] > 0)

    @property
    def centring(self) -> Float[Array, " K"]:
        """The weights of a mean over the classes, which a ridge's optimum has at zero.

        The absent classes are left out: a share of the others' steps would slow the fit tenfold.
        """
        present = ~self.absent | ((~self.absent).sum() < 2)
        return present / present.sum(dtype=self.shares.dtype)

    def unpenalised(self, lam: Array) -> Bool[Array, " d+1"]:
        """Of the columns that are on."""
        penalty = self.objective.penalty
        return (lam * (penalty.l2 + penalty.l1) == 0) & (self.objective.design.scale > 0)

    def recentred(self) -> Self:
        """The same, shifted only where a column lies farther from zero than it spreads. The mean
        of a column with one huge cell is far from all other rows."""
        design = self.objective.design
        shift = jnp.pad(design.shift, (0, 1)) * design.scale
        kept = shift**2 > self.variance
        moved = self._replace(mean_square=self.mean_square + jnp.where(kept, 0, shift**2))
        return moved.with_design(shift=jnp.where(kept[:-1], design.shift, 0))

    def with_design(self, **changes: object) -> Self:
        design = self.objective.design._replace(**changes)  # type: ignore[arg-type]
        return self._replace(objective=self.objective._replace(design=design))

    def ridge(self, lam: Array) -> Float[Array, " d+1"]:
        """The penalty's curvature along each feature, or the damping where it has none."""
        ridge = lam * self.objective.penalty.l2
        return jnp.where(ridge > 0, ridge, DAMPING * self.variance)
