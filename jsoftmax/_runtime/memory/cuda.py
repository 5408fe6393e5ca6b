"""What NVIDIA's driver has left on a card. JAX's allocator knows only of its own arrays."""

import ctypes
from contextlib import ExitStack
from typing import Any


def unclaimed_bytes(ordinal: int) -> int:
    """The memory that no process holds on the card which CUDA knows by this number."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with ExitStack() as undo:
        _call("cuDeviceGet", ctypes.pointer(device), ordinal)
        _call("cuDevicePrimaryCtxRetain", ctypes.pointer(context), device)  # the one JAX works in
        undo.callback(_call, "cuDevicePrimaryCtxRelease_v2", device)
        _call("cuCtxPushCurrent_v2", context)
        undo.callback(_call, "cuCtxPopCurrent_v2", ctypes.pointer(context))
        _call("cuMemGetInfo_v2", ctypes.pointer(free), ctypes.pointer(total))
    return free.value


def _call(name: str, *arguments: Any) -> None:
    if code := getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments):
        raise OSError(f"the GPU's free memory is unknown: {name} gave error {code}; set memory")
