"""Newton's method, for the fits that the main loop could not prove.

Each turn takes a step and then tries the corrected proof, whose exact Hessian gives the next step.
The first tries it on a sample of the rows, which is enough for a fit that is only hard to prove.
The features are left uncentred: one huge cell puts their mean far from all other rows.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._defaults import OBJECTIVE_FLOOR
from jsoftmax._design import matmul
from jsoftmax._solver import active_set
from jsoftmax._solver.line_search import Point, backtrack, search
from jsoftmax._solver.plan import NewtonPlan
from jsoftmax._solver.problem import Coordinates, Problem
from jsoftmax._solver.proof import separation
from jsoftmax._solver.proof.corrected import Corrected, Slopes, corrected_bound
from jsoftmax._solver.proof.duality import as_gap
from jsoftmax._solver.proof.redundancy import redundant
from jsoftmax._solver.proof.rows import Rows
from jsoftmax._solver.state import DESCENDING, MOST_STEPS, Limits, first_status
from jsoftmax._status import Status

_MOST_IDLE = 4  # turns without a step that stands out from rounding


class Newton(NamedTuple):
    """One λ under way."""

    lam: Float[Array, ""]
    point: Point
    direction: Float[Array, "K d+1"]  # of the next step
    status: Int[Array, ""]
    gap: Float[Array, ""]
    cause: separation.Cause
    values: Float[Array, " MOST_STEPS"]  # the objective after the latest steps, as a ring
    n_iter: Int[Array, ""]
    turns: Int[Array, ""]
    idle: Int[Array, ""]
    noise: Float[Array, ""]
    needed: Bool[Array, " d+1"]  # the columns that are on, and repeat no others


def start(problem: Problem, lam: Array, init: Array, wanted: Array | bool = True) -> Newton:
    """Begin at these parameters of the caller's columns. Unless `wanted`, it has ended already."""
    design = problem.uncentred().objective.design
    theta, zero = design.from_original(init).astype(lam.dtype), jnp.int32(0)
    return Newton(
        lam=lam,
        point=Point(theta, jnp.full_like(lam, jnp.inf), jnp.zeros_like(theta), None),
        direction=jnp.zeros_like(theta),
        status=jnp.where(wanted, DESCENDING, int(Status.PRECISION)).astype(jnp.int32),
        gap=jnp.full_like(lam, jnp.inf),
        cause=jnp.full(3, separation.NO_CAUSE, jnp.int32),
        values=jnp.zeros(MOST_STEPS, lam.dtype),
        n_iter=zero,
        turns=zero,
        idle=zero,
        noise=jnp.zeros_like(lam),
        needed=design.scale > 0,
    )


