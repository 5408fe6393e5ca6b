"""Whole processes, imports and reading included. The first run starts with an empty cache."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import jsoftmax as js
from bench import data, tutorial
from bench.harness import Table, Timing, apart, megabytes

_CLASSIC = ["--lam=5e-4", "--no-intercept"]
# The tolerance is the one at which newton-cg reaches the gap on this problem.
_PANDAS = """if True:
    import sys, pandas
    from sklearn.linear_model import LogisticRegression
    table = pandas.read_csv(sys.argv[1])
    y, X = table.pop("label"), table.to_numpy("float32") / 255
    model = LogisticRegression(C=1 / 30, solver="newton-cg", tol=7e-6, fit_intercept=False)
    print(model.fit(X, y).score(X, y))
"""
_IRIS = "import numpy as np; data = np.load('iris.npz'); {}(data['X'], data['y'])"


def process(only: str) -> None:
    mnist = data.path("MNIST").resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(_write_files, folder)
        table = Table("MNIST from IDX files, λ 0.0005, no intercept")
        table.add("`jsoftmax train`", _run(folder, 4, "-m", "jsoftmax", "train", mnist, *_CLASSIC))
        table.add("Tutorial recipe, 100 iterations", _run(folder, 2, tutorial.__file__, mnist))

        table = Table("The same from a CSV file")
        table.add(
            "`jsoftmax train`", _run(folder, 3, "-m", "jsoftmax", "train", "mnist.csv", *_CLASSIC)
        )
        table.add("pandas and scikit-learn", _run(folder, 2, "-c", _PANDAS, "mnist.csv"))

        table = Table("A script that fits iris")
        peer = "import sklearn.linear_model as m; m.LogisticRegression(solver='newton-cg').fit"
        table.add("`fit`", _run(folder, 3, "-c", _IRIS.format("import jsoftmax; jsoftmax.fit")))
        table.add("scikit-learn", _run(folder, 3, "-c", _IRIS.format(peer)))

        for command in ["train", "-o", "model"], ["predict", "-o", "out.csv", "model"]:
            table = Table(f"`jsoftmax {command[0]}` on a synthetic CSV file, 20 columns")
            for rows in 100_000, 1_000_000:
                table.add(
                    f"{rows:,} rows", _run(folder, 2, "-m", "jsoftmax", *command, f"{rows}.csv")
                )


def _write_files(folder: Path) -> None:
    import pandas as pd
    from sklearn.datasets import load_iris

    mnist, iris = js.load_dataset(data.path("MNIST")), load_iris()
    pixels = pd.DataFrame(np.round(mnist.X * 255).astype("u1")).add_prefix("pixel")
    pd.concat([pd.Series(mnist.y, name="label"), pixels], axis=1).to_csv(
        folder / "mnist.csv", index=False
    )
    np.savez(folder / "iris.npz", X=iris.data, y=iris.target)
    for rows in 100_000, 1_000_000:
        header = ",".join([*(f"x{i}" for i in range(20)), "label"])
        table = np.column_stack(data.synthetic(rows, 20, 5))
        np.savetxt(folder / f"{rows}.csv", table, "%.5g", ",", header=header, comments="")


def _run(folder: Path, times: int, *arguments: str | Path) -> Timing:
    timing = Timing()
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        for _ in range(times):
            start = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL
            )
            _, child.returncode, usage = os.wait4(child.pid, 0)
            if child.returncode:
                raise RuntimeError(f"{arguments} failed")
            timing.calls.append((time.perf_counter() - start, 0, megabytes(usage.ru_maxrss)))
    return timing
