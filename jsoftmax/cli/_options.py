"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import jsoftmax as js

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
DATA_HELP = (
    "DATA is mnist, fashion-mnist or kmnist; a folder of IDX files; or a CSV, TSV, Parquet, "
    "svmlight, .npy or .npz file."
)
SAMPLE_HELP = f"{DATA_HELP} Without it, a sample of MNIST that comes with the package is used."


def _all[Command: Callable[..., Any]](
    *decorators: Callable[[Command], Command],
) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _drawable(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path:
        js.plot.check_path(path)
    return path


def _parse_bounds(text: str) -> tuple[str, list[float], list[float]]:
    feature, _, limits = text.rpartition("=")
    low, colon, high = limits.partition(":")
    if not colon:
        raise ValueError(f"{text!r} is neither LOW:HIGH nor FEATURE=LOW:HIGH")
    lower, upper = ([*map(float, side.split(","))] for side in (low or "-inf", high or "inf"))
    return feature, lower, upper


# Defaults repeat those of `fit`, whose signature cannot be read without importing JAX.
lam = click.option("--lam", default=1e-4, help="The strength of the penalty.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
picture = click.option(
    "--plot", "picture", type=FILE, callback=_drawable, help="Draw a picture: PNG, SVG or PDF."
)
output = click.option("-o", "--output", type=FILE, help="Save the model to this file.")
offset = click.option(
    "--offset", type=FILE, help="An .npy file of (rows, classes) to add to the logits."
)
class_weight = click.option(
    "--class-weight", type=click.Choice(["balanced"]), help="Give each class the same weight."
)
first_index = click.option(
    "--first-index",
    type=click.IntRange(0, 1),
    help="Of an svmlight file, for a model of other data.  [default: as its indices show]",
)
layout = _all(
    click.option(
        "--separator",
        metavar="MARK",
        type=lambda text: "\t" if text in ("\\t", "tab") else text,
        help="Between a text table's cells.  [default: as its rows show]",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether its first row holds names. Without one, columns are named 1, 2, ...",
    ),
)
labels = _all(
    click.option("--label", metavar="COLUMN", help="A table's label column."),
    click.option("--labels", metavar="FILE", help="The labels of an array or IDX file."),
)
data = _all(
    click.argument("data", required=False),
    labels,
    layout,
    click.option("--weight", metavar="COLUMN", help="A table's column of row weights."),
    click.option(
        "--ignore", metavar="COLUMNS", multiple=True, help="Leave these out, such as id,name."
    ),
    click.option(
        "--categorical",
        metavar="COLUMNS",
        multiple=True,
        help="One-hot encode these, though they hold numbers, dates or identifiers.",
    ),
    click.option(
        "--not-missing",
        metavar="WORD",
        multiple=True,
        help="Take a word such as NA for a real label or category. Repeatable.",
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
    click.option(
        "--bounds",
        type=_parse_bounds,
        metavar="[FEATURE=]LOW:HIGH",
        multiple=True,
        help="Such as 0: or age=-1:1, or age=-inf,0:0,inf for each class in turn. Repeatable.",
    ),
    click.option("--test", metavar="DATA", help="Rows to report accuracy on, and nothing else."),
    first_index,
    click.option(
        "--intercept/--no-intercept", "fit_intercept", default=True, help="Fit intercepts."
    ),
    click.option("--standardize", is_flag=True, help="Penalise as if columns had unit variance."),
    class_weight,
    click.option("--tol", default=1e-6, help="The gap to the optimum to reach."),
    click.option("--max-iter", default=2000, help="The most iterations of one fit."),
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
