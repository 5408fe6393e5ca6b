"""The solver's one loop, for one λ or for several lanes of λ that share a preconditioner.

A fit passes through three phases until it ends with a `Status`:

    STALE ──refresh──▶ DESCENDING ──descend──▶ UNCONFIRMED ──confirm──▶ CONVERGED
      ▲                    │                        │
      └────────────────────┴────────────────────────┘

No `cond` sees `X`: under `vmap` it would be copied for every lane.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jsoftmax._solver import proximal, smooth
from jsoftmax._solver.gap import estimate_gap, relative, rounding_gap, separated
from jsoftmax._solver.line_search import Point
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.preconditioner import Preconditioner
from jsoftmax._solver.problem import Problem
from jsoftmax._status import Status

STALE, DESCENDING, UNCONFIRMED, FINISHED = -1, -2, -3, -4
MOST_STEPS = 64  # that the host may ask of one `descend` and still see every objective

_DRIFT = 0.15  # a preconditioner is not worth rebuilding for less
_MOST_STRIKES = 3


class Limits(NamedTuple):
    """When to stop."""

    tol: Float[Array, ""]
    max_iter: Int[Array, ""]


class State(NamedTuple):
    """One fit under way. With several λ, every field has a leading axis of lanes."""

    lam: Float[Array, ""]
    point: Point
    memory: Any  # of past steps, in the form that the method keeps
    status: Int[Array, ""]  # a `Status`, or a phase
    gap: Float[Array, ""]  # the latest estimate
    values: Float[Array, " MOST_STEPS"]  # the objective after the latest iterations, as a ring
    n_iter: Int[Array, ""]
    age: Int[Array, ""]  # iterations since the memory was emptied
    first_gain: Float[Array, ""]  # of the first of those
    rebuilds: Int[Array, ""]  # of the preconditioner
    strikes: Int[Array, ""]  # confirmations that failed without progress
    best: Float[Array, ""]  # the smallest gap at a confirmation


Carry = tuple[State, Preconditioner]


def start(plan: Plan, problem: Problem, lam: Array, theta: Array) -> State:
    """A fit that begins at `theta`, in the solver's coordinates. `confirm` evaluates it."""

    def one(lam: Array, theta: Array) -> State:
        logits = jnp.zeros((plan.n_classes, len(problem.leverage)), theta.dtype)
        zero, inf = jnp.int32(0), jnp.full_like(lam, jnp.inf)
        memory = jax.eval_shape(
            _method(plan).empty_memory, Preconditioner.blank(plan, problem).matrix, theta
        )
        return State(
            lam=lam,
            point=Point(theta, logits, logits, inf, jnp.zeros_like(theta)),
            memory=jax.tree.map(jnp.zeros_like, memory)._replace(gamma=jnp.ones_like(lam)),
            status=jnp.int32(UNCONFIRMED),
            gap=inf,
            values=jnp.zeros(MOST_STEPS, theta.dtype),
            n_iter=zero,
            age=zero,
            first_gain=inf,
            rebuilds=zero,
            strikes=zero,
            best=inf,
        )

    return each_lane(one, lam)(lam, theta)


def cold_theta(plan: Plan, problem: Problem) -> Float[Array, "K d+1"]:
    """Zero coefficients, with the intercepts that are best for them."""
    objective = problem.objective
    prior = jnp.log((objective.targets(plan.n_classes) * objective.weights).sum(axis=1) + 1e-12)
    intercept = (prior - prior.mean()) * objective.design.scale[-1]
    return jnp.pad(intercept[:, None], ((0, 0), (len(problem.mean_square) - 1, 0)))


def refresh(
    plan: Plan, problem: Problem, limits: Limits, state: State, old: Preconditioner
) -> tuple[State, Preconditioner]:
    """Rebuild the preconditioner, at the middle one of the lanes that need it."""
    # Steps far shorter than the last preconditioner foresaw mean that its sample missed something.
    missed = (state.memory.gamma < 0.02) | (state.strikes > 0)
    state = state._replace(rebuilds=jnp.where(missed, state.rebuilds + 3, state.rebuilds))
    lam, error, rebuilds = state.lam, state.point.error, state.rebuilds.max()
    if lam.ndim:
        rank = jnp.cumsum((state.status == STALE) | (state.status == DESCENDING))
        lane = jnp.argmax(2 * rank > rank[-1])
        lam, error = lam[lane], error[lane]
    new = old.rebuilt(plan, problem, error, lam, rebuilds)

    def one(state: State) -> State:
        gap, _ = _gap_before_step(plan, problem, state, new)
        status = jnp.where(gap <= _target(limits), UNCONFIRMED, DESCENDING)
        status = jnp.where(state.n_iter >= limits.max_iter, UNCONFIRMED, status)
        status = jnp.where(
            (state.status == STALE) | (state.status == DESCENDING), status, state.status
        )
        return state._replace(status=status, age=jnp.int32(0), rebuilds=state.rebuilds + 1)

    return each_lane(one, state.lam)(state), new


def descend(
    plan: Plan, problem: Problem, limits: Limits, state: State, pre: Preconditioner, most: Array
) -> State:
    """Run up to `most` iterations, while a lane is descending and none needs a refresh."""

    def resume(state: State) -> State:
        empty = _method(plan).empty_memory(pre.matrix, state.point.gradient)
        return state._replace(memory=_select(state.age == 0, empty, state.memory))

    def advance(carry: tuple[Array, State]) -> tuple[Array, State]:
        count, state = carry
        lanes = state.lam.size

        def one(state: State) -> State:
            new = _step(plan, problem, limits, pre, lanes, state)
            return new if lanes == 1 else _select(state.status == DESCENDING, new, state)

        return count + 1, each_lane(one, state.lam)(state)

    state = each_lane(resume, state.lam)(state)
    return lax.while_loop(
        lambda carry: (carry[0] < most) & (next_phase(carry[1].status) == DESCENDING),
        advance,
        (jnp.int32(0), state),
    )[1]


