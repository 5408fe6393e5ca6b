"""Which preconditioner suits a shape, how large it is, and what it costs."""

from typing import NamedTuple

from jsoftmax._solver.planning import rates
from jsoftmax._solver.planning.rates import step_cost
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.preconditioners.base import Preconditioner
from jsoftmax._solver.preconditioners.blocks import BlockHessian, Blocks
from jsoftmax._solver.preconditioners.diagonal import Diagonal, DiagonalHessian
from jsoftmax._solver.preconditioners.full import Full, FullHessian
from jsoftmax._solver.preconditioners.spectral import Spectral
from jsoftmax._solver.sampling import CHUNK

_PROXIMAL_USES = 15  # of the matrix by a proximal step, over those by L-BFGS
_ROWS_PER_UNKNOWN = 8  # of a sample that sees all directions well
# The whole Hessian's parameters: at first, and for a hard fit by L-BFGS or by proximal steps.
_CHEAP_FULL, _MOST_FULL, _MOST_PROXIMAL_FULL = 128, 4096, 1024
# Blocks are cheap up to this many numbers, or this many times the size of X.
_CHEAP_BLOCKS, _BLOCKS_OVER_X = 2**23, 6
_MOST_GATHERING = 50  # iterations' worth, for the blocks' rows of a sparse X
_MANY_CLASSES = 100  # from here on, a shared spread is sooner done than a large block for each
_CLASSES_PER_CLUSTER = 8  # each cluster gets a block too
_BLOCK_ROWS_PER_COLUMN = 2.2  # fewer leave a Gram matrix ill-conditioned by chance
_ROW_OVERHEAD = 1e4  # of drawing one, in the units of `rates`
_DOUBTFUL_CLASSES = 4  # a class's curvature lies on the rows of about this many
_LEAST_RANK, _MOST_RANK = 32, 2048  # of a spectral basis; beyond, `eigh` takes seconds
_DIAGONAL_BUILD = 8  # iterations' worth
# The iterations of a fit with a strong preconditioner, or with a basis that is cut short.
_STRONG_FIT, _TRUNCATED_FIT = 12, 40
_BUILD_SHARE = 0.9  # of a build, that such a fit pays: its first is a cheap one
_WORTH_AVOIDING = 10  # iterations' worth of building, from which a diagonal is tried first
_CACHED_STEP = 2e8  # a step this cheap runs from the cache, at twice the speed


class Form(NamedTuple):
    """Costs are in the units of `rates`."""

    preconditioner: Preconditioner
    step_cost: float  # of an iteration
    build_cost: float


def choose_form(shape: Shape, hard: bool, allowance: int) -> Form:
    """The quickest of at most `allowance` numbers or, if `hard`, the strongest."""
    forms = (kind(shape, hard, allowance) for kind in (_full, _blocks, _spectral, _diagonal))
    return next(filter(None, forms))


def light_steps(shape: Shape, form: Form) -> int:
    """How many iterations with a diagonal cost what a fit with `form` does; 0 if too few to try."""
    step = step_cost(shape)
    build = form.build_cost / step * (2 if step < _CACHED_STEP else 1)
    if isinstance(form.preconditioner, Spectral) and form.preconditioner.rank < shape.d:
        return round(_TRUNCATED_FIT + build)
    return round(_STRONG_FIT + _BUILD_SHARE * build) if build >= _WORTH_AVOIDING else 0


def _full(shape: Shape, hard: bool, allowance: int) -> Form | None:
    smooth, size = shape.penalty.smooth, shape.n_classes * (shape.d + 1)
    most = _CHEAP_FULL if not hard else _MOST_FULL if smooth else _MOST_PROXIMAL_FULL
    if shape.n_classes == 2 or size > most or 8 * size**2 > allowance:
        return None
    sample = min(shape.n * shape.devices, max(CHUNK, _ROWS_PER_UNKNOWN * size))
    cost = (sample + 2 * size) * size**2 + 2 * step_cost(shape)
    return Form((Full if smooth else FullHessian)(sample), _step_with(shape, size**2), cost)


def _blocks(shape: Shape, hard: bool, allowance: int) -> Form | None:
    n, width, K = shape.n * shape.devices, shape.d + 1, shape.n_classes
    smooth, step = shape.penalty.smooth, step_cost(shape)
    count = K if not smooth else 1 if K == 2 else K + int(K / _CLASSES_PER_CLUSTER + 0.5)
    entries, gathering = count * width**2, rates.SPARSE_GATHER * count * (shape.stored or 0)
    few = shape.stored is None and not (shape.rotatable and K >= _MANY_CLASSES)
    cheap = entries <= max(_CHEAP_BLOCKS, _BLOCKS_OVER_X * n * width * few)
    cheap &= gathering <= _MOST_GATHERING * step
    if entries > allowance or not (hard or cheap):
        return None
    # As many rows as a block's fixed cost pays for, and more where there are few blocks to share
    # them, or where no L-BFGS makes up for their noise.
    sample = min(round(_BLOCK_ROWS_PER_COLUMN * width), max(width, _DOUBTFUL_CLASSES * n // K))
    sample = max(sample, round(rates.BLOCK / (width**2 + _ROW_OVERHEAD)))
    sample = min(n, sample * (4 if K == 2 else 1 if smooth else 2))
    cost = rates.GRAM * entries * (sample + width) + rates.BLOCK * count + gathering + step
    kind = Blocks if smooth else BlockHessian
    return Form(kind(sample, count), _step_with(shape, entries), cost)


def _spectral(shape: Shape, hard: bool, allowance: int) -> Form | None:
    if not shape.rotatable:
        return None
    n, d, step = shape.n * shape.devices, shape.d, step_cost(shape)
    room = max(8, allowance // (4 * d))
    rank = min(max(_LEAST_RANK, n // _ROWS_PER_UNKNOWN), _MOST_RANK, n, room)
    rank = d if 2 * rank > d else rank
    sample = min(n, _ROWS_PER_UNKNOWN * rank, max(allowance // d, 2 * rank))
    cost = 4 * sample * d * rank + (rates.QR * d + rates.EIGH) * rank**2 + step
    return Form(Spectral(sample, rank), step + 4 * shape.n_classes * d * rank, cost)


def _diagonal(shape: Shape, hard: bool, allowance: int) -> Form:
    kind, step = Diagonal if shape.penalty.smooth else DiagonalHessian, step_cost(shape)
    return Form(kind(shape.n * shape.devices), step, _DIAGONAL_BUILD * step)


def _step_with(shape: Shape, entries: int) -> float:
    uses = 1 if shape.penalty.smooth else _PROXIMAL_USES
    return step_cost(shape) + uses * rates.FACTOR_ENTRY * entries
