"""What to do for a problem of a given shape. Nothing here looks at the data."""

from __future__ import annotations

import functools
from typing import NamedTuple

from jsoftmax._design import Layout
from jsoftmax._penalty import Kind
from jsoftmax._solver.form import Form, choose_form, light_steps
from jsoftmax._solver.shape import Shape

MOST_ALLOWANCE = 2**27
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


@functools.lru_cache(1024)
def make_plan(shape: Shape, hard: bool = False, allowance: int = MOST_ALLOWANCE) -> Plan:
    """The plan that suits this shape or, if `hard`, the strongest.

    `allowance` bounds the numbers in each of a block of rows, the errors and the preconditioner.
    """
    n, d, K = shape[:3]
    in_span = (
        shape.rotatable
        and n <= (_MOST_SPAN_ROWS if hard else min(_CHEAP_SPAN_ROWS, d / 8))
        and 1.25 * n < d <= allowance / n
        and not (shape.whole or shape.streamed or shape.devices > 1)
    )
    shape = shape._replace(d=n) if in_span else shape
    form = choose_form(shape, hard, allowance)
    if shape.stored is not None or shape.whole:
        return Plan(K, shape.penalty, in_span, Layout(n, shape.devices), form, 0, n, 0)
    light = light_steps(shape, form) if shape.rotatable and not hard else 0
    pool, watch = _stand_ins(shape, form, hard, allowance)
    return Plan(
        K, shape.penalty, in_span, _layout(shape, watch, allowance), form, light, pool, watch
    )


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
