"""`python -m bench`: time jsoftmax and its peers in one run, and print Markdown tables."""

import os
import platform
from importlib.metadata import version

import click

from bench import fits, many, prediction, processes, sparsity
from bench.harness import apart, device_name

SUITES = {
    suite.__name__: suite
    for suite in (
        fits.fit,
        fits.sweep,
        many.cv,
        many.batch,
        sparsity.sparse,
        processes.process,
        prediction.predict,
    )
}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option(
    "--device", type=click.Choice(["cpu", "gpu"]), default="cpu", help="For all JAX code."
)
@click.option("--only", default="", help="Run only cases with this in their title.")
def main(suites: tuple[str, ...], device: str, only: str) -> None:
    """Run these suites, or all. JSOFTMAX_DATA names the folder of the real data sets."""
    if "JSOFTMAX_DATA" not in os.environ:
        raise click.UsageError("set JSOFTMAX_DATA; docs/benchmarks.md lists what belongs there")
    os.environ["JAX_PLATFORMS"] = {"cpu": "cpu", "gpu": "cuda"}[device]
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR":
        os.environ.pop(name, None)  # the peers get their best BLAS kernels, and we get no cache
    libraries = (f"{name} {version(name)}" for name in ("jax", "scikit-learn", "numpy"))
    print(f"{platform.machine()}, {os.cpu_count()} cores, device {apart(device_name)};", end=" ")
    print(f"Python {platform.python_version()}", *libraries, sep=", ")
    for name in suites or SUITES:
        SUITES[name](only)


if __name__ == "__main__":
    main()
