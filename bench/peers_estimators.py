"""Peers with scikit-learn's interface, each stopped as soon as it has reached the gap."""

import os
import sys
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench.case import Case
from bench.harness import Clock, on_gpu, still_scipy_threads
from bench.judge import GAP, Fit

# A name that is not in `_PACKAGES` is a solver of scikit-learn.
_FIRST_TOL = {
    "newton-cg": 3e-5,
    "newton-cholesky": 1e-3,
    "lbfgs": 1e-5,
    "saga": 1e-3,
    "newton-cd": 1e-4,
    "newton-cd-gram": 1e-4,
    "intelex": 1e-5,
    "cyanure": 1e-3,
    "skglm": 1e-5,
    "cuML": 1e-5,
    "lbfgs on tensors": 1e-5,
}
_PACKAGES = {
    "intelex": "sklearnex",
    "cyanure": "cyanure",
    "skglm": "skglm",
    "cuML": "cuml",
    "lbfgs on tensors": "torch",
}
_LEAST_TOL = 1e-9
_RESOLUTION = 0.04  # of the iterations, in the search for the first within the gap
_MOST_REPEATS = 10


def installed(name: str) -> bool:
    return name not in _PACKAGES or find_spec(_PACKAGES[name]) is not None


def title(name: str) -> str:
    return name if _PACKAGES.get(name, "torch") != "torch" else f"scikit-learn {name}"


def as_fit(model: Any) -> Fit:
    """An estimator's parameters, with two rows for two classes."""
    parts = model.coef_, getattr(model, "intercept_", 0.0)
    coef, intercept = map(_on_host, parts)
    if type(model).__module__.startswith("cyanure"):
        coef, intercept = np.atleast_2d(coef.T), intercept.ravel()
    if len(coef) == 1:
        coef, intercept = np.vstack([-coef, coef]) / 2, np.hstack([-intercept, intercept]) / 2
    return Fit(coef, intercept)


def _on_host(value: Any) -> np.ndarray:
    return np.array(value.tolist() if hasattr(value, "tolist") else value)


def estimator(case: Case, name: str, **options: Any) -> Any:
    """Set to the case's first λ."""
    if name == "lbfgs on tensors":
        os.environ["SCIPY_ARRAY_API"] = "1"
    if name == "intelex" and "BENCH_OLDER_SKLEARN" in os.environ:  # it trails scikit-learn
        sys.path.insert(0, os.environ["BENCH_OLDER_SKLEARN"])
    import sklearn
    from sklearn.linear_model import LogisticRegression

    still_scipy_threads()
    options = {"max_iter": 100_000, "tol": _FIRST_TOL[name], **case.options, **options}
    if name == "cyanure":
        from cyanure.estimators import Classifier

        loss = "multiclass-logistic" if case.rows[1].max() > 1 else "logistic"
        model = Classifier(loss=loss, verbose=False, duality_gap_interval=2, **options)
    elif name == "skglm":
        from skglm import SparseLogisticRegression

        model = SparseLogisticRegression(**options)
    elif name == "cuML":
        import cuml

        model = cuml.LogisticRegression(**options)
    elif name == "intelex":
        from sklearnex import linear_model

        model = linear_model.LogisticRegression(**options)
    else:
        sklearn.set_config(array_api_dispatch=name == "lbfgs on tensors")
        model = LogisticRegression(solver=name.split()[0], **options)
    warnings.simplefilter("ignore")
    _set_lam(model, case, case.lams[0])
    return model


def fit(clock: Clock, case: Case, name: str) -> None:
    """Tighten the tolerance until a fit reaches the gap, and then bisect for its first iterate that
    does. Only the fastest call that reached it counts."""
    model, rows, before = estimator(case, name), _placed(case, name), np.inf

    def timed() -> tuple[float, float]:
        with clock.running():
            model.fit(*rows)
        gap = case.gap(as_fit(model))
        return clock.record(gap), gap

    while not (found := timed())[1] <= GAP:
        model.tol = _tighter(model.tol, found[1])
        if model.tol < _LEAST_TOL or (found[1] == before and found[0] > 1):  # stalled, and slow
            return
        before = found[1]
    low, high, step = 0, int(_on_host(getattr(model, "n_iter_", 0)).max()), 1
    while high - low > max(1, _RESOLUTION * high) and name != "cyanure":  # it counts otherwise
        model.max_iter = max((low + high) // 2, high - step * max(1, int(_RESOLUTION * high)))
        low, high = (low, model.max_iter) if timed()[1] <= GAP else (model.max_iter, high)
        step *= 2
    model.max_iter = model.max_iter if name == "cyanure" else high
    for _ in range(min(_MOST_REPEATS, int(1.5 / found[0]))):
        timed()


def by_default(clock: Clock, case: Case, name: str) -> None:
    """With scikit-learn's own tolerance and limit, wherever those leave it."""
    model = estimator(case, name, tol=1e-4, max_iter=100)
    clock.repeat(lambda: model.fit(*case.rows), lambda model: case.gap(as_fit(model)), once_over=2)


def path(clock: Clock, case: Case, name: str) -> None:
    """Each λ starts from the last, and goes on from where it is if it falls short."""
    model, rows, gaps = estimator(case, name, warm_start=True), _placed(case, name), []
    for index, lam in enumerate(case.lams):
        _set_lam(model, case, lam)
        model.tol *= 2
        while True:
            with clock.running():
                model.fit(*rows)
            if (gap := case.gap(as_fit(model), index)) <= GAP or model.tol < _LEAST_TOL:
                break
            model.tol = _tighter(model.tol, gap)
        gaps.append(gap)
        if not gap <= GAP:
            break
    clock.record(max(gaps))


def _set_lam(model: Any, case: Case, lam: float) -> None:
    if hasattr(model, "max_epochs"):  # skglm, whose two classes have one row of coefficients
        model.alpha = lam
    elif hasattr(model, "lambda_1"):
        model.lambda_1 = 1 / (case.strength(lam) * len(case.rows[1]))
    else:
        model.C = case.strength(lam)


def _placed(case: Case, name: str) -> Any:
    if name == "skglm":
        return case.rows[0].tocsc(), case.rows[1]
    if name not in ("cuML", "lbfgs on tensors"):
        return case.rows
    import torch

    return [torch.as_tensor(part, device="cuda" if on_gpu() else "cpu") for part in case.rows]


def _tighter(tol: float, gap: float) -> float:
    """The next tolerance to try. The gap goes about as its square."""
    return tol * float(np.clip(np.nan_to_num(np.sqrt(GAP / 2 / gap)), 0.1, 0.6))
