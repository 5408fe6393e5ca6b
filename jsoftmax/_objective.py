"""The objective and its gradient, written by hand, once, for every caller.

With logits `Z = θ Xᵀ`, probabilities `P = softmax(Z)`, one-hot labels `Y` and row weights `w`
that sum to one:

    f  = −Σᵢ wᵢ log P[yᵢ, i]  +  λ ‖W‖² / 2
    ∇f = (w · (P − Y)) X      +  λ W

`W` is `θ` without its last column, the intercept.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jsoftmax._design import Design, matmul


class Objective(NamedTuple):
    """The data of one problem. Logits are an argument so that a solver can keep them."""

    design: Design
    y: Int[Array, " n"]
    weights: Float[Array, " n"]

    def value(
        self, theta: Float[Array, "K d+1"], logits: Float[Array, "K n"], lam: Array
    ) -> tuple[Float[Array, ""], Float[Array, "K n"]]:
        """`f`, and the error `P − Y` that the gradient needs."""
        losses, error = cross_entropy(logits, self.y)
        return (self.weights * losses).sum() + (lam * penalised(theta) ** 2).sum() / 2, error

    def gradient(
        self, theta: Float[Array, "K d+1"], error: Float[Array, "K n"], lam: Array
    ) -> Float[Array, "K d+1"]:
        """`∇f`."""
        return self.design.pull_back(self.weights * error) + lam * penalised(theta)

    def proba(self, error: Float[Array, "K n"]) -> Float[Array, "K n"]:
        """`P`."""
        return error + one_hot(self.y, len(error))

    def curvature(self, error: Float[Array, "K n"]) -> Float[Array, "K n"]:
        """`w · P · (1 − P)`: the second derivative of the loss in each logit."""
        return self.weights * abs(error) * (1 - abs(error))


def cross_entropy(
    logits: Float[Array, "K n"], y: Int[Array, " n"]
) -> tuple[Float[Array, " n"], Float[Array, "K n"]]:
    """Each row's loss `−log P[y]`, and its derivative in the logits, `P − Y`.

    Taking out each row's largest logit prevents overflow. Summing the wrong classes apart from
    the right one keeps `1 − P[y]` exact for rows that are almost certain.
    """
    is_label = one_hot(y, len(logits))
    largest = lax.stop_gradient(_max_classes(logits))
    right = jnp.take_along_axis(logits, y[None], axis=0, mode="clip")[0] - largest
    wrong = jnp.where(is_label, 0, jnp.exp(logits - largest))
    all_wrong = sum_classes(wrong)
    losses = jnp.log1p(all_wrong + jnp.expm1(right)) - right
    return losses, jnp.where(is_label, -all_wrong, wrong) / (all_wrong + jnp.exp(right))


def penalised(theta: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
    """`W`: the parameters with zeros for the intercept."""
    return jnp.where(jnp.arange(theta.shape[-1]) < theta.shape[-1] - 1, theta, 0)


def one_hot(y: Int[Array, " n"], n_classes: int) -> Array:
    """`Y`."""
    return jnp.arange(n_classes, dtype=y.dtype)[:, None] == y


def sum_classes(values: Float[Array, "K n"]) -> Float[Array, " n"]:
    """`values.sum(axis=0)` as a product, which XLA runs several times faster on a CPU."""
    return matmul(jnp.ones(len(values), values.dtype), values)


def _max_classes(values: Float[Array, "K n"]) -> Float[Array, " n"]:
    """`values.max(axis=0)`, written out for few classes, where XLA's own is slow."""
    return functools.reduce(jnp.maximum, values) if len(values) <= 16 else values.max(axis=0)
