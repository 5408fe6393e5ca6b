"""scikit-learn's solvers, each at about the loosest tolerance that reaches the gap."""

import warnings
from importlib.metadata import version
from typing import Any

import numpy as np

from bench.case import Case
from bench.harness import Clock
from bench.judge import GAP, Fit

FIRST_TOL = {
    "newton-cg": 3e-5,
    "newton-cholesky": 1e-3,
    "lbfgs": 1e-5,
    "saga": 1e-3,
    "newton-cd": 1e-4,
    "newton-cd-gram": 1e-4,
}
_LEAST_TOL = 1e-9


def as_fit(model: Any) -> Fit:
    """An estimator's parameters, with two rows for two classes."""
    coef, intercept = model.coef_, model.intercept_
    if len(coef) == 1:
        coef, intercept = np.vstack([-coef, coef]) / 2, np.hstack([-intercept, intercept]) / 2
    return Fit(coef, intercept)


def coordinate_solvers(case: Case) -> list[str]:
    """Those of scikit-learn 1.10. The second holds the whole Hessian, so it needs few features."""
    if tuple(map(int, version("scikit-learn").split(".")[:2])) < (1, 10):
        return []
    return ["newton-cd"] if "TF-IDF" in case.name else ["newton-cd", "newton-cd-gram"]


def tighter(tol: float, gap: float) -> float:
    """The next tolerance to try. The gap goes about as its square."""
    return tol * float(np.clip(np.sqrt(GAP / 2 / gap), 0.1, 0.6))


def regression(case: Case, solver: str, **options: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    warnings.simplefilter("ignore")
    return LogisticRegression(solver=solver, max_iter=100_000, **case.options, **options)


def fit(clock: Clock, case: Case, solver: str) -> None:
    """Fits that miss the gap only find the tolerance; their time is not counted."""
    model = regression(case, solver, C=case.strength(case.lams[0]), tol=FIRST_TOL[solver])
    passed = 0.0
    for _ in range(9):
        with clock.running():
            model.fit(*case.rows)
        seconds = clock.record(gap := case.gap(as_fit(model)))
        if gap > GAP:
            model.tol = tighter(model.tol, gap)
        elif (passed := passed + seconds) > 3:
            break
        if model.tol < _LEAST_TOL:
            break


def path(clock: Clock, case: Case, solver: str) -> None:
    """Each λ starts from the last, and goes on from where it is if it falls short."""
    model = regression(case, solver, warm_start=True, tol=FIRST_TOL[solver])
    gaps = []
    for index, lam in enumerate(case.lams):
        model.C, model.tol = case.strength(lam), model.tol * 2
        while True:
            with clock.running():
                model.fit(*case.rows)
            if (gap := case.gap(as_fit(model), index)) <= GAP or model.tol < _LEAST_TOL:
                break
            model.tol = tighter(model.tol, gap)
        gaps.append(gap)
    clock.record(max(gaps))
