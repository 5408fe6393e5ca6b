"""Fits one weighting of a training set, for one wave of λ after another."""

from __future__ import annotations

from collections.abc import Callable

import jax
import numpy as np

from jsoftmax._host import programs
from jsoftmax._host.placement import Placed, pad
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
    """Keeps the prepared problem and the latest preconditioner from one wave to the next."""

    def __init__(
        self, data: TrainingSet, settings: Settings, placed: Placed, weights: np.ndarray
    ) -> None:
        self._data, self._settings, self._placed, self._weights = data, settings, placed, weights
        shape = placed.rows, data.X.shape[1], len(data.classes)
        self._plan, self._hard_plan = make_plan(*shape), make_plan(*shape, hard=True)
        self._dtype: type = placed.first_dtype
        self._prepare()

    @property
    def nbytes(self) -> int:
        """The device memory that this holds between waves, apart from `X`."""
        held = self._coordinates, self._preconditioner, self._problem.leverage
        return sum(array.nbytes for array in jax.tree.leaves(held))

    def fit(
        self, lams: np.ndarray, init: np.ndarray | None, report: Report
    ) -> tuple[list[Model], np.ndarray]:
        """Fit these λ side by side, from parameters of shape (lanes, K, d + 1) if given.

        Returns the models and their (lanes, K, n) logits, for rows without weight too.
        """
        data = self._data
        if init is None:
            init = np.full((len(lams), len(data.classes), data.X.shape[1] + 1), np.nan)
        values: list[list[float]] = [[] for _ in lams]
        while True:
            with jax.enable_x64(True):
                state = self._run(lams, init, values, report)
                theta, objective = programs.finish(self._problem, self._coordinates, state)
            init, status = np.array(theta, ndmin=3), np.array(state.status, ndmin=1)
            if np.isin(status, _FINAL).all() or not self._strengthen():
                break
        if (status == Status.INVALID).any():
            raise ValueError("the objective overflows float64; scale down X, lam or init")
        models = [
            Model(
                coef=init[i, :, :-1].copy(),
                intercept=init[i, :, -1].copy(),
                classes=data.classes,
                lam=float(lam),
                status=Status(status[i]),
                n_iter=len(values[i]),
                objective=float(np.array(objective, ndmin=1)[i]),
                history=np.array(values[i]),
                schema=data.schema,
            )
            for i, lam in enumerate(lams)
        ]
        return models, np.array(state.point.logits, ndmin=3, copy=None)[:, :, : len(data.X)]

    def _prepare(self) -> None:
        with jax.enable_x64(True):
            self._problem, self._coordinates, self._preconditioner = programs.prepare(
                self._plan,
                self._placed.get(self._dtype),
                pad(self._data.codes, self._placed.rows, np.int32),
                pad(self._weights, self._placed.rows, self._dtype),
                bool(self._settings.fit_intercept),
                bool(self._settings.standardize),
            )

    def _run(
        self, lams: np.ndarray, init: np.ndarray, values: list[list[float]], report: Report
    ) -> loop.State:
        """Run the loop's phases until all lanes end; add each iteration's objective to `values`."""
        plan, problem, lanes = self._plan, self._problem, len(lams)
        left = min(self._settings.max_iter - max(map(len, values)), 2**30)
        limits = loop.Limits(*jax.device_put((self._dtype(self._settings.tol), np.int32(left))))
        most = np.int32(np.clip(_WORK_PER_CALL / (plan.step_cost * lanes), 1, loop.MOST_STEPS))
        lane = slice(None) if lanes > 1 else 0  # a single λ needs no vmap
        lam: np.ndarray = lams.astype(self._dtype)[lane]
        state = programs.start(plan, problem, self._coordinates, lam, init[lane])

        seen = np.zeros(lanes, int)
        while (phase := loop.next_phase(np.asarray(state.status))) != loop.FINISHED:
            pre = self._preconditioner
            if phase == loop.STALE:
                state, self._preconditioner = programs.refresh(plan, problem, limits, state, pre)
                if self._out_of_depth(int(seen.max())):
                    break
            elif phase == loop.DESCENDING:
                state = programs.descend(plan, problem, limits, state, pre, most)
                n_iter, ring = np.array(state.n_iter, ndmin=1), np.array(state.values, ndmin=2)
                for i in range(lanes):
                    values[i] += ring[i].take(range(seen[i], n_iter[i]), mode="wrap").tolist()
                seen = n_iter
                report(max(map(len, values)), float(np.array(state.gap).max()))
            else:
                state = programs.confirm(problem, limits, state, pre)
        return state

    def _out_of_depth(self, n_iter: int) -> bool:
        """Whether to give up on this precision or plan, for the sake of a stronger one."""
        # The first preconditioner of a cold start vouches for nothing in any precision.
        if self._dtype == np.float32 and n_iter and np.isinf(self._preconditioner.slack):
            return True
        affordable = _PATIENCE + 3 * self._hard_plan.refresh_cost / self._plan.step_cost
        return self._plan != self._hard_plan and n_iter > affordable

    def _strengthen(self) -> bool:
        """Move to float64, or failing that to a stronger preconditioner, if either is left."""
        if self._dtype == np.float32:
            self._dtype = np.float64
        elif self._plan != self._hard_plan:
            self._plan = self._hard_plan
        else:
            return False
        self._prepare()
        return True
