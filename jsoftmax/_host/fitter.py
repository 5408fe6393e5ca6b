"""Fits one weighting of a training set, for one wave of λ after another."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jsoftmax._defaults import OBJECTIVE_FLOOR
from jsoftmax._host import programs
from jsoftmax._host.allotment import TooLarge
from jsoftmax._host.newton_fitter import Attempt
from jsoftmax._host.placement import Placed
from jsoftmax._metrics import Metric
from jsoftmax._model import Model, stacked
from jsoftmax._settings import Settings
from jsoftmax._solver import lbfgs
from jsoftmax._solver.plan import Plan
from jsoftmax._solver.problem import Terms
from jsoftmax._solver.state import FINISHED, MOST_STEPS, Limits, State, next_phase
from jsoftmax._status import Status
from jsoftmax._training import TrainingSet

# About a second, after which Ctrl-C is seen and a checkpoint is written. Each call maps its working
# memory anew, so large problems take three times as long a stretch.
_WORK_PER_CALL = {"cpu": 3e11, "gpu": 2e13, "tensor": 1e14}
_PATIENCE = 150  # iterations, before a stronger preconditioner is worth compiling
# In iterations' worth: a try of the corrected proof, and a turn of Newton's method, that are
# preferred to going on with the main loop.
_SHORT_PROOF = 40
_SHORT_TURN = 60
# In multiply-adds: a turn of about a second, and one too slight to compile the proof alone for.
_QUICK_TURN = 2e11
_SLIGHT_TURN = 2e10
_HUGE_LAM = 1e18
_FINAL = (Status.CONVERGED, Status.MAX_ITER, Status.SEPARABLE)


class Progress(NamedTuple):
    """A wave under way."""

    n_iter: int
    gap: float  # an estimate
    models: Callable[[], list[Model]]  # as they stand


Report = Callable[[Progress], None]


class Fitter:
    """Keeps the prepared problem and the latest preconditioner from one wave to the next."""

    def __init__(
        self, data: TrainingSet, settings: Settings, placed: Placed, weights: np.ndarray, lanes: int
    ) -> None:
        self._data, self._settings, self._placed, self._weights = data, settings, placed, weights
        self._devices, self._lanes = placed.devices, lanes
        self._hardest = False
        self._prepare(placed.first_dtype, placed.allotment(placed.first_dtype).plan(lanes))

    @property
    def nbytes(self) -> int:
        """The memory that this holds on a device between waves, apart from `X`."""
        held = self._coordinates, self._preconditioner, self._problem.with_design(X=None)
        return sum(array.nbytes for array in jax.tree.leaves(held)) // self._devices.count

    def fit(
        self, lams: np.ndarray, init: np.ndarray | None, report: Report, max_iter: int | None = None
    ) -> list[Model]:
        """Fit these λ side by side, from parameters of shape (lanes, K, d + 1) if given.

        What the main loop cannot prove goes to Newton's method if that is cheap. Otherwise it goes
        on in float64, then with a stronger preconditioner, and to Newton's method last.
        """
        max_iter = max_iter or self._settings.max_iter
        models = self._run(lams, self._cold(len(lams)) if init is None else init, report, max_iter)
        while any(model.status not in _FINAL for model in models):
            for i in range(len(models)):
                models[i] = self._finish(models, i, report, max_iter)
            rest = [i for i, model in enumerate(models) if model.status not in _FINAL]
            if not rest or not self._strengthen():
                break
            lanes = np.resize(rest, len(lams))  # as many as before, to compile only once
            init = np.stack([stacked(models[i]) for i in lanes])
            histories = [models[i].history for i in lanes]
            again = self._run(
                lams[lanes], init, _showing(models, rest, report), max_iter, histories
            )
            models = _merged(models, rest, again)
        if any(model.status == Status.INVALID for model in models):
            raise ValueError("the objective overflows float64; scale down X, lam or init")
        return models

    def zeroing_lam(self) -> float:
        """The smallest λ at which the penalty keeps every penalised coefficient at zero."""
        (model,) = self.fit(np.array([_HUGE_LAM]), None, lambda _: None)
        return float(self.pulls(stacked(model), 0).max())

    def pulls(self, theta: np.ndarray, distance: float) -> np.ndarray:
        """For each penalised feature that `theta` leaves out, the λ at which it may come in."""
        found = self._call(programs.pulls, theta, self._dtype(distance))
        return self._devices.fetch(found).astype(np.float64)

    def objective_range(self, theta: np.ndarray, lam: float) -> np.ndarray:
        """Two numbers that enclose the objective at `theta`."""
        if self._dtype != np.float64 or self._plan.in_span:
            self._prepare(np.float64, self._placed.allotment(np.float64).plan(1, span=False))
        return self._devices.fetch(self._call(programs.objective_range, theta, np.float64(lam)))

    def row_facts(self, metric: Metric, model: Model, absent: np.ndarray) -> np.ndarray:
        """`metric.facts` of all this process's rows, with or without weight."""
        facts = self._call(programs.row_facts, metric, stacked(model), absent)
        return np.concatenate(self._devices.parts(facts), axis=-1)[..., : len(self._data.codes)]

    def _call(self, program: Callable[..., Any], *values: Any, held: tuple[Any, ...] = ()) -> Any:
        """Run a program on the problem, on what the devices hold, and on values of the host."""
        held = self._problem, self._coordinates, *held
        return program(self._devices, self._plan, *held, *self._devices.share(values))

    def _cold(self, lanes: int) -> np.ndarray:
        shape = self._placed.shape
        return np.full((lanes, shape.n_classes, shape.d + 1), np.nan)

    def _prepare(self, dtype: type, plan: Plan) -> None:
        data, settings, placed = self._data, self._settings, self._placed
        self._dtype, self._plan = dtype, plan
        self._problem: Any = None  # these two go first, so that there are never two of either
        self._preconditioner: Any = None
        y = placed.by_row(*((data.codes, np.int32) if data.soft is None else (data.soft, dtype)))
        offset = None if data.offset is None else placed.by_row(data.offset, dtype)
        flags = np.bool_(settings.fit_intercept), np.bool_(settings.standardize)
        shared: Any = *flags, dtype(settings.l1_ratio), data.penalty_factor.astype(dtype)
        terms = Terms(y, placed.by_row(self._weights, dtype), offset, *self._devices.share(shared))
        X = placed.matrix(dtype)
        load = lbfgs.load if plan.penalty == "l2" and "jaxopt" not in sys.modules else None
        problem, self._coordinates, self._preconditioner = programs.prepare(
            self._devices, plan, X, terms, meanwhile=load
        )
        self._problem = problem if plan.in_span else problem.with_design(X=X)
        if not data.scanned and not np.isfinite(self._devices.fetch(problem.mean_square)).all():
            data.check_features()

    def _limits(self, left: int) -> Limits:
        numbers: Any = self._dtype(self._settings.tol), np.int32(min(left, 2**30))
        return Limits(*numbers)

    def _run(
        self,
        lams: np.ndarray,
        init: np.ndarray,
        report: Report,
        max_iter: int,
        histories: Sequence[np.ndarray] = (),
    ) -> list[Model]:
        """Run the main loop until all lanes end, after the iterations in their `histories`."""
        plan, lanes = self._plan, len(lams)
        values = [list(history) for history in histories] or [[] for _ in lams]
        limits = self._limits(max_iter - max(map(len, values)))
        work = _WORK_PER_CALL[self._placed.shape.processor] * (3 if plan.watch else 1)
        most = np.int32(np.clip(work / (plan.form.step_cost * lanes), 2, MOST_STEPS))
        lane = slice(None) if lanes > 1 else 0  # a single λ needs no vmap
        state = self._call(programs.start, lams.astype(self._dtype)[lane], init[lane])

        seen = np.zeros(lanes, int)
        while True:
            state, self._preconditioner, theta = self._call(
                programs.advance, limits, most, held=(state, self._preconditioner)
            )
            models = partial(self._models, lams, state, theta, values)
            n_iter, ring = self._read(state.n_iter), self._read(state.values).reshape(lanes, -1)
            for i in range(lanes):
                values[i] += ring[i].take(range(seen[i], n_iter[i]), mode="wrap").tolist()
            seen = n_iter
            if next_phase(self._read(state.status)) == FINISHED or self._out_of_depth(
                state, models
            ):
                return models()
            gap = float(self._read(state.forecast).max())
            report(Progress(max(map(len, values)), gap, models))

    def _read(self, array: jax.Array) -> np.ndarray:
        """A copy, since the next call takes the state's memory."""
        return np.array(self._devices.fetch(array), ndmin=1)

    def _models(
        self, lams: np.ndarray, state: State, found: jax.Array, values: list[list[float]]
    ) -> list[Model]:
        """A lane that has not ended has the status `PRECISION`, since a stronger try may follow."""
        theta = np.array(self._devices.fetch(found), ndmin=3, copy=None)
        status, objective = self._read(state.status), self._read(state.point.value)
        gaps = np.where(status >= 0, self._read(state.gap), 2 * objective / OBJECTIVE_FLOOR)
        return [
            Model(
                coef=theta[i, :, :-1].copy(),
                intercept=theta[i, :, -1].copy(),
                classes=self._data.classes,
                lam=float(lam),
                l1_ratio=float(self._settings.l1_ratio),
                group=bool(self._settings.group),
                status=Status(status[i]) if status[i] >= 0 else Status.PRECISION,
                n_iter=len(values[i]),
                objective=float(objective[i]),
                gap=float(gaps[i]),
                history=np.array(values[i]),
                schema=self._data.schema,
            )
            for i, lam in enumerate(lams)
        ]

    def _unrotated(self, dtype: type) -> bool:
        """Prepare the caller's own columns in this precision; False if they do not fit."""
        if self._dtype != dtype or self._plan.in_span:
            with suppress(TooLarge):
                self._prepare(dtype, self._placed.allotment(dtype).plan(self._lanes, span=False))
        return self._dtype == dtype and not self._plan.in_span

    def _attempt(self, model: Model, dtype: type) -> Attempt | None:
        if model.status != Status.PRECISION:
            return None
        return Attempt.on(model, self._data.penalty_factor, self._placed.allotment(dtype))

    def _is_cheap(self, attempt: Attempt, model: Model) -> bool:
        """Whether a few turns cost little, or no more than the iterations so far."""
        steps = max(_SHORT_TURN, model.n_iter / 4)
        return attempt.complete and attempt.plan.cost < max(
            _QUICK_TURN, steps * self._plan.form.step_cost
        )

    def _finish(self, models: list[Model], lane: int, report: Report, max_iter: int) -> Model:
        """One lane's model, after as much of Newton's method as is worth its cost by now."""

        def run(model: Model, attempt: Attempt, turns: float) -> Model:
            def tell(now: Model) -> None:
                report(Progress(now.n_iter, now.gap or 0, lambda: _merged(models, [lane], [now])))

            work = _WORK_PER_CALL[self._placed.shape.processor]
            limits = self._limits(max_iter - model.n_iter)
            return attempt.run(self._devices, self._problem, model, limits, turns, work, tell)

        # Text repeats columns, which only float64 can prove a lasso on.
        model, shape = models[lane], self._placed.shape
        dtype = np.float64 if shape.stored else self._dtype
        attempt = self._attempt(model, dtype)
        if attempt and attempt.complete and not attempt.unpenalised:
            step = self._plan.form.step_cost
            worth = attempt.plan.cost > _SLIGHT_TURN or dtype == np.float32
            if worth and attempt.plan.first_cost < _SHORT_PROOF * step and self._unrotated(dtype):
                attempt = attempt._replace(plan=attempt.plan._replace(steps=False))
                model = run(model, attempt, 1 + (attempt.plan.sample < shape.n))

        attempt, last = self._attempt(model, np.float64), not self._stronger()
        wanted = attempt and (last or attempt.unpenalised or self._is_cheap(attempt, model))
        return (
            run(model, attempt, np.inf)
            if attempt and wanted and self._unrotated(np.float64)
            else model
        )

    def _out_of_depth(self, state: State, models: Callable[[], list[Model]]) -> bool:
        """Whether to give up on this precision or plan, for the sake of a stronger one."""
        # The first preconditioner of a cold start is not reusable in any precision.
        blind = not self._read(self._preconditioner.reusable)[0]
        blind &= self._read(state.rebuilds).max() > 1 and self._dtype == np.float32
        n_iter = self._read(state.n_iter).max()
        if n_iter > _PATIENCE:
            attempts = [(self._attempt(model, np.float64), model) for model in models()]
            if any(attempt and self._is_cheap(attempt, model) for attempt, model in attempts):
                return True
        if not (blind or n_iter > _PATIENCE) or not self._stronger():
            return False
        hard = self._placed.allotment(self._dtype).plan(self._lanes, hard=True)
        worth = 3 * hard.form.refresh_cost / self._plan.form.step_cost
        affordable = _PATIENCE + 2 * self._plan.light_steps + worth
        return bool(blind or (hard != self._plan and n_iter > affordable))

    def _stronger(self) -> tuple[type, Plan] | None:
        """float64, or failing that a stronger preconditioner, if either is left and fits."""
        for dtype, hard in (np.float64, False), (self._dtype, True):
            with suppress(TooLarge):
                plan = self._placed.allotment(dtype).plan(self._lanes, hard)
                if dtype != self._dtype or (hard and not self._hardest and plan != self._plan):
                    return dtype, plan
        return None

    def _strengthen(self) -> bool:
        if stronger := self._stronger():
            self._hardest = stronger[0] == self._dtype
            self._prepare(*stronger)
        return stronger is not None


def _merged(models: list[Model], lanes: list[int], new: list[Model]) -> list[Model]:
    """`models`, with the first of the `new` ones in these lanes."""
    changed = dict(zip(lanes, new, strict=False))
    return [changed.get(lane, model) for lane, model in enumerate(models)]


def _showing(models: list[Model], lanes: list[int], report: Report) -> Report:
    """`report`, for a run of some of the lanes."""
    return lambda now: report(now._replace(models=lambda: _merged(models, lanes, now.models())))
