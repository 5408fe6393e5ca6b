"""`jsoftmax predict`."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

import jsoftmax as js
from jsoftmax.cli import _inputs, _options, _outputs
from jsoftmax.cli._report import as_text, csv_bytes


@click.command(epilog=_options.DATA_HELP)
@click.argument("model_file", metavar="MODEL", type=_options.FILE)
@click.argument("data")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@_options.first_index
@_options.offset
@click.option("-o", "--output", type=_options.FILE, help="Write to this file, not standard output.")
def predict(
    model_file: Path,
    data: str,
    proba: bool,
    first_index: int | None,
    offset: Path | None,
    output: Path | None,
) -> None:
    """Write the label of each row as CSV. Of data with a test split, that split is used."""
    _outputs.check([output], sources=[data], files=[model_file, offset])
    model = js.load(model_file)
    classes = model.classes.tolist()
    cells = [as_text(label) for label in classes]
    rows = [["prediction", *(f"p({label})" for label in classes if proba)]]
    blank = ("",) * len(rows[0])
    with js.io.atomic_write(output) if output else nullcontext(sys.stdout.buffer) as file:
        blocks = js.read_blocks(data, model.schema, with_labels=False, first_index=first_index)
        for block, shift in _inputs.with_offsets(blocks, offset):
            chances = model.predict_proba(block.X, offset=shift)
            labels = [cells[code] for code in chances.argmax(axis=1).tolist()]
            columns = chances.T.tolist() if proba else ()
            records = list(zip(labels, *columns, strict=True))
            for row in reversed(block.blank_rows):
                records.insert(row, blank)
            file.write(csv_bytes([*rows, *records]))
            rows = []
        file.flush()
