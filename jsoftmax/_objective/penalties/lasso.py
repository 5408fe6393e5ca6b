"""The L1 penalty (Tibshirani 1996), which sets single coefficients to zero."""

from jax import Array

from jsoftmax._objective.penalties.base import Penalty


class Lasso(Penalty):
    def centred(self, n_classes: int) -> Array:
        """L1 prefers a median of zero to a mean of zero."""
        return (self.l1 == 0) | (n_classes == 2)
