"""A line search on the logits: a trial costs n·K, and never touches `X`."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._objective import Objective

_FLATTER = 0.15  # a step is accepted once the slope has fallen to this share
_MOST_TRIALS = 40


class Point(NamedTuple):
    """Parameters, with all that is known about the objective there."""

    theta: Float[Array, "K d+1"]
    logits: Float[Array, "K n"]
    error: Float[Array, "K n"]
    value: Float[Array, ""]
    gradient: Float[Array, "K d+1"]

    @classmethod
    def at(cls, objective: Objective, theta: Array, lam: Array) -> Point:
        """Evaluate from scratch."""
        logits = objective.logits(theta)
        value, error = objective.value(theta, logits, lam)
        return cls(theta, logits, error, value, objective.gradient(theta, error, lam))


class _Trial(NamedTuple):
    number: Int[Array, ""]
    done: Bool[Array, ""]
    length: Float[Array, ""]
    value: Float[Array, ""]
    slope: Float[Array, ""]
    error: Float[Array, "K n"]
    below: Float[Array, " 2"]  # length and slope of the longest trial short of the minimum
    above: Float[Array, " 2"]  # and of the shortest one past it


def search(
    objective: Objective, lam: Array, start: Point, direction: Float[Array, "K d+1"]
) -> tuple[Point, Float[Array, ""], Float[Array, ""]]:
    """Move near the minimum along `direction`; return the point, the step length and the gain.

    The search follows slopes, which stay accurate long after differences of the objective have
    drowned in rounding. The length and the gain are zero if no step could be trusted.
    """
    change = objective.design.logits(direction)
    slope0 = (start.gradient * direction).sum()
    ceiling = _ceiling(start)

    def try_next(last: _Trial) -> _Trial:
        length = jnp.where(last.number == 0, 1, _next_length(last, slope0))
        # Out of trials, settle for a step short of the minimum: by convexity it does no harm.
        final = (last.number == _MOST_TRIALS) | ~(slope0 < 0)
        length = jnp.where(final, last.below[0], length)
        value, slope, error = _try(objective, lam, start, direction, change, length)
        # Short of the minimum the objective has surely fallen. Past it, that has to be seen.
        fallen = (slope <= 0) | (value <= ceiling + _FLATTER * length * slope0)
        done = ((abs(slope) <= -_FLATTER * slope0) & fallen) | final
        # Far past the minimum the slope levels off, and only the value shows how far.
        here = jnp.stack([length, slope * jnp.maximum(1, value / ceiling / 2)])
        below = jnp.where(slope < 0, here, last.below)
        above = jnp.where(slope < 0, last.above, here)
        return _Trial(last.number + 1, done, length, value, slope, error, below, above)

    end = lax.while_loop(lambda trial: ~trial.done, try_next, _no_trial(start, slope0))
    point = _arrive(objective, lam, start, direction, change, end)
    return point, end.length, -end.length * (slope0 + end.slope) / 2


def backtrack(
    objective: Objective, lam: Array, start: Point, direction: Array, foreseen: Array
) -> tuple[Point, Float[Array, ""], Float[Array, ""]]:
    """As `search`, for a proximal step: whole if that gains a fair share of what was foreseen."""
    change = objective.design.logits(direction)
    slope0 = (start.gradient * direction).sum()

    def gain_at(length: Array, slope: Array) -> Array:
        kink = lam * objective.penalty.growth(start.theta, length * direction)
        return -length * (slope0 + slope) / 2 - kink

    def try_next(last: _Trial) -> _Trial:
        length = jnp.where(last.number == 0, 1, last.length * 0.4)
        length = jnp.where(last.number == _MOST_TRIALS, 0, length)
        value, slope, error = _try(objective, lam, start, direction, change, length)
        wanted = 0.1 * length * foreseen
        done = (gain_at(length, slope) >= wanted) & (value <= _ceiling(start) - wanted)
        last = last._replace(number=last.number + 1, done=done | (length == 0))
        return last._replace(length=length, value=value, slope=slope, error=error)

    end = lax.while_loop(lambda trial: ~trial.done, try_next, _no_trial(start, slope0))
    point = _arrive(objective, lam, start, direction, change, end)
    return point, end.length, gain_at(end.length, end.slope)


def _no_trial(start: Point, slope0: Array) -> _Trial:
    zero = jnp.zeros_like(slope0)
    origin, nowhere = jnp.stack([zero, slope0]), jnp.stack([zero + jnp.inf, zero])
    return _Trial(jnp.int32(0), jnp.bool_(False), zero, zero, zero, start.error, origin, nowhere)


def _try(
    objective: Objective, lam: Array, start: Point, direction: Array, change: Array, length: Array
) -> tuple[Array, Array, Array]:
    """The objective, the slope of its smooth part, and the error, this far along the line."""
    theta = start.theta + length * direction
    value, error = objective.value(theta, start.logits + length * change, lam)
    ridge = lam * (objective.penalty.l2 * theta * direction).sum()
    return value, (objective.weights * error * change).sum() + ridge, error


def _arrive(
    objective: Objective, lam: Array, start: Point, direction: Array, change: Array, end: _Trial
) -> Point:
    theta = start.theta + end.length * direction
    gradient = objective.gradient(theta, end.error, lam)
    return Point(theta, start.logits + end.length * change, end.error, end.value, gradient)


def _ceiling(start: Point) -> Array:
    """The objective at the start, and a few roundings."""
    return start.value + 16 * jnp.finfo(start.value.dtype).eps * (0.01 + start.value)


def _next_length(last: _Trial, slope0: Array) -> Array:
    """The secant's guess at where the slope is zero, kept well inside what is known."""
    (low, low_slope), (high, high_slope) = last.below, last.above
    growth = jnp.where(low_slope > slope0, slope0 / (slope0 - low_slope), 20)
    share = jnp.where(jnp.isfinite(high_slope), low_slope / (low_slope - high_slope), 0)
    between = low + (high - low) * jnp.clip(share, jnp.where(low > 0, 0.1, 1e-6), 0.8)
    bisection = jnp.where((last.number > 3) & (low > 0), jnp.sqrt(low * high), between)
    return jnp.where(jnp.isinf(high), low * jnp.clip(growth, 1.5, 20), bisection)
