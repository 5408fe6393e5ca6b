"""Getting `X` to the devices: shared where it lies, copied once, or streamed."""

import mmap
from typing import Any

import jax
import numpy as np

from jsoftmax._objective.design import Dense, Matrix, Sparse, Streamed
from jsoftmax._objective.design.streamed import Reader
from jsoftmax._objective.penalties import PENALTIES
from jsoftmax._runtime.devices import Devices
from jsoftmax._runtime.memory import free
from jsoftmax._runtime.memory.budget import MemoryBudget
from jsoftmax._runtime.padding import Size, pad, padded_rows, standard_size, within_an_eighth
from jsoftmax._runtime.precision import needs_float64
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._solver.planning.form import first_slots
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.problem import Terms
from jsoftmax._validation.arrays import SMALL_ELEMENTS, is_sparse
from jsoftmax._validation.settings import Settings, penalty_kind
from jsoftmax._validation.sizes import as_bytes
from jsoftmax.io._memory import ALIGNMENT

_TINY_WORK = 2**20  # rows times features times classes: too little to ask what memory is free
_HALVES = "float16", "bfloat16"
_UNLIMITED = 2**40


class DeviceData:
    """`X` on the devices, and the memory left beside it. All the fits of one call share it.

    Attributes:
        own: The size of the caller's problem.
        shape: That of the padded one, on each device.
        standard: Whether that is one of the few sizes that small problems share.
    """

    def __init__(
        self,
        data: TrainingSet,
        settings: Settings,
        lams: np.ndarray,
        paths: int = 1,
        add_classes: bool = True,
    ) -> None:
        X, processes = data.X, data.processes
        self.rows, self.settings, self.lams = data, settings, lams
        self.devices, self.own = (
            Devices(processes.mesh, X),
            Size(X.shape[0], X.shape[1], len(data.classes)),
        )
        local = self.devices.local
        (rows, d, K), self.standard = self._padded_size(len(lams) * paths, add_classes)
        self._spans = [slice(i * rows, (i + 1) * rows) for i in range(len(local))]
        self._sparse, stored = [], None
        if is_sparse(X):
            self._sparse = [X[span] for span in self._spans] if len(local) > 1 else [X]
            self._runs = processes.max(np.max([*map(Sparse.blocks_for, self._sparse)], axis=0))
            stored = 1 << int(processes.max(max(part.nnz for part in self._sparse))).bit_length()
        bounded = data.bounds is not None
        lasso = settings.l1_ratio and not (settings.group or bounded)
        self.shape = Shape(
            n=rows,
            d=d,
            n_classes=K,
            stored=stored,
            penalty=PENALTIES[penalty_kind(settings.l1_ratio, settings.group, bounded)],
            even=bool(data.penalty_factor.min() == 1 == data.penalty_factor.max()),
            processor=self.devices.processor,
            devices=self.devices.count,
            several_hosts=processes.several,
            slots=first_slots(data.n_rows, K, settings.l1_ratio) if lasso else 0,
        )
        # The host keeps a model for each λ and fold, in the same memory if the device is a CPU.
        self._models = 8 * len(lams) * paths * K * d // len(local) * (self.shape.processor == "cpu")
        self._tiny = rows * d * K <= _TINY_WORK and stored is None
        if settings.memory is not None:
            self._bytes = as_bytes(settings.memory)
        else:
            self._bytes = _UNLIMITED if self._tiny else free.free_memory(local)
        self._bytes = int(-processes.max(-self._bytes))
        self._budgets: dict[type, MemoryBudget] = {}
        self._held: tuple[tuple[np.dtype, bool], Matrix] | None = None
        self._readers: list[Reader] = []

        self.budget(np.float32).plan(1)  # a refusal comes before anything reads `X`
        elements = rows * self.devices.count * d
        wide = needs_float64(data, elements, settings, lams)
        self.first_dtype = np.float64 if wide else np.float32

    def _padded_size(self, fits: int, add_classes: bool) -> tuple[Size, bool]:
        data, settings, (n, d, K) = self.rows, self.settings, self.own
        rows = -(-n // len(self.devices.local))
        rows = rows if isinstance(data.X, jax.Array) else padded_rows(rows, d, K)
        rows = int(data.processes.max(rows))
        copied = isinstance(data.X, np.ndarray) and n * d <= SMALL_ELEMENTS
        plain = copied and self.devices.mesh is None and settings.memory is None
        # Without a penalty, a column of zeros or a class without rows has no single optimum.
        if not (plain and self.lams.all() and data.penalty_factor.all()):
            return Size(rows, d, K), False
        size = standard_size(self.own, fits)
        if size is None:
            return Size(rows, within_an_eighth(d), K), False
        # It takes a free intercept to leave a class no probability, and a ridge to centre the rest.
        add_classes &= settings.fit_intercept and data.offset is None and not settings.l1_ratio
        add_classes &= data.bounds is None
        return size if add_classes else size._replace(n_classes=K), True

    def budget(self, dtype: type) -> MemoryBudget:
        """The memory for fits in this precision."""
        if dtype not in self._budgets:
            self._budgets[dtype] = self._share_out(dtype)
        return self._budgets[dtype]

    def add_slots(self, least: int) -> None:
        """From now on, plan for at least so many coefficients of a class."""
        self.shape = self.shape._replace(slots=max(self.shape.slots, 1 << least.bit_length()))
        self._budgets.clear()

    def spare(self, lanes: int) -> int:
        return self.budget(self.first_dtype).spare(lanes)

    def matrix(self, dtype: type) -> Matrix:
        """`X`, for a fit in this precision."""
        form = self._stored_type(dtype), self.budget(dtype).shape.streamed
        if self._held is None or self._held[0] != form:
            self._held = None  # first, so that there are never two
            parts = self._parts(*form)
            # A tiny array is passed as it is: `device_put` takes longer than its products do.
            tiny = self._tiny and self.rows.processes.mesh is None and not self.devices.mesh
            self._held = form, parts[0] if tiny else self.devices.join(parts)
        return self._held[1]

    def terms(self, weights: np.ndarray, dtype: type) -> Terms:
        """All else that defines the problem with these row weights."""
        data, settings = self.rows, self.settings
        y = self._by_row(*((data.codes, np.int32) if data.soft is None else (data.soft, dtype)))
        offset = None if data.offset is None else self._by_row(data.offset, dtype)
        flags = np.bool_(settings.fit_intercept), np.bool_(settings.standardize)
        factors: np.ndarray = np.full(self.shape.d, data.penalty_factor.max(), dtype)
        factors[: self.own.d] = data.penalty_factor
        box: np.ndarray | None = None
        if data.bounds is not None:
            box = np.full((2, self.shape.n_classes, self.shape.d), [[[-np.inf]], [[np.inf]]], dtype)
            box[..., : self.own.d] = data.bounds
        shared: Any = *flags, dtype(settings.l1_ratio), factors, box
        return Terms(y, self._by_row(weights, dtype), offset, *self.devices.share(shared))

    def _by_row(self, values: np.ndarray, dtype: type) -> Any:
        shape = (self.shape.n, self.shape.n_classes)[: values.ndim]
        parts = [pad(values[span], shape, dtype).T for span in self._spans]
        return parts[0] if self.devices.mesh is None else self.devices.join(parts)

    def _share_out(self, dtype: type) -> MemoryBudget:
        data, shape, itemsize = self.rows, self.shape, np.dtype(dtype).itemsize
        tables = (data.soft is not None) + (data.offset is not None)
        taken = self._models + 3 * tables * shape.n * shape.n_classes * itemsize
        if self._sparse:
            taken += 2 * Sparse.nbytes(self._runs, itemsize)
            return MemoryBudget(shape, itemsize, self._bytes, taken)
        stored, on_host = self._stored_type(dtype), not isinstance(data.X, jax.Array)
        size, usable = shape.n * shape.d * stored.itemsize, all(self._usable(stored))
        copied = 0 if usable and (shape.processor == "cpu" or not on_host) else size
        without = MemoryBudget(shape, itemsize, self._bytes, taken)
        # A file that is larger than the budget is streamed even where it could be shared.
        streamed = on_host and not without.has_room_for(size if _is_mapped(data.X) else copied)
        streamed &= shape.d == self.own.d
        streamed, copied = data.processes.max([streamed, copied])
        shape = shape._replace(streamed=bool(streamed), working_type=stored == dtype)
        if shape.processor == "tensor":
            shape = shape._replace(half=next((t for t in _HALVES if np.can_cast(stored, t)), None))
        return without._replace(shape=shape, taken=taken + int(copied) * (not streamed))

    def _stored_type(self, dtype: type) -> np.dtype:
        """A narrow type stays narrow, unless the array is small."""
        own = self.rows.X.dtype
        if isinstance(self.rows.X, jax.Array):
            return own
        small = self._sparse or self.shape.n * self.shape.d <= SMALL_ELEMENTS
        return np.dtype(dtype) if small or own.itemsize > 4 else own.newbyteorder("=")

    def _usable(self, stored: np.dtype) -> list[bool]:
        """Whether each local device can be given its rows as they lie."""
        X = self.rows.X
        if isinstance(X, jax.Array):
            shard = X.sharding.shard_shape(X.shape)
            return [X.devices() == set(self.devices.local) and shard == self.shape[:2]]
        # A CPU shares the memory of an aligned array; a GPU copies from wherever it is.
        alignment = ALIGNMENT if self.shape.processor == "cpu" else 1
        plain = X.dtype == stored and X.flags.c_contiguous and self.own.d == self.shape.d
        return [
            plain and span.stop <= len(X) and X[span].ctypes.data % alignment == 0
            for span in self._spans
        ]

    def _parts(self, stored: np.dtype, streamed: bool) -> list[Any]:
        """Each local device's part."""
        X, rows = self.rows.X, self.shape.n
        if self._sparse:
            return [Sparse.of(part, rows, stored.type, self._runs) for part in self._sparse]
        if streamed:
            readers = [Reader(X[span], rows, stored) for span in self._spans]
            self._readers += readers
            return [Streamed(reader.number, self.shape.d, stored) for reader in readers]
        if isinstance(X, jax.Array):
            return [Dense(part) for part in self.devices.cut(X, rows)]
        return [
            Dense(X[span] if usable else pad(X[span], self.shape[:2], stored))
            for span, usable in zip(self._spans, self._usable(stored), strict=True)
        ]


def _is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)
