"""The devices that share out the rows, and the arrays that go to and from them.

On a mesh every device runs the single-device program on its own rows. Each array that a program
takes or returns is then a stack with one entry per device, except a dense `X`, whose parts follow
each other, so that it is never reshaped or copied.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jsoftmax._objective.design import Dense
from jsoftmax._objective.design.layout import AXIS
from jsoftmax._solver.planning.shape import default_device, processor

_STACKED = PartitionSpec(AXIS)


class Devices:
    """Those of the user's mesh, laid in a line; without one, the device that holds `X`."""

    def __init__(self, mesh: Mesh | None, X: Any) -> None:
        if mesh is not None:
            line = mesh.devices.ravel().tolist()
        elif isinstance(X, jax.Array):
            line = list(X.sharding.devices_indices_map(X.shape))
        else:
            line = [default_device()]
        self.count = len(line)
        self.local = [device for device in line if device.process_index == jax.process_index()]
        self.processor = processor(self.local[0])
        self.mesh = Mesh(line, (AXIS,)) if len(line) > 1 else None

    def join(self, parts: Sequence[Any]) -> Any:
        """What each local device is to hold, as the one argument of a program."""
        if self.mesh is not None:
            parts = [_each_array(lambda array: np.asarray(array)[None], part) for part in parts]
        with jax.enable_x64(True):
            parts = [jax.device_put(*pair) for pair in zip(parts, self.local, strict=True)]
        if self.mesh is None:
            return parts[0]
        sharding = NamedSharding(self.mesh, _STACKED)

        def stack(*shards: jax.Array) -> jax.Array:
            shape = self.count * len(shards[0]), *shards[0].shape[1:]
            return jax.make_array_from_single_device_arrays(shape, sharding, list(shards))

        with jax.enable_x64(True):
            return jax.tree.map(stack, *parts)

    def cut(self, X: jax.Array, rows: int) -> list[jax.Array]:
        """`rows` rows for each local device, without passing through the host."""
        with jax.enable_x64(True):
            if missing := rows * len(self.local) - len(X):
                X = jnp.pad(X, ((0, missing), (0, 0)))
            if len(self.local) == 1:
                return [X]
            X = jax.device_put(X, NamedSharding(Mesh(self.local, (AXIS,)), _STACKED))
        return self._shards(X)

    def share(self, values: Any) -> Any:
        """Values that all devices are to hold."""
        return values if self.mesh is None else self.join([values] * len(self.local))

    def parts(self, array: jax.Array) -> list[np.ndarray]:
        """What each local device holds of a program's result."""
        if self.mesh is None:
            return [np.asarray(array)]
        return [np.asarray(shard)[0] for shard in self._shards(array)]

    def fetch(self, array: jax.Array) -> np.ndarray:
        """A result that is the same on all devices."""
        return np.asarray(array) if self.mesh is None else np.asarray(array.addressable_data(0))[0]

    def _shards(self, array: jax.Array) -> list[jax.Array]:
        held = {shard.device: shard.data for shard in array.addressable_shards}
        return [held[device] for device in self.local]


def on_each_device(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """`function`, for arguments and results that are stacks."""

    def on_one(*stacks: Any) -> Any:
        result = function(*_each_array(lambda stack: stack[0], stacks))
        return _each_array(lambda array: array[None], result)

    return jax.shard_map(on_one, mesh=mesh, in_specs=_STACKED, out_specs=_STACKED, check_vma=False)


def _each_array(function: Callable[[Any], Any], tree: Any) -> Any:
    def is_dense(node: Any) -> bool:
        return isinstance(node, Dense)

    return jax.tree.map(lambda x: x if is_dense(x) else function(x), tree, is_leaf=is_dense)
