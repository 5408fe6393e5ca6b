"""`jax.jit`, set up to compile quickly: on a first fit, that is most of the wait."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import jax

from jsoftmax._solver.plan import Plan


def compiled(function: Callable[..., Any], **jit_options: Any) -> Callable[..., Any]:
    """`jax.jit`, applied at the first call so that importing starts no backend."""

    @functools.cache
    def jitted(elementwise: bool) -> Callable[..., Any]:
        return jax.jit(function, compiler_options=_compiler_options(elementwise), **jit_options)

    def call(first: Any, *rest: Any) -> Any:
        return jitted(isinstance(first, Plan) and first.kind == "diagonal")(first, *rest)

    return call


def _compiler_options(elementwise: bool) -> dict[str, Any]:
    # The time of a fit is in library kernels, so these halve compilation and cost nothing. XLA
    # refuses names that it does not know, so they are given only to versions known to take them.
    if jax.default_backend() != "cpu" or jax.__version_info__ >= (0, 13):
        return {}
    options: dict[str, Any] = {
        "xla_backend_optimization_level": 1,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_parallel_codegen_split_count": min(32, os.cpu_count() or 1),
    }
    if jax.__version_info__ < (0, 11) and not elementwise:  # wide models do need the newer emitters
        options["xla_cpu_use_fusion_emitters"] = False
    return options
