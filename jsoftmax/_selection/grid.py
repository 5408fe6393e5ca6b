"""Which λ to fit, and which of them to fit side by side."""

import math
from typing import Any

import numpy as np

from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._validation.arrays import as_array, as_numbers, is_sparse

_MOST_LAMS = 10_000
_SAMPLE_ROWS = 1024  # the grid needs the columns' variances only to half a decade
# A default grid's length in decades, by whether there are scores, which extend it where needed.
_DECADES = {True: 2.5, False: 4.5}
_SPARSE_DECADES = {True: 2, False: 3}
_MOST_ABOVE, _MOST_BELOW = 4, 8  # decades from the median variance, however odd other columns are
_ABOVE_LAMBDA_MAX = 1.0001  # so that rounding lets no coefficient in at the first λ
_MOST_DECADES = 20  # where extending ends, should the score improve for ever
_LEAST_GAIN = 1e-4  # of the score, for an extension to be worth its fits
_LEAST_RISE = 1e-3  # relative: a score that ends this much worse has passed its best


def as_grid(lams: Any) -> np.ndarray:
    """A checked vector of λ."""
    grid = np.atleast_1d(as_numbers(as_array(lams, "lams"), "lams")).astype(np.float64)
    if grid.ndim != 1 or not 0 < len(grid) <= _MOST_LAMS:
        raise ValueError(f"lams must list 1 to {_MOST_LAMS} values, but has shape {grid.shape}")
    if (bad := np.flatnonzero(~((grid >= 0) & (grid < np.inf)))).size:
        raise ValueError(
            f"lams must be finite and not negative, but lams[{bad[0]}] is {grid[bad[0]]}"
        )
    return grid


def default_grid(data: TrainingSet, standardize: bool, scored: bool) -> np.ndarray:
    """Half-decades downwards from the variance of the larger columns, where λ starts to yield.

    The grid ends some decades below the median variance, or lower for the smaller columns.
    """
    used = np.flatnonzero(data.sample_weight)
    rows = data.sample(used[:: -(-len(used) // _SAMPLE_ROWS)])
    if is_sparse(rows):  # only the columns in use, since the width may yet be refused
        columns = data.processes.union(rows.indices)
        places = np.searchsorted(columns, rows.indices)
        variances = np.bincount(places, rows.data**2, len(columns)) / rows.shape[0]
    else:
        variances = rows.var(axis=0)
    variances = data.processes.sum(variances * len(data.codes)) / data.n_rows
    powers = [0] if standardize or not variances.any() else np.log10(variances[variances > 0])
    small, median, large = np.quantile(powers, [0.25, 0.5, 0.75], method="nearest")
    first = min(large, median + _MOST_ABOVE)
    last = min(median - _DECADES[scored], max(small - 1, median - _MOST_BELOW))
    return 10 ** (np.arange(np.ceil(2 * first) + 1, 2 * last, -1) / 2)


def sparse_grid(lambda_max: float, scored: bool) -> np.ndarray:
    """Quarter-decades downwards from the λ that zeroes every coefficient."""
    steps = np.arange(4 * _SPARSE_DECADES[scored] + 1)
    return (_ABOVE_LAMBDA_MAX * lambda_max or 1) * 10 ** (-steps / 4)


def extension(lams: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """More λ beyond the edge of a descending grid, if the best lies there and is still gaining."""
    best, beyond = losses.argmin(), (lams[0] / lams[1]) ** np.arange(1, 3)
    if lams[0] > lams[-1] * 10**_MOST_DECADES:
        return np.empty(0)
    if best >= len(lams) - 2 and losses[-3] - losses[-1] > -_LEAST_RISE * abs(losses[best]):
        gaining = losses[:-3].min() - losses[best] > _LEAST_GAIN
        return lams[-1] / beyond if gaining else np.empty(0)
    gaining = best == 0 and losses[1] - losses[0] > _LEAST_GAIN
    return lams[0] * beyond[::-1] if gaining else np.empty(0)


def refinement(lams: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The λ halfway from the best of a descending grid to its neighbours."""
    best = int(losses.argmin())
    return np.sqrt(lams[best] * np.delete(lams[max(best - 1, 0) : best + 2], min(best, 1)))


def default_width(lams: np.ndarray, data: DeviceData) -> int:
    """How many λ of a descending grid to fit at once."""
    # A device gains until the products, which have a row per lane and class, are no longer bound
    # by memory. Beyond that, closer warm starts are worth more.
    most, rows, spread = (4, 24, 12) if data.shape.processor == "cpu" else (16, 1024, 100)
    width = min(most, rows // data.shape.n_classes)
    while width > 1 and data.spare(width) < 0:
        width -= 1
    # The lanes share a preconditioner, which suits only λ within that spread of each other.
    steps = -np.diff(np.log(lams[lams > 0]))
    near = 1 + np.log(spread) / max(np.median(steps), 1e-9) if len(steps) else 1
    width = max(1, int(min(width, near, len(lams))))
    waves = math.ceil(len(lams) / width)
    return math.ceil(len(lams) / waves)  # the narrowest that needs no more waves
