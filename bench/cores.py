"""How a fit gains from more cores: left to XLA, and with the rows shared out over a mesh."""

import os

import jsoftmax as js
from bench.case import Case
from bench.harness import apart
from bench.limits import fastest

_CASES = (
    Case("MNIST", (1e-4,)),
    Case("Banking77 embeddings", (3e-7,)),
    Case("Banking77 words", (2e-5,), l1_ratio=1),
    Case("tree 100000×512×200", (1e-6,), long=True),
)


def cores(only: str) -> None:
    if not hasattr(os, "sched_setaffinity"):
        return
    count = len(os.sched_getaffinity(0))
    print(f"\n| Case | One core, s | Gain from {count} | As a mesh |\n| --- | ---: | ---: | ---: |")
    for case in _CASES:
        if case.is_chosen(only):
            one, *more = (
                apart(_seconds, case, *way) for way in ((1, 1), (count, 1), (count, count))
            )
            print(f"| {case} | {one:.3g} |", *(f"{one / each:.2f} |" for each in more), flush=True)


def _seconds(case: Case, cores: int, devices: int) -> float:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import jax

    jax.config.update("jax_num_cpu_devices", devices)
    mesh = jax.make_mesh((devices,), ("rows",)) if devices > 1 else None
    return fastest(lambda: js.fit(*case.rows, case.lams[0], mesh=mesh, **case.options), 3)
