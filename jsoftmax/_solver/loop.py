"""The solver's one loop, for one λ or for several lanes of λ that share a preconditioner.

A fit passes through three phases until it ends with a `Status`:

    STALE ──refresh──▶ DESCENDING ──descend──▶ UNCONFIRMED ──confirm──▶ CONVERGED
      ▲                    │                        │
      └────────────────────┴────────────────────────┘

No `cond` sees `X`: under `vmap` it would be copied for every lane.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsoftmax._solver.gap import estimate_gap, rounding_gap, separated
from jsoftmax._solver.iteration import iterate
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.preconditioner import Preconditioner
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.state import (
    DESCENDING,
    FINISHED,
    STALE,
    UNCONFIRMED,
    Limits,
    State,
    each_lane,
    first_verdict,
    method,
    next_phase,
    select,
)
from jsoftmax._status import Status

Carry = tuple[State, Preconditioner, Array]

_MOST_STRIKES = 3


def advance(
    plan: Plan, problem: Problem, limits: Limits, state: State, pre: Preconditioner, most: Array
) -> tuple[State, Preconditioner]:
    """Run until all lanes have ended, or for `most` iterations."""

    def cycle(carry: Carry) -> Carry:
        state, pre, left = carry
        state = lax.while_loop(
            lambda state: next_phase(state.status) == UNCONFIRMED,
            lambda state: _confirm(plan, problem, limits, state, pre),
            state,
        )
        state, pre = lax.while_loop(
            lambda carry: next_phase(carry[0].status) == STALE,
            lambda carry: _refresh(plan, problem, limits, *carry),
            (state, pre),
        )
        left, state = _descend(plan, problem, limits, state, pre, left)
        return state, pre, left

    def running(carry: Carry) -> Array:
        return (next_phase(carry[0].status) != FINISHED) & (carry[2] > 0)

    return lax.while_loop(running, cycle, (state, pre, most))[:2]


def _refresh(
    plan: Plan, problem: Problem, limits: Limits, state: State, old: Preconditioner
) -> tuple[State, Preconditioner]:
    """Rebuild the preconditioner, at the middle one of the lanes that need it."""
    # Steps far shorter than the last preconditioner foresaw mean that its sample missed something.
    missed = (state.memory.gamma < 0.02) | (state.strikes > 0)
    state = state._replace(rebuilds=jnp.where(missed, state.rebuilds + 3, state.rebuilds))
    lam, point, rebuilds = state.lam, state.point, state.rebuilds.max()
    if lam.ndim:
        rank = jnp.cumsum((state.status == STALE) | (state.status == DESCENDING))
        lane = jnp.argmax(2 * rank > rank[-1])
        lam, point = jax.tree.map(lambda lanes: lanes[lane], (lam, point))
    new = old.rebuilt(plan, problem, point, lam, rebuilds)

    def one(state: State) -> State:
        gap, _ = _gap_before_step(plan, problem, state, new)
        status = jnp.where(gap <= limits.target, UNCONFIRMED, DESCENDING)
        status = jnp.where(state.n_iter >= limits.max_iter, UNCONFIRMED, status)
        status = jnp.where(
            (state.status == STALE) | (state.status == DESCENDING), status, state.status
        )
        return state._replace(status=status, age=jnp.int32(0), rebuilds=state.rebuilds + 1)

    return each_lane(one, state.lam)(state), new


def _descend(
    plan: Plan, problem: Problem, limits: Limits, state: State, pre: Preconditioner, left: Array
) -> tuple[Array, State]:
    """Use up iterations while a lane is descending and none needs a refresh."""
    problem = problem.with_design(layout=plan.layout)  # only steps may use quick products

    def resume(state: State) -> State:
        empty = method(plan).empty_memory(pre.matrix, state.point.gradient)
        return state._replace(memory=select(state.age == 0, empty, state.memory))

    def turn(carry: tuple[Array, State]) -> tuple[Array, State]:
        left, state = carry
        lanes = state.lam.size

        def one(state: State) -> State:
            new = iterate(plan, problem, limits, pre, lanes, state)
            return new if lanes == 1 else select(state.status == DESCENDING, new, state)

        return left - 1, each_lane(one, state.lam)(state)

    state = each_lane(resume, state.lam)(state)
    return lax.while_loop(
        lambda carry: (carry[0] > 0) & (next_phase(carry[1].status) == DESCENDING),
        turn,
        (left, state),
    )


def _confirm(
    plan: Plan, problem: Problem, limits: Limits, state: State, pre: Preconditioner
) -> State:
    """Judge the lanes that are new or seem done, on a new evaluation at full precision."""
    lanes = state.lam.ndim

    def one(old: State) -> State:
        state = old._replace(point=old.point.moved(problem.objective, old.point.theta, old.lam))
        seen = pre.see(problem, state.point)
        gap, gain = _gap_before_step(plan, problem, state, pre)
        new = jnp.isinf(old.point.value)
        gap = jnp.where(new, jnp.inf, gap + rounding_gap(seen, state.point))
        reached = gap <= limits.target
        strikes = state.strikes + ~(new | (gap < state.best / 2))
        checksum = state.point.value + gain + problem.objective.total(problem.leverage)
        verdicts = {
            Status.INVALID: ~jnp.isfinite(checksum),
            DESCENDING: new & jnp.isfinite(pre.slack),  # on the last wave's preconditioner
            Status.SEPARABLE: (state.lam == 0) & ~new & separated(seen, state.point, limits.target),
            Status.CONVERGED: reached & (limits.tol >= limits.target),
            Status.PRECISION: reached | (strikes >= _MOST_STRIKES),
            Status.MAX_ITER: state.n_iter >= limits.max_iter,
        }
        state = state._replace(
            status=first_verdict(verdicts, STALE),
            gap=gap,
            strikes=strikes,
            best=jnp.minimum(gap, state.best),
        )
        return select(old.status == UNCONFIRMED, state, old) if lanes else state

    return each_lane(one, state.lam)(state)


def _gap_before_step(
    plan: Plan, problem: Problem, state: State, pre: Preconditioner
) -> tuple[Array, Array]:
    gain = method(plan).foreseen_gain(problem.objective, state.lam, pre.matrix, state.point)
    slack = pre.slack_at(pre.see(problem, state.point), state.lam)
    return estimate_gap(problem, state.lam, state.point, gain, slack, state.n_iter), gain
