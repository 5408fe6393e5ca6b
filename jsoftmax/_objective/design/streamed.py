"""A dense matrix that stays on the host, or on disk, and reaches the device a block at a time."""

import itertools
import mmap
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int

from jsoftmax._objective.design.dense import Dense


class Reader:
    """One device's rows, followed by rows of zeros up to `n`. It reads one block ahead."""

    def __init__(self, X: np.ndarray, n: int, dtype: np.dtype) -> None:
        self._X, self._n, self._dtype = X, n, dtype
        self._thread = ThreadPoolExecutor(1)
        self._ahead: dict[tuple[int, int], Future[np.ndarray]] = {}
        self.number: Any = np.int32(next(_NUMBERS))
        _READERS[int(self.number)] = self

    def block(self, start: np.ndarray, size: int) -> np.ndarray:
        first, end = int(start), int(start) + size
        asked = self._ahead.get((first, size))
        following = 0 if end >= self._n else min(end, self._n - size)
        self._ahead = {(following, size): self._thread.submit(self._load, following, size)}
        return asked.result() if asked else self._load(first, size)

    def take(self, index: np.ndarray, size: int) -> np.ndarray:
        return self._filled(self._X[index[index < len(self._X)]], size)

    def _load(self, start: int, size: int) -> np.ndarray:
        block = self._filled(self._X[start : start + size], size)
        block.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].max()  # a mapped file is read by this
        return block

    def _filled(self, rows: np.ndarray, size: int) -> np.ndarray:
        with np.errstate(over="ignore"):  # the solver notices, and float64 takes over
            rows = np.ascontiguousarray(rows, self._dtype)
        return rows if len(rows) == size else np.pad(rows, ((0, size - len(rows)), (0, 0)))


# A compiled program finds its reader by a traced number, so new data compiles nothing.
_READERS: weakref.WeakValueDictionary[int, Reader] = weakref.WeakValueDictionary()
_NUMBERS = itertools.count()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Streamed:
    """The `block` and `take` of `Dense`, served by a `Reader` that the caller keeps alive."""

    reader: Int[Array, ""]
    d: int = field(metadata={"static": True})
    dtype: np.dtype = field(metadata={"static": True})

    def block(self, start: Array, size: int, dtype: jnp.dtype) -> Dense:
        return Dense(self._fetch(Reader.block, start, size).astype(dtype))

    def take(self, index: Array) -> Array:
        """The rows at an ascending `index`."""
        return self._fetch(Reader.take, index, len(index))

    def _fetch(self, method: Callable[..., np.ndarray], where: Array, size: int) -> Array:
        # JAX calls back on a thread that would narrow 64-bit numbers, so they travel in halves.
        wide = self.dtype.itemsize == 8
        shape, dtype = ((size, self.d, 2), np.uint32) if wide else ((size, self.d), self.dtype)
        result = jax.ShapeDtypeStruct(shape, dtype)
        serve = partial(_serve, method, result)
        where = where.astype(jnp.int32)
        rows = jax.pure_callback(serve, result, self.reader, where, vmap_method="sequential")
        return lax.bitcast_convert_type(rows, self.dtype) if wide else rows


def _serve(
    method: Callable[..., np.ndarray], result: jax.ShapeDtypeStruct, reader: Array, where: Array
) -> np.ndarray:
    rows = method(_READERS[int(np.asarray(reader))], np.asarray(where), result.shape[0])
    return rows.view(result.dtype).reshape(result.shape)
