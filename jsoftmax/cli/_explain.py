"""`jsoftmax explain`."""

from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _inputs, _options, _outputs, _report

_SCORES = "n_rows", "log_likelihood", "aic", "bic", "lr_statistic", "lr_df", "lr_p"


@click.command(epilog=f"{_options.DATA_HELP} Without it, only effects are shown.")
@click.argument("model_file", metavar="MODEL", type=_options.FILE)
@click.argument("data", required=False)
@click.option("--reference", metavar="CLASS", help="To stand against.  [default: the first]")
@click.option("--sandwich", is_flag=True, help="Errors that hold even if the model is wrong.")
@click.option("--level", default=0.95, help="The share that an interval is to cover.")
@click.option(
    "--weights-are",
    type=click.Choice(["counts", "sampling"]),
    help="What the rows' weights mean.  [default: counts, if they are whole numbers]",
)
@_options.class_weight
@_options.offset
@_options.labels
@_options.layout
@_options.first_index
@click.option("--csv", "table", type=_options.FILE, help="Write the whole table to this file.")
@_options.as_json
def explain(
    model_file: Path, data: str | None, table: Path | None, as_json: bool, **options: Any
) -> None:
    """Show a model's log-odds and, given its training rows, their standard errors."""
    reading = {name: options.pop(name) for name in ("label", "labels", *_inputs.LAYOUT)}
    offset = options.pop("offset")
    _outputs.check([table], sources=[data], labels=reading["labels"], files=[model_file, offset])
    model = js.load(model_file)
    if data:
        rows = js.load_dataset(data, schema=model.schema, **reading)
        ((_, offset),) = _inputs.with_offsets([rows], offset)
        options |= {"X": rows.X, "y": rows.y, "sample_weight": rows.sample_weight, "offset": offset}
    summary = js.summary(model, **options)

    if as_json:
        facts = {name: getattr(summary, name) for name in ("kind", "reference", "notes", *_SCORES)}
        _report.print_json({**facts, "terms": summary.to_table()})
    else:
        click.echo(summary)
    if table:
        summary.to_csv(table)
