"""A sweep under way: the paths of all folds, advanced together one wave of λ at a time."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jsoftmax._host.fitter import Fitter, Report
from jsoftmax._host.placement import Placed
from jsoftmax._host.working_set import make_fitter
from jsoftmax._model import Model, logit_blocks
from jsoftmax._selection.folds import Fold
from jsoftmax._selection.path import warm_start
from jsoftmax._selection.scoring import Rows, Scorer, ValidationSet
from jsoftmax._status import Status
from jsoftmax._training import Settings, TrainingSet

_MOST_KEPT_BYTES = 2**30  # of all the folds' preconditioners


class Entry(NamedTuple):
    """All that is known of one λ."""

    model: Model  # of all training rows
    status: Status  # the worst among that model's and the folds'
    scores: list[float]  # on each fold's held-out rows, or on the validation set
    train_scores: list[float]
    error: float  # the standard error of the mean score


@dataclass
class _Path:
    """The fits of one set of training rows. It shares nothing but `X` with the others."""

    fold: Fold | None
    models: list[Model] = field(default_factory=list)
    fitter: Fitter | None = None


@dataclass
class Search:
    """Fits and scores the λ that it is given, and keeps an `Entry` for each."""

    data: TrainingSet
    settings: Settings
    placed: Placed
    scorer: Scorer
    folds: list[Fold]
    validation: ValidationSet | None
    entries: dict[float, Entry] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._paths = [_Path(None), *map(_Path, self.folds)]

    def add_wave(self, lams: np.ndarray, width: int, report: Report) -> None:
        """Fit up to `width` λ side by side. A short wave is filled up, to compile only once."""
        lanes = np.pad(lams, (0, width - len(lams)), mode="edge")
        scored: list[list[tuple[float, float, float]]] = [[] for _ in lams]
        for path in self._paths:
            logits = self._advance(path, lanes, len(lams), report)
            if path.fold or self.validation:
                for i, model in enumerate(path.models[-len(lams) :]):
                    scored[i].append(self._score(path.fold, model, logits[i]))

        for i, lam in enumerate(lams):
            models = [path.models[i - len(lams)] for path in self._paths]
            scores, train_scores, errors = np.reshape(scored[i], (-1, 3)).T
            error = scores.std(ddof=1) / len(scores) ** 0.5 if len(scores) > 1 else errors.sum()
            status = max(model.status for model in models)
            self.entries[lam] = Entry(models[0], status, [*scores], [*train_scores], float(error))

    def _advance(self, path: _Path, lanes: np.ndarray, count: int, report: Report) -> np.ndarray:
        fitter = path.fitter
        if fitter is None:
            weights = self.data.weights(self._copies(path.fold))
            fitter = make_fitter(self.data, self.settings, self.placed, weights)
        init = np.stack([warm_start(path.models, lam) for lam in lanes]) if path.models else None
        models, logits = fitter.fit(lanes, init, report)
        path.models += models[:count]
        path.fitter = fitter if fitter.nbytes * len(self.folds) <= _MOST_KEPT_BYTES else None
        return logits

    def _copies(self, fold: Fold | None) -> np.ndarray:
        n = len(self.data.codes)
        return np.bincount(fold.train, minlength=n) if fold else np.ones(n, int)

    def _score(
        self, fold: Fold | None, model: Model, logits: np.ndarray
    ) -> tuple[float, float, float]:
        """The held-out score, the training score, and the first's standard error if it is alone."""
        train = fold.train if fold else np.arange(len(self.data.codes))
        seen = Rows.of(self.data, train)
        if fold:
            # A class that this fold lacks gets no chance, whatever its intercept had sunk to.
            absent = self.data.class_totals(self.data.sample_weight * self._copies(fold)) == 0
            rows = Rows.of(self.data, fold.held_out)
            unseen = np.where(absent[:, None], -np.inf, logits.take(fold.held_out, axis=1))
        else:
            assert self.validation
            X, rows, offset = self.validation
            unseen = np.hstack([block for _, block in logit_blocks(model, X, offset)])
        error = self.scorer.standard_error(rows, unseen) if len(self.folds) < 2 else np.nan
        return (
            self.scorer.score(rows, unseen),
            self.scorer.score(seen, logits.take(train, axis=1)),
            error,
        )
