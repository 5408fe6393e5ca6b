"""Whole processes, imports and reading included. The first run starts with an empty cache."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jsoftmax as js
from bench import data, generators, judge, tutorial
from bench.case import Case
from bench.harness import Clock, apart, megabytes
from bench.table import Contest

# Each tolerance is the one at which that solver reaches the gap on that problem.
_TABLE = """if True:
    import pandas, pickle, numpy
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
    table = pandas.read_csv("{}")
    y = table.pop("label")
    {}
"""
_MNIST = """X = table.to_numpy("float32") / 255
    model = LogisticRegression(C=1 / 30, solver="newton-cg", tol=7e-6, fit_intercept=False)
    model.fit(X, y).score(X, y)"""
_TRAIN = """model = LogisticRegression(C=0.01, solver="newton-cholesky", tol=1e-4).fit(table, y)
    model.score(table, y), pickle.dump(model, open("model.pickle", "wb"))"""
_PREDICT = """model = pickle.load(open("model.pickle", "rb"))
    pandas.Series(model.predict(table)).to_csv("theirs.csv", index=False)"""
_SWEEP = """Cs = 1 / (16000 * numpy.logspace(-1, -5, 10))
    LogisticRegressionCV(Cs=Cs, solver="newton-cholesky", tol=1e-5, n_jobs=2).fit(table, y)"""
_SCRIPT = "import numpy; X, y = numpy.load('{}.npz').values(); {}"
_OURS = "from jsoftmax.sklearn import SoftmaxClassifier as Fit, SoftmaxClassifierCV as CV; "
_THEIRS = "from sklearn.linear_model import LogisticRegression as Fit, LogisticRegressionCV as CV; "
_RFE = "from sklearn.feature_selection import RFE; RFE(Fit({}), n_features_to_select=3).fit(X, y)"
_NEWTON = "solver='newton-cholesky', tol=1e-6"
# The title, the data, our script, and scikit-learn's.
_SCRIPTS = (
    ("Iris", "Iris", "import jsoftmax; jsoftmax.fit(X, y)", f"{_THEIRS}Fit({_NEWTON}).fit(X, y)"),
    (
        "`RFE` on Breast cancer, 30 features to 3",
        "Breast cancer",
        _OURS + _RFE.format(""),
        _THEIRS + _RFE.format(_NEWTON),
    ),
    (
        "Breast cancer, 10 λ, 5 folds",
        "Breast cancer",
        f"{_OURS}CV(scoring='neg_log_loss').fit(X, y)",
        f"{_THEIRS}CV({_NEWTON}, scoring='neg_log_loss').fit(X, y)",
    ),
    (
        "Banking77 embeddings, λ 3e-07",
        "Banking77 embeddings",
        "import jsoftmax; jsoftmax.fit(X, y, 3e-7)",
        f"{_THEIRS}Fit(C=1 / (3e-7 * len(y)), solver='newton-cg', tol=4e-7).fit(X - X.mean(0), y)",
    ),
)
_COMMAND = "-m", "jsoftmax"
_TRAINING, _PREDICTING = "A CSV file, synthetic 1000000×20×5", "Labels for the same file"


def process(only: str) -> None:
    compileall.compile_dir(Path(js.__file__).parent, quiet=1)  # as pip does for every package
    apart(_write_files, Path(os.environ["BENCH_SCRATCH"]))
    mnist, letter = data.path("MNIST").resolve(), data.path("Letter").resolve()
    classic = "--lam=5e-4", "--no-intercept", "--json"
    (least,) = apart(Case("MNIST", (5e-4,), intercept=False).solved).least
    jobs = {
        "MNIST from IDX files, λ 0.0005, no intercept": (
            (*_COMMAND, "train", mnist, *classic),
            (tutorial.__file__, mnist),
        ),
        "The same from a CSV file": (
            (*_COMMAND, "train", "mnist.csv", *classic),
            ("-c", _TABLE.format("mnist.csv", _MNIST)),
        ),
        "Letter, 10 λ, 5 folds": (
            (*_COMMAND, "sweep", letter, "--lams=1e-5:1e-1:10"),
            ("-c", _TABLE.format(letter.as_posix(), _SWEEP)),
        ),
        _TRAINING: (
            (*_COMMAND, "train", "long.csv", "-o", "model"),
            ("-c", _TABLE.format("long.csv", _TRAIN)),
        ),
        _PREDICTING: (
            (*_COMMAND, "predict", "model", "long.csv", "-o", "ours.csv"),
            ("-c", _TABLE.format("long.csv", _PREDICT)),
        ),
    }
    for title, name, *scripts in _SCRIPTS:
        jobs[title] = tuple(("-c", _SCRIPT.format(name, script)) for script in scripts)
    chosen = {title for title in jobs if only.lower() in title.lower()}
    for title, (ours, theirs) in jobs.items():
        if title in chosen or (title == _TRAINING and _PREDICTING in chosen):  # for its models
            with Contest(title) as contest:
                name = "script" if ours[0] == "-c" else f"`jsoftmax {ours[2]}`"
                contest.ours(name, _run, 4, least if "--json" in ours else None, *ours)
                name = "scikit-learn script" if theirs[0] == "-c" else "the tutorial"
                contest.peer(name, _run, 3, None, *theirs)


def _write_files(folder: Path) -> None:
    import pandas as pd

    mnist = js.load_dataset(data.path("MNIST"))
    pixels = pd.DataFrame(np.round(mnist.X * 255).astype("u1")).add_prefix("pixel")
    table = pd.concat([pd.Series(mnist.y, name="label"), pixels], axis=1)
    table.to_csv(folder / "mnist.csv", index=False)
    for _, name, *_ in _SCRIPTS:
        np.savez(folder / f"{name}.npz", *data.load(name))
    header = ",".join([*(f"x{i}" for i in range(20)), "label"])
    table = np.column_stack(generators.synthetic(1_000_000, 20, 5))
    np.savetxt(folder / "long.csv", table, "%.5g", ",", header=header, comments="")


def _run(clock: Clock, times: int, least: float | None, *arguments: str | Path) -> None:
    """With the `least` objective, the one that the command prints is judged."""
    with tempfile.TemporaryDirectory() as cache:
        options = {
            "cwd": os.environ["BENCH_SCRATCH"],
            "env": os.environ | {"JSOFTMAX_CACHE": cache},
        }
        for _ in range(times):
            with clock.running():
                child = subprocess.Popen([sys.executable, *arguments], stdout=-1, **options)
                output = child.stdout.read()
                _, child.returncode, usage = os.wait4(child.pid, 0)
            if child.returncode:
                raise RuntimeError(f"{arguments} failed")
            clock.peak_mb = megabytes(usage.ru_maxrss)
            clock.record(judge.gap(json.loads(output)["objective"], least) if least else 0)
