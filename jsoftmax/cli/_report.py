"""What the commands print and write."""

import json
import warnings
from collections.abc import Mapping
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli._inputs import test_split

_FORMATS = {
    "lam": "g",
    "objective": ".6f",
    "gap": ".1e",
    "non_zeros": ",",
    "train_accuracy": ".2%",
    "test_accuracy": ".2%",
}


def summarise(
    model: js.Model, data: js.Dataset, offset: Any, hosts: js.io.ProcessGroup
) -> dict[str, Any]:
    """The facts of a fit, with its accuracy on the training rows and on the test split."""
    weights, mesh = data.sample_weight, hosts.mesh
    summary = {
        "n_rows": int(hosts.sum(len(data.y))),
        "n_features": data.X.shape[1],
        "n_classes": len(model.classes),
        "lam": model.lam,
        "objective": model.objective,
        "gap": model.gap,
        "converged": model.converged,
        "status": str(model.status),
        "n_iter": model.n_iter,
        "train_accuracy": model.score(data.X, data.y, weights, offset=offset, mesh=mesh),
    }
    if model.reason:
        summary["reason"] = model.reason
    if model.l1_ratio:
        summary["non_zeros"] = int((model.coef != 0).sum())
    if hosts.max(data.y_test is not None):
        with warnings.catch_warnings(action="ignore"):  # unseen labels were reported before the fit
            summary["test_accuracy"] = model.score(*test_split(data), mesh=mesh)
    return summary


def print_summary(summary: Mapping[str, Any]) -> None:
    """One line for each fact."""
    click.echo(
        f"{summary['n_rows']:,} rows, {js.io.counted(summary['n_features'], 'feature')}, "
        f"{summary['n_classes']:,} classes\n"
        f"{summary['status']} after {js.io.counted(summary['n_iter'], 'iteration')}"
    )
    for name, layout in _FORMATS.items():
        if name in summary:
            title = "proven gap" if name == "gap" else name.replace("_", " ")
            click.echo(f"{title:<15} {summary[name]:{layout}}")


def print_json(value: Mapping[str, Any]) -> None:
    """One object on one line."""
    click.echo(json.dumps(value, allow_nan=False))
