"""Fits one weighting of a training set, for one wave of λ after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jsoftmax._host import programs
from jsoftmax._host.placement import Placed, pad
from jsoftmax._model import Model
from jsoftmax._solver.plan import make_plan
from jsoftmax._solver.problem import Terms
from jsoftmax._solver.state import FINISHED, MOST_STEPS, Limits, State, next_phase
from jsoftmax._status import Status
from jsoftmax._training import Settings, TrainingSet

# Told the number of iterations so far and the estimated gap.
Report = Callable[[int, float], None]

_WORK_PER_CALL = 6e10  # about half a second, after which Ctrl-C is seen
_PATIENCE = 150  # iterations, before a stronger preconditioner is worth compiling
_HUGE_LAM = 1e18
_FINAL = (Status.CONVERGED, Status.MAX_ITER, Status.SEPARABLE)


class Fitter:
    """Keeps the prepared problem and the latest preconditioner from one wave to the next."""

    def __init__(
        self, data: TrainingSet, settings: Settings, placed: Placed, weights: np.ndarray
    ) -> None:
        self._data, self._settings, self._placed, self._weights = data, settings, placed, weights
        self._plan, self._hard_plan = make_plan(placed.shape), make_plan(placed.shape, hard=True)
        self._dtype: type = placed.first_dtype
        self._prepare()

    @property
    def nbytes(self) -> int:
        """The device memory that this holds between waves, apart from `X`."""
        held = self._coordinates, self._preconditioner, self._problem.leverage
        return sum(array.nbytes for array in jax.tree.leaves(held))

    def fit(
        self, lams: np.ndarray, init: np.ndarray | None, report: Report, max_iter: int | None = None
    ) -> tuple[list[Model], np.ndarray]:
        """Fit these λ side by side, from parameters of shape (lanes, K, d + 1) if given.

        Returns the models and their (lanes, K, n) logits, for rows without weight too.
        """
        data, init = self._data, self._cold(len(lams)) if init is None else init
        values: list[list[float]] = [[] for _ in lams]
        while True:
            with jax.enable_x64(True):
                state = self._run(lams, init, values, report, max_iter or self._settings.max_iter)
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
                l1_ratio=float(self._settings.l1_ratio),
                group=bool(self._settings.group),
                status=Status(status[i]),
                n_iter=len(values[i]),
                objective=float(np.array(objective, ndmin=1)[i]),
                history=np.array(values[i]),
                schema=data.schema,
            )
            for i, lam in enumerate(lams)
        ]
        return models, np.array(state.point.logits, ndmin=3, copy=None)[:, :, : len(data.codes)]

    def zeroing_lam(self) -> float:
        """The smallest λ at which the penalty keeps every penalised coefficient at zero."""
        (model,), _ = self.fit(np.array([_HUGE_LAM]), None, lambda *_: None)
        return float(self.pulls(np.column_stack([model.coef, model.intercept])).max())

    def pulls(self, theta: np.ndarray) -> np.ndarray:
        """For each penalised feature that `theta` leaves out, the λ at which it would come in."""
        with jax.enable_x64(True):
            return np.array(programs.pulls(self._problem, self._coordinates, theta), np.float64)

    def _cold(self, lanes: int) -> np.ndarray:
        shape = self._placed.shape
        return np.full((lanes, shape.n_classes, shape.d + 1), np.nan)

    def _prepare(self) -> None:
        data, settings, rows, dtype = self._data, self._settings, self._placed.shape.n, self._dtype
        terms: list[Any] = [
            pad(data.codes, rows, np.int32) if data.soft is None else pad(data.soft, rows, dtype).T,
            pad(self._weights, rows, dtype),
            None if data.offset is None else pad(data.offset, rows, dtype).T,
            np.bool_(settings.fit_intercept),
            np.bool_(settings.standardize),
            dtype(settings.l1_ratio),
            data.penalty_factor.astype(dtype),
        ]
        with jax.enable_x64(True):
            self._problem, self._coordinates, self._preconditioner = programs.prepare(
                self._plan, self._placed.get(dtype), Terms(*terms)
            )

    def _run(
        self,
        lams: np.ndarray,
        init: np.ndarray,
        values: list[list[float]],
        report: Report,
        max_iter: int,
    ) -> State:
        """Run the loop until all lanes end; add each iteration's objective to `values`."""
        plan, problem, lanes = self._plan, self._problem, len(lams)
        left = min(max_iter - max(map(len, values)), 2**30)
        numbers: Any = self._dtype(self._settings.tol), np.int32(left)
        limits = Limits(*numbers)
        most = np.int32(np.clip(_WORK_PER_CALL / (plan.step_cost * lanes), 1, MOST_STEPS))
        lane = slice(None) if lanes > 1 else 0  # a single λ needs no vmap
        lam: np.ndarray = lams.astype(self._dtype)[lane]
        state = programs.start(plan, problem, self._coordinates, lam, init[lane])

        seen = np.zeros(lanes, int)
        while True:
            state, self._preconditioner = programs.advance(
                plan, problem, limits, state, self._preconditioner, most
            )
            n_iter, ring = np.array(state.n_iter, ndmin=1), np.array(state.values, ndmin=2)
            for i in range(lanes):
                values[i] += ring[i].take(range(seen[i], n_iter[i]), mode="wrap").tolist()
            seen = n_iter
            report(max(map(len, values)), float(np.array(state.gap).max()))
            if next_phase(np.asarray(state.status)) == FINISHED or self._out_of_depth(state):
                return state

    def _out_of_depth(self, state: State) -> bool:
        """Whether to give up on this precision or plan, for the sake of a stronger one."""
        # The first preconditioner of a cold start vouches for nothing in any precision.
        blind = (
            np.isinf(np.asarray(self._preconditioner.slack)) and np.array(state.rebuilds).max() > 1
        )
        if blind and self._dtype == np.float32:
            return True
        affordable = _PATIENCE + 3 * self._hard_plan.refresh_cost / self._plan.step_cost
        return self._plan != self._hard_plan and np.array(state.n_iter).max() > affordable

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
