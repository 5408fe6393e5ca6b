"""A prepared problem on the devices, and the loops on it, in one precision and plan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jsoftmax._model.metrics import Metric
from jsoftmax._model.model import Model, stacked
from jsoftmax._model.status import Status
from jsoftmax._runtime import programs, reasons
from jsoftmax._runtime.device_data import DeviceData
from jsoftmax._runtime.padding import pad_parameters, trim_parameters
from jsoftmax._solver.planning.newton_plan import NewtonPlan
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.problem import Problem
from jsoftmax._solver.rebuilding import Built
from jsoftmax._solver.state import MOST_STEPS, Limits, State
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR

# About a second, after which Ctrl-C is seen and a checkpoint is written.
WORK_PER_CALL = {"cpu": 3e11, "gpu": 2e13, "tensor": 1e14}
_LONG_STRETCH = 3  # times that for a large problem, since each call maps its working memory anew
_MOST_ITERATIONS = 2**30  # well within an int32


class Progress(NamedTuple):
    """A wave under way."""

    n_iter: int
    gap: float  # an estimate
    models: Callable[[], list[Model]]  # as they stand


Report = Callable[[Progress], None]
Pasts = Sequence[np.ndarray]  # each lane's objectives so far
Stretches = Iterator[tuple[Any, Callable[[], list[Model]]]]  # a state, and its models on demand


def trivial_gap(objective: Any) -> Any:
    """The bound that needs no dual point, since `f*` is not negative; doubled for rounding."""
    return 2 * objective / OBJECTIVE_FLOOR


class Runner:
    """Keeps the prepared problem and the latest preconditioner from one wave to the next."""

    def __init__(self, data: DeviceData, weights: np.ndarray, lanes: int, tol: float = 0) -> None:
        """`tol` may loosen that of the settings."""
        self._data, self._rows, self._weights, self._lanes = data, data.rows, weights, lanes
        self._devices, self._tol = data.devices, max(tol, data.settings.tol)
        self._prepare(data.first_dtype, data.budget(data.first_dtype).plan(lanes))

    @property
    def nbytes(self) -> int:
        """The memory that this holds on a device between waves, apart from `X`."""
        held = self._problem.with_design(X=None), self._built
        return sum(array.nbytes for array in jax.tree.leaves(held)) // self._devices.count

    def entry_lams(self, theta: np.ndarray, distance: float) -> np.ndarray:
        """For each penalised feature that `theta` leaves out, the λ at which it may come in."""
        found = self._call(programs.entry_lams, self._padded(theta), self._dtype(distance))
        return self._devices.fetch(found)[: self._data.own.d].astype(np.float64)

    def objective_range(self, theta: np.ndarray, lam: float) -> np.ndarray:
        """Two numbers that enclose the objective at `theta`."""
        if self._dtype != np.float64 or self._plan.in_span:
            self._prepare(np.float64, self._data.budget(np.float64).plan(1, span=False))
        found = self._call(programs.objective_range, np.float64(lam), self._padded(theta))
        return self._devices.fetch(found)

    def row_facts(self, metric: Metric, model: Model, absent: np.ndarray) -> np.ndarray:
        """`metric.facts` of all this process's rows, with or without weight."""
        n, _, K = self._data.own
        absent = np.append(absent, np.ones(self._data.shape.n_classes - K, bool))
        facts = self._call(programs.row_facts, metric, self._padded(stacked(model)), absent)
        facts = np.concatenate(self._devices.parts(facts), axis=-1)[..., :n]
        return facts[:K] if facts.ndim == 2 else facts

    def _call(self, program: Callable[..., Any], *values: Any, held: tuple[Any, ...] = ()) -> Any:
        """Run a program on the problem, on what the devices hold, and on values of the host."""
        shared = self._devices.share(values)
        return program(self._devices, self._plan, self._problem, *held, *shared)

    def _padded(self, theta: np.ndarray) -> np.ndarray:
        return pad_parameters(theta, self._data.shape)

    def _cold(self, lanes: int) -> np.ndarray:
        return np.full((lanes, self._data.own.n_classes, self._data.own.d + 1), np.nan)

    def _prepare(self, dtype: type, plan: Plan) -> None:
        """Work in this precision and by this plan from now on. The problem is made when needed."""
        self._dtype, self._plan = dtype, plan
        self._prepared: Problem | None = None
        self._built: Any = None

    @property
    def _problem(self) -> Problem:
        return self._prepared or self._hold(*programs.prepare(*self._unprepared()))

    def _unprepared(self) -> tuple[Any, ...]:
        X, terms = self._data.matrix(self._dtype), self._data.terms(self._weights, self._dtype)
        return self._devices, self._plan, X, terms

    def _hold(self, problem: Problem, built: Built) -> Problem:
        if not self._plan.in_span:
            problem = problem.with_design(X=self._data.matrix(self._dtype))
        if not self._rows.scanned and not np.isfinite(self._read(problem.mean_square)).all():
            self._rows.check_features()
        self._prepared, self._built = problem, built
        return problem

    def _limits(self, left: int) -> Limits:
        numbers: Any = self._dtype(self._tol), np.int32(min(left, _MOST_ITERATIONS))
        return Limits(*numbers)

    def _main_loop(
        self, lams: np.ndarray, init: np.ndarray, pasts: Pasts, max_iter: int
    ) -> Stretches:
        plan, lanes = self._plan, len(lams)
        limits = self._limits(max_iter - max(map(len, pasts)))
        work = WORK_PER_CALL[self._devices.processor] * (_LONG_STRETCH if plan.watch else 1)
        most = np.int32(np.clip(work / (plan.form.step_cost * lanes), 2, MOST_STEPS))
        lane = slice(None) if lanes > 1 else 0  # a single λ needs no vmap

        def advance(state: State) -> tuple[State, jax.Array]:
            held = state, self._built
            state, self._built, theta = self._call(programs.advance, limits, most, held=held)
            return state, theta

        start: Any = lams.astype(self._dtype)[lane], self._padded(init)[lane]
        if self._data.standard and len(self._data.lams) == 1 and not self._prepared:
            prepared, *first = programs.begin(*self._unprepared(), *start, limits, most)
            self._hold(*prepared)
            return self._stretches(first, advance, lams, pasts)
        return self._stretches(advance(self._call(programs.start, *start)), advance, lams, pasts)

    def _newton(
        self, plan: NewtonPlan, model: Model, max_iter: int, turns: float
    ) -> Iterator[Model]:
        """The model after each stretch of Newton's method, up to this many `turns`."""
        devices, limits = self._devices, self._limits(max_iter - model.n_iter)
        most = np.clip(WORK_PER_CALL[devices.processor] / plan.cost, 1, min(turns, MOST_STEPS))
        shared = devices.share((limits, np.int32(most)))
        start = devices.share((self._dtype(model.lam), self._padded(stacked(model))))

        def advance(state: Any) -> Any:
            return programs.advance_newton(devices, plan, self._problem, state, *shared)

        first = advance(programs.start_newton(devices, plan, self._problem, *start))
        for state, models in self._stretches(
            first, advance, np.array([model.lam]), [model.history]
        ):
            (found,), reason = models(), None
            if found.status == Status.SEPARABLE:
                reason = reasons.separation(found, *devices.fetch(state.cause))
            elif plan.tree and not found.converged:
                reason = reasons.unproven(plan, self._rows.penalty_factor * model.lam == 0)
            found = replace(found, gap=float(devices.fetch(state.gap)), reason=reason)
            yield model if found.status == Status.INVALID else found
            if devices.fetch(state.turns) >= turns:
                return

    def _stretches(self, first: Any, advance: Any, lams: np.ndarray, pasts: Pasts) -> Stretches:
        """Go on from the `first` result of `advance` until all lanes end, and add the objectives
        to those in `pasts`."""
        values, seen = [list(past) for past in pasts], np.zeros(len(lams), int)
        state, theta = first
        while True:
            n_iter = self._read(state.n_iter)
            rings = self._read(state.values).reshape(len(lams), -1)
            for history, ring, old, new in zip(values, rings, seen, n_iter, strict=True):
                history += ring.take(range(old, new), mode="wrap").tolist()
            seen, going = n_iter, self._is_going(state)
            yield state, partial(self._models, lams, state, theta, values)
            if not going:
                return
            state, theta = advance(state)

    def _description(self) -> dict[str, Any]:
        """The fields of a `Model` that say which problem it solves, apart from λ."""
        settings, even = self._data.settings, self._data.shape.even
        return {
            "l1_ratio": float(settings.l1_ratio),
            "group": bool(settings.group),
            "fit_intercept": bool(settings.fit_intercept),
            "standardize": bool(settings.standardize),
            "penalty_factor": None if even else self._rows.penalty_factor.copy(),
            "bounds": None if self._rows.bounds is None else tuple(self._rows.bounds),
            "std": self._read(self._problem.std)[: self._data.own.d].astype(np.float64),
            "schema": self._rows.schema,
        }

    def _is_going(self, state: Any) -> bool:
        return bool((self._read(state.status) < 0).any())

    def _read(self, array: jax.Array) -> np.ndarray:
        """A copy, since the next call takes the state's memory."""
        return np.array(self._devices.fetch(array), ndmin=1)

    def _models(
        self, lams: np.ndarray, state: Any, found: jax.Array, values: list[list[float]]
    ) -> list[Model]:
        """A lane that has not ended has the status `PRECISION`, since a stronger try may follow."""
        theta = np.array(self._devices.fetch(found), ndmin=3, copy=None)
        theta = trim_parameters(theta, self._data.own)
        status, objective = self._read(state.status), self._read(state.point.value)
        gaps = np.where(status >= 0, self._read(state.gap), trivial_gap(objective))
        described = self._description()
        return [
            Model(
                coef=theta[i, :, :-1].copy(),
                intercept=theta[i, :, -1].copy(),
                classes=self._rows.classes,
                lam=float(lam),
                status=Status(status[i]) if status[i] >= 0 else Status.PRECISION,
                n_iter=len(values[i]),
                objective=float(objective[i]),
                gap=float(gaps[i]),
                history=np.array(values[i]),
                **described,
            )
            for i, lam in enumerate(lams)
        ]
