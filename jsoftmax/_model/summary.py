"""A model's log-odds against a reference class: as arrays, a table, text and HTML."""

import html
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from jsoftmax._model.text import format_table
from jsoftmax.io import save_table

_COLUMNS = "coef", "std_error", "z", "p", "lower", "upper", "odds_ratio"
_MOST_PRINTED, _STRONGEST = 600, 10  # terms in all; past that, so many of each class
_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """Arrays have a row for each of `classes` and a column for each of `features`.

    Whatever would not be valid is NaN in an array, and None elsewhere; `notes` says why.

    Attributes:
        kind: Where the standard errors come from: the Fisher "information", the "sandwich" or the
            Laplace "posterior". With "effects" there are none.
        reference: The class that the others stand against.
        classes: The others.
        features: The terms' names, with "intercept" last.
        coef: The change in the log-odds for one unit of a feature.
        covariance: Of the entries of `coef`, row by row; or None.
        level: The share that the interval from `lower` to `upper` is to cover.
        n_rows: The number of observations.
        lr_statistic, lr_df, lr_p: The likelihood-ratio test against the model without features.
        std: The features' standard deviations, by which a long summary chooses what to print.
    """

    kind: Literal["information", "sandwich", "posterior", "effects"]
    reference: Any
    classes: np.ndarray
    features: tuple[str, ...]
    coef: np.ndarray
    notes: tuple[str, ...]
    std: np.ndarray
    covariance: np.ndarray | None = None
    level: float = 0.95
    n_rows: int | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    lr_statistic: float | None = None
    lr_df: int | None = None
    lr_p: float | None = None

    @property
    def std_error(self) -> np.ndarray:
        if self.covariance is None:
            return np.full_like(self.coef, np.nan)
        return np.sqrt(np.diag(self.covariance)).reshape(self.coef.shape)

    @property
    def z(self) -> np.ndarray:
        return self.coef / self.std_error * (np.nan if self.kind == "posterior" else 1)

    @property
    def p(self) -> np.ndarray:
        """Of Wald's two-sided test that a coefficient is zero."""
        return 2 * ndtr(-abs(self.z))

    @property
    def lower(self) -> np.ndarray:
        return self.coef - NormalDist().inv_cdf((1 + self.level) / 2) * self.std_error

    @property
    def upper(self) -> np.ndarray:
        return 2 * self.coef - self.lower

    @property
    def odds_ratio(self) -> np.ndarray:
        """NaN also where it is beyond the range of float64."""
        return np.exp(np.where(abs(self.coef) < np.log(np.finfo(float).max), self.coef, np.nan))

    def to_table(self) -> list[dict[str, Any]]:
        """A dictionary for each class and feature, for `pandas.DataFrame` or `polars.DataFrame`."""
        values = np.stack([getattr(self, column) for column in _COLUMNS], axis=-1)
        cells = np.where(np.isnan(values), np.array(None), values).tolist()
        return [
            {"class": label, "feature": feature, **dict(zip(_COLUMNS, row, strict=True))}
            for label, rows in zip(self.classes.tolist(), cells, strict=True)
            for feature, row in zip(self.features, rows, strict=True)
        ]

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write that table, safe to open in a spreadsheet."""
        save_table(path, self.to_table())

    def __repr__(self) -> str:
        parts = [f"{title}\n{format_table(*table)}" for title, *table in self._tables()]
        lines = (textwrap.fill(line, _WIDTH) for line in (*self._scores(), *self.notes))
        return "\n\n".join([*parts, "\n".join(lines)])

    def _repr_html_(self) -> str:
        def tags(name: str, texts: Any) -> str:
            return "".join(f"<{name}>{html.escape(text)}</{name}>" for text in texts)

        tables = (
            f"<table>{tags('caption', [title])}<thead><tr>{tags('th', titles)}</tr></thead><tbody>"
            + "".join(f"<tr>{tags('th', row[:1])}{tags('td', row[1:])}</tr>" for row in rows)
            + "</tbody></table>"
            for title, titles, rows in self._tables()
        )
        return "".join(tables) + tags("p", (*self._scores(), *self.notes))

    def _tables(self) -> Iterator[tuple[str, Any, Any]]:
        """For each class, the title, the columns' titles, and the cells."""
        posterior, share = self.kind == "posterior", f"{100 * self.level:g}%"
        titles = {
            "coef": "log-odds",
            "std_error": "posterior sd" if posterior else "std error",
            **({} if posterior else {"z": "z", "p": "p"}),
            "lower": f"{share} from",
            "upper": "to",
        }
        titles = {"coef": "log-odds"} if self.kind == "effects" else titles
        titles["odds_ratio"] = "odds ratio"
        columns = {name: getattr(self, name) for name in titles}
        for k, label in enumerate(self.classes.tolist()):
            title, terms = f"{label!r} against {self.reference!r}", np.arange(len(self.features))
            if self.coef.size > _MOST_PRINTED and len(terms) > _STRONGEST:
                terms = np.argsort(-abs(self.coef[k]) * self.std, kind="stable")[:_STRONGEST]
                title += f": the {_STRONGEST} strongest of {len(self.features):,} terms"
            rows = [
                [self.features[j], *(_cell(name, v[k, j]) for name, v in columns.items())]
                for j in terms
            ]
            yield title, ["feature", *titles.values()], rows

    def _scores(self) -> Iterator[str]:
        scores = {"log-likelihood": self.log_likelihood, "AIC": self.aic, "BIC": self.bic}
        if self.n_rows is not None:
            known = (f"{name} {value:,.2f}" for name, value in scores.items() if value is not None)
            yield "; ".join([f"{self.n_rows:,} observations", *known]) + "."
        if self.lr_p is not None:
            yield (
                f"Likelihood-ratio test against no features: chi-squared {self.lr_statistic:,.2f}, "
                f"df {self.lr_df:,}, p {_cell('p', self.lr_p)}."
            )


def _cell(column: str, value: float) -> str:
    if column == "p" and value < 1e-300:
        return "<1e-300"
    return "-" if np.isnan(value) else format(value, {"z": ".2f", "p": ".2g"}.get(column, ".4g"))
