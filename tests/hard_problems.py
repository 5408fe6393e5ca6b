"""Seeded hard problems, fitted in every way and held against `barrier.py`.

`python tests/hard_problems.py 2000` runs that many and prints the counts.
"""

import contextlib
import sys
import warnings
from collections import Counter
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
import reference
import scipy.sparse
from barrier import Problem

import jsoftmax as js
from jsoftmax._runtime import device_data, padding
from jsoftmax._runtime.fitter import Fitter
from jsoftmax._runtime.memory import budget
from jsoftmax._solver.planning import footprint, form, plan

PENALTIES = {
    "l2": [{}],
    "l1": [{"l1_ratio": 1.0}, {"l1_ratio": 0.5}],
    "group": [{"l1_ratio": 1.0, "group": True}, {"l1_ratio": 0.5, "group": True}],
}
KINDS = {  # for L-BFGS, and for proximal steps
    "full": (form.Full, form.FullHessian),
    "blocks": (form.Blocks, form.BlockHessian),
    "woodbury": (form.Woodbury,),
    "slots": (None, form.SlotHessian),
    "diagonal": (form.Woodbury, form.DiagonalHessian),
}


class Way(NamedTuple):
    """One compiled solver. The planner would choose most of these only for far larger data."""

    preconditioner: str  # a form, or "span"
    penalty: str
    dtype: str  # that the fit starts in
    storage: str = "dense"  # or sparse, streamed or sharded
    n_classes: int = 4
    soft: bool = False  # with soft labels and offsets
    padded: bool = False  # with columns and classes, to a standard size
    bounded: bool = False


WAYS = [
    Way("full", "l2", "float64"),
    Way("woodbury", "l2", "float32", soft=True),
    Way("blocks", "l1", "float32"),
    Way("blocks", "l2", "float32", padded=True),
]
MORE_WAYS = [  # the first seven are slow tests too
    Way("blocks", "l2", "float32", "streamed"),
    Way("diagonal", "group", "float64", "sparse"),
    Way("span", "l2", "float64", n_classes=3),
    Way("slots", "l1", "float64", "sparse"),
    Way("woodbury", "l2", "float32"),
    Way("diagonal", "l2", "float32", "sparse"),
    Way("full", "l1", "float64"),
    Way("blocks", "l2", "float32", "sharded"),
    Way("full", "l2", "float64", n_classes=3, padded=True),
    Way("blocks", "l1", "float32", padded=True),
    Way("full", "l2", "float32"),
    Way("blocks", "l2", "float64", n_classes=2),
    Way("woodbury", "l2", "float64", "sharded", n_classes=7),
    Way("span", "l2", "float32", n_classes=3),
    Way("blocks", "l1", "float64", n_classes=2),
    Way("diagonal", "l1", "float32", "sparse", n_classes=5),
    Way("blocks", "l1", "float32", "sharded", n_classes=3),
    Way("full", "l1", "float32", "streamed", soft=True),
    Way("full", "group", "float32"),
    Way("blocks", "group", "float32", "streamed", n_classes=3),
    Way("slots", "l1", "float32", "sharded", n_classes=5),
    Way("woodbury", "l2", "float32", "streamed", n_classes=2),
    Way("full", "l2", "float64", bounded=True),
    Way("full", "l1", "float64", bounded=True),
    Way("full", "group", "float64", bounded=True),
    Way("blocks", "l2", "float64", n_classes=2, bounded=True),
    Way("diagonal", "l1", "float32", "sparse", n_classes=3, bounded=True),
]


