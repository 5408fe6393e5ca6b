"""Writing a file completely or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an error.

    An unwritable path is reported on entry. A symbolic link is followed, an existing file keeps
    its permissions, and a device or pipe is written to directly.
    """
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as file:
            yield file
        return

    target = Path(path).resolve()
    draft = _new_draft(path)
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `atomic_write` would raise on entry, and leave no trace."""
    if Path(path).is_file() or not Path(path).exists():
        _new_draft(path).unlink()


def _new_draft(path: str | os.PathLike[str]) -> Path:
    draft = Path(path).resolve().with_name(f".{os.urandom(8).hex()}.part")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    return draft
