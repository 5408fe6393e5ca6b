"""A problem that all contenders solve, with the least objectives that they are judged by."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

import jsoftmax as js
from bench import data, judge


@dataclass(frozen=True)
class Case:
    """One or more λ on one data set."""

    name: str
    lams: tuple[float, ...]
    intercept: bool = True
    l1_ratio: float = 0.0
    least: tuple[float, ...] = ()

    def __str__(self) -> str:
        lams = f"λ {self.lams[0]:g}" if len(self.lams) == 1 else f"{len(self.lams)} λ"
        penalty = f", l1_ratio {self.l1_ratio:g}" * (self.l1_ratio > 0)
        return f"{self.name}, {lams}{penalty}" + ", no intercept" * (not self.intercept)

    @cached_property
    def rows(self) -> tuple[Any, np.ndarray]:
        return data.load(self.name)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that all interfaces, and scikit-learn, share."""
        return {"fit_intercept": self.intercept} | (
            {"l1_ratio": self.l1_ratio} if self.l1_ratio else {}
        )

    def solved(self) -> Self:
        """With the least objectives, from fits to a hundredth of the gap."""
        models = js.sweep(*self.rows, self.lams, tol=1e-8, **self.options).models
        return replace(self, least=tuple(map(self.objective, models, self.lams)))

    def objective(self, fit: Any, lam: float) -> float:
        return judge.objective(fit, *self.rows, lam, self.l1_ratio)

    def gap(self, fit: Any, index: int = 0) -> float:
        return judge.gap(self.objective(fit, self.lams[index]), self.least[index])

    def worst_gap(self, fits: list[Any]) -> float:
        return max(self.gap(fit, index) for index, fit in enumerate(fits))

    def strength(self, lam: float, n_rows: int | None = None) -> float:
        """scikit-learn's C."""
        y = self.rows[1]
        return (2 if y.max() == 1 else 1) / (lam * (n_rows or len(y)))
