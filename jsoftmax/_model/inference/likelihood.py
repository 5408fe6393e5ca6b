"""The summed loss in log-odds against class 0, its minimum, and the information there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jsoftmax._model.inference.basis import Basis

_SETTLED = 1e-12  # Newton's decrement: the squared distance from the optimum, in standard errors
_FLAT = 1e-12  # no step is taken along so little curvature, which in a `Basis` is about one
_ROUGHLY_FLAT = 1e-5  # the same for the first Hessian, which only steers and so is in float32
_MOST_HESSIANS = 100
_REUSE_WHILE = 0.1  # a Hessian serves as long as each step leaves this share of the decrement
_ROUNDING = 1e-13  # of the loss, by which it may seem to rise
_MOST_HALVINGS = 60


class Optimum(NamedTuple):
    theta: np.ndarray  # (K − 1, m)
    value: float  # with the penalty
    log_likelihood: float
    curvatures: np.ndarray  # the eigenvalues of the Hessian
    directions: np.ndarray  # and its eigenvectors, as columns


class Likelihood(NamedTuple):
    basis: Basis
    codes: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None  # (n, K)
    precision: np.ndarray  # of the prior, over all parameters

    def maximise(self, theta: np.ndarray) -> Optimum:
        """Newton's method, reusing each Hessian for as long as it serves (Shamanskii 1967)."""
        value, gradient = self._evaluate(theta)
        for turn in range(_MOST_HESSIANS):
            dtype, flat = (np.float64, _FLAT) if turn else (np.float32, _ROUGHLY_FLAT)
            with np.errstate(over="ignore", invalid="ignore"):  # a huge cell, in float32
                hessian = self._hessian(theta, dtype)
            curvatures, directions = np.linalg.eigh(
                np.where(np.isfinite(hessian).all(), hessian, 0)
            )
            root = directions[:, curvatures > flat] / np.sqrt(curvatures[curvatures > flat])
            last = np.inf
            while _SETTLED < (decrement := ((gradient @ root) ** 2).sum()) < _REUSE_WHILE * last:
                step, last = -(root @ (gradient @ root)).reshape(theta.shape), decrement
                ceiling = value * (1 + _ROUNDING)
                for _ in range(_MOST_HALVINGS):
                    value, gradient = self._evaluate(theta + step)
                    if value <= ceiling:
                        break
                    step /= 2
                theta = theta + step
            if turn and last == np.inf:
                prior = theta.ravel() @ self.precision @ theta.ravel() / 2
                return Optimum(theta, value, prior - value, curvatures, directions)
        raise ValueError("the fit could not be refined as far as standard errors need; raise lam")

    def score_products(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`Σ w s sᵀ` over the rows' scores `s`: the meat of the sandwich (White 1982)."""
        total = np.zeros((theta.size, theta.size))
        for rows, features, log_proba in self._blocks(theta):
            scores = _outer(
                self._residual(rows, log_proba) * np.sqrt(weights[rows]), features, float
            )
            total += scores @ scores.T
        return total

    def _blocks(self, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for rows, features in self.basis.blocks():
            logits = np.vstack([np.zeros(features.shape[1]), theta @ features])
            logits += 0 if self.offset is None else self.offset[rows].T
            yield rows, features, log_softmax(logits)

    def _residual(self, rows: slice, log_proba: np.ndarray) -> np.ndarray:
        """`P − Y`, without the first class."""
        return (np.exp(log_proba) - (self.codes[rows] == np.arange(len(log_proba))[:, None]))[1:]

    def _evaluate(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = self.precision @ theta.ravel()
        value = gradient @ theta.ravel() / 2
        for rows, features, log_proba in self._blocks(theta):
            weights = self.weights[rows]
            value -= weights @ log_proba[self.codes[rows], np.arange(len(weights))]
            gradient += ((self._residual(rows, log_proba) * weights) @ features.T).ravel()
        return float(value), gradient

    def _hessian(self, theta: np.ndarray, dtype: type) -> np.ndarray:
        """`Σ w (diag p − p pᵀ) ⊗ x xᵀ`. The diagonal blocks are summed apart, lest they cancel."""
        (K, m), between = theta.shape, np.zeros((theta.size, theta.size))
        within = np.zeros((theta.size, m))
        for rows, features, log_proba in self._blocks(theta):
            proba, rest, weights = (
                np.exp(log_proba[1:]),
                -np.expm1(log_proba[1:]),
                self.weights[rows],
            )
            roots = _outer(np.sqrt(weights) * proba, features, dtype)
            within += _outer(weights * proba * rest, features, dtype) @ features.T.astype(dtype)
            between += roots @ roots.T if K > 1 else 0
        hessian = -between.reshape(K, m, K, m)
        hessian[np.arange(K), :, np.arange(K)] = within.reshape(K, m, m)
        return hessian.reshape(between.shape) + self.precision


def log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def _outer(by_class: np.ndarray, features: np.ndarray, dtype: type) -> np.ndarray:
    """Each row's Kronecker product of the two, as a column."""
    return np.multiply(by_class[:, None], features, dtype=dtype).reshape(-1, features.shape[1])
