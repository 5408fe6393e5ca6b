"""The memory that Linux's control groups leave: those of containers, Slurm and systemd."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_PROCESS = Path("/proc/self")
_NO_LIMIT = 2**62  # version 1 writes a number above this, and version 2 "max"


class _Names(NamedTuple):
    """What one version of cgroups calls things. Figures include the groups below."""

    controller: str  # in /proc/self/cgroup
    limits: tuple[str, ...]
    usage: str
    cache: tuple[str, ...]  # in memory.stat: the part of the usage that the kernel can take back


_VERSIONS = {
    "cgroup": _Names(
        "memory",
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    "cgroup2": _Names(
        "",
        ("memory.max", "memory.high"),  # above the second, the group is throttled
        "memory.current",
        ("active_file", "inactive_file", "slab_reclaimable"),
    ),
}


def headrooms() -> Iterator[int]:
    """What each limit leaves free, on this process's group and on the groups above it."""
    for folder, names in _groups():
        stat = {key: int(size) for key, size in map(str.split, _lines(folder / "memory.stat"))}
        limits = [size for name in names.limits for size in _sizes(folder / name)]
        # In version 1 this tells of ancestors that a container cannot see.
        limit = min([*limits, stat.get("hierarchical_memory_limit", _NO_LIMIT)])
        if limit < _NO_LIMIT:
            used = sum(_sizes(folder / names.usage)) - sum(stat.get(k, 0) for k in names.cache)
            yield limit - max(0, used)


def _groups() -> Iterator[tuple[Path, _Names]]:
    """The folders of this process's groups, and of their ancestors as far as they are mounted."""
    paths: dict[str, PurePosixPath] = {}
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, source = line.partition(" - ")
        kind, _, options = source.split(" ")[:3]
        names = _VERSIONS.get(kind)
        if names is None or (names.controller and names.controller not in options.split(",")):
            continue
        root, top = map(_unescaped, mount.split(" ")[3:5])
        if names.controller in paths and paths[names.controller].is_relative_to(root):
            own = paths[names.controller].relative_to(root)
            yield from ((Path(top, group), names) for group in (own, *own.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def _sizes(file: Path) -> list[int]:
    return [int(line) for line in _lines(file) if line.isdecimal()]


def _lines(file: Path) -> list[str]:
    """No lines if there is no such file: a group has only those of its own controllers."""
    try:
        return [line for line in file.read_text(errors="surrogateescape").split("\n") if line]
    except OSError:
        return []
