"""Labels in a file of their own: `.npy`, IDX, a table, or text with one label per line."""

import re
from pathlib import Path

import numpy as np

from jsoftmax.io._files import PARQUET_MAGIC, first_bytes, text_lines
from jsoftmax.io._idx import load_idx
from jsoftmax.io._labels import LABEL_NAMES, listing, parse_labels, tidy
from jsoftmax.io._npy import NPY_MAGIC, label_vector, load_npy

_LABEL_WORDS = {*LABEL_NAMES, "labels", "targets"}
_FEATURE_WORDS = {"x", "data", "embeddings", "features", "images", "vectors"}
_QMNIST_COLUMNS = 8


def label_candidates(path: Path) -> list[Path]:
    """The files beside `path` that are named as its labels, as `y_val.npy` is for `X_val.npy`."""
    rest = _words(path.stem) - _FEATURE_WORDS
    files = (f for f in path.parent.iterdir() if f != path and not f.name.startswith("."))
    return sorted(f for f in files if has_labels_name(f) and _words(f.stem) - _LABEL_WORDS == rest)


def sibling_labels(path: Path) -> Path:
    """The one labels file beside `path`."""
    found = [file.name for file in label_candidates(path)]
    if len(found) == 1:
        return path.with_name(found[0])
    advice = "name the one to use with labels= (--labels)"
    if found:
        raise ValueError(f"{path}: the labels could be in {listing(found)}; {advice}")
    raise FileNotFoundError(f"{path}: found no matching labels file; {advice}")


def has_labels_name(path: Path) -> bool:
    return bool(_words(path.stem) & _LABEL_WORDS)


def read_labels(path: Path, n_rows: int) -> np.ndarray:
    """The labels of `n_rows` rows, a number that shows whether a CSV file has a header."""
    start = first_bytes(path)
    if start.startswith(NPY_MAGIC):
        return label_vector(str(path), load_npy(path))
    if start.startswith(PARQUET_MAGIC):
        return _table_labels(path, header=True)
    if start.startswith(b"\0\0"):
        return _idx_labels(path)
    lines = [text for line in text_lines(path) if (text := tidy(line))]
    first = re.split(r'[,;\t"]', "".join(lines[:1]).lower())
    is_csv = bool({"csv", "tsv"} & _words(path.name))
    named = any(cell.strip() in LABEL_NAMES for cell in first) and lines.count(lines[0]) == 1
    # pandas heads a Series by its name, or by 0. Any other value that comes again is a label.
    headed = is_csv and len(lines) == n_rows + 1 and (lines[0] == "0" or lines[0] not in lines[1:])
    alone = not re.search(r"[,;\t]", re.sub(r'"[^"]*"', "", "".join(lines[:1])))  # one column
    if named or headed or (is_csv and (len(first) > 1 or any(line[0] == '"' for line in lines))):
        return _table_labels(path, header=named or headed, separator="\t" if alone else None)
    return parse_labels(lines)


def _table_labels(path: Path, header: bool, separator: str | None = None) -> np.ndarray:
    from jsoftmax.io._tables.label_column import table_labels  # and with it Polars

    return table_labels(path, header=header, separator=separator)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _idx_labels(path: Path) -> np.ndarray:
    y = load_idx(path)
    if y.shape[1:] == (_QMNIST_COLUMNS,) and y.dtype == np.int32:
        y = y[:, 0]
    y = label_vector(str(path), y)
    if (bad := np.flatnonzero(~np.isfinite(y) | (y != np.trunc(y)))).size:
        raise ValueError(f"{path}: label {y[bad[0]]} at index {bad[0]} is not a whole number")
    return y.astype(np.int64)
