"""What the solver asks of a preconditioner."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jsoftmax._solver.preconditioners.low_rank import Centres
from jsoftmax._solver.preconditioners.subsample import Residuals

_FREE_REBUILDS = 3  # each one after these doubles the sample, since the fit has proved hard
_MOST_DOUBLINGS = 12  # enough to reach all rows


class Factor(Protocol):
    """`P`, with `P Pᵀ` close to the inverse Hessian. L-BFGS works in `u`, where `θ = θ₀ + P u`."""

    def matvec(self, u: Array) -> Float[Array, "K d+1"]:
        """`P u`."""

    def rmatvec(self, gradient: Float[Array, "K d+1"]) -> Array:
        """`Pᵀ g`, for a gradient that sums to zero over the classes, as all of ours do."""


class Curvature(NamedTuple):
    """What a preconditioner is built from."""

    pool: Residuals  # all rows, or a subsample
    pool_centres: Centres
    centres: Centres  # of all rows
    lam: Float[Array, ""]
    rebuilds: Array  # so far
    easy: Bool[Array, ""]  # the fit has had few iterations, and no trouble

    def sample_size(self, usual: int) -> Array:
        doublings = jnp.clip(self.rebuilds - _FREE_REBUILDS, 0, _MOST_DOUBLINGS)
        return usual * 2 ** doublings.astype(self.lam.dtype)


@dataclass(frozen=True)
class Preconditioner:
    """The static part of one: its sizes, and how to build its matrix.

    That matrix is a `Factor` for a smooth penalty, and otherwise a `Hessian`.
    """

    sample: int  # rows behind one curvature matrix, until the fit proves hard
    rank: int = 0  # the number of blocks, or of basis vectors

    def blank(self, n_classes: int, width: int, dtype: jnp.dtype) -> Any:
        """Zeros in the shape of the matrix."""
        raise NotImplementedError

    def build(self, at: Curvature, old: Any) -> tuple[Any, Array]:
        """The matrix, which may take the memory of the `old` one, and whether it is reusable: more
        than a first guess, and with none of the curvature lost to rounding."""
        raise NotImplementedError

    def footprint(self, n_classes: int, width: int) -> int:
        """How many numbers it holds while it is built, beyond a few for each parameter."""
        return 0

    @property
    def pool(self) -> int:
        """How many rows it wants to draw its samples from."""
        return self.sample
