"""The programs that this process keeps: those of the jobs under way, and the latest others.

A program holds megabytes and up to hundreds of memory maps, of which Linux allows 65,530.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax
from jax.stages import Compiled

from jsoftmax._fork import refuse_if_forked
from jsoftmax._runtime.compilation.notice import waiting

_MOST_PROGRAMS = 100

_lock = threading.Lock()
_making = threading.Lock()  # threads that want the same program wait for the first
_latest: dict[Hashable, Compiled] = {}  # the least recently used first
_held: ContextVar[dict[Hashable, Compiled] | None] = ContextVar("held", default=None)


@contextmanager
def job() -> Iterator[None]:
    """Keep every program that this thread asks for, until the outermost such block ends.

    A mesh that the caller has made current is set aside: JAX would refuse to work on another.
    """
    refuse_if_forked()
    held = _held.get()
    token = _held.set({} if held is None else held)
    try:
        with jax.set_mesh(None), waiting():
            yield
    finally:
        _held.reset(token)


def get(key: Hashable, make: Callable[[], Compiled]) -> Compiled:
    """The program of this key, made if it is not kept."""
    held = _held.get()
    program = (held or {}).get(key) or _latest.get(key)
    if program is None:
        with _making:
            program = _keep(key, _latest.get(key) or make())
    if held is not None:
        held[key] = program
    return _keep(key, program)


def _keep(key: Hashable, program: Compiled) -> Compiled:
    with _lock:
        _latest.pop(key, None)
        _latest[key] = program
        while len(_latest) > _MOST_PROGRAMS:
            del _latest[next(iter(_latest))]
    return program
