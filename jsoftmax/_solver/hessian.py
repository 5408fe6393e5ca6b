"""An estimate of the loss's Hessian to multiply by, for the steps of a penalty with a kink."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jsoftmax._design import matmul
from jsoftmax._objective import sum_classes
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.problem import DAMPING, Problem
from jsoftmax._solver.sampling import sampled_gram, sampled_hessian


class Hessian(NamedTuple):
    """All of it as one block, a block for each class, or only the diagonal."""

    diagonal: Float[Array, "K d+1"]
    shares: Float[Array, "K d+1"]  # of each class in the sum of the diagonals
    blocks: Float[Array, "groups m m"] | None

    @classmethod
    def blank(cls, plan: Plan, width: int, dtype: jnp.dtype) -> Hessian:
        zeros = jnp.zeros((plan.n_classes, width), dtype)
        if plan.kind == "diagonal":
            return cls(zeros, zeros, None)
        size = zeros.size // plan.rank
        return cls(zeros, zeros, jnp.zeros((plan.rank, size, size), dtype))

    def rebuilt(self, plan: Plan, problem: Problem, error: Array, size: Array) -> Hessian:
        curvature, blocks = problem.objective.curvature(error), self.blocks

        def build(k: Array, blocks: Array) -> Array:
            return blocks.at[k].set(sampled_gram(plan, problem, curvature[k], size))

        if blocks is None:
            diagonal = problem.objective.design.square_sums(curvature)
        else:
            if plan.kind == "full":
                blocks = sampled_hessian(plan, problem, error, size).reshape(blocks.shape)
            else:
                blocks = lax.fori_loop(0, len(blocks), build, blocks)
            diagonal = jnp.diagonal(blocks, axis1=1, axis2=2).reshape(self.diagonal.shape)
        diagonal += DAMPING * problem.mean_square + jnp.finfo(error.dtype).tiny ** 0.5
        return Hessian(diagonal, diagonal / sum_classes(diagonal), blocks)

    def times(self, step: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """The product with `step`. What all classes have in common moves no probability."""
        if self.blocks is not None and len(self.blocks) == 1:
            return matmul(self.blocks[0], step.ravel()).reshape(step.shape)
        step = step - sum_classes(self.shares * step)
        if self.blocks is None:
            product = self.diagonal * step
        else:
            product = matmul(step[:, None], self.blocks)[:, 0]
            product -= self.shares * sum_classes(product)
        return product * (len(step) / (len(step) - 1))
