"""The damped Newton's method (Nocedal and Wright 2006, section 3.3).

Each turn takes a step and then tries the corrected proof, whose exact Hessian gives the next step.
The first tries it on a sample of the rows, which is enough for a fit that is only hard to prove.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._model.status import Status
from jsoftmax._objective.objective import Point
from jsoftmax._solver.certificate import rounding, separation
from jsoftmax._solver.certificate.corrected import corrected_bound
from jsoftmax._solver.certificate.duality import as_gap
from jsoftmax._solver.certificate.intercepts import without_absent
from jsoftmax._solver.certificate.redundancy import redundant
from jsoftmax._solver.certificate.rows import Rows
from jsoftmax._solver.certificate.slopes import Slopes
from jsoftmax._solver.certificate.spanning_tree import tree_bound
from jsoftmax._solver.control import first_status, select, when
from jsoftmax._solver.newton.direction import newton_direction
from jsoftmax._solver.planning.newton_plan import NewtonPlan
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.sampling import Sample
from jsoftmax._solver.state import MOST_STEPS, Limits, Phase
from jsoftmax._solver.steps.line_search import Oracle, armijo_search, wolfe_search
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR

# Turns in a row that gain next to nothing: a huge cell needs dozens, and rounding shows in four.
_MOST_IDLE = 120
_SLIGHT = 1e-6  # of the mean curvature: a row with more is never left out
_MORE_ROWS = 6  # times as many, in a second try of the proof alone
PROOF_TURNS = 2  # of a plan that takes no steps
_UNDERDRAW = 0.97  # of the first sample, since a draw may come out larger than asked
_NOISE_MARGIN = 10  # a probability below the square of this many times the noise may be left out
_LOST_IN_NOISE = 8  # a step this much shorter than the noise is no step
_MOST_PROMISED = 10
_HARMLESS = 1e-7  # a rise of the objective that may be rounding; on a huge cell, slopes can lie
_SHORT_STEP = 1e-4  # of the target, as a squared length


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
    reach: Float[Array, ""]
    needed: Bool[Array, " d+1"]  # the columns that are on, and repeat no others


def start(problem: Problem, lam: Array, init: Array) -> Newton:
    """Begin at these parameters of the caller's columns."""
    design = problem.recentred().objective.design
    theta, zero = design.from_original(init).astype(lam.dtype), jnp.int32(0)
    theta = theta.clip(*problem.objective.penalty.limits())
    return Newton(
        lam=lam,
        point=Point(theta, jnp.full_like(lam, jnp.inf), jnp.zeros_like(theta)),
        direction=jnp.zeros_like(theta),
        status=jnp.int32(Phase.DESCENDING),
        gap=jnp.full_like(lam, jnp.inf),
        cause=jnp.full(3, separation.NO_CAUSE, jnp.int32),
        values=jnp.zeros(MOST_STEPS, lam.dtype),
        n_iter=zero,
        turns=zero,
        idle=zero,
        noise=jnp.zeros_like(lam),
        reach=jnp.zeros_like(lam),
        needed=design.scale > 0,
    )


