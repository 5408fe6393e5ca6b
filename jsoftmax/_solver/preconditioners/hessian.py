"""An estimate of the loss's Hessian to multiply by, for the steps of a penalty with a kink."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jsoftmax._objective.design import matmul, sum_rows
from jsoftmax._objective.objective import sum_classes
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.preconditioners.centred import Centres
from jsoftmax._solver.preconditioners.subsample import Seen
from jsoftmax._solver.problem import DAMPING
from jsoftmax._solver.sampling import sampled_gram, sampled_hessian


class Hessian(NamedTuple):
    """All of it as one block, a block for each class, or the diagonal and the centres."""

    diagonal: Float[Array, "K d+1"]
    shares: Float[Array, "K d+1"]  # of each class in the sum of the diagonals
    blocks: Float[Array, "groups m m"] | None
    centres: (
        Float[Array, "K d+1"] | None
    )  # without blocks: each class's, times the root of its mass

    @classmethod
    def blank(cls, plan: Plan, width: int, dtype: jnp.dtype) -> Hessian:
        zeros = jnp.zeros((plan.n_classes, width), dtype)
        if plan.form.kind == "diagonal":
            return cls(zeros, zeros, None, zeros)
        size = zeros.size // plan.form.rank
        return cls(zeros, zeros, jnp.zeros((plan.form.rank, size, size), dtype), None)

    def rebuilt(self, plan: Plan, seen: Seen, centres: Centres, size: Array) -> Hessian:
        (problem, error), curvature, blocks, roots = seen, seen.curvature, self.blocks, None

        def build(k: Array, blocks: Array) -> Array:
            return blocks.at[k].set(sampled_gram(plan, problem, curvature[k], size))

        if blocks is None:
            diagonal = problem.objective.design.square_sums(curvature)
            roots = jnp.where(centres.mass > 0, 0.999 * centres.sums * centres.mass**-0.5, 0)
        else:
            if plan.form.kind == "full":
                blocks = sampled_hessian(plan, problem, error, size).reshape(blocks.shape)
            else:
                blocks = lax.fori_loop(0, len(blocks), build, blocks)
            diagonal = jnp.diagonal(blocks, axis1=1, axis2=2).reshape(self.diagonal.shape)
        diagonal += DAMPING * problem.mean_square + jnp.finfo(error.dtype).tiny ** 0.5
        return Hessian(diagonal, diagonal / sum_classes(diagonal), blocks, roots)

    def times(self, step: Float[Array, "K d+1"]) -> Float[Array, "K d+1"]:
        """The product with `step`. What all classes have in common moves no probability."""
        if self.blocks is not None and len(self.blocks) == 1:
            return matmul(self.blocks[0], step.ravel()).reshape(step.shape)
        step = step - sum_classes(self.shares * step)
        if self.blocks is None:
            assert self.centres is not None
            along = sum_rows(self.centres * step)[:, None]
            product = self.diagonal * step + self.centres * (along - self.centres * step)
        else:
            product = matmul(step[:, None], self.blocks)[:, 0]
        product -= self.shares * sum_classes(product)
        return product * (len(step) / (len(step) - 1))
