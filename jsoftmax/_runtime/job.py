"""What surrounds a fit, a sweep or a search."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import jax

from jsoftmax._runtime import program_cache
from jsoftmax._validation.fork import refuse_if_forked


@contextmanager
def job() -> Iterator[None]:
    """Check that JAX can run, and keep what is compiled to the end.

    A mesh that the caller has made current is set aside: JAX would refuse to work on another.
    """
    refuse_if_forked()
    with program_cache.holding(), jax.set_mesh(None):
        yield
