"""`jax.jit`, set up to compile quickly: on a first fit, that is most of the wait."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
from jax.sharding import Mesh

from jsoftmax._runtime import kept
from jsoftmax._runtime.devices import Devices, on_each_device
from jsoftmax._solver.planning.plan import NewtonPlan, Plan


def compiled(function: Callable[..., Any], donated: tuple[int, ...] = ()) -> Callable[..., Any]:
    """`function(plan, *arrays)` as `call(devices, plan, *arrays)`, with 64-bit types enabled.

    `call` may be given a function to run `meanwhile`, as it compiles.
    """

    def jitted(plan: Plan | NewtonPlan, mesh: Mesh | None, platform: str) -> Any:
        @functools.wraps(function, updated=())
        def run(*arrays: Any) -> Any:
            kept.count_trace((jitted, plan, mesh, platform))
            return function(plan, *arrays)

        del run.__wrapped__
        options = _cpu_options(plan) if platform == "cpu" else {}
        program = run if mesh is None else on_each_device(run, mesh)
        return jax.jit(program, compiler_options=options, donate_argnums=donated)

    def call(devices: Devices, plan: Plan | NewtonPlan, *arrays: Any, meanwhile: Any = None) -> Any:
        choices = plan, devices.mesh, devices.local[0].platform
        program = kept.get((jitted, *choices), lambda: jitted(*choices))
        with jax.enable_x64(True):
            if meanwhile:  # the compiler releases the interpreter, and the call finds its result
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(program.lower(*arrays).compile)
                    meanwhile()
            return program(*arrays)

    return call


def _cpu_options(plan: Plan | NewtonPlan) -> dict[str, Any]:
    # The time of a fit is in library kernels, so these halve compilation and cost nothing. XLA
    # refuses names that it does not know, so they are given only to versions known to take them.
    if jax.__version_info__ >= (0, 13):
        return {}
    options: dict[str, Any] = {
        "xla_backend_optimization_level": 1,
        "xla_cpu_prefer_vector_width": 512,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_parallel_codegen_split_count": min(32, os.cpu_count() or 1),
    }
    diagonal = isinstance(plan, Plan) and plan.form.kind == "diagonal"  # needs the new emitters
    if jax.__version_info__ < (0, 11) and not diagonal:
        options["xla_cpu_use_fusion_emitters"] = False
    return options
