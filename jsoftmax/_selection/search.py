"""A sweep under way: the paths of all folds, advanced together one wave of λ at a time."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jsoftmax._model.model import Model
from jsoftmax._model.status import Status
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.fitter import Fitter
from jsoftmax._runtime.runner import Report
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._runtime.working_set import make_fitter
from jsoftmax._selection.checkpoint import Checkpoint, Record
from jsoftmax._selection.folds import Fold, check_coverage
from jsoftmax._selection.path import warm_start
from jsoftmax._selection.scoring import Rows, Scorer, ValidationSet
from jsoftmax._validation.settings import Settings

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
    placed: DeviceData
    scorer: Scorer
    folds: list[Fold]
    validation: ValidationSet | None
    lanes: int
    store: Checkpoint | None
    entries: dict[float, Entry] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_coverage(self.folds, self.data)
        self._paths = [_Path(None), *map(_Path, self.folds)]
        self._rows = Rows.of(self.data)
        records = self.store.records if self.store else []
        self._saved = {
            record.models[0].lam: record for record in records if record.models[0].gap is not None
        }

    def resume(self, lams: np.ndarray) -> np.ndarray:
        """Take over those of these λ that the checkpoint holds, and return the others."""
        for lam in lams:
            if lam in self._saved:
                self._add(self._saved[lam])
        return np.array([lam for lam in lams if lam not in self._saved])

    def add_wave(self, lams: np.ndarray, report: Report) -> None:
        """Fit up to `lanes` λ side by side. A short wave is filled up, to compile only once."""
        filled = np.pad(lams, (0, self.lanes - len(lams)), mode="edge")
        records = [Record([], []) for _ in lams]
        for path in self._paths:
            fitter = path.fitter or make_fitter(self.placed, self._weights(path.fold), self.lanes)
            init = (
                np.stack([warm_start(path.models, lam) for lam in filled]) if path.models else None
            )
            for record, model in zip(records, fitter.fit(filled, init, report), strict=False):
                record.models.append(model)
                if path.fold or self.validation:
                    record.facts.append(self._score(path.fold, model, fitter))
            room = min(_MOST_KEPT_BYTES, max(0, self.placed.spare(self.lanes)))
            path.fitter = fitter if fitter.nbytes * len(self.folds) <= room else None
            del fitter
        for record in records:
            self._add(record)
            if self.store:
                self.store.write(repr(record.models[0].lam), record)

    def _add(self, record: Record) -> None:
        """Enter one λ: its model on each path, and the scores of those that hold rows out."""
        models = record.models
        for path, model in zip(self._paths, models, strict=True):
            path.models.append(model)
        scores, train_scores, errors = np.reshape(record.facts, (-1, 3)).T
        error = scores.std(ddof=1) / len(scores) ** 0.5 if len(scores) > 1 else errors.sum()
        status = max(model.status for model in models)
        entry = Entry(models[0], status, [*scores], [*train_scores], float(error))
        self.entries[models[0].lam] = entry

    def _weights(self, fold: Fold | None) -> np.ndarray:
        return self.data.weights(self._copies(fold))

    def _copies(self, fold: Fold | None) -> np.ndarray:
        n = len(self.data.codes)
        return np.bincount(fold.train, minlength=n) if fold else np.ones(n, int)

    def _score(self, fold: Fold | None, model: Model, fitter: Fitter) -> list[float]:
        """The held-out score, the training score, and the first's standard error if it is alone."""
        scorer, rows = self.scorer, self._rows
        # A class that a fold lacks gets no chance, whatever its intercept had sunk to.
        absent = self.data.class_totals(self.data.sample_weight * self._copies(fold)) == 0
        facts = fitter.row_facts(scorer.metric, model, absent)
        if fold:
            seen, unseen = ((rows.take(index), facts[..., index]) for index in fold)
        else:
            assert self.validation
            seen = rows, facts
            unseen = self.validation.rows, self.validation.facts(scorer.metric, model)
        error = scorer.standard_error(*unseen) if len(self.folds) < 2 else 0.0
        return [scorer.score(*unseen), scorer.score(*seen), error]
