"""What to do for a problem of a given shape. Nothing here looks at the data."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from jsoftmax._objective.design import Layout
from jsoftmax._objective.penalties import Kind
from jsoftmax._solver.planning.form import Form, choose_form, light_steps, step_cost
from jsoftmax._solver.planning.shape import Shape

MOST_ALLOWANCE = 2**27
MOST_NEWTON_PARAMETERS = 8192
_STEEPEST_COLUMNS = 32  # that take part in it where all would be too many
_SPARE_COLUMNS = 1.08
_CHEAP_NEWTON_PARAMETERS = 512
_ROWS_PER_PARAMETER = 2
_TREE_ROWS_PER_COLUMN = 8
_STEPS_PER_COMPILATION = 10  # worth taking in every call, to spare the first a second program
_MOST_SPAN_ROWS = 2048
_CHEAP_SPAN_ROWS = 256
_CACHED_ELEMENTS = 2**22  # what a CPU keeps near between the two products
_CHEAP_ERRORS = 2**21


class Plan(NamedTuple):
    """The static choices behind one compiled solver."""

    n_classes: int
    penalty: Kind
    in_span: bool  # work in the span of the rows
    layout: Layout
    form: Form  # of the preconditioner
    light_steps: int  # that a diagonal may take in its place; 0 to have none
    pool: int  # each device's rows that a preconditioner is built from
    watch: int  # those on which it is watched; 0 if every row's error is kept
    newton_steps: float  # iterations that are better spent than a try of the corrected proof


class NewtonPlan(NamedTuple):
    """The static choices behind one compiled Newton's method."""

    columns: int  # of each class that take part
    unpenalised: bool  # a feature may be
    steps: bool  # without, it only tries the proof, and compiles in half the time
    sample: int  # each device's rows in the first try of the proof
    chunk: int  # rows written out at a time
    cost: float  # of a turn on all rows, in the units of `Form`
    first_cost: float  # of one on the sample
    complete: bool = False  # it has room for all the parameters that matter
    tree: bool = False  # it only tries the proof on a spanning tree of the classes


@functools.lru_cache(1024)
def make_plan(shape: Shape, hard: bool = False, allowance: int = MOST_ALLOWANCE) -> Plan:
    """The plan that suits this shape or, if `hard`, the strongest.

    `allowance` bounds the numbers in each of a block of rows, the errors and the preconditioner.
    """
    n, d, K = shape[:3]
    in_span = (
        shape.rotatable
        and shape.span
        and n <= (_MOST_SPAN_ROWS if hard else min(_CHEAP_SPAN_ROWS, d / 8))
        and 1.25 * n < d <= allowance / n
        and not (shape.whole or shape.streamed or shape.devices > 1)
    )
    shape = shape._replace(d=n) if in_span else shape
    form = choose_form(shape, hard, allowance)
    newton_steps = _newton_steps(shape._replace(d=d), form)
    if shape.stored is not None or shape.whole:
        return Plan(
            K, shape.penalty, in_span, Layout(n, shape.devices), form, 0, n, 0, newton_steps
        )
    light = light_steps(shape, form) if shape.rotatable and not hard else 0
    pool, watch = _stand_ins(shape, form, hard, allowance)
    layout = _layout(shape, watch, allowance)
    return Plan(K, shape.penalty, in_span, layout, form, light, pool, watch, newton_steps)


def newton_plan(
    shape: Shape, unpenalised: int, support: int | None, allowance: int = MOST_ALLOWANCE
) -> NewtonPlan | None:
    """The plan for so many unpenalised features, and for a class's `support` under an L1 penalty,
    if that is known. `allowance` bounds each large array."""
    size = functools.partial(_corrected_plan, shape, unpenalised > 0, allowance)
    plan = size(shape.d + 1 if support is None else int(_SPARE_COLUMNS * support) + 4)
    if plan and plan.columns > (shape.d if support is None else support):
        return plan._replace(complete=True)
    if plan and plan.columns > unpenalised:
        unknown = support is None and shape.penalty != "l2"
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
    step = 1 << max(2, (wanted - 1).bit_length() - 3)
    columns = min(most, -(-wanted // step) * step)
    columns = most if K * most <= _CHEAP_NEWTON_PARAMETERS or 1.1 * columns > most else columns
    size = K * columns
    per_row = size * (size + 4 * columns + 1500) + 4 * K * width + 300 * width
    sample = max(_ROWS_PER_PARAMETER * size, int(step_cost(shape) / per_row), 1024) // shape.devices
    sample = n if 2 * sample > n else max(sample, 64)
    chunks = -(-sample // max(16, min(1024, allowance // (size + width))))
    cost, first_cost = (rows * per_row + 3 * size**3 + 6 * step_cost(shape) for rows in (n, sample))
    return NewtonPlan(columns, unpenalised, True, sample, -(-sample // chunks), cost, first_cost)


def _tree_plan(shape: Shape, unpenalised: int, allowance: int) -> NewtonPlan:
    """If the Gram matrix has no room, the plan only looks for separation."""
    columns = min(shape.d + 1, 1 << unpenalised.bit_length())
    if columns > min(MOST_NEWTON_PARAMETERS, math.isqrt(allowance)):
        columns = 1
    sample = _TREE_ROWS_PER_COLUMN * columns // shape.devices
    chunk = min(shape.n, max(16, min(1024, allowance // (shape.d + 1))))
    cost = shape.n_classes * (2 * sample + columns) * columns**2 + 20 * step_cost(shape)
    return NewtonPlan(columns, True, False, sample, chunk, cost, cost, tree=True)


def _newton_steps(shape: Shape, form: Form) -> float:
    plan = newton_plan(shape, 0, None)
    if plan is None or not plan.complete:
        return math.inf
    return _STEPS_PER_COMPILATION + round(plan.first_cost / form.step_cost)


def _layout(shape: Shape, watch: int, allowance: int) -> Layout:
    (n, d, K), on_cpu = shape[:3], shape.processor == "cpu"
    room = min(allowance, _CACHED_ELEMENTS) if on_cpu else allowance
    blocks = -(-n * (d + 3 * K + 100) // room)
    block = min(n, 16 * -(-n // (16 * blocks)))
    # With few classes, copying a block to the cache costs more than reading `X` a second time.
    at_once = on_cpu and shape.working_type and K <= 16 < d / 16 and block < n and not watch
    return Layout(
        block, shape.devices, at_once, shape.processor == "tensor" and shape.penalty == "l2"
    )


def _stand_ins(shape: Shape, form: Form, hard: bool, allowance: int) -> tuple[int, int]:
    """`pool` and `watch`."""
    n, d, K = shape[:3]
    all_fit = 4 * n * K <= allowance and not shape.streamed
    if all_fit and (n * K <= _CHEAP_ERRORS or n < 2**15):
        return n, 0
    most = max(64, allowance // (d + 4 * K))
    watch = min(n, most // 2, max(2048, min(n // 16, 2**15)))
    wanted = form.sample * {"blocks": 2 * form.rank, "full": 4}.get(form.kind, 1)
    pool = n if hard else max(wanted // shape.devices, 2 * watch)
    return n if 2 * pool > n and all_fit else min(pool, most, n - 1), watch
