"""A sweep under way: the paths of all folds, each fitted a wave of λ at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from jsoftmax._model.model import Model
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.runner import Report
from jsoftmax._runtime.working_set import make_fitter
from jsoftmax._selection.checkpoint import Checkpoint, Record
from jsoftmax._selection.path import Path
from jsoftmax._selection.result import SweepResult
from jsoftmax._selection.scoring import Scorer, ValidationSet

_MOST_KEPT_BYTES = 2**30  # of all the folds' preconditioners


@dataclass
class Search:
    """Fits and scores the λ that it is given, and keeps a `Record` of each.

    A record has a model for each path, and the facts of `_score` for each that holds rows out.
    The path of all rows comes first. Without a `scorer` there is none, and nothing is scored.
    """

    data: DeviceData
    paths: list[Path]
    scorer: Scorer | None
    validation: ValidationSet | None
    lanes: int
    store: Checkpoint | None

    def __post_init__(self) -> None:
        self.records: dict[float, Record] = {}
        self._saved = {r.models[0].lam: r for r in self.store.records} if self.store else {}
        self._n_folds = sum(path.fold is not None for path in self.paths)
        if self.scorer:
            rows = self.scorer.rows_of(self.data.rows)
            for path in self.paths:
                if path.fold:
                    path.sides = [rows.take(index) for index in path.fold]
                elif self.validation:
                    path.sides = [rows, self.validation.rows]
            for number, sides in enumerate(path.sides for path in self.paths if path.sides):
                fold = f" of fold {number}" if self._n_folds > 1 else ""
                for side, name in zip(sides, ("training", "held-out"), strict=True):
                    self.scorer.require_a_score(side, f"the {name} rows{fold}")

    def run(self, lams: np.ndarray, show: Callable[[float, str], None]) -> Iterator[None]:
        """Fit these λ, or take them from the checkpoint. Yields whenever more are finished."""
        for lam in lams:
            if record := self._saved.get(lam / self.paths[0].divisor):
                self.records[lam] = record
                for path, model in zip(self.paths, record.models, strict=True):
                    path.models.append(model)
        lams = np.array([lam for lam in lams if lam not in self.records])
        total = (len(self.records) + len(lams)) * len(self.paths)

        def report(_: object) -> None:
            show(sum(len(path.models) for path in self.paths) / total, f"λ {wave[0]:.3g}")

        # For scores and checkpoints to come early, the paths take turns wave by wave. Otherwise
        # each runs to its end, so that none is prepared twice.
        step = self.lanes if self.scorer or self.store else len(lams)
        for turn in _runs(lams, step):
            records = {lam: Record([], []) for lam in turn.tolist()}
            for path in self.paths:
                for wave in _runs(turn, self.lanes):
                    self._fit(path, wave, report, records)
                room = min(_MOST_KEPT_BYTES, max(0, self.data.spare(self.lanes)))
                if path.fitter and path.fitter.nbytes * self._n_folds > room:
                    path.fitter = None
            self.records |= records
            if self.store:
                for lam, record in records.items():
                    self.store.write(repr(lam), record)
            yield

    def result(self, order: np.ndarray | None, rule: str) -> SweepResult:
        """The λ that are finished, in this order or else downwards."""
        wanted = sorted(self.records, reverse=True) if order is None else order.tolist()
        lams = [lam for lam in wanted if lam in self.records]
        models, facts = zip(*(self.records[lam] for lam in lams), strict=True)
        by_path = [list(path) for path in zip(*models, strict=True)]
        scores = train_scores = errors = None
        if facts[0]:
            scores, train_scores, errors = np.array(facts).T
            train_scores, count = train_scores.mean(axis=0), len(scores)
            errors = scores.std(axis=0, ddof=1) / count**0.5 if count > 1 else errors[0]
        return SweepResult(
            lams=np.array(lams),
            models=by_path[0] if self.scorer else [],
            fold_models=None if self.scorer else by_path,
            statuses=[max(model.status for model in each) for each in models],
            metric=self.scorer.name if self.scorer else "",
            greater_is_better=bool(self.scorer and self.scorer.greater_is_better),
            fold_scores=scores,
            train_scores=train_scores,
            score_errors=errors,
            rule=rule,
        )

    def _fit(
        self, path: Path, wave: np.ndarray, report: Report, records: dict[float, Record]
    ) -> None:
        """Fit up to `lanes` λ side by side. A short wave is filled up, to compile only once."""
        path.fitter = path.fitter or make_fitter(self.data, path.weights(), self.lanes)
        lams = np.pad(wave, (0, self.lanes - len(wave)), mode="edge") / path.divisor
        init = np.stack([path.warm_start(lam) for lam in lams]) if path.models else None
        for lam, model in zip(wave, path.fitter.fit(lams, init, report), strict=False):
            path.models.append(model)
            records[lam].models.append(model)
            if path.sides:
                records[lam].facts.append(self._score(path, model))

    def _score(self, path: Path, model: Model) -> list[float]:
        """The held-out score, the training score, and the first's standard error if it is alone."""
        assert self.scorer and path.fitter
        scorer, (train, held_out) = self.scorer, path.sides
        # A class that a fold lacks gets no chance, whatever its intercept had sunk to.
        seen = path.fitter.row_facts(scorer.metric, model, path.absent)
        if path.fold:
            seen, unseen = (seen[..., index] for index in path.fold)
        else:
            assert self.validation
            unseen = self.validation.facts(scorer.metric, model)
        error = scorer.standard_error(held_out, unseen) if self._n_folds < 2 else 0.0
        return [scorer.score(held_out, unseen), scorer.score(train, seen), error]


def _runs(lams: np.ndarray, size: int) -> list[np.ndarray]:
    return [lams[start : start + size] for start in range(0, len(lams), size)]
