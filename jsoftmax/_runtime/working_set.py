"""A working set of features (Johnson and Guestrin 2015): fit a few, and rule out the others."""

from dataclasses import replace

import numpy as np

from jsoftmax._model.model import Model, continued, stacked
from jsoftmax._model.status import Status
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.fitter import Fitter
from jsoftmax._runtime.memory.budget import TooLarge
from jsoftmax._runtime.runner import Progress, Report, trivial_gap
from jsoftmax._solver.planning import rates
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR
from jsoftmax.io import Schema

_LEAST_FEATURES = 256  # fewer are no quicker to fit
_ROOM = 1.2  # for new features, over those that are in
_ROUGH_TOL, _FEW_MISSING = 0.1, 1 / 16  # while more than this share of the set is still coming in


def make_fitter(data: DeviceData, weights: np.ndarray, lanes: int = 1) -> Fitter:
    """The fitter that suits this shape and penalty."""
    shape = data.shape
    sparse = not (shape.penalty.smooth or shape.penalty.bounded)
    wide = sparse and shape.d > 4 * _least_features(shape)
    return (WorkingSetFitter if wide else Fitter)(data, weights, lanes)


def _least_features(shape: Shape) -> int:
    """Most non-zeros of a sparse `X` lie in the columns that matter, so fewer features save only
    the work on all parameters."""
    if not shape.stored:
        return _LEAST_FEATURES
    balanced = rates.step_cost(shape._replace(d=0)) / (rates.PARAMETER * shape.n_classes)
    return max(_LEAST_FEATURES, 1 << int(balanced / 2).bit_length() - 1)


class WorkingSetFitter(Fitter):
    """Hands the features that matter to a plain `Fitter`, until all others meet their optimality
    condition at zero. Its sizes are powers of two, so that few programs are compiled."""

    def fit(
        self, lams: np.ndarray, init: np.ndarray | None, report: Report, max_iter: int | None = None
    ) -> list[Model]:
        theta = np.nan_to_num(self._cold(len(lams)) if init is None else init)
        left, d = max_iter or self._data.settings.max_iter, self._data.own.d
        histories, size, tol = (
            [np.empty(0)] * len(lams),
            _least_features(self._data.shape),
            _ROUGH_TOL,
        )
        urgency = self._urgency(lams, theta, np.zeros(len(lams)))

        described = self._description()

        def widened(models: list[Model]) -> list[Model]:
            coef = np.zeros((len(lams), *theta[0, :, :-1].shape))
            coef[:, :, chosen] = [model.coef for model in models]
            return [
                replace(continued(m, histories[i]), coef=coef[i], **described)
                for i, m in enumerate(models)
            ]

        def tell(progress: Progress) -> None:
            report(progress._replace(models=lambda: widened(progress.models())))

        while True:
            while size < _ROOM * np.isinf(urgency).sum():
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
            final = tol <= self._tol or left <= 0
            excess = [(m.gap or 0) * max(m.objective, OBJECTIVE_FLOOR) * final for m in models]
            urgency = self._urgency(lams, theta, np.sqrt(excess))
            missing = (np.delete(urgency, chosen) > 1).sum()
            if missing and left <= 0:
                return [_unfinished(model) for model in models]
            if not missing and final:
                return [
                    _unfinished(m) if (m.gap or 0) > self._tol and m.converged else m
                    for m in models
                ]
            while final and size <= (urgency > 1).sum() < 4 * size:
                size *= 2
            size *= 2 if final and not any(model.n_iter for model in found) else 1
            tol = tol if missing > _FEW_MISSING * size else 0

    def _urgency(self, lams: np.ndarray, theta: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Above one for a feature that should come in; infinite if it is in, or unpenalised."""
        entries = np.array([*map(self.entry_lams, theta, distances, strict=True)])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.fmax.reduce(entries / lams[:, None])
        kept = theta[:, :, :-1].any(axis=(0, 1)) | (self._rows.penalty_factor == 0)
        return np.where(kept, np.inf, np.nan_to_num(ratios))

    def _narrow_fitter(self, chosen: np.ndarray, tol: float) -> Fitter | None:
        """For a copy of these columns, if that and its fit have room."""
        data, shape = self._rows, self._data.shape
        copy = 8 * shape.n * len(chosen) * (shape.stored is None)
        if (spare := int(self._data.spare(self._lanes) - copy)) < 1:
            return None
        settings = replace(self._data.settings, memory=spare)
        names = data.schema.feature_names
        schema = Schema(len(chosen), tuple(names[j] if names else str(j) for j in chosen))
        factors = data.penalty_factor[chosen]
        data = replace(data, X=data.X[:, chosen], penalty_factor=factors, schema=schema)
        try:
            narrow = DeviceData(data, settings, self._data.lams)
            return Fitter(narrow, self._weights, self._lanes, tol)
        except TooLarge:
            return None


def _unfinished(model: Model) -> Model:
    return replace(model, status=Status.MAX_ITER, gap=trivial_gap(model.objective))
