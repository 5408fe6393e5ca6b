"""The warning that a fit has not converged, in the words of whoever asked for the fit."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jsoftmax._model.status import ConvergenceWarning

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn_unconverged(message: str, stacklevel: int) -> None:
    """Issue a `ConvergenceWarning`, unless this thread is collecting them."""
    if (messages := _collected.get()) is None:
        warnings.warn(message, ConvergenceWarning, stacklevel + 1)
    else:
        messages.append(message)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gather this thread's messages in place of warnings. Other threads warn as before."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
