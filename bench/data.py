"""The data sets, by name. The real ones are looked for in the folder `JSOFTMAX_DATA`."""

import os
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


def path(name: str) -> Path:
    """Where a real data set lies."""
    return Path(os.environ["JSOFTMAX_DATA"]) / _FILES[name]


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Features, in at least float32, and labels in 0…K−1."""
    if name.startswith("synthetic"):
        return synthetic(*(int(size) for size in name.split()[1].split("×")))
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


def synthetic(n: int, d: int, n_classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Like embeddings: overlapping classes, a decaying spectrum, and a mean away from zero."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % n_classes)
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
