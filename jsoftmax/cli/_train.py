"""`jsoftmax train`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _inputs, _job, _options, _outputs, _report
from jsoftmax.cli._runtime import run_jax


@click.command(epilog=_options.SAMPLE_HELP)
@_options.lam
@_options.training
@_options.output
@_options.picture
@_options.as_json
def train(output: Path | None, picture: Path | None, as_json: bool, **options: Any) -> None:
    """Fit one model."""
    with _job.joined(options) as hosts:
        data = _inputs.take_dataset(options, hosts, output, picture)
        data, options = _inputs.fit_arguments(options, data, hosts)
        model = run_jax(lambda: js.fit(**options))
        _outputs.save_model(model, output, hosts)
        summary = _report.summarise(model, data, options["offset"], hosts)
    if not hosts.first:
        return

    (_report.print_json if as_json else _report.print_summary)(summary)
    if picture:
        js.plot.save(picture, partial(js.plot.weights, model), partial(js.plot.convergence, model))
