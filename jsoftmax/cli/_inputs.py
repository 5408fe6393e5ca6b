"""From the options to the data, and to the arguments of `fit` or `sweep`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _outputs
from jsoftmax.cli._runtime import import_jax_meanwhile

LAYOUT = "first_index", "separator", "header"  # the options that apply to every source


def take_dataset(
    options: dict[str, Any],
    hosts: js.io.ProcessGroup,
    *outputs: Path | None,
    validation: str | None = None,
) -> js.Dataset:
    """Remove the options that describe the data, check the outputs, and read the data."""
    source = options.pop("data")
    names = "test", "label", "labels", "weight", "ignore", "categorical", "not_missing", *LAYOUT
    reading = {name: options.pop(name) for name in names if name in options}
    if source is None:
        command = click.get_current_context().command_path
        advice = f"For the full set, run: {command} mnist"
        click.echo(f"Using a small sample of MNIST. {advice}", err=True)
        source = js.SAMPLE
    _outputs.check(
        outputs,
        sources=[source, reading.get("test"), validation],
        labels=reading["labels"],
        files=[options.get("offset"), options.get("soft_labels")],
        checkpoint=options.get("checkpoint"),
        hosts=hosts,
    )
    with import_jax_meanwhile():
        data = js.load_dataset(source, mesh=hosts.mesh, **reading)
    for note in data.schema.notes if hosts.first else ():
        click.echo(note, err=True)
    return data


def fit_arguments(
    options: dict[str, Any], data: js.Dataset, hosts: js.io.ProcessGroup
) -> tuple[js.Dataset, dict[str, Any]]:
    """This process's rows, and the keywords of `fit` or `sweep` from the options that are left."""
    with hosts.together():
        files = options.pop("soft_labels"), options["offset"]
        soft, offset = (file and _labelled(js.io.load_npy(file), data) for file in files)
    X, y, weights = data.X, data.y, data.sample_weight
    if options.pop("split_rows"):
        X, y, weights, soft, offset = map(_own_share, (X, y, weights, soft, offset))
    data = replace(data, X=X, y=y, sample_weight=weights)
    _check_test_labels(data, y if weights is None or soft is not None else y[weights > 0], hosts)

    factors = {_feature(name, data): factor for name, factor in options["penalty_factor"]}
    targets = {"y": y} if soft is None else {"y": soft, "classes": hosts.union(y)}
    rows = {"X": X, **targets, "sample_weight": weights, "offset": offset, "schema": data.schema}
    options["bounds"] = _bounds(options["bounds"], data)
    extras = {"penalty_factor": factors or None, "mesh": hosts.mesh, "progress": True}
    return data, options | rows | extras


def test_split(data: js.Dataset) -> tuple[Any, Any, Any]:
    """Its features, labels and weights. Other processes may have one where this one has none."""
    if data.y_test is None:
        return data.X[:0], data.y[:0], None
    return data.X_test, data.y_test, data.sample_weight_test


def with_offsets(
    blocks: Iterable[js.Dataset], path: Path | None
) -> Iterator[tuple[js.Dataset, Any]]:
    """Each block of rows with its rows of the offset, if there is one."""
    offset, start = js.io.load_npy(path) if path else None, 0
    for block in blocks:
        rows = slice(start, start := start + block.X.shape[0] + len(block.unlabelled_rows))
        if offset is not None and offset.shape[:1] < (start,):
            raise ValueError(f"{path} has fewer rows than the data")
        yield block, None if offset is None else _labelled(offset[rows], block)
    if offset is not None and len(offset) > start:
        raise ValueError(f"{path} has more rows than the data")


def _feature(name: str, data: js.Dataset) -> str | int:
    return int(name) if data.schema.columns is None and name.isdecimal() else name


def _bounds(given: Sequence[tuple[str, Any, Any]], data: js.Dataset) -> Any:
    """Two mappings by feature. Bounds that name a feature override those that name none."""
    sides: tuple[dict, dict] = {}, {}
    for name, *limits in sorted(given, key=lambda bound: bool(bound[0])):
        every = data.schema.columns or range(data.schema.n_features)
        for side, limit in zip(sides, limits, strict=True):
            side |= dict.fromkeys([_feature(name, data)] if name else every, limit)
    return sides if given else None


def _labelled(values: Any, data: js.Dataset) -> Any:
    """Values for each row of a file, without those of the rows that have no label."""
    if not data.unlabelled_rows:
        return values
    import numpy as np

    if values.shape[:1] != (n := len(data.y) + len(data.unlabelled_rows),):
        raise ValueError(f"offsets and soft labels need {n} rows, also those without a label")
    return np.delete(values, data.unlabelled_rows, axis=0)


def _check_test_labels(data: js.Dataset, trained: Any, hosts: js.io.ProcessGroup) -> None:
    """Hold the test split's labels against the classes before the fit, which may take long."""
    import numpy as np

    if hosts.max(data.y_test is not None) and (K := len(classes := hosts.union(trained))):
        coef, intercept = np.zeros((K, 0)), np.zeros(K)
        blank = js.Model(coef=coef, intercept=intercept, classes=classes, schema=js.Schema(0))
        blank.check_labels(*test_split(data)[1:], name="the test split", mesh=hosts.mesh)


def _own_share(values: Any) -> Any:
    """This process's run of rows, out of rows that all processes see."""
    import jax

    if values is None:
        return None
    n, number, count = values.shape[0], jax.process_index(), jax.process_count()
    return values[n * number // count : n * (number + 1) // count]
