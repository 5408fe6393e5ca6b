"""The compiled programs that are kept: those of the jobs under way, and the latest others.

A program holds megabytes and up to hundreds of memory maps, of which Linux allows 65,530. JAX's
caches refer to a function weakly, so all that was compiled for one goes when it is dropped here.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax

from jsoftmax._validation.fork import refuse_if_forked

_MOST_PROGRAMS = 100  # a function counts once for each set of shapes that it was traced with

_lock = threading.Lock()
_latest: dict[Hashable, Any] = {}  # the least recently used first
_traces: Counter[Hashable] = Counter()
_held: ContextVar[dict[Hashable, Any] | None] = ContextVar("held", default=None)


@contextmanager
def job() -> Iterator[None]:
    """Keep every function that this thread asks for, until the outermost such block ends.

    A mesh that the caller has made current is set aside: JAX would refuse to work on another.
    """
    refuse_if_forked()
    held = _held.get()
    token = _held.set({} if held is None else held)
    try:
        with jax.set_mesh(None):
            yield
    finally:
        _held.reset(token)


def get(key: Hashable, make: Callable[[], Any]) -> Any:
    """The jitted function of this key, made anew if it is not kept."""
    held = _held.get()
    if held is not None and key in held:
        return held[key]
    with _lock:
        function = _latest[key] = _latest.pop(key, None) or make()
    if held is not None:
        held[key] = function
    return function


def count_trace(key: Hashable) -> None:
    """Note that the function of this key is about to be one program larger, and make room."""
    with _lock:
        if key in _latest:
            _traces[key] += 1
        while _traces.total() > _MOST_PROGRAMS:
            oldest = next(iter(_latest))
            del _latest[oldest], _traces[oldest]
