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

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def message(self) -> str:
        """What happened, and what to do about it."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.CONVERGED: "the fit is within tol of the optimum",
    Status.MAX_ITER: "the fit used up max_iter iterations; raise max_iter or lam",
    Status.PRECISION: (
        "floating-point precision ran out before tol was reached; raise tol or lam, "
        "or bring the features to similar scales"
    ),
    Status.SEPARABLE: (
        "the classes are separable, and under separation lam=0 has no finite optimum; "
        "use a positive lam"
    ),
    Status.INVALID: (
        "the objective is not finite; look for NaN, infinite or enormous values, "
        "labels outside 0…K−1, and a negative weight or lam"
    ),
}
