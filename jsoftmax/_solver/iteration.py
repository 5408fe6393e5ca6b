"""One step, or one try of the proof, and the choice of what to do next.

Estimates decide when the proof is tried and when the preconditioner is rebuilt. They end no fit.
"""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jsoftmax._model.status import Status
from jsoftmax._solver import intercepts
from jsoftmax._solver.certificate.duality import Doubt, conjugate_gap
from jsoftmax._solver.certificate.plain import plain_bound
from jsoftmax._solver.control import first_status, select, when
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.curvature import Preconditioner
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.state import (
    DESCENDING,
    MOST_STEPS,
    STALE,
    UNPROVEN,
    Limits,
    State,
    method,
)
from jsoftmax._solver.steps.line_search import Evaluate, Point
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR

_LIGHT_PATIENCE = 8
_MANY_UNPENALISED = 3200
_FAR = 300  # a plain bound of this many targets is far from holding
_SETTLED = 0.005  # a fit seems done once its next step would gain this share of the target
_STEPS_PER_DECADE = 2  # by which the plain bound usually falls at the end


def iterate(
    plan: Plan,
    problem: Problem,
    limits: Limits,
    pre: Preconditioner,
    lanes: int,
    at: Evaluate,
    state: State,
) -> State:
    """Take a step, usually with one pass over `X`. A new lane is evaluated where it stands."""
    moving = jnp.isfinite(state.point.value)
    memory, point, gain, next_gain = method(plan).step(
        at, problem.objective.penalty, state.lam, pre.matrix, state.memory, state.point, moving
    )
    n_iter, age = state.n_iter + moving, state.age + moving
    scale = jnp.maximum(point.value, OBJECTIVE_FLOOR)
    ahead = jnp.where(moving, jnp.minimum(next_gain, _SETTLED * point.value) / scale, jnp.inf)
    forecast = _forecast(problem, state.lam, point) / scale
    provable = ~problem.unpenalised(state.lam)[:-1].any()
    settled = ahead <= _settled(problem, state.lam) * limits.target
    stuck = moving & ~(gain / scale > jnp.finfo(gain.dtype).eps ** 1.75)
    near = (forecast * state.optimism <= limits.target) & (provable | settled)
    # With a long way still to go, see whether that way is open and worth taking.
    near |= settled & (state.failures == 0) & (forecast > _FAR * limits.target)

    # Rebuild once this preconditioner has had its turn, if the iterations that lie ahead at the
    # present rate would cost more than a new one.
    usual = plan.form.refresh_cost / (plan.form.step_cost * (1 + (lanes - 1) / 2))
    patience = jnp.where(pre.is_light, _LIGHT_PATIENCE, usual).astype(gain.dtype)
    first_gain = jnp.where(age == 1, gain, state.first_gain)
    rate = jnp.log(first_gain / gain) / age.astype(gain.dtype)
    to_go = jnp.minimum(jnp.where(provable, state.optimism * forecast, 1), _FAR * ahead).clip(max=1)
    slow = jnp.log(to_go / limits.target) > (patience + 4) * rate
    stale = (age >= jnp.maximum(2, 0.7 * patience - 0.5)) & slow
    stale = when(stale, lambda: pre.is_outdated(problem, point, state.lam), stale)
    stale |= age >= 4 * patience + 20 + n_iter // 2
    stale |= pre.is_light & (n_iter >= 2 * plan.light_steps)

    verdicts = {
        Status.INVALID: ~moving & ~jnp.isfinite(point.value + problem.mean_square.sum()),
        UNPROVEN: near | stuck | (n_iter >= limits.max_iter),
        STALE: jnp.where(moving, stale, ~pre.reusable),
    }
    return state._replace(
        point=point,
        memory=memory._replace(gamma=jnp.where(moving, memory.gamma, state.memory.gamma)),
        status=first_status(verdicts, DESCENDING),
        ahead=ahead,
        forecast=forecast,
        stuck=stuck,
        values=state.values.at[(n_iter - 1) % MOST_STEPS].set(point.value),
        n_iter=n_iter,
        age=age,
        first_gain=first_gain,
    )


def judge(plan: Plan, problem: Problem, limits: Limits, pre: Preconditioner, state: State) -> State:
    """Try the plain proof. `PRECISION` hands the fit on, to Newton's method or to float64."""
    theta = intercepts.polished(problem, state.point, pre.see(problem, state.point))
    value, gap, floor = plain_bound(problem, state.lam, theta)
    provable = ~problem.unpenalised(state.lam)[:-1].any()
    reached, settled = (
        (gap <= limits.target) & provable,
        state.ahead <= _settled(problem, state.lam) * limits.target,
    )
    steps_to_go = _STEPS_PER_DECADE * jnp.log10(gap / limits.target)
    blocked = ~provable | ~(floor <= limits.target / 2) | (steps_to_go > plan.newton_steps)
    stalled = (state.failures > 1) & ~(gap < state.gap / 2)
    verdicts = {
        Status.INVALID: ~jnp.isfinite(value),
        Status.CONVERGED: reached & (limits.tol >= limits.target),
        Status.PRECISION: reached | (settled & blocked) | stalled,
        Status.MAX_ITER: state.n_iter >= limits.max_iter,
        STALE: state.stuck | ((state.n_iter == 0) & ~pre.reusable),
    }
    status = first_status(verdicts, DESCENDING)
    return state._replace(
        point=select(status >= 0, state.point._replace(theta=theta, value=value), state.point),
        status=status,
        gap=gap,
        optimism=jnp.clip(2 * gap / state.forecast, state.optimism, 100 * state.optimism),
        failures=state.failures + 1,
    )


def _settled(problem: Problem, lam: Array) -> Array:
    """The proof on a spanning tree takes no steps of its own, and is loose."""
    many = len(problem.shares) * problem.unpenalised(lam).sum() > _MANY_UNPENALISED
    return jnp.where(many, _SETTLED**2, _SETTLED).astype(lam.dtype)


def _forecast(problem: Problem, lam: Array, point: Point) -> Array:
    """About what the plain proof would find for `f − f*`, were no feature unpenalised."""
    penalty = problem.objective.penalty
    among = (lam * (penalty.l2 + penalty.l1) > 0) & (problem.objective.design.scale > 0)
    slope = point.gradient - lam * penalty.l2 * point.theta
    sure = Doubt(jnp.zeros_like(slope), jnp.zeros_like(lam))
    excess = conjugate_gap(penalty, lam, point.theta, point.value, slope, sure, among)
    return jnp.fmin(excess, point.value)
