"""Data sets of IDX files: finding the files by name, and pairing images with labels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jsoftmax.io._arrays import array_blocks
from jsoftmax.io._dataset import Dataset, Reader, Request
from jsoftmax.io._idx import load_idx
from jsoftmax.io._labels_file import read_labels, sibling_labels

_NAME = re.compile(
    r"(?P<prefix>[^.].*?)??(?P<split>train|t10k|test)?[-_.]?(?P<kind>images|labels)"
    r"([-_.]idx\d*([-_.][a-z]+)??|[-_.]ubyte)(\.gz|\.bz2|\.xz)?",
    re.IGNORECASE,
)
# Where to look below a folder, nearest first. torchvision uses `MNIST/raw/`.
_PLACES = ("*", "raw/*", "*/*", "*/raw/*")


@dataclass
class _Split:
    images: Path | None = None
    labels: Path | None = None

    def reader(self) -> Reader:
        files = [file for file in (self.images, self.labels) if file]
        return Reader(partial(_read, self), files, labels_beside=self.labels is None)


def folder_readers(folder: Path) -> list[Reader]:
    """The splits of the IDX data set in or just below a folder, if any; training comes first."""
    sets = next(filter(None, (_group(_files(folder, place)) for place in _PLACES)), None)
    if not sets:
        return []
    if len(sets) > 1:
        choices = ", ".join(str(splits[0].images).removeprefix(f"{folder}/") for splits in sets)
        raise ValueError(f"{folder} holds several data sets; give the path of one of {choices}")
    return [split.reader() for split in sets[0]]


def has_idx_name(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def file_readers(path: Path) -> list[Reader]:
    """The split of an images file, then its test split if the names show one."""
    if path.is_dir():
        path = next(_files(path, "*"), path)
    name = _NAME.fullmatch(path.name)
    if not name:
        return [_Split(path).reader()]
    if name["kind"].lower() == "labels":
        raise ValueError(f"{path} is a labels file; give the images file or its folder")
    siblings = (file for file in _files(_folder(path), "*") if _prefix(file) == _prefix(path))
    (splits,) = _group([path, *siblings])
    own, *rest = splits[-1:] if _is_test(name) else splits
    return [split.reader() for split in (_Split(path, own.labels), *rest)]


def _files(folder: Path, pattern: str) -> Iterator[Path]:
    """Matching files. A folder that is named like an IDX file stands for the files in it."""
    for path in folder.glob(pattern):
        if has_idx_name(path):
            yield from path.iterdir() if path.is_dir() else [path]


def _folder(file: Path) -> Path:
    return file.parent.parent if has_idx_name(file.parent) else file.parent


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
        y = read_labels(request.labels or split.labels or sibling_labels(split.images), len(X))
    return array_blocks(str(split.images), X, y, request, are_images=True)
