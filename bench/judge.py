"""The one evaluator of every contender: NumPy in float64, sharing no code with the package.

On a GPU, CuPy takes NumPy's place in the passes over the rows.
"""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

GAP = 1e-6
UNBOUNDED = -np.inf, np.inf
_TIGHT = GAP / 50  # the most by which a lower bound should fall short of the optimum
_BLOCK_ROWS = 2048
_MOST_NEWTON_PARAMETERS = 4000
_MOST_STEPS = 6


class Fit(NamedTuple):
    """Parameters with a row for each class."""

    coef: Any
    intercept: Any


def objective(fit: Fit, X: Any, y: np.ndarray, lam: float, l1_ratio: float = 0.0) -> float:
    """The mean cross-entropy plus the penalty."""
    theta = _stacked(fit)
    loss = -_mean(lambda _, logs, Y: logs[Y].sum(), theta, X, y)
    coef = theta[:, :-1]
    return loss + lam * (l1_ratio * abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2)


def gap(value: float, least: float) -> float:
    """How far an objective is from the least."""
    return (value - least) / max(least, 0.01)


def lower_bound(
    fit: Fit,
    X: Any,
    y: np.ndarray,
    lam: float,
    l1_ratio: float = 0.0,
    intercept: bool = True,
    bounds: tuple[float, float] = UNBOUNDED,
) -> float:
    """The dual objective at probabilities near those of `fit`. By weak duality no objective is
    less, whoever made that fit, so a poor one cannot flatter anybody.

    Newton steps on the intercepts make the point feasible, and on the non-zeros tighten the bound.
    `bounds` on the coefficients count only with a ridge.
    """
    theta, best = _stacked(fit), -np.inf
    value, ridge, radius = objective(fit, X, y, lam, l1_ratio), lam * (1 - l1_ratio), lam * l1_ratio
    penalised = np.arange(theta.shape[1]) < theta.shape[1] - 1
    for step in range(_MOST_STEPS):
        V = _mean(lambda rows, logs, Y: rows.T @ (np.exp(logs) - Y), theta, X, y).T
        feasible = not intercept or abs(V[:, -1]).sum() < _TIGHT / 1e5
        if feasible:
            best = max(best, _dual(theta, X, y, V[:, :-1], ridge, radius, bounds))
        if feasible and gap(value, best) < _TIGHT:
            break
        moving = np.where(penalised, ~np.isin(theta, (0, *bounds)), intercept)
        if moving.sum() > _MOST_NEWTON_PARAMETERS or (step < 2 and not feasible):
            moving &= ~penalised
        gradient = (V + penalised * (ridge * theta + radius * np.sign(theta)))[moving]
        hessian = _hessian(theta, X, y, moving) + np.diag(ridge * penalised[moving.nonzero()[1]])
        theta[moving] -= np.linalg.lstsq(hessian, gradient, 1e-14)[0]
    return best


def _dual(
    theta: np.ndarray, X: Any, y: np.ndarray, V: Any, ridge: float, radius: float, bounds: Any
) -> float:
    """The mean entropy less the penalty's conjugate. For the lasso that is zero or infinite, so the
    probabilities are moved towards the labels until it is zero."""
    share = 1 if ridge else min(1, radius / abs(V).max())
    W = np.clip((np.clip(V, -radius, radius) - V) / ridge, *bounds) if ridge else 0 * V
    conjugate = -(V * W + radius * abs(W) + ridge / 2 * W**2).sum()

    def entropy(_: Any, logs: Any, Y: Any) -> Any:
        Q = share * np.exp(logs) + (1 - share) * Y
        return -(Q * np.log(Q + (Q == 0))).sum()

    return _mean(entropy, theta, X, y) - conjugate


def _hessian(theta: np.ndarray, X: Any, y: np.ndarray, moving: np.ndarray) -> np.ndarray:
    classes, columns = map(_arrays().asarray, moving.nonzero())

    def of_block(rows: Any, logs: Any, _: Any) -> Any:
        features = rows[:, columns].toarray() if sparse.issparse(rows) else rows[:, columns]
        weighted = features * np.exp(logs)[:, classes]
        return (classes[:, None] == classes) * (weighted.T @ features) - weighted.T @ weighted

    return _mean(of_block, theta, X, y)


def _mean(term: Callable[..., Any], theta: np.ndarray, X: Any, y: np.ndarray) -> Any:
    """Add up `term(rows with a column of ones, their log-probabilities, their one-hot labels)` for
    each block, and divide by the number of rows."""
    xp, total = _arrays(), 0
    theta = xp.asarray(theta)
    for start in range(0, len(y), _BLOCK_ROWS):
        rows, labels = X[start : start + _BLOCK_ROWS], xp.asarray(y[start : start + _BLOCK_ROWS])
        ones = xp.ones((len(labels), 1))
        if sparse.issparse(rows):
            rows = sparse.hstack([rows, ones], "csr")
        else:
            rows = xp.hstack([xp.asarray(rows), ones])
        logits = rows @ theta.T
        logits -= logits.max(axis=1, keepdims=True)
        logs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        total += term(rows, logs, labels[:, None] == xp.arange(len(theta)))
    return (total if xp is np else total.get()) / len(y)


def _arrays() -> Any:
    return import_module("cupy") if os.environ.get("JAX_PLATFORMS") == "cuda" else np


def _stacked(fit: Fit) -> np.ndarray:
    coef = np.asarray(fit.coef, np.float64)
    return np.column_stack([coef, np.broadcast_to(fit.intercept, len(coef))])
