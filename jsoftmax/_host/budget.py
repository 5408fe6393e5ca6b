"""The memory that a fit may take on each device."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterator, Sequence
from typing import Any

from jsoftmax._host import cgroups, cuda

_SHARE = 0.8  # of what is free
_UNITS = "kmgt"


def as_bytes(memory: Any) -> int:
    """A number of bytes, or text such as "8 GB" or "512MiB"."""
    if isinstance(memory, str):
        match = re.fullmatch(r"\s*([\d.]+(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*", memory.lower())
        if not match or match[1].count(".") > 1 or match[1] == ".":
            raise ValueError(f"memory must be a size such as '8 GB', not {memory!r}")
        power = _UNITS.index(match[2]) + 1 if match[2] else 0
        memory = float(match[1]) * (1024 if match[3] else 1000) ** power
    if isinstance(memory, bool) or not isinstance(memory, numbers.Real):
        raise TypeError(f"memory must be a number of bytes or text such as '8 GB', not {memory!r}")
    if not 1 <= float(memory) < 2**63:
        raise ValueError(f"memory must be a positive, finite size, not {memory}")
    return int(float(memory))


def as_text(size: float) -> str:
    """Bytes, to three digits and rounded up."""
    power = min(len(_UNITS), max(1, (len(str(int(size * 1.01))) - 1) // 3))
    return f"{size * 1.005 / 1000**power:.3g} {_UNITS[power - 1].upper()}B"


def free_memory(devices: Sequence[Any]) -> int:
    """The default budget on each of these local devices. CPU devices share the process's."""
    if rooms := [room for device in devices for room in _device_headrooms(device)]:
        return int(_SHARE * max(0, min(rooms)))
    return int(_SHARE * max(0, min(_headrooms())) / len(devices))


def _device_headrooms(device: Any) -> Iterator[int]:
    """What the allocator's limit and the card each leave free. A CPU has neither."""
    account = device.memory_stats() or {}
    in_use = account.get("bytes_in_use", 0)
    if "bytes_limit" in account:  # a share of the card's size, whoever else is using it
        yield account["bytes_limit"] - in_use
    if "cuda" in device.client.platform_version:
        idle = max(0, account.get("pool_bytes", 0) - in_use)  # taken from the driver already
        yield idle + cuda.unclaimed_bytes(device.local_hardware_id)


def _headrooms() -> Iterator[int]:
    """What the machine, its control groups and the process's own limits each leave free."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    yield psutil.virtual_memory().available
    if psutil.LINUX:
        yield from cgroups.headrooms()
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
