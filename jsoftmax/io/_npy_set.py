"""Data sets of NumPy arrays: `.npy` or sparse `.npz` with a labels file, and `.npz`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from jsoftmax.io._arrays import array_blocks
from jsoftmax.io._dataset import Dataset, Reader, Request
from jsoftmax.io._labels import listing
from jsoftmax.io._labels_file import read_labels, sibling_labels
from jsoftmax.io._npy import label_vector, load_npz, load_sparse_npz, npz_names


def matrix_reader(load: Callable[[Path], Any], path: Path) -> Reader:
    """Features that have a file to themselves, with labels from another."""
    return Reader(partial(_read_matrix, load, path), [path], labels_beside=True)


def _read_matrix(load: Callable[[Path], Any], path: Path, request: Request) -> Iterator[Dataset]:
    X = load(path)
    y = None
    if request.with_labels:
        y = read_labels(request.labels or sibling_labels(path), X.shape[0] if X.shape else 0)
    return array_blocks(str(path), X, y, request)


def npz_readers(path: Path) -> list[Reader]:
    """The splits `X`, `y` (or `x_train`, `y_train`) and `X_test`, `y_test`, in any letter case."""
    stored = npz_names(path)
    if {"format", "shape"} <= set(stored):
        return [matrix_reader(load_sparse_npz, path)]
    names = {name.lower().removesuffix("_train"): name for name in stored}
    splits = [split for split in ("", "_test") if f"x{split}" in names]
    if not splits:
        raise ValueError(
            f"{path}: expected arrays named X and y, or x_train and y_train; "
            f"found {listing(stored)}"
        )
    return [
        Reader(partial(_read_npz, path, names[f"x{s}"], names.get(f"y{s}")), [path]) for s in splits
    ]


def _read_npz(path: Path, features: str, labels: str | None, request: Request) -> Iterator[Dataset]:
    name, X = f"{path} ({features})", load_npz(path, features)
    if not request.with_labels:
        y = None
    elif request.labels:
        y = read_labels(request.labels, len(X) if X.shape else 0)
    elif labels:
        y = label_vector(f"{path} ({labels})", load_npz(path, labels))
    else:
        raise ValueError(f"{name}: found no labels; add an array named y{features[1:]}")
    return array_blocks(name, X, y, request)
