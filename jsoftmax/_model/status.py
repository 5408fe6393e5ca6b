"""How a fit ended."""

import enum


class ConvergenceWarning(UserWarning):
    """A fit ended without reaching the optimum."""


class Status(enum.IntEnum):
    """How a fit ended. `solve` returns these codes in an integer array."""

    CONVERGED = 0
    MAX_ITER = 1
    PRECISION = 2
    SEPARABLE = 3
    INVALID = 4
    UNFITTED = 5

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def message(self) -> str:
        """What happened, and what to do about it."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.CONVERGED: "the fit is proven to be within tol of the optimum",
    Status.MAX_ITER: "the fit used up max_iter iterations; raise max_iter or lam",
    Status.PRECISION: (
        "floating-point precision ran out before tol was proven; raise tol or lam, "
        "or bring the features to similar scales"
    ),
    Status.SEPARABLE: (
        "some rows are separable by unpenalised features, and under separation there is no "
        "finite optimum; use a positive lam and penalty factors"
    ),
    Status.INVALID: (
        "the objective is not finite; look for NaN, infinite or enormous values, "
        "labels outside 0…K−1, and a negative weight or lam"
    ),
    Status.UNFITTED: "the coefficients are not the result of a fit",
}
