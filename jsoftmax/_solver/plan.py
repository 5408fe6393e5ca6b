"""What to do for a problem of a given shape. Nothing here looks at the data."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple

from jsoftmax._penalty import Kind

_MOST_SPAN_ROWS = 2048
_CHEAP_FULL_PARAMETERS = 128
_MOST_FULL_PARAMETERS = 4096
_CHEAP_BLOCK_ELEMENTS = 2**23
_MOST_BLOCK_ELEMENTS = 2**27
_MOST_RANK = 2048


class Shape(NamedTuple):
    """All that a plan depends on."""

    n: int
    d: int
    n_classes: int
    stored: int | None = None  # about how many non-zeros, if `X` is sparse
    penalty: Kind = "l2"
    even: bool = True  # all features have the same penalty factor


class Plan(NamedTuple):
    """The static choices behind one compiled solver."""

    n_classes: int
    penalty: Kind
    in_span: bool  # work in the span of the rows
    kind: Literal["full", "blocks", "spectral", "diagonal"]
    rank: int  # "blocks": the number of blocks; "spectral": the size of the basis
    sample: int  # rows behind one curvature matrix, until the fit proves hard
    step_cost: float  # of an iteration, in multiply-adds or their equal in time
    refresh_cost: float  # of a new preconditioner


def make_plan(shape: Shape, *, allow_span: bool = True, hard: bool = False) -> Plan:
    """Choose the preconditioner that suits this shape; if `hard`, the strongest that fits."""
    n, d, K, stored, penalty, even = shape
    smooth = penalty == "l2"
    rotatable = smooth and even and stored is None
    in_span = allow_span and rotatable and n <= _MOST_SPAN_ROWS and d > 1.25 * n
    d = n if in_span else d
    width, plan = d + 1, partial(Plan, K, penalty, in_span)
    cells = n * width if stored is None else 40 * stored
    # Few classes leave the products bound by memory. The other terms are the work on the logits,
    # on the history, and the fixed cost of a step.
    step = 2 * cells * max(K, 28) + 1200 * n * K + 4000 * K * width + 2e7

    size = K * width
    uses = 40 if smooth else 600  # a proximal step multiplies by the curvature dozens of times
    most = _MOST_FULL_PARAMETERS if smooth else _MOST_FULL_PARAMETERS // 4
    if K > 2 and size <= (most if hard else _CHEAP_FULL_PARAMETERS):
        sample = min(n, max(1024, 8 * size))
        return plan(
            "full", 1, sample, step + uses * size**2, (sample + 2 * size) * size**2 + 2 * step
        )

    blocks = K if not smooth else 1 if K == 2 else K + (K + 4) // 8
    elements = blocks * width**2
    gathering = 2e4 * blocks * (stored or 0)  # each block's rows take a pass over the non-zeros
    cheap = elements <= max(_CHEAP_BLOCK_ELEMENTS, 6 * cells if stored is None else 0)
    cheap = cheap and gathering <= 50 * step
    if elements <= _MOST_BLOCK_ELEMENTS and (hard or cheap):
        sample = max(round(3e7 / (width**2 + 1e4)), min(round(2.2 * width), max(width, 4 * n // K)))
        sample = min(n, sample * (4 if K == 2 else 1 if smooth else 2))
        cost = elements * 1.3 * (sample + width) + blocks * 3e7 + gathering + step
        return plan("blocks", blocks, sample, step + uses * elements, cost)

    if not rotatable:
        return plan("diagonal", 0, n, step, 8 * step)

    rank = min(max(32, n // 8), _MOST_RANK, n)
    rank = d if 2 * rank > d else rank
    sample = min(n, 8 * rank)
    cost = 4 * sample * d * rank + 40 * d * rank**2 + step
    return plan("spectral", rank, sample, step + 4 * K * d * rank, cost)
