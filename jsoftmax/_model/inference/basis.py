"""Orthonormal features, in which a Hessian is accurate whatever the scales of the given ones."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from jsoftmax._validation.arrays import is_sparse

_BLOCK_ROWS = 1024
# A column is a combination of others if they leave this share of its spread, or of its size.
_OF_SPREAD, _OF_SIZE = 1e-10, 64 * np.finfo(float).eps
_NOTICEABLE = 1e-6  # share of a column in a combination


class Basis(NamedTuple):
    """`[X − mean, 1] @ whitening`, for parameters whose last column is the intercept."""

    X: Any
    mean: np.ndarray  # (d,)
    whitening: np.ndarray  # (d + 1, m)
    projection: np.ndarray  # (d + 1, m): takes centred parameters to these coordinates
    aliased: dict[int, list[int]]  # for each column that is left out, those that it repeats

    @classmethod
    def of(cls, X: Any, weights: np.ndarray, ridge: np.ndarray, order: list[int]) -> Self:
        """From the columns in `order`, less those that earlier ones span, as R's `lm` has it.

        The QR factor is updated a block of rows at a time. A `ridge` counts as further rows.
        """
        d = X.shape[1]
        mean = np.zeros(d)
        if d in order:
            mean = sum(weights[rows] @ block for rows, block in _blocks(X)) / weights.sum()
        triangle = np.diag(np.sqrt(np.append(ridge, 0)))
        for rows, block in _blocks(X, max(_BLOCK_ROWS, 4 * d)):
            block = np.column_stack([block - mean, np.ones(len(block))])
            triangle = _reduced(np.vstack([triangle, block * np.sqrt(weights[rows, None])]))
        spread = np.linalg.norm(triangle, axis=0)
        least = _OF_SPREAD * spread + _OF_SIZE * np.append(abs(mean), 0) * spread[-1]

        kept, rest, dropped = list[int](), _reduced(triangle[:, order]), list[int]()
        while len(spanned := np.flatnonzero(abs(np.diag(rest)) <= least[order])):
            first = int(spanned[0])
            kept, dropped = kept + order[:first], [*dropped, order[first]]
            order, rest = order[first + 1 :], _reduced(rest[first:, first + 1 :])
        kept += order

        rotation, factor = np.linalg.qr(triangle[:, kept])
        whitening = np.zeros((d + 1, len(kept)))
        whitening[kept] = solve_triangular(factor, np.eye(len(kept)))
        projection = triangle.T @ rotation
        shares = abs(projection[dropped] @ whitening[:d].T) * spread[:d]
        varies = spread[dropped] > least[dropped]
        repeats = (shares > _NOTICEABLE * spread[dropped, None]) & varies[:, None]
        aliased = {j: np.flatnonzero(row).tolist() for j, row in zip(dropped, repeats, strict=True)}
        return cls(X, mean, whitening, projection, aliased)

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The (m, rows) features of one block after another."""
        for rows, block in _blocks(self.X):
            yield rows, self.whitening[:-1].T @ (block - self.mean).T + self.whitening[-1:].T

    def from_original(self, theta: np.ndarray) -> np.ndarray:
        """The (K, m) parameters that give the same logits."""
        centred = np.column_stack([theta[:, :-1], theta[:, -1] + theta[:, :-1] @ self.mean])
        return centred @ self.projection

    @property
    def to_original(self) -> np.ndarray:
        """The (m, d + 1) matrix that takes parameters back."""
        coef, intercept = self.whitening[:-1].T, self.whitening[-1]
        return np.column_stack([coef, intercept - coef @ self.mean])


def _blocks(X: Any, size: int = _BLOCK_ROWS) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, X.shape[0], size):
        block = X[(rows := slice(start, start + size))]
        yield rows, np.asarray(block.toarray() if is_sparse(block) else block, np.float64)


def _reduced(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.qr(matrix, mode="r")
