"""`jsoftmax sweep`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _inputs, _job, _options, _outputs, _report
from jsoftmax.cli._runtime import run_jax


def _parse_grid(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(value) for value in text.split(",")]
        first, last, count = text.split(":")
        if float(first) > 0 and float(last) > 0 and 1 < int(count) <= 10_000:
            ratio = float(last) / float(first)
            steps = (i / (int(count) - 1) for i in range(int(count)))
            return [float(f"{float(first) * ratio**step:.14g}") for step in steps]
    except ValueError:
        pass
    raise ValueError(
        f"{text!r} is neither a,b,c nor FIRST:LAST:COUNT with positive ends and 2 to 10,000 values"
    )


@click.command(epilog=_options.SAMPLE_HELP)
@click.option(
    "--lams",
    type=_parse_grid,
    metavar="GRID",
    help="Such as 1e-5:1e-1:16 (log-spaced) or 0.1,0.01.  [default: chosen from the data]",
)
@click.option("--cv", type=int, metavar="K", help="Score on K stratified folds.  [default: 5]")
@click.option("--holdout", type=float, metavar="FRACTION", help="Score on a share of the rows.")
@click.option("--validation", metavar="DATA", help="Score on other data.")
@click.option(
    "--metric",
    default="log_loss",
    help="Or accuracy, balanced_accuracy, macro_f1, roc_auc, top_5...",
)
@click.option(
    "--rule",
    type=click.Choice(["best", "one_se"]),
    default="best",
    help="one_se: the largest lambda within a standard error of the best.",
)
@click.option("--seed", default=0, help="Of the random folds.")
@click.option(
    "--width", type=int, help="How many lambdas to solve at once.  [default: suits the device]"
)
@_options.training
@_options.output
@click.option("--csv", "table", type=_options.FILE, help="Write the table of results to this file.")
@_options.picture
@_options.as_json
def sweep(
    holdout: float | None,
    validation: str | None,
    output: Path | None,
    table: Path | None,
    picture: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit many lambdas, and choose one on held-out rows. The test split has no say in that."""
    ways = sum(way is not None for way in (options["cv"], holdout, validation))
    if ways > 1:
        raise click.UsageError("give only one of --cv, --holdout and --validation")
    so_far: dict[str, js.SweepResult] = {}
    layout = {name: options[name] for name in _inputs.LAYOUT}
    try:
        with _job.joined(options) as hosts:
            outputs = output, table, picture
            data = _inputs.take_dataset(options, hosts, *outputs, validation=validation)
            data, options = _inputs.fit_arguments(options, data, hosts)
            options["validation"] = holdout
            if validation:
                with hosts.together():
                    held_out = js.load_dataset(validation, schema=data.schema, **layout)
                options["validation"] = held_out.X, held_out.y, held_out.sample_weight
            elif not ways:
                options["cv"] = 5
            if hosts.first:
                options["callback"] = partial(so_far.__setitem__, "result")
            result = run_jax(lambda: js.sweep(**options))

            assert result.best
            _outputs.save_model(result.best, output, hosts)
            summary = _report.summarise(result.best, data, options["offset"], hosts)
    except KeyboardInterrupt:
        if so_far:
            click.echo(err=True)
            _show(so_far["result"], {"interrupted": True}, table, as_json)
        raise
    if not hosts.first:
        return

    _show(result, summary, table, as_json)
    if not as_json:
        click.echo()
        _report.print_summary(summary)
    if picture:
        panels = js.plot.sweep, *([js.plot.coefficient_path] if options["l1_ratio"] else [])
        js.plot.save(picture, *(partial(draw, result) for draw in panels))


def _show(result: js.SweepResult, facts: dict[str, Any], table: Path | None, as_json: bool) -> None:
    rows = result.to_table()
    if as_json:
        _report.print_json({**facts, "metric": result.metric, "results": rows})
    else:
        click.echo(result)
    if table:
        js.io.save_table(table, rows)
