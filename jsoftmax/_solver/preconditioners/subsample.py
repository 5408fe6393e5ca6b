"""Weighted samples of rows that stand in for all, where an array of n·K numbers is too large."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.design import matmul
from jsoftmax._objective.objective import Objective
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.centred import Centres
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.sampling import Sample
from jsoftmax._solver.steps.line_search import Point


class Seen(NamedTuple):
    """Some rows, with their errors `P − Y` at one point."""

    problem: Problem
    error: Float[Array, "K n"]

    @classmethod
    def at(cls, problem: Problem, theta: Array) -> Seen:
        return cls(problem, problem.objective.each_row(lambda block: block.losses(theta)[1]))

    @property
    def curvature(self) -> Float[Array, "K n"]:
        return self.problem.objective.curvature(self.error)

    def centres(self) -> Centres:
        design = self.problem.objective.design
        return design.fold(lambda *block: (Centres.of(*block), None), self.curvature)[0]


def stand_ins(plan: Plan, problem: Problem, point: Point) -> tuple[Seen, Centres, Problem | None]:
    """The rows to build a preconditioner from, the classes' centres among all rows, and the fewer
    rows on which to watch it go stale."""
    if point.error is not None:
        seen = Seen(problem, point.error)
        return seen, seen.centres(), None
    objective = problem.objective
    rarity = jnp.where(problem.shares > 0, problem.shares, 1) ** -0.75

    def need(objective: Objective, error: Array) -> Array:
        # The error bounds the curvature of a labelled row. A small class must get its rows too.
        doubt = abs(error) if objective.y.ndim == 1 else abs(error) + objective.proba(error)
        return matmul(rarity, doubt)

    def survey(block: Objective) -> tuple[Centres, tuple[Array, Array]]:
        error = block.losses(point.theta)[1]
        return Centres.of(block.design, block.curvature(error)), (need(block, error), error)

    centres, (needs, error) = objective.fold(survey)
    pool = Seen(problem, error)
    if plan.pool < len(needs):
        pool = Seen.at(thinned(problem, needs, plan.pool), point.theta)
    return pool, centres, thinned(problem, needs, plan.watch)


def thinned(problem: Problem, need: Float[Array, " n"], size: int) -> Problem:
    """`size` of each device's rows, reweighted so that sums over them estimate sums over all."""
    importance = need * problem.objective.weights * problem.leverage
    index, stands_for = Sample.of(importance, size).draw(0, size)
    return problem._replace(
        objective=problem.objective.take(index, stands_for),
        square_norms=problem.square_norms[index],
        leverage=problem.leverage[index],
    )
