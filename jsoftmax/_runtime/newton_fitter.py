"""Hands one unproven model to Newton's method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jsoftmax._model.model import Model, continued, stacked
from jsoftmax._model.status import Status
from jsoftmax._runtime import programs
from jsoftmax._runtime.devices import Devices
from jsoftmax._runtime.memory.budget import MemoryBudget
from jsoftmax._solver.newton.loop import PROOF_TURNS
from jsoftmax._solver.planning.newton_plan import MOST_NEWTON_PARAMETERS, NewtonPlan, newton_plan
from jsoftmax._solver.state import MOST_STEPS, Limits

_UNDECIDED = (
    "no optimum was shown to exist, and some classes may be separable; use a small positive lam"
)


class Attempt(NamedTuple):
    """What Newton's method could do for one model."""

    plan: NewtonPlan
    reason: str | None = None  # why it proves nothing, if it does not

    @classmethod
    def on(cls, model: Model, factors: np.ndarray, budget: MemoryBudget) -> Attempt | None:
        free = factors * model.lam == 0
        unpenalised = int(free.sum())
        support = int(((model.coef != 0) | free).sum(axis=1).max()) if model.l1_ratio else None
        plan = newton_plan(budget.shape, unpenalised, support, budget.newton_allowance)
        if not (plan and plan.tree):
            return plan and cls(plan)
        if plan.columns > unpenalised:
            return cls(plan, _UNDECIDED)
        return cls(
            plan,
            f"no proof can be had for {unpenalised:,} unpenalised features: the limit is "
            f"{MOST_NEWTON_PARAMETERS - 1:,}, or less in a small memory budget; "
            "use a small positive lam",
        )

    def run(
        self,
        devices: Devices,
        problem: Any,
        model: Model,
        limits: Limits,
        turns: float,
        work: float,
        report: Callable[[Model], None],
    ) -> Model:
        """The model after at most `turns` turns, in calls of about this much `work`."""
        turns = PROOF_TURNS if self.plan.tree else turns
        most = int(np.clip(work / self.plan.cost, 1, min(turns, MOST_STEPS)))
        start = devices.share((limits.tol.dtype.type(model.lam), stacked(model)))
        state, values = programs.start_newton(devices, self.plan, problem, *start), np.empty(0)
        while True:
            shared = devices.share((limits, np.int32(most)))
            state, theta = programs.advance_newton(devices, self.plan, problem, state, *shared)
            status, n_iter = int(devices.fetch(state.status)), int(devices.fetch(state.n_iter))
            new = devices.fetch(state.values).take(range(len(values), n_iter), mode="wrap")
            values, theta = np.append(values, new), devices.fetch(theta)
            found = replace(
                model,
                coef=theta[:, :-1].copy(),
                intercept=theta[:, -1].copy(),
                status=Status(status) if status >= 0 else Status.PRECISION,
                objective=float(devices.fetch(state.point.value)),
                gap=float(devices.fetch(state.gap)),
                history=values,
                reason=_separation(model, *devices.fetch(state.cause))
                if status == Status.SEPARABLE
                else self.reason
                if status != Status.CONVERGED
                else None,
            )
            found = continued(found, model.history)
            if status >= 0 or devices.fetch(state.turns) >= turns:
                return model if status == Status.INVALID else found
            report(found)


def _separation(model: Model, code: int, column: int, alone: int) -> str:
    names = model.schema.feature_names
    feature, label = repr(names[column]) if names else column, model.classes.tolist()[code]
    if alone:
        return f"feature {feature} alone separates rows of class {label!r} from those of others"
    return f"several features, led by {feature}, separate rows of class {label!r} from others"
