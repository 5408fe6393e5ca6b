"""What the processes of one job tell each other. For a single process it is all a no-op."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from jax.sharding import Mesh


class ProcessGroup:
    """The processes whose devices make up a mesh. All must make the same calls in order.

    Attributes:
        several: Whether the mesh has devices of other processes.
        first: Whether this process is the one that reads and writes for all.
    """

    def __init__(self, mesh: Mesh | None = None) -> None:
        self.mesh, self.several, self.first = mesh, False, True
        if mesh is None:
            return
        import jax  # only now, since the command line reads its data while JAX is imported

        if not isinstance(mesh, jax.sharding.Mesh):
            raise TypeError(f"mesh must be a jax.sharding.Mesh, not {mesh!r}")
        processes = {device.process_index for device in mesh.devices.flat}
        self.several = processes != {jax.process_index()}
        self.first = not self.several or jax.process_index() == 0
        if self.several and len(processes) < jax.process_count():
            raise ValueError("mesh must hold devices of this process alone, or of every process")

    def own_rows(self, values: Any) -> Any:
        """This process's part of a JAX array that spans the processes; anything else as it is."""
        if getattr(values, "is_fully_addressable", True):
            return values
        if self.mesh is None or not self.several:
            raise ValueError("an array that spans several processes needs their mesh")
        from jax.experimental.multihost_utils import global_array_to_host_local_array
        from jax.sharding import PartitionSpec

        rows = PartitionSpec(self.mesh.axis_names)
        return global_array_to_host_local_array(values, self.mesh, rows)

    def gather(self, values: Any) -> list[np.ndarray]:
        """Each process's array, whatever its shape and type."""
        if not self.several:
            return [np.asarray(values)]
        import jax
        from jax.experimental.multihost_utils import process_allgather

        file = io.BytesIO()
        np.save(file, values, allow_pickle=False)
        with jax.enable_x64(False):
            size = 1 << int(process_allgather(np.int32(file.tell())).max()).bit_length()
            files = process_allgather(np.frombuffer(file.getvalue().ljust(size), np.uint8))
        return [np.load(io.BytesIO(part.tobytes())) for part in files]

    def sum(self, values: Any) -> Any:
        """The sum over the processes, entry by entry."""
        return np.sum(self.gather(values), axis=0) if self.several else values

    def max(self, values: Any) -> Any:
        """The maximum over the processes, entry by entry."""
        return np.max(self.gather(values), axis=0) if self.several else values

    def union(self, labels: np.ndarray) -> np.ndarray:
        """The sorted labels that any process has."""
        if not self.several:
            return np.unique(labels)
        parts = [part for part in self.gather(np.unique(labels)) if len(part)]
        if len({part.dtype.kind in "US" for part in parts}) > 1:
            raise ValueError("the labels are text on some processes and numbers on others")
        return np.unique(np.concatenate(parts)) if parts else labels

    def agree(self, **values: object) -> None:
        """Raise unless each value reads the same on all processes."""
        if self.several:
            texts = np.array(self.gather([repr(value) for value in values.values()]))
            for process, column in np.argwhere(texts != texts[0])[:1]:
                raise ValueError(
                    f"processes 0 and {process} differ in {list(values)[column]}: "
                    f"{texts[0, column]:.200} and {texts[process, column]:.200}"
                )

    @contextmanager
    def together(self) -> Iterator[None]:
        """If this fails on one process it fails on all, so that none is left waiting."""
        try:
            yield
        except Exception as error:
            self.gather(str(error) or repr(error))
            raise
        for process, message in enumerate(map(str, self.gather("")) if self.several else ()):
            if message:
                raise ValueError(f"on process {process}: {message}")
