"""How much of the Hessian Newton's method and its proofs take on."""

import functools
import math
from typing import NamedTuple

from jsoftmax._solver.planning import rates
from jsoftmax._solver.planning.rates import step_cost
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.sampling import CHUNK

MOST_NEWTON_PARAMETERS = 8192  # a Hessian of half a gigabyte, of which a dozen are held
SOLVE_NEWTON_PARAMETERS = 3200  # under `jit`, their memory is set aside whether it is used or not
_CHEAP_PARAMETERS = 512  # up to here all take part
_STEEPEST_COLUMNS = 32  # that take part where all would be too many
_SPARE_SHARE, _SPARE_COLUMNS = 1.08, 4  # beside a support, for those about to join it
_NEARLY_ALL = 1.1  # within this factor of all columns, all are taken
_ROWS_PER_PARAMETER = 2  # of the first sample: enough for a positive definite Hessian
_TREE_ROWS_PER_COLUMN = 8
_LEAST_SAMPLE, _LEAST_CHUNK = 64, 16  # rows of a device, however small its share or its memory
_PASSES, _TREE_PASSES = 6, 20  # iterations' worth that a turn spends on all of X


class NewtonPlan(NamedTuple):
    """The static choices behind one compiled Newton's method."""

    columns: int  # of each class that take part
    unpenalised: bool  # a feature may be
    steps: bool  # without, it only tries the proof, and compiles in half the time
    sample: int  # each device's rows in the first try of the proof
    chunk: int  # rows written out at a time
    cost: float  # of a turn on all rows, in the units of `rates`
    first_cost: float  # of one on the sample
    complete: bool = False  # it has room for all the parameters that matter
    tree: bool = False  # it only tries the proof on a spanning tree of the classes


def newton_plan(
    shape: Shape, unpenalised: int, support: int | None, allowance: int = MOST_NEWTON_PARAMETERS**2
) -> NewtonPlan | None:
    """The plan for so many unpenalised features, and for a class's `support` under an L1 penalty,
    if that is known. `allowance` bounds each large array."""
    size = functools.partial(_corrected_plan, shape, unpenalised > 0, allowance)
    plan = size(shape.d + 1 if support is None else int(_SPARE_SHARE * support) + _SPARE_COLUMNS)
    if plan and plan.columns > (shape.d if support is None else support):
        return plan._replace(complete=True)
    if plan and plan.columns > unpenalised:
        unknown = support is None and not shape.penalty.smooth
        return plan if unknown else size(unpenalised + _STEEPEST_COLUMNS)
    return _tree_plan(shape, unpenalised, allowance) if unpenalised else None


def _corrected_plan(
    shape: Shape, unpenalised: bool, allowance: int, wanted: int
) -> NewtonPlan | None:
    """The plan for at least `wanted` columns of each class, or as many as may be; None for none.

    Few sizes are used, so that few programs are compiled.
    """
    n, width, K = shape.n, shape.d + 1, shape.n_classes
    most = min(width, min(MOST_NEWTON_PARAMETERS, math.isqrt(allowance)) // K)
    if most < 1:
        return None
    # Up to this size the passes over `X` cost more than the system, so one program serves.
    wanted = max(wanted, 1 << max(0, int(math.log2(step_cost(shape) ** (1 / 3) / K))))
    step = 1 << max(2, (wanted - 1).bit_length() - 3)  # four sizes to an octave
    columns = min(most, -(-wanted // step) * step)
    columns = most if K * most <= _CHEAP_PARAMETERS or _NEARLY_ALL * columns > most else columns
    size = K * columns
    per_row = size * (size + 4 * columns + rates.SLOT) + (4 * K + rates.DENSE_GATHER) * width
    sample = max(_ROWS_PER_PARAMETER * size, int(step_cost(shape) / per_row), CHUNK)
    sample //= shape.devices
    sample = n if 2 * sample > n else max(sample, _LEAST_SAMPLE)
    chunks = -(-sample // max(_LEAST_CHUNK, min(CHUNK, allowance // (size + width))))
    fixed = 3 * size**3 + _PASSES * step_cost(shape)
    cost, first_cost = n * per_row + fixed, sample * per_row + fixed
    return NewtonPlan(columns, unpenalised, True, sample, -(-sample // chunks), cost, first_cost)


def _tree_plan(shape: Shape, unpenalised: int, allowance: int) -> NewtonPlan:
    """If the Gram matrix has no room, the plan only looks for separation."""
    columns = min(shape.d + 1, 1 << unpenalised.bit_length())
    if columns > min(MOST_NEWTON_PARAMETERS, math.isqrt(allowance)):
        columns = 1
    sample = _TREE_ROWS_PER_COLUMN * columns // shape.devices
    chunk = min(shape.n, max(_LEAST_CHUNK, min(CHUNK, allowance // (shape.d + 1))))
    cost = shape.n_classes * (2 * sample + columns) * columns**2 + _TREE_PASSES * step_cost(shape)
    return NewtonPlan(columns, True, False, sample, chunk, cost, cost, tree=True)
