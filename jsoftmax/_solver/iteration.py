"""One step, and the choice of what to do next."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jsoftmax._solver.gap import estimate_gap, relative, rounding_gap, separated
from jsoftmax._solver.line_search import Evaluate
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
    method,
)
from jsoftmax._status import Status

_DRIFT = 0.15  # a preconditioner is not worth rebuilding for less
_LIGHT_PATIENCE = 8
_MOST_STRIKES = 3


def iterate(
    plan: Plan,
    problem: Problem,
    limits: Limits,
    pre: Preconditioner,
    lanes: int,
    at: Evaluate,
    state: State,
) -> State:
    """Take a step, usually with one pass over `X`, and set the phase that should follow.

    A lane that is new or seems done stays where it is, and is judged on the new evaluation.
    """
    moving, new = state.status == DESCENDING, jnp.isinf(state.point.value)
    memory, point, gain, next_gain = method(plan).step(
        at, problem.objective.penalty, state.lam, pre.matrix, state.memory, state.point, moving
    )
    n_iter, age = state.n_iter + moving, state.age + moving
    seen = pre.see(problem, point)
    slack = pre.slack_at(seen, state.lam)
    effort = n_iter + 8 * jnp.maximum(state.rebuilds - 4, 0)
    gap = estimate_gap(problem, state.lam, point, next_gain, slack, effort)
    gap = jnp.where(new, jnp.inf, gap + jnp.where(moving, 0, rounding_gap(seen, point)))
    reached, spent = gap <= limits.target, n_iter >= limits.max_iter
    strikes = state.strikes + ~(moving | new | (gap < state.best / 2))

    # After a confirmation that failed, go on well past the point that was not good enough.
    near = gap * 10**strikes <= limits.target
    stuck = ~(relative(gain, point) > jnp.finfo(gain.dtype).eps ** 1.75)
    # Rebuild once this preconditioner has had its turn, if the iterations that lie ahead at the
    # present rate would cost more than a new one.
    usual = plan.form.refresh_cost / (plan.form.step_cost * (1 + (lanes - 1) / 2))
    patience = jnp.where(pre.is_light, _LIGHT_PATIENCE, usual).astype(gain.dtype)
    first_gain = jnp.where(age == 1, gain, state.first_gain)
    rate = jnp.log(first_gain / gain) / age.astype(gain.dtype)
    slow = jnp.log(gap / limits.target) > (patience + 4) * rate
    moved = (pre.drift(seen) > _DRIFT) | (slack > 100 * pre.slack)
    stale = (age >= jnp.maximum(2, 0.7 * patience - 0.5)) & slow & moved
    stale |= age >= 4 * patience + 20 + n_iter // 2
    stale |= pre.is_light & (n_iter >= 2 * plan.light_steps)

    checksum = point.value + next_gain + problem.objective.total(problem.leverage)
    verdicts = {
        UNCONFIRMED: moving & (near | stuck | spent),
        DESCENDING: (moving & ~stale) | (new & jnp.isfinite(pre.slack + checksum)),
        Status.INVALID: ~moving & ~jnp.isfinite(checksum),
        STALE: moving | new,
        Status.SEPARABLE: (state.lam == 0) & separated(seen, point, limits.target),
        Status.CONVERGED: reached & (limits.tol >= limits.target),
        Status.PRECISION: reached | (strikes >= _MOST_STRIKES),
        Status.MAX_ITER: spent,
    }
    return state._replace(
        point=point,
        memory=memory._replace(gamma=jnp.where(moving, memory.gamma, state.memory.gamma)),
        status=_first_verdict(verdicts, STALE),
        gap=gap,
        values=state.values.at[(n_iter - 1) % MOST_STEPS].set(point.value),
        n_iter=n_iter,
        age=age,
        first_gain=first_gain,
        strikes=strikes,
        best=jnp.where(moving, state.best, jnp.minimum(gap, state.best)),
    )


def _first_verdict(verdicts: dict[int, Array], otherwise: int) -> Array:
    """The first status whose condition holds."""
    status = jnp.int32(otherwise)
    for code, holds in reversed(verdicts.items()):
        status = jnp.where(holds, int(code), status)
    return status