def draw(way, seed):
    """The arguments of `fit`. Each trouble comes with its own chance, so most have several."""
    rng = np.random.default_rng([seed, *"".join(map(str, way[:6])).encode()])
    (n, d), K = (16, 128) if way.preconditioner == "span" else (250, 8), way.n_classes

    def chance(p):
        return rng.random() < p

    shares = np.geomspace(1, 300, K) if chance(0.25) else np.ones(K)
    y = rng.permutation(np.append(np.arange(K), rng.choice(K, n - K, p=shares / shares.sum())))
    noise = rng.standard_t(1.2, (n, d)) if chance(0.25) else rng.standard_normal((n, d))
    X = noise + rng.uniform(0, 2) * rng.standard_normal((K, d))[y]
    if way.storage == "sparse" or chance(0.1):
        X *= rng.random((n, d)) < 0.4
    if chance(0.5):
        X *= 10 ** rng.uniform(-3, 3, d)
    if chance(0.25):
        X += 10 ** rng.uniform(0, 4) * X.std(axis=0) * (rng.random(d) < 0.7)
    if chance(0.25):  # two times, whose difference matters
        times = 1.7e9 + 10 ** rng.uniform(3, 7.5) * rng.random(n)
        X[:, 0], X[:, 1] = times, times + 30 + 10 * (y + rng.standard_normal(n))
    if chance(0.1):
        X[:, 3] = X[:, 2]
    if chance(0.35):
        for _ in range(rng.integers(1, 4)):
            X[rng.integers(n), rng.integers(d)] = rng.choice([-1, 1]) * (
                10 ** rng.integers(4, 10) - 1
            )

    options = {"fit_intercept": chance(0.75), "standardize": chance(0.15)}
    options |= PENALTIES[way.penalty][seed % len(PENALTIES[way.penalty])]
    if chance(0.3):
        options["sample_weight"] = np.where(rng.random(n) < 0.3, 10 ** rng.uniform(-12, 0, n), 1)
    if way.preconditioner != "span" and chance(0.2):
        options["penalty_factor"] = 10 ** rng.uniform(-2, 2, d) * (rng.random(d) < 0.85)
    if way.soft:
        options["offset"] = rng.standard_normal((n, K))
        y = np.where(rng.random((n, 1)) < 0.5, np.eye(K)[y], 0.8 * np.eye(K)[y] + 0.2 / K)
    lam = 0.0 if way.penalty == "l2" and chance(0.1) else 10 ** rng.uniform(-7, -1)
    if way.bounded:
        options["bounds"] = draw_bounds(rng, X, K)
    return (scipy.sparse.csr_array(X) if way.storage == "sparse" else X), y, lam, options


def draw_bounds(rng, X, K):
    """Signs, or limits of about the coefficients' size; on all of them, or on some."""
    size = rng.uniform(0.05, 2, (2, K, X.shape[1])) / (X.std(axis=0) + 1e-6)
    signs = np.where(rng.random(size.shape[1:]) < 0.5, [[[0]], [[np.inf]]], [[[-np.inf]], [[0]]])
    kinds = (
        [[[0]], [[np.inf]]],
        signs,
        size * [[[-1]], [[1]]],
        size.cumsum(axis=0) - size.mean(axis=(0, 1)),
    )
    chosen = rng.random(X.shape[1]) < rng.choice([0.3, 1])
    chosen[rng.integers(len(chosen))] = True
    return np.where(chosen, kinds[rng.integers(4)], [[[-np.inf]], [[np.inf]]])


