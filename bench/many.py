"""Many related problems: the folds of a cross-validation, and a stack of small data sets."""

import warnings
from typing import Any

import numpy as np

import jsoftmax as js
from bench import data, fits, judge, peers_sklearn
from bench.case import Case
from bench.harness import Clock, Table, apart, measure
from bench.judge import Fit

# With a tolerance at which scikit-learn's fits come to about the gap.
_FOLDED = {
    Case("MNIST", tuple(np.logspace(-1, -5, 10))): 2e-6,
    Case("Banking77 embeddings", tuple(np.logspace(-2, -6, 10))): 1e-6,
}
_STACK, _STACK_LAM = (200, 500, 64, 5), 1e-3


def cv(only: str) -> None:
    for listed, case, table in fits.tables(list(_FOLDED), only):
        limit = 40 * table.add("`sweep(cv=5)`", measure(_our_folds, case))
        for jobs in 2, 1:
            timing = measure(_their_folds, case, _FOLDED[listed], jobs, limit=limit)
            table.add(f"`LogisticRegressionCV`, `newton-cg`, `n_jobs={jobs}`", timing)
            if not timing.calls:  # stopped, and one job is slower still
                break
            limit = timing.calls[0][0]


def _folds(case: Case) -> list[tuple[np.ndarray, np.ndarray]]:
    from sklearn.model_selection import StratifiedKFold

    return list(StratifiedKFold(5, shuffle=True, random_state=0).split(*case.rows))


def _our_folds(clock: Clock, case: Case) -> None:
    folds, function = _folds(case), js.sweep
    warnings.simplefilter("error", js.ConvergenceWarning)
    clock.repeat(lambda: function(*case.rows, case.lams, cv=folds).models, case.worst_gap)


def _their_folds(clock: Clock, case: Case, tol: float, jobs: int) -> None:
    """Judged on the first fold's path alone, which can only flatter it."""
    from joblib.externals.loky import get_reusable_executor
    from sklearn.linear_model import LogisticRegressionCV

    warnings.simplefilter("ignore")
    folds = _folds(case)
    X, y = (part[folds[0][0]] for part in case.rows)
    options = {"solver": "newton-cg", "scoring": "neg_log_loss", "use_legacy_attributes": False}
    strengths = [case.strength(lam, len(y)) for lam in case.lams]
    model = LogisticRegressionCV(
        Cs=strengths, cv=folds, tol=tol, max_iter=1000, n_jobs=jobs, **options
    )
    with clock.running():
        model.fit(*case.rows)
    get_reusable_executor().shutdown()  # or this process would wait for its idle workers
    path = [Fit(theta[:, :-1], theta[:, -1]) for theta in model.coefs_paths_[0, 0]]
    exact = js.sweep(X, y, case.lams, tol=1e-9).models
    clock.record(max(_gap(*pair, X, y) for pair in zip(path, exact, strict=True)))


def _gap(fit: Any, exact: js.Model, X: np.ndarray, y: np.ndarray) -> float:
    return judge.gap(*(judge.objective(each, X, y, exact.lam) for each in (fit, exact)))


def batch(only: str) -> None:
    exact = apart(_solve_stack)
    table = Table("{} synthetic problems of {} × {}, {} classes".format(*_STACK))
    table.add("`vmap` of `solve`", measure(_mapped, exact))
    table.add("A loop over `fit`", measure(_looped, exact, None, 0))
    for solver, tol in ("newton-cg", 8e-6), ("lbfgs", 5e-6), ("newton-cholesky", 1e-5):
        table.add(
            f"A loop over scikit-learn `{solver}`", measure(_looped, exact, solver, tol, limit=8)
        )


def _stack() -> list[tuple[np.ndarray, np.ndarray]]:
    return [data.synthetic(*_STACK[1:], seed=seed) for seed in range(_STACK[0])]


def _solve_stack() -> list[js.Model]:
    return [js.fit(X, y, _STACK_LAM, tol=1e-10) for X, y in _stack()]


def _worst_gap(found: list[Any], exact: list[js.Model]) -> float:
    return max(
        _gap(fit, best, *rows) for fit, best, rows in zip(found, exact, _stack(), strict=True)
    )


def _mapped(clock: Clock, exact: list[js.Model]) -> None:
    import jax

    X, y = map(np.stack, zip(*_stack(), strict=True))
    solve = jax.jit(jax.vmap(lambda X, y: js.solve(X, y, _STACK_LAM, n_classes=_STACK[3]).theta))
    clock.repeat(
        lambda: jax.device_get(solve(X, y)), lambda found: _worst_gap(list(map(Fit, *found)), exact)
    )


def _looped(clock: Clock, exact: list[js.Model], solver: str | None, tol: float) -> None:
    def fit(X: np.ndarray, y: np.ndarray) -> Any:
        if solver is None:
            return js.fit(X, y, _STACK_LAM)
        model = peers_sklearn.regression(Case("", ()), solver, C=1 / (_STACK_LAM * len(y)), tol=tol)
        return peers_sklearn.as_fit(model.fit(X, y))

    stack = _stack()
    clock.repeat(lambda: [fit(*rows) for rows in stack], lambda found: _worst_gap(found, exact))
