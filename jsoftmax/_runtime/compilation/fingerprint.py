"""A digest of all that decides a program's machine code."""

import functools
import hashlib
import importlib.util
import os
import platform
import re
import sys
from pathlib import Path

import jax
import jaxlib
import numpy as np

from jsoftmax._runtime.devices import Devices

_CHANGING = re.compile(r"processor|.*(mhz|bogomips|apicid|core id|physical id)", re.IGNORECASE)


def _source(package: str, pattern: str) -> str:
    """A digest of these files of a package, which is not imported."""
    spec, digest = importlib.util.find_spec(package), hashlib.sha256()
    for path in sorted(Path(spec.origin).parent.glob(pattern)) if spec and spec.origin else ():
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


# Read now, with the modules: by the time of a fit, the files may be those of another version.
_SOFTWARE = (
    _source("jsoftmax", "**/[!.]*.py"),
    _source("jaxopt", "version.py"),
    *(package.__version__ for package in (jax, jaxlib, np)),
    sys.version,
)


def fingerprint(devices: Devices, *program: object) -> str:
    """The digest for what these values describe, by their `repr`, on these devices."""
    cards = [
        (device.id, device.device_kind, getattr(device, "compute_capability", None))
        for device in devices.local
    ]
    client = devices.local[0].client
    hardware = _processor(), _cores(), client.platform, client.platform_version, cards
    flags = sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")
    return hashlib.sha256(repr((_SOFTWARE, hardware, flags, program)).encode()).hexdigest()


@functools.cache
def _processor() -> list[str]:
    """Its model and instruction sets. Where the system does not list those, this very machine."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return [*platform.uname()]
    return [platform.machine(), *platform.libc_ver(), *sorted({*filter(_is_lasting, lines)})]


def _is_lasting(line: str) -> bool:
    return not _CHANGING.match(line)


def _cores() -> int | None:
    """XLA divides the work of a loop among them as it compiles."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
