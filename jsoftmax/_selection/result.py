"""What a sweep found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jsoftmax._model.model import Model
from jsoftmax._model.status import Status
from jsoftmax._model.text import format_table

_FORMATS = {"lam": ".3g", "standard_error": ".4f", "objective": ".6f", "gap": ".0e"}
_TIE = 1e-12  # scores this close differ only by the rounding of their sums


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SweepResult:
    """One model for each λ and, if anything was held out, their scores and the best of them.

    Attributes:
        lams: The λ, in the order given. A default grid runs downwards.
        models: The model of all training rows at each λ; none with `metric=None`.
        fold_models: With `metric=None`, each fold's model at each λ. Otherwise None.
        statuses: For each λ, `CONVERGED` only if that model and those of all folds are.
        metric: The name of the score.
        greater_is_better: The direction in which the score improves.
        fold_scores: The (folds, λ) scores on held-out rows. A validation set is one fold.
        train_scores: The mean score on the rows that were trained on.
        score_errors: The standard errors of `scores`.
        rule: "best", or "one_se" for the largest λ within one standard error of the best.
    """

    lams: np.ndarray
    models: list[Model]
    fold_models: list[list[Model]] | None = None
    statuses: list[Status]
    metric: str
    greater_is_better: bool
    fold_scores: np.ndarray | None
    train_scores: np.ndarray | None
    score_errors: np.ndarray | None
    rule: str

    @property
    def scores(self) -> np.ndarray | None:
        """The mean held-out score at each λ."""
        return None if self.fold_scores is None else self.fold_scores.mean(axis=0)

    @property
    def best_index(self) -> int | None:
        """The place of the chosen λ. Of equal scores, the largest λ wins."""
        if self.score_errors is None:
            return None
        losses = as_losses(self)
        best = self._largest(losses <= losses.min() + _TIE)
        if self.rule == "one_se":
            return self._largest(losses <= losses[best] + self.score_errors[best])
        return best

    @property
    def best(self) -> Model | None:
        """The model of all training rows at the chosen λ."""
        return None if self.best_index is None else self.models[self.best_index]

    def to_table(self) -> list[dict[str, Any]]:
        """A row of plain values for each λ, ready for `pandas.DataFrame` or `polars.DataFrame`."""
        if not self.models:
            pairs = zip(self.lams.tolist(), self.statuses, strict=True)
            return [{"lam": lam, "status": str(status)} for lam, status in pairs]
        names = "score", "standard_error", "train_score"
        scores = dict(zip(names, (self.scores, self.score_errors, self.train_scores), strict=True))
        best = self.best_index
        return [
            {
                "lam": float(self.lams[i]),
                **{name: float(values[i]) for name, values in scores.items() if values is not None},
                "objective": model.objective,
                **({"non_zeros": int(np.count_nonzero(model.coef))} if model.l1_ratio else {}),
                "n_iter": model.n_iter,
                "status": str(self.statuses[i]),
                "gap": model.gap,
                **({} if best is None else {"chosen": i == best}),
            }
            for i, model in enumerate(self.models)
        ]

    def __repr__(self) -> str:
        rows = self.to_table()
        titles = {"score": self.metric, "standard_error": "±", "train_score": "train", "chosen": ""}
        cells = [[_cell(name, value) for name, value in row.items()] for row in rows]
        return format_table([titles.get(name, name) for name in rows[0]], cells)

    def _largest(self, eligible: np.ndarray) -> int:
        return int(np.where(eligible, self.lams, -1).argmax())


def as_losses(result: SweepResult) -> np.ndarray:
    """The mean held-out scores, with the sign that makes less better."""
    assert result.scores is not None
    return -result.scores if result.greater_is_better else result.scores


def _cell(name: str, value: Any) -> str:
    if name == "chosen":
        return "*" if value else ""
    return format(value, _FORMATS.get(name, ".4f") if isinstance(value, float) else "")
