"""Checks the hand-written gradient against two references that share no code with it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jsoftmax._api.gradient_diagnosis import Point, diagnose
from jsoftmax._objective.functions import Params, grad, stack
from jsoftmax._validation import arrays
from jsoftmax._validation.labels import as_targets

_AUTODIFF_TOL = 1e-12  # both are exact, but for the rounding of float64
_FINITE_DIFFERENCE_TOL = 1e-8
_DIRECTIONS = 16
_LOGIT_STEP = 1e-2  # a sixth-order difference then errs by about 1e-12
# Near the optimum the gradient is a small difference of large terms, whose size sets the error. So
# errors are relative to no less than this share of a row's length.
_LEAST_GRADIENT = 1e-2


class _Errors(NamedTuple):
    autodiff: float
    finite_difference: float


class GradientCheck(_Errors):
    """The two relative errors of a gradient, as a named tuple.

    Attributes:
        diagnosis: If the check failed, what the error resembles and where it is largest.
    """

    diagnosis: str = ""

    @property
    def passed(self) -> bool:
        """Whether they are within 1e-12 and 1e-8."""
        return self.autodiff <= _AUTODIFF_TOL and self.finite_difference <= _FINITE_DIFFERENCE_TOL

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if not self.diagnosis:
            return super().__repr__()
        errors = f"autodiff={self.autodiff:.1e}, finite_difference={self.finite_difference:.1e}"
        return f"GradientCheck({errors}): {self.diagnosis}"


def check_gradient(
    theta: Any,
    X: Any,
    y: Any,
    lam: float = 0.0,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    grad_fn: Callable[..., Any] = grad,
    seed: int = 0,
) -> GradientCheck:
    """Compare a gradient with `jax.grad` of optax's cross-entropy, and with central differences.

    All is done in float64. The differences are taken along random directions, each of which
    tests every entry. `grad_fn(theta, X, y, lam)` is the gradient to check: ours, or your own.
    If it is wrong, the result says how: print it, or `assert check, check`.
    """
    X = arrays.as_features(X)
    if arrays.is_sparse(X):
        raise TypeError("the pure functions take a dense X; pass some rows of X.toarray()")
    arrays.check_finite(X, "X")
    lam, weights = arrays.as_non_negative(lam, "lam"), arrays.as_weights(sample_weight, len(X))
    with jax.enable_x64(True):
        theta = theta if isinstance(theta, Params) else np.asarray(theta)
        theta = jax.tree.map(lambda part: jnp.asarray(part, jnp.float64), theta)
        matrix = np.asarray(stack(theta, X.shape[1]))
        arrays.check_finite(matrix, "theta")
        K = len(matrix)
        labels, codes, soft = as_targets(y, len(X), np.arange(K))
        for row in np.flatnonzero(codes < 0)[:1]:
            raise ValueError(f"y has {labels[row]} at row {row}; labels must be in 0…{K - 1}")
        extra = {} if sample_weight is None else {"sample_weight": weights}
        if offset is not None:
            extra["offset"] = arrays.as_table(offset, "offset", (len(X), K), signed=True)
        features, targets = jnp.asarray(X, jnp.float64), codes if soft is None else soft
        returned = grad_fn(theta, features, jnp.asarray(targets), lam, **extra)
        claimed = np.asarray(ravel_pytree(returned)[0])
        Y = np.eye(K)[codes] if soft is None else soft
        data = features, Y, lam, weights, extra.get("offset", 0.0)
        exact = np.asarray(ravel_pytree(jax.grad(_reference)(theta, *data))[0])

        flat, unravel = ravel_pytree(theta)
        directions = np.random.default_rng(seed).standard_normal((_DIRECTIONS, len(flat)))
        # A step moves the logits by about the same amount whatever the scale of the features.
        squares = np.einsum("ij,ij->", X, X, dtype=float, casting="unsafe")
        row_norm = float(np.sqrt(squares / len(X)))
        step = _LOGIT_STEP / (row_norm + isinstance(theta, Params) or 1)

        def moved(direction: np.ndarray, length: float) -> float:
            return float(_reference(unravel(flat + length * direction), *data))

        slopes = [_slope(partial(moved, direction), step) for direction in directions]
    floor = _LEAST_GRADIENT * row_norm
    slope_floor = _DIRECTIONS**0.5 * floor  # each slope is about as large as the gradient is long
    check = GradientCheck(np.inf, np.inf)
    if claimed.size == exact.size:
        with np.errstate(invalid="ignore", over="ignore"):
            check = GradientCheck(
                _relative_error(claimed, exact, floor),
                _relative_error(directions @ claimed, np.array(slopes), slope_floor),
            )
    if check.autodiff <= _AUTODIFF_TOL and not check.passed:
        check.diagnosis = "It matches jax.grad. Central differences fail here: try a smaller theta."
    elif not check.passed:
        shift = extra.get("offset", 0.0)
        point = Point(np.asarray(flat), np.asarray(features), Y, lam, weights, shift)
        shapes = [np.shape(part) for part in jax.tree.leaves(returned)]
        check.diagnosis = diagnose(claimed, shapes, exact, point)
    return check


@jax.jit
def _reference(theta: Any, X: Array, Y: Array, lam: float, weights: Array, offset: Array) -> Array:
    coef, intercept = theta if isinstance(theta, Params) else (theta, 0.0)
    losses = optax.softmax_cross_entropy(X @ coef.T + intercept + offset, Y)
    return jnp.average(losses, weights=weights) + lam / 2 * (coef**2).sum()


def _slope(f: Callable[[float], float], step: float) -> float:
    """The sixth-order central difference of `f` at zero."""
    terms = ((45, 1), (-9, 2), (1, 3))
    return sum(factor * (f(k * step) - f(-k * step)) for factor, k in terms) / (60 * step)


def _relative_error(claimed: np.ndarray, exact: np.ndarray, floor: float) -> float:
    size = max(float(np.linalg.norm(exact)), floor, float(np.finfo(float).tiny))
    return float(np.linalg.norm(claimed - exact)) / size
