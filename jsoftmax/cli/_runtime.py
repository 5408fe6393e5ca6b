"""How the commands run JAX: with a cache of compiled programs, and open to Ctrl-C."""

import contextlib
import importlib
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import platformdirs

Result = TypeVar("Result")

_MOST_CACHE_BYTES = 2**28


def import_jax_meanwhile() -> None:
    """Start importing JAX, which takes as long as reading the data and can use another core."""
    importlib.import_module("numpy")  # first, because both threads need it
    threading.Thread(target=importlib.import_module, args=["jax"], daemon=True).start()


def run_jax(work: Callable[[], Result]) -> Result:
    """Do `work` on another thread, because compiled code and the compiler ignore Ctrl-C."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            with _compilation_cache():
                result = work()
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.2)
    return outcome.result()


@contextlib.contextmanager
def _compilation_cache() -> Iterator[None]:
    """Keep compiled programs between runs, unless the user has set up JAX's cache already."""
    import jax

    folder = None if jax.config.values["jax_compilation_cache_dir"] else _private_folder()
    if folder is None:
        yield
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show = warnings.showwarning

    def show_unless_cache(message: Warning | str, *details: object) -> None:
        if "persistent compilation cache" in str(message):
            _empty(folder)  # JAX never repairs a damaged entry
        else:
            show(message, *details)  # type: ignore[arg-type]

    with warnings.catch_warnings():
        warnings.filterwarnings("always", ".*persistent compilation cache")
        warnings.showwarning = show_unless_cache  # type: ignore[assignment]
        yield


def _private_folder() -> Path | None:
    """The cache folder, if only this user can write to it: its files are run as code."""
    folder = platformdirs.user_cache_path("jsoftmax") / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.stat()
        if os.name == "posix" and (found.st_uid != os.getuid() or found.st_mode & 0o022):
            return None
        if sum(entry.stat().st_size for entry in folder.iterdir()) > _MOST_CACHE_BYTES:
            _empty(folder)
    except OSError:
        return None
    return folder


def _empty(folder: Path) -> None:
    for entry in folder.glob("*-cache"):
        with contextlib.suppress(OSError):
            entry.unlink()
