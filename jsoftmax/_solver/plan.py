"""What to do for a problem of a given shape. Nothing here looks at the data."""

from __future__ import annotations

from typing import Literal, NamedTuple

_MOST_SPAN_ROWS = 2048
_CHEAP_FULL_PARAMETERS = 128
_MOST_FULL_PARAMETERS = 4096
_MOST_BLOCK_ELEMENTS = 2**27
_CHEAP_BLOCK_ELEMENTS = 2**23
_MOST_RANK = 2048


class Plan(NamedTuple):
    """The static choices behind one compiled solver."""

    n_classes: int
    in_span: bool  # work in the span of the rows
    kind: Literal["full", "blocks", "spectral"]
    rank: int  # "blocks": the number of blocks; "spectral": the size of the basis
    sample: int  # rows behind one curvature matrix, until the fit proves hard
    step_cost: float  # of an iteration, in multiply-adds or their equal in time
    refresh_cost: float  # of a new preconditioner


def make_plan(
    n: int, d: int, n_classes: int, *, allow_span: bool = True, hard: bool = False
) -> Plan:
    """Choose the preconditioner that suits this shape; if `hard`, the strongest that fits."""
    in_span = allow_span and n <= _MOST_SPAN_ROWS and d > 1.25 * n
    d = n if in_span else d
    K, width = n_classes, d + 1
    # Few classes leave the products bound by memory. The last terms are the work on the logits,
    # the L-BFGS history and the fixed cost of a step.
    step = 2 * n * width * max(K, 28) + 1200 * n * K + 4000 * K * width + 2e7

    if K > 2 and K * width <= (_MOST_FULL_PARAMETERS if hard else _CHEAP_FULL_PARAMETERS):
        size = K * width
        sample = min(n, max(1024, 8 * size))
        cost = (sample + 2 * size) * size**2 + 2 * step
        return Plan(K, in_span, "full", 1, sample, step + 40 * size**2, cost)

    blocks = 1 if K == 2 else K + (K + 4) // 8
    elements = blocks * width**2
    if elements <= _MOST_BLOCK_ELEMENTS and (
        hard or elements <= max(_CHEAP_BLOCK_ELEMENTS, 6 * n * width)
    ):
        sample = min(
            n, max(round(3e7 / (width**2 + 1e4)), round(2.2 * width)) * (4 if K == 2 else 1)
        )
        cost = elements * 1.3 * (sample + width) + blocks * 3e7 + step
        return Plan(K, in_span, "blocks", blocks, sample, step + 40 * elements, cost)

    rank = min(max(32, n // 8), _MOST_RANK, n)
    rank = d if 2 * rank > d else rank
    sample = min(n, 8 * rank)
    cost = 4 * sample * d * rank + 40 * d * rank**2 + step
    return Plan(K, in_span, "spectral", rank, sample, step + 4 * K * d * rank, cost)
