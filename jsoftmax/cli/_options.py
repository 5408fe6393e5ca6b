"""Arguments and options that several commands share, and what they do with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

import jsoftmax as js
from jsoftmax._validation.defaults import MAX_ITER, TOL
from jsoftmax.cli import _job, _outputs
from jsoftmax.cli._runtime import import_jax_meanwhile

if TYPE_CHECKING:
    from jsoftmax._validation.process_group import ProcessGroup

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
DATA_HELP = (
    "DATA is mnist, fashion-mnist or kmnist; a folder of IDX files; or a CSV, TSV, Parquet, "
    "svmlight, .npy or .npz file."
)
SAMPLE_HELP = f"{DATA_HELP} Without it, a sample of MNIST that comes with the package is used."


def _all(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
picture = click.option("--plot", "picture", type=FILE, help="Draw a picture: PNG, SVG or PDF.")
output = click.option("-o", "--output", type=FILE, help="Save the model to this file.")
offset = click.option(
    "--offset", type=FILE, help="An .npy file of (rows, classes) to add to the logits."
)
first_index = click.option(
    "--first-index",
    type=click.IntRange(0, 1),
    help="Of an svmlight file, for a model of other data.  [default: as its indices show]",
)
labels = _all(
    click.option("--label", metavar="COLUMN", help="A table's label column."),
    click.option("--labels", metavar="FILE", help="The labels of an array or IDX file."),
)
data = _all(
    click.argument("data", required=False),
    labels,
    click.option("--weight", metavar="COLUMN", help="A table's column of row weights."),
    click.option(
        "--ignore", metavar="COLUMN", multiple=True, help="Leave a column out. Repeatable."
    ),
    click.option(
        "--categorical",
        metavar="COLUMN",
        multiple=True,
        help="One-hot encode a column. Repeatable.",
    ),
)
training = _all(
    data,
    click.option(
        "--soft-labels", type=FILE, help="An .npy file of (rows, classes) probabilities to fit."
    ),
    offset,
    click.option("--l1-ratio", default=0.0, help="The share of the penalty that is L1."),
    click.option(
        "--group", is_flag=True, help="Let that share drop features for all classes at once."
    ),
    click.option(
        "--penalty-factor",
        type=(str, float),
        metavar="FEATURE FACTOR",
        multiple=True,
        help="Scale one feature's penalty. Repeatable.",
    ),
    click.option("--test", metavar="DATA", help="Rows to report accuracy on, and nothing else."),
    first_index,
    click.option(
        "--intercept/--no-intercept", "fit_intercept", default=True, help="Fit intercepts."
    ),
    click.option("--standardize", is_flag=True, help="Penalise as if columns had unit variance."),
    click.option(
        "--class-weight", type=click.Choice(["balanced"]), help="Give each class the same weight."
    ),
    click.option("--tol", default=TOL, help="The gap to the optimum to reach."),
    click.option("--max-iter", default=MAX_ITER, help="The most iterations of one fit."),
    click.option(
        "--memory", metavar="SIZE", help="The most to add on a device.  [default: 80% of the free]"
    ),
    click.option("--checkpoint", metavar="FOLDER", help="Keep progress here, and resume from it."),
    click.option("--all-devices", is_flag=True, help="Share the rows among all devices."),
    click.option("--coordinator", metavar="HOST:PORT", help="For several hosts: process 0's."),
    click.option("--processes", type=click.IntRange(1), help="For several hosts: how many."),
    click.option("--process-id", type=click.IntRange(0), help="For several hosts: this one."),
    click.option(
        "--split-rows", is_flag=True, help="All processes name the same DATA; each takes a share."
    ),
)


def take_dataset(
    options: dict[str, Any],
    hosts: ProcessGroup,
    *outputs: Path | None,
    validation: str | None = None,
) -> js.Dataset:
    """Remove the options that describe the data, check the outputs, and read the data."""
    source = options.pop("data")
    names = "test", "label", "labels", "weight", "ignore", "categorical", "first_index"
    reading = {name: options.pop(name) for name in names if name in options}
    if source is None:
        command = click.get_current_context().command_path
        click.echo(
            f"Using a small sample of MNIST. For the full set, run: {command} mnist", err=True
        )
        source = js.SAMPLE
    _outputs.check(
        outputs,
        sources=[source, reading.get("test"), validation],
        files=[reading["labels"], options.get("offset"), options.get("soft_labels")],
        checkpoint=options.get("checkpoint"),
        hosts=hosts,
    )
    if hosts.several:
        data = _job.load_alike(hosts, source, reading)
        rows = ("X", "y", "sample_weight") if options["split_rows"] else ()
        return replace(data, **{name: _job.own_share(getattr(data, name)) for name in rows})
    import_jax_meanwhile()
    return js.load_dataset(source, **reading)


def fit_arguments(options: dict[str, Any], data: js.Dataset, hosts: ProcessGroup) -> dict[str, Any]:
    """The keywords of `fit` or `sweep`, from the options that are left."""
    arguments = options | {"X": data.X, "y": data.y, "sample_weight": data.sample_weight}
    with hosts.together():
        soft = read_array(options["soft_labels"])
        arguments["offset"] = read_array(options["offset"])
    del arguments["soft_labels"]
    _check_test_labels(data, soft is not None, hosts)
    if soft is not None:
        arguments |= {"y": soft, "classes": hosts.union(data.y)}
    if arguments.pop("split_rows"):  # `data` holds this process's share already
        arguments["offset"] = _job.own_share(arguments["offset"])
        arguments["y"] = data.y if soft is None else _job.own_share(soft)
    numbered = data.schema.feature_names is None
    factors = {int(k) if numbered and k.isdecimal() else k: v for k, v in options["penalty_factor"]}
    extras = {"penalty_factor": factors or None, "mesh": hosts.mesh}
    return arguments | extras | {"schema": data.schema, "progress": True}


def _check_test_labels(data: js.Dataset, soft: bool, hosts: ProcessGroup) -> None:
    """Hold the test split's labels against the classes before the fit, which may take long."""
    import numpy as np

    from jsoftmax._validation.arrays import as_weights
    from jsoftmax._validation.labels import Targets, as_targets, check_matches

    if not hosts.max(data.y_test is not None):
        return
    weighted = None if soft else data.sample_weight
    classes = hosts.union(data.y if weighted is None else data.y[weighted > 0])
    if not len(classes):  # the fit says why
        return
    targets, weights = Targets(classes[:0], np.empty(0, int), None), np.empty(0)
    with hosts.together():
        if data.y_test is not None:
            n = len(data.y_test)
            targets = as_targets(data.y_test, n, classes, "the test split")
            weights = as_weights(data.sample_weight_test, n, "the test split's weight")
    check_matches(targets, weights, classes, "the test split", hosts)


def save_model(model: js.Model, path: Path | None, hosts: ProcessGroup) -> None:
    with hosts.together():
        if path and hosts.first:
            js.save(model, path)


def read_array(path: Path | None) -> Any:
    """An `.npy` file, memory-mapped."""
    from jsoftmax.io._npy import load_npy

    return None if path is None else load_npy(path)


def with_offsets(
    blocks: Iterable[js.Dataset], path: Path | None
) -> Iterator[tuple[js.Dataset, Any]]:
    """Each block of rows with its rows of the offset, if there is one."""
    offset, start = read_array(path), 0
    for block in blocks:
        rows = slice(start, start := start + block.X.shape[0])
        if offset is not None and offset.shape[:1] < (start,):
            raise ValueError(f"{path} has fewer rows than the data")
        yield block, None if offset is None else offset[rows]
    if offset is not None and len(offset) > start:
        raise ValueError(f"{path} has more rows than the data")
