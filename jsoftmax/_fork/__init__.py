"""An error in place of the hang that awaits a library in a forked process, without its threads."""

import os
import sys
from typing import Literal

_started: dict[str, bool] = {}  # at the latest fork
_inherited: dict[str, bool] = {}


def refuse_if_forked(library: Literal["JAX", "Polars"] = "JAX") -> None:
    """Raise if this process was forked from one in which the library had started."""
    if _inherited.get(library):
        raise RuntimeError(
            f"this process was forked after {library} had started, and {library} would hang in it; "
            "start workers with multiprocessing.get_context('spawn'), or use joblib or threads"
        )


def _before() -> None:
    # Every public way to ask would start JAX.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _started["JAX"] = bridge is not None and bridge.backends_are_initialized()
    _started["Polars"] = "jsoftmax.io._tables.cells" in sys.modules  # as soon as a table is read


if sys.platform != "win32":
    os.register_at_fork(before=_before, after_in_child=lambda: _inherited.update(_started))
