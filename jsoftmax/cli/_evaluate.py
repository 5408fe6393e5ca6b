"""`jsoftmax evaluate`."""

from __future__ import annotations

import functools
import operator
from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _options, _outputs, _report


@click.command(epilog=_options.DATA_HELP)
@click.argument("model_file", metavar="MODEL", type=_options.FILE)
@click.argument("data")
@_options.labels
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
    from jsoftmax._model.evaluation import evaluate_block, unseen_labels
    from jsoftmax._validation.labels import require_a_match, warn_of_unseen

    _outputs.check_picture(picture)
    _outputs.check([picture], sources=[data], files=[model_file, reading["labels"], offset])
    model = js.load(model_file)
    blocks = js.read_blocks(data, model.schema, with_labels=True, **reading)
    parts = (
        evaluate_block(model, block.X, block.y, block.sample_weight, shift, k)
        for block, shift in _options.with_offsets(blocks, offset)
        if block.sample_weight is None or block.sample_weight.any()
    )
    first = next(parts, None)
    if first is None:
        raise ValueError(f"{data} has no row with any weight")
    evaluation = functools.reduce(operator.add, parts, first)
    unseen = unseen_labels(evaluation)
    require_a_match(bool(evaluation.confusion.any()), unseen, model.classes, data)
    warn_of_unseen(unseen, model.classes, data)

    if as_json:
        _report.print_json(evaluation.to_dict())
    else:
        click.echo(evaluation)
    if picture:
        from jsoftmax import plot

        panels = (
            functools.partial(draw, evaluation) for draw in (plot.confusion, plot.reliability)
        )
        plot.save(picture, *panels)