def original(problem: Problem, theta: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
    """The parameters of the caller's columns."""
    design, penalty = problem.uncentred().objective.design, problem.objective.penalty
    return Coordinates(design, penalty.centred(len(theta)), None).to_original(theta)


def advance(plan: NewtonPlan, problem: Problem, limits: Limits, state: Newton, most: Array) -> Newton:
    """Run until the fit has ended, or for `most` turns."""
    problem, last = problem.uncentred(), state.turns + most
    if plan.unpenalised:
        state = lax.while_loop(
            lambda now: (now.status < 0) & jnp.isinf(now.gap),
            lambda now: _examine(plan, problem, now),
            state,
        )
    return lax.while_loop(
        lambda now: (now.status < 0) & (now.turns < last),
        lambda now: _turn(plan, problem, limits, now),
        state,
    )


def _examine(plan: NewtonPlan, problem: Problem, state: Newton) -> Newton:
    """Look for plain separation, and for columns that repeat others."""
    objective, unpenalised = problem.objective, problem.unpenalised(state.lam)
    rows = Rows(objective, objective.weights > 0, plan.chunk)
    theta = state.point.theta
    alone = separation.by_one_feature(rows, problem, unpenalised)
    together = separation.along(problem, theta * unpenalised, problem.shares.argmax())
    cause = jnp.where(alone[0] >= 0, alone, together)
    value = objective.evaluate(theta, state.lam)[0]
    return state._replace(
        point=state.point._replace(value=value),
        status=jnp.where(cause[0] >= 0, int(Status.SEPARABLE), state.status),
        gap=jnp.nan_to_num(as_gap(value, value)),
        cause=cause,
        needed=state.needed
        & ~redundant(rows._replace(chosen=rows.chosen & (cause[0] < 0)), unpenalised, plan.columns),
    )


def _turn(plan: NewtonPlan, problem: Problem, limits: Limits, state: Newton) -> Newton:
    lam, objective, penalty = state.lam, problem.objective, problem.objective.penalty
    moving = state.direction.any()

    def at(theta: Array) -> Point:
        return Point(theta, *objective.evaluate(theta, lam)[:2], None)

    def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start, direction = state.point, state.direction
        if penalty.kind == "l2":
            point, length, _ = search(at, start, direction, moving, jnp.bool_(False))
        else:
            gain = -(start.gradient * direction).sum() - lam * penalty.growth(start.theta, direction)
            point, length, _ = backtrack(at, penalty, lam, start, direction, gain, gain > 0)
        return jnp.bool_(False), point.theta, length

    nowhere = moving, state.point.theta, jnp.zeros_like(lam)
    _, theta, length = lax.while_loop(lambda carry: carry[0], step, nowhere)
    slopes = Slopes.at(problem, lam, theta)
    n = len(problem.leverage)
    size = jnp.where(state.turns == 0, plan.sample, n).astype(lam.dtype)
    found = corrected_bound(
        plan, problem, lam, theta, slopes, state.needed, size, limits.target, state.noise
    )
    unpenalised = problem.unpenalised(lam)
    reached = (found.gap <= limits.target) & (found.exists | ~unpenalised[:-1].any())
    going = (size >= n) & ~reached

    direction = _direction(problem, lam, theta, slopes, found, going, state.turns % 2 == 0)
    cause = state.cause
    if plan.unpenalised:
        cause = separation.along(problem, direction * unpenalised, slopes.mass.argmax())
    n_iter = state.n_iter + moving
    stalled = (moving & (length == 0)) | ~(found.length > found.noise / 8) | ~direction.any()
    # A proof that holds, but is too weak after so short a step, fails on parameters left out.
    done = found.exists & (found.length**2 < limits.target * OBJECTIVE_FLOOR / 1e4)
    idle = state.idle + (going & (stalled | done))
    verdicts = {
        Status.INVALID: ~jnp.isfinite(slopes.value),
        Status.CONVERGED: reached & (limits.tol >= limits.target),
        Status.SEPARABLE: (cause[0] >= 0) & ~found.exists,
        Status.PRECISION: reached | (idle >= _MOST_IDLE),
        Status.MAX_ITER: going & (n_iter >= limits.max_iter),
    }
    return state._replace(
        point=Point(theta, slopes.value, slopes.slope + lam * penalty.l2 * theta, None),
        direction=direction,
        status=first_status(verdicts, DESCENDING),
        gap=found.gap,
        cause=cause,
        values=state.values.at[(n_iter - 1) % MOST_STEPS].set(slopes.value),
        n_iter=n_iter,
        turns=state.turns + 1,
        idle=idle,
        noise=jnp.nan_to_num(found.noise),
    )


def _direction(
    problem: Problem,
    lam: Array,
    theta: Array,
    slopes: Slopes,
    found: Corrected,
    wanted: Array,
    whole: Array,
) -> Float[Array, "K d+1"]:
    """The Newton step; zeros unless it is `wanted`."""
    penalty, system, slots = problem.objective.penalty, found.system, found.system.slots
    radius, factor, sizes = lam * penalty.l1, found.factor, penalty.sizes(theta)
    # A coefficient at zero may leave it downhill, if the loss pulls harder than the penalty.
    excess = penalty.sizes(slopes.slope) - radius
    signs = jnp.where(sizes > 0, penalty.signs(theta), penalty.signs(-slopes.slope)) * (radius > 0)
    pull = slots.gather(lam * penalty.l2 * theta + radius * signs)

    def find(_: tuple[Array, Array]) -> tuple[Array, Array]:
        root = factor
        if penalty.kind == "group":  # a group's length is curved across its own direction
            length = jnp.where(sizes > 0, sizes, excess / slopes.squares.max(axis=0))
            bend = slots.gather(jnp.where((length > 0) & (radius > 0), radius / length, 0)).ravel()
            columns, along = slots.columns.ravel(), slots.gather(signs).ravel()
            across = bend * (columns[:, None] == columns) * jnp.outer(along, along)
            root = system.factor(jnp.diag(found.ridge.ravel() + bend) - across)[0]
        gradient = (slots.gather(slopes.slope) + pull)[..., None]
        ahead = -matmul(root, system.pull(gradient, slots.column_sums(pull[..., None])))
        if penalty.kind == "l2":
            return jnp.bool_(False), system.push(matmul(root.T, ahead))[..., 0]
        return jnp.bool_(False), active_set.walk(
            system.push(root.T).reshape(root.shape),
            ahead[:, 0],
            slots.gather(theta),
            slots.gather(signs),
            slots.gather((sizes == 0) & (excess <= 0) & (radius > 0)),
            penalty.kind == "group",
            whole,
        )

    _, step = lax.while_loop(lambda carry: carry[0], find, (wanted, jnp.zeros_like(pull)))
    step = slots.scatter(step, theta.shape[1])
    return jnp.where(jnp.isfinite(step).all(), step, 0)
