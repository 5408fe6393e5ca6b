"""The model file: a ZIP archive of NumPy arrays and JSON. `docs/models.md` describes it."""

import io
import json
import os
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np

from jsoftmax._model.model import Model
from jsoftmax._model.status import Status
from jsoftmax.io import Schema, atomic_write

_FORMAT = "jsoftmax model"
_VERSION = 3
_ARRAYS = "coef", "intercept", "history"
_OPTIONAL_ARRAYS = "std", "penalty_factor", "bounds"
_MOST_BYTES = 2**34


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to exactly this path. If that fails, a file already there stays whole."""
    if not isinstance(model, Model):
        raise TypeError(f"save takes a Model first and then a path, not a {type(model).__name__}")
    with atomic_write(path) as file:
        write_model(model, file)


def write_model(model: Model, file: BinaryIO) -> None:
    classes = model.classes
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "classes": (
            np.char.decode(classes, "latin-1") if classes.dtype.kind == "S" else classes
        ).tolist(),
        "classes_dtype": classes.dtype.str,
        "lam": model.lam,
        "l1_ratio": model.l1_ratio,
        "group": model.group,
        "fit_intercept": model.fit_intercept,
        "standardize": model.standardize,
        "status": str(model.status),
        "n_iter": model.n_iter,
        "objective": model.objective,
        "gap": model.gap,
        "reason": model.reason,
        "arrays": [name for name in _OPTIONAL_ARRAYS if getattr(model, name) is not None],
        "schema": model.schema.to_dict(),
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(header, indent=1))
        for name in *_ARRAYS, *_OPTIONAL_ARRAYS:
            if (values := getattr(model, name)) is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asarray(values, "<f8", "C"), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` wrote. Nothing in the file is ever run."""
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            return read_model(file)
        except _NewerFormat as error:
            raise ValueError(f"{path}: {error}") from None
        except DAMAGE as error:
            raise ValueError(f"{path}: damaged, or not a jsoftmax model ({error})") from None


class _NewerFormat(Exception):
    pass


# All that a ZIP, JSON or NumPy reader raises on bytes that it does not expect.
DAMAGE = (
    zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError, AttributeError,
    EOFError, OSError, RuntimeError, OverflowError, MemoryError,
)  # fmt: skip


def read_model(file: BinaryIO) -> Model:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise ValueError(f"it unpacks to more than {_MOST_BYTES >> 30} GiB")
        header = json.loads(archive.read("model.json"))
        if header["format"] != _FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        if header["version"] > _VERSION:
            raise _NewerFormat(
                f"written in format version {header['version']} by a newer jsoftmax; "
                f"this one reads up to version {_VERSION}, so upgrade it"
            )
        # Read whole, so that the archive's checksums are verified first.
        arrays = {
            name: np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
            for name in (*_ARRAYS, *header.get("arrays", ()))
        }
    coef, intercept, history = (arrays[name] for name in _ARRAYS)
    std, factors, bounds = map(arrays.get, _OPTIONAL_ARRAYS)
    classes, schema = _classes(header), Schema.from_dict(header["schema"])
    if header["version"] < 3:  # no word stood for a missing label
        schema = schema.with_classes(classes.tolist())
    K, d = len(classes), schema.n_features
    shapes = (coef, (K, d)), (intercept, (K,)), (std, (d,)), (factors, (d,)), (bounds, (2, K, d))
    if any(array is not None and array.shape != shape for array, shape in shapes):
        raise ValueError("the shapes of its arrays disagree")
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("its parameters are not finite")
    return Model(
        coef=coef,
        intercept=intercept,
        classes=classes,
        lam=float(header["lam"]),
        l1_ratio=float(header["l1_ratio"]),
        group=bool(header["group"]),
        fit_intercept=header.get("fit_intercept"),
        standardize=bool(header.get("standardize")),
        penalty_factor=factors,
        bounds=None if bounds is None else (bounds[0], bounds[1]),
        std=std,
        status=Status[header["status"].upper()],
        n_iter=int(header["n_iter"]),
        objective=float(header["objective"]),
        gap=None if header.get("gap") is None else float(header["gap"]),
        reason=None if header.get("reason") is None else str(header["reason"]),
        history=history,
        schema=schema,
    )


def _classes(header: dict[str, Any]) -> np.ndarray:
    dtype = np.dtype(header["classes_dtype"])
    if dtype.kind == "S":
        return np.char.encode(header["classes"], "latin-1").astype(dtype)
    return np.array(header["classes"], dtype)
