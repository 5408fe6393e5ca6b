"""What the steps know of the curvature, and how far it can be trusted."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._solver.diagonal import Diagonal
from jsoftmax._solver.factored import Factored, blocks, full
from jsoftmax._solver.hessian import Hessian
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.spectral import ROUGH_SLACK, Spectral, spectral

_KINK_SLACK = 30.0  # the model of a proximal step is minimised only roughly


class Preconditioner(NamedTuple):
    """The curvature at one point, in the form that the step needs."""

    matrix: Any  # a `Hessian` for a penalty with a kink, and otherwise a `Change` of variables
    curvature: Float[Array, "K n"]  # of each row at that point
    lam: Float[Array, ""]
    slack: Float[Array, ""]  # the factor by which it may overstate the curvature there

    @classmethod
    def blank(cls, plan: Plan, problem: Problem) -> Preconditioner:
        """A placeholder of the right shape that vouches for nothing."""
        dtype, width = problem.leverage.dtype, len(problem.variance)
        matrix: Any = Diagonal(jnp.zeros((plan.n_classes, width), dtype))
        if plan.penalty != "l2":
            matrix = Hessian.blank(plan, width, dtype)
        elif plan.kind != "diagonal":
            matrix = (Spectral if plan.kind == "spectral" else Factored).blank(plan, width, dtype)
        return cls(
            matrix,
            curvature=jnp.zeros((plan.n_classes, len(problem.leverage)), dtype),
            lam=jnp.zeros((), dtype),
            slack=jnp.full((), jnp.inf, dtype),
        )

    def rebuilt(
        self, plan: Plan, problem: Problem, error: Array, lam: Array, rebuilds: Array
    ) -> Preconditioner:
        """Build anew at these probabilities. A fit that keeps asking gets ever larger samples."""
        size = plan.sample * 2 ** jnp.clip(rebuilds - 3, 0, 12).astype(lam.dtype)
        matrix: Any
        slack = jnp.full_like(lam, ROUGH_SLACK if plan.kind == "diagonal" else _KINK_SLACK)
        if plan.penalty != "l2":
            matrix = self.matrix.rebuilt(plan, problem, error, size)
        elif plan.kind == "diagonal":
            matrix = Diagonal.at(problem, error, lam)
        elif plan.kind == "spectral":
            matrix, slack = spectral(plan, problem, error, lam)
        elif plan.kind == "full":
            matrix, slack = full(plan, problem, error, lam, size)
        else:
            proba = problem.objective.proba(error)
            alike = (rebuilds == 0) & (abs(proba - proba[:, :1]).max() < 1e-5) & (plan.rank > 1)
            matrix, slack = blocks(plan, problem, error, lam, size, alike, self.matrix)
        return Preconditioner(matrix, problem.objective.curvature(error), lam, slack)

    def drift(self, curvature: Float[Array, "K n"]) -> Float[Array, ""]:
        """The share of the rows' curvature that has moved since this was built."""
        return abs(curvature - self.curvature).sum() / curvature.sum()

    def slack_at(self, problem: Problem, curvature: Array, lam: Array) -> Float[Array, ""]:
        """The factor by which this may overstate the curvature at another point and λ.

        Rows that kept a third of their curvature cost a constant, which the stopping rule allows
        for. What the others lost may all lie in one direction, where only λ is left.
        """
        if isinstance(self.matrix, Hessian):  # it holds no λ, and its slack is wide already
            return self.slack * (1 + 100 * self.drift(curvature))
        lost = (jnp.maximum(self.curvature - 3 * curvature, 0) * problem.square_norms).sum(axis=1)
        convexity = lam * problem.objective.penalty.convexity
        hidden = jnp.where(lost.max() > 0, lost.max() / convexity, 0)
        return self.slack * (jnp.fmax(self.lam / lam, 1) + hidden)
