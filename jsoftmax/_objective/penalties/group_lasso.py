"""The group lasso (Yuan and Lin 2006), which drops a feature for all classes at once."""

import jax.numpy as jnp
from jax import Array

from jsoftmax._objective.penalties.base import Penalty


class GroupLasso(Penalty):
    grouped = True

    def norms(self, theta: Array) -> Array:
        return jnp.linalg.norm(theta, axis=0, keepdims=True)

    def block_sums(self, values: Array) -> Array:
        return values.sum(axis=0)

    def prox_metric(self, diagonal: Array) -> Array:
        return jnp.where(self.l1 > 0, diagonal.max(axis=0), diagonal)
