"""A diagonal beside a strong preconditioner, for shapes where the strong one is dear to build.

Both are in one compiled program, so neither λ nor a change of mind compiles anything.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from jsoftmax._solver.preconditioners.base import Curvature, Preconditioner
from jsoftmax._solver.preconditioners.diagonal import Diagonal
from jsoftmax._solver.preconditioners.low_rank import DiagonalPlusLowRank

# With a diagonal, images, text embeddings and synthetic data alike take about this many iterations
# times this power of the curvature over λ.
_ITERATIONS, _POWER = 5, 0.3


class SwitchedFactor(NamedTuple):
    """`P` is one of the two. `u` has rows enough for both."""

    is_light: Bool[Array, ""]
    light: DiagonalPlusLowRank
    strong: Any

    def matvec(self, u: Array) -> Array:
        return self._either(lambda factor: factor.matvec(u[: self._rows(factor)]))

    def rmatvec(self, gradient: Array) -> Array:
        zeros = jnp.zeros((max(map(self._rows, self[1:])), gradient.shape[1]), gradient.dtype)
        return self._either(lambda f: zeros.at[: self._rows(f)].set(f.rmatvec(gradient)))

    def _rows(self, factor: Any) -> int:
        return len(getattr(factor, "directions", self.light.across))

    def _either(self, use: Any) -> Array:
        return lax.cond(self.is_light, lambda: use(self.light), lambda: use(self.strong))


@dataclass(frozen=True, kw_only=True)
class Switched(Preconditioner):
    """Keeps to the diagonal while that promises to finish sooner."""

    strong: Preconditioner
    light_steps: int  # iterations with the diagonal that cost what a fit with the strong one does

    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        both = (each.blank(n_classes, width, dtype) for each in (Diagonal(0), self.strong))
        return SwitchedFactor(jnp.bool_(True), *both)

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        problem = at.pool.problem
        condition = problem.variance[:-1].sum() / (len(problem.shares) * at.lam)
        light = old.is_light & at.easy & (_ITERATIONS * condition**_POWER < self.light_steps)
        # A loop of one turn or none that hands the old matrix on, so that it is not copied.
        _, strong, reusable = lax.while_loop(
            lambda carry: carry[0],
            lambda carry: (~carry[0], *self.strong.build(at, carry[1])),
            (~light, old.strong, jnp.bool_(True)),
        )
        return SwitchedFactor(light, Diagonal(0).build(at, old.light)[0], strong), reusable
