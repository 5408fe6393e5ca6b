"""Getting `X` to the devices within the memory budget: shared, copied once, or streamed."""

from __future__ import annotations

import mmap
from typing import Any

import jax
import numpy as np

from jsoftmax._design import Dense, Matrix, Sparse, Streamed
from jsoftmax._design.streamed import Reader
from jsoftmax._host import budget
from jsoftmax._host.devices import Devices, processor
from jsoftmax._host.footprint import best_plan, footprint, least_footprint
from jsoftmax._host.precision import needs_float64
from jsoftmax._inputs import SMALL_ELEMENTS, is_sparse
from jsoftmax._solver.plan import Plan, Shape, make_plan
from jsoftmax._training import Settings, TrainingSet, penalty_kind
from jsoftmax.io._memory import ALIGNMENT, aligned_empty

_CHEAP_WORK = 2**22
_SURE_BYTES = 2**26  # a job below this does not ask what is free
_MOST_FOR_X = 0.7  # of the budget


class TooLarge(ValueError):
    """No plan fits the memory budget."""


def padded_rows(n: int, d: int, n_classes: int) -> int:
    """Round a small row count up, so that similar data sets share one compilation."""
    if n * d > SMALL_ELEMENTS:
        return n
    octave = max(128, 1 << (n - 1).bit_length())
    if octave * (d + 100) * n_classes <= _CHEAP_WORK and d < n + 128:
        return octave
    step = max(8, octave // 16)
    return -(-n // step) * step


def pad(values: np.ndarray, rows: int, dtype: Any) -> np.ndarray:
    """An aligned copy in `dtype`, with rows of zeros added."""
    padded = aligned_empty((rows, *values.shape[1:]), dtype)
    with np.errstate(over="ignore"):  # the solver notices, and float64 takes over
        padded[: len(values)] = values
    padded[len(values) :] = 0
    return padded


class Placed:
    """`X` on the devices, and the plans that fit beside it. All the fits of one call share it."""

    def __init__(
        self, data: TrainingSet, settings: Settings, lams: np.ndarray, paths: int = 1
    ) -> None:
        X, (n, d), K, hosts = data.X, data.X.shape, len(data.classes), data.hosts
        self.devices, self.lams = Devices(hosts.mesh, X), lams
        local = self.devices.local
        rows = -(-n // len(local))
        rows = int(hosts.max(rows if isinstance(X, jax.Array) else padded_rows(rows, d, K)))
        self.first_dtype = np.float64 if needs_float64(data, settings.tol, lams) else np.float32
        self._data, self._spans = data, [slice(i * rows, (i + 1) * rows) for i in range(len(local))]
        self._parts = [X[span] for span in self._spans] if is_sparse(X) else []
        stored = max((int(part.nnz) for part in self._parts), default=0)
        self.shape = Shape(
            n=rows,
            d=d,
            n_classes=K,
            stored=1 << int(hosts.max(stored)).bit_length() if self._parts else None,
            penalty=penalty_kind(settings.l1_ratio, settings.group),
            even=bool((data.penalty_factor == 1).all()),
            processor=processor(local[0]),
            devices=self.devices.count,
        )
        if self._parts:
            self._runs = hosts.max(np.max([Sparse.blocks_for(p) for p in self._parts], axis=0))
        self._held: tuple[np.dtype, Matrix] | None = None
        self._readers: list[Reader] = []
        # The host keeps a model for each λ and fold, in the same memory if the device is a CPU.
        self._models = 8 * len(lams) * paths * K * d // len(local) * (self.shape.processor == "cpu")
        self._budget = self._find_budget(settings)
        self._arrangements: dict[type, tuple[Shape, int]] = {}
        self.plan(self.first_dtype, 1)

    def plan(self, dtype: type, lanes: int, hard: bool = False) -> Plan:
        """The best plan within the budget; a `TooLarge` if there is none."""
        shape, taken = self._arrangement(dtype)
        itemsize = np.dtype(dtype).itemsize
        plan = best_plan(shape, lanes, (self._budget - taken) / itemsize, hard)
        if plan is None:
            needed = taken + itemsize * least_footprint(shape, lanes)
            raise TooLarge(
                f"{self._data.n_rows:,} rows of {shape.d:,} features in {shape.n_classes:,} classes need "
                f"{budget.as_text(needed)} on a device, but the memory budget is "
                f"{budget.as_text(self._budget / 1.005)}"
                + (f"; try a width below {lanes}" if lanes > 1 else "")
            )
        return plan if dtype == np.float32 else plan._replace(layout=plan.layout.exact())

    def spare(self, lanes: int) -> float:
        """The bytes left over if this many lanes share the plan that one would get."""
        (shape, taken), plan = self._arrangement(self.first_dtype), self.plan(self.first_dtype, 1)
        numbers = footprint(shape, plan, lanes)
        return self._budget - taken - np.dtype(self.first_dtype).itemsize * numbers

    def matrix(self, dtype: type) -> Matrix:
        """`X`, for a fit in this precision."""
        stored = self._stored_type(dtype)
        if self._held is None or self._held[0] != stored:
            self._held = None  # first, so that there are never two
            self._held = stored, self.devices.join(self._place(dtype, stored))
        return self._held[1]

    def by_row(self, values: np.ndarray, dtype: type) -> Any:
        """An array with an entry for each row, with the rows on the last axis."""
        parts = [pad(values[span], self.shape.n, dtype).T for span in self._spans]
        return parts[0] if self.devices.mesh is None else self.devices.join(parts)

    def _find_budget(self, settings: Settings) -> int:
        hosts, shape = self._data.hosts, self.shape
        if settings.memory is not None:
            return int(-hosts.max(-budget.as_bytes(settings.memory)))
        most = 8 * (footprint(shape, make_plan(shape, True), 16) + 2 * shape.n * shape.d)
        if most + self._models < _SURE_BYTES and not hosts.several:
            return 2**62
        return int(-hosts.max(-budget.free_memory(self.devices.local)))

    def _arrangement(self, dtype: type) -> tuple[Shape, int]:
        if dtype not in self._arrangements:
            self._arrangements[dtype] = self._arrange(dtype)
        return self._arrangements[dtype]

    def _arrange(self, dtype: type) -> tuple[Shape, int]:
        """Whether to stream, and the bytes that the data and the results then take on a device."""
        data, shape, itemsize = self._data, self.shape, np.dtype(dtype).itemsize
        tables = (data.soft is not None) + (data.offset is not None)
        taken = self._models + 3 * tables * shape.n * shape.n_classes * itemsize
        if self._parts:
            return shape, taken + 2 * Sparse.nbytes(self._runs, itemsize)
        stored = self._stored_type(dtype)
        size = shape.n * shape.d * stored.itemsize
        on_host = not isinstance(data.X, jax.Array)
        usable = all(self._usable(span, stored) for span in self._spans)
        copied = 0 if usable and (shape.processor == "cpu" or not on_host) else size
        room = self._budget - taken - itemsize * least_footprint(shape, 1)
        room = min(room, int(_MOST_FOR_X * self._budget))
        too_large = on_host and (size if _is_mapped(data.X) else copied) > max(room, 0)
        streamed, copied = data.hosts.max([too_large, copied])
        return shape._replace(streamed=bool(streamed)), taken + (0 if streamed else int(copied))

    def _stored_type(self, dtype: type) -> np.dtype:
        """A narrow type stays narrow, unless the array is small."""
        own = self._data.X.dtype
        if isinstance(self._data.X, jax.Array):
            return own
        small = self._parts or self.shape.n * self.shape.d <= SMALL_ELEMENTS
        return np.dtype(dtype) if small or own.itemsize > 4 else own.newbyteorder("=")

    def _usable(self, span: slice, stored: np.dtype) -> bool:
        """Whether a device can be given these rows as they lie."""
        X = self._data.X
        if X.dtype != stored or span.stop > len(X):
            return False
        if isinstance(X, jax.Array):
            shard = X.sharding.shard_shape(X.shape)
            return X.devices() == set(self.devices.local) and shard == self.shape[:2]
        aligned = X[span].ctypes.data % ALIGNMENT == 0 or self.shape.processor != "cpu"
        return X.flags.c_contiguous and aligned

    def _place(self, dtype: type, stored: np.dtype) -> list[Any]:
        """Each local device's part."""
        X, rows = self._data.X, self.shape.n
        if self._parts:
            return [Sparse.of(part, rows, dtype, self._runs) for part in self._parts]
        if self._arrangement(dtype)[0].streamed:
            readers = [Reader(X[span], rows, stored) for span in self._spans]
            self._readers += readers
            return [Streamed(reader.number, self.shape.d, stored) for reader in readers]  # type: ignore[arg-type]
        if isinstance(X, jax.Array):
            return [Dense(part) for part in self.devices.cut(X, rows)]
        # A CPU shares the memory of an aligned array; a GPU copies from wherever it is.
        return [
            Dense(X[span] if self._usable(span, stored) else pad(X[span], rows, stored))
            for span in self._spans
        ]


def _is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)
