"""Weighted samples of rows that stand in for all, where an array of n·K numbers is too large."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._objective.kernels import matmul
from jsoftmax._objective.objective import Objective, Point
from jsoftmax._solver.preconditioners.low_rank import Centres
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.sampling import Sample

_RARITY = 0.75  # the power of its share by which a small class is favoured; 1 would make all equal


class Residuals(NamedTuple):
    """Some rows, with their residuals `P − Y` at one point."""

    problem: Problem
    residual: Float[Array, "K n"]

    @classmethod
    def at(cls, problem: Problem, theta: Array) -> Self:
        return cls(problem, problem.objective.each_row(lambda block: block.losses(theta)[1]))

    @property
    def curvature(self) -> Float[Array, "K n"]:
        return self.problem.objective.curvature(self.residual)

    def centres(self) -> Centres:
        design = self.problem.objective.design
        return design.reduce_blocks(lambda *block: (Centres.of(*block), None), self.curvature)[0]


def subsample(
    problem: Problem, point: Point, pool_size: int, watched_size: int
) -> tuple[Residuals, Centres, Problem | None]:
    """The rows to build a preconditioner from, the classes' centres among all rows, and the fewer
    rows on which to watch it go stale."""
    if point.residual is not None:
        seen = Residuals(problem, point.residual)
        return seen, seen.centres(), None
    objective = problem.objective
    rarity = jnp.where(problem.shares > 0, problem.shares, 1) ** -_RARITY

    def need(objective: Objective, residual: Array) -> Array:
        # The residual bounds the curvature of a labelled row. A small class must get its rows too.
        bound = abs(residual) + (0 if objective.y.ndim == 1 else objective.proba(residual))
        return matmul(rarity, bound)

    def survey(block: Objective) -> tuple[Centres, tuple[Array, Array]]:
        residual = block.losses(point.theta)[1]
        centres = Centres.of(block.design, block.curvature(residual))
        return centres, (need(block, residual), residual)

    centres, (needs, residual) = objective.reduce_blocks(survey)
    pool = Residuals(problem, residual)
    if pool_size < len(needs):
        pool = Residuals.at(thinned(problem, needs, pool_size), point.theta)
    return pool, centres, thinned(problem, needs, watched_size)


def thinned(problem: Problem, need: Float[Array, " n"], size: int) -> Problem:
    """`size` of each device's rows, reweighted so that sums over them estimate sums over all."""
    importance = need * problem.objective.weights * problem.leverage
    index, stands_for = Sample.of(importance, size).draw(0, size)
    return problem._replace(
        objective=problem.objective.take(index, stands_for),
        square_norms=problem.square_norms[index],
        leverage=problem.leverage[index],
    )
