"""The pure, JIT-compiled functions of a model's parameters."""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jsoftmax._fork import refuse_if_forked
from jsoftmax._objective.design import Design
from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.objective import Objective
from jsoftmax._objective.penalties import Ridge
from jsoftmax._validation.arrays import sum_tolerance


class Params(NamedTuple):
    """Coefficients of shape (K, d) and an intercept of shape (K,)."""

    coef: Array
    intercept: Array


def keep_wide_labels[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Keep a NumPy label such as 2³² + 1 out of range, where `jit` would narrow it to 1."""
    position = list(inspect.signature(function).parameters).index("y")

    def clipped(y: object) -> object:
        if isinstance(y, np.ndarray) and y.dtype.kind in "iu" and y.dtype.itemsize > 4:
            return np.clip(y, -1, 2**31 - 1).astype(np.int32)
        return y

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        refuse_if_forked()
        positional = [clipped(value) if i == position else value for i, value in enumerate(args)]
        named = {key: clipped(value) if key == "y" else value for key, value in kwargs.items()}
        return function(*positional, **named)  # type: ignore[arg-type]

    return call


@keep_wide_labels
@jax.jit
def loss_and_grad[Theta: (Array, Params)](
    theta: Theta,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> tuple[Float[Array, ""], Theta]:
    """`loss` and `grad` together, for the price of `grad` alone."""
    matrix, X = _aligned(theta, X)
    y, weights, offset = row_terms(X, y, sample_weight, offset, len(matrix))
    objective = Objective(Design.plain(X), y, weights, Ridge.of(jnp.ones_like(X[0])), offset)
    _, value, slopes, _ = objective.evaluate(matrix, jnp.asarray(lam, matrix.dtype))
    gradient = unstack(slopes)
    return value, gradient if isinstance(theta, Params) else gradient.coef


@keep_wide_labels
@jax.jit
def loss(
    theta: Array | Params,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> Float[Array, ""]:
    """The weighted mean cross-entropy plus `lam · ‖coef‖² / 2`.

    `theta` is a (K, d) array or `Params`, and `X` is (n, d). `y` holds n labels in 0…K−1, or
    (n, K) probabilities. `offset`, of shape (n, K), is added to the logits. Any other label, a
    row of `y` that is no distribution, or a negative weight, gives NaN.
    """
    return loss_and_grad(theta, X, y, lam, sample_weight=sample_weight, offset=offset)[0]


@keep_wide_labels
@jax.jit
def grad[Theta: (Array, Params)](
    theta: Theta,
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> Theta:
    """The gradient of `loss`, written by hand, in the structure of `theta`."""
    return loss_and_grad(theta, X, y, lam, sample_weight=sample_weight, offset=offset)[1]


@jax.jit
def predict_proba(
    theta: Array | Params, X: ArrayLike, *, offset: ArrayLike | None = None
) -> Float[Array, "n K"]:
    """Each row's probability of each class."""
    return jax.nn.softmax(_logits(theta, X, offset))


@jax.jit
def predict(
    theta: Array | Params, X: ArrayLike, *, offset: ArrayLike | None = None
) -> Int[Array, " n"]:
    """Each row's most probable class, in 0…K−1."""
    return _logits(theta, X, offset).argmax(axis=1)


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


def row_terms(
    X: Array,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    n_classes: int,
) -> tuple[Array, Float[Array, " n"], Array | None]:
    """Targets, weights and offsets as `Objective` takes them. A bad row makes all weights NaN."""
    y = jnp.asarray(y)
    weights = jnp.ones(len(X), X.dtype) if sample_weight is None else sample_weight
    weights = jnp.asarray(weights, X.dtype)
    for name, array, most in ("y", y, 2), ("sample_weight", weights, 1):
        if array.shape[:1] != X.shape[:1] or array.ndim > most or not len(X):
            raise ValueError(f"X has {len(X)} rows, but {name} has shape {array.shape}")
    if y.ndim == 2:
        targets = _per_class(y, "y", X, n_classes)
        totals = targets.sum(axis=0)
        valid = (targets >= 0).all(axis=0) & (abs(totals - 1) <= sum_tolerance(y.dtype))
        targets /= totals
    else:
        targets = y.astype(jnp.int32)
        valid = (targets == y) & (targets >= 0) & (targets < n_classes)
    weights /= (weights * jnp.where(valid & (weights >= 0), 1, jnp.nan)).sum()
    return targets, weights, None if offset is None else _per_class(offset, "offset", X, n_classes)


def _per_class(values: ArrayLike, name: str, X: Array, n_classes: int) -> Float[Array, "K n"]:
    values = jnp.asarray(values, X.dtype)
    if values.shape != (len(X), n_classes):
        raise ValueError(f"{name} must have shape {(len(X), n_classes)}, not {values.shape}")
    return values.T


def _logits(theta: Array | Params, X: ArrayLike, offset: ArrayLike | None) -> Float[Array, "n K"]:
    """With a row for each row of `X`, which XLA fuses with what follows."""
    matrix, X = _aligned(theta, X)
    logits = matmul(X, matrix[:, :-1].T) + matrix[:, -1]
    return logits if offset is None else logits + _per_class(offset, "offset", X, len(matrix)).T


def _aligned(
    theta: Array | Params, X: ArrayLike
) -> tuple[Float[Array, "K d+1"], Float[Array, "n d"]]:
    X = as_matrix(X)
    matrix = stack(theta, X.shape[1])
    dtype = jnp.promote_types(matrix.dtype, X.dtype)
    return matrix.astype(dtype), X.astype(dtype)
