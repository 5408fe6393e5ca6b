"""An error in place of the hang that awaits JAX in a forked process, which lacks its threads."""

import os
import sys

_jax_had_started = False  # at the latest fork
_inherited = False


def refuse_if_forked() -> None:
    """Raise if this process was forked from one in which JAX had started."""
    if _inherited:
        raise RuntimeError(
            "this process was forked after JAX had started, and JAX would hang in it; start "
            "workers with multiprocessing.get_context('spawn'), or use joblib or threads"
        )


def _before() -> None:
    global _jax_had_started
    # Every public way to ask would start JAX.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _jax_had_started = bridge is not None and bridge.backends_are_initialized()


def _in_child() -> None:
    global _inherited
    _inherited = _jax_had_started


if sys.platform != "win32":
    os.register_at_fork(before=_before, after_in_child=_in_child)
