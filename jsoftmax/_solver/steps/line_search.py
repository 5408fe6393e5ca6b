"""Line searches. A trial is one pass over `X`, so they make the most of the first."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._objective.penalties import Penalty

_FLATTER = 0.7  # a step is accepted once the slope has fallen to this share
_STRAIGHT = 0.03  # how far, as a share of the gain, the line may be from a parabola
_MOST_TRIALS = 40
_MOST_SHORTENINGS = 24


class Point(NamedTuple):
    """Parameters, with all that is known about the objective there."""

    theta: Float[Array, "K d+1"]
    value: Float[Array, ""]
    gradient: Float[Array, "K d+1"]
    error: Float[Array, "K n"] | None  # if the plan keeps it


Evaluate = Callable[[Array], Point]


class _Trial(NamedTuple):
    number: Int[Array, ""]
    done: Bool[Array, ""]
    length: Float[Array, ""]
    slope: Float[Array, ""]
    point: Point
    below: Float[Array, " 3"]  # length, slope and value of the longest trial short of the minimum
    above: Float[Array, " 3"]  # and of the shortest one past it


def search(
    at: Evaluate, start: Point, direction: Array, moving: Array, bold: Array
) -> tuple[Point, Float[Array, ""], Float[Array, ""]]:
    """Move near the minimum along `direction`; return the point, the step length and the gain.

    The search follows slopes, which stay accurate long after differences of the objective have
    drowned in rounding. The length and the gain are zero if no step could be trusted. Unless
    `moving`, it only evaluates the start anew. Only if `bold` may it end beyond its last trial.
    """
    slope0, rounding = (start.gradient * direction).sum(), _rounding(start)
    ceiling = start.value + rounding

    def on_parabola(length: Array, slope: Array, value: Array) -> Array:
        fall = length * (slope0 + slope) / 2
        fits = abs(value - start.value - fall) <= rounding - _STRAIGHT * length * slope0
        return fits & (slope > 0.45 * slope0 * bold) & (slope < -4 * slope0)

    def try_next(last: _Trial) -> _Trial:
        length = jnp.where(last.number == 0, 1, _next_length(last, slope0, rounding))
        # Out of trials, settle for a step short of the minimum: by convexity it does no harm.
        final = (last.number == _MOST_TRIALS) | ~(slope0 < 0) | ~moving
        length = jnp.where(final, last.below[0], length)
        point = at(_along(start, direction, length))
        value, slope = point.value, (point.gradient * direction).sum()
        # Short of the minimum the objective has surely fallen. Past it, that has to be seen.
        fallen = (slope <= 0) | (value <= ceiling + 0.1 * length * slope0)
        flat = (abs(slope) <= -_FLATTER * slope0) & fallen
        done = flat | on_parabola(length, slope, value) | final
        here = jnp.stack([length, slope, value])
        below = jnp.where(slope < 0, here, last.below)
        above = jnp.where(slope < 0, last.above, here)
        return _Trial(last.number + 1, done, length, slope, point, below, above)

    end = lax.while_loop(lambda trial: ~trial.done, try_next, _no_trial(start, slope0))
    # On a parabola the gradient changes linearly, so the minimum is reached without another pass.
    exact = on_parabola(end.length, end.slope, end.point.value) & (end.length > 0)
    share = jnp.where(exact, slope0 / (slope0 - end.slope), 1)
    length, slope = share * end.length, jnp.where(exact, 0, end.slope)
    point = end.point._replace(
        theta=_along(start, direction, length),
        value=end.point.value + (length - end.length) * end.slope / 2,
        gradient=end.point.gradient + (share - 1) * (end.point.gradient - start.gradient),
    )
    return point, length, -length * (slope0 + slope) / 2


def backtrack(
    at: Evaluate,
    penalty: Penalty,
    lam: Array,
    start: Point,
    direction: Array,
    foreseen: Array,
    moving: Array,
) -> tuple[Point, Float[Array, ""], Float[Array, ""]]:
    """As `search`, for a proximal step: whole if that gains a fair share of what was foreseen."""
    slope0 = (start.gradient * direction).sum()

    def gain_at(length: Array, slope: Array) -> Array:
        kink = lam * penalty.growth(start.theta, length * direction)
        return -length * (slope0 + slope) / 2 - kink

    def try_next(last: _Trial) -> _Trial:
        length = jnp.where(last.number == 0, 1, last.length * 0.4)
        length = jnp.where((last.number == _MOST_SHORTENINGS) | ~moving, 0, length)
        point = at(_along(start, direction, length))
        slope, least = (point.gradient * direction).sum(), 0.1 * length * foreseen
        fallen = point.value <= start.value + _rounding(start) - least
        done = ((gain_at(length, slope) >= least) & fallen) | (length == 0)
        return _Trial(last.number + 1, done, length, slope, point, last.below, last.above)

    end = lax.while_loop(lambda trial: ~trial.done, try_next, _no_trial(start, slope0))
    return end.point, end.length, gain_at(end.length, end.slope)


def _along(start: Point, direction: Array, length: Array) -> Array:
    return jnp.where(length > 0, start.theta + length * direction, start.theta)


def _no_trial(start: Point, slope0: Array) -> _Trial:
    zero = jnp.zeros_like(slope0)
    origin, nowhere = jnp.stack([zero, slope0, start.value]), jnp.full(3, jnp.inf, zero.dtype)
    return _Trial(jnp.int32(0), jnp.bool_(False), zero, zero, start, origin, nowhere)


def _rounding(start: Point) -> Array:
    """A few roundings of the objective."""
    return 16 * jnp.finfo(start.value.dtype).eps * (0.01 + start.value)


def _next_length(last: _Trial, slope0: Array, rounding: Array) -> Array:
    """A guess at where the slope is zero, kept well inside what is known.

    The slope is taken to rise evenly over the widest stretch that the values allow. On a parabola
    that is the whole bracket; far past the minimum, where the slope levels off, it is the start.
    """
    (low, low_slope, low_value), (high, high_slope, high_value) = last.below, last.above
    growth = jnp.where(low_slope > slope0, slope0 / (slope0 - low_slope), 20)
    width, rise = high - low, high_slope - low_slope
    middle = (high_slope - (high_value - low_value) / width) / rise
    middle = jnp.where(rise * width > 30 * rounding, jnp.clip(middle, 0, 1), 0.5)
    first, last_ = jnp.maximum(0, 2 * middle - 1), jnp.minimum(1, 2 * middle)
    share = jnp.nan_to_num(first - (last_ - first) * low_slope / rise)
    between = low + width * jnp.clip(share, jnp.where(low > 0, 0.1, 1e-4), 0.8)
    bisection = jnp.where((last.number > 4) & (low > 0), jnp.sqrt(low * high), between)
    return jnp.where(jnp.isinf(high), low * jnp.clip(growth, 1.5, 20), bisection)
