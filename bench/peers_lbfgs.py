"""Plain L-BFGS from jaxopt, PyTorch and SciPy. Each is told the optimum and stops at the gap."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from bench.case import Case
from bench.harness import Clock, on_gpu, still_scipy_threads
from bench.judge import GAP, UNBOUNDED, Fit

_MOST_ITERATIONS = 20_000


def in_jaxopt(clock: Clock, case: Case) -> None:
    """In float32, and under `vmap` if there are several λ. The first call includes compiling."""
    import jax
    import jax.numpy as jnp

    with warnings.catch_warnings(action="ignore"):
        import jaxopt

    jax.config.update("jax_default_matmul_precision", "highest")  # TF32 stalls short of the gap
    X, Y = jnp.asarray(case.rows[0]), jax.nn.one_hot(case.rows[1], case.rows[1].max() + 1).T

    def minimise(X: Any, Y: Any, lam: Any, goal: Any) -> Fit:
        def by_hand(theta: Fit) -> Any:
            log_proba = jax.nn.log_softmax(theta.coef @ X.T + theta.intercept[:, None], 0)
            value = -(Y * log_proba).sum() / len(X) + lam / 2 * (theta.coef**2).sum()
            error = (jnp.exp(log_proba) - Y) / len(X)
            return value, Fit(error @ X + lam * theta.coef, error.sum(axis=1) * case.intercept)

        start = Fit(jnp.zeros((len(Y), X.shape[1])), jnp.zeros(len(Y)))
        solver = jaxopt.LBFGS(by_hand, value_and_grad=True)
        return jax.lax.while_loop(
            lambda step: (step.state.value > goal) & (step.state.iter_num < _MOST_ITERATIONS),
            lambda step: solver.update(*step),
            jaxopt.OptStep(start, solver.init_state(start)),
        ).params

    lane = 0 if len(case.lams) == 1 else slice(None)
    args = X, Y, jnp.array(case.lams)[lane], jnp.array(_goals(case))[lane]
    with clock.running():
        program = jax.jit(minimise if lane == 0 else jax.vmap(minimise, (None, None, 0, 0)))
        program = program.lower(*args).compile()
    compiling = clock.seconds
    for _ in range(2):
        with clock.running():
            found = jax.device_get(program(*args))
        gap = case.worst_gap([found] if lane == 0 else list(map(Fit, *found, strict=True)))
        seconds = clock.record(gap)
        if seconds > 8:  # too long to repeat: the same run, less its compilation
            clock.seconds = seconds - compiling
            clock.record(gap)
            break
        compiling = 0


class _Arrived(Exception):
    pass


def in_torch(clock: Clock, case: Case, gaps: tuple[float, ...] = (GAP,) * 3) -> None:
    """In float32, with a gradient by hand and each λ started from the last."""
    import torch

    X, y = (torch.as_tensor(part, device="cuda" if on_gpu() else "cpu") for part in case.rows)
    X, rows = X.float(), torch.arange(len(y), device=X.device)
    torch.optim.LBFGS([torch.zeros(1)])  # the first one imports for seconds, which must not count

    def minimise(theta: Any, lam: float, goal: float) -> Fit:
        def evaluate() -> Any:
            coef, intercept = theta[:, :-1], theta[:, -1]
            log_proba = torch.addmm(intercept, X, coef.T).log_softmax(1)
            value = -log_proba[rows, y].mean(dtype=torch.float64) + lam / 2 * (coef**2).sum()
            if value <= goal:
                raise _Arrived
            error = log_proba.exp_()
            error[rows, y] -= 1
            parts = error.T @ X / len(y) + lam * coef, error.mean(0) * case.intercept
            theta.grad = torch.column_stack(parts)
            return value

        limits = {"max_iter": _MOST_ITERATIONS, "tolerance_grad": 0, "tolerance_change": 0}
        with suppress(_Arrived):
            options = {"history_size": 30, "line_search_fn": "strong_wolfe", **limits}
            torch.optim.LBFGS([theta], **options).step(evaluate)
        found = theta.cpu().numpy().copy()
        return Fit(found[:, :-1], found[:, -1])

    for gap in gaps:
        theta = torch.zeros(int(y.max()) + 1, X.shape[1] + 1, device=X.device)
        with clock.running():
            fits = [
                minimise(theta, *pair) for pair in zip(case.lams, _goals(case, gap), strict=True)
            ]
        if clock.record(case.worst_gap(fits)) > 2 and gap == GAP:
            break


def in_scipy(clock: Clock, case: Case) -> None:
    """L-BFGS-B, which takes bounds, with its products in the type of the features."""
    still_scipy_threads()
    (X, y), (lam,), (goal,) = case.rows, case.lams, _goals(case)
    rows, shape = np.arange(len(y)), (y.max() + 1, X.shape[1] + 1)
    limits = np.tile([*[case.bounds] * X.shape[1], UNBOUNDED], (shape[0], 1))

    def as_fit(flat: np.ndarray) -> Fit:
        return Fit(flat.reshape(shape)[:, :-1], flat.reshape(shape)[:, -1])

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coef, intercept = as_fit(flat.astype(X.dtype))
        log_proba = scipy.special.log_softmax(X @ coef.T + intercept, axis=1)
        value = lam / 2 * (coef**2).sum(dtype=float) - log_proba[rows, y].mean(dtype=float)
        error = np.exp(log_proba)
        error[rows, y] -= 1
        parts = error.T @ X / len(y) + lam * coef, error.mean(axis=0) * case.intercept
        return value, np.column_stack(parts).astype(float).ravel()

    def stop(intermediate_result: Any) -> None:
        if intermediate_result.fun <= goal:
            raise StopIteration

    options = {"maxiter": _MOST_ITERATIONS, "ftol": 0, "gtol": 0}
    settings = {"bounds": scipy.optimize.Bounds(*limits.T), "callback": stop, "options": options}
    clock.repeat(
        lambda: scipy.optimize.minimize(evaluate, np.zeros(len(limits)), jac=True, **settings),
        lambda found: case.gap(as_fit(found.x)),
        once_over=2,
    )


def _goals(case: Case, gap: float = GAP) -> list[float]:
    return [least + 0.7 * gap * max(least, 0.01) for least in case.least]
