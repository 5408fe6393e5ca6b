"""`jsoftmax evaluate`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _inputs, _options, _outputs, _report


@click.command(epilog=_options.DATA_HELP)
@click.argument("model_file", metavar="MODEL", type=_options.FILE)
@click.argument("data")
@_options.labels
@_options.layout
@_options.first_index
@_options.offset
@click.option("--top-k", "k", type=int, help="For top-k accuracy.  [default: 5, or K - 1]")
@_options.picture
@_options.as_json
def evaluate(
    model_file: Path,
    data: str,
    offset: Path | None,
    k: int | None,
    picture: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Score a model on labelled rows. Of data with a test split, that split is used."""
    _outputs.check([picture], sources=[data], labels=reading["labels"], files=[model_file, offset])
    model = js.load(model_file)
    blocks = js.read_blocks(data, model.schema, with_labels=True, **reading)
    parts = (
        js.evaluate(model, block.X, block.y, block.sample_weight, offset=shift, k=k, warn=False)
        for block, shift in _inputs.with_offsets(blocks, offset)
        if len(block.y) and (block.sample_weight is None or block.sample_weight.any())
    )
    first = next(parts, None)
    if first is None:
        raise ValueError(f"{data} has no row with any weight")
    evaluation = sum(parts, first)
    evaluation.check_labels(data)

    if as_json:
        _report.print_json(evaluation.to_dict())
    else:
        click.echo(evaluation)
    if picture:
        panels = js.plot.confusion, js.plot.reliability
        js.plot.save(picture, *(partial(draw, evaluation) for draw in panels))
