"""`jax.jit` for a plan and its devices."""

import functools
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
from jax.sharding import Mesh

from jsoftmax._runtime import program_cache
from jsoftmax._runtime.devices import Devices, on_each_device
from jsoftmax._solver.planning.shape import Processor
from jsoftmax._solver.xla import compiler_options


def compiled(function: Callable[..., Any], donated: tuple[int, ...] = ()) -> Callable[..., Any]:
    """`function(plan, *arrays)` as `call(devices, plan, *arrays)`, with 64-bit types enabled.

    `call` may be given a function to run `meanwhile`, as it compiles.
    """

    def jitted(plan: Hashable, mesh: Mesh | None, processor: Processor) -> Any:
        @functools.wraps(function, updated=())
        def run(*arrays: Any) -> Any:
            program_cache.count_trace((jitted, plan, mesh, processor))
            return function(plan, *arrays)

        del run.__wrapped__
        options = compiler_options(processor, plan)
        program = run if mesh is None else on_each_device(run, mesh)
        return jax.jit(program, compiler_options=options, donate_argnums=donated)

    def call(devices: Devices, plan: Hashable, *arrays: Any, meanwhile: Any = None) -> Any:
        choices = plan, devices.mesh, devices.processor
        program = program_cache.get((jitted, *choices), lambda: jitted(*choices))
        with jax.enable_x64(True):
            if meanwhile:  # the compiler releases the interpreter, and the call finds its result
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(program.lower(*arrays).compile)
                    meanwhile()
            return program(*arrays)

    return call
