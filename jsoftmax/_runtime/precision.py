"""Whether a fit can begin in float32."""

import numpy as np

from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._validation.arrays import is_sparse
from jsoftmax._validation.settings import Settings

_SMALL_ELEMENTS = 2**14  # up to here, float64 costs little and spares a second compilation
# Up to this many numbers times classes the same is true, where the plain proof fails in float32:
# for the lasso, without a penalty, and with squared ranges of this many times λ.
_SMALL_WORK = 2**21
_STEEP = 1e9
_LEAST_TOL = 2e-7  # twice float32's precision
_LAM_DECADES, _X_DECADES = 15, 10  # from one, beyond which squares and their sums near its range
_NARROW = 1e-3  # a spread of this share of a column's size keeps only four digits
_PROBED_ROWS = 256
_BLOCK_ELEMENTS = 2**20


def needs_float64(data: TrainingSet, elements: int, settings: Settings, lams: np.ndarray) -> bool:
    """Whether to skip float32. A fit that float32 fails later moves to float64 by itself."""
    X, positive = data.X, lams[lams > 0]
    if (
        elements <= _SMALL_ELEMENTS
        or settings.tol < _LEAST_TOL
        or (abs(np.log10(positive)) > _LAM_DECADES).any()
    ):
        return True
    if data.bounds is not None and data.bounds[np.isfinite(data.bounds)].any():
        return True  # float32 would move any bound but zero
    small = elements * len(data.classes) <= _SMALL_WORK
    if small and (settings.l1_ratio == 1 or not (lams.all() and data.penalty_factor.all())):
        return True
    if is_sparse(X) and settings.l1_ratio == 1:  # text repeats columns: no proof holds in float32
        return True
    if is_sparse(X):  # its columns far from zero are stored as differences, and so are safe
        decades = abs(np.log10(abs(X.data[X.data != 0])))
        return bool(data.processes.max((decades > _X_DECADES).any()))
    rows = data.sample(np.arange(0, len(X), -(-len(X) // _PROBED_ROWS)))
    low, high = -data.processes.max(-rows.min(axis=0)), data.processes.max(rows.max(axis=0))
    size = np.maximum(-low, high)
    steep = ((high - low) ** 2).sum() > _STEEP * lams.min() and not settings.standardize
    # A penalty makes a tiny column idle. Some embeddings have such: MiniLM's reach 1e-33.
    idle = (size < 1) & (data.penalty_factor >= 1) & (lams.all() and not settings.standardize)
    if (small and steep) or (abs(np.log10(size[(size > 0) & ~idle])) > _X_DECADES).any():
        return True
    # Rounding would flatten a column that varies little around a large value, unseen by the fit.
    narrow = np.flatnonzero(high - low < _NARROW * size)
    if not len(narrow):
        return False
    step = max(1, _BLOCK_ELEMENTS // len(narrow))
    low, high = low[narrow], high[narrow]
    for start in range(0, len(X), step):
        block = np.asarray(X[start : start + step][:, narrow], np.float64)
        low, high = np.fmin(low, block.min(axis=0)), np.fmax(high, block.max(axis=0))
    spread = data.processes.max(high) + data.processes.max(-low)
    return bool(((spread > 0) & (spread < _NARROW * size[narrow])).any())