def original(problem: Problem, theta: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
    """The parameters of the caller's columns."""
    columns = problem.recentred().objective.design
    return problem.coordinates._replace(columns=columns).to_original(theta)


def advance(
    plan: NewtonPlan, problem: Problem, limits: Limits, state: Newton, most: Array
) -> Newton:
    """Run until the fit has ended, or for `most` turns."""
    problem, last = problem.recentred(), state.turns + most
    if plan.unpenalised:
        examine = partial(_examine, plan, problem)
        state = lax.while_loop(lambda now: (now.status < 0) & jnp.isinf(now.gap), examine, state)
    turn = partial(_try_tree if plan.tree else _turn, plan, problem, limits)
    return lax.while_loop(lambda now: (now.status < 0) & (now.turns < last), turn, state)


def _examine(plan: NewtonPlan, problem: Problem, state: Newton) -> Newton:
    """Look for plain separation, and for columns that repeat others."""
    objective, unpenalised = problem.objective, problem.unpenalised(state.lam)
    # With bounds, a column that repeats others may still be needed, unless it is all zeros.
    zeros = unpenalised & (problem.mean_square == 0)
    unpenalised &= objective.penalty.without_bounds()
    rows = Rows(objective, objective.weights > 0, plan.chunk)
    at = Slopes.at(problem, state.lam, state.point.theta)
    alone = separation.by_one_feature(rows, problem, unpenalised)
    together = separation.along(at, at.theta, problem.shares.argmax(), False)
    cause = jnp.where(alone[0] >= 0, alone, together)
    none = jnp.zeros_like(unpenalised)
    repeats = when(cause[0] < 0, lambda: redundant(rows, unpenalised, plan.columns), none)
    return state._replace(
        point=at.point,
        status=jnp.where(cause[0] >= 0, int(Status.SEPARABLE), state.status),
        gap=jnp.nan_to_num(as_gap(jnp.full_like(at.value, jnp.inf), at.value, at.unsure)),
        cause=cause,
        needed=state.needed & ~repeats & ~(zeros & objective.penalty.bounded),
    )


def _try_tree(plan: NewtonPlan, problem: Problem, limits: Limits, state: Newton) -> Newton:
    """Try the proof on a spanning tree, with more rows each turn."""
    at = Slopes.at(problem, state.lam, without_absent(problem, state.point))
    sample = plan.sample * _MORE_ROWS ** state.turns.astype(state.lam.dtype)
    gap, exists = tree_bound(at, state.needed, plan.columns, sample, plan.chunk)
    verdicts = {
        Status.CONVERGED: exists & (gap <= limits.tol),
        Status.PRECISION: sample >= len(problem.leverage),
    }
    status = first_status(verdicts, Phase.DESCENDING)
    return state._replace(point=at.point, status=status, gap=gap, turns=state.turns + 1)


def _turn(plan: NewtonPlan, problem: Problem, limits: Limits, state: Newton) -> Newton:
    lam, moving = state.lam, state.direction.any()
    still = state.point.theta, jnp.zeros_like(lam)
    theta, length = when(plan.steps and moving, lambda: _line_search(problem, state), still)
    slopes = Slopes.at(problem, lam, theta)
    # Probabilities below the noise may be needed, or may spoil the proof: take turns.
    odd = state.turns % 2 == 1
    least = odd * jnp.minimum((_NOISE_MARGIN * state.noise) ** 2, _SLIGHT * slopes.curvature.mean())
    rows = _curved_rows(plan, slopes, state.turns, least)
    found = corrected_bound(slopes, rows, plan.columns, state.needed, limits.target, state.reach)
    endless = problem.unpenalised(lam) & jnp.isinf(problem.objective.penalty.limits()).any(
        axis=(0, 1)
    )
    reached = (found.gap <= limits.target) & (found.exists | ~endless[:-1].any())
    going = rows.careful & ~reached

    direction = when(plan.steps and going, lambda: newton_direction(slopes, found, ~odd), 0 * theta)
    cause = state.cause
    if plan.unpenalised:
        cause = separation.along(slopes, direction, slopes.mass.argmax(), odd)
    n_iter = state.n_iter + moving
    stalled = (moving & (length == 0)) | ~direction.any()
    stalled |= ~(found.length > found.noise / _LOST_IN_NOISE)
    # A proof that holds, but is too weak after so short a step, fails on parameters left out.
    done = found.exists & (found.length**2 < _SHORT_STEP * limits.target * OBJECTIVE_FLOOR)
    slow = state.point.value - slopes.value < limits.target * OBJECTIVE_FLOOR + slopes.unsure
    scale = jnp.maximum(slopes.value, OBJECTIVE_FLOOR)
    stalled |= slow & (slopes.misplaced**2 > limits.target * scale)
    idle = slow * state.idle + going * jnp.where(stalled | done, jnp.int32(_MOST_IDLE // 4), slow)
    verdicts = {
        Status.INVALID: ~jnp.isfinite(slopes.value),
        Status.CONVERGED: reached & (limits.tol >= limits.target),
        Status.SEPARABLE: (cause[0] >= 0) & ~found.exists & slow,
        Status.PRECISION: reached | (idle >= _MOST_IDLE),
        Status.MAX_ITER: going & (n_iter >= limits.max_iter),
    }
    return state._replace(
        point=slopes.point,
        direction=direction,
        status=first_status(verdicts, Phase.DESCENDING),
        gap=found.gap,
        cause=cause,
        values=state.values.at[(n_iter - 1) % MOST_STEPS].set(slopes.value),
        n_iter=n_iter,
        turns=state.turns + 1,
        idle=idle,
        noise=jnp.nan_to_num(found.noise),
        reach=jnp.nan_to_num(found.reach),
    )


def _line_search(problem: Problem, state: Newton) -> tuple[Array, Array]:
    """The new parameters, and the step length."""
    at, start, direction = Oracle(problem.objective, state.lam), state.point, state.direction
    # No objective is negative, so a step that promises far more than all of it is cut short.
    promised = -(start.gradient * direction).sum() - at.increase(start.theta, direction)
    direction *= jnp.minimum(1, _MOST_PROMISED * start.value / abs(promised))
    if problem.objective.penalty.smooth:
        point, length, _ = wolfe_search(at, start, direction, jnp.bool_(True), jnp.bool_(False))
    else:
        decrease = -(start.gradient * direction).sum() - at.increase(start.theta, direction)
        point, length, _ = armijo_search(at, start, direction, decrease, decrease > 0)
    harmless = point.value <= start.value + _HARMLESS * jnp.maximum(start.value, OBJECTIVE_FLOOR)
    return select(harmless, (without_absent(problem, point), length), (start.theta, 0 * length))


def _curved_rows(plan: NewtonPlan, at: Slopes, turns: Array, least: Array) -> Rows:
    """The rows with more than the `least` curvature; at first, a sample of them."""
    n, least = len(at.curvature), jnp.maximum(least, rounding.unit(least.dtype) ** 4)
    first = n if plan.sample == n else _UNDERDRAW * plan.sample
    later = n if plan.steps else _MORE_ROWS * plan.sample
    size = jnp.where(turns > 0, later, first).astype(least.dtype)
    sample = Sample.of(jnp.where(at.curvature > least, at.curvature, 0) * at.problem.leverage, size)
    return Rows(at.problem.objective, sample.mask(), plan.chunk, least, plan.steps and turns > 0)
