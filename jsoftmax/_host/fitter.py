"""Fits one training set, again and again: for other λ, or with other rows held out."""

from __future__ import annotations

from collections.abc import Callable

import jax
import numpy as np

from jsoftmax._host import placement, programs
from jsoftmax._model import Model
from jsoftmax._solver import loop
from jsoftmax._solver.plan import make_plan
from jsoftmax._status import Status
from jsoftmax._training import Settings, TrainingSet

# Told the number of iterations so far and the estimated gap.
Report = Callable[[int, float], None]

_WORK_PER_CALL = 3e10  # about a tenth of a second, after which Ctrl-C is seen
_PATIENCE = 150  # iterations, before a stronger preconditioner is worth compiling
_FINAL = (Status.CONVERGED, Status.MAX_ITER, Status.SEPARABLE)


class Fitter:
    """Holds `X` on the device, and the latest preconditioner, from one call to the next."""

    def __init__(self, data: TrainingSet, settings: Settings, lams: np.ndarray) -> None:
        self.data, self.settings = data, settings
        n, d = data.X.shape
        self._rows = placement.padded_rows(n, d, len(data.classes))
        self.plan = make_plan(self._rows, d, len(data.classes))
        self._hard_plan = make_plan(self._rows, d, len(data.classes), hard=True)
        wide = placement.needs_float64(data.X, settings.tol, lams)
        self._place(np.float64 if wide else np.float32)

    def weigh(self, weights: np.ndarray) -> None:
        """Begin a new problem, with row weights that sum to one. Nothing of the last is kept."""
        self._weights = weights
        with jax.enable_x64(True):
            self._problem, self._coordinates, self._preconditioner = programs.prepare(
                self.plan,
                self._X,
                placement.pad(self.data.codes, self._rows, np.int32),
                placement.pad(weights, self._rows, self._dtype),
                bool(self.settings.fit_intercept),
                bool(self.settings.standardize),
            )

    def fit(self, lams: np.ndarray, init: np.ndarray | None, report: Report) -> list[Model]:
        """Fit these λ side by side, from parameters of shape (lanes, K, d + 1) if given."""
        if init is None:
            init = np.full((len(lams), len(self.data.classes), self.data.X.shape[1] + 1), np.nan)
        values: list[list[float]] = [[] for _ in lams]
        with jax.enable_x64(True):
            theta, objective, status = self._run(lams, init, values, report)
            while not np.isin(status, _FINAL).all() and self._strengthen():
                theta, objective, status = self._run(lams, theta, values, report)
        if (status == Status.INVALID).any():
            raise ValueError("the objective overflows float64; scale down X, lam or init")
        return [
            Model(
                coef=theta[i, :, :-1].copy(),
                intercept=theta[i, :, -1].copy(),
                classes=self.data.classes,
                lam=float(lam),
                status=Status(status[i]),
                n_iter=len(values[i]),
                objective=float(objective[i]),
                history=np.array(values[i]),
                schema=self.data.schema,
            )
            for i, lam in enumerate(lams)
        ]

    def _strengthen(self) -> bool:
        """Move to float64, or failing that to a stronger preconditioner, if either is left."""
        if self._dtype == np.float32:
            self._place(np.float64)
        elif self.plan != self._hard_plan:
            self.plan = self._hard_plan
        else:
            return False
        self.weigh(self._weights)
        return True

    def _place(self, dtype: type) -> None:
        self._dtype = dtype
        with jax.enable_x64(True):
            self._X = placement.place(self.data.X, self._rows, dtype)

    def _run(
        self, lams: np.ndarray, init: np.ndarray, values: list[list[float]], report: Report
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Run the loop's phases until all lanes end; add each iteration's objective to `values`."""
        plan, problem, lanes = self.plan, self._problem, len(lams)
        left = min(self.settings.max_iter - max(map(len, values)), 2**30)
        limits = loop.Limits(*jax.device_put((self._dtype(self.settings.tol), np.int32(left))))
        most = np.int32(np.clip(_WORK_PER_CALL / (plan.step_cost * lanes), 1, loop.MOST_STEPS))
        lane = slice(None) if lanes > 1 else 0  # a single λ needs no vmap
        state = programs.start(
            plan, problem, self._coordinates, lams.astype(self._dtype)[lane], init[lane]
        )

        seen = np.zeros(lanes, int)
        while (phase := loop.next_phase(np.asarray(state.status))) != loop.FINISHED:
            if phase == loop.STALE:
                state, self._preconditioner = programs.refresh(
                    plan, problem, limits, state, self._preconditioner
                )
                if self._out_of_depth(int(seen.max())):
                    break
            elif phase == loop.DESCENDING:
                state = programs.descend(plan, problem, limits, state, self._preconditioner, most)
                n_iter, ring = np.array(state.n_iter, ndmin=1), np.array(state.values, ndmin=2)
                for i in range(lanes):
                    values[i] += ring[i].take(range(seen[i], n_iter[i]), mode="wrap").tolist()
                seen = n_iter
                report(max(map(len, values)), float(np.array(state.gap).max()))
            else:
                state = programs.confirm(problem, limits, state, self._preconditioner)

        theta, objective = programs.finish(problem, self._coordinates, state)
        return (
            np.array(theta, ndmin=3),
            np.array(objective, ndmin=1),
            np.array(state.status, ndmin=1),
        )

    def _out_of_depth(self, n_iter: int) -> bool:
        """Whether to give up on this precision or plan, for the sake of a stronger one."""
        # The first preconditioner of a cold start vouches for nothing in any precision.
        if self._dtype == np.float32 and n_iter and np.isinf(self._preconditioner.slack):
            return True
        affordable = _PATIENCE + 3 * self._hard_plan.refresh_cost / self.plan.step_cost
        return self.plan != self._hard_plan and n_iter > affordable
