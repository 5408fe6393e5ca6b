"""What the steps know of the curvature, and how far it can be trusted."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jsoftmax._solver.centred import Centred, Centres
from jsoftmax._solver.diagonal import diagonal
from jsoftmax._solver.either import LIGHT_SLACK, Either, light_will_do
from jsoftmax._solver.factored import Factored, blocks, full
from jsoftmax._solver.hessian import Hessian
from jsoftmax._solver.line_search import Point
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.spectral import ROUGH_SLACK, spectral
from jsoftmax._solver.stand_ins import Seen, stand_ins, thinned

_KINK_SLACK = 30.0  # the model of a proximal step is minimised only roughly


class Preconditioner(NamedTuple):
    """The curvature at one point, in the form that the step needs."""

    matrix: Any  # a `Hessian` for a penalty with a kink, and otherwise a `Change` of variables
    watched: Problem | None  # rows that stand in for all, unless the plan keeps every row's error
    curvature: Float[Array, "K n"]  # of each of those rows at that point
    lam: Float[Array, ""]
    slack: Float[Array, ""]  # the factor by which it may overstate the curvature there

    @classmethod
    def blank(cls, plan: Plan, problem: Problem) -> Preconditioner:
        """A placeholder of the right shape that vouches for nothing."""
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
            slack=jnp.full((), jnp.inf, dtype),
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
            _, strong, slack = lax.while_loop(
                lambda carry: carry[0],
                lambda carry: (~carry[0], *build(carry[1])),
                (~light, self.matrix.strong, jnp.full_like(lam, LIGHT_SLACK)),
            )
            matrix = Either(light, diagonal(pool, own, lam), strong)
        else:
            matrix, slack = build(self.matrix)
        new = Preconditioner(matrix, watched, self.curvature, lam, slack)
        return new._replace(curvature=new.see(problem, point).curvature)

    def see(self, problem: Problem, point: Point) -> Seen:
        """The watched rows at another point."""
        if self.watched is not None:
            return Seen.at(self.watched, point.theta)
        assert point.error is not None
        return Seen(problem, point.error)

    def drift(self, seen: Seen) -> Float[Array, ""]:
        """The share of the rows' curvature that has moved since this was built."""
        total, curvature = seen.problem.objective.total, seen.curvature
        return total(abs(curvature - self.curvature)).sum() / total(curvature).sum()

    def slack_at(self, seen: Seen, lam: Array) -> Float[Array, ""]:
        """The factor by which this may overstate the curvature at another point and λ.

        Rows that kept a third of their curvature cost a constant, which the stopping rule allows
        for. What the others lost may all lie in one direction, where only λ is left.
        """
        if isinstance(self.matrix, Hessian):  # it holds no λ, and its slack is wide already
            return self.slack * (1 + 100 * self.drift(seen))
        objective, norms = seen.problem.objective, seen.problem.square_norms
        lost = objective.total(jnp.maximum(self.curvature - 3 * seen.curvature, 0) * norms).max()
        hidden = jnp.where(lost > 0, lost / (lam * objective.penalty.convexity), 0)
        return self.slack * (jnp.fmax(self.lam / lam, 1) + hidden)


def _strong(
    plan: Plan, pool: Seen, centres: Centres, lam: Array, rebuilds: Array, old: Any
) -> tuple[Any, Array]:
    """The plan's matrix and its slack. A fit that keeps asking gets ever larger samples."""
    (problem, error), form = pool, plan.form
    size = form.sample * 2 ** jnp.clip(rebuilds - 3, 0, 12).astype(lam.dtype)
    slack = jnp.full_like(lam, ROUGH_SLACK if form.kind == "diagonal" else _KINK_SLACK)
    if plan.penalty != "l2":
        return old.rebuilt(plan, pool, centres, size), slack
    if form.kind == "diagonal":
        return diagonal(pool, centres, lam), slack
    if form.kind == "spectral":
        return spectral(plan, pool, centres, lam)
    if form.kind == "full":
        return full(plan, problem, error, lam, size)
    proba = problem.objective.proba(error)
    spread = plan.layout.largest(abs(proba - proba[:, :1]).max())
    alike = (rebuilds == 0) & (spread < 1e-5) & (plan.form.rank > 1)
    return blocks(plan, problem, error, lam, size, alike, old)
