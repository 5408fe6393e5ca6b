"""jsoftmax through each of its interfaces, always with default settings."""

from typing import Any

import jsoftmax as js
from bench.case import Case
from bench.harness import Clock, on_gpu
from bench.peers_estimators import as_fit


def fit(clock: Clock, case: Case) -> None:
    (X, y), function = _placed(case), js.fit
    clock.repeat(lambda: [function(X, y, lam, **case.options) for lam in case.lams], case.worst_gap)


def solve(clock: Clock, case: Case) -> None:
    import jax

    (X, y), function = jax.device_put(case.rows), js.solve
    options = {"n_classes": int(case.rows[1].max()) + 1, **case.options}
    clock.repeat(lambda: jax.device_get(function(X, y, case.lams[0], **options).theta), case.gap)


def estimator(clock: Clock, case: Case) -> None:
    from jsoftmax.sklearn import SoftmaxClassifier

    model = SoftmaxClassifier(C=case.strength(case.lams[0]), **case.options)
    clock.repeat(lambda: model.fit(*case.rows), lambda model: case.gap(as_fit(model)))


def sweep(clock: Clock, case: Case) -> None:
    (X, y), function = _placed(case), js.sweep
    clock.repeat(lambda: function(X, y, case.lams, **case.options).models, case.worst_gap)


def _placed(case: Case) -> tuple[Any, Any]:
    """On a GPU every contender finds the features there."""
    X, y = case.rows
    if on_gpu():
        import jax

        X = jax.device_put(X).block_until_ready()
    return X, y
