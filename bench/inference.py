"""A fit without a penalty with its standard errors, beside statsmodels."""

from dataclasses import replace
from typing import Any

import numpy as np

import jsoftmax as js
from bench.case import Case
from bench.harness import Clock, apart
from bench.judge import Fit
from bench.table import Contest

_CASES = Case("synthetic 100000×50×10", (0,)), Case("synthetic 5000×10×3", (0,))


def summary(only: str) -> None:
    for listed in _CASES:
        if listed.is_chosen(only):
            case = replace(listed, peer_type="float64")
            case = replace(case, least=(apart(_least, case),))
            with Contest(f"{case}, with standard errors") as contest:
                contest.ours("`fit`, `summary`", _ours, case)
                contest.peer("statsmodels", _theirs, case)


def _least(case: Case) -> float:
    """The judge has no dual without a penalty, so this is where statsmodels' Newton method ends."""
    from statsmodels.discrete.discrete_model import MNLogit

    return case.objective(_as_fit(MNLogit(*_for_statsmodels(case)).fit(disp=0, tol=1e-10)), 0)


def _ours(clock: Clock, case: Case) -> None:
    (X, y), fit = case.rows, js.fit

    def call() -> js.Model:
        js.summary(model := fit(X, y, 0), X, y)
        return model

    clock.repeat(call, case.gap)


def _theirs(clock: Clock, case: Case) -> None:
    from statsmodels.discrete.discrete_model import MNLogit

    rows = _for_statsmodels(case)

    def call() -> tuple[Any, np.ndarray]:
        return (found := MNLogit(*rows).fit(disp=0)), found.bse

    clock.repeat(call, lambda result: case.gap(_as_fit(result[0])), once_over=10)


def _for_statsmodels(case: Case) -> tuple[np.ndarray, np.ndarray]:
    X, y = case.rows
    return y, np.column_stack([X, np.ones(len(X))])


def _as_fit(found: Any) -> Fit:
    """With zeros for the reference class."""
    theta = np.pad(found.params.T, ((1, 0), (0, 0)))
    return Fit(theta[:, :-1], theta[:, -1])
