"""What the commands print and write."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

import jsoftmax as js

if TYPE_CHECKING:
    from jsoftmax._validation.process_group import ProcessGroup

_FORMATS = {
    "lam": "g",
    "objective": ".6f",
    "gap": ".1e",
    "non_zeros": ",",
    "train_accuracy": ".2%",
    "test_accuracy": ".2%",
}
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[-+](?!\d*\.?\d*$)")


def summarise(
    model: js.Model, data: js.Dataset, offset: Any, hosts: ProcessGroup
) -> dict[str, Any]:
    """The facts of a fit, with its accuracy on the training rows and on the test split."""
    import numpy as np

    from jsoftmax._validation.labels import as_targets

    def tally(X: Any, y: Any, weights: Any, offset: Any = None) -> list[float]:
        if X is None:
            return [0, 0, 0]
        weight = len(y) if weights is None else weights.sum()
        targets = as_targets(y, len(y), model.classes)  # checked before the fit, on all hosts
        right = targets.are(model.predict(X, offset=offset), model.classes)
        return [right.sum() if weights is None else weights[right].sum(), weight, len(y)]

    train = tally(data.X, data.y, data.sample_weight, offset)
    both = np.array([train, tally(data.X_test, data.y_test, data.sample_weight_test)])
    train, test = hosts.sum(both).tolist()
    summary = {
        "n_rows": int(train[2]),
        "n_features": data.X.shape[1],
        "n_classes": len(model.classes),
        "lam": model.lam,
        "objective": model.objective,
        "gap": model.gap,
        "converged": model.converged,
        "status": str(model.status),
        "n_iter": model.n_iter,
        "train_accuracy": train[0] / train[1],
    }
    if model.reason:
        summary["reason"] = model.reason
    if model.l1_ratio:
        summary["non_zeros"] = int((model.coef != 0).sum())
    if test[2]:
        summary["test_accuracy"] = test[0] / test[1]
    return summary


def print_summary(summary: Mapping[str, Any]) -> None:
    """One line for each fact."""
    click.echo(
        "{n_rows:,} rows, {n_features:,} features, {n_classes:,} classes\n"
        "{status} after {n_iter} iterations".format_map(summary)
    )
    for name, layout in _FORMATS.items():
        if name in summary:
            title = "proven gap" if name == "gap" else name.replace("_", " ")
            click.echo(f"{title:<15} {summary[name]:{layout}}")


def print_json(value: Mapping[str, Any]) -> None:
    """One object on one line."""
    click.echo(json.dumps(value, allow_nan=False))


def as_text(value: Any) -> Any:
    """A CSV cell that no spreadsheet will run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def csv_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """Rows as UTF-8 CSV."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
