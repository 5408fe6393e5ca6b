"""Which form of preconditioner suits a shape, and what it costs."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jsoftmax._solver.planning.shape import Shape

_CHEAP_FULL_PARAMETERS = 128
_MOST_FULL_PARAMETERS = 4096
_CHEAP_BLOCK_ELEMENTS = 2**23
_MANY_CLASSES = 100  # from here on, a shared spread is sooner done than a large block for each
_MOST_RANK = 2048
_CACHED_STEP = 2e8  # a step this cheap runs from the cache, at twice the speed


class Form(NamedTuple):
    """Costs are in multiply-adds, or their equal in time."""

    kind: Literal["full", "blocks", "spectral", "diagonal"]
    rank: int  # "blocks": the number of blocks; "spectral": the size of the basis
    sample: int  # rows behind one curvature matrix, until the fit proves hard
    step_cost: float  # of an iteration
    refresh_cost: float  # of a new preconditioner


def choose_form(shape: Shape, hard: bool, allowance: int) -> Form:
    """The quickest of at most `allowance` numbers or, if `hard`, the strongest."""
    n, d, K, stored = shape.n * shape.devices, shape.d, shape.n_classes, shape.stored
    smooth, width, step = shape.penalty == "l2", d + 1, step_cost(shape)

    size = K * width
    uses = 40 if smooth else 600  # a proximal step multiplies by the curvature dozens of times
    most = _MOST_FULL_PARAMETERS if smooth else _MOST_FULL_PARAMETERS // 4
    if K > 2 and size <= (most if hard else _CHEAP_FULL_PARAMETERS) and 8 * size**2 <= allowance:
        sample = min(n, max(1024, 8 * size))
        cost = (sample + 2 * size) * size**2 + 2 * step
        return Form("full", 1, sample, step + uses * size**2, cost)

    blocks = K if not smooth else 1 if K == 2 else K + (K + 4) // 8
    elements = blocks * width**2
    gathering = 2e4 * blocks * (stored or 0)  # each block's rows take a pass over the non-zeros
    few = stored is None and not (shape.rotatable and K >= _MANY_CLASSES)
    cheap = elements <= max(_CHEAP_BLOCK_ELEMENTS, 6 * n * width * few) and gathering <= 50 * step
    if elements <= allowance and (hard or cheap):
        sample = max(round(3e7 / (width**2 + 1e4)), min(round(2.2 * width), max(width, 4 * n // K)))
        sample = min(n, sample * (4 if K == 2 else 1 if smooth else 2))
        cost = elements * 1.3 * (sample + width) + blocks * 3e7 + gathering + step
        return Form("blocks", blocks, sample, step + uses * elements, cost)

    if not shape.rotatable:
        return Form("diagonal", 0, n, step, 8 * step)

    rank = min(max(32, n // 8), _MOST_RANK, n, max(8, allowance // (4 * d)))
    rank = d if 2 * rank > d else rank
    sample = min(n, 8 * rank, max(allowance // d, 2 * rank))
    cost = 4 * sample * d * rank + 80 * d * rank**2 + 6e4 * rank**2 + step
    return Form("spectral", rank, sample, step + 4 * K * d * rank, cost)


def light_steps(shape: Shape, form: Form) -> int:
    """How many iterations with a diagonal cost what a fit with `form` does; 0 if too few to try."""
    step = step_cost(shape)
    refresh = form.refresh_cost / step * (2 if step < _CACHED_STEP else 1)
    if form.kind == "spectral" and form.rank < shape.d:  # it saves fewer iterations
        return round(40 + refresh)
    return round(12 + 0.9 * refresh) if refresh >= 10 else 0


def step_cost(shape: Shape) -> float:
    """Few classes leave the products bound by memory. The other terms are the work on the logits,
    on the history, and the fixed cost of a step."""
    n, d, K, stored = shape[:4]
    cells = n * (d + 1) if stored is None else 40 * stored
    return 2 * cells * max(K, 28) + 1200 * n * K + 4000 * K * (d + 1) + 2e7
