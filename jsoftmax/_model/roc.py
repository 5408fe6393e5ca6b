"""The area under the ROC curve of each class against the rest.

It is the chance that a row of the class outranks another row, with a tie counted as half: the
Mann-Whitney statistic, as in Hand and Till (2001), here with weights.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

_MOST_KEPT = 10**7  # probabilities: 80 MB
_SMALL_BLOCK = 2**14  # probabilities: so few are quickly copied
_BINS = 2**22  # of all classes together, each with two weights: 67 MB
_LEAST_BINS = 2**10  # of one class
_BIN_SCALE = 4.0  # half of the bins lie within these log-odds of an even guess


class Block(NamedTuple):
    """Rows to rank. `proba` has a row per class, and a negative code is an unseen label."""

    proba: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rows' probabilities, which add up with `+` in bounded memory.

    Whenever the `blocks` hold too many, they are moved into `bins`: for each class, the weight of
    the other rows and of its own in each bin. The bins are fixed, so the order of a sum is free.
    """

    n_classes: int
    blocks: tuple[Block, ...] = ()
    size: int = 0  # the probabilities in `blocks`
    bins: np.ndarray | None = None

    @classmethod
    def of(cls, proba: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Ranking:
        """Of the rows that have weight. It may keep `proba`, and copies the rest."""
        used = weights > 0
        proba = proba if used.all() else proba.compress(used, axis=1)
        return cls(len(proba), (Block(proba, codes[used], weights[used]),), proba.size)

    def __add__(self, other: Ranking) -> Ranking:
        if self.size < other.size:  # so that small blocks meet at the end
            return other + self
        blocks, size = self.blocks + other.blocks, self.size + other.size
        if len(blocks) > 1 and sum(block.proba.size for block in blocks[-2:]) < _SMALL_BLOCK:
            blocks = *blocks[:-2], Block(*map(np.hstack, zip(*blocks[-2:], strict=True)))
        tables = [bins for bins in (self.bins, other.bins) if bins is not None]
        bins = sum(tables[1:], tables[0]) if tables else None
        total = Ranking(self.n_classes, blocks, size, bins)
        return total if size <= _MOST_KEPT else Ranking(self.n_classes, bins=total._binned())

    @cached_property
    def areas(self) -> np.ndarray:
        """Each class's area, and below it the most that bins can have moved it. NaN if the class
        has no rows, or all."""
        if self.bins is not None:
            return np.array([_area(*weights) for weights in self._binned()]).T
        areas = np.full((2, self.n_classes), np.nan)
        codes, weights = self._labels()
        for k in np.unique(codes[codes >= 0]):
            proba, sign = self._scores(k)
            distinct, places = np.unique(sign * proba, return_inverse=True)
            areas[:, k] = _area(*_histograms(places, len(distinct), codes == k, weights))[0], 0
        return areas

    def areas_of(self, support: np.ndarray) -> np.ndarray:
        """`areas`, and then those of unseen labels, given the weight of every label's rows.

        An unseen label has probability zero in every row, so all of its pairs are ties.
        """
        areas = np.zeros((2, len(support)))
        areas[0], areas[:, : self.n_classes] = 0.5, self.areas
        return np.where((support > 0) & (np.count_nonzero(support) > 1), areas, np.nan)

    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        _, codes, weights = zip(*self.blocks, strict=True)
        return np.concatenate(codes), np.concatenate(weights)

    def _scores(self, k: int) -> tuple[np.ndarray, int]:
        """The probabilities that rank the rows for class `k`, and in which direction.

        Of two classes the second's serve both, as in scikit-learn: they round differently near 1.
        """
        row, sign = (1, -1) if (self.n_classes, k) == (2, 0) else (k, 1)
        return np.concatenate([block.proba[row] for block in self.blocks]), sign

    def _binned(self) -> np.ndarray:
        """`bins`, with the rows of `blocks` in them."""
        K, count = self.n_classes, max(_LEAST_BINS, _BINS // self.n_classes)
        bins = np.zeros((K, 2, count)) if self.bins is None else self.bins.copy()
        if self.blocks:
            codes, weights = self._labels()
            for k in range(K):
                proba, sign = self._scores(k)
                found = _histograms(_places(proba, K, count), count, codes == k, weights)
                bins[k] += found[:, ::sign]
        return bins


def macro(areas: np.ndarray) -> float:
    """The mean of those that are defined, or NaN."""
    defined = areas[~np.isnan(areas)]
    return float(defined.mean()) if len(defined) else np.nan


def _places(proba: np.ndarray, n_classes: int, count: int) -> np.ndarray:
    """Each probability's bin: its log-odds against an even guess, squashed into 0…count − 1."""
    proba = proba.clip(np.finfo(float).smallest_subnormal, np.nextafter(1, 0))
    odds = np.log(proba * max(1, n_classes - 1) / (1 - proba))
    return ((odds / (abs(odds) + _BIN_SCALE) + 1) * (count / 2)).astype(np.intp)


def _histograms(places: np.ndarray, count: int, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight at each place of the other rows, and of a class's `own`."""
    return np.bincount(places + count * own, weights, 2 * count).reshape(2, count)


def _area(rest: np.ndarray, own: np.ndarray) -> tuple[float, float]:
    """The area for these weights at rising scores, and the part of it that ties give."""
    if not (rest.any() and own.any()):
        return np.nan, np.nan
    rest, own = rest / rest.sum(), own / own.sum()
    ties = (own * rest).sum() / 2
    return min(1.0, (own * rest.cumsum()).sum() - ties), ties
