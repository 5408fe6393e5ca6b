"""Single fits, and sweeps over λ."""

from collections.abc import Iterator

import numpy as np

from bench import ours, peers_lbfgs, peers_sklearn
from bench.case import Case
from bench.harness import Table, apart, measure

_NEWTON_CG = ("newton-cg", "lbfgs", "saga")
_NEWTON_CHOLESKY = ("newton-cholesky", "newton-cg", "lbfgs")
_SIXTEEN = tuple(np.logspace(-1, -5, 16))

FITS = {
    Case("MNIST", (5e-4,), intercept=False): _NEWTON_CG,
    Case("MNIST", (1e-4,)): _NEWTON_CG[:2],
    Case("Fashion-MNIST", (1e-4,), intercept=False): _NEWTON_CG[:2],
    Case("Fashion-MNIST", (1e-4,)): _NEWTON_CG[:1],
    Case("Banking77 embeddings", (1e-5,)): _NEWTON_CG,
    Case("Letter", (1e-4,)): _NEWTON_CHOLESKY,
    Case("Satellite", (1e-4,)): _NEWTON_CHOLESKY,
    Case("synthetic 150×4×3", (1e-2,)): _NEWTON_CHOLESKY,
    Case("synthetic 500×2000×100", (1e-3,)): _NEWTON_CG[:2],
    Case("synthetic 80000×200×2", (1e-5,)): _NEWTON_CHOLESKY,
    Case("synthetic 1000000×10×5", (1e-5,)): _NEWTON_CHOLESKY,
    Case("synthetic 30000×384×150", (1e-4,)): _NEWTON_CG[:1],
}
SWEEPS = [Case(name, _SIXTEEN, intercept=False) for name in ("MNIST", "Fashion-MNIST")]


def tables(cases: list[Case], only: str) -> Iterator[tuple[Case, Case, Table]]:
    """Each case whose title holds `only`: as listed, solved, and with its table begun."""
    for case in cases:
        if only.lower() in str(case).lower():
            yield case, apart(case.solved), Table(str(case))


def fit(only: str) -> None:
    for listed, case, table in tables(list(FITS), only):
        table.add("`fit`", measure(ours.fit, case))
        if "MNIST" in case.name:
            table.add("`fit`, unaligned array", measure(ours.fit, case, True))
        table.add("`SoftmaxClassifier`", measure(ours.estimator, case))
        table.add("`solve`", measure(ours.solve, case))
        limit = 600.0  # a peer is stopped once it has clearly lost to another
        for solver in FITS[listed]:
            timing = measure(peers_sklearn.fit, case, solver, limit=limit)
            limit = min(limit, 1 + 1.3 * table.add(f"scikit-learn `{solver}`", timing))
        if "MNIST" in case.name:
            peers = {
                "`jaxopt.LBFGS`": peers_lbfgs.jaxopt_steps,
                "`optax.lbfgs`": peers_lbfgs.optax_steps,
            }
            for name, steps in peers.items():
                table.add(name, measure(peers_lbfgs.in_jax, case, steps, limit=3 + limit))
            if not case.intercept:
                table.add("Tutorial recipe", measure(peers_lbfgs.in_scipy, case, limit=limit))


def sweep(only: str) -> None:
    for _, case, table in tables(SWEEPS, only):
        table.add("`sweep`", measure(ours.sweep, case))
        table.add("A loop over `fit`", measure(ours.fit, case))
        best = table.add(
            "scikit-learn `newton-cg`, warm", measure(peers_sklearn.path, case, "newton-cg")
        )
        timing = measure(peers_lbfgs.in_jax, case, peers_lbfgs.jaxopt_steps, limit=min(best, 45))
        table.add("`vmap` of `jaxopt.LBFGS`", timing)
    for _, case, table in tables([Case("MNIST", tuple(np.logspace(0, -5, 96)))], only):
        table.add("`sweep`", measure(ours.sweep, case))
