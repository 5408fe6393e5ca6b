"""The L2 penalty (Hoerl and Kennard 1970)."""

from jax import Array

from jsoftmax._objective.penalties.base import Penalty


class Ridge(Penalty):
    smooth = True

    def value(self, theta: Array) -> Array:
        return (self.l2 * theta**2).sum() / 2
