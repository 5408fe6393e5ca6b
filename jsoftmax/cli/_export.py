"""`jsoftmax export`."""

from pathlib import Path

import click

import jsoftmax as js
from jsoftmax.cli import _options, _outputs


@click.command()
@click.argument("model_file", metavar="MODEL", type=_options.FILE)
@click.option("-o", "--output", type=_options.FILE, required=True, help="The ONNX file to write.")
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    help="Of the input.  [default: float32, unless that would spoil the predictions]",
)
def export(model_file: Path, output: Path, dtype: str | None) -> None:
    """Write a model as ONNX. The input is its encoded features, which the metadata names."""
    _outputs.check([output], sources=[], files=[model_file])
    js.export_onnx(js.load(model_file), output, dtype=dtype)
