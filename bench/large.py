"""Probes of ImageNet's size: on a CPU, streamed from a file, and on a GPU."""

import threading
import time

import numpy as np
import psutil

import jsoftmax as js
from bench import data, ours
from bench.case import Case
from bench.fits import add_ours, add_peers, contests
from bench.harness import Clock, on_gpu

_PROBE = Case("tree 100000×512×200", (1e-6,), long=True)
_STREAMED = (
    Case("synthetic 1000000×512×200", (1e-4,), long=True),
    Case("synthetic 2000000×256×10", (1e-4,)),
)
_BUDGET = "600 MB"  # of a file of 2,048 MB
_GPU_PEERS = "cuML", "PyTorch", "lbfgs on tensors", "jaxopt"


def large(only: str) -> None:
    for _, case, contest in contests([_PROBE], only):
        add_ours(contest, case)
        add_peers(contest, case, ["newton-cg", "PyTorch", "intelex", "lbfgs", "cyanure"])
    for _, case, contest in contests(_STREAMED, only):
        contest.ours("`fit`", ours.fit, case)
        contest.ours(f"`fit`, streamed in {_BUDGET}", _streamed, case)


def _streamed(clock: Clock, case: Case) -> None:
    """Reports the process's own memory, without the pages of the file."""
    process, peak = psutil.Process(), [0]

    def watch() -> None:
        while True:
            used = process.memory_info()
            peak[0] = max(peak[0], used.rss - used.shared)
            time.sleep(0.02)

    X, y = data.load(case.name, mapped=True)
    threading.Thread(target=watch, daemon=True).start()
    calls = []
    for _ in range(2):
        with clock.running():
            model = js.fit(X, y, case.lams[0], memory=_BUDGET)
        calls.append((clock.seconds, peak[0] / 1e6))
        clock.seconds = 0
    gap = case.gap(model)
    for clock.seconds, clock.peak_mb in calls:
        clock.record(gap)


def gpu(only: str) -> None:
    """With `--device cpu`, the same code runs on small stand-ins."""
    names = ("MNIST", "tuples 1280000×1024×1000")
    small, big = names if on_gpu() else ("synthetic 2000×50×10", "tree 4000×64×100")
    cases = [
        Case(small, (1e-4,)),
        Case(small, tuple(np.logspace(0, -5, 96))),
        Case(big, (1e-5,)),
        Case(big, tuple(np.logspace(-1, -6, 45))),
    ]
    for _, case, contest in contests(cases, only, patience=8):
        single = len(case.lams) == 1
        contest.ours("`fit`" if single else "`sweep`", ours.fit if single else ours.sweep, case)
        # cuML has no warm start, and jaxopt under vmap holds a copy of X for each λ.
        if single or case.name == small:  # the large sweep would take a peer hours
            add_peers(contest, case, _GPU_PEERS if single else _GPU_PEERS[1:3])
