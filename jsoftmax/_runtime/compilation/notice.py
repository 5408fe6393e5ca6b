"""A line on the terminal while a call that has taken over a second is compiling."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PATIENCE = 1.0  # seconds
_TEXT = "jsoftmax is compiling for data of this shape"

_began: ContextVar[float] = ContextVar("began")


def on_a_terminal() -> bool:
    return getattr(sys.stderr, "isatty", bool)()


@contextmanager
def waiting() -> Iterator[None]:
    """The call whose time counts."""
    token = _began.set(_began.get(time.monotonic()))
    try:
        yield
    finally:
        _began.reset(token)


@contextmanager
def compiling() -> Iterator[None]:
    """Show the line once the caller's patience has run out, and clear it at the end."""
    if not on_a_terminal():
        yield
        return
    from tqdm import tqdm  # which keeps the line apart from any progress bars

    def show(delay: float) -> None:
        if not done.wait(delay):
            with tqdm(bar_format=_TEXT, leave=False):
                done.wait()

    done, now = threading.Event(), time.monotonic()
    thread = threading.Thread(target=show, args=[_began.get(now) + _PATIENCE - now], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
