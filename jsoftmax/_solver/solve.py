"""`solve`: the whole fit as one pure function."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jsoftmax._model.status import Status
from jsoftmax._objective import functions
from jsoftmax._objective.penalties import PENALTIES
from jsoftmax._solver.implicit import optimum_tangent
from jsoftmax._solver.planning.shape import Shape, default_device, processor
from jsoftmax._solver.problem import Terms
from jsoftmax._solver.stages import Found, Inputs, Stages, minimise
from jsoftmax._solver.state import Limits
from jsoftmax._validation.defaults import MAX_ITER, TOL
from jsoftmax._validation.settings import penalty_kind

_SUPPORT_STEP = 8  # a support is rounded up to a multiple of this, so that few programs compile


class Solution(NamedTuple):
    """What `solve` returns. `status` holds a `Status` code, and `gap` a proven bound."""

    theta: functions.Params
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]
    n_iter: Int[Array, ""]
    gap: Float[Array, ""]


@functions.keep_wide_labels
def solve(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    n_classes: int,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    l1_ratio: float = 0.0,
    group: bool = False,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
    init: functions.Params | ArrayLike | None = None,
    tol: ArrayLike = TOL,
    max_iter: ArrayLike = MAX_ITER,
) -> Solution:
    """Minimise `loss` to a gap of `tol`, for parameters in the precision of `X` (at least float32).

    The arguments are those of `fit`, but `y` holds labels in 0…n_classes−1, or probabilities.
    Works under `jit` and `vmap`. With `l1_ratio=0` it works under `grad` too, with respect to
    `X`, `lam`, `sample_weight`, `offset`, `penalty_factor` and probabilities in `y`. Bad values
    cannot raise under `jit`: they give NaN parameters and the status `INVALID`.
    """
    if np.ndim(X) != 2:
        raise ValueError(f"X must have shape (n, d), not {np.shape(X)}")
    if n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}")
    penalty, (n, d) = PENALTIES[penalty_kind(l1_ratio, group)], np.shape(X)
    even, device = penalty_factor is None, processor(default_device())
    shape = Shape(n, d, n_classes, None, penalty, even, device)
    terms = fit_intercept, sample_weight, offset, l1_ratio, penalty_factor, standardize
    data = X, y, lam, *terms, tol
    unpenalised = _count_unpenalised(d, lam, penalty_factor)
    # Most fits need no more than the main loop. Where that can be seen, no more is compiled.
    # A `jit` that has all the arguments as constants shows only in the result.
    traced = _is_traced((data, init, max_iter))
    solution: Any = None if traced else _solve(shape, Stages(True, "none"), *data, init, max_iter)
    if traced or _is_traced(solution.status):
        return _solve(shape, Stages(True, "steps", unpenalised), *data, init, max_iter)
    order: Any = ("steps",) if unpenalised[1] else ("proof", "steps")
    for stage in order:
        if int(solution.status) != Status.PRECISION:
            break
        support = int(np.count_nonzero(solution.theta.coef, axis=1).max())
        support += -support % _SUPPORT_STEP
        stages = Stages(False, stage, unpenalised, support if l1_ratio else None)
        left = np.asarray(max_iter, np.int32) - solution.n_iter
        more = _solve(shape, stages, *data, solution.theta, left)
        if not np.isfinite(float(more.gap)):  # there are too many classes for it
            break
        solution = more._replace(n_iter=solution.n_iter + more.n_iter)
    return solution


def _count_unpenalised(d: int, lam: Any, factors: Any) -> tuple[int, int]:
    """The fewest and the most features that may have no penalty."""
    if not _is_traced(lam) and not np.all(lam):
        return d, d
    if _is_traced(factors):
        return 0, d
    zeros = 0 if factors is None else int(np.size(factors) - np.count_nonzero(factors))
    return zeros, d if _is_traced(lam) else zeros


def _is_traced(values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


@partial(jax.jit, static_argnums=(0, 1))
def _solve(shape: Shape, stages: Stages, *arguments: Any) -> Solution:
    X, y, lam, intercept, weights, offset, ratio, factors, standardize, tol, init, most = arguments
    X, K, d = functions.as_matrix(X), shape.n_classes, shape.d
    if jnp.ndim(lam):
        raise ValueError(f"lam must be one number, not of shape {jnp.shape(lam)}; vmap over it")
    init = None if init is None else functions.stack(init, d).astype(X.dtype)
    if init is not None and len(init) != K:
        raise ValueError(f"init has {len(init)} classes, but n_classes is {K}")
    factors = jnp.asarray(jnp.ones(d) if factors is None else factors, X.dtype)
    if factors.shape != (d,):
        raise ValueError(f"penalty_factor must have shape {(d,)}, not {factors.shape}")
    flags = jnp.asarray(intercept), jnp.asarray(standardize), jnp.asarray(ratio, X.dtype)
    terms = Terms(*functions.row_terms(X, y, weights, offset, K), *flags, factors)
    lam = jnp.asarray(lam, X.dtype)
    lam = jnp.where((lam < 0) | (factors < 0).any(), jnp.nan, lam)
    limits = Limits(jnp.asarray(tol, X.dtype), jnp.asarray(most, jnp.int32))
    theta, value, status, n_iter, gap = _optimum(shape, stages, Inputs(X, lam, terms, limits), init)
    converged = status == int(Status.CONVERGED)
    return Solution(functions.unstack(theta), value, converged, status, n_iter, gap)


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
        raise ValueError("solve has a derivative only with l1_ratio=0")
    result = _optimum(shape, stages, *primals)
    both = primals[0], tangents[0]
    inputs, moved = ({"X": X, "lam": lam, **terms._asdict()} for X, lam, terms, _ in both)
    moved = {name: t for name, t in moved.items() if not isinstance(t, SymbolicZero | None)}
    inputs = {name: inputs[name] for name in ("X", "lam", *moved)}
    dots = [zero_from_primal(part, symbolic_zeros=True) for part in result]
    if moved:
        dots[:2] = optimum_tangent(shape, result.theta, inputs, moved, primals[0].terms)
    return result, Found(*dots)
