"""The objective and its gradient, written by hand, once, for every caller.

With logits `Z = θ Xᵀ + offset`, probabilities `P = softmax(Z)`, targets `Y` (one-hot labels, or
probabilities) and row weights `w` that sum to one:

    f  = −Σᵢ wᵢ Σₖ Y[k, i] log P[k, i]  +  λ ‖W‖² / 2
    ∇f = (w · (P − Y)) X                +  λ W

`W` is `θ` without its last column, the intercept. `_penalty.py` has the other penalties.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jsoftmax._objective.design import Dense, Design, matmul, sum_rows
from jsoftmax._objective.penalties import Penalty


class Objective(NamedTuple):
    """The data of one problem."""

    design: Design
    y: Int[Array, " n"] | Float[Array, "K n"]
    weights: Float[Array, " n"]
    penalty: Penalty
    offset: Float[Array, "K n"] | None = None

    def evaluate(
        self, theta: Float[Array, "K d+1"], lam: Array
    ) -> tuple[Float[Array, ""], Float[Array, "K d+1"], Float[Array, "K n"]]:
        """`f`, `∇f` without any kink in the penalty, and the error `P − Y`."""

        def visit(block: Objective) -> tuple[tuple[Array, Array], Array]:
            losses, error = block.losses(theta)
            loss = (block.weights * losses).sum()
            return (loss, block.design.pull_back(block.weights * error)), error

        (loss, gradient), error = self.fold(visit)
        value = loss + lam * self.penalty.value(theta)
        return value, gradient + lam * self.penalty.l2 * theta, error

    def logits(self, theta: Float[Array, "K d+1"]) -> Float[Array, "K n"]:
        """`Z`, for one block."""
        logits = self.design.logits(theta)
        return logits if self.offset is None else logits + self.offset

    def losses(self, theta: Float[Array, "K d+1"]) -> tuple[Float[Array, " n"], Array]:
        """Each row's loss and error, for one block."""
        entropy = soft_cross_entropy if self.y.ndim == 2 else cross_entropy
        return entropy(self.logits(theta), self.y)

    def fold(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Array, squares: bool = False
    ) -> tuple[Any, Any]:
        """One pass over the blocks of rows, as `Design.fold` makes it: `visit(block, *per_row)`.

        Both products meet a block while it is in the cache. Values for each row take memory only if
        the caller uses them. `squares` says that `visit` does more with `X` than multiply by it.
        """

        def on_block(design: Design, weights: Array, y: Array, offset: Array, *rest: Array) -> Any:
            return visit(Objective(design, y, weights, self.penalty, offset), *rest)

        design = self.design if squares else self.design.for_products()
        return design.fold(on_block, self.weights, self.y, self.offset, *per_row)

    def take(self, index: Int[Array, " m"], factors: Array) -> Objective:
        """The rows at an ascending `index`, written out, with their weights times `factors`."""
        y, weights, offset = jax.tree.map(
            lambda rows: rows[..., index], (self.y, self.weights, self.offset)
        )
        design = self.design._replace(X=Dense(self.design.X.take(index)))
        return Objective(design, y, weights * factors, self.penalty, offset)

    def each_row(self, function: Callable[[Objective], Array]) -> Array:
        """What `function` finds for the rows of each block."""
        return self.fold(lambda block: (None, function(block)))[1]

    def total(self, values: Float[Array, "... n"]) -> Array:
        """The sum over the rows, on all devices."""
        return self.design.layout.total(sum_rows(values))

    def targets(self, n_classes: int) -> Float[Array, "K n"]:
        """`Y`."""
        return (
            self.y if self.y.ndim == 2 else _one_hot(self.y, n_classes).astype(self.weights.dtype)
        )

    def proba(self, error: Float[Array, "K n"]) -> Float[Array, "K n"]:
        """`P`."""
        return error + self.targets(len(error))

    def curvature(self, error: Float[Array, "K n"]) -> Float[Array, "K n"]:
        """`w · P · (1 − P)`: the second derivative of the loss in each logit."""
        targets = self.targets(len(error))
        return self.weights * abs((targets + error) * ((1 - targets) - error))


def soft_cross_entropy(
    logits: Float[Array, "K n"], targets: Float[Array, "K n"]
) -> tuple[Float[Array, " n"], Float[Array, "K n"]]:
    """Each row's loss `−Σₖ Yₖ log Pₖ`, and its derivative in the logits, `P − Y`.

    Taking out each row's largest logit prevents overflow.
    """
    shifted = logits - lax.stop_gradient(_max_classes(logits))
    total = sum_classes(jnp.exp(shifted))
    return jnp.log(total) - sum_classes(targets * shifted), jnp.exp(shifted) / total - targets


def cross_entropy(
    logits: Float[Array, "K n"], y: Int[Array, " n"]
) -> tuple[Float[Array, " n"], Float[Array, "K n"]]:
    """The same for labels. The wrong classes are summed apart from the right one, which keeps
    `1 − P[y]` exact for rows that are almost certain."""
    largest = lax.stop_gradient(_max_classes(logits))
    right = jnp.take_along_axis(logits, y[None], axis=0, mode="clip")[0] - largest
    wrong = _set_labels(jnp.exp(logits - largest), y, 0)
    all_wrong = sum_classes(wrong)
    losses = jnp.log1p(all_wrong + jnp.expm1(right)) - right
    return losses, _set_labels(wrong, y, -all_wrong) / (all_wrong + jnp.exp(right))


def _set_labels(values: Float[Array, "K n"], y: Int[Array, " n"], new: Array | int) -> Array:
    """With `new` at each row's label. For many classes, XLA scatters faster than it selects."""
    if len(values) <= 32:
        return jnp.where(_one_hot(y, len(values)), new, values)
    return values.at[y, jnp.arange(len(y))].set(new, unique_indices=True)


def _one_hot(y: Int[Array, " n"], n_classes: int) -> Array:
    return jnp.arange(n_classes, dtype=y.dtype)[:, None] == y


def sum_classes(values: Float[Array, "K n"]) -> Float[Array, " n"]:
    """`values.sum(axis=0)` as a product, which XLA runs several times faster on a CPU."""
    return matmul(jnp.ones(len(values), values.dtype), values)


def _max_classes(values: Float[Array, "K n"]) -> Float[Array, " n"]:
    """`values.max(axis=0)`, written out for few classes, where XLA's own is slow."""
    return functools.reduce(jnp.maximum, values) if len(values) <= 16 else values.max(axis=0)
