"""Fits a sparse model to a few of many features, and then checks that it needs no others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jsoftmax._model.model import Model, continued, stacked
from jsoftmax._model.status import Status
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.fitter import Fitter
from jsoftmax._runtime.memory.budget import TooLarge
from jsoftmax._runtime.runner import Progress, Report, trivial_gap
from jsoftmax._runtime.training_set import TrainingSet
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR
from jsoftmax._validation.settings import Settings
from jsoftmax.io import Schema

_LEAST_FEATURES = 256
_ROUGH_TOL = 0.1  # while features are still coming in


def make_fitter(
    data: TrainingSet, settings: Settings, placed: DeviceData, weights: np.ndarray, lanes: int = 1
) -> Fitter:
    """The fitter that suits this shape and penalty."""
    wide = settings.l1_ratio and placed.shape.d > 4 * _LEAST_FEATURES
    return (WorkingSetFitter if wide else Fitter)(data, settings, placed, weights, lanes)


class WorkingSetFitter(Fitter):
    """Hands the features that matter to a plain `Fitter`, until all others meet their optimality
    condition at zero. Its sizes are powers of two, so that few programs are compiled."""

    def fit(
        self, lams: np.ndarray, init: np.ndarray | None, report: Report, max_iter: int | None = None
    ) -> list[Model]:
        theta = np.nan_to_num(self._cold(len(lams)) if init is None else init)
        left, d = max_iter or self._settings.max_iter, self._placed.shape.d
        histories, size, tol = [np.empty(0)] * len(lams), _LEAST_FEATURES, _ROUGH_TOL
        urgency = self._urgency(lams, theta, np.zeros(len(lams)))

        def widened(models: list[Model]) -> list[Model]:
            coef = np.zeros((len(lams), *theta[0, :, :-1].shape))
            coef[:, :, chosen] = [model.coef for model in models]
            return [
                replace(continued(m, histories[i]), coef=coef[i], schema=self._data.schema)
                for i, m in enumerate(models)
            ]

        def tell(progress: Progress) -> None:
            report(progress._replace(models=lambda: widened(progress.models())))

        while True:
            while size < 1.2 * np.isinf(urgency).sum():
                size *= 2
            chosen = np.sort(np.argsort(-urgency)[:size])
            fitter = self._narrow_fitter(chosen, tol) if 2 * size < d else None
            if fitter:
                start = theta[:, :, [*chosen, -1]] if theta.any() else None
                found = fitter.fit(lams, start, tell, left)
            else:
                chosen, tol = np.arange(d), 0
                found = super().fit(lams, theta, tell, left)
            left -= max(model.n_iter for model in found)
            models = widened(found)
            histories, theta = [m.history for m in models], np.stack([*map(stacked, models)])

            if all(model.status == Status.SEPARABLE for model in models):
                return models
            # The proof of the narrow fit holds for all features, if its dual point respects theirs.
            final = tol <= self._settings.tol or left <= 0
            excess = [(m.gap or 0) * max(m.objective, OBJECTIVE_FLOOR) * final for m in models]
            urgency = self._urgency(lams, theta, np.sqrt(excess))
            missing = (np.delete(urgency, chosen) > 1).sum()
            if missing and left <= 0:
                return [_unfinished(model) for model in models]
            if not missing and final:
                return [
                    _unfinished(m) if (m.gap or 0) > self._settings.tol and m.converged else m
                    for m in models
                ]
            while final and size <= (urgency > 1).sum() < 4 * size:
                size *= 2
            size *= 2 if final and not any(model.n_iter for model in found) else 1
            tol = tol if missing > size / 16 else 0

    def _urgency(self, lams: np.ndarray, theta: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Above one for a feature that should come in; infinite if it is in, or unpenalised."""
        with np.errstate(divide="ignore", invalid="ignore"):
            pulls = np.fmax.reduce(
                [self.pulls(*at) / lam for lam, *at in zip(lams, theta, distances, strict=True)]
            )
        kept = theta[:, :, :-1].any(axis=(0, 1)) | (self._data.penalty_factor == 0)
        return np.where(kept, np.inf, np.nan_to_num(pulls))

    def _narrow_fitter(self, chosen: np.ndarray, tol: float) -> Fitter | None:
        """For a copy of these columns, if that and its fit have room."""
        data, placed = self._data, self._placed
        copy = 8 * placed.shape.n * len(chosen) * (placed.shape.stored is None)
        if (spare := int(placed.spare(self._lanes) - copy)) < 1:
            return None
        settings = replace(self._settings, memory=spare)
        names = data.schema.feature_names
        schema = Schema(len(chosen), tuple(names[j] if names else str(j) for j in chosen))
        factors = data.penalty_factor[chosen]
        data = replace(data, X=data.X[:, chosen], penalty_factor=factors, schema=schema)
        try:
            narrow = DeviceData(data, settings, placed.lams)
            settings = replace(settings, tol=max(tol, settings.tol))
            return Fitter(data, settings, narrow, self._weights, self._lanes)
        except TooLarge:
            return None


def _unfinished(model: Model) -> Model:
    return replace(model, status=Status.MAX_ITER, gap=trivial_gap(model.objective))
