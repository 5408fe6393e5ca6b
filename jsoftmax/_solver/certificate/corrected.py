"""The proof that holds wherever Newton's method does: `Q = P ⊙ (1 + Δz − ⟨P, Δz⟩)`.

`Δz` is the change of the logits under a Newton step in the parameters that the plain proof cannot
afford: the unpenalised, the steepest, and those on which an L1 penalty is or nearly is active.
The step needs only some of the rows. What it leaves of their gradient, and what rounding hides,
goes into a second step, which is only bounded. A positive `Q` shows too that an optimum exists.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jsoftmax._objective.kernels import matmul
from jsoftmax._solver.certificate import rounding
from jsoftmax._solver.certificate.duality import as_gap
from jsoftmax._solver.certificate.linearisation import Linearisation
from jsoftmax._solver.certificate.newton_system import Chunk, Slots, System
from jsoftmax._solver.certificate.rows import Rows
from jsoftmax._solver.certificate.slopes import Slopes
from jsoftmax._solver.control import when

_SMOOTHING = 0.02  # the share of the target gap spent on giving an L1 penalty some curvature
_NEAR = 0.02  # a gradient this close to the L1 penalty's limit may pass it after the step
_DRIFT = 4  # times the step's guessed length, by which the gradient may move besides
_DEVIATIONS = 3  # allowed where one sum of errors decides, and not the length of many
_FAR_OUT = 1e6  # keeps an urgency finite
_CLOSE_ROWS = 32  # at a time
_MOST_SHRINKING = 0.9  # of a probability by the first step, which leaves room for the second


class Corrected(NamedTuple):
    """What the proof has shown, and what a Newton step can use again."""

    gap: Float[Array, ""]
    exists: Bool[Array, ""]  # an optimum does
    length: Float[Array, ""]  # of the Newton step, in the Hessian's norm
    noise: Float[Array, ""]  # the same of the gradient's rounding
    reach: Float[Array, ""]  # the length that the next choice of slots should allow for
    system: System
    ridge: Float[Array, "K m"]
    factor: Float[Array, "M M"]
    dual: Float[Array, "K d+1"]  # as in `Linearisation`


def corrected_bound(
    at: Slopes, rows: Rows, columns: int, needed: Bool[Array, " d+1"], target: Array, reach: Array
) -> Corrected:
    """Bound the gap by a step on these `rows`, in so many `columns` of each class.

    Columns that are not `needed` repeat others. The `target` gap and the last `reach` only make
    the bound tighter.
    """
    (_, lam, theta), penalty, absent = at[:3], at.problem.objective.penalty, at.problem.absent
    hold = penalty.hold(theta, at.slope, lam)
    held = hold.margin > _DRIFT * (at.error + reach * jnp.sqrt(at.squares))
    urgency = _urgency(at._replace(slope=hold.slope), reach) * needed
    slots = Slots.of(urgency, columns, absent, at.mass.argmax(), held)
    # The optimum's L1 penalty is at most f, so this ridge about `theta` costs at most 2 · spare.
    radius, spare = lam * penalty.l1, _SMOOTHING * target * at.value
    ridge = slots.gather(lam * penalty.l2 + spare * (radius / at.value) ** 2)
    system = System.of(rows, theta, absent, slots, ridge)
    factor, lost = system.factor(jnp.diag(ridge.ravel()))
    linear = Linearisation.of(penalty, lam, at.slope, system, factor, spare / theta.size, held)

    def whitened(slope: Array, resisted: Array) -> Array:
        sums = linear.sums + slots.column_sums(resisted[..., None])[..., 0]
        gradient = system.gradient(slots.gather(slope), linear.subgradient + resisted, sums)
        return matmul(factor, gradient)

    step = -matmul(factor.T, whitened(at.slope, 0 * ridge))
    moved, chi2 = _take_step(system, step)
    pushed = system.matvec(step)[..., 0]
    slope, first = at.slope + moved, jnp.sqrt(chi2 + (ridge * pushed**2).sum())
    left = jnp.linalg.norm(whitened(slope, ridge * pushed))

    # How the second step responds to an error in each entry of the gradient.
    responses = matmul(system.basis.mT, factor.T.reshape(*ridge.shape, -1))
    responses *= slots.curved[..., None]
    variances = (responses**2).sum(axis=2)
    error = at.error + rounding.of_sum(rows.chunk, theta.dtype) * first * jnp.sqrt(at.squares)
    noise = jnp.sqrt((variances * slots.gather(error) ** 2).sum())
    # Rounding of the Hessian, and of the whitened features, may have overstated it by a share.
    blur = rounding.of_sum(columns, theta.dtype) ** 2 * variances * slots.gather(at.squares)
    trust = rounding.of_factor(lost + jnp.sqrt(blur.sum()) / 2)
    second = trust * (left + noise)

    free = ~slots.scatter(slots.used, len(needed)) & needed
    cost = linear.slack + 2 * spare * (radius > 0).any()
    outside = _outside(at._replace(slope=slope, error=error), second, free, held)
    excess = cost + outside + (first + second + at.misplaced) ** 2

    def by_source() -> Array:  # most of the second step's length may lie along one steep column
        sources = (_DEVIATIONS * slots.gather(error)[..., None] * responses).reshape(factor.shape)
        rest = left + (trust**2 - 1) * second
        return 2**0.5 * jnp.vstack([matmul(sources, factor), rest * factor])

    exists = jnp.isfinite(excess)
    root = trust * second * factor
    if rows.careful is not False:
        root = when(exists & rows.careful, by_source, jnp.vstack([root, 0 * root]))
    exists = when(exists, lambda: _stays_positive(system, step, root), exists)
    gap = as_gap(jnp.where(exists, excess, jnp.inf), at.value, at.unsure)
    at_rest = jnp.sqrt((variances * slots.gather(at.error) ** 2).sum())
    reach = at_rest + jnp.where(outside > target * at.value, first, 0)
    return Corrected(gap, exists, first, at_rest, reach, system, ridge, factor, linear.dual)


def _outside(at: Slopes, length: Array, free: Array, held: Array) -> Float[Array, ""]:
    """The conjugate gap of the parameters without a slot, for a dual point within this `length`.

    One that its bound holds at all such points costs nothing. In a group with slots it has to.
    """
    penalty = at.problem.objective.penalty
    if not penalty.bounded:
        return at.conjugate_gap(length, free)
    sure = penalty.hold(at.theta, at.slope, at.lam).margin > at.error + length * jnp.sqrt(
        at.squares
    )
    grouped = penalty.grouped & (at.lam * penalty.l1 > 0)
    split = grouped & ~free.all(axis=0)
    gap = at.conjugate_gap(length, free & ~(held & sure & (split | ~grouped)))
    return jnp.where((split & free & held & ~sure).any(), jnp.inf, gap)


def _urgency(at: Slopes, reach: Array) -> Array:
    """How badly each parameter needs a slot: above 2 if it is unpenalised, and above 1 if an L1
    penalty is active on it. An L1 penalty that holds it safely at zero leaves it none."""
    penalty, theta = at.problem.objective.penalty, at.theta
    ridge, radius = at.lam * penalty.l2, at.lam * penalty.l1
    steepness = jnp.log1p(at.squares.max(axis=0) / (ridge + radius**2))
    urgency = jnp.broadcast_to(2 - 1 / (1 + steepness), theta.shape)
    if not penalty.smooth:
        smooth, sizes = at.slope + ridge * theta, penalty.norms(theta)
        dual = jnp.where(sizes > 0, penalty.signs(theta), penalty.project(-smooth / radius))
        left = smooth + radius * dual
        guess = jnp.sqrt(jnp.where(at.squares > 0, jnp.nan_to_num(left) ** 2 / at.squares, 0).sum())
        drift = _NEAR * radius + _DRIFT * (guess + reach) * penalty.norms(jnp.sqrt(at.squares))
        room = (radius - penalty.norms(at.slope)) / drift
        at_zero = jnp.clip(1 - room, 0, _FAR_OUT) / (2 - room.clip(max=1))
        urgency = jnp.where((sizes > 0) | (radius == 0), urgency, at_zero)
    return jnp.where(ridge + radius > 0, urgency, 3)


def _changes(system: System, step: Array, chunk: Chunk) -> Float[Array, "K n"]:
    """`Q / P − 1` after `step`, cut short on a row that it would leave without room."""
    step, proba = jnp.where(system.slots.curved, step.reshape(system.live.shape), 0), chunk.proba
    step = matmul(step[:, None], system.basis)
    logits = matmul(step, system.slots.features(chunk.features))[:, 0]
    logits -= jnp.take_along_axis(logits, proba.argmax(axis=0)[None], axis=0)
    change = jnp.where(proba > 0, logits - (proba * logits).sum(axis=0), 0)
    return change / jnp.maximum(-change.min(axis=0) / _MOST_SHRINKING, 1)


def _take_step(system: System, step: Array) -> tuple[Array, Array]:
    """How `V` changes from `P` to `Q`, and their χ² divergence."""

    def visit(sums: tuple[Array, Array], chunk: Chunk) -> tuple[Array, Array]:
        change = _changes(system, step, chunk)
        flow = chunk.weights * chunk.proba * change
        return sums[0] + matmul(flow, chunk.features.T), sums[1] + (flow * change).sum()

    nothing = jnp.zeros_like(system.theta), jnp.zeros((), step.dtype)
    return system.rows.total(system.reduce(visit, nothing))


def _stays_positive(system: System, step: Array, root: Array) -> Bool[Array, ""]:
    """Whether `Q` does, under a further step `u @ root` for any `u` of length one."""
    blocks = root.T.reshape(*system.live.shape, -1)
    covariances, ones = matmul(blocks, blocks.mT), jnp.ones(blocks.shape[1], root.dtype)

    def visit(most: Array, chunk: Chunk) -> Array:
        left, whitened = 1 + _changes(system, step, chunk).min(axis=0), chunk.whitened
        reach = jnp.sqrt(abs(matmul(ones, whitened * matmul(covariances, whitened))))
        reach = 2 * jnp.where(chunk.proba > 0, reach, 0).max(axis=0) / left
        if system.rows.careful is False:
            return jnp.maximum(most, reach.max())

        # That is far too much where classes move together, as on a huge row or repeated columns.
        def look_closely(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            most, reach = carry
            worst = lax.top_k(reach, min(_CLOSE_ROWS, len(reach)))[1]
            moves, near = matmul(whitened[..., worst].mT, blocks), chunk.proba[:, worst]
            moves -= (near[..., None] * moves).sum(axis=0)
            closely = jnp.where(near > 0, jnp.linalg.norm(moves, axis=2), 0).max(axis=0)
            return jnp.maximum(most, (closely / left[worst]).max()), reach.at[worst].set(0)

        most, reach = lax.while_loop(
            lambda carry: (carry[0] < 1) & (carry[1].max() >= 1), look_closely, (most, reach)
        )
        return jnp.maximum(most, reach.max())

    most = jnp.nan_to_num(system.reduce(visit, jnp.zeros((), step.dtype)), nan=1)
    return system.rows.objective.design.layout.largest(most) < 1
