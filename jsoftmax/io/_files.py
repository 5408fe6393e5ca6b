"""Opening files that may be compressed, or may not hold the data at all."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

MAX_LINE_CHARACTERS = 2**26
PARQUET_MAGIC = b"PAR1"


class Record(NamedTuple):
    """A row of a text file, and the line on which it starts."""

    line: int
    text: str


@contextmanager
def open_unpacked(path: Path) -> Iterator[Any]:
    """Open a file for reading bytes. gzip, bzip2 and xz are recognised by content."""
    try:
        with path.open("rb") as file, _unpacked(file) as stream:
            yield stream
    except EOFError:
        raise ValueError(f"{path}: the file is cut off; fetch it again") from None
    except (OSError, lzma.LZMAError, zlib.error) as error:
        if getattr(error, "errno", None):  # from the system, not from gzip or bz2
            raise
        raise ValueError(f"{path}: the compressed data is damaged ({error})") from None


def _unpacked(file: io.BufferedReader) -> io.BufferedIOBase:
    start = file.peek(10)
    if re.match(rb"BZh[1-9]1AY&SY", start):
        return bz2.BZ2File(file)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file)
    return lzma.LZMAFile(file) if start.startswith(b"\xfd7zXZ\0") else file


def first_bytes(path: Path) -> bytes:
    """The start of a file's unpacked content. Common stand-ins for the data are refused."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    with open_unpacked(path) as stream:
        start = stream.read(64)
    if not start:
        raise ValueError(f"{path}: the file is empty")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise ValueError(f"{path}: this is an HTML page, not data; download the raw file")
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path}: this is a Git LFS pointer; fetch the data with `git lfs pull`")
    return start


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, with any kind of line end turned into a newline."""
    try:
        with open_unpacked(path) as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
            while line := text.readline(MAX_LINE_CHARACTERS + 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise _too_long(path)
                yield line
    except UnicodeDecodeError as error:
        raise not_utf8(path, error) from None


def line_blocks(path: Path, size: int) -> Iterator[bytes]:
    """A file's bytes, about `size` at a time, cut at line ends that are not within quotes."""
    with open_unpacked(path) as stream:
        while block := stream.read(size):
            parts = [block, stream.readline(MAX_LINE_CHARACTERS + 1)]
            quotes = sum(part.count(b'"') for part in parts if b'"' in part)
            left = csv.field_size_limit()  # a quote that stays open for longer is a stray one
            while quotes % 2 and left > 0 and (line := stream.readline(MAX_LINE_CHARACTERS + 1)):
                parts.append(line)
                quotes, left = quotes + line.count(b'"'), left - len(line)
            if max(map(len, parts[1:])) > MAX_LINE_CHARACTERS:
                raise _too_long(path)
            yield b"".join(parts)


def not_utf8(path: Path, error: UnicodeDecodeError) -> ValueError:
    near = error.object[max(error.start - 12, 0) : error.end + 12]
    return ValueError(f"{path}: not UTF-8 text, near {near!r}; save it as UTF-8")


def _too_long(path: Path) -> ValueError:
    return ValueError(f"{path}: a line is past the limit of {MAX_LINE_CHARACTERS:,} characters")
