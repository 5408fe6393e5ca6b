"""The proof that holds wherever Newton's method does: `Q = P ⊙ (1 + Δz − ⟨P, Δz⟩)`.

`Δz` is the change of the logits under a Newton step in the parameters that the plain proof cannot
afford: the unpenalised, the steepest, and those on which an L1 penalty is or nearly is active.
The step needs only some of the rows. What it leaves of their gradient, and what rounding hides,
goes into a second step, which is only bounded. A positive `Q` shows too that an optimum exists.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from jsoftmax._design import matmul, sum_rows
from jsoftmax._objective import Objective, sum_classes
from jsoftmax._penalty import Penalty
from jsoftmax._solver.plan import NewtonPlan
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.proof import rounding
from jsoftmax._solver.proof.duality import Doubt, Residuals, as_gap, conjugate_gap, survey
from jsoftmax._solver.proof.newton_system import Slots, System
from jsoftmax._solver.proof.rows import Rows
from jsoftmax._solver.sampling import Sample

_SMOOTHING = 0.02  # the share of the target gap spent on giving an L1 penalty some curvature
_NEAR = 0.02  # a pull this close to the L1 penalty's limit may pass it after the step
_MOST_SHRINKING = 0.9  # of a probability by the first step, which leaves room for the second


class Slopes(NamedTuple):
    """The loss's gradient at one point, with the rounding of each entry."""

    value: Float[Array, ""]
    leak: Float[Array, ""]
    slope: Float[Array, "K d+1"]
    error: Float[Array, "K d+1"]
    squares: Float[Array, "K d+1"]  # at least the Hessian's diagonal
    misplaced: Float[Array, ""]  # the χ length by which rounding has moved `P`
    mass: Float[Array, " K"]  # of each class's curvature
    curvature: Float[Array, " n"]  # of each row, with more say for the small classes

    @classmethod
    def at(cls, problem: Problem, lam: Array, theta: Array) -> Slopes:
        design, (K, width) = problem.objective.design, theta.shape
        original, zero = design.to_original(theta), jnp.zeros_like(design.shift)
        counts = (original != 0).sum(axis=1, keepdims=True).astype(theta.dtype)
        rarity = jnp.where(problem.shares > 0, problem.shares, 1) ** -0.5

        def visit(block: Objective, seen: Residuals) -> tuple[tuple, Array]:
            terms = jnp.sqrt(counts * block.design.X.square_times(original[:, :-1] ** 2, zero))
            terms += abs(original[:, -1:]) + 1 + (0 if block.offset is None else abs(block.offset))
            error = rounding.of_sum(width, theta.dtype) * terms
            misplaced = rounding.shift_of_logits(seen.curvature, block.weights, error)
            sums = jnp.stack([sum_rows(part) for part in (seen.sizes, seen.curvature, misplaced)])
            squares = block.design.X.square_sums(seen.sizes, design.shift)
            return (sums, squares), matmul(rarity, seen.curvature)

        found = survey(problem, lam, theta, visit)
        (sizes, mass, misplaced), squares = found.sums
        squares = jnp.column_stack([squares, sizes]) * design.scale**2
        relative = rounding.of_gradient(design, len(found.rows), K)
        error = relative * jnp.sqrt(sizes[:, None]) * jnp.sqrt(squares)
        error += sizes[:, None] * rounding.of_origin(design, relative)
        return cls(*found[:3], error, squares, jnp.sqrt(misplaced.sum()), mass, found.rows)


class Corrected(NamedTuple):
    """What the proof has shown, and what a Newton step can use again."""

    gap: Float[Array, ""]
    exists: Bool[Array, ""]  # an optimum does
    length: Float[Array, ""]  # of the Newton step, in the Hessian's norm
    noise: Float[Array, ""]  # the same of the gradient's rounding
    system: System
    ridge: Float[Array, "K m"]
    factor: Float[Array, "M M"]


