"""The optimum under any penalty, by a barrier method in NumPy. It shares no code with the package.

Each norm `|w|` is replaced by its logarithmic barrier with the bound eliminated, `t − μ log t` for
`t = μ + √(μ² + w²)`, and Newton's method follows μ down; a bound gets `−μ log` of the distance.
The steps come from a QR factorisation of
the Hessian's root, so that nearly equal columns do no harm.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import linprog


@dataclass
class Problem:
    X: np.ndarray
    Y: np.ndarray  # (n, K) probabilities
    weights: np.ndarray
    offset: np.ndarray
    intercept: bool
    l2: np.ndarray  # λ times the share and the factor, for each feature
    l1: np.ndarray
    group: bool = False
    box: np.ndarray | None = None  # (2, K, d + 1), with room between the bounds

    @classmethod
    def of(cls, X, y, lam, *, sample_weight=None, offset=None, fit_intercept=True, **penalty):
        """From the arguments of `fit`, with labels in 0…K−1."""
        X = np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)
        Y = y if y.ndim == 2 else np.eye(y.max() + 1)[y]
        w = np.ones(len(X)) if sample_weight is None else sample_weight
        w, ratio, factors = w / w.sum(), penalty.get("l1_ratio", 0), penalty.get("penalty_factor")
        factors = lam * (np.ones(X.shape[1]) if factors is None else factors)
        spread = np.ones(X.shape[1])
        if penalty.get("standardize"):
            centred = X - X[w.argmax()]
            spread = np.sqrt(w @ (centred - w @ centred) ** 2)
            spread[spread == 0] = 1
        terms = factors * (1 - ratio) * spread**2, factors * ratio * spread
        offset = np.zeros(Y.shape) if offset is None else offset
        box = None
        if "bounds" in penalty:
            box = np.full((2, Y.shape[1], X.shape[1] + 1), [[[-np.inf]], [[np.inf]]])
            box[0, :, :-1], box[1, :, :-1] = penalty["bounds"]
        return cls(X, Y, w, offset, fit_intercept, *terms, penalty.get("group", False), box)

    def objective(self, coef, intercept):
        """In extended precision, where the platform has it."""
        coef = np.asarray(coef, np.longdouble)
        logits = self.X @ coef.T + np.asarray(intercept) + self.offset
        logits -= logits.max(axis=1, keepdims=True)
        losses = np.log(np.exp(logits).sum(axis=1)) - (self.Y * logits).sum(axis=1)
        penalty = (self.l2 * coef**2).sum() / 2 + (self.l1 * self._sizes(coef)).sum()
        return float(self.weights @ losses + penalty)

    def resolution(self, coef):
        """About how far rounding may take `objective`."""
        terms = (abs(self.X) @ abs(coef).T).max(axis=1)
        return 1e-15 + float(np.finfo(np.longdouble).eps) * np.median(terms)

    def least(self):
        """The objective at the best point found, so never below the optimum."""
        return self.objective(*self.optimum())

    def optimum(self):
        """The coefficients and the intercept."""
        centre = np.median(self.X, axis=0) * self.intercept
        A = np.column_stack([self.X - centre, np.full(len(self.X), float(self.intercept))])
        theta = np.zeros((self.Y.shape[1], A.shape[1]))
        if self.box is not None:
            room = np.minimum(np.diff(self.box, axis=0)[0] / 2, 1e-3 * self._units())
            theta = theta.clip(self.box[0] + room, self.box[1] - room)
        smooth = self.box is None and not self.l1.any()
        for barrier in [1] if smooth else np.logspace(-2, -13, 12):
            for _ in range(150 if smooth else 30):
                step, decrement = self._newton(A, theta, barrier)
                length = self._search(A, theta, barrier, step)
                theta = theta + length * step
                if decrement < 1e-22 or not length:
                    break
        coef = theta[:, :-1].astype(np.longdouble)
        return coef, theta[:, -1] * self.intercept - coef @ centre

    def separable(self):
        """Whether the unpenalised columns let some row gain and none lose: a linear program."""
        free, K = self.l1 + self.l2 == 0, self.Y.shape[1]
        X = self.X[:, free]
        A = np.column_stack([X - np.median(X, axis=0), np.ones(len(X))]) if self.intercept else X
        scale = np.maximum(np.median(abs(A), axis=0), 1e-3 * abs(A).mean(axis=0) + 1e-300)
        A = A / scale
        A = A / np.maximum(np.linalg.norm(A, axis=1, keepdims=True), 1e-300)
        basis = np.linalg.pinv(np.linalg.qr(A, mode="r"), 1e-14)
        A = A @ basis
        rows, own = np.nonzero(self.Y * self.weights[:, None])
        pairs = np.eye(K)[own][:, None] - np.eye(K)
        leads = (pairs[..., None] * A[rows][:, None, None]).reshape(len(rows) * K, -1)
        cone = [leads]
        for sign, side in () if self.box is None else zip((1, -1), self.box, strict=True):
            k, j = np.nonzero(np.isfinite(side[:, :-1][:, free]))
            along = basis[j] / (np.linalg.norm(basis[j], axis=1, keepdims=True) + 1e-300)
            cone.append(
                sign * (np.eye(K)[k][..., None] * along[:, None]).reshape(-1, leads.shape[1])
            )
        cone = np.vstack(cone)
        found = linprog(-leads.sum(axis=0), -cone, np.zeros(len(cone)), bounds=(-1, 1))
        return found.fun < -1e-6 and (cone @ found.x).min() > 1e-12 * found.fun

    def _units(self):
        return np.append(1 / (self.X.std(axis=0) + 1e-9), 1)

    def _walls(self, theta, barrier):
        """The slope and the curvature of the bounds' barrier, which also pulls gently inwards."""
        if self.box is None:
            return 0, np.zeros_like(theta)
        apart, finite = theta - self.box, np.isfinite(self.box)
        slope = np.sign(apart) * finite / self._units() - 1 / apart
        return barrier * slope.sum(axis=0), barrier * (apart**-2).sum(axis=0)

    def _sizes(self, coef):
        return np.sqrt((coef**2).sum(axis=0, keepdims=True)) if self.group else abs(coef)

    def _parts(self, A, theta, barrier):
        logits = A @ theta.T + self.offset
        P = np.exp(logits - logits.max(axis=1, keepdims=True))
        P /= P.sum(axis=1, keepdims=True)
        l2, l1 = np.append(self.l2, 0), np.append(self.l1, 0)
        mu = barrier / np.where(l1 > 0, l1, 1)
        root = np.hypot(mu, self._sizes(theta))
        others = P @ (1 - np.eye(P.shape[1]))
        error = (1 - self.Y) * P - self.Y * others
        gradient = (error.T * self.weights) @ A + (l2 + l1 / (mu + root)) * theta
        gradient += self._walls(theta, barrier)[0]
        return P, gradient, l2 + l1 / (mu + root), l2 + l1 * mu / (root * (mu + root))

    def _newton(self, A, theta, barrier):
        P, gradient, across, along = self._parts(A, theta, barrier)
        K, width = theta.shape
        spread = np.sqrt(P * self.weights[:, None])[:, :, None] * (np.eye(K) - P[:, None])
        loss = (spread[..., None] * A[:, None, None]).reshape(-1, K * width)
        penalty = np.diag(
            np.sqrt(np.broadcast_to(across if self.group else along, theta.shape)).flat
        )
        if self.group:
            unit = theta / np.maximum(self._sizes(theta), 1e-300)
            change = np.sqrt(along) - np.sqrt(across)
            penalty += np.einsum("kj,lj,ji->kjli", unit * change, unit, np.eye(width)).reshape(
                penalty.shape
            )
        root = np.vstack([loss, penalty, np.diag(np.sqrt(self._walls(theta, barrier)[1]).flat)])
        scale = np.linalg.norm(root, axis=0) + 1e-30
        R = np.linalg.qr(np.vstack([root / scale, 1e-11 * np.eye(K * width)]), mode="r")
        half = solve_triangular(R, gradient.ravel() / scale, trans="T")
        step = -(solve_triangular(R, half) / scale).reshape(theta.shape)
        free = True if self.box is None else np.isinf(self.box).all(axis=(0, 1))
        return step - (free & (np.append(self.l1, 0) == 0)) * (step + theta).mean(
            axis=0
        ), half @ half

    def _search(self, A, theta, barrier, step):
        """The longest of some lengths at which the objective is still falling."""

        def falling(length):
            end = theta + length * step
            inside = self.box is None or ((self.box[0] < end) & (end < self.box[1])).all()
            return inside and (self._parts(A, end, barrier)[1] * step).sum() < 0

        low, high = 0, 1
        while high < 64 and falling(high):
            low, high = high, 2 * high
        for turn in range(60):
            if turn > 7 and low:
                break
            middle = (low + high) / 2
            low, high = (middle, high) if falling(middle) else (low, middle)
        return low