@contextlib.contextmanager
def forced(way):
    """Make the first plan and precision those of this way. Yields more options for `fit`."""
    kind = "blocks" if way.preconditioner == "span" else way.preconditioner

    def choose_form(shape, hard, allowance):
        usual, K = form.choose_form(shape, hard, allowance), shape.n_classes
        count = K if not shape.penalty.smooth else 1 if K == 2 else K + 1
        sizes = {
            "woodbury": (shape.d // 2, count, min(count, 2)),
            "diagonal": (1, min(count, K)) if shape.penalty.smooth else (shape.n,),
            "slots": (128, min(shape.slots, shape.d + 1), 2),
        }.get(kind, (min(shape.n, 128), count, min(count, 1 + K % 2)))
        chosen = KINDS[kind][not shape.penalty.smooth](*sizes)
        return usual if hard else usual._replace(preconditioner=chosen)

    def forget():
        plan.make_plan.cache_clear()
        footprint.least_footprint.cache_clear()

    streamed = way.storage == "streamed"
    with contextlib.ExitStack() as stack:
        stack.callback(forget)
        forget()
        for owner, name, value in [
            (plan, "choose_form", choose_form),
            (device_data, "first_slots", lambda *_: 4),
            (plan, "_CACHED_ELEMENTS", 2**13 if streamed else plan._CACHED_ELEMENTS),
            (padding, "_BUCKETS", () if way.preconditioner == "span" else padding._BUCKETS),
            (padding, "_STANDARD", [padding.Size(256, 13, 7)] * way.padded),
            (budget.MemoryBudget, "has_room_for", lambda *_: not streamed),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value))
        if way.dtype == "float32":
            stack.enter_context(mock.patch("jsoftmax._runtime.precision._SMALL_ELEMENTS", 0))
        else:
            stack.enter_context(mock.patch.object(device_data, "needs_float64", lambda *_: True))
        sharded = way.storage == "sharded"
        plans, prepare = [], Fitter._prepare
        spy = lambda self, *choice: (plans.append(choice[1]), prepare(self, *choice))  # noqa: E731
        stack.enter_context(mock.patch.object(Fitter, "_prepare", spy))
        yield {"mesh": jax.sharding.Mesh(jax.devices(), ("rows",))} if sharded else {}
        assert type(plans[0].form.preconditioner) in KINDS[kind]
        assert any(each.in_span for each in plans) == (way.preconditioner == "span")


def outcome(way, seed, more):
    """What one problem comes to: "converged" or "separable" if all is well."""
    X, y, lam, options = draw(way, seed)
    problem = Problem.of(X, y, lam, **options)
    with warnings.catch_warnings(action="ignore", category=js.ConvergenceWarning):
        model = js.fit(X, y, lam, **options, **more)
        early = js.fit(
            X, y, lam, max_iter=max(1, model.n_iter * (1 + seed % 4) // 5), **options, **more
        )
    for each in (model, early) if way.bounded else ():
        if (each.coef.clip(*options["bounds"]) != each.coef).any():
            return "FALSE: outside the bounds"
    values = [problem.objective(each.coef, each.intercept) for each in (model, early)]
    found = problem.least()
    least = min(found, *values)
    for each, value in zip((model, early), values, strict=True):
        surely = reference.gap(value - problem.resolution(each.coef), least)
        if not surely <= each.gap or (each.converged and each.gap > 1e-6):
            return f"FALSE: a gap of {reference.gap(value, least):.1e} under {each.gap:.1e}"
    if (problem.l1 + problem.l2 == 0).any() and problem.separable():
        return (
            "separable" if model.status == js.Status.SEPARABLE else f"separable, but {model.status}"
        )
    if not model.converged:
        return f"{model.status} at {model.gap:.0e}, truly {reference.gap(values[0], least):.0e}"
    return "converged" + ", beyond the reference" * (reference.gap(found, least) > 1e-7)


def failures(way, seeds, counts=None):
    """The seeds that do not end well, with what they came to."""
    with forced(way) as more:
        outcomes = {seed: outcome(way, seed, more) for seed in seeds}
    if counts is not None:
        counts.update(text.split(":")[0].split(" at ")[0] for text in outcomes.values())
    return {k: v for k, v in outcomes.items() if v != "separable" and not v.startswith("converged")}


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    ways, counts = WAYS + MORE_WAYS, Counter()
    for number in map(int, sys.argv[2:] or range(len(ways))):
        seeds = range(int(sys.argv[1]) // len(ways))
        print(number, *ways[number], failures(ways[number], seeds, counts), flush=True)
    print(dict(counts))
