"""A light preconditioner beside a strong one, for shapes where the strong one is dear to build.

Both are in one compiled program, so neither λ nor a change of mind compiles anything.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.centred import Centred
from jsoftmax._solver.problem import Problem


class Either(NamedTuple):
    """`P` is one of the two. `u` has rows enough for both."""

    is_light: Bool[Array, ""]
    light: Centred
    strong: Any

    def push(self, u: Array) -> Array:
        def by(change: Any) -> Array:
            return change.push(u[: change.n_rows])

        return lax.cond(self.is_light, lambda: by(self.light), lambda: by(self.strong))

    def pull(self, gradient: Array) -> Array:
        def by(change: Any) -> Array:
            spare = max(self.light.n_rows, self.strong.n_rows) - change.n_rows
            return jnp.pad(change.pull(gradient), ((0, spare), (0, 0)))

        return lax.cond(self.is_light, lambda: by(self.light), lambda: by(self.strong))


def light_will_do(plan: Plan, problem: Problem, lam: Array) -> Bool[Array, ""]:
    """Whether the iterations that it is likely to need cost less than a fit with the strong one.

    On images, text embeddings and synthetic data alike they grow with about this power of the
    curvature over λ.
    """
    condition = problem.variance[:-1].sum() / (plan.n_classes * lam)
    return 5 * condition**0.3 < plan.light_steps
