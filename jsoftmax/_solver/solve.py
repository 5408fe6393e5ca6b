"""The stages of `solve` as one jitted function, with its rules for `vmap` and `grad`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jaxtyping import Bool, Float, Int

from jsoftmax._model.status import Status
from jsoftmax._objective import functions
from jsoftmax._solver.implicit import optimum_tangent
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.problem import Terms
from jsoftmax._solver.stages import Found, Inputs, Stages, minimise
from jsoftmax._solver.state import Limits


class Solution(NamedTuple):
    """What `solve` returns. `status` holds a `Status` code, and `gap` a proven bound."""

    theta: functions.Params
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]
    n_iter: Int[Array, ""]
    gap: Float[Array, ""]


@partial(jax.jit, static_argnums=(0, 1))
def solve_stages(shape: Shape, stages: Stages, *arguments: Any) -> Solution:
    X, y, lam, intercept, weights, offset, ratio, factors, *rest = arguments
    bounds, standardize, tol, init, most = rest
    X, K, d = functions.as_matrix(X), shape.n_classes, shape.d
    if jnp.ndim(lam):
        raise ValueError(f"lam must be one number, not of shape {jnp.shape(lam)}; vmap over it")
    init = None if init is None else functions.stack(init, d).astype(X.dtype)
    if init is not None and len(init) != K:
        raise ValueError(f"init has {len(init)} classes, but n_classes is {K}")
    factors = jnp.asarray(jnp.ones(d) if factors is None else factors, X.dtype)
    if factors.shape != (d,):
        raise ValueError(f"penalty_factor must have shape {(d,)}, not {factors.shape}")
    box = None if bounds is None else _as_box(bounds, (K, d), X.dtype)
    flags = jnp.asarray(intercept), jnp.asarray(standardize), jnp.asarray(ratio, X.dtype)
    terms = Terms(*functions.row_terms(X, y, weights, offset, K), *flags, factors, box)
    lam = jnp.asarray(lam, X.dtype)
    lam = jnp.where((lam < 0) | (factors < 0).any(), jnp.nan, lam)
    lam = lam if box is None else jnp.where((box[0] <= box[1]).all(), lam, jnp.nan)
    limits = Limits(jnp.asarray(tol, X.dtype), jnp.asarray(most, jnp.int32))
    theta, value, status, n_iter, gap = _optimum(shape, stages, Inputs(X, lam, terms, limits), init)
    converged = status == int(Status.CONVERGED)
    return Solution(functions.unstack(theta), value, converged, status, n_iter, gap)


def _as_box(bounds: tuple[Any, Any], shape: tuple[int, int], dtype: Any) -> Float[Array, "2 K d"]:
    sides = (
        end if side is None else side for side, end in zip(bounds, (-jnp.inf, jnp.inf), strict=True)
    )
    return jnp.stack([jnp.broadcast_to(jnp.asarray(side, dtype), shape) for side in sides])


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _optimum(shape: Shape, stages: Stages, inputs: Inputs, init: Array | None) -> Found:
    """Under `vmap`, a CPU solves lanes with an `X` of their own one after another.

    Such lanes have no product to share, and alone each stays in the cache and waits for no other.
    """
    function = partial(minimise, shape, stages)
    in_turn, chosen = sequential_vmap(function), custom_vmap(function)

    @chosen.def_vmap
    def _(size: int, batched: Any, *args: Any) -> Any:
        axes = tuple(jax.tree.map(lambda mapped: 0 if mapped else None, batched))
        apart = batched[0].X and shape.processor == "cpu"
        result = jax.vmap(in_turn if apart else function, axes)(*args)
        return result, jax.tree.map(lambda _: True, result)

    return chosen(inputs, init)


@partial(_optimum.defjvp, symbolic_zeros=True)
def _optimum_jvp(shape: Shape, stages: Stages, primals: Any, tangents: Any) -> Any:
    if not shape.penalty.smooth:
        raise ValueError("solve has a derivative only with l1_ratio=0, and without bounds")
    result = _optimum(shape, stages, *primals)
    both = primals[0], tangents[0]
    inputs, moved = ({"X": X, "lam": lam, **terms._asdict()} for X, lam, terms, _ in both)
    moved = {name: t for name, t in moved.items() if not isinstance(t, SymbolicZero | None)}
    inputs = {name: inputs[name] for name in ("X", "lam", *moved)}
    dots = [zero_from_primal(part, symbolic_zeros=True) for part in result]
    if moved:
        dots[:2] = optimum_tangent(shape, result.theta, inputs, moved, primals[0].terms)
    return result, Found(*dots)
