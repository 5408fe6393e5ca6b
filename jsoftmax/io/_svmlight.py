"""The svmlight or LIBSVM text format: a label and `index:value` pairs on each line."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jsoftmax.io._arrays import MAX_SPARSE_SIZE, array_blocks
from jsoftmax.io._dataset import BLOCK_CELLS, MAX_BLOCK_ROWS, Dataset, Request
from jsoftmax.io._files import Record, text_lines
from jsoftmax.io._schema import Schema

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SVMLIGHT_SUFFIX = r"\.(svm|svmlight|libsvm)"

_HEAD_ROWS = 10_000
_NUMBER = r"[+-]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+"
_START = re.compile(rf"({_NUMBER})(?:\s++qid:-?[0-9]++)?(?!\S)")
_PAIRS = re.compile(rf"(?:\s++[0-9]++:{_NUMBER}(?!\S))*+")


def is_svmlight(path: Path) -> bool:
    """Whether the name says so, or the first row with more than a label goes on with a pair."""
    if re.search(rf"{SVMLIGHT_SUFFIX}(\.|$)", path.name, re.IGNORECASE):
        return True
    texts = (record.text for record in islice(_records(path), _HEAD_ROWS))
    first = next((text for text in texts if not re.fullmatch(_NUMBER, text)), "")
    return bool(re.match(rf"({_NUMBER}(,[0-9]+)*\s+)?(qid|-?[0-9]+):{_NUMBER}(?!\S)", first))


def read_svmlight(path: Path, request: Request) -> Iterator[Dataset]:
    from scipy.sparse import vstack

    request.refuse(f"{path}, whose labels start each line", "labels")
    request.refuse_columns(str(path))
    indices = _indices(path, request)
    parsed = (_parse(path, batch, request, indices) for batch in _batches(path, request))
    for group in ([part] for part in parsed) if request.rows else [list(parsed)]:
        matrices, labels = zip(*group, strict=True)
        width = _width(path, max(X.shape[1] for X in matrices), request.schema)
        for X in matrices:
            X.resize(X.shape[0], width)
        X = vstack(matrices, format="csr") if len(matrices) > 1 else matrices[0]
        y = np.concatenate(labels) if request.with_labels else None
        (block,) = array_blocks(str(path), X, y, replace(request, rows=None, nonzeros=None))
        yield replace(block, schema=request.schema or replace(block.schema, svmlight=True))


class _Indices(NamedTuple):
    """The index of the first column, and the first index that is refused."""

    start: int
    stop: int = MAX_SPARSE_SIZE


def _indices(path: Path, request: Request) -> _Indices:
    """Features from another format may be counted from 0 or 1. Only an outermost index tells."""
    schema = request.schema
    if schema is None or schema.svmlight:
        if request.first_index:
            raise ValueError(
                f"first_index= (--first-index) does not apply to {path}: with training data in "
                "svmlight, index j is always column j"
            )
        return _Indices(0)
    if request.first_index is not None:
        return _Indices(request.first_index)
    width, has_pairs = schema.n_features, False
    outermost = re.compile(rf"\s(?:0++|0*+({width})):")
    for record in _records(path):
        if found := outermost.search(record.text):
            return _Indices(1, width + 1) if found[1] else _Indices(0, width)
        has_pairs = has_pairs or ":" in record.text
    if has_pairs:
        raise ValueError(
            f"{path}: neither index 0 nor {width} occurs, so the {width} features could be counted "
            "from 0 or from 1; say which with first_index= (--first-index)"
        )
    return _Indices(0)


def _records(path: Path) -> Iterator[Record]:
    for line, text in enumerate(text_lines(path), 1):
        if text := text.partition("#")[0].strip():
            yield Record(line, text)


def _batches(path: Path, request: Request) -> Iterator[list[Record]]:
    """The rows of each block or, if the file is read whole, as many as are parsed at a time."""
    exact = None if request.nonzeros else request.rows
    batch: list[Record] = []
    pairs = 0
    for record in _records(path):
        if len(batch) == (exact or MAX_BLOCK_ROWS) or (
            not exact and pairs >= (request.nonzeros or BLOCK_CELLS)
        ):
            yield batch
            batch, pairs = [], 0
        batch.append(record)
        pairs += record.text.count(":")
    if not batch:
        raise ValueError(f"{path}: the file has no rows of data")
    yield batch


def _width(path: Path, found: int, schema: Schema | None) -> int:
    if schema is None:
        if not found:
            raise ValueError(f"{path}: no line has an index:value pair")
        return found
    if found > schema.n_features and (schema.columns or schema.image_shape):
        problem = f"{path}: indices past the {schema.n_features} features are dropped"
        warnings.warn(f"{problem}; check first_index= (--first-index)", stacklevel=2)
    return schema.n_features


def _parse(
    path: Path, batch: list[Record], request: Request, allowed: _Indices
) -> tuple["csr_array", np.ndarray]:
    """A matrix as wide as its largest index requires, and the labels."""
    labels, bodies = [], []
    for record in batch:
        if not (start := _START.match(record.text)):
            raise _error(path, record, record.text, "is not a label; start a line with one number")
        body = record.text[start.end() :]
        if not _PAIRS.fullmatch(body):
            rest = _PAIRS.sub("", body, count=1)
            raise _error(path, record, rest, "is not a pair such as 3:0.5")
        labels.append(start[1])
        bodies.append(body)
    X = _matrix(path, batch, bodies, allowed)
    return X, _labels(path, batch, labels, request.schema) if request.with_labels else np.empty(0)


def _matrix(path: Path, batch: list[Record], bodies: list[str], allowed: _Indices) -> "csr_array":
    from scipy.sparse import csr_array

    ends = np.cumsum([0, *(body.count(":") for body in bodies)])
    numbers = chain.from_iterable(body.replace(":", " ").split() for body in bodies)
    pairs = np.fromiter(map(float, numbers), np.float64, 2 * ends[-1]).reshape(-1, 2)

    def refuse(bad: np.ndarray, problem: str) -> None:
        if bad.any():
            position = bad.argmax()
            row = ends.searchsorted(position, "right") - 1
            raise _error(path, batch[row], bodies[row].split()[position - ends[row]], problem)

    outside = (pairs[:, 0] < allowed.start) | (pairs[:, 0] >= allowed.stop)
    refuse(outside, f"is outside the indices {allowed.start} to {allowed.stop - 1:,}")
    refuse(np.isinf(pairs[:, 1]), "has a value too large for float64")
    indices = pairs[:, 0].astype(np.int32) - np.int32(allowed.start)
    shape = len(batch), int(indices.max(initial=-1)) + 1
    X = csr_array((pairs[:, 1].copy(), indices, ends.astype(np.int32)), shape)
    X.sort_indices()
    if not X.has_canonical_format:
        keys = np.repeat(np.arange(len(batch)), np.diff(ends)) * shape[1] + pairs[:, 0].astype(int)
        repeated = np.ones(len(keys), bool)
        repeated[np.unique(keys, return_index=True)[1]] = False
        refuse(repeated, "repeats an index of its line")
    return X


def _labels(path: Path, batch: list[Record], texts: list[str], schema: Schema | None) -> np.ndarray:
    integers = schema.integer_labels if schema else None
    if integers is False:
        return np.array(texts)
    y = np.array(texts, np.float64)
    fractional = y != np.trunc(y)
    for bad, problem in (
        (np.abs(y) >= 2**53, "is too large for a label"),
        (fractional & bool(integers), "is not an integer, as the training labels are"),
    ):
        if bad.any():
            raise _error(path, batch[bad.argmax()], texts[bad.argmax()], problem)
    return y if fractional.any() else y.astype(np.int64)


def _error(path: Path, record: Record, text: str, problem: str) -> ValueError:
    """An error about the first token of `text`."""
    return ValueError(f"{path}, line {record.line}: {text.split(None, 1)[0][:40]!r} {problem}")
