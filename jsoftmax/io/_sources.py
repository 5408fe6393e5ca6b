"""From a name or a path to the readers of its splits."""

import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from jsoftmax.io import _download
from jsoftmax.io._dataset import Reader
from jsoftmax.io._files import PARQUET_MAGIC, first_bytes
from jsoftmax.io._idx import idx_file
from jsoftmax.io._idx_set import file_readers, folder_readers, has_idx_name
from jsoftmax.io._labels import listing
from jsoftmax.io._labels_file import has_labels_name, label_candidates
from jsoftmax.io._npy import NPY_MAGIC, ZIP_MAGIC, load_npy
from jsoftmax.io._npy_set import matrix_reader, npz_readers
from jsoftmax.io._svmlight import SVMLIGHT_SUFFIX, is_svmlight, read_svmlight

Source = str | os.PathLike[str]

_DATA_FILE = re.compile(
    rf"[^.].*(\.np[yz]|\.parquet|(\.[ct]sv|{SVMLIGHT_SUFFIX})(\.gz|\.bz2|\.xz)?)", re.IGNORECASE
)
# As Spark, Dask, Arrow and Hugging Face name the parts of a table.
_PART = re.compile(
    r"(part[-._]\d+.*?|(?P<split>.*)-\d+-of-\d+.*?)(?P<suffix>\.parquet|\.[ct]sv(\.gz|\.bz2|\.xz)?)"
)


def readers(source: Source) -> list[Reader]:
    """One reader for each split of a source, the training split first."""
    path = Path(source).expanduser()
    if not path.exists():
        name = os.fspath(source).lower().replace("_", "-")
        if name not in _download.PUBLISHED:
            names = ", ".join(_download.PUBLISHED)
            raise FileNotFoundError(f"{path}: no such file or folder, and not one of {names}")
        path = _download.fetch(name)
    if has_idx_name(path):
        return file_readers(path)
    if path.is_dir():
        return folder_readers(path) or [
            reader
            for file, *more in _splits(path)
            for reader in ([_table_reader(file, *more)] if more else _readers_by_content(file))
        ]
    return _readers_by_content(path)


def held_out_reader(source: Source) -> Reader:
    """The reader of a source's test split if it has one. An IDX file stands for itself alone."""
    return readers(source)[0 if has_idx_name(Path(source)) else -1]


def source_files(source: Source, *, labels: Source | None = None) -> list[Path]:
    """The files that `load_dataset` may read for these arguments: all splits, with their labels."""
    files = [Path(labels).expanduser()] if labels else []
    for reader in readers(source):
        files += reader.files
        if reader.labels_beside:
            files += label_candidates(reader.files[0])
    return [idx_file(file) for file in files]


def _readers_by_content(path: Path) -> list[Reader]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip"):
        raise ValueError(f"{path}: workbooks and archives are not read; extract the table as CSV")
    start = first_bytes(path)
    if start.startswith(b"\0\0"):
        return file_readers(path)
    if start.startswith(NPY_MAGIC):
        return [matrix_reader(load_npy, path)]
    if start.startswith(ZIP_MAGIC):
        return npz_readers(path)
    if not start.startswith(PARQUET_MAGIC) and is_svmlight(path):
        return [Reader(partial(read_svmlight, path), [path])]
    return [_table_reader(path)]


def _table_reader(*paths: Path) -> Reader:
    from jsoftmax.io._tables.read import read_table  # and with it Polars

    return Reader(partial(read_table, paths), paths)


def _splits(folder: Path) -> list[list[Path]]:
    """The files of a folder's one split, or of its two if they are named `train` and `test`."""
    files = [f for f in folder.iterdir() if _DATA_FILE.fullmatch(f.name) and f.is_file()]
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))
    if any(file.suffix.lower() in (".npy", ".npz") for file in files):
        files = [file for file in files if not has_labels_name(file)] or files
    if not files:
        raise FileNotFoundError(
            f"{folder}: no data files (IDX, CSV, TSV, Parquet, svmlight or NumPy) here"
        )
    files = [file for file in files if "submission" not in file.name.lower()] or files  # Kaggle's
    splits = defaultdict(list)
    for file in files:
        if not (part := _PART.fullmatch(name := file.name.lower())):
            splits[name].append(file)
        elif file.stat().st_size:
            split = part["split"] or "".join(re.findall("train|test|val", name))
            splits[split + part["suffix"]].append(file)
    test, *others = sorted(splits or [files[0].name])
    if not others or (len(others) == 1 and others[0].replace("train", "test") == test):
        return [splits[name] or files[:1] for name in (*others, test)]
    names = listing([file.name for file in files])
    raise ValueError(f"{folder} holds several data files; give the path of one of {names}")
