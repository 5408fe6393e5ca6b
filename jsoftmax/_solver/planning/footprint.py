"""How much memory a plan takes on each device, and the best plan that fits."""

import functools
from collections.abc import Iterator

from jsoftmax._solver.planning.plan import MOST_ALLOWANCE, Plan, make_plan
from jsoftmax._solver.planning.shape import Shape

_LEAST_ALLOWANCE = 2**13  # numbers; below, the vectors of rows and parameters are all that is left


def footprint(shape: Shape, plan: Plan, lanes: int) -> int:
    """How many numbers a fit holds at its peak, apart from `X`, soft labels and offsets.

    The factors count the arrays of each size; a test holds them against the compiler's own account.
    """
    n, K, size = shape.n, shape.n_classes, plan.layout.block or shape.n
    width = (n if plan.in_span else shape.d) + 1
    rows = 20 * n + 6 * n * shape.d * plan.in_span
    parameters = lanes * K * (width * (56 if plan.penalty.smooth else 96) + 8 * shape.d)
    columns = 64 * width if shape.stored else width * (192 + 4 * size)
    block = (n if plan.layout.at_once else size) * 6 * K * lanes
    if plan.watch:
        gathered = width * (plan.pool if plan.pool < n else 0) * (1 + 2 * shape.streamed)
        residuals = 7 * K * plan.pool + gathered + plan.watch * (3 * width + 3 * K * (1 + lanes))
    else:
        residuals = K * n * (6 + 4 * lanes)
    curvature = plan.form.preconditioner.footprint(K, width)
    proof = lanes * (8 * K**2 + (shape.stored or size * width) // 4)
    return proof + rows + parameters + columns + block + residuals + curvature


def _plans(shape: Shape, hard: bool = False) -> Iterator[Plan]:
    """From the fastest to the leanest."""
    powers = range(
        MOST_ALLOWANCE[shape.processor].bit_length() - 1, _LEAST_ALLOWANCE.bit_length() - 2, -1
    )
    return (make_plan(shape, hard, 1 << power) for power in powers)


def best_plan(shape: Shape, lanes: int, room: float, hard: bool = False) -> Plan | None:
    """The first plan that holds at most `room` numbers."""
    fitting = (plan for plan in _plans(shape, hard) if footprint(shape, plan, lanes) <= room)
    return next(fitting, None)


@functools.lru_cache(1024)
def least_footprint(shape: Shape, lanes: int) -> int:
    return min(footprint(shape, plan, lanes) for plan in _plans(shape))
