"""The data sets, by name. The real ones are looked for in the folder `JSOFTMAX_DATA`."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import jsoftmax as js
from bench import generators

_FILES = {
    "MNIST": "mnist",
    "Fashion-MNIST": "fashion-mnist",
    "Banking77 embeddings": "banking77/minilm-train.npz",
    "Banking77 TF-IDF": "banking77/train.csv",
    "Banking77 words": "banking77/train.csv",
    "Banking77 words on cards": "banking77/train.csv",
    "Letter": "tables/letter.csv",
    "Satellite": "tables/satellite.csv",
}
_LONGEST_PHRASE = {"Banking77 words": 1, "Banking77 words on cards": 1, "Banking77 TF-IDF": 2}
_FROM_R = "Shuttle", "DNA"
_FROM_SKLEARN = {"Iris": "load_iris", "Breast cancer": "load_breast_cancer", "Wine": "load_wine"}


def path(name: str) -> Path:
    """Where a real data set lies."""
    return Path(os.environ["JSOFTMAX_DATA"]) / _FILES[name]


def available(name: str) -> bool:
    return name not in _FROM_R or r_has("mlbench")


def is_sparse(name: str) -> bool:
    return name in _LONGEST_PHRASE


def r_has(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    found = bool(shutil.which("Rscript"))
    return found and not subprocess.run(command, capture_output=True).returncode


def generated_file(name: str, imbalance: float = 1) -> Path:
    """The features as an `.npy` file that lasts for this run; the labels lie beside them."""
    file = Path(os.environ["BENCH_SCRATCH"]) / f"{name} {imbalance}.npy"
    if not file.exists():
        kind, shape = name.split()
        sizes = map(int, shape.split("×"))
        if kind == "tuples":
            X, y = generators.tuples(*load("Fashion-MNIST"), *sizes)
        elif kind == "tree":
            X, y = generators.tree(*sizes)
        else:
            X, y = generators.synthetic(*sizes, imbalance=imbalance)
        np.save(file.with_suffix(".y.npy"), y)
        np.save(file, X)
    return file


def load(name: str, imbalance: float = 1, mapped: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Features, in at least float32, and labels in 0…K−1."""
    if "×" in name:
        file = generated_file(name, imbalance)
        return np.load(file, "r" if mapped else None), np.load(file.with_suffix(".y.npy"))
    if name in _FROM_R:
        script = f"data({name}, package='mlbench'); write.csv(data.matrix({name}), row.names=FALSE)"
        lines = subprocess.check_output(["Rscript", "-e", script], text=True).splitlines()
        table = np.loadtxt(lines, delimiter=",", skiprows=1)
        return table[:, :-1] - (name == "DNA"), table[:, -1].astype(int) - 1
    if name in _FROM_SKLEARN:
        from sklearn import datasets

        return getattr(datasets, _FROM_SKLEARN[name])(return_X_y=True)
    if is_sparse(name):
        import pandas as pd
        from sklearn.feature_extraction.text import TfidfVectorizer

        table = pd.read_csv(path(name))
        vectorizer = TfidfVectorizer(ngram_range=(1, _LONGEST_PHRASE[name]), dtype=np.float32)
        labels = table.category.str.contains("card") if "cards" in name else table.category
        labels = np.unique(labels, return_inverse=True)[1]
        return vectorizer.fit_transform(table.text), labels
    data = js.load_dataset(path(name))
    X = data.X.astype(np.promote_types(data.X.dtype, np.float32), copy=False)
    return X, np.unique(data.y, return_inverse=True)[1]
