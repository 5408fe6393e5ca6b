"""Where `_runtime` finds `ProcessGroup`."""

from jsoftmax.io import ProcessGroup as ProcessGroup
