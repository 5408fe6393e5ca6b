"""Fits a sparse model to a few of many features, and then checks that it needs no others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jsoftmax._host.fitter import Fitter, Report
from jsoftmax._host.placement import Placed
from jsoftmax._model import Model
from jsoftmax._status import Status
from jsoftmax._training import Settings, TrainingSet

_LEAST_FEATURES = 256
_ROUGH_TOL = 1e-2  # while features are still coming in


def make_fitter(
    data: TrainingSet, settings: Settings, placed: Placed, weights: np.ndarray
) -> Fitter:
    """The fitter that suits this shape and penalty."""
    wide = settings.l1_ratio and placed.shape.d > 4 * _LEAST_FEATURES
    return (WorkingSetFitter if wide else Fitter)(data, settings, placed, weights)


class WorkingSetFitter(Fitter):
    """Hands the features that matter to a plain `Fitter`, until all others meet their optimality
    condition at zero. Its sizes are powers of two, so that few programs are compiled."""

    def fit(
        self, lams: np.ndarray, init: np.ndarray | None, report: Report, max_iter: int | None = None
    ) -> tuple[list[Model], np.ndarray]:
        theta = np.nan_to_num(self._cold(len(lams)) if init is None else init)
        left, d = max_iter or self._settings.max_iter, self._placed.shape.d
        histories, size, tol = [np.empty(0)] * len(lams), _LEAST_FEATURES, _ROUGH_TOL
        urgency = self._urgency(lams, theta)
        while True:
            while size < 1.5 * np.isinf(urgency).sum():
                size *= 2
            chosen = np.sort(np.argsort(-urgency)[:size]) if 2 * size < d else np.arange(d)
            tol = max(tol, self._settings.tol) if len(chosen) < d else self._settings.tol
            models, logits = self._fit_some(chosen, lams, theta, report, tol, left)
            left -= max(model.n_iter for model in models)
            histories = [
                np.append(old, m.history) for old, m in zip(histories, models, strict=True)
            ]
            theta = np.zeros_like(theta)
            theta[:, :, chosen] = [model.coef for model in models]
            theta[:, :, -1] = [model.intercept for model in models]

            urgency = self._urgency(lams, theta)
            missing = (np.delete(urgency, chosen) > 1).sum()
            done = not missing and tol == self._settings.tol
            if done or left <= 0:
                break
            tol = tol if missing > size / 16 else 0

        return [
            replace(
                model,
                coef=theta[i, :, :-1],
                status=model.status if done else Status.MAX_ITER,
                n_iter=len(histories[i]),
                history=histories[i],
                schema=self._data.schema,
            )
            for i, model in enumerate(models)
        ], logits

    def _urgency(self, lams: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Above one for a feature that should come in; infinite if it is in, or unpenalised."""
        with np.errstate(divide="ignore", invalid="ignore"):
            pulls = np.fmax.reduce(
                [self.pulls(t) / lam for lam, t in zip(lams, theta, strict=True)]
            )
        kept = theta[:, :, :-1].any(axis=(0, 1)) | (self._data.penalty_factor == 0)
        return np.where(kept, np.inf, np.nan_to_num(pulls))

    def _fit_some(
        self,
        chosen: np.ndarray,
        lams: np.ndarray,
        theta: np.ndarray,
        report: Report,
        tol: float,
        left: int,
    ) -> tuple[list[Model], np.ndarray]:
        data, settings = self._data, replace(self._settings, tol=tol)
        if len(chosen) == self._placed.shape.d:
            return super().fit(lams, theta, report, left)
        data = replace(data, X=data.X[:, chosen], penalty_factor=data.penalty_factor[chosen])
        fitter = Fitter(data, settings, Placed(data, self._settings, lams), self._weights)
        return fitter.fit(lams, theta[:, :, [*chosen, -1]] if theta.any() else None, report, left)
