"""A fit without a penalty with its standard errors, beside statsmodels."""

import numpy as np

import jsoftmax as js
from bench import generators
from bench.harness import Clock
from bench.table import Contest

_SHAPES = (100_000, 50, 10), (5000, 10, 3)


def summary(only: str) -> None:
    for shape in _SHAPES:
        if only in (title := f"Fit and standard errors, synthetic {'×'.join(map(str, shape))}"):
            with Contest(title) as contest:
                contest.ours("`fit`, `summary`", _ours, shape)
                contest.peer("statsmodels", _statsmodels, shape)


def _ours(clock: Clock, shape: tuple[int, int, int]) -> None:
    X, y = generators.synthetic(*shape)
    X, fit = X.astype(np.float64), js.fit
    clock.repeat(lambda: js.summary(fit(X, y, 0), X, y), lambda _: 0)


def _statsmodels(clock: Clock, shape: tuple[int, int, int]) -> None:
    from statsmodels.discrete.discrete_model import MNLogit

    X, y = generators.synthetic(*shape)
    design = np.column_stack([X - X.mean(axis=0), np.ones(len(X))])
    clock.repeat(lambda: MNLogit(y, design).fit(disp=0).bse, lambda _: 0, once_over=10)
