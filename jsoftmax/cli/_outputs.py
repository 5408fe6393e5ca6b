"""Checks on the files that a command is to write, made before any work is done."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jsoftmax._validation.process_group import ProcessGroup

Given = str | Path | None


def check(
    outputs: Sequence[Path | None],
    *,
    sources: Sequence[Given],
    files: Sequence[Given],
    checkpoint: str | None = None,
    hosts: ProcessGroup | None = None,
) -> None:
    """Refuse to write where it cannot be done, or over a file that any process reads."""
    from jsoftmax._validation.process_group import ProcessGroup
    from jsoftmax.io._atomic import check_writable

    hosts = hosts or ProcessGroup()
    paths = [path for path in outputs if path and hosts.first]
    inputs: list[str] = []
    if hosts.max(any(map(os.path.exists, paths))):
        with hosts.together():
            own = _input_files(filter(None, sources), filter(None, files))
        inputs = [name for names in hosts.gather(own) for name in names.tolist()]
    with hosts.together():
        taken = {_identity(Path(name)) for name in inputs}
        for path in paths:
            if _identity(path) in taken or (checkpoint and _is_of_checkpoint(path, checkpoint)):
                raise ValueError(f"{path} is already an input or output of this command")
            taken.add(_identity(path))
            check_writable(path)


def check_picture(path: Path | None) -> None:
    """Refuse, before any work is done, a picture that could not be drawn."""
    if path:
        from jsoftmax import plot

        plot.check_path(path)


def _input_files(sources: Iterable[str | Path], files: Iterable[str | Path]) -> list[str]:
    from jsoftmax.io._idx import idx_file
    from jsoftmax.io._sources import source_files

    found = [file for source in sources for file in source_files(source)]
    return [str(idx_file(Path(file).expanduser()).absolute()) for file in (*found, *files)]


def _identity(path: Path) -> object:
    """What all names of one file share, through links and in any letter case."""
    if not path.exists():
        return path.resolve()
    found = path.stat()
    return found.st_dev, found.st_ino


def _is_of_checkpoint(path: Path, checkpoint: str) -> bool:
    """Whether this is the folder or one of its records, though neither need exist yet."""
    path, folder = path.resolve(), Path(checkpoint).expanduser().resolve()
    return path == folder or (path.parent == folder and path.suffix == ".checkpoint")
