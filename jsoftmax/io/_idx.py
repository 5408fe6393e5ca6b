"""The IDX format: two zero bytes, a type code, a rank, the sizes, then big-endian elements."""

import gzip
import io
import lzma
import math
import os
import struct
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from jsoftmax.io._atomic import atomic_write
from jsoftmax.io._files import first_bytes, open_unpacked

MAX_BYTES = 2**35
_CHUNK_BYTES = 2**20
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_DTYPES: dict[int, np.dtype] = {code: np.dtype(name) for code, name in _TYPES.items()}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def load_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """Read an IDX file as an array of the stored shape and type, in native byte order.

    gzip, bzip2 and xz are recognised by the file's content, whatever its name.
    """
    path = idx_file(Path(path))
    start = first_bytes(path)
    if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _DTYPES:
        raise ValueError(f"{path}: not an IDX file; it starts with {start[:8]!r}")
    dtype, rank = _DTYPES[start[2]], start[3]
    with open_unpacked(path) as stream:
        shape = struct.unpack(f">4x{rank}I", _read(path, stream, 4 + 4 * rank))
        size = math.prod(shape) * dtype.itemsize
        array = np.frombuffer(_read(path, stream, size), dtype).reshape(shape)
        if stream.read(1):
            raise ValueError(f"{path}: holds more than the {size:,} bytes its header promises")
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder("="))


def idx_file(path: Path) -> Path:
    """The file that a path stands for: some archives unpack each into a folder of its name."""
    return path / path.name if (path / path.name).is_file() else path


def save_idx(path: str | os.PathLike[str], array: ArrayLike) -> None:
    """Write an array as IDX, compressed if `path` ends in `.gz` or `.xz`."""
    array = np.asarray(array)
    dtype = array.dtype.newbyteorder(">")
    if dtype not in _CODES:
        names = ", ".join(known.name for known in _CODES)
        raise TypeError(f"IDX cannot store {array.dtype}; convert the array to one of {names}")
    if max(array.shape, default=0) >= 2**32:
        raise ValueError(f"IDX cannot store the shape {array.shape}: sizes must be below 2**32")

    with atomic_write(path) as file, _packed(file, Path(path).suffix.lower()) as stream:
        stream.write(struct.pack(f">2xBB{array.ndim}I", _CODES[dtype], array.ndim, *array.shape))
        stream.write(np.ascontiguousarray(array, dtype).ravel().view(np.uint8).data)


def _packed(file: BinaryIO, suffix: str) -> AbstractContextManager[BinaryIO | io.BufferedIOBase]:
    if suffix == ".gz":
        return gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
    return lzma.LZMAFile(file, "wb") if suffix == ".xz" else nullcontext(file)


def _read(path: Path, stream: BinaryIO, size: int) -> bytearray:
    """Read exactly `size` bytes. Memory grows with what arrives, not with what was promised."""
    promise = f"its header promises {size:,} bytes"
    if size > MAX_BYTES:
        raise ValueError(f"{path}: {promise}, past the limit of {MAX_BYTES:,}")
    data = bytearray()
    while chunk := stream.read(min(_CHUNK_BYTES, size - len(data))):
        data += chunk
    if len(data) < size:
        raise ValueError(f"{path}: the file is cut off: {promise} and it holds {len(data):,}")
    return data
