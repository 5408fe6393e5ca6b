"""What to do for a problem of a given shape. Nothing here looks at the data."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from jsoftmax._design import Layout
from jsoftmax._penalty import Kind

MOST_ALLOWANCE = 2**27
_MOST_SPAN_ROWS = 2048
_CHEAP_SPAN_ROWS = 256
_CHEAP_FULL_PARAMETERS = 128
_MOST_FULL_PARAMETERS = 4096
_CHEAP_BLOCK_ELEMENTS = 2**23
_MANY_CLASSES = 100
_MOST_RANK = 2048
_CACHED_ELEMENTS = 2**22  # what a CPU keeps near between the two products
_CACHED_STEP = 2e8  # a step this cheap runs from the cache, at twice the speed
_CHEAP_ERRORS = 2**21

# "tensor" is a GPU with bfloat16 matrix units.
Processor = Literal["cpu", "gpu", "tensor"]


class Shape(NamedTuple):
    """All that a plan depends on."""

    n: int  # on each device
    d: int
    n_classes: int
    stored: int | None = None  # about how many non-zeros, if `X` is sparse
    penalty: Kind = "l2"
    even: bool = True  # all features have the same penalty factor
    processor: Processor = "cpu"
    devices: int = 1
    streamed: bool = False
    working_type: bool = True  # `X` needs no widening
    whole: bool = False  # work on all rows at once, in the given columns


class Curvature(NamedTuple):
    """The form of the preconditioner."""

    kind: Literal["full", "blocks", "spectral", "diagonal"]
    rank: int  # "blocks": the number of blocks; "spectral": the size of the basis
    sample: int  # rows behind one curvature matrix, until the fit proves hard
    step_cost: float  # of an iteration, in multiply-adds or their equal in time
    refresh_cost: float  # of a new preconditioner


class Plan(NamedTuple):
    """The static choices behind one compiled solver."""

    n_classes: int
    penalty: Kind
    in_span: bool  # work in the span of the rows
    layout: Layout
    pool: int  # each device's rows that a preconditioner is built from
    watch: int  # those on which it is watched; 0 if every row's error is kept
    light_steps: int  # with a diagonal that cost as much as a fit without; 0 to have none
    kind: Literal["full", "blocks", "spectral", "diagonal"]  # this and the rest as in `Curvature`
    rank: int
    sample: int
    step_cost: float
    refresh_cost: float


@functools.lru_cache(1024)
def make_plan(shape: Shape, hard: bool = False, allowance: int = MOST_ALLOWANCE) -> Plan:
    """The plan that suits this shape or, if `hard`, the strongest.

    `allowance` bounds the numbers in each of a block of rows, the errors and the preconditioner.
    """
    n, d, K = shape[:3]
    in_span = (
        _rotatable(shape)
        and n <= (_MOST_SPAN_ROWS if hard else min(_CHEAP_SPAN_ROWS, d / 8))
        and 1.25 * n < d <= allowance / n
        and not (shape.whole or shape.streamed or shape.devices > 1)
    )
    d = n if in_span else d
    curvature = _curvature(shape._replace(d=d), hard, allowance)

    light_steps = 0
    if _rotatable(shape) and not (hard or shape.whole):
        light_steps = _light_steps(shape._replace(d=d), curvature)

    block, pool, watch = n, n, 0
    if shape.stored is None and not shape.whole:
        room = min(allowance, _CACHED_ELEMENTS if shape.processor == "cpu" else allowance)
        blocks = -(-n * (d + 3 * K + 100) // room)
        block = min(n, 16 * -(-n // (16 * blocks)))
        if n * K > allowance // 4 or (n * K > _CHEAP_ERRORS and n >= 2**15) or shape.streamed:
            most = max(64, allowance // (d + 4 * K))
            watch = min(n, most // 2, max(2048, min(n // 16, 2**15)))
            copies = {"blocks": 2 * curvature.rank, "full": 4}.get(curvature.kind, 1)
            wanted = copies * curvature.sample
            pool = n if hard else max(wanted // shape.devices, 2 * watch)
            all_fit = 4 * n * K <= allowance and not shape.streamed
            pool = n if 2 * pool > n and all_fit else min(pool, most, n - 1)
    # With few classes, copying a block to the cache costs more than reading `X` a second time.
    at_once = shape.working_type and shape.processor == "cpu" and K <= 16 < d / 16
    quick = shape.processor == "tensor" and shape.penalty == "l2"
    layout = Layout(block, shape.devices, at_once and block < n and not watch, quick)
    return Plan(K, shape.penalty, in_span, layout, pool, watch, light_steps, *curvature)


def _rotatable(shape: Shape) -> bool:
    return shape.penalty == "l2" and shape.even and shape.stored is None


def _light_steps(shape: Shape, curvature: Curvature) -> int:
    step = _step_cost(shape)
    refresh = curvature.refresh_cost / step * (2 if step < _CACHED_STEP else 1)
    if curvature.kind == "spectral" and curvature.rank < shape.d:  # it saves fewer iterations
        return round(40 + refresh)
    return round(12 + 0.9 * refresh) if refresh >= 10 else 0


def _step_cost(shape: Shape) -> float:
    """Few classes leave the products bound by memory. The other terms are the work on the logits,
    on the history, and the fixed cost of a step."""
    n, d, K, stored = shape[:4]
    cells = n * (d + 1) if stored is None else 40 * stored
    return 2 * cells * max(K, 28) + 1200 * n * K + 4000 * K * (d + 1) + 2e7


def _curvature(shape: Shape, hard: bool, allowance: int) -> Curvature:
    n, d, K, stored = shape.n * shape.devices, shape.d, shape.n_classes, shape.stored
    smooth, width, step = shape.penalty == "l2", d + 1, _step_cost(shape)

    size = K * width
    uses = 40 if smooth else 600  # a proximal step multiplies by the curvature dozens of times
    most = _MOST_FULL_PARAMETERS if smooth else _MOST_FULL_PARAMETERS // 4
    if K > 2 and size <= (most if hard else _CHEAP_FULL_PARAMETERS) and 8 * size**2 <= allowance:
        sample = min(n, max(1024, 8 * size))
        cost = (sample + 2 * size) * size**2 + 2 * step
        return Curvature("full", 1, sample, step + uses * size**2, cost)

    blocks = K if not smooth else 1 if K == 2 else K + (K + 4) // 8
    elements = blocks * width**2
    gathering = 2e4 * blocks * (stored or 0)  # each block's rows take a pass over the non-zeros
    cheap = elements <= max(_CHEAP_BLOCK_ELEMENTS, 6 * n * width if stored is None else 0)
    cheap = cheap and gathering <= 50 * step
    cheap = cheap and not (
        _rotatable(shape) and K >= _MANY_CLASSES and elements > _CHEAP_BLOCK_ELEMENTS
    )
    if elements <= allowance and (hard or cheap):
        sample = max(round(3e7 / (width**2 + 1e4)), min(round(2.2 * width), max(width, 4 * n // K)))
        sample = min(n, sample * (4 if K == 2 else 1 if smooth else 2))
        cost = elements * 1.3 * (sample + width) + blocks * 3e7 + gathering + step
        return Curvature("blocks", blocks, sample, step + uses * elements, cost)

    rank = min(max(32, n // 8), _MOST_RANK, n, allowance // (4 * d))
    if not _rotatable(shape) or rank < min(8, n):
        return Curvature("diagonal", 0, n, step, 8 * step)
    rank = d if 2 * rank > d else rank
    sample = min(n, 8 * rank, max(allowance // d, 2 * rank))
    cost = 4 * sample * d * rank + 80 * d * rank**2 + 6e4 * rank**2 + step
    return Curvature("spectral", rank, sample, step + 4 * K * d * rank, cost)