def corrected_bound(
    plan: NewtonPlan,
    problem: Problem,
    lam: Array,
    theta: Array,
    at: Slopes,
    needed: Bool[Array, " d+1"],
    size: Array,
    target: Array,
    noise: Array,
) -> Corrected:
    """Bound the gap, with a step on `size` rows. Columns that are not `needed` repeat others.

    The `target` gap and the `noise` of the last attempt only make the bound tighter.
    """
    penalty, absent, width = problem.objective.penalty, problem.absent, theta.shape[1]
    slots = Slots.of(
        _urgency(penalty, lam, theta, at, noise) * needed, plan.columns, absent, at.mass.argmax()
    )
    pinned, radius = slots.scatter(slots.used, width), lam * penalty.l1
    # The optimum's L1 penalty is at most f, which bounds what this ridge can cost.
    smoothing = _SMOOTHING * target * radius / at.value * radius
    ridge = slots.gather(lam * penalty.l2 + smoothing)
    cost = at.leak + 2 * _SMOOTHING * target * at.value * (radius > 0).any()

    # A norm is at least its linearisation, by any point of the dual ball.
    pull, tilt = lam * penalty.l2 * theta, jnp.zeros_like(radius)
    pull_sums = jnp.where(pinned, pull, 0).sum(axis=0)
    if penalty.kind != "l2":
        wanted = jnp.where(radius > 0, (at.squares * theta - at.slope - pull) / radius, 0)
        wanted, tilt = _balanced(penalty, jnp.where(pinned, wanted, 0), theta, pinned, absent)
        cost += lam * penalty.slack(jnp.where(pinned, theta, 0), wanted)
        pull += radius * penalty.project(wanted)
    pull_sums = slots.gather(pull_sums + radius * tilt)

    importance = jnp.where(at.curvature > rounding.unit(theta.dtype) ** 4, at.curvature, 0)
    rows = Rows(problem.objective, Sample.of(importance * problem.leverage, size).mask(), plan.chunk)
    system = System.of(rows, theta, absent, slots, ridge)
    factor, lost = system.factor(jnp.diag(ridge.ravel()))

    def whitened(gradient: Array, sums: Array) -> Array:
        return matmul(factor, system.pull(gradient[..., None], sums[..., None]))

    changed = -matmul(factor.T, whitened(slots.gather(at.slope + pull), pull_sums))
    step = system.push(changed)[..., 0]
    blocks = factor.T.reshape(*step.shape, -1)
    moved, chi2, leverage = _take_step(rows, theta, absent, system, changed, matmul(blocks, blocks.mT))
    slope, resisted = at.slope + moved, ridge * step
    length = jnp.sqrt(chi2 + (resisted * step).sum())

    # Rounding of the Hessian, and of the whitened features, may have added this share to it.
    variances = jnp.where(slots.curved, (matmul(system.basis.mT, blocks) ** 2).sum(axis=2), 0)
    blur = rounding.of_sum(plan.columns, theta.dtype) ** 2 * variances * slots.gather(at.squares)
    trust = (1 - 4 * lost - 2 * jnp.sqrt(blur.sum())) ** -0.5
    error = at.error + rounding.of_sum(plan.chunk, theta.dtype) * length * jnp.sqrt(at.squares)
    noise = jnp.sqrt((variances * slots.gather(error) ** 2).sum())
    left = slots.gather(slope + pull) + resisted
    left = whitened(left, pull_sums + slots.column_sums(resisted[..., None])[..., 0])
    second = trust * (jnp.linalg.norm(left) + noise)

    free = ~pinned & needed & ~(absent[:, None] & problem.unpenalised(lam))
    softness = jnp.where(free & (at.squares > 0), 1 / (lam * penalty.l2), 0)
    jointly = jnp.sqrt((error**2 * softness).sum())
    jointly += second * jnp.sqrt(2 * (at.squares * softness).sum(axis=1).max())
    doubt = Doubt(error + second * jnp.sqrt(at.squares), jointly)
    cost += conjugate_gap(penalty, lam, theta, at.value, slope, doubt, free)
    excess = cost + (length + second + at.misplaced) ** 2
    exists = (2 * trust * second * leverage < 1) & jnp.isfinite(excess)
    gap = as_gap(jnp.where(exists, excess, jnp.inf), at.value)
    return Corrected(gap, exists, length, noise, system, ridge, factor)


