"""Single fits, and sweeps over λ."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec

import numpy as np

from bench import data, ours, peers_estimators, peers_glmnet, peers_lbfgs
from bench.case import Case
from bench.harness import apart
from bench.table import Contest

# The likeliest winner goes first, so that the others are stopped early.
_MANY_PARAMETERS = ("newton-cg", "cyanure", "intelex", "lbfgs", "PyTorch")
_FEW_PARAMETERS = ("newton-cholesky", *_MANY_PARAMETERS)
_ALONG_A_PATH = ("intelex", "newton-cg", "PyTorch", "cyanure")
_SIXTEEN = tuple(np.logspace(-1, -5, 16))

FITS = {
    Case("MNIST", (5e-4,), intercept=False): _MANY_PARAMETERS,
    Case("MNIST", (1e-4,)): _MANY_PARAMETERS,
    Case("Fashion-MNIST", (1e-4,)): _MANY_PARAMETERS,
    Case("Banking77 embeddings", (1e-5,)): _MANY_PARAMETERS,
    Case("Banking77 embeddings", (3e-7,)): _MANY_PARAMETERS,
    Case("Banking77 embeddings", (1e-8,)): _MANY_PARAMETERS,
    Case("Letter", (1e-4,)): _FEW_PARAMETERS,
    Case("Satellite", (1e-4,)): _FEW_PARAMETERS,
    Case("Iris", (1e-2,)): _FEW_PARAMETERS,
    Case("Breast cancer", (1e-3,)): _FEW_PARAMETERS,
    Case("DNA", (1e-3,)): _FEW_PARAMETERS,
    Case("Shuttle", (1e-4,)): _FEW_PARAMETERS,
    Case("synthetic 80000×200×2", (1e-5,)): _FEW_PARAMETERS,
    Case("tuples 20000×256×100", (3e-6,)): _MANY_PARAMETERS,
    Case("tree 20000×256×100", (3e-7,)): _MANY_PARAMETERS,
    Case("synthetic 500×2000×100", (1e-3,)): _MANY_PARAMETERS,
    Case("synthetic 1000000×10×5", (1e-5,)): _FEW_PARAMETERS,
    Case("synthetic 50000×100×10", (1e-5,), imbalance=1000): _MANY_PARAMETERS,
    Case("synthetic 50000×100×10", (1e-8,)): _MANY_PARAMETERS,
    Case("synthetic 50000×100×10", (1e3,)): _MANY_PARAMETERS,
}
SWEEPS = {
    Case("MNIST", _SIXTEEN, intercept=False): _ALONG_A_PATH,
    Case("Fashion-MNIST", _SIXTEEN, intercept=False, long=True): _ALONG_A_PATH,
    Case("DNA", _SIXTEEN): _FEW_PARAMETERS,
    Case("Wine", _SIXTEEN): _FEW_PARAMETERS,
}
_BOUNDED = (
    Case("DNA", (1e-3,), bounds=(0, np.inf)),
    Case("Letter", (1e-4,), bounds=(-1, 1)),
    Case("Banking77 embeddings", (1e-5,), bounds=(0, np.inf)),
)


def contests(
    cases: Iterable[Case], only: str, patience: float = 30, job: str = ""
) -> Iterator[tuple[Case, Case, Contest]]:
    """Each case whose title holds `only`: as listed, solved, and with its contest."""
    for case in cases:
        if case.is_chosen(only):
            with Contest(f"{case}{job}", patience) as contest:
                yield case, apart(case.solved), contest


def add_ours(contest: Contest, case: Case) -> None:
    """One fit, through each interface that takes these features."""
    contest.ours("`fit`", ours.fit, case)
    contest.ours("estimator", ours.estimator, case)
    if not data.is_sparse(case.name):
        contest.ours("`solve`", ours.solve, case)


def add_peers(contest: Contest, case: Case, names: Iterable[str]) -> None:
    """Those of these peers that are installed."""
    *_, single = variants = case.for_peers()
    for name in names:
        if name == "jaxopt":
            contest.peer("jaxopt LBFGS", peers_lbfgs.in_jaxopt, single, extra=3)
        elif name == "glmnet":
            if data.r_has(name):
                contest.peer(name, peers_glmnet.path, case, contest.limit)
        elif name == "PyTorch":
            if find_spec("torch"):
                contest.peer("PyTorch LBFGS", peers_lbfgs.in_torch, single, extra=1.5)
        elif peers_estimators.installed(name):
            run = peers_estimators.fit if len(case.lams) == 1 else peers_estimators.path
            for variant in variants:
                title = peers_estimators.title(name) + f", {variant.peer_type}" * (
                    len(variants) > 1
                )
                contest.peer(title, run, variant, name, extra=3 * ("tensors" in name))


def fit(only: str) -> None:
    for listed, case, contest in contests(FITS, only):
        add_ours(contest, case)
        add_peers(contest, case, FITS[listed])


def bounds(only: str) -> None:
    for _, case, contest in contests(_BOUNDED, only, patience=8):
        add_ours(contest, case)
        contest.peer("SciPy L-BFGS-B", peers_lbfgs.in_scipy, case.for_peers()[0])
        add_peers(contest, case, ["glmnet"])


def plain(only: str) -> None:
    """Against the same optimiser without our preconditioner and line search."""
    for _, case, contest in contests(list(FITS)[:3], only):
        contest.ours("`fit`", ours.fit, case)
        add_peers(contest, case, ["jaxopt"])


def sweep(only: str) -> None:
    for listed, case, contest in contests(SWEEPS, only, patience=32):
        contest.ours("`sweep`", ours.sweep, case)
        add_peers(contest, case, SWEEPS[listed])
    for _, case, contest in contests([Case("MNIST", tuple(np.logspace(0, -5, 96)))], only):
        contest.ours("`sweep`", ours.sweep, case)
