"""From a name or a path to a `Dataset`."""

import os
from dataclasses import replace
from pathlib import Path

from jsoftmax.io import _download
from jsoftmax.io._dataset import Dataset, Reader, Request
from jsoftmax.io._idx_set import file_readers, folder_readers

SAMPLE = Path(__file__).parent / "sample"

Source = str | os.PathLike[str]


def load_dataset(source: Source) -> Dataset:
    """Read a named data set, a folder of IDX files or an IDX images file."""
    first, *rest = _readers(source)
    (data,) = first(Request())
    if not rest:
        return data
    (test,) = rest[0](Request(schema=data.schema))
    return replace(data, X_test=test.X, y_test=test.y)


def _readers(source: Source) -> list[Reader]:
    path = Path(source).expanduser()
    if not path.exists():
        name = os.fspath(source).lower().replace("_", "-")
        if name not in _download.PUBLISHED:
            names = ", ".join(_download.PUBLISHED)
            raise FileNotFoundError(f"{path}: no such file or folder, and not one of {names}")
        path = _download.fetch(name)
    return folder_readers(path) if path.is_dir() else file_readers(path)
