"""The command line. Results go to standard output; progress and warnings to standard error."""

import contextlib
import gc
import io
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from jsoftmax import __version__
from jsoftmax.cli._check_gradient import check_gradient
from jsoftmax.cli._evaluate import evaluate
from jsoftmax.cli._explain import explain
from jsoftmax.cli._export import export
from jsoftmax.cli._predict import predict
from jsoftmax.cli._sweep import sweep
from jsoftmax.cli._train import train


@click.group(
    commands=[train, sweep, predict, evaluate, explain, export, check_gradient],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="jsoftmax")
def cli() -> None:
    """Fit softmax (multinomial logistic) regression, and choose its lambda."""


def main() -> NoReturn:
    """Run the command line, and exit at once: Python's own exit would wait for XLA's threads."""
    gc.set_threshold(100_000)  # importing JAX otherwise sets off collection after collection
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stderr.isatty():  # the bars' own lock is a semaphore, which this exit would leave behind
        from tqdm import tqdm

        tqdm.set_lock(threading.RLock())
    status = run(sys.argv[1:])
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. Every failure that a user can mend is one line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say("warning", message)
        try:
            return cli.main(arguments, prog_name="jsoftmax", standalone_mode=False) or 0
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except click.ClickException as error:
            _say("error", error.format_message())
            return error.exit_code
        except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
            _say("error", str(error) or "out of memory")
            return 1
        except click.Abort:
            _say("error", "interrupted")
            return 130


def _say(kind: str, message: object) -> None:
    click.echo(f"{kind}: {' '.join(str(message).splitlines())}", err=True)
