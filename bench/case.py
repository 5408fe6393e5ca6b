"""A problem that all contenders solve, with the lower bounds that they are judged by."""

import os
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

import jsoftmax as js
from bench import data, judge
from bench.harness import apart

_MOST_JUDGED = 32  # values of λ


@dataclass(frozen=True)
class Case:
    """One or more λ on one data set."""

    name: str
    lams: tuple[float, ...]
    intercept: bool = True
    l1_ratio: float = 0.0
    bounds: tuple[float, float] = judge.UNBOUNDED
    long: bool = False  # its peers take many minutes, so it runs only under `--long`
    imbalance: float = 1  # of the largest class over the smallest, in a synthetic set
    least: tuple[float, ...] = ()
    peer_type: str | None = None  # with one, the features are centred where that changes no model

    def __str__(self) -> str:
        lams = f"λ {self.lams[0]:g}" if len(self.lams) == 1 else f"{len(self.lams)} λ"
        penalty = f", l1_ratio {self.l1_ratio:g}" * (self.l1_ratio > 0)
        penalty += ", within {:g} and {:g}".format(*self.bounds) * self._is_bounded
        classes = f", classes of {self.imbalance:,.0f} to 1" * (self.imbalance > 1)
        return f"{self.name}{classes}, {lams}{penalty}" + ", no intercept" * (not self.intercept)

    def is_chosen(self, only: str) -> bool:
        """By the command's options, and by what is installed."""
        wanted = only.lower() in str(self).lower() and (not self.long or "BENCH_LONG" in os.environ)
        return wanted and data.available(self.name)

    @property
    def _is_bounded(self) -> bool:
        return self.bounds != judge.UNBOUNDED

    @cached_property
    def rows(self) -> tuple[Any, np.ndarray]:
        X, y = data.load(self.name, self.imbalance)
        if self.peer_type and self.intercept and isinstance(X, np.ndarray):
            X = X - X.mean(axis=0, dtype=np.float64).astype(X.dtype)
        return X.astype(self.peer_type or X.dtype, copy=False), y

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that all interfaces share, and scikit-learn too but for bounds."""
        lasso = {"l1_ratio": self.l1_ratio} if self.l1_ratio else {}
        bounds = {"bounds": self.bounds} if self._is_bounded else {}
        return {"fit_intercept": self.intercept} | lasso | bounds

    def solved(self) -> Self:
        """With lower bounds on the objectives, by the judge's own duality gap."""
        os.environ["JSOFTMAX_CACHE"] = os.environ["BENCH_SCRATCH"]  # this process is not timed
        fit = partial(js.fit, *self.rows, **self.options)
        if len(self.lams) == 1 or self._is_huge:
            lams = {index: self.lams[index] for index in self.judged}
            models = {index: fit(lam, init=fit(lam), tol=1e-8) for index, lam in lams.items()}
        else:
            models = dict(
                enumerate(js.sweep(*self.rows, self.lams, tol=1e-8, **self.options).models)
            )
        least = [models[i].objective if i in models else np.nan for i in range(len(self.lams))]
        for index in self.judged:
            problem = self.lams[index], self.l1_ratio, self.intercept, self.bounds
            least[index] = judge.lower_bound(models[index], *self.rows, *problem)
        return replace(self, least=tuple(least))

    @property
    def judged(self) -> range:
        """Every λ, or the ends and the middle where that would take long."""
        count = len(self.lams)
        return range(0, count, (count - 1) // 2 if count > _MOST_JUDGED else 1)

    @property
    def _is_huge(self) -> bool:
        """Whether one evaluation takes a teraflop."""
        X, y = self.rows
        return X.size * (y.max() + 1) > 5e11

    def for_peers(self) -> list[Self]:
        """As a careful user would hand it to them: centred, and in float32 too if it is not."""
        types = dict.fromkeys([apart(self._type), "float32"])
        return [replace(self, peer_type=name) for name in types]

    def _type(self) -> str:
        return self.rows[0].dtype.name

    def objective(self, fit: Any, lam: float) -> float:
        inside = judge.Fit(np.clip(fit.coef, *self.bounds), fit.intercept)
        return judge.objective(inside, *self.rows, lam, self.l1_ratio)

    def gap(self, fit: Any, index: int = 0) -> float:
        return judge.gap(self.objective(fit, self.lams[index]), self.least[index])

    def worst_gap(self, fits: list[Any]) -> float:
        return max(self.gap(fits[index], index) for index in self.judged)

    def strength(self, lam: float, n_rows: int | None = None) -> float:
        """scikit-learn's C, for a ridge or a lasso. Of two classes, it penalises one row only."""
        y = self.rows[1]
        return (2 if y.max() == 1 and not self.l1_ratio else 1) / (lam * (n_rows or len(y)))
