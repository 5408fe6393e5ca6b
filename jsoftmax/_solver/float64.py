"""A float64 part of a program whose caller has not enabled 64-bit types."""

from collections.abc import Callable
from typing import Any

import jax
from jax import export

# The check is for programs that are stored, and this one is used at once.
_PIVOTED_QR = "lapack_dgeqp3_ffi", "cuhybrid_geqp3", "hiphybrid_geqp3"


def with_float64(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, which may use float64 within but must not return it.

    `jax.enable_x64` inside `jit` ends before the program is lowered, so this lowers it first.
    """
    if jax.config.jax_enable_x64:  # type: ignore[attr-defined]
        return function(*arrays)
    shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arrays)
    checks = [export.DisabledSafetyCheck.custom_call(name) for name in _PIVOTED_QR]
    with jax.enable_x64(True):
        lowered = export.export(jax.jit(function), disabled_checks=checks)(*shapes)
    return lowered.call(*arrays)
