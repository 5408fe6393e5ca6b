"""The solver's one loop, for one λ or for several lanes of λ that share a preconditioner.

A fit passes through three phases until it ends with a `Status`:

    STALE ──refresh──▶ DESCENDING ──step──▶ UNPROVEN ──proof──▶ CONVERGED
      ▲                  ▲    │                │
      └──────────────────┴────┴────────────────┘

No `cond` that depends on the lane sees `X`: under `vmap` it would be copied for every lane.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsoftmax._solver.control import select
from jsoftmax._solver.iteration import iterate, judge
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.curvature import Preconditioner
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.state import (
    DESCENDING,
    FINISHED,
    STALE,
    UNPROVEN,
    Limits,
    State,
    each_lane,
    method,
    next_phase,
)
from jsoftmax._solver.steps.line_search import Point

Carry = tuple[State, Preconditioner, Array]


def advance(
    plan: Plan, problem: Problem, limits: Limits, state: State, pre: Preconditioner, most: Array
) -> tuple[State, Preconditioner]:
    """Run until all lanes have ended, or for `most` steps."""

    def cycle(carry: Carry) -> Carry:
        state, pre, left = carry
        state, pre = lax.while_loop(
            lambda carry: next_phase(carry[0].status) == STALE,
            lambda carry: _refresh(plan, problem, *carry),
            (state, pre),
        )
        left, state = _descend(plan, problem, limits, state, pre, left)
        state = lax.while_loop(lambda state: next_phase(state.status) == UNPROVEN, prove, state)
        return state, pre, left

    def prove(state: State) -> State:
        def one(state: State) -> State:
            return select(state.status < 0, judge(plan, problem, limits, pre, state), state)

        return each_lane(one, state.lam)(state)

    def running(carry: Carry) -> Array:
        return (next_phase(carry[0].status) != FINISHED) & (carry[2] > 0)

    return lax.while_loop(running, cycle, (state, pre, most))[:2]


def _refresh(
    plan: Plan, problem: Problem, state: State, old: Preconditioner
) -> tuple[State, Preconditioner]:
    """Rebuild the preconditioner, at the middle one of the lanes that need it."""
    # Steps far shorter than the last preconditioner foresaw mean that its sample missed something.
    missed = (state.memory.gamma < 0.02) | state.stuck
    rebuilds = jnp.where(missed, state.rebuilds + 3, state.rebuilds)
    going = (state.status == STALE) | (state.status == DESCENDING)
    lam, point = state.lam, state.point
    if lam.ndim:
        rank = jnp.cumsum(going)
        lane = jnp.argmax(2 * rank > rank[-1])
        lam, point = jax.tree.map(lambda lanes: lanes[lane], (lam, point))
    easy = ((state.n_iter < 2 * plan.light_steps) & ~state.stuck).all()
    new = old.rebuilt(plan, problem, point, lam, rebuilds.max(), easy)
    empty = each_lane(lambda gradient: method(plan).empty_memory(new.matrix, gradient), state.lam)
    state = state._replace(
        memory=empty(state.point.gradient),
        status=jnp.where(going, DESCENDING, state.status),
        age=jnp.zeros_like(state.age),
        rebuilds=jnp.where(new.is_light, 0, rebuilds + 1),
    )
    return state, new


def _descend(
    plan: Plan, problem: Problem, limits: Limits, state: State, pre: Preconditioner, left: Array
) -> tuple[Array, State]:
    """Use up steps while a lane is descending and none needs a refresh."""
    objective, lanes = problem.with_design(layout=plan.layout).objective, state.lam.size

    def one(state: State) -> State:
        def at(theta: Array) -> Point:
            value, gradient, error = objective.evaluate(theta, state.lam)
            return Point(theta, value, gradient, None if plan.watch else error)

        new = iterate(plan, problem, limits, pre, lanes, at, state)
        return new if lanes == 1 else select(state.status == DESCENDING, new, state)

    return lax.while_loop(
        lambda carry: (carry[0] > 0) & (next_phase(carry[1].status) == DESCENDING),
        lambda carry: (carry[0] - 1, each_lane(one, state.lam)(carry[1])),
        (left, state),
    )
