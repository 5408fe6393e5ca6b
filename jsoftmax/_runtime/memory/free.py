"""The memory that a fit may take on each device."""

from collections.abc import Iterator, Sequence
from typing import Any

from jsoftmax._runtime.memory import cgroups, cuda

_SHARE = 0.8  # of what is free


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
