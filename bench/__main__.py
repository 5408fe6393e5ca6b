"""`python -m bench`: time jsoftmax and its peers in one run, and print a Markdown table."""

import os
import platform
import tempfile
from importlib.metadata import distributions

import click

from bench import (
    chart,
    cores,
    fits,
    gradients,
    inference,
    large,
    limits,
    many,
    prediction,
    processes,
    rates,
    readers,
    sparsity,
    table,
)
from bench.harness import apart, device_name

_HEADINGS = {
    processes.process: "Whole processes",
    fits.fit: "One fit",
    fits.plain: "One fit, against plain L-BFGS",
    large.large: "Large data",
    fits.sweep: "Sweeps",
    many.cv: "Cross-validation",
    many.batch: "Many small problems",
    sparsity.sparse: "Sparse features and L1",
    fits.bounds: "Bounds",
    gradients.gradient: "Derivatives",
    inference.summary: "Standard errors",
    prediction.predict: "Prediction",
    readers.read: "Reading",
}
_OTHERS = limits.limit, cores.cores, rates.rates, chart.chart, large.gpu  # with their own output
SUITES = {suite.__name__: suite for suite in (*_HEADINGS, *_OTHERS)}
_LIBRARIES = (
    "jax",
    "numpy",
    "scikit-learn",
    "scikit-learn-intelex",
    "cyanure",
    "skglm",
    "statsmodels",
    "pandas",
    "polars",
    "torch",
    "cuml-cu12",
)


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--device", type=click.Choice(["cpu", "gpu"]), default="cpu", help="Where to run.")
@click.option("--only", default="", help="Run only cases with this in their title.")
@click.option("--long", is_flag=True, help="Also run the cases that take many minutes each.")
def main(suites: tuple[str, ...], device: str, only: str, long: bool) -> None:
    """Run these suites, or all that suit the device. JSOFTMAX_DATA names the real data's folder."""
    if "JSOFTMAX_DATA" not in os.environ:
        raise click.UsageError("set JSOFTMAX_DATA; docs/benchmarks.md lists what belongs there")
    os.environ["JAX_PLATFORMS"] = {"cpu": "cpu", "gpu": "cuda"}[device]
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR":
        os.environ.pop(name, None)  # the peers get their best BLAS kernels, and we get no cache
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the judge needs room on a GPU too
    os.environ["JSOFTMAX_CACHE"] = "off"
    if long:
        os.environ["BENCH_LONG"] = "1"
    versions = {each.name: each.version for each in distributions()}
    libraries = (f"{name} {versions[name]}" for name in _LIBRARIES if name in versions)
    print(f"{platform.machine()}, {os.cpu_count()} cores, device {apart(device_name)};", end=" ")
    print(f"Python {platform.python_version()}", *libraries, sep=", ")
    print(f"\n{table.HEADER}", flush=True)
    with tempfile.TemporaryDirectory() as os.environ["BENCH_SCRATCH"]:
        for name in suites or (["gpu"] if device == "gpu" else list(SUITES)[:-1]):
            if heading := _HEADINGS.get(SUITES[name]):
                table.heading(heading)
            SUITES[name](only)
    if table.faults:
        raise click.ClickException("; ".join(table.faults))


if __name__ == "__main__":
    main()
