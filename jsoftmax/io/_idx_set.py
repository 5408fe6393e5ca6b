"""Data sets of IDX files: finding the files by name, and pairing images with labels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from jsoftmax.io._arrays import array_blocks
from jsoftmax.io._dataset import Dataset, Reader, Request
from jsoftmax.io._idx import load_idx

_NAME = re.compile(
    r"(?P<prefix>[^.].*?)??(?P<split>train|t10k|test)?[-_.]?(?P<kind>images|labels)"
    r"([-_.]idx\d*([-_.][a-z]+)??|[-_.]ubyte)(\.gz|\.xz)?",
    re.IGNORECASE,
)
# Where to look below a folder, nearest first. torchvision uses `MNIST/raw/`.
_PLACES = ("*", "raw/*", "*/*", "*/raw/*")
_QMNIST_LABEL_COLUMNS = 8


@dataclass
class _Split:
    images: Path | None = None
    labels: Path | None = None


def folder_readers(folder: Path) -> list[Reader]:
    """The splits of the one IDX data set in or just below a folder, the training split first."""
    sets = next(filter(None, (_group(_files(folder, place)) for place in _PLACES)), None)
    if not sets:
        raise FileNotFoundError(
            f"{folder}: no IDX files such as train-images-idx3-ubyte.gz in this folder; "
            "for other formats give the path of the file"
        )
    if len(sets) > 1:
        choices = ", ".join(str(splits[0].images).removeprefix(f"{folder}/") for splits in sets)
        raise ValueError(f"{folder} holds several data sets; give the path of one of {choices}")
    return [partial(_read, split) for split in sets[0]]


def file_readers(path: Path) -> list[Reader]:
    """The split of an images file, then its test split if the names show one."""
    name = _NAME.fullmatch(path.name)
    if not name:
        return [partial(_read, _Split(path))]
    if name["kind"].lower() == "labels":
        raise ValueError(f"{path} is a labels file; give the images file or its folder")
    siblings = (file for file in _files(_folder(path), "*") if _prefix(file) == _prefix(path))
    (splits,) = _group(siblings)
    own, *rest = splits[-1:] if _is_test(name) else splits
    return [partial(_read, split) for split in (_Split(path, own.labels), *rest)]


def _files(folder: Path, pattern: str) -> Iterator[Path]:
    """Matching files. A folder that is named like an IDX file stands for the files in it."""
    for path in folder.glob(pattern):
        if _NAME.fullmatch(path.name):
            yield from path.iterdir() if path.is_dir() else [path]


def _folder(file: Path) -> Path:
    return file.parent.parent if _NAME.fullmatch(file.parent.name) else file.parent


def _prefix(file: Path) -> str | None:
    name = _NAME.fullmatch(file.name)
    return (name["prefix"] or "").lower() if name else None


def _is_test(name: re.Match[str]) -> bool:
    return (name["split"] or "train").lower() != "train"


def _group(files: Iterable[Path]) -> list[list[_Split]]:
    """Sort files into data sets, each a list of splits."""
    sets: dict[tuple[Path, str | None], dict[bool, _Split]] = defaultdict(dict)
    for file in sorted(files, reverse=True):  # an unpacked copy comes last, and so wins
        if name := _NAME.fullmatch(file.name):
            split = sets[_folder(file), _prefix(file)].setdefault(_is_test(name), _Split())
            setattr(split, name["kind"].lower(), file)
    return [[sets[key][is_test] for is_test in sorted(sets[key])] for key in sorted(sets)]


def _read(split: _Split, request: Request) -> Iterator[Dataset]:
    if split.images is None:
        raise FileNotFoundError(f"{split.labels}: the matching images file is missing")
    X, y = load_idx(split.images), None
    if X.ndim < 2:
        raise ValueError(
            f"{split.images}: shape {X.shape} is that of labels; are images and labels swapped?"
        )
    if request.with_labels:
        labels = request.labels or split.labels
        if labels is None:
            raise FileNotFoundError(
                f"{split.images}: found no matching labels file; name it with labels= (--labels)"
            )
        y = idx_labels(labels)
    return array_blocks(str(split.images), X, y, request, are_images=True)


def idx_labels(path: Path) -> np.ndarray:
    """The classes in an IDX labels file, as int64."""
    y = load_idx(path)
    if y.shape[1:] == (1,) or (y.shape[1:] == (_QMNIST_LABEL_COLUMNS,) and y.dtype == np.int32):
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(
            f"{path}: shape {y.shape} is not that of labels; are images and labels swapped?"
        )
    if (bad := np.flatnonzero(~np.isfinite(y) | (y != np.trunc(y)))).size:
        raise ValueError(f"{path}: label {y[bad[0]]} at index {bad[0]} is not a whole number")
    return y.astype(np.int64)
