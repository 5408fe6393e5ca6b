"""A data set made ready for the solver: centred, scaled, measured, and reduced if it is wide."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jsoftmax._design import Design, column_moments, matmul, square_norms
from jsoftmax._objective import Objective


class Problem(NamedTuple):
    """All that the solver needs to know about the data. Nothing here depends on λ."""

    objective: Objective
    variance: Float[Array, " d+1"]  # of each feature; for the column of ones, its scale
    mean_square: Float[Array, " d+1"]
    square_norms: Float[Array, " n"]  # of each row, to within a factor of two
    leverage: Float[
        Array, " n"
    ]  # how unusual each row is, about 1 for most: high if it has a rare feature


class Coordinates(NamedTuple):
    """The map between the solver's parameters and those of the caller's columns."""

    columns: Design  # without its rows
    span: Float[Array, "d n"] | None  # an orthonormal basis of the rows, for wide data

    def to_original(self, theta: Array) -> Array:
        if self.span is not None:
            theta = jnp.hstack([matmul(theta[:, :-1], self.span.T), theta[:, -1:]])
        theta = self.columns.to_original(theta)
        return theta - theta.mean(axis=0)

    def from_original(self, theta: Array) -> Array:
        theta = self.columns.from_original(theta - theta.mean(axis=0))
        if self.span is not None:
            theta = jnp.hstack([matmul(theta[:, :-1], self.span), theta[:, -1:]])
        return theta


def prepare(
    X: Float[Array, "n d"],
    y: Int[Array, " n"],
    weights: Float[Array, " n"],
    fit_intercept: Array | bool,
    standardize: Array | bool,
    *,
    in_span: bool,
) -> tuple[Problem, Coordinates]:
    """Set up the problem. `weights` sum to one, and rows without weight have no say in it.

    With `in_span`, the n rows are rotated into their own span, which holds the optimum and has
    n dimensions where `X` has d. Otherwise `X` is not copied.
    """
    mean, variance = column_moments(X, weights)
    shift = jnp.where(fit_intercept, mean, 0)
    scale = jnp.where(standardize & (variance > 0), variance**-0.5, 1)
    scale = jnp.where(fit_intercept & (variance == 0), 0, scale)  # the intercept does their work
    intercept = jnp.full(1, fit_intercept, X.dtype)
    design = Design(X, shift, jnp.concatenate([scale, intercept]))
    coordinates = Coordinates(design._replace(X=X[:0]), span=None)

    if in_span:
        rows = design.rows(jnp.arange(len(X)))[:, :-1]
        span = jnp.linalg.qr(jnp.where(weights > 0, rows.T, 0))[0]
        design = Design.plain(matmul(rows, span))
        design = design._replace(scale=design.scale.at[-1:].set(intercept))
        coordinates = coordinates._replace(span=span)
        mean, variance = column_moments(design.X, weights)

    scale = design.scale[:-1]
    spread = jnp.where(variance > 0, (variance * (variance > 0).sum(dtype=X.dtype)) ** -0.5, 0)
    offset = (mean - design.shift) * scale
    norms = square_norms(design.X, mean, jnp.stack([scale, spread]))
    norms = jnp.where(weights > 0, norms, 0)
    problem = Problem(
        Objective(design, y, weights),
        variance=jnp.concatenate([variance * scale**2, intercept]),
        mean_square=jnp.concatenate([variance * scale**2 + offset**2, intercept]),
        square_norms=norms[0] + (offset**2).sum(),
        leverage=norms[1] + 0.1,
    )
    return problem, coordinates
