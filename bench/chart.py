"""Gap against time on MNIST. Each point is a fit from scratch, cut off after so many iterations."""

import warnings
from importlib.util import find_spec

import jsoftmax as js
from bench import peers_estimators, peers_lbfgs
from bench.case import Case
from bench.harness import Clock, apart, measure
from bench.judge import GAP

FILE = "gap-against-time.png"
_ITERATIONS = {
    "jsoftmax": (1, 3, 5, 7, 9, 11, 13, 15, 17, 20, 30),
    "newton-cg": (1, 3, 5, 6, 7, 8, 9, 10, 11, 12),
    "lbfgs": (5, 15, 40, 100, 200, 400),
    "intelex": (5, 15, 40, 100, 200, 400),
    "cyanure": (1, 2, 4, 8, 16, 32, 64),
}


def chart(only: str) -> None:
    from matplotlib.figure import Figure

    case = apart(Case("MNIST", (1e-4,)).solved)
    (centred,) = case.for_peers()
    runs = {
        name if name == "jsoftmax" else peers_estimators.title(name): (
            _cut_off,
            case if name == "jsoftmax" else centred,
            name,
        )
        for name in _ITERATIONS
        if peers_estimators.installed(name)
    }
    if find_spec("torch"):
        runs["PyTorch LBFGS"] = (
            peers_lbfgs.in_torch,
            centred,
            (1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, GAP),
        )
    figure = Figure((8.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, run in runs.items():
        seconds, gaps, _ = zip(*measure(*run, limit=12).calls, strict=True)
        axes.loglog(seconds, [max(gap, 1e-9) for gap in gaps], ".-", label=name)
    axes.axhline(GAP, color="grey", linestyle=":")
    axes.set(title=str(case), xlabel="seconds, compiled", ylabel="gap")
    figure.legend(frameon=False, loc="outside right upper")
    figure.savefig(FILE, dpi=110)


def _cut_off(clock: Clock, case: Case, name: str) -> None:
    warnings.simplefilter("ignore")
    (X, y), ours = case.rows, name == "jsoftmax"
    if ours:
        js.fit(X, y, case.lams[0])
    for count in _ITERATIONS[name]:
        model = None if ours else peers_estimators.estimator(case, name, max_iter=count, tol=1e-12)
        with clock.running():
            found = model.fit(X, y) if not ours else js.fit(X, y, case.lams[0], max_iter=count)
        clock.record(gap := case.gap(found if ours else peers_estimators.as_fit(found)))
        if gap <= GAP and not ours:
            break