def confirm(
    plan: Plan, problem: Problem, limits: Limits, state: State, pre: Preconditioner
) -> State:
    """Judge the lanes that are new or seem done, on logits and a gradient made from scratch."""
    lanes = state.lam.ndim

    def one(old: State) -> State:
        state = old._replace(point=Point.at(problem.objective, old.point.theta, old.lam))
        gap, gain = _gap_before_step(plan, problem, state, pre)
        new = jnp.isinf(old.point.value)
        gap = jnp.where(new, jnp.inf, gap + rounding_gap(problem, state.point))
        reached = gap <= _target(limits)
        strikes = state.strikes + ~(new | (gap < state.best / 2))
        verdicts = {
            Status.INVALID: ~jnp.isfinite(state.point.value + gain + problem.leverage.sum()),
            DESCENDING: new & jnp.isfinite(pre.slack),  # on the last wave's preconditioner
            Status.SEPARABLE: (state.lam == 0) & separated(problem, state.point, _target(limits)),
            Status.CONVERGED: reached & (limits.tol >= _target(limits)),
            Status.PRECISION: reached | (strikes >= _MOST_STRIKES),
            Status.MAX_ITER: state.n_iter >= limits.max_iter,
        }
        state = state._replace(
            status=_first(verdicts, STALE),
            gap=gap,
            strikes=strikes,
            best=jnp.minimum(gap, state.best),
        )
        return _select(old.status == UNCONFIRMED, state, old) if lanes else state

    return each_lane(one, state.lam)(state)


def next_phase(status: Any) -> Any:
    """The phase to run next for these lanes, or `FINISHED`."""
    return (status - (status >= 0) * (status - FINISHED)).max()


def minimise(plan: Plan, problem: Problem, limits: Limits, state: State) -> State:
    """Run to the end inside one `while_loop`. The host runs the same phases one at a time."""

    def cycle(carry: Carry) -> Carry:
        state, pre = carry
        state = lax.while_loop(
            lambda state: next_phase(state.status) == UNCONFIRMED,
            lambda state: confirm(plan, problem, limits, state, pre),
            state,
        )
        state, pre = lax.while_loop(
            lambda carry: next_phase(carry[0].status) == STALE,
            lambda carry: refresh(plan, problem, limits, *carry),
            (state, pre),
        )
        return descend(plan, problem, limits, state, pre, limits.max_iter), pre

    carry = state, Preconditioner.blank(plan, problem)
    return lax.while_loop(lambda carry: next_phase(carry[0].status) != FINISHED, cycle, carry)[0]


def _step(
    plan: Plan, problem: Problem, limits: Limits, pre: Preconditioner, lanes: int, state: State
) -> State:
    """One iteration, with two passes over `X`, and the choice of what to do next."""
    memory, point, gain, next_gain = _method(plan).step(
        problem.objective, state.lam, pre.matrix, state.memory, state.point
    )
    n_iter, age = state.n_iter + 1, state.age + 1
    first_gain = jnp.where(age == 1, gain, state.first_gain)
    curvature = problem.objective.curvature(point.error)
    slack = pre.slack_at(problem, curvature, state.lam)
    gap = estimate_gap(problem, state.lam, point, next_gain, slack, n_iter)
    noise = jnp.finfo(gain.dtype).eps ** 1.75
    done = (gap <= _target(limits)) | ~(relative(gain, point) > noise) | (n_iter >= limits.max_iter)

    # Rebuild once this preconditioner has had its turn, if the iterations that lie ahead at the
    # present rate would cost more than a new one.
    patience = plan.refresh_cost / (plan.step_cost * (1 + (lanes - 1) / 2))
    rate = jnp.log(first_gain / gain) / age.astype(gain.dtype)
    slow = jnp.log(gap / _target(limits)) > (patience + 4) * rate
    moved = (pre.drift(curvature) > _DRIFT) | (slack > 100 * pre.slack)
    stale = (age >= max(2, round(0.7 * patience))) & slow & moved
    stale |= age >= round(4 * patience) + 20 + n_iter // 2

    return state._replace(
        point=point,
        memory=memory,
        status=_first({UNCONFIRMED: done, STALE: stale}, DESCENDING),
        gap=gap,
        values=state.values.at[state.n_iter % MOST_STEPS].set(point.value),
        n_iter=n_iter,
        age=age,
        first_gain=first_gain,
    )


def _gap_before_step(
    plan: Plan, problem: Problem, state: State, pre: Preconditioner
) -> tuple[Array, Array]:
    gain = _method(plan).foreseen_gain(problem.objective, state.lam, pre.matrix, state.point)
    slack = pre.slack_at(problem, problem.objective.curvature(state.point.error), state.lam)
    return estimate_gap(problem, state.lam, state.point, gain, slack, state.n_iter), gain


def _method(plan: Plan) -> ModuleType:
    return smooth if plan.penalty == "l2" else proximal


def _target(limits: Limits) -> Array:
    """The gap to work towards: `tol`, or the smallest that this precision can vouch for."""
    return jnp.maximum(limits.tol, jnp.finfo(limits.tol.dtype).eps)


def each_lane(function: Callable[..., Any], lam: Array) -> Callable[..., Any]:
    """`function`, mapped over the lanes if `lam` has any."""
    return jax.vmap(function) if lam.ndim else function


def _select(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), yes, no)


def _first(verdicts: dict[int, Array], otherwise: int) -> Array:
    status = jnp.int32(otherwise)
    for code, holds in reversed(verdicts.items()):
        status = jnp.where(holds, int(code), status)
    return status
