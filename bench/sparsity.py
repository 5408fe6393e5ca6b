"""Sparse features and sparse models."""

import numpy as np

from bench import fits, ours, peers_estimators
from bench.case import Case

_L1 = ("newton-cd", "newton-cd-gram", "saga")
_WORDS = Case("Banking77 words", (2e-5,), l1_ratio=1)
CASES = {
    Case("Banking77 TF-IDF", (1e-5,)): ("newton-cg", "cyanure", "lbfgs"),
    Case("Banking77 TF-IDF", (1e-4,), l1_ratio=1): ("newton-cd", "saga"),
    _WORDS: ("newton-cd", "saga"),
    Case("Banking77 words on cards", (2e-5,), l1_ratio=1): ("skglm", "newton-cd", "saga"),
    Case("MNIST", (1e-4,), l1_ratio=1): _L1,
    Case("MNIST", (1e-4,), l1_ratio=0.5, long=True): _L1,
    Case("DNA", (1e-3,), l1_ratio=1): _L1,
    Case("Wine", (1e-2,), l1_ratio=1): _L1,
    Case("MNIST", tuple(np.geomspace(0.07, 1e-4, 30)), l1_ratio=1, long=True): (),
    # newton-cd-gram raises along this path.
    Case("Satellite", tuple(np.geomspace(8, 1e-3, 30)), l1_ratio=1): ("newton-cd",),
}


def sparse(only: str) -> None:
    for listed, case, contest in fits.contests(CASES, only, patience=3.5):
        if len(case.lams) > 1:
            contest.ours("`sweep`", ours.sweep, case)
        else:
            fits.add_ours(contest, case)
        fits.add_peers(contest, case, [*CASES[listed], *["glmnet"] * (case.l1_ratio > 0)])
    for _, case, contest in fits.contests([_WORDS], only, job=", against a default fit"):
        contest.ours("`fit`", ours.fit, case)
        contest.unjudged("scikit-learn saga", peers_estimators.by_default, case, "saga")
