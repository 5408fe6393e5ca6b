"""A data set made ready for the solver: centred, scaled, measured, and reduced if it is wide."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jsoftmax._objective.design import Design, Matrix, matmul
from jsoftmax._objective.objective import Objective
from jsoftmax._objective.penalties import Penalty
from jsoftmax._solver.planning.plan import Plan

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


class Problem(NamedTuple):
    """All that the solver needs to know about the data. Nothing here depends on λ."""

    objective: Objective
    variance: Float[Array, " d+1"]  # of each feature; for the column of ones, its scale
    mean_square: Float[Array, " d+1"]
    square_norms: Float[Array, " n"]  # of each row, by `Penalty.lightness`; see `prepare`
    leverage: Float[Array, " n"]  # about 1 for most rows, and high for one with a rare feature
    shares: Float[Array, " K"]  # of each class in the weight
    distortion: Float[Array, ""]  # of the rows by their rotation, over their lengths

    @property
    def absent(self) -> Bool[Array, " K"]:
        """The classes without rows, if an intercept can take all probability from them."""
        return (self.shares == 0) & (self.objective.design.scale[-1] > 0)

    def unpenalised(self, lam: Array) -> Bool[Array, " d+1"]:
        """Of the columns that are on."""
        penalty = self.objective.penalty
        return (lam * (penalty.l2 + penalty.l1) == 0) & (self.objective.design.scale > 0)

    def recentred(self) -> Problem:
        """The same, shifted only where a column lies farther from zero than it spreads. The mean
        of a column with one huge cell is far from all other rows."""
        design = self.objective.design
        shift = jnp.pad(design.shift, (0, 1)) * design.scale
        kept = shift**2 > self.variance
        moved = self._replace(mean_square=self.mean_square + jnp.where(kept, 0, shift**2))
        return moved.with_design(shift=jnp.where(kept[:-1], design.shift, 0))

    def with_design(self, **changes: object) -> Problem:
        design = self.objective.design._replace(**changes)  # type: ignore[arg-type]
        return self._replace(objective=self.objective._replace(design=design))

    def ridge(self, lam: Array) -> Float[Array, " d+1"]:
        """The penalty's curvature along each feature, or the damping where it has none."""
        ridge = lam * self.objective.penalty.l2
        return jnp.where(ridge > 0, ridge, DAMPING * self.variance)


class Coordinates(NamedTuple):
    """The map between the solver's parameters and those of the caller's columns."""

    columns: Design  # without its rows
    centred: Bool[Array, " d+1"]  # the columns that sum to zero over the classes
    span: Float[Array, "d n"] | None  # an orthonormal basis of the rows, for wide data

    def to_original(self, theta: Array) -> Array:
        if self.span is not None:
            theta = jnp.hstack([matmul(theta[:, :-1], self.span.T), theta[:, -1:]])
        return self._centre(self.columns.to_original(theta))

    def from_original(self, theta: Array) -> Array:
        theta = self.columns.from_original(self._centre(theta))
        if self.span is not None:
            theta = jnp.hstack([matmul(theta[:, :-1], self.span), theta[:, -1:]])
        return theta

    def _centre(self, theta: Array) -> Array:
        return theta - self.centred * theta.mean(axis=0)


def prepare(plan: Plan, X: Matrix, terms: Terms) -> tuple[Problem, Coordinates]:
    """Set up the problem.

    If the plan says so, the n rows are rotated into their own span, which holds the optimum and
    has n dimensions where `X` has d. Otherwise `X` is not copied.
    """
    weights, ones = terms.weights, jnp.ones_like(terms.factors, shape=len(terms.factors) + 1)
    layout = plan.layout.exact()
    mean, variance = Design(X, 0 * ones[1:], ones, layout).moments(weights)
    shift = jnp.where(terms.fit_intercept, mean, 0)
    scale = jnp.where(terms.standardize & (variance > 0), variance**-0.5, 1)
    scale = jnp.where(terms.fit_intercept & (variance == 0), 0, scale)  # the intercept's work
    intercept = jnp.full(1, terms.fit_intercept, weights.dtype)
    design = Design(X, shift, jnp.concatenate([scale, intercept]), layout)
    penalty = Penalty.of(terms.factors, terms.l1_ratio, plan.penalty)
    coordinates = Coordinates(design._replace(X=None), penalty.centred(plan.n_classes), None)

    distortion = jnp.zeros_like(ones[0])
    if plan.in_span:
        distortion += jnp.finfo(ones.dtype).eps * len(ones) ** 0.5
        rows = design.rows(jnp.arange(len(weights)))[:, :-1]
        span = jnp.linalg.qr(jnp.where(weights > 0, rows.T, 0))[0]
        design = Design.plain(matmul(rows, span))
        design = design._replace(scale=design.scale.at[-1:].set(intercept), layout=layout)
        coordinates, penalty = coordinates._replace(span=span), Penalty.of(jnp.ones_like(weights))
        mean, variance = design.moments(weights)

    objective = Objective(design, terms.y, weights, penalty, terms.offset)
    squares = design.scale[:-1] ** 2
    varying = (variance > 0).sum(dtype=weights.dtype)
    rarity = jnp.where(variance > 0, 1 / (variance * varying), 0)
    off_centre = (mean - design.shift) ** 2 * squares
    # Without an intercept, a row's square length is at most twice these two parts of it.
    lightness = penalty.lightness[:-1]

    def measure(block: Objective) -> tuple[Array, Array]:
        shares = matmul(block.targets(plan.n_classes), block.weights)
        return shares, block.design.X.square_times(jnp.stack([squares * lightness, rarity]), mean)

    shares, norms = objective.fold(measure, squares=True)
    norms = jnp.where(weights > 0, norms, 0)
    problem = Problem(
        objective,
        variance=jnp.concatenate([variance * squares, intercept]),
        mean_square=jnp.concatenate([variance * squares + off_centre, intercept]),
        square_norms=norms[0] + (off_centre * lightness).sum(),
        leverage=norms[1] + 0.1,
        shares=shares,
        distortion=distortion,
    )
    return problem, coordinates
