"""The terms that a summary shows: a category stands against the first level of its column."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jsoftmax.io import Schema


class Terms(NamedTuple):
    """Of parameters whose last column is the intercept."""

    names: list[str]  # of all columns
    shown: list[int]
    levels: list[range]  # the columns of each categorical variable that has a reference level
    constant: range  # the columns that add up to one, and so take the reference levels' effects

    @classmethod
    def of(cls, schema: Schema, has_intercept: bool, names: Sequence[str] | None) -> Self:
        d = schema.n_features
        if names is None:
            names = schema.feature_names or [f"x{j}" for j in range(d)]
        if len(names) != d:
            raise ValueError(f"feature_names has {len(names)} names, for {d} features")
        levels = [span for column, span in schema.spans.items() if column in schema.categories]
        constant = range(d, d + 1) if has_intercept or not levels else levels.pop(0)
        references = {span[0] for span in levels}
        shown = [j for j in range(d + has_intercept) if j not in references]
        return cls([*map(str, names), "intercept"], shown, levels, constant)

    def contrasts(self, theta: np.ndarray) -> np.ndarray:
        """From (…, d + 1) parameters to the terms that are shown, with the same logits."""
        theta = theta.copy()
        for span in self.levels:
            reference = theta[..., span[:1]]
            theta[..., span] -= reference
            theta[..., self.constant] += reference
        return theta[..., self.shown]

    def estimated(self, ridge: np.ndarray) -> list[int]:
        """The columns to fit, the constant first. A reference level needs a penalty for that."""
        references = [span[0] for span in self.levels if ridge[span].any()]
        columns = sorted([*self.shown, *references])
        return sorted(columns, key=lambda column: column not in self.constant)
