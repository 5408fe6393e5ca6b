"""What this machine allows, where a fit's time goes, and how few programs small fits need."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jsoftmax as js
from bench import data, generators
from bench.case import Case
from bench.harness import apart

_MANY_CLASSES = (
    Case("Banking77 embeddings", (3e-7,)),
    Case("tuples 20000×256×100", (3e-6,)),
    Case("tree 20000×256×100", (3e-7,)),
)


def limit(only: str) -> None:
    print("\n| MNIST, λ 0.0005, no intercept | Measured |\n| --- | ---: |")
    for name, value in apart(_anatomy).items():
        print(f"| {name} | {value} |")
    print("\n| Case | Iterations | Their mean time over `loss_and_grad` |\n| --- | ---: | ---: |")
    for case in _MANY_CLASSES:
        print("| {} | {} | {:.1f} |".format(case, *apart(_overhead, case)), flush=True)
    print(f"\n200 fits of random shapes up to 5,000×100×20 compile {apart(_programs)} programs.")


def fastest(call: Callable[[], Any], times: int = 8) -> float:
    import jax

    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def _anatomy() -> dict[str, str]:
    import jax

    X, y = data.load("MNIST")
    (on_device, labels), square = jax.device_put((X, y)), jax.numpy.ones((2048, 2048))
    product, options = jax.jit(jax.numpy.matmul), {"lam": 5e-4, "fit_intercept": False}
    flops = 2 * 2048**3 / fastest(lambda: product(square, square))
    reading = min(fastest(lambda: product(on_device, on_device[0])), fastest(on_device.max))

    solve = partial(js.solve, on_device, labels, n_classes=10, **options)
    calls = partial(solve, max_iter=1), partial(solve, max_iter=4), partial(js.fit, X, y, **options)
    # In turns, so that a slow spell of the machine does not fall on one of them alone.
    one, four, whole = np.min([[fastest(call, 1) for call in calls] for _ in range(20)], axis=0)
    # The first iterations take one pass each, and no preconditioner is built between them.
    iteration, n_iter = (four - one) / 3, js.fit(X, y, **options).n_iter
    arithmetic, passes = 4 * X.size * 10 / flops, (n_iter - 1) * iteration
    return {
        "A large float32 product": f"{flops / 1e9:.0f} GFLOP/s",
        "Reading `X` from memory": f"{X.nbytes / reading / 1e9:.0f} GB/s",
        "An iteration's two products at that rate": f"{arithmetic * 1e3:.1f} ms",
        "Reading `X` once at that rate": f"{reading * 1e3:.1f} ms",
        "One iteration": f"{iteration * 1e3:.1f} ms",
        "Over the larger of the two limits": f"{iteration / max(arithmetic, reading):.1f}×",
        "The whole fit": f"{whole * 1e3:.0f} ms",
        "Moments, first preconditioner, first step and proof": f"{one / whole:.0%}",
        f"The other {n_iter - 1} iterations": f"{passes / whole:.0%}",
        "Later preconditioners, checks and host calls": f"{1 - (one + passes) / whole:.0%}",
    }


def _overhead(case: Case) -> tuple[int, float]:
    """The whole fit counts: every preconditioner, and the proof."""
    import jax

    model = js.fit(*case.rows, *case.lams)
    placed = jax.device_put((js.Params(model.coef, model.intercept), *case.rows))
    one_pass = fastest(lambda: js.loss_and_grad(*placed))
    return model.n_iter, fastest(lambda: js.fit(*case.rows, *case.lams)) / model.n_iter / one_pass


def _programs() -> int:
    import jax

    events, rng = [], np.random.default_rng(1)
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    for seed in range(200):
        n, d, K = rng.integers((100, 1, 2), (5000, 100, 20), endpoint=True)
        js.fit(*generators.synthetic(n, d, K, seed=seed))
    return sum(name.endswith("backend_compile_duration") for name in events)
