"""`predict_proba`, on few rows and on many."""

import numpy as np

from bench import data
from bench.harness import Clock, Table, measure


def predict(only: str) -> None:
    for dtype in "float32", "float64":
        for rows in 1, 100, 1_000_000:
            table = Table(f"`predict_proba`, {rows:,} × 100 in {dtype}, 10 classes")
            for name in "`Model`", "`SoftmaxClassifier`", "scikit-learn":
                table.add(name, measure(_predict, name, rows, dtype))


def _predict(clock: Clock, name: str, rows: int, dtype: str) -> None:
    from sklearn.linear_model import LogisticRegression

    from jsoftmax.sklearn import SoftmaxClassifier

    X, y = data.synthetic(2000, 100, 10)
    kind = LogisticRegression if name == "scikit-learn" else SoftmaxClassifier
    model = kind().fit(X.astype(dtype), y)
    function = (model.model_ if name == "`Model`" else model).predict_proba
    X, calls = np.resize(X.astype(dtype), (rows, 100)), 1000 if rows < 1000 else 1
    for _ in range(5):
        with clock.running():
            for _ in range(calls):
                function(X)
        clock.seconds /= calls
        clock.record(0)
