"""The IDX format: two zero bytes, a type code, a rank, the sizes, then big-endian elements."""

import gzip
import io
import lzma
import math
import os
import struct
import zlib
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from jsoftmax.io._atomic import atomic_write

MAX_BYTES = 2**35
_CHUNK_BYTES = 2**20
_DTYPES: dict[int, np.dtype] = {
    0x08: np.dtype("u1"),
    0x09: np.dtype("i1"),
    0x0B: np.dtype(">i2"),
    0x0C: np.dtype(">i4"),
    0x0D: np.dtype(">f4"),
    0x0E: np.dtype(">f8"),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def load_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """Read an IDX file as an array of the stored shape and type, in native byte order.

    gzip and xz are recognised by the file's content, whatever its name.
    """
    path = Path(path)
    if (path / path.name).is_file():  # some archives unpack each file into a folder of its name
        path /= path.name
    try:
        with path.open("rb") as file, _unpacked(file) as stream:
            dtype, shape = _read_header(stream)
            body = _read_body(stream, math.prod(shape) * dtype.itemsize)
        array = np.frombuffer(body, dtype).reshape(shape)
    except (EOFError, struct.error):
        raise ValueError(f"{path}: the file is cut off; fetch it again") from None
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path}: the compressed data is damaged ({error})") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder("="))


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


def _unpacked(file: io.BufferedReader) -> io.BufferedIOBase:
    start = file.peek(6)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    return lzma.LZMAFile(file) if start.startswith(b"\xfd7zXZ\0") else file


def _read_header(stream: io.BufferedIOBase) -> tuple[np.dtype, tuple[int, ...]]:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES:
        raise ValueError(f"not an IDX file: {_describe(magic + stream.read(60))}")
    rank = magic[3]
    return _DTYPES[magic[2]], struct.unpack(f">{rank}I", stream.read(4 * rank))


def _describe(start: bytes) -> str:
    """Say what a file holds in place of IDX data."""
    if not start:
        return "it is empty"
    if start.lstrip().startswith(b"<"):
        return "it is an HTML page; download the raw file instead"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the data with `git lfs pull`"
    return f"it starts with {start[:8]!r}"


def _read_body(stream: io.BufferedIOBase, size: int) -> bytearray:
    """Read exactly `size` bytes. Memory grows with what arrives, not with what was promised."""
    if size > MAX_BYTES:
        raise ValueError(f"the header promises {size:,} bytes, past the limit of {MAX_BYTES:,}")
    body = bytearray()
    while chunk := stream.read(min(_CHUNK_BYTES, size - len(body))):
        body += chunk
    if len(body) < size:
        raise ValueError(
            f"the file is cut off: its header promises {size:,} bytes and it holds {len(body):,}"
        )
    if stream.read(1):
        raise ValueError(f"the file holds more than the {size:,} bytes that its header promises")
    return body
