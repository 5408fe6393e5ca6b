"""Features that are on a device already, and stay there."""

import sys
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from jsoftmax._validation.arrays import SMALL_ELEMENTS


def as_resident(X: Any) -> jax.Array | None:
    """A JAX array on the buffers of `X`, or None if `X` is better treated as the host's."""
    if getattr(X, "is_cuda", False) and _has_gpu(X.device.index):  # PyTorch
        # It exports a tensor only while that tensor's device is the current one.
        with sys.modules["torch"].cuda.device(X.device), jax.enable_x64(True):
            X = jax.dlpack.from_dlpack(X.detach().contiguous())
    if not (isinstance(X, jax.Array) and X.ndim == 2 and np.can_cast(X.dtype, np.longdouble)):
        return None
    if X.size <= SMALL_ELEMENTS and [device.platform for device in X.devices()] == ["cpu"]:
        return None  # padded like any other small array, it shares their programs
    if not isinstance(X.sharding, NamedSharding):
        return X
    # On the explicit axes that `jax.make_mesh` gives, JAX refuses to pick out rows.
    mesh: Any = X.sharding.mesh
    return jax.device_put(X, NamedSharding(Mesh(mesh.devices, mesh.axis_names), X.sharding.spec))


def _has_gpu(number: int) -> bool:
    """Whether JAX works on this GPU. It may be installed for CPUs only, or be kept to others."""
    return any(d.platform == "gpu" and d.local_hardware_id == number for d in jax.local_devices())
