"""The data sets, by name. The real ones are looked for in the folder `JSOFTMAX_DATA`."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import jsoftmax as js

_FILES = {
    "MNIST": "mnist",
    "Fashion-MNIST": "fashion-mnist",
    "Banking77 embeddings": "banking77/minilm-train.npz",
    "Banking77 TF-IDF": "banking77/train.csv",
    "Letter": "tables/letter.csv",
    "Satellite": "tables/satellite.csv",
}
_FROM_R = "Shuttle", "DNA"
_FROM_SKLEARN = {"Iris": "load_iris", "Breast cancer": "load_breast_cancer", "Wine": "load_wine"}


def path(name: str) -> Path:
    """Where a real data set lies."""
    return Path(os.environ["JSOFTMAX_DATA"]) / _FILES[name]


def available(name: str) -> bool:
    return name not in _FROM_R or r_has("mlbench")


def r_has(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    found = bool(shutil.which("Rscript"))
    return found and not subprocess.run(command, capture_output=True).returncode


def synthetic_file(name: str, imbalance: float = 1) -> Path:
    """The features as an `.npy` file that lasts for this run; the labels lie beside them."""
    file = Path(os.environ["BENCH_SCRATCH"]) / f"{name} {imbalance}.npy"
    if not file.exists():
        X, y = synthetic(*(int(size) for size in name.split()[1].split("×")), imbalance=imbalance)
        np.save(file.with_suffix(".y.npy"), y)
        np.save(file, X)
    return file


def load(name: str, imbalance: float = 1, mapped: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Features, in at least float32, and labels in 0…K−1."""
    if name.startswith("synthetic"):
        file = synthetic_file(name, imbalance)
        return np.load(file, "r" if mapped else None), np.load(file.with_suffix(".y.npy"))
    if name in _FROM_R:
        script = f"data({name}, package='mlbench'); write.csv(data.matrix({name}), row.names=FALSE)"
        lines = subprocess.check_output(["Rscript", "-e", script], text=True).splitlines()
        table = np.loadtxt(lines, delimiter=",", skiprows=1)
        return table[:, :-1] - (name == "DNA"), table[:, -1].astype(int) - 1
    if name in _FROM_SKLEARN:
        from sklearn import datasets

        return getattr(datasets, _FROM_SKLEARN[name])(return_X_y=True)
    if "TF-IDF" in name:
        import pandas as pd
        from sklearn.feature_extraction.text import TfidfVectorizer

        table = pd.read_csv(path(name))
        vectorizer = TfidfVectorizer(ngram_range=(1, 2), dtype=np.float32)
        return vectorizer.fit_transform(table.text), np.unique(table.category, return_inverse=True)[
            1
        ]
    data = js.load_dataset(path(name))
    X = data.X.astype(np.promote_types(data.X.dtype, np.float32), copy=False)
    return X, np.unique(data.y, return_inverse=True)[1]


def synthetic(
    n: int, d: int, n_classes: int, seed: int = 0, imbalance: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Like embeddings: overlapping classes, a decaying spectrum, and a mean away from zero."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    if imbalance > 1:
        shares = np.geomspace(imbalance, 1, n_classes)
        y = np.searchsorted(shares.cumsum() / shares.sum(), (np.arange(n) + 0.5) / n)
    y = rng.permutation(y)
    centres = rng.standard_normal((n_classes, d), np.float32) * float(
        np.sqrt(2 * np.log(n_classes) / d) * 1.6
    )
    mixing = np.linalg.qr(rng.standard_normal((d, d)))[0] / np.sqrt(np.arange(1, d + 1))[:, None]
    X = np.empty((n, d), np.float32)
    for start in range(0, n, 4096):
        latent = centres[y[start : start + 4096]]
        latent += rng.standard_normal(latent.shape, np.float32)
        X[start : start + 4096] = latent @ mixing + 0.1
    return X, y
