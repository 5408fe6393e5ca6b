"""The one evaluator of every contender: NumPy in float64, sharing no code with the package."""

from typing import Any, NamedTuple

import numpy as np

GAP = 1e-6


class Fit(NamedTuple):
    """Parameters with a row for each class."""

    coef: Any
    intercept: Any


def objective(fit: Fit, X: Any, y: np.ndarray, lam: float, l1_ratio: float = 0.0) -> float:
    """The mean cross-entropy plus the penalty."""
    coef, intercept = np.asarray(fit.coef, np.float64), np.asarray(fit.intercept, np.float64)
    total = 0.0
    for start in range(0, len(y), 2048):
        logits = X[start : start + 2048].astype(np.float64) @ coef.T + intercept
        logits -= logits.max(axis=1, keepdims=True)
        own = logits[np.arange(len(logits)), y[start : start + 2048]]
        total += (np.log(np.exp(logits).sum(axis=1)) - own).sum()
    penalty = l1_ratio * abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
    return total / len(y) + lam * penalty


def gap(value: float, least: float) -> float:
    """How far an objective is from the least."""
    return (value - least) / max(least, 0.01)
