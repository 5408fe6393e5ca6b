"""The whole Hessian, which makes the steps nearly Newton's: for few parameters."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jsoftmax._solver.cholesky import whiten
from jsoftmax._solver.preconditioners.base import Curvature, Preconditioner
from jsoftmax._solver.preconditioners.factored import Factored, is_resolved
from jsoftmax._solver.preconditioners.hessian import Hessian
from jsoftmax._solver.sampling import CHUNK, sampled_hessian


class Full(Preconditioner):
    """Its inverse Cholesky factor, with the most curved class held still."""

    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        size = (n_classes - 1) * width
        shapes = (n_classes - 1, n_classes), (1, size, size)
        return Factored(*(jnp.zeros(shape, dtype) for shape in shapes))

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        problem = at.pool.problem
        K, same = len(problem.shares), jnp.eye(len(problem.shares), dtype=at.lam.dtype)
        ridge = jnp.diag(problem.ridge(at.lam))[None, :, None, :]
        hessian = self._sampled(at) + (same[:, None, :, None] - 1 / K) * ridge

        still = jnp.argmax(problem.objective.total(at.pool.curvature))
        moving = jnp.arange(K - 1) + (jnp.arange(K - 1) >= still)
        factor, lost = whiten(hessian[moving][:, :, moving].reshape(old.factors.shape[1:]))
        return Factored(same[moving], factor[None]), is_resolved(lost)

    def footprint(self, n_classes: int, width: int) -> int:
        return n_classes * width * (10 * n_classes * width + 3 * min(self.sample, CHUNK))

    @property
    def pool(self) -> int:
        return 4 * self.sample  # room for two doublings

    def _sampled(self, at: Curvature) -> Float[Array, "K d+1 K d+1"]:
        return sampled_hessian(*at.pool, at.sample_size(self.sample), self.sample)


class FullHessian(Full):
    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        return Hessian.blank(n_classes, width, dtype, 1)

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        blocks = self._sampled(at).reshape(old.blocks.shape)
        return Hessian.of(at.pool.problem, jnp.diag(blocks[0]), blocks=blocks), jnp.bool_(True)
