"""Many related problems: the folds of a cross-validation, and a stack of small data sets."""

import warnings
from typing import Any

import numpy as np

import jsoftmax as js
from bench import fits, generators, judge, peers_estimators
from bench.case import Case
from bench.harness import Clock, apart
from bench.judge import Fit
from bench.table import Contest

# With the solver and tolerance at which scikit-learn's fits come to about the gap.
_FOLDED = {
    Case("MNIST", tuple(np.logspace(-1, -5, 10)), long=True): ("newton-cg", 2e-6),
    Case("Banking77 embeddings", tuple(np.logspace(-2, -6, 10))): ("newton-cg", 1e-6),
    Case("Wine", tuple(np.logspace(0, -4, 10))): ("newton-cholesky", 1e-6),
}
_STACK, _STACK_LAM = (200, 500, 64, 5), 1e-3


def cv(only: str) -> None:
    for listed, case, contest in fits.contests(_FOLDED, only, patience=11, job=", 5 folds"):
        contest.ours("`sweep`", _our_folds, case)
        if case.name != "MNIST":
            contest.ours("estimator", _estimator_folds, case)
        for jobs in (1, 2) if case.name == "Wine" else (2,):
            name = f"scikit-learn {_FOLDED[listed][0]}, `n_jobs={jobs}`"
            contest.peer(name, _estimator_folds, case.for_peers()[0], *_FOLDED[listed], jobs)


def _folds(case: Case) -> list[tuple[np.ndarray, np.ndarray]]:
    from sklearn.model_selection import StratifiedKFold

    return list(StratifiedKFold(5, shuffle=True, random_state=0).split(*case.rows))


def _our_folds(clock: Clock, case: Case) -> None:
    folds, function = _folds(case), js.sweep
    warnings.simplefilter("error", js.ConvergenceWarning)
    warnings.filterwarnings("ignore", "the best lam")
    clock.repeat(lambda: function(*case.rows, case.lams, cv=folds).models, case.worst_gap)


def _estimator_folds(
    clock: Clock, case: Case, solver: str | None = None, tol: float = 0, jobs: int = 1
) -> None:
    """Ours without a `solver`. Judged on the first fold's path alone."""
    from joblib.externals.loky import get_reusable_executor
    from sklearn.linear_model import LogisticRegressionCV

    from jsoftmax.sklearn import SoftmaxClassifierCV

    warnings.simplefilter("ignore")
    folds = _folds(case)
    X, y = (part[folds[0][0]] for part in case.rows)
    strengths = [case.strength(lam, len(y)) for lam in case.lams]
    options = {
        "Cs": strengths,
        "cv": folds,
        "scoring": "neg_log_loss",
        "use_legacy_attributes": False,
    }
    theirs = LogisticRegressionCV(solver=solver, tol=tol, max_iter=1000, n_jobs=jobs, **options)
    model = theirs if solver else SoftmaxClassifierCV(**options)

    def worst_gap(model: Any) -> float:
        path = [Fit(theta[:, :-1], theta[:, -1]) for theta in model.coefs_paths_[0, 0]]
        exact = js.sweep(X, y, case.lams, tol=1e-9).models
        return max(_gap(*pair, X, y) for pair in zip(path, exact, strict=True))

    clock.repeat(lambda: model.fit(*case.rows), worst_gap, once_over=20 if solver else 3600)
    get_reusable_executor().shutdown()  # or this process would wait for its idle workers


def _gap(fit: Any, exact: js.Model, X: np.ndarray, y: np.ndarray) -> float:
    least = judge.lower_bound(exact, X, y, exact.lam)
    return judge.gap(judge.objective(fit, X, y, exact.lam), least)


def batch(only: str) -> None:
    exact = apart(_solve_stack)
    with Contest("{} problems, each synthetic {}×{}×{}".format(*_STACK)) as contest:
        contest.ours("`vmap` of `solve`", _mapped, exact)
        contest.ours("loop over `fit`", _looped, exact, None, 0)
        for solver, tol in ("newton-cg", 8e-6), ("lbfgs", 5e-6), ("newton-cholesky", 1e-5):
            contest.peer(f"scikit-learn {solver}", _looped, exact, solver, tol)


def _stack() -> list[tuple[np.ndarray, np.ndarray]]:
    return [generators.synthetic(*_STACK[1:], seed=seed) for seed in range(_STACK[0])]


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
        lambda: jax.device_get(solve(X, y)),
        lambda found: _worst_gap(list(map(Fit, *found, strict=True)), exact),
    )


def _looped(clock: Clock, exact: list[js.Model], solver: str | None, tol: float) -> None:
    case, stack = Case("synthetic {}×{}×{}".format(*_STACK[1:]), (_STACK_LAM,)), _stack()
    model = peers_estimators.estimator(case, solver, tol=tol) if solver else None

    def fit(X: np.ndarray, y: np.ndarray) -> Any:
        return Fit(model.fit(X, y).coef_, model.intercept_) if solver else js.fit(X, y, _STACK_LAM)

    clock.repeat(lambda: [fit(*rows) for rows in stack], lambda found: _worst_gap(found, exact))
