"""`jsoftmax check-gradient`."""

from typing import Any

import click

import jsoftmax as js
from jsoftmax.cli import _inputs, _options, _report
from jsoftmax.cli._runtime import run_jax

_MOST_COLUMNS = 5000  # of a sparse matrix, which is made dense


@click.command("check-gradient", epilog=_options.SAMPLE_HELP)
@_options.lam
@click.option("--rows", default=1000, type=click.IntRange(1), help="Use at most this many rows.")
@click.option("--seed", default=0, help="Of the rows and the parameters.")
@_options.data
@_options.as_json
def check_gradient(lam: float, rows: int, seed: int, as_json: bool, **options: Any) -> None:
    """Compare the hand-written gradient with jax.grad and with central differences."""
    import numpy as np

    data = _inputs.take_dataset(options, js.io.ProcessGroup())
    rng = np.random.default_rng(seed)
    classes, codes = np.unique(data.y, return_inverse=True)
    chosen = np.sort(rng.permutation(len(codes))[:rows])
    X: Any = data.X[chosen].astype(np.float64)
    y = codes[chosen]
    if hasattr(X, "toarray"):  # of a sparse matrix, the columns that these rows use
        used, places = np.unique(X.indices, return_inverse=True)
        X = type(X)((X.data, places, X.indptr), (len(y), len(used)))[:, :_MOST_COLUMNS].toarray()
    weights = None if data.sample_weight is None else data.sample_weight[chosen]
    # Random parameters that give logits of about one, whatever the scale of the features.
    row_norm = np.sqrt(np.nan_to_num(X**2).sum() / len(y)) or 1
    coef = rng.standard_normal((len(classes), X.shape[1])) / row_norm
    theta: Any = coef, rng.standard_normal(len(classes))
    check = run_jax(
        lambda: js.check_gradient(js.Params(*theta), X, y, lam, sample_weight=weights, seed=seed)
    )

    if as_json:
        errors = {name: e if np.isfinite(e) else None for name, e in check._asdict().items()}
        _report.print_json({**errors, "passed": check.passed, "diagnosis": check.diagnosis or None})
    else:
        click.echo(f"relative error against jax.grad             {check.autodiff:.1e}")
        click.echo(f"relative error against central differences  {check.finite_difference:.1e}")
        click.echo("passed" if check.passed else f"FAILED\n{check.diagnosis}")
    if not check.passed:
        raise click.ClickException("the gradient does not match its references")
