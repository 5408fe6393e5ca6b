"""Line searches. A trial is one pass over `X`, so they make the most of the first."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jsoftmax._objective.objective import Objective, Point
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR

# Wolfe's conditions (Nocedal and Wright 2006, section 3.1), with their c₁ and c₂.
_ARMIJO = 0.1
_CURVATURE = 0.7
# A line that is this close to a parabola, as a share of the decrease, is taken for one, if the
# trial's slope lies between these multiples of the first.
_PARABOLA = 0.03
_LONGEST_EXTRAPOLATION, _LONGEST_OVERSHOOT = 0.45, -4
_GROWTH = 1.5, 20  # of a trial over one that fell short
_SAFEGUARD = 0.1, 0.8  # of the bracket, between which a trial is kept; nearer to a start at zero
_NEAREST = 1e-4
_INTERPOLATIONS = 4  # after these the bracket is bisected
_BACKTRACKING = 0.4
_ROUNDINGS = 16  # of the objective, by which it may seem to have risen
_LEGIBLE = 30  # times that, before differences of the objective are believed
# Enough to cross all lengths that float32 can tell apart.
_MOST_TRIALS = 40
_MOST_SHORTENINGS = 24


class Oracle(NamedTuple):
    """The objective at one λ."""

    objective: Objective
    lam: Float[Array, ""]
    keep: bool = False  # the residuals

    def __call__(self, theta: Array) -> Point:
        return self.objective.evaluate(theta, self.lam, self.keep)

    def increase(self, theta: Array, step: Array) -> Float[Array, ""]:
        """Of the nonsmooth part."""
        return self.lam * self.objective.penalty.increase(theta, step)


class _Trial(NamedTuple):
    number: Int[Array, ""]
    done: Bool[Array, ""]
    length: Float[Array, ""]
    slope: Float[Array, ""]
    point: Point
    below: Float[Array, " 3"]  # length, slope and value of the longest trial short of the minimum
    above: Float[Array, " 3"]  # and of the shortest one past it


def wolfe_search(
    at: Oracle, start: Point, direction: Array, moving: Array, extrapolate: Array
) -> tuple[Point, Float[Array, ""], Float[Array, ""]]:
    """Move near the minimum along `direction`; return the point, the step length and the decrease.

    The search follows slopes, which stay accurate long after differences of the objective have
    drowned in rounding (Hager and Zhang 2005). The length is zero if no step could be trusted.
    Unless `moving`, it only evaluates the start. It may `extrapolate` beyond its last trial.
    """
    slope0, rounding = (start.gradient * direction).sum(), _rounding(start)
    ceiling = start.value + rounding

    def on_parabola(length: Array, slope: Array, value: Array) -> Array:
        fall = length * (slope0 + slope) / 2
        fits = abs(value - start.value - fall) <= rounding - _PARABOLA * length * slope0
        near = slope > _LONGEST_EXTRAPOLATION * slope0 * extrapolate
        near &= slope < _LONGEST_OVERSHOOT * slope0
        return fits & near

    def try_next(last: _Trial) -> _Trial:
        length = jnp.where(last.number == 0, 1, _next_length(last, slope0, rounding))
        # Out of trials, settle for a step short of the minimum: by convexity it does no harm.
        final = (last.number == _MOST_TRIALS) | ~(slope0 < 0) | ~moving
        length = jnp.where(final, last.below[0], length)
        point = at(_along(start, direction, length))
        value, slope = point.value, (point.gradient * direction).sum()
        # Short of the minimum the objective has surely fallen. Past it, that has to be seen.
        fallen = (slope <= 0) | (value <= ceiling + _ARMIJO * length * slope0)
        flat = (abs(slope) <= -_CURVATURE * slope0) & fallen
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


def armijo_search(
    at: Oracle, start: Point, direction: Array, foreseen: Array, moving: Array
) -> tuple[Point, Float[Array, ""], Float[Array, ""]]:
    """As `wolfe_search`, for a proximal step: backtrack to a share of the `foreseen` decrease."""
    slope0 = (start.gradient * direction).sum()

    def decrease_at(length: Array, slope: Array) -> Array:
        return -length * (slope0 + slope) / 2 - at.increase(start.theta, length * direction)

    def try_next(last: _Trial) -> _Trial:
        length = jnp.where(last.number == 0, 1, last.length * _BACKTRACKING)
        length = jnp.where((last.number == _MOST_SHORTENINGS) | ~moving, 0, length)
        point = at(_along(start, direction, length))
        slope, least = (point.gradient * direction).sum(), _ARMIJO * length * foreseen
        fallen = point.value <= start.value + _rounding(start) - least
        done = ((decrease_at(length, slope) >= least) & fallen) | (length == 0)
        return _Trial(last.number + 1, done, length, slope, point, last.below, last.above)

    end = lax.while_loop(lambda trial: ~trial.done, try_next, _no_trial(start, slope0))
    return end.point, end.length, decrease_at(end.length, end.slope)


def _along(start: Point, direction: Array, length: Array) -> Array:
    return jnp.where(length > 0, start.theta + length * direction, start.theta)


def _no_trial(start: Point, slope0: Array) -> _Trial:
    zero = jnp.zeros_like(slope0)
    origin, nowhere = jnp.stack([zero, slope0, start.value]), jnp.full(3, jnp.inf, zero.dtype)
    return _Trial(jnp.int32(0), jnp.bool_(False), zero, zero, start, origin, nowhere)


def _rounding(start: Point) -> Array:
    return _ROUNDINGS * jnp.finfo(start.value.dtype).eps * (OBJECTIVE_FLOOR + start.value)


def _next_length(last: _Trial, slope0: Array, rounding: Array) -> Array:
    """A guess at where the slope is zero, kept well inside what is known.

    The slope is taken to rise evenly over the widest stretch that the values allow. On a parabola
    that is the whole bracket; far past the minimum, where the slope levels off, it is the start.
    """
    (low, low_slope, low_value), (high, high_slope, high_value) = last.below, last.above
    growth = jnp.where(low_slope > slope0, slope0 / (slope0 - low_slope), jnp.inf)
    width, rise = high - low, high_slope - low_slope
    middle = (high_slope - (high_value - low_value) / width) / rise
    middle = jnp.where(rise * width > _LEGIBLE * rounding, jnp.clip(middle, 0, 1), 0.5)
    first, last_ = jnp.maximum(0, 2 * middle - 1), jnp.minimum(1, 2 * middle)
    share = jnp.nan_to_num(first - (last_ - first) * low_slope / rise)
    between = low + width * share.clip(jnp.where(low > 0, _SAFEGUARD[0], _NEAREST), _SAFEGUARD[1])
    between = jnp.where((last.number > _INTERPOLATIONS) & (low > 0), jnp.sqrt(low * high), between)
    return jnp.where(jnp.isinf(high), low * jnp.clip(growth, *_GROWTH), between)
