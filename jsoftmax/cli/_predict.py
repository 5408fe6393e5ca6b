"""`jsoftmax predict`."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _inputs, _options, _outputs


@click.command(epilog=_options.DATA_HELP)
@click.argument("model_file", metavar="MODEL", type=_options.FILE)
@click.argument("data")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option(
    "--keep", metavar="COLUMNS", multiple=True, help="Copy these to the output, such as id,date."
)
@_options.layout
@_options.first_index
@_options.offset
@click.option("-o", "--output", type=_options.FILE, help="Write to this file, not standard output.")
def predict(
    model_file: Path,
    data: str,
    proba: bool,
    offset: Path | None,
    output: Path | None,
    **reading: Any,
) -> None:
    """Write the label of each row as CSV. Of data with a test split, that split is used."""
    import numpy as np
    import polars as pl

    _outputs.check([output], sources=[data], files=[model_file, offset])
    model = js.load(model_file)
    classes = [str(label) for label in model.classes.tolist()]
    numbered = replace(model, classes=np.arange(len(classes)))
    names = ["prediction", *(f"p({label})" for label in classes if proba)]
    with js.io.atomic_write(output) if output else nullcontext(sys.stdout.buffer) as file:
        blocks = js.read_blocks(data, model.schema, with_labels=False, **reading)
        for number, (block, shift) in enumerate(_inputs.with_offsets(blocks, offset)):
            chances = model.predict_proba(block.X, offset=shift) if proba else np.empty((0, 0))
            codes: Any = (
                chances.argmax(axis=1) if proba else numbered.predict(block.X, offset=shift)
            )
            kept = [] if block.kept is None else block.kept.get_columns()
            columns = [
                *kept,
                pl.Series(classes).gather(codes),
                *pl.DataFrame(chances, orient="row"),
            ]
            if block.blank_rows:
                rows = pl.Series(
                    np.insert(np.arange(len(codes), dtype=float), block.blank_rows, np.nan)
                )
                columns = [column.gather(rows.cast(int, strict=False)) for column in columns]
            js.io.write_csv(file, columns, () if number else [*(c.name for c in kept), *names])
        file.flush()
