"""A folder that keeps the finished parts of one job, so that it can resume."""

import hashlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jsoftmax._model.model import Model
from jsoftmax._model.storage import DAMAGE, read_model, write_model
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._validation.arrays import is_sparse
from jsoftmax.io import atomic_write, check_writable

_SUFFIX = ".checkpoint"
_VERSION = 2  # of a record, and of what its digests cover
_TERMS = "sample_weight", "offset", "penalty_factor", "bounds", "class_weight", "schema"
_HASHED_ELEMENTS = 2**20  # at a time, so that a mapped `X` is never copied whole


class Record(NamedTuple):
    """One part of a job."""

    models: list[Model]
    facts: Any  # in plain JSON types


class Checkpoint:
    """The records of a job. Only the first process touches the folder; it tells the others.

    Each record is a ZIP archive of model files and of the job's description, written whole or not
    at all. `extras` are the arguments, apart from the data and the settings, that define the job.
    """

    def __init__(self, folder: str | os.PathLike[str], data: DeviceData, **extras: Any) -> None:
        rows, settings = data.rows, data.settings
        self._folder, self._processes = Path(folder).expanduser(), rows.processes
        parts = {
            "X": rows.X,
            "y": [rows.codes, rows.soft, rows.classes],
            **{name: getattr(rows, name) for name in _TERMS},
            **{name: value for name, value in vars(settings).items() if name != "memory"},
            **extras,
        }
        digests = np.array(self._processes.gather([_digest(part) for part in parts.values()]))
        self._job = dict(zip(parts, map("".join, digests.T), strict=True))

        paths: list[Path] = []
        with self._processes.together():
            if self._processes.first:
                self._folder.mkdir(parents=True, exist_ok=True)
                check_writable(self._folder / _SUFFIX)
                paths = sorted(self._folder.glob(f"*{_SUFFIX}"))
        self.records = []
        for i in range(self._processes.max(len(paths))):
            with self._processes.together():
                content = paths[i].read_bytes() if paths else b""
            shared = self._processes.gather(np.frombuffer(content, np.uint8))[0]
            self.records.append(self._read(shared))

    def write(self, name: str, record: Record) -> None:
        """Add a record, or replace the one of this name."""
        with self._processes.together():
            if self._processes.first:
                self._write(name, record)

    def _write(self, name: str, record: Record) -> None:
        header = {"job": self._job, "models": len(record.models), "facts": record.facts}
        with (
            atomic_write(self._folder / f"{name}{_SUFFIX}") as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            archive.writestr("record.json", json.dumps(header | {"version": _VERSION}))
            for i, model in enumerate(record.models):
                write_model(model, content := io.BytesIO())
                archive.writestr(f"{i}.jsm", content.getvalue())

    def _read(self, content: np.ndarray) -> Record:
        try:
            with zipfile.ZipFile(io.BytesIO(content.tobytes())) as archive:
                header = json.loads(archive.read("record.json"))
                files = (io.BytesIO(archive.read(f"{i}.jsm")) for i in range(header["models"]))
                record, job = Record(list(map(read_model, files)), header["facts"]), header["job"]
        except DAMAGE as error:
            raise ValueError(
                f"the checkpoint in {self._folder} is damaged ({error}); use another folder"
            ) from None
        if header.get("version") != _VERSION:
            raise ValueError(
                f"the checkpoint in {self._folder} is from another release of jsoftmax; "
                "finish the job with that release, or use another folder"
            )
        if other := [name for name in self._job if job.get(name) != self._job[name]]:
            raise ValueError(
                f"the checkpoint in {self._folder} is of other data or settings: it differs in "
                f"{other[0]}; use another folder"
            )
        return record


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    if is_sparse(value):
        value = [value.shape, value.indptr, value.indices, value.data]
    if isinstance(value, list | tuple):
        digest.update(" ".join(map(_digest, value)).encode())
    elif getattr(value, "ndim", 0) and value.dtype != object:
        digest.update(f"{value.dtype} {value.shape}".encode())
        step = max(1, _HASHED_ELEMENTS * len(value) // max(1, value.size))
        for start in range(0, len(value), step):
            digest.update(np.ascontiguousarray(value[start : start + step]).view(np.uint8).data)
    else:
        plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        digest.update(repr(float(plain) if isinstance(plain, int) else plain).encode())
    return digest.hexdigest()[:16]
