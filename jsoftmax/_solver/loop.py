"""The solver's one loop, for one λ or for several lanes of λ that share a preconditioner.

A fit passes through three phases until it ends with a `Status`:

    STALE ──rebuild──▶ DESCENDING ──step──▶ UNPROVEN ──check──▶ CONVERGED
      ▲                  ▲    │                │
      └──────────────────┴────┴────────────────┘

No `cond` that depends on the lane sees `X`: under `vmap` it would be copied for every lane.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsoftmax._model.status import Status
from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.objective import Point
from jsoftmax._solver import convergence, rebuilding, working_set
from jsoftmax._solver.control import first_status, select
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.rebuilding import Built
from jsoftmax._solver.state import MOST_STEPS, Limits, Phase, State, each_lane
from jsoftmax._solver.steps import step_for
from jsoftmax._solver.steps.line_search import Oracle

Carry = tuple[State, Built, Array]


def start(plan: Plan, problem: Problem, lam: Array, theta: Array) -> State:
    """A fit that begins at `theta`, in the solver's coordinates. Its first step evaluates it."""

    def one(lam: Array, theta: Array) -> State:
        theta -= matmul(problem.centring, theta) if plan.penalty.smooth else 0
        theta = theta.clip(*problem.objective.penalty.limits()) if plan.penalty.bounded else theta
        shape = plan.n_classes, len(problem.leverage)
        residual = None if plan.watch else jnp.zeros(shape, theta.dtype)
        zero, inf = jnp.int32(0), jnp.full_like(lam, jnp.inf)
        matrix = plan.preconditioner.blank(plan.n_classes, theta.shape[1], theta.dtype)
        memory = jax.eval_shape(step_for(plan.penalty).init, matrix, theta)
        overflows = ~jnp.isfinite(problem.mean_square.sum())
        return State(
            lam=lam,
            point=Point(theta, inf, jnp.zeros_like(theta), residual),
            memory=jax.tree.map(jnp.zeros_like, memory)._replace(gamma=jnp.ones_like(lam)),
            status=first_status({Status.INVALID: overflows}, Phase.DESCENDING),
            gap=inf,
            outlook=convergence.first_outlook(plan, problem, lam),
            values=jnp.zeros(MOST_STEPS, theta.dtype),
            n_iter=zero,
            age=zero,
            decreases=jnp.stack([inf, inf]),
            rebuilds=zero,
        )

    return each_lane(one, lam)(lam, theta)


def advance(
    plan: Plan, problem: Problem, limits: Limits, state: State, built: Built, most: Array
) -> tuple[State, Built]:
    """Run until all lanes have ended, or for `most` steps."""
    lanes = state.lam.size

    def step(built: Built, state: State) -> State:
        new = _step(plan, problem, limits, built, lanes, state)
        return new if lanes == 1 else select(state.status == Phase.DESCENDING, new, state)

    def check(built: Built, state: State) -> State:
        new = convergence.check(plan, problem, limits, built, state)
        return select(state.status < 0, new, state)

    def cycle(carry: Carry) -> Carry:
        state, built, left = carry
        state, built = lax.while_loop(
            lambda carry: carry[0].phase == Phase.STALE,
            lambda carry: rebuilding.rebuild(plan, problem, *carry),
            (state, built),
        )
        left, state = lax.while_loop(
            lambda carry: (carry[0] > 0) & (carry[1].phase == Phase.DESCENDING),
            lambda carry: (carry[0] - 1, each_lane(partial(step, built), state.lam)(carry[1])),
            (left, state),
        )
        checks = each_lane(partial(check, built), state.lam)
        state = lax.while_loop(lambda state: state.phase == Phase.UNPROVEN, checks, state)
        return state, built, left

    def running(carry: Carry) -> Array:
        return (carry[0].phase != Phase.FINISHED) & (carry[2] > 0)

    return lax.while_loop(running, cycle, (state, built, most))[:2]


def _step(
    plan: Plan, problem: Problem, limits: Limits, built: Built, lanes: int, state: State
) -> State:
    """Take a step, usually with one pass over `X`, and ask which phase comes next."""
    at = Oracle(problem.with_design(layout=plan.layout).objective, state.lam, not plan.watch)
    moving = jnp.isfinite(state.point.value)
    memory, point, decrease, guess = step_for(plan.penalty).step(
        at, built.matrix, state.memory, state.point, moving
    )
    n_iter, age = state.n_iter + moving, state.age + moving
    state = state._replace(
        point=point,
        memory=memory._replace(gamma=jnp.where(moving, memory.gamma, state.memory.gamma)),
        values=state.values.at[(n_iter - 1) % MOST_STEPS].set(point.value),
        n_iter=n_iter,
        age=age,
        decreases=jnp.where(age == 1, decrease, state.decreases).at[1].set(decrease),
    )
    state = state._replace(outlook=convergence.after_step(problem, state, decrease, guess, moving))
    to_go = convergence.targets_to_go(limits, state.outlook)
    stale = rebuilding.is_stale(plan, problem, built, lanes, state, to_go)
    crowded = jnp.bool_(False)
    if plan.slots:
        outgrown, crowded = working_set.verdicts(problem, built.matrix, state)
        stale |= outgrown & (age > 1)
    verdicts = {
        Status.INVALID: ~moving & ~jnp.isfinite(point.value),
        Phase.UNPROVEN: convergence.is_worth_checking(limits, state),
        Status.PRECISION: crowded & moving,
        Phase.STALE: jnp.where(moving, stale, ~built.reusable | bool(plan.slots)),
    }
    return state._replace(status=first_status(verdicts, Phase.DESCENDING))
