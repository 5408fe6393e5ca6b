"""Turning stored arrays, of whatever file format, into blocks of features and labels."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jsoftmax.io._dataset import MAX_BLOCK_ROWS, Dataset, Request
from jsoftmax.io._labels import are_integers, match_labels, warn_of_near_twins
from jsoftmax.io._memory import aligned_empty
from jsoftmax.io._pixels import BYTE_SCALE, pixel_scale, scale_pixels
from jsoftmax.io._schema import Schema

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_SPARSE_SIZE = 2**28  # of either axis


def array_blocks(
    name: str,
    X: "np.ndarray | csr_array",
    y: np.ndarray | None,
    request: Request,
    *,
    are_images: bool = False,
) -> Iterator[Dataset]:
    """Flatten each row of `X`, and scale it if it is an image of bytes.

    Rows with two or more axes count as images, and so do flat ones if `are_images` is set.
    """
    _check(name, X, y, request)
    n_features = math.prod(X.shape[1:])
    byte_images = X.dtype == np.uint8 and (are_images or X.ndim > 2)
    own = Schema(
        n_features,
        pixel_scale=BYTE_SCALE if byte_images else 1.0,
        image_shape=X.shape[1:] if X.ndim > 2 else None,
        integer_labels=None if y is None else are_integers(y),
    )
    schema = request.schema or own
    _check_match(name, own, schema)
    scale = pixel_scale(name, schema, byte_images)

    if request.schema is None and y is not None and y.dtype.kind == "U":
        warn_of_near_twins(f"the labels of {name}", sorted(set(y.tolist())))
    if y is not None:
        y = match_labels(y, schema.integer_labels, lambda row: f"{name}, index {row}")

    dense = isinstance(X, np.ndarray)
    for rows, block in (_dense_blocks if dense else _sparse_blocks)(name, X, scale, request):
        yield Dataset(block, np.empty(0) if y is None else y[rows], schema=schema)


def _dense_blocks(
    name: str, X: np.ndarray, scale: float, request: Request
) -> Iterator[tuple[slice, np.ndarray]]:
    step = request.rows or len(X)
    for start in range(0, len(X), step):
        rows = slice(start, start + step)
        block = X[rows].reshape(-1, math.prod(X.shape[1:]))
        if scale != 1:
            block = scale_pixels(name, block, scale, aligned_empty(block.shape, np.float32))
        elif not block.dtype.isnative:
            block = block.astype(block.dtype.newbyteorder("="))
        yield rows, block


def _sparse_blocks(
    name: str, X: "csr_array", scale: float, request: Request
) -> Iterator[tuple[slice, "csr_array"]]:
    if scale != 1:
        X.data = scale_pixels(name, X.data, scale, np.empty(X.nnz, np.float32))
    start, n = 0, X.shape[0]
    while start < n:
        stop = start + (request.rows or n)
        if request.nonzeros:
            full = X.indptr.searchsorted(int(X.indptr[start]) + request.nonzeros)
            stop = min(int(full), start + MAX_BLOCK_ROWS)
        yield slice(start, stop), X if stop - start >= n else X[start:stop]
        start = stop


def _check(name: str, X: "np.ndarray | csr_array", y: np.ndarray | None, request: Request) -> None:
    request.refuse_columns(name)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"{name}: features must be real numbers, not {X.dtype}")
    if X.ndim < 2 or 0 in X.shape:
        raise ValueError(f"{name}: expected rows of features, found an array of shape {X.shape}")
    if y is not None and len(y) != X.shape[0]:
        raise ValueError(f"{name} has {X.shape[0]:,} rows, but there are {len(y):,} labels")


def _check_match(name: str, own: Schema, schema: Schema) -> None:
    if own.n_features != schema.n_features:
        raise ValueError(f"{name} has {own.n_features} features; expected {schema.n_features}")
    if own.image_shape and schema.image_shape:
        found, expected = ([n for n in s if n > 1] for s in (own.image_shape, schema.image_shape))
        if found != expected:
            raise ValueError(
                f"{name} has images of shape {own.image_shape}; expected {schema.image_shape}"
            )
