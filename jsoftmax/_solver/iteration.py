"""One iteration, and the choice of what to do next."""

from __future__ import annotations

import jax.numpy as jnp

from jsoftmax._solver.gap import estimate_gap, relative
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.preconditioner import Preconditioner
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.state import (
    DESCENDING,
    MOST_STEPS,
    STALE,
    UNCONFIRMED,
    Limits,
    State,
    first_verdict,
    method,
)

_DRIFT = 0.15  # a preconditioner is not worth rebuilding for less


def iterate(
    plan: Plan, problem: Problem, limits: Limits, pre: Preconditioner, lanes: int, state: State
) -> State:
    """Take a step, usually with one pass over `X`, and set the phase that should follow."""
    memory, point, gain, next_gain = method(plan).step(
        problem.objective,
        state.lam,
        pre.matrix,
        state.memory,
        state.point,
        state.status == DESCENDING,
    )
    n_iter, age = state.n_iter + 1, state.age + 1
    first_gain = jnp.where(age == 1, gain, state.first_gain)
    seen = pre.see(problem, point)
    slack = pre.slack_at(seen, state.lam)
    gap = estimate_gap(problem, state.lam, point, next_gain, slack, n_iter)
    noise = jnp.finfo(gain.dtype).eps ** 1.75
    # After a confirmation that failed, go on well past the point that was not good enough.
    near = gap * 10**state.strikes <= limits.target
    done = near | ~(relative(gain, point) > noise) | (n_iter >= limits.max_iter)

    # Rebuild once this preconditioner has had its turn, if the iterations that lie ahead at the
    # present rate would cost more than a new one.
    patience = plan.refresh_cost / (plan.step_cost * (1 + (lanes - 1) / 2))
    rate = jnp.log(first_gain / gain) / age.astype(gain.dtype)
    slow = jnp.log(gap / limits.target) > (patience + 4) * rate
    moved = (pre.drift(seen) > _DRIFT) | (slack > 100 * pre.slack)
    stale = (age >= max(2, round(0.7 * patience))) & slow & moved
    stale |= age >= round(4 * patience) + 20 + n_iter // 2

    return state._replace(
        point=point,
        memory=memory,
        status=first_verdict({UNCONFIRMED: done, STALE: stale}, DESCENDING),
        gap=gap,
        values=state.values.at[state.n_iter % MOST_STEPS].set(point.value),
        n_iter=n_iter,
        age=age,
        first_gain=first_gain,
    )