def _urgency(penalty: Penalty, lam: Array, theta: Array, at: Slopes, noise: Array) -> Array:
    """How badly each parameter needs a slot: above 2 if it is unpenalised, and above 1 if an L1
    penalty is active on it. An L1 penalty that holds it safely at zero leaves it none."""
    ridge, radius = lam * penalty.l2, lam * penalty.l1
    steepness = jnp.log1p(at.squares.max(axis=0) / (ridge + radius**2))
    urgency = jnp.broadcast_to(2 - 1 / (1 + steepness), theta.shape)
    if penalty.kind != "l2":
        smooth, sizes = at.slope + ridge * theta, penalty.sizes(theta)
        left = smooth + radius * jnp.where(
            sizes > 0, penalty.signs(theta), penalty.project(-smooth / radius)
        )
        guess = jnp.sqrt(jnp.where(at.squares > 0, jnp.nan_to_num(left) ** 2 / at.squares, 0).sum())
        drift = _NEAR * radius + 4 * (guess + noise) * penalty.sizes(jnp.sqrt(at.squares))
        room = (radius - penalty.sizes(at.slope)) / drift
        urgency = jnp.where(sizes > 0, urgency, jnp.clip(1 - room, 0, 1e6) / (2 - room.clip(max=1)))
    return jnp.where(ridge + radius > 0, urgency, 3)


def _balanced(
    penalty: Penalty, wanted: Array, theta: Array, pinned: Array, absent: Array
) -> tuple[Array, Array]:
    """`V` sums to zero over the classes, so the linearisation should too. Returns it, changed to
    that end where all classes have a slot, and the sums that remain."""
    present = ~absent[:, None]
    if penalty.kind == "group":
        wanted = jnp.where(present, wanted, 0)
        mean = wanted.sum(axis=0) / present.sum(dtype=wanted.dtype)
        return jnp.where(present, wanted - mean, 0), jnp.zeros_like(mean)
    shared, wanted = (pinned | ~present).all(axis=0), penalty.project(wanted)
    loosest = jnp.where(present, abs(wanted) + abs(theta), jnp.inf).argmin(axis=0)
    loosest = shared & (jnp.arange(len(theta))[:, None] == loosest)
    balance = -jnp.where(loosest, 0, wanted).sum(axis=0)
    return jnp.where(loosest, balance.clip(-1, 1), wanted), balance.clip(-1, 1) - balance


def _take_step(
    rows: Rows, theta: Array, absent: Array, system: System, step: Array, covariances: Array
) -> tuple[Array, Array, Array]:
    """How `V` changes from `P` to `Q`, and their χ² divergence. Third, the most by which a further
    step of length one can move a logit, as a share of what is left of its probability."""
    step = jnp.where(system.slots.curved, step.reshape(system.live.shape), 0)

    def visit(carry: tuple[Array, Array, Array], block: Objective, features: Array) -> tuple:
        proba = Residuals.of(block, theta, absent).proba
        whitened = matmul(system.basis, system.slots.features(features))
        logits = matmul(step[:, None], whitened)[:, 0]
        logits -= jnp.take_along_axis(logits, proba.argmax(axis=0)[None], axis=0)
        change = jnp.where(proba > 0, logits - sum_classes(proba * logits) / sum_classes(proba), 0)
        change /= jnp.maximum(-change.min(axis=0) / _MOST_SHRINKING, 1)
        flow = block.weights * proba * change
        reach = jnp.sqrt(abs(whitened * matmul(covariances, whitened)).sum(axis=1))
        reach = jnp.where(proba > 0, reach, 0).max(axis=0) / (1 + change.min(axis=0))
        return (
            carry[0] + matmul(flow, features.T),
            carry[1] + (flow * change).sum(),
            jnp.maximum(carry[2], reach.max()),
        )

    zero, layout = jnp.zeros((), theta.dtype), rows.objective.design.layout
    moved, chi2, reach = rows.reduce(visit, (jnp.zeros_like(theta), zero, zero))
    return *layout.total((moved, chi2)), layout.largest(reach)
