"""The pure, JIT-compiled functions of a model's parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jsoftmax._design import Design
from jsoftmax._objective import Objective


class Params(NamedTuple):
    """Coefficients of shape (K, d) and an intercept of shape (K,)."""

    coef: Array
    intercept: Array


Theta = TypeVar("Theta", Array, Params)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def keep_wide_labels(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep a NumPy label such as 2³² + 1 out of range, where `jit` would narrow it to 1."""
    position = list(inspect.signature(function).parameters).index("y")

    def clipped(y: object) -> object:
        if isinstance(y, np.ndarray) and y.dtype.kind in "iu" and y.dtype.itemsize > 4:
            return np.clip(y, -1, 2**31 - 1).astype(np.int32)
        return y

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        positional = [clipped(value) if i == position else value for i, value in enumerate(args)]
        named = {key: clipped(value) if key == "y" else value for key, value in kwargs.items()}
        return function(*positional, **named)  # type: ignore[arg-type]

    return call


@keep_wide_labels
@jax.jit
def loss_and_grad(
    theta: Theta,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
) -> tuple[Float[Array, ""], Theta]:
    """`loss` and `grad` together, for the price of `grad` alone."""
    matrix, design = _aligned(theta, X)
    objective = Objective(design, *labels_and_weights(design.X, y, sample_weight, len(matrix)))
    lam = jnp.asarray(lam, matrix.dtype)
    value, error = objective.value(matrix, design.logits(matrix), lam)
    gradient = unstack(objective.gradient(matrix, error, lam))
    return value, gradient if isinstance(theta, Params) else gradient.coef


@keep_wide_labels
@jax.jit
def loss(
    theta: Theta,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
) -> Float[Array, ""]:
    """The weighted mean cross-entropy plus `lam · ‖coef‖² / 2`.

    `theta` is a (K, d) array or `Params`, `X` is (n, d), and `y` holds n labels in 0…K−1. Any
    other label, or a negative weight, gives NaN.
    """
    return loss_and_grad(theta, X, y, lam, sample_weight=sample_weight)[0]


@keep_wide_labels
@jax.jit
def grad(
    theta: Theta,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
) -> Theta:
    """The gradient of `loss`, written by hand, in the structure of `theta`."""
    return loss_and_grad(theta, X, y, lam, sample_weight=sample_weight)[1]


@jax.jit
def predict_proba(theta: Theta, X: ArrayLike) -> Float[Array, "n K"]:
    """Each row's probability of each class."""
    matrix, design = _aligned(theta, X)
    return jax.nn.softmax(design.logits(matrix).T)


@jax.jit
def predict(theta: Theta, X: ArrayLike) -> Int[Array, " n"]:
    """Each row's most probable class, in 0…K−1."""
    matrix, design = _aligned(theta, X)
    return design.logits(matrix).argmax(axis=0)


def stack(theta: Params | ArrayLike, n_features: int) -> Float[Array, "K d+1"]:
    """One matrix with the intercept as its last column."""
    coef = jnp.asarray(theta.coef if isinstance(theta, Params) else theta)
    if coef.ndim != 2 or coef.shape[1] != n_features:
        raise ValueError(f"coefficients must have shape (K, {n_features}), not {coef.shape}")
    if not isinstance(theta, Params):
        return jnp.pad(coef, ((0, 0), (0, 1)))
    if jnp.shape(theta.intercept) != coef.shape[:1]:
        shape = jnp.shape(theta.intercept)
        raise ValueError(f"the intercept must have shape {coef.shape[:1]}, not {shape}")
    return jnp.column_stack([coef, theta.intercept])


def unstack(matrix: Float[Array, "K d+1"]) -> Params:
    """The inverse of `stack`."""
    return Params(matrix[:, :-1], matrix[:, -1])


def as_matrix(X: ArrayLike) -> Float[Array, "n d"]:
    """`X` as a matrix of at least float32."""
    X = jnp.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"X must have shape (n, d), not {X.shape}")
    return X.astype(jnp.promote_types(X.dtype, jnp.float32))


def labels_and_weights(
    X: Array, y: ArrayLike, sample_weight: ArrayLike | None, n_classes: int
) -> tuple[Int[Array, " n"], Float[Array, " n"]]:
    """Integer labels, and weights that sum to one. A bad label or weight makes them all NaN."""
    y = jnp.asarray(y)
    weights = jnp.ones(len(X), X.dtype) if sample_weight is None else sample_weight
    weights = jnp.asarray(weights, X.dtype)
    for name, array in ("y", y), ("sample_weight", weights):
        if array.shape != X.shape[:1] or not len(X):
            raise ValueError(f"X has {len(X)} rows, but {name} has shape {array.shape}")
    codes = y.astype(jnp.int32)
    valid = (codes == y) & (codes >= 0) & (codes < n_classes) & (weights >= 0)
    return codes, weights / (weights * jnp.where(valid, 1, jnp.nan)).sum()


def _aligned(theta: Theta, X: ArrayLike) -> tuple[Float[Array, "K d+1"], Design]:
    X = as_matrix(X)
    matrix = stack(theta, X.shape[1])
    dtype = jnp.promote_types(matrix.dtype, X.dtype)
    return matrix.astype(dtype), Design.plain(X.astype(dtype))
