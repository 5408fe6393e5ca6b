"""`predict_proba`, on few rows and on many."""

import numpy as np

import jsoftmax as js
from bench import generators
from bench.harness import Clock
from bench.table import Contest


def predict(only: str) -> None:
    for rows, dtype in (1, "float64"), (100, "float64"), (10**6, "float32"), (10**6, "float64"):
        with Contest(f"`predict_proba`, {rows}×100×10 in {dtype}", patience=1000) as contest:
            for name in "`Model`", "estimator", "pure function":
                contest.ours(name, _predict, name, rows, dtype)
            contest.peer("scikit-learn", _predict, "scikit-learn", rows, dtype)


def _predict(clock: Clock, name: str, rows: int, dtype: str) -> None:
    from sklearn.linear_model import LogisticRegression

    from jsoftmax.sklearn import SoftmaxClassifier

    X, y = generators.synthetic(2000, 100, 10)
    kind = LogisticRegression if name == "scikit-learn" else SoftmaxClassifier
    model = kind().fit(X.astype(dtype), y)
    function = (model.model_ if name == "`Model`" else model).predict_proba
    X = np.resize(X.astype(dtype), (rows, 100))
    if name == "pure function":
        import jax

        jax.config.update("jax_enable_x64", dtype == "float64")
        theta, X = jax.device_put((js.Params(model.coef_, model.intercept_), X))

        def function(X: jax.Array) -> jax.Array:
            return js.predict_proba(theta, X).block_until_ready()

    for calls in [1] + [1000 if rows < 1000 else 1] * 5:
        with clock.running():
            for _ in range(calls):
                function(X)
        clock.seconds /= calls
        clock.record(0)
