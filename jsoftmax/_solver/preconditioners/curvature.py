"""What the steps know of the curvature."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.centred import Centred, Centres
from jsoftmax._solver.preconditioners.diagonal import diagonal
from jsoftmax._solver.preconditioners.factored import Factored, blocks, full
from jsoftmax._solver.preconditioners.hessian import Hessian
from jsoftmax._solver.preconditioners.spectral import spectral
from jsoftmax._solver.preconditioners.subsample import Seen, stand_ins, thinned
from jsoftmax._solver.preconditioners.switched import Either, light_will_do
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.steps.line_search import Point

_DRIFT = 0.15  # of the rows' curvature
_OVERSTATED = 100  # the factor by which the curvature in some direction may be


class Preconditioner(NamedTuple):
    """The curvature at one point, in the form that the step needs."""

    matrix: Any  # a `Hessian` for a penalty with a kink, and otherwise a `Change` of variables
    watched: Problem | None  # rows that stand in for all, unless the plan keeps every row's error
    curvature: Float[Array, "K n"]  # of each of those rows at that point
    lam: Float[Array, ""]
    reusable: Bool[Array, ""]  # it is more than a first guess, and rounding has hidden nothing

    @classmethod
    def blank(cls, plan: Plan, problem: Problem) -> Preconditioner:
        """A placeholder of the right shape."""
        dtype, width = problem.leverage.dtype, len(problem.variance)
        matrix: Any = Centred.blank(plan.n_classes, width, plan.form.rank, dtype)
        if plan.penalty != "l2":
            matrix = Hessian.blank(plan, width, dtype)
        elif plan.form.kind in ("full", "blocks"):
            matrix = Factored.blank(plan, width, dtype)
        if plan.light_steps:
            matrix = Either(jnp.bool_(True), Centred.blank(plan.n_classes, width, 0, dtype), matrix)
        watched = None
        if plan.watch:
            shapes = jax.eval_shape(lambda: thinned(problem, problem.leverage, plan.watch))
            watched = jax.tree.map(jnp.zeros_like, shapes)
        return cls(
            matrix,
            watched,
            curvature=jnp.zeros((plan.n_classes, plan.watch or len(problem.leverage)), dtype),
            lam=jnp.zeros((), dtype),
            reusable=jnp.bool_(False),
        )

    @property
    def is_light(self) -> Array | bool:
        return isinstance(self.matrix, Either) and self.matrix.is_light

    def rebuilt(
        self, plan: Plan, problem: Problem, point: Point, lam: Array, rebuilds: Array, easy: Array
    ) -> Preconditioner:
        """Build anew at this point. A light one is kept while the fit is `easy`."""
        pool, centres, watched = stand_ins(plan, problem, point)
        # A diagonal is the difference of two sums, which must be over the same rows.
        own = centres if plan.pool == len(problem.leverage) else pool.centres()
        shared = plan.form.kind == "spectral"
        build = partial(_strong, plan, pool, centres if shared else own, lam, rebuilds)
        if isinstance(self.matrix, Either):
            light = self.is_light & easy & light_will_do(plan, problem, lam)
            # A loop of one turn or none, since a `cond` would copy the old matrix.
            _, strong, reusable = lax.while_loop(
                lambda carry: carry[0],
                lambda carry: (~carry[0], *build(carry[1])),
                (~light, self.matrix.strong, jnp.bool_(True)),
            )
            matrix = Either(light, diagonal(pool, own, lam), strong)
        else:
            matrix, reusable = build(self.matrix)
        new = Preconditioner(matrix, watched, self.curvature, lam, reusable)
        return new._replace(curvature=new.see(problem, point).curvature)

    def see(self, problem: Problem, point: Point) -> Seen:
        """The watched rows at another point."""
        if self.watched is not None:
            return Seen.at(self.watched, point.theta)
        assert point.error is not None
        return Seen(problem, point.error)

    def is_outdated(self, problem: Problem, point: Point, lam: Array) -> Bool[Array, ""]:
        """Whether the curvature has moved enough since this was built to be worth a new one."""
        seen = self.see(problem, point)
        objective, curvature = seen.problem.objective, seen.curvature
        drift = objective.total(abs(curvature - self.curvature)).sum()
        drifted = drift > _DRIFT * objective.total(curvature).sum()
        if isinstance(self.matrix, Hessian):  # it holds no λ
            return drifted
        # What a few rows have lost may all lie in one direction, where only λ is left.
        lost = jnp.maximum(self.curvature - 3 * curvature, 0) * seen.problem.square_norms
        hidden = objective.total(lost).max() / objective.penalty.convexity
        return drifted | (self.lam + hidden > _OVERSTATED * lam)


def _strong(
    plan: Plan, pool: Seen, centres: Centres, lam: Array, rebuilds: Array, old: Any
) -> tuple[Any, Array]:
    """The plan's matrix, and whether it is reusable. A fit that keeps asking gets more rows."""
    (problem, error), form = pool, plan.form
    size = form.sample * 2 ** jnp.clip(rebuilds - 3, 0, 12).astype(lam.dtype)
    if plan.penalty != "l2":
        return old.rebuilt(plan, pool, centres, size), jnp.bool_(True)
    if form.kind == "diagonal":
        return diagonal(pool, centres, lam), jnp.bool_(True)
    if form.kind == "spectral":
        return spectral(plan, pool, centres, lam)
    if form.kind == "full":
        return full(plan, problem, error, lam, size)
    proba = problem.objective.proba(error)
    spread = plan.layout.largest(abs(proba - proba[:, :1]).max())
    alike = (rebuilds == 0) & (spread < 1e-5) & (plan.form.rank > 1)
    return blocks(plan, problem, error, lam, size, alike, old)
