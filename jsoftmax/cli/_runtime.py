"""How the commands run JAX: imported early, and open to Ctrl-C."""

import importlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager


@contextmanager
def import_jax_meanwhile() -> Iterator[None]:
    """Import JAX, which takes as long as reading the data and can use another core.

    The block ends only once that is done, since two threads that import it can deadlock.
    """
    importlib.import_module("numpy")  # first, because both threads need it
    thread = threading.Thread(target=importlib.import_module, args=["jax"], daemon=True)
    thread.start()
    yield
    thread.join()


def run_jax[Result](work: Callable[[], Result]) -> Result:
    """Do `work` on another thread, because compiled code and the compiler ignore Ctrl-C."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.2)
    return outcome.result()
