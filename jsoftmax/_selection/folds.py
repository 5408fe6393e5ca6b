"""Which rows train, and which are held out."""

import numbers
import warnings
from typing import Any, NamedTuple

import numpy as np

from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._validation.arrays import as_array, as_count
from jsoftmax._validation.labels import as_labels
from jsoftmax.io._labels import listing


class Fold(NamedTuple):
    """Row numbers. A row that stands twice counts twice."""

    train: np.ndarray
    held_out: np.ndarray


def copies(rows: np.ndarray, data: TrainingSet) -> np.ndarray:
    """How often each row of the data stands among these row numbers."""
    return np.bincount(rows, minlength=len(data.codes))


def make_folds(data: TrainingSet, cv: Any, groups: Any, seed: int, scored: bool) -> list[Fold]:
    """The folds that `cv` stands for: a number, a scikit-learn splitter, or index pairs."""
    _check_groups(data, groups)
    if isinstance(cv, numbers.Real):
        count = as_count(cv, "cv", least=2)
        part = _deal(data, groups, np.full(count, 1 / count), seed)
        folds = [_split(part, k) for k in range(count)]
    elif isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(f"cv must be a number of folds, a splitter or index pairs, not {cv!r}")
    else:
        if hasattr(cv, "split"):
            cv = cv.split(data.X, data.classes[data.codes], groups)
        elif groups is not None:
            raise ValueError("groups have no effect on folds that are given as index pairs")
        folds = [_as_fold(pair, len(data.codes), number) for number, pair in enumerate(cv)]
    return _checked(folds, data, scored)


def hold_out(data: TrainingSet, fraction: float, groups: Any, seed: int) -> list[Fold]:
    """One fold that holds out this share of the rows."""
    if not 0 < fraction < 1:
        raise ValueError(f"a held-out fraction must lie between 0 and 1, not at {fraction}")
    _check_groups(data, groups)
    part = _deal(data, groups, np.array([1 - fraction, fraction]), seed)
    return _checked([_split(part, 1)], data, scored=True)


def check_coverage(folds: list[Fold], data: TrainingSet) -> None:
    """Report held-out rows, of all processes, whose class their fold does not train on."""
    covered, lacking = False, np.zeros(len(data.classes), bool)
    for fold in folds:
        weights = (data.sample_weight * copies(rows, data) for rows in fold)
        trained, held_out = (data.class_totals(side) > 0 for side in weights)
        covered |= bool((held_out & trained).any())
        lacking |= held_out & ~trained
    if not lacking.any():
        return
    names = listing(data.classes[lacking].tolist(), 5)
    if not covered:
        raise ValueError(
            f"no held-out row's class was trained on, so no lam can be chosen: the classes {names} "
            "need rows on both sides of a split"
        )
    warnings.warn(
        f"a fold holds out all rows of some classes, which then count as errors: {names}",
        stacklevel=2,
    )


def _check_groups(data: TrainingSet, groups: Any) -> None:
    if groups is not None and data.processes.several:
        raise ValueError(
            "groups cannot be kept together across processes; give each its folds as index pairs"
        )


def _deal(data: TrainingSet, groups: Any, shares: np.ndarray, seed: int) -> np.ndarray:
    """Each row's part, with each class spread over the parts by `shares`; −1 without weight."""
    rng = np.random.default_rng(seed)
    used = np.flatnonzero(data.sample_weight)
    codes, part = data.codes[used], np.full(len(data.codes), -1)
    if groups is not None:
        names = as_labels(groups, len(data.codes), "groups")[used]
        group = np.unique(names, return_inverse=True)[1]
        part[used] = _deal_groups(group, codes, shares, rng)[group]
    elif len(used) < len(shares):
        raise ValueError(f"{len(shares)} folds need as many rows, but there are {len(used)}")
    else:
        # The parts take turns along the rows, which are shuffled within each class.
        order, turn = np.lexsort((rng.random(len(used)), codes)), np.arange(len(used))
        dealt = turn % len(shares)
        if np.ptp(shares):  # a held-out fraction
            dealt = np.diff(np.floor(np.append(turn, len(used)) * shares[1] + 0.5)).astype(int)
        part[used[order]] = dealt
    return part


def _deal_groups(
    group: np.ndarray, codes: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each group's part. The largest go first, each where its classes are most wanted."""
    sizes, totals = np.bincount(group), np.bincount(codes)
    if len(sizes) < len(shares):
        raise ValueError(f"{len(shares)} folds need as many groups, but there are {len(sizes)}")
    members = np.split(codes[np.argsort(group)], np.cumsum(sizes)[:-1])
    filled, part = np.zeros((len(shares), len(totals))), np.zeros(len(sizes), int)
    for turn, g in enumerate(np.lexsort((rng.random(len(sizes)), -sizes))):
        load = np.bincount(members[g], minlength=len(totals)) / np.maximum(totals, 1)
        crowding = filled @ load / shares + 1e-9 * filled.sum(axis=1)  # ties go to the emptiest
        part[g] = turn if turn < len(shares) else crowding.argmin()
        filled[part[g]] += load
    return part


def _split(part: np.ndarray, held_out: int) -> Fold:
    return Fold(np.flatnonzero(part != held_out), np.flatnonzero(part == held_out))


def _as_fold(pair: Any, n: int, number: int) -> Fold:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"fold {number} of cv is not a pair of training and held-out rows")
    sides = []
    for side in pair:
        rows = as_array(side, "cv")
        rows = np.flatnonzero(rows) if rows.dtype == bool and rows.shape == (n,) else rows
        if rows.size and (rows.ndim != 1 or rows.dtype.kind not in "iu"):
            raise ValueError(f"fold {number} of cv must hold row numbers, or masks of {n} rows")
        if (outside := rows[(rows < 0) | (rows >= n)]).size:
            raise ValueError(f"fold {number} of cv names row {outside[0]}, but there are {n} rows")
        sides.append(rows.astype(int))
    fold = Fold(*sides)
    if (shared := np.intersect1d(fold.train, fold.held_out)).size:
        raise ValueError(f"fold {number} of cv both trains on and holds out row {shared[0]}")
    return fold


def _checked(folds: list[Fold], data: TrainingSet, scored: bool) -> list[Fold]:
    if not folds:
        raise ValueError("cv holds no folds")
    for number, fold in enumerate(folds):
        if not data.sample_weight[fold.train].any():
            raise ValueError(f"fold {number} has no training row with any weight")
        if scored and not data.sample_weight[fold.held_out].any():
            raise ValueError(f"fold {number} has no held-out row with any weight")
    return folds
