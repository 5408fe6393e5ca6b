"""The change of variables `θ = θ₀ + P u` in which L-BFGS runs, and how far it can be trusted."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._solver.factored import Factored, blocks, full
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.spectral import Spectral, spectral


class Preconditioner(NamedTuple):
    """`P`, with `P Pᵀ` close to the inverse Hessian at the point where it was built."""

    matrix: Factored | Spectral
    curvature: Float[Array, "K n"]  # of each row at that point
    lam: Float[Array, ""]
    slack: Float[Array, ""]  # the factor by which it may overstate the curvature there

    @classmethod
    def blank(cls, plan: Plan, problem: Problem) -> Preconditioner:
        """A placeholder of the right shape that vouches for nothing."""
        dtype, kind = problem.leverage.dtype, Spectral if plan.kind == "spectral" else Factored
        return cls(
            kind.blank(plan, len(problem.mean_square), dtype),
            curvature=jnp.zeros((plan.n_classes, len(problem.leverage)), dtype),
            lam=jnp.zeros((), dtype),
            slack=jnp.full((), jnp.inf, dtype),
        )

    def rebuilt(
        self, plan: Plan, problem: Problem, error: Array, lam: Array, rebuilds: Array
    ) -> Preconditioner:
        """Build anew at these probabilities. A fit that keeps asking gets ever larger samples."""
        size = plan.sample * 2 ** jnp.clip(rebuilds - 3, 0, 12).astype(lam.dtype)
        matrix: Factored | Spectral
        if isinstance(self.matrix, Spectral):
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
        lost = (jnp.maximum(self.curvature - 3 * curvature, 0) * problem.square_norms).sum(axis=1)
        excess = lost.max() + jnp.maximum(self.lam - lam, 0)
        return self.slack * (1 + jnp.where(excess > 0, excess / lam, 0))
