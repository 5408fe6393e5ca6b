"""`jsoftmax train`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax._validation.defaults import LAM
from jsoftmax.cli import _job, _options, _outputs, _report
from jsoftmax.cli._runtime import run_jax


@click.command(epilog=_options.SAMPLE_HELP)
@click.option("--lam", default=LAM, help="The strength of the penalty.")
@_options.training
@_options.output
@_options.picture
@_options.as_json
def train(output: Path | None, picture: Path | None, as_json: bool, **options: Any) -> None:
    """Fit one model."""
    _outputs.check_picture(picture)
    with _job.joined(options) as hosts:
        data = _options.take_dataset(options, hosts, output, picture)
        options = _options.fit_arguments(options, data, hosts)
        model = run_jax(lambda: js.fit(**options))
        _options.save_model(model, output, hosts)
        summary = _report.summarise(model, data, options["offset"], hosts)
    if not hosts.first:
        return

    (_report.print_json if as_json else _report.print_summary)(summary)
    if picture:
        from jsoftmax import plot

        plot.save(picture, partial(plot.weights, model), partial(plot.convergence, model))
