"""The one evaluator of every contender: NumPy in float64, sharing no code with the package."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, log_softmax

GAP = 1e-6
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
    loss = -sum(logs[Y].sum() for _, logs, Y in _blocks(theta, X, y)) / len(y)
    coef = theta[:, :-1]
    return loss + lam * (l1_ratio * abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2)


def gap(value: float, least: float) -> float:
    """How far an objective is from the least."""
    return (value - least) / max(least, 0.01)


def lower_bound(
    fit: Fit, X: Any, y: np.ndarray, lam: float, l1_ratio: float = 0.0, intercept: bool = True
) -> float:
    """The dual objective at probabilities near those of `fit`. By weak duality no objective is
    less, whoever made that fit, so a poor one cannot flatter anybody.

    Newton steps on the intercepts make the point feasible, and on the non-zeros tighten the bound.
    """
    theta, best = _stacked(fit), -np.inf
    value, ridge, radius = objective(fit, X, y, lam, l1_ratio), lam * (1 - l1_ratio), lam * l1_ratio
    penalised = np.arange(theta.shape[1]) < theta.shape[1] - 1
    for step in range(_MOST_STEPS):
        V = sum((rows.T @ (np.exp(logs) - Y)).T for rows, logs, Y in _blocks(theta, X, y)) / len(y)
        feasible = not intercept or abs(V[:, -1]).sum() < _TIGHT / 1e5
        if feasible:
            best = max(best, _dual(theta, X, y, V[:, :-1], ridge, radius))
        if feasible and gap(value, best) < _TIGHT:
            break
        moving = np.where(penalised, theta != 0, intercept)
        if moving.sum() > _MOST_NEWTON_PARAMETERS or (step < 2 and not feasible):
            moving &= ~penalised
        gradient = (V + penalised * (ridge * theta + radius * np.sign(theta)))[moving]
        hessian = _hessian(theta, X, y, moving) + np.diag(ridge * penalised[moving.nonzero()[1]])
        theta[moving] -= np.linalg.lstsq(hessian, gradient, 1e-14)[0]
    return best


def _dual(theta: np.ndarray, X: Any, y: np.ndarray, V: Any, ridge: float, radius: float) -> float:
    """The mean entropy less the penalty's conjugate. For the lasso that is zero or infinite, so the
    probabilities are moved towards the labels until it is zero."""
    share = 1 if ridge else min(1, radius / abs(V).max())
    mixed = (share * np.exp(logs) + (1 - share) * Y for _, logs, Y in _blocks(theta, X, y))
    conjugate = (np.maximum(abs(V) - radius, 0) ** 2).sum() / (2 * ridge) if ridge else 0
    return sum(entr(Q).sum() for Q in mixed) / len(y) - conjugate


def _hessian(theta: np.ndarray, X: Any, y: np.ndarray, moving: np.ndarray) -> np.ndarray:
    (classes, columns), total = moving.nonzero(), 0
    for rows, logs, _ in _blocks(theta, X, y):
        features = rows[:, columns].toarray() if sparse.issparse(rows) else rows[:, columns]
        weighted = features * np.exp(logs)[:, classes]
        total += (classes[:, None] == classes) * (weighted.T @ features) - weighted.T @ weighted
    return total / len(y)


def _blocks(theta: np.ndarray, X: Any, y: np.ndarray) -> Iterator[tuple[Any, np.ndarray, Any]]:
    """Some rows with a column of ones, their log-probabilities, and their one-hot labels."""
    for start in range(0, len(y), _BLOCK_ROWS):
        rows, labels = X[start : start + _BLOCK_ROWS], y[start : start + _BLOCK_ROWS]
        parts = [rows.astype(np.float64), np.ones((len(labels), 1))]
        rows = sparse.hstack(parts, "csr") if sparse.issparse(rows) else np.hstack(parts)
        yield rows, log_softmax(rows @ theta.T, axis=1), labels[:, None] == np.arange(len(theta))


def _stacked(fit: Fit) -> np.ndarray:
    coef = np.asarray(fit.coef, np.float64)
    return np.column_stack([coef, np.broadcast_to(fit.intercept, len(coef))])
