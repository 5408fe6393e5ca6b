"""A second, plain implementation in NumPy float64 that shares no code with the package."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax


def objective(coef, intercept, X, y, lam, weights=None, factors=1.0):
    X, coef = X.astype(np.float64), np.asarray(coef, np.float64)
    logits = X @ coef.T + np.asarray(intercept, np.float64)
    losses = logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]
    return np.average(losses, weights=weights) + lam / 2 * (factors * coef**2).sum()


def optimum(X, y, lam, *, intercept=True, weights=None, factors=1.0, n_classes=None):
    """Damped Newton on whitened columns. Returns the least objective, coef and intercept."""
    X = np.asarray(X, np.float64)
    n, d = X.shape
    K = n_classes or y.max() + 1
    w = np.ones(n) / n if weights is None else weights / np.sum(weights)
    mean = w @ X if intercept else np.zeros(d)
    mean = np.where(np.ptp(X[w > 0], axis=0) == 0, X[w.argmax()], mean) if intercept else mean
    A = np.column_stack([X - mean, np.full(n, float(intercept))])
    ridge = np.append(lam * factors * np.ones(d), 0)
    stacked = np.vstack([A * np.sqrt(w)[:, None], np.diag(np.sqrt(ridge))])
    norms = np.linalg.norm(stacked, axis=0)
    norms[norms == 0] = np.inf
    _, s, Vt = np.linalg.svd(stacked / norms, full_matrices=False)
    T = (Vt[s > 1e-12] / s[s > 1e-12, None] / norms).T
    A, ridge = A @ T, T.T * ridge @ T
    Y, m = np.eye(K)[y], A.shape[1]

    def f(U):
        Z = A @ U.T
        return w @ (logsumexp(Z, axis=1) - (Z * Y).sum(axis=1)) + np.vdot(U @ ridge, U) / 2

    U = np.zeros((K, m))
    for _ in range(300):
        P = softmax(A @ U.T, axis=1)
        g = ((P - Y) * w[:, None]).T @ A + U @ ridge
        B = (P[:, :, None] * A[:, None, :]).reshape(n, -1)
        H = -(B.T * w) @ B
        for k in range(K):
            H[k * m : (k + 1) * m, k * m : (k + 1) * m] += (A.T * (w * P[:, k])) @ A + ridge
        step = -np.linalg.solve(H + 1e-14 * np.eye(K * m), g.ravel()).reshape(K, m)
        step -= step.mean(axis=0)
        decrement, t, value = -np.vdot(g, step), 1.0, f(U)
        while f(U + t * step) > value - 0.1 * t * decrement + 1e-15 and t > 1e-9:
            t /= 2
        U = U + t * step
        if decrement < 1e-13:
            break
    theta = U @ T.T
    return f(U), theta[:, :-1], theta[:, -1] - theta[:, :-1] @ mean


def least_by_lbfgs(X, y, lam, factors=1.0):
    """The least objective by SciPy's L-BFGS, for well-scaled problems too large for `optimum`."""
    A, Y = np.column_stack([X, np.ones(len(X))]), np.eye(y.max() + 1)[y]
    ridge = np.append(lam * factors * np.ones(X.shape[1]), 0)

    def value_and_gradient(flat):
        theta = flat.reshape(-1, A.shape[1])
        gradient = (softmax(A @ theta.T, axis=1) - Y).T @ A / len(A) + ridge * theta
        return objective(theta, 0, A, y, 1, None, ridge), gradient.ravel()

    start, tight = np.zeros(Y.shape[1] * A.shape[1]), {"ftol": 1e-15, "gtol": 1e-10}
    return minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=tight).fun


def gap(value, least):
    return (value - least) / max(least, 0.01)


def model_gap(model, X, y, *, intercept=True, weights=None, factors=1.0):
    """The gap of a model whose labels are 0…K−1."""
    least, *_ = optimum(X, y, model.lam, intercept=intercept, weights=weights, factors=factors)
    value = objective(model.coef, model.intercept, X, y, model.lam, weights, factors)
    return gap(value, least)


def blobs(n=120, d=6, K=3, seed=0, spread=1.0):
    """Overlapping Gaussian classes, each with at least one row."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % K)
    return rng.standard_normal((n, d)) + spread * rng.standard_normal((K, d))[y], y


def gap_bound(model, X, y):
    """A bound on the gap by strong convexity, for problems too large for Newton's method."""
    intercept, logits, Y = model.intercept, X @ model.coef.T, np.eye(len(model.coef))[y]
    for _ in range(500):  # iterative scaling makes the intercept exact
        intercept = intercept + np.log(Y.mean(0) / softmax(logits + intercept, axis=1).mean(0))
    gradient = (softmax(logits + intercept, axis=1) - Y).T @ X / len(y) + model.lam * model.coef
    least = objective(model.coef, intercept, X, y, model.lam) - (gradient**2).sum() / model.lam / 2
    return gap(objective(model.coef, model.intercept, X, y, model.lam), least)


def passengers(n, seed):
    """A made-up table with the troubles of real ones: blanks, text, names, dates and a counter."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    sex, rank, age = rng.choice(["female", "male"], n), rng.integers(1, 4, n), rng.gamma(4, 7, n)
    chance = 1 / (1 + np.exp(2 * (sex == "male") + rank + age / 40 - 3.5))
    columns = {
        "PassengerId": np.arange(n) + 1000 * seed,
        "Survived": (rng.random(n) < chance).astype(int),
        "Pclass": rank,
        "Name": [f'Passenger, "No" {seed}-{i}' for i in range(n)],
        "Sex": sex,
        "Age": np.where(rng.random(n) < 0.2, np.nan, age.round(1)),
        "Boarded": pd.Timestamp("1912-04-10") + pd.to_timedelta(rng.integers(3, size=n), "D"),
        "Fare": (rng.lognormal(4, 1, n) / rank).round(2),
        "Embarked": rng.choice(["C", "Q", "S", None], n),
    }
    return pd.DataFrame(columns)


def table_pipeline():
    """scikit-learn's encoding of `passengers`."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    return make_column_transformer(
        (SimpleImputer(add_indicator=True), ["PassengerId", "Pclass", "Age", "Fare"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["Sex", "Embarked"]),
        verbose_feature_names_out=False,
    )
