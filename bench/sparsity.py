"""Sparse features and sparse models."""

import numpy as np

from bench import fits, ours, peers_glmnet, peers_sklearn
from bench.case import Case
from bench.harness import measure

CASES = [
    Case("Banking77 TF-IDF", (1e-5,)),
    Case("MNIST", (1e-4,), l1_ratio=1),
    Case("MNIST", (1e-4,), l1_ratio=0.5),
    Case("Banking77 TF-IDF", (1e-4,), l1_ratio=1),
    Case("MNIST", tuple(np.geomspace(0.07, 1e-4, 30)), l1_ratio=1),
    Case("Satellite", tuple(np.geomspace(8, 1e-3, 30)), l1_ratio=1),
]


def sparse(only: str) -> None:
    for _, case, table in fits.tables(CASES, only):
        single = len(case.lams) == 1
        best = table.add(
            "`fit`" if single else "`sweep`", measure(ours.fit if single else ours.sweep, case)
        )
        # A peer is stopped once it is slower than the target asks: saga at 10 times, others at 2.
        limit = 2 + 2.2 * best
        if not case.l1_ratio:
            solvers = {"newton-cg": limit, "lbfgs": limit}
        elif single:
            solvers = {"saga": 11 * best if case.name == "MNIST" else limit}
            solvers |= dict.fromkeys(peers_sklearn.coordinate_solvers(case), limit)
        else:
            solvers = {}
        for solver, most in solvers.items():
            table.add(
                f"scikit-learn `{solver}`", measure(peers_sklearn.fit, case, solver, limit=most)
            )
        if case.l1_ratio and peers_glmnet.installed():
            table.add("glmnet", measure(peers_glmnet.path, case, limit))
