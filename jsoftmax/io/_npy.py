"""NumPy's `.npy` and `.npz` formats and SciPy's sparse `.npz`, never with pickle."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jsoftmax.io._arrays import MAX_SPARSE_SIZE

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"


def load_npy(path: str | os.PathLike[str]) -> np.ndarray:
    """Map an `.npy` file into memory, read-only. Pickled objects are refused."""
    with _explained(Path(path)):
        return np.lib.format.open_memmap(path, "r")


def npz_names(path: Path) -> list[str]:
    with _explained(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def load_npz(path: Path, name: str) -> np.ndarray:
    with _explained(path), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def load_sparse_npz(path: Path) -> "csr_array":
    """A matrix from `scipy.sparse.save_npz`, with sorted indices and duplicates summed."""
    from scipy import sparse

    with _explained(path), path.open("rb") as file:
        X = sparse.load_npz(file)
        # SciPy's compiled routines trust the indices, and on loading it checks only those of COO.
        if X.format in ("csr", "csc"):
            if (X.indptr[1:] < X.indptr[:-1]).any():
                raise ValueError("indptr must not decrease")
            X.check_format(full_check=True)
    if X.format not in ("csr", "csc", "coo"):
        raise ValueError(f"{path}: {X.format.upper()} is not read; save the matrix after .tocsr()")
    if X.ndim != 2 or max(X.shape) > MAX_SPARSE_SIZE:
        raise ValueError(
            f"{path}: expected two axes of at most {MAX_SPARSE_SIZE:,}, found shape {X.shape}"
        )
    with _explained(path):
        X = sparse.csr_array(X)
        X.sum_duplicates()
    return X


def label_vector(name: str, y: np.ndarray) -> np.ndarray:
    """Stored labels as a vector in memory."""
    if y.ndim != 1 and y.shape[1:] != (1,):
        raise ValueError(
            f"{name}: expected one label per row, found shape {y.shape}; "
            "are the labels one-hot, or swapped with the features?"
        )
    y = y.reshape(-1)
    return np.char.decode(y) if y.dtype.kind == "S" else np.array(y, y.dtype.newbyteorder("="))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise ValueError(f"{path}: the file is damaged or too large ({error})") from None
    except FileNotFoundError, PermissionError:
        raise
    except Exception as error:  # damaged headers and archives raise many unrelated types
        if re.search("Python objects|allow_pickle", str(error)):
            raise ValueError(
                f"{path} holds pickled objects, which are never loaded; "
                "save labels with .astype(str) and features with .astype(float)"
            ) from None
        raise ValueError(f"{path}: the file is damaged or cut off ({error})") from None
