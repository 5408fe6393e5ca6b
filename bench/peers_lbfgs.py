"""Plain L-BFGS from jaxopt, optax and SciPy. Each is told the optimum, and stops at the gap."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import tutorial
from bench.case import Case
from bench.harness import Clock
from bench.judge import GAP, Fit

_MOST_ITERATIONS = 20_000


def jaxopt_steps(loss: Callable[..., Any], start: Any) -> tuple[Any, Callable[..., Any]]:
    """With a gradient by hand, which is the faster."""
    with warnings.catch_warnings(action="ignore"):
        import jaxopt

    solver = jaxopt.LBFGS(partial(loss, with_gradient=True), value_and_grad=True)

    def step(theta: Any, state: Any) -> tuple[Any, Any, Any]:
        theta, state = solver.update(theta, state)
        return theta, state, state.value

    return solver.init_state(start), step


def optax_steps(loss: Callable[..., Any], start: Any) -> tuple[Any, Callable[..., Any]]:
    import optax

    solver = optax.lbfgs()

    def step(theta: Any, state: Any) -> tuple[Any, Any, Any]:
        value, grad = optax.value_and_grad_from_state(loss)(theta, state=state)
        updates, state = solver.update(grad, state, theta, value=value, grad=grad, value_fn=loss)
        return optax.apply_updates(theta, updates), state, optax.tree.get(state, "value")

    return solver.init(start), step


def in_jax(clock: Clock, case: Case, steps: Callable[..., Any]) -> None:
    """In float32, and under `vmap` if there are several λ. The first call includes compiling."""
    import jax
    import jax.numpy as jnp

    X, Y = jnp.asarray(case.rows[0]), jax.nn.one_hot(case.rows[1], case.rows[1].max() + 1).T

    def minimise(X: Any, Y: Any, lam: Any, goal: Any) -> Fit:
        def loss(theta: Fit, with_gradient: bool = False) -> Any:
            log_proba = jax.nn.log_softmax(
                theta.coef @ X.T + theta.intercept[:, None] * case.intercept, 0
            )
            value = -(Y * log_proba).sum() / len(X) + lam / 2 * (theta.coef**2).sum()
            error = (jnp.exp(log_proba) - Y) / len(X)
            gradient = Fit(error @ X + lam * theta.coef, error.sum(axis=1) * case.intercept)
            return (value, gradient) if with_gradient else value

        start = Fit(jnp.zeros((len(Y), X.shape[1])), jnp.zeros(len(Y)))
        state, step = steps(loss, start)
        return jax.lax.while_loop(
            lambda carry: (carry[2] > goal) & (carry[3] < _MOST_ITERATIONS),
            lambda carry: (*step(*carry[:2]), carry[3] + 1),
            (start, state, jnp.inf, 0),
        )[0]

    lane = 0 if len(case.lams) == 1 else slice(None)
    args = X, Y, jnp.array(case.lams)[lane], jnp.array(_goals(case))[lane]
    with clock.running():
        program = jax.jit(minimise if lane == 0 else jax.vmap(minimise, (None, None, 0, 0)))
        program = program.lower(*args).compile()
    compiling = clock.seconds
    for _ in range(2):
        with clock.running():
            found = jax.device_get(program(*args))
        gap = case.worst_gap([found] if lane == 0 else list(map(Fit, *found)))
        seconds = clock.record(gap)
        if seconds > 8:  # too long to repeat: the same run, less its compilation
            clock.seconds = seconds - compiling
            clock.record(gap)
            break
        compiling = 0


def in_scipy(clock: Clock, case: Case) -> None:
    """The tutorial's recipe, run on to the gap."""
    X, y = case.rows[0].astype(np.float64), case.rows[1]
    with clock.running():
        coef = tutorial.train(X, y, case.lams[0], _MOST_ITERATIONS, goal=_goals(case)[0])
    clock.record(case.gap(Fit(coef, 0)))


def _goals(case: Case) -> list[float]:
    return [least + 0.7 * GAP * max(least, 0.01) for least in case.least]
