"""NumPy's `.npy` and `.npz` formats, never with pickle."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"


def load_npy(path: Path) -> np.ndarray:
    """Map an array into memory, read-only."""
    with _explained(path):
        return np.lib.format.open_memmap(path, "r")


def npz_names(path: Path) -> list[str]:
    with _explained(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def load_npz(path: Path, name: str) -> np.ndarray:
    with _explained(path), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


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
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # damaged headers and archives raise many unrelated types
        if re.search("Python objects|allow_pickle", str(error)):
            raise ValueError(
                f"{path} holds pickled objects, which are never loaded; "
                "save labels with .astype(str) and features with .astype(float)"
            ) from None
        raise ValueError(f"{path}: the file is damaged or cut off ({error})") from None
